"""Runs each recipe of docs/agents.md as a bot, with the real package and a model on loopback."""

import json
import re
from pathlib import Path

import pytest

from driplet import Bot
from driplet.testing import BotTester
from tests.sources.calls import KEY
from tests.sources.model_server import ModelServer
from tests.sources.wire import Round

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("frameworks")]

PAGE = (Path(__file__).parents[2] / "docs/agents.md").read_text(encoding="utf-8")
# By the heading above each.
BLOCKS = dict(re.findall(r"^#+ ([^\n]*)\n(?:(?!^#).)*?^```python\n(.*?)^```", PAGE, re.M | re.S))
RECIPES = [heading for heading, code in BLOCKS.items() if "@bot.message" in code]


def bot_of(recipe):
    names = {}
    earlier = ["Your own agent", "Recipes", *["LangChain"] * (recipe == "LangGraph")]
    for heading in [*earlier, recipe]:
        names["bot"] = Bot()
        exec(BLOCKS[heading], names)
    return names["bot"]


def test_no_block_is_left_out():
    # The other one is the recipes' tool.
    assert len(RECIPES) + 1 == len(BLOCKS) == PAGE.count("```python")


@pytest.mark.parametrize("recipe", RECIPES)
async def test_a_recipe_answers_and_remembers(recipe, monkeypatch):
    rounds = [Round(("Hello ", "**Ada**.")), Round(("It is ", "sunny."))]
    expected = "It is sunny."
    if "weather" in BLOCKS[recipe]:
        rounds.insert(1, Round(("Let me look.",), "tool"))
        expected = f"Let me look.\n\n{expected}"
    with ModelServer(*rounds) as model:
        for provider in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{provider}_BASE_URL", model.url)
        keys = {f"{provider}_API_KEY": KEY for provider in ("OPENAI", "ANTHROPIC", "GEMINI")}
        tester = BotTester(bot_of(recipe), secrets=keys)
        assert await tester.send("I am Ada") == ["Hello Ada."]
        assert await tester.send("Weather?") == [expected]
    said = re.findall(r"I am Ada|Hello \*\*Ada|Weather\?", json.dumps(model.requests[-1]))
    assert said == ["I am Ada", "Hello **Ada", "Weather?"]
