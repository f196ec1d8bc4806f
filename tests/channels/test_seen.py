"""What a user reads once a reply has been through the whole product and the platform's markup."""

import re

import pytest

from driplet.channels.registry import PLATFORMS
from tests.world import World, paced

pytestmark = pytest.mark.looptime

LITERAL = [
    "Pass **options on, as 2**10 is 1024 and x**2 is not.",
    "Remove *.log or test_*.py, but not **/dist/** or $HOME/_a_.",
    r"SELECT COUNT(*), SUM(*) costs ~$5 (~$6) ¯\_(ツ)_/¯",
]
STYLED = {
    "Use *args in **Python** or ~/bin, ~~not~~ _id.": "Use *args in Python or ~/bin, not _id.",
    "**2**10** is big": "2**10 is big",
    "**注意：**请关门，3**个**苹果": "注意：请关门，3个苹果",
    "นี่คือ**ตัวหนา**ครับ و**السعر**": "นี่คือตัวหนาครับ والسعر",
}


async def replied(name, text):
    world = World(script=lambda request: paced(text, size=5))
    chat = world.chat(name)
    await world.ask(chat, "hi")
    return chat.messages


def lines_of(messages):
    text = "\n".join(message.shown for message in messages)
    return re.sub("[\u200a\u200b]", "", text).replace("\n\n", "\n").splitlines()


@pytest.mark.parametrize("name", PLATFORMS)
async def test_no_character_is_lost_to_markup_and_no_marker_shows(name):
    messages = await replied(name, "\n\n".join([*LITERAL, *STYLED]))
    struck = "~not~" if name in ("messenger", "instagram") else "not"
    styled = [text.replace("not", struck) for text in STYLED.values()]
    assert lines_of(messages) == [*LITERAL, *styled]


@pytest.mark.parametrize("name", ["slack", "whatsapp"])
async def test_quoted_code_is_still_code(name):
    assert lines_of(await replied(name, "> ```\n> a\n> b\n> ```")) == ["a", "b"]


async def test_slack_messages_are_measured_in_bytes():
    text = "这是一个很长的句子。" * 200
    messages = await replied("slack", text)
    assert "".join(message.shown for message in messages) == text
    assert max(len(message.text.encode()) for message in messages) <= 4000
