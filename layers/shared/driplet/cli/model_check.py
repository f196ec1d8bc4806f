"""The doctor's check of the model."""

import os
import time

from driplet.cli.console import Problem
from driplet.cli.deployment import Deployment
from driplet.llm import ChatMessage, Request


async def check_model(deployment: Deployment) -> str:
    settings = deployment.services.settings
    if settings.get("LLM_PROVIDER", "").lower() == "bedrock":
        if not deployment.parameter("BedrockModel"):
            raise Problem("the functions may not call Bedrock; deploy with BedrockModel set")
        # The model's client makes a session of its own.
        session = deployment.session
        os.environ["AWS_DEFAULT_REGION"] = session.region_name
        if session.profile_name != "default":
            os.environ["AWS_PROFILE"] = session.profile_name
    request = Request([ChatMessage("user", "Say OK.")], max_tokens=16, timeout=20)
    began = time.monotonic()
    async for _ in deployment.services.model().stream(request):
        pass
    return f"{settings['LLM_MODEL']} answered in {time.monotonic() - began:.1f} s"
