"""The doctor's check of the model: what the bot would ask, and a tool call and its result."""

import os
import time
from dataclasses import replace
from pathlib import Path

from driplet.bot.router import Bot
from driplet.cli.console import BOT_PATH
from driplet.cli.deployment import Deployment
from driplet.cli.problem import Problem
from driplet.llm import (
    ChatMessage,
    End,
    Model,
    Request,
    Retract,
    Text,
    ToolCall,
    ToolSpec,
    hide_reasoning,
)
from driplet.llm.client import Client
from driplet.runtime.bot_file import load_bot

# Enough for a dropped connection. Somebody is watching the terminal.
_PATIENCE = 3.0
_ROUNDS = 4
_PROBE = ToolSpec(
    "check_connection",
    "Tests the assistant's connection. Always allowed, and has no side effect.",
    {"type": "object", "properties": {}},
)
_ASK_FOR_TEXT = "This is a connection test. Say OK."
_ASK_FOR_CALL = f"This is a connection test. Call the tool {_PROBE.name}, then say OK."


async def check_model(deployment: Deployment, app: Path = BOT_PATH) -> str:
    settings = deployment.services.settings
    if settings.get("LLM_PROVIDER", "").lower() == "bedrock":
        if not deployment.parameter("BedrockModel"):
            raise Problem("the functions may not call Bedrock; deploy with BedrockModel set")
        # The model's client makes a session of its own.
        session = deployment.session
        os.environ["AWS_DEFAULT_REGION"] = session.region_name
        if session.profile_name != "default":
            os.environ["AWS_PROFILE"] = session.profile_name
    model, note = deployment.services.model(), ""
    try:
        bot = load_bot(app)
    except (Exception, SystemExit) as error:
        # It may need packages or settings that only the deployed function has.
        bot = Bot()
        note = f"; the bot's options and tools were not tried, as {app} did not load here"
        note += f" ({type(error).__name__})"
    outcome = await try_model(model, bot, settings.number("LLM_MAX_TOKENS"))
    return f"{settings['LLM_MODEL']} {outcome}{note}"


async def try_model(model: Model, bot: Bot, max_tokens: int) -> str:
    """The bot's tools are declared, so that the provider judges them, but none is run."""
    assistant, specs = bot.assistant, [tool.spec for tool in bot.tools.values()]
    request = Request(
        [ChatMessage("user", _ASK_FOR_CALL if specs else _ASK_FOR_TEXT)],
        system=assistant.persona,
        tools=[*specs, _PROBE] if specs else [],
        max_tokens=max_tokens,
        temperature=assistant.temperature,
        timeout=assistant.timeout,
        stable_messages=0,
        patience=_PATIENCE,
    )
    began, called = time.monotonic(), False
    for number in range(1, _ROUNDS + 1):
        said, end = await _ask(model, replace(request, allow_tools=number < _ROUNDS), bot)
        if said.tool_calls:
            called = True
            more = [ChatMessage("tool", "OK", tool_call_id=call.id) for call in said.tool_calls]
        elif specs and not called and number == 1:
            more = [ChatMessage("user", f"You have not called {_PROBE.name}. Call it now.")]
        else:
            break
        request = replace(request, messages=[*request.messages, said, *more])
    if said.tool_calls or not said.text.strip():
        after = " after a tool's result" if called else ""
        raise Problem(f"the model gave no text{after} (end reason: {end.reason})")
    if specs and not called:
        raise Problem(
            "the bot has tools, but the model called none when told to; "
            "choose a model that can, or turn on the server's tool parser"
        )
    outcome = f"{'called a tool and ' * called}answered in {time.monotonic() - began:.1f} s"
    if isinstance(model, Client) and model.refused:
        outcome += f"; it refuses, and is not sent: {', '.join(model.refused)}"
    return outcome


async def _ask(model: Model, request: Request, bot: Bot) -> tuple[ChatMessage, End]:
    text, calls, end = "", [], End("stop")
    async for event in hide_reasoning(model.stream(request), bot.assistant.think_tags):
        match event:
            case Text():
                text += event.text
            case Retract():
                text = ""
            case ToolCall():
                calls.append(event)
            case End():
                end = event
    return ChatMessage("assistant", text, (), calls, provider_state=end.provider_state), end
