import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driplet.local.simulators.slack_text import Blocks
from driplet.text import Document, Feed, Layout, parse, write_lasting_start

LAYOUT = Layout("slack_markdown", 9000)
MENTIONS = [
    "<!channel>",
    "<!here|x>",
    "<@U1>",
    "<!subteam^S1>",
    "@here",
    "&lt;!everyone>",
    "<",
    "@U1>",
]
AROUND = [
    "`",
    "```",
    "\n",
    "**",
    "_",
    "\\",
    "[",
    "](https://a.b/",
    ")",
    " ",
    "|",
    "\n|-|\n",
    "$",
    "a",
]


def growing(source):
    feed = Feed()
    for character in source:
        feed.append(character)
        yield write_lasting_start(feed.likely().strip(), LAYOUT)


@pytest.mark.parametrize(
    "source",
    [
        "Plain **bold words** and `some code`, a [link](https://a.b/c) and *more*. End",
        "## Title\n\n- one\n  - two\n\n10. ten\n\n> quote\n> goes on\n\n---\n\nEnd",
        "Run:\n\n```py\nif a < b:\n\n    print(1)\n```\n\nEnd",
        "你好，**注意：**请看https://a.b/c_d，了解 snake_case, @here and 2 * 3. End",
        "| a | b |\n|---|---|\n| 1 | longer |\n\nEnd",
    ],
)
def test_what_was_written_stays_and_keeps_up_with_the_text(source):
    whole, starts = LAYOUT.write(parse(source)).text, list(growing(source))
    assert [start for start in starts if not whole.startswith(start)] == []
    assert starts[-1] == whole
    assert not any(start.count("**") % 2 for start in starts if "***" not in start)


@given(st.lists(st.sampled_from(MENTIONS + AROUND), max_size=12).map("".join), st.booleans())
def test_no_text_becomes_a_mention(source, is_markdown):
    written = LAYOUT.write(parse(source) if is_markdown else Document(source)).text
    shown = Blocks(markdown_pings=True)
    shown.read([{"type": "markdown", "text": written}])
    assert shown.pings == []


def test_code_is_left_alone_unless_it_could_ping():
    code = "<!DOCTYPE html> <a href=b> &lt; @media a@here.org"
    assert re.findall("`(.*)`", LAYOUT.write(parse(f"`{code}`")).text) == [code]
