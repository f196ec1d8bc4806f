"""What `driplet doctor` asks of the deployed worker, whose role, network and packages decide."""

import asyncio
import logging
from contextlib import aclosing

from driplet.llm import AIError, ChatMessage, Request
from driplet.runtime.bot_file import BotFile
from driplet.runtime.services import Services
from driplet.runtime.settings import SettingError

logger = logging.getLogger(__name__)

_MODEL_SECONDS = 40.0
_PATIENCE = 3.0


async def check_self(services: Services, bot: BotFile) -> dict[str, str]:
    """Returns {"done": what worked}, or {"problem": its cause}. Nothing is stored or sent."""
    step = "read its settings"
    try:
        await services.refresh_settings(max_age=0)
        step = "load the bot"
        if bot.error:
            return _problem(step, bot.error)
        if "LLM_PROVIDER" not in services.settings:
            return {"done": "loads the bot"}
        step = "call the model"
        await _hear_from_model(services)
    except Exception as error:
        logger.exception("The worker could not %s", step)
        return _problem(step, error)
    return {"done": "loads the bot, and calls the model with its own role"}


def _problem(step: str, error: BaseException) -> dict[str, str]:
    # Other errors may hold a secret.
    harmless = isinstance(error, AIError | SettingError | ImportError)
    cause = str(error) if harmless else f"{type(error).__name__}; run the Errors query"
    return {"problem": f"it cannot {step}: {cause}"}


async def _hear_from_model(services: Services) -> None:
    request = Request(
        [ChatMessage("user", "This is a connection test. Say OK.")],
        max_tokens=services.settings.number("LLM_MAX_TOKENS"),
        patience=_PATIENCE,
    )
    async with (
        asyncio.timeout(_MODEL_SECONDS),
        aclosing(services.model().stream(request)) as events,
    ):
        await anext(events)
