import json
from pathlib import Path

import httpx
import pytest

from driplet import Bot
from driplet.cli.model_check import try_model
from driplet.cli.problem import Problem
from driplet.llm import AIError
from driplet.local.demo_model import Thought
from tests.llm.standins import Provider, call
from tests.llm.streams import OpenAI, Script


@pytest.fixture
def bot():
    bot = Bot()
    bot.respond_with_ai(persona="You sell bikes.", temperature=0.2)

    @bot.tool
    async def stock(part: str) -> int:
        """How many there are."""
        pytest.fail("the check ran a real tool")

    return bot


@pytest.mark.parametrize("name", ["gemini", "deepseek", "anthropic"])
async def test_the_bots_own_options_and_tools_make_a_round_trip(bot, name):
    provider = Provider(name, [call()], ["OK."])
    assert "called a tool and answered" in await try_model(provider.model, bot, 777)
    body = json.dumps(provider.server.requests[1].body)
    assert all(part in body for part in ("You sell bikes.", "How many there are.", "777"))
    assert provider.server.refusals == []


async def test_an_option_that_has_no_effect_is_named(bot):
    outcome = await try_model(Provider("responses", [call()], ["OK."]).model, bot, 777)
    assert outcome.endswith("it refuses, and is not sent: temperature")


async def test_a_model_that_needs_telling_twice_passes(bot):
    assert await try_model(Provider("demo", ["Hello."], [call()], ["OK."]).model, bot, 777)


@pytest.mark.parametrize(
    ("rounds", "says"),
    [
        ([[call()], [Thought("Done.")]], "no text after a tool's result"),
        ([["Wait.", call()]], "end reason: tool_calls"),
        ([["<think>OK"]], "no text"),
        ([["OK."]], "called none"),
    ],
)
async def test_a_model_that_would_fail_the_bot_fails_the_check(bot, rounds, says):
    with pytest.raises(Problem, match=says):
        await try_model(Provider("demo", *rounds).model, bot, 777)


@pytest.mark.looptime
async def test_a_model_that_is_down_is_not_waited_for_long():
    script = Script(OpenAI(), httpx.Response(503))
    with pytest.raises(AIError, match="HTTP 503"):
        await try_model(script.model, Bot(), 777)
    assert script.times[-1] - script.times[0] <= 3


def test_the_doctor_uses_the_projects_bot_or_says_that_it_could_not(owner, stack):
    owner.deploy()
    owner.store("LLM")
    app = Path("functions/bot.py")
    app.write_text(app.read_text().replace("with_ai()", "with_ai(persona='Sell bikes.')"))
    assert "ok    model: demo answered" in owner.run("doctor")[1]
    own, _deployed = stack.model.requests[-2:]
    assert own.body["messages"][0]["content"] == "Sell bikes."
    app.write_text("import only_in_the_layer")
    assert "did not load here (ModuleNotFoundError)" in owner.run("doctor")[1]
