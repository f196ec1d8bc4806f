"""The steps that a page draws from."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driplet import Bot, Status
from driplet.text import parse
from driplet.text.sketch import Sketch
from tests.text.generated import Author
from tests.text.test_properties import sources
from tests.web.site import ChatFunction, web_world
from tests.world import paced, words


def html(steps):
    written, open_names = "", []
    for step in steps:
        if step is None:
            written += f"</{open_names.pop()}>"
        elif isinstance(step, str):
            written += step
        else:
            open_names.append(step[0])
            written += f"<{' '.join(map(str, step)).strip()}>"
    assert not open_names
    return written


def drawn(frames):
    steps = []
    for change in (frame["draw"] for frame in frames if "draw" in frame):
        steps[change["keep"] :] = change["add"]
    return html(steps)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a\nb\n\nc", "<p>a\nb</p><p>c</p>"),
        ("- a\n  b\n\n  c\n\nd", "<ul><li><p>a\nb</p><p>c</p></li></ul><p>d</p>"),
        ("- a\n1. b", "<ul><li><p>a</p></li></ul><ol><li 1><p>b</p></li></ol>"),
        ("- [x] a", "<tasks><li><p>☑ a</p></li></tasks>"),
        ("> - a\n>\n> b", "<blockquote><ul><li><p>a</p></li></ul><p>b</p></blockquote>"),
        ("```py\n*a*\n\n b", "<pre py>*a*\n\n b</pre>"),
        ("`www.a.example` www.a.example", "<p><code>www.a.example</code> <a https://www.a.example>www.a.example</a></p>"),
    ],
)  # fmt: skip
def test_blocks_nest_as_a_page_needs_them(source, expected):
    assert html(Sketch().steps(source)) == expected


@settings(max_examples=60)
@given(sources | st.integers().map(lambda seed: Author(seed).document()))
def test_growing_ends_as_the_whole_does_and_loses_no_letter(source):
    sketch = Sketch()
    for end in range(0, len(source), 7):
        html(sketch.steps(source[:end], growing=True))
    steps = sketch.steps(source)
    assert html(steps) == html(Sketch().steps(source))
    document = parse(source)
    if not any(span.kind == "table" for span in document.spans):  # Records repeat the headings.
        text = "".join(step for step in steps if isinstance(step, str))
        assert [*filter(str.isalpha, text)] == [*filter(str.isalpha, document.text)]


def streaming(source):
    bot = Bot()

    @bot.message
    async def go(ctx):
        await ctx.stream(source())
        await ctx.reply("*Next*", format="plain")

    return bot


@pytest.mark.looptime
async def test_an_open_fence_swallows_neither_a_status_nor_the_next_message():
    async def source():
        yield "```\ncode"
        yield Status("**Working**", keep=False)
        async for token in paced("!", delay=1):
            yield token

    frames = (await ChatFunction(web_world(streaming(source))).ask("go", draw=True)).frames
    stages = [drawn(frames[:end]) for end in range(len(frames) + 1)]
    assert "<pre>code</pre><p><strong>Working</strong></p>" in stages
    assert stages[-1] == "<pre>code!</pre><p>*Next*</p>"


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("start", "line"),
    [("", "**a** {} "), ("```\n", "{}\n"), ("", "- {}\n"), ("|a|b|\n|-|-|\n", "|*a*|{}|\n")],
    ids=["paragraph", "code", "list", "table"],
)
async def test_bytes_grow_linearly_even_within_one_block(start, line):
    async def size(count):
        text = start + line.format(words(10)) * count
        chat = ChatFunction(web_world(streaming(lambda: paced(text, per_second=40, size=80))))
        reading = await chat.ask("go", draw=True)
        assert drawn(reading.frames).count("w9.") == count
        return reading.size

    assert await size(120) < 4.2 * await size(30)
