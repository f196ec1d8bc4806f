import pytest

from driplet.llm import AIError, End, Retract, Text, ToolCall, hide_reasoning
from tests.llm.streams import collect, lasting


def wrap(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


async def source(*pieces):
    for piece in pieces:
        yield Text(piece) if isinstance(piece, str) else piece


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("<think>hmm</think>Blue.", "Blue."),
        ("\n <Thinking>a</think>b</THINKING>\n\nBlue. ", "Blue. "),
        ("<seed:think>hmm</seed:think>Blue.", "Blue."),
        ("<think>a</think> <thought>b</thought>Blue.", "Blue."),
        ("<think>a</think>Use <think>b</think>.", "Use <think>b</think>."),
        ("<think>never closed</thi", ""),
        ("Use <think> tags</think>.", None),
        ("  <thinker>is a word", None),
        ("<https://example.com>", None),
        ("<b", None),
        ("No discount.\n</think>\n\nAt nine.", "At nine."),
        ("So.</think>At nine.", "At nine."),
        ("Use `x`. </think>\n\nAt nine.", "At nine."),
        ("</think>At nine.", "At nine."),
        ("Hmm.</think>", ""),
        ("a</think>b\n</think>c", "b\n</think>c"),
        ("End with </think> then.", None),
        ("It is </think>", None),
        ("Type `</think>`.", None),
        ("```\n</think>\n```", None),
        ("A</b> 1 <", None),
        ("<think>plan<final>At nine.</final>", "At nine."),
        ("<think>use <final> tags<final>At nine.", "At nine."),
        ("<think>use <final> tags", ""),
        ("<think>a</think>\n<answer>\nAt <b>9</b>.</answer>", "At <b>9</b>."),
        ("<answer>42</answer>", None),
        ("<think> is the tag that hides it.", None),
        ("<think> it is late</think>Hi", "Hi"),
        ("<think>\nit never closed", ""),
    ],
)
async def test_only_reasoning_goes_however_the_text_is_split(written, shown):
    cuts = [(written[:at], written[at:]) for at in range(len(written))]
    for pieces in [written, *cuts, *(wrap(written, size) for size in range(2, 9))]:
        *events, end = await collect(hide_reasoning(source(*pieces, End("stop"))))
        assert lasting(events) == (written if shown is None else shown)
        assert end == End("stop")


async def test_only_text_that_was_shown_is_retracted():
    events = hide_reasoning(source("Hmm.", "</think>Hi"))
    assert await collect(events) == [Text("Hmm."), Retract(), Text("Hi")]
    assert await collect(hide_reasoning(source("Hmm.</think>Hi"))) == [Text("Hi")]
    assert await collect(hide_reasoning(source("<think>a", Retract(), "Hi"))) == [Text("Hi")]


async def test_a_block_that_used_every_token_is_an_error():
    with pytest.raises(AIError, match="LLM_MAX_TOKENS"):
        await collect(hide_reasoning(source("<plan> so a", End("length")), ["plan"]))


@pytest.mark.parametrize("first", ["H", "<3", "< ", "<b>", "<a:x", " x <thi"])
async def test_text_that_cannot_open_a_block_is_not_held_back(first):
    assert await collect(hide_reasoning(source(first, "!"))) == [Text(first), Text("!")]


async def test_other_events_keep_their_place():
    call = ToolCall("a", "f", "{}")
    assert await collect(hide_reasoning(source("<", call))) == [Text("<"), call]
    assert await collect(hide_reasoning(source("<think> so I call", call))) == [call]


async def test_the_tags_can_be_replaced_or_turned_off():
    events = hide_reasoning(source("<plan>a</plan><think>b"), ["plan"])
    assert await collect(events) == [Text("<think>b")]
    assert await collect(hide_reasoning(source("<think>b"), ())) == [Text("<think>b")]
    with pytest.raises(ValueError, match="bare name"):
        await collect(hide_reasoning(source(), ["<plan>"]))
