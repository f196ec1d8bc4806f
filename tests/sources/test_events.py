"""The readers, on stand-ins for each framework's events."""

import subprocess
import sys
from collections import deque
from types import SimpleNamespace as Shape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driplet import Status, Texts
from driplet.chat.parts import Shortfall, Usage
from driplet.sources.frameworks.output import Output
from driplet.sources.frameworks.parallel import ParallelTexts
from driplet.sources.reading import read
from tests.sources.seen import USING, Seen, seen
from tests.sources.shapes import SHAPES, message, played
from tests.sources.wire import HIDDEN, USAGE, Round

every_framework = pytest.mark.parametrize("name", SHAPES)
HELLO = Round(("Hel", "lo"))


@every_framework
async def test_rounds_are_paragraphs_with_only_the_tools_name_between(name):
    events = played(name, Round(("Let me ", "look."), "tool"), Round(end="tool"), HELLO)
    assert await seen(events) == Seen(["Let me look.", USING, USING, "\n\nHello"], [USAGE] * 3)


@every_framework
async def test_a_bad_end_is_told_unless_a_later_round_ends_well(name):
    refusal = "error" if name == "interactions" else "refusal"
    for end, kind in {"length": "cut_off", "refusal": refusal, "error": "error"}.items():
        bad = Round(("It is",), end)
        assert await seen(played(name, bad)) == Seen(["It is"], [USAGE], [kind])
        assert await seen(played(name, bad, HELLO)) == Seen(["It is\n\nHello"], [USAGE] * 2)


@every_framework
async def test_a_think_block_that_opens_a_round_is_hidden(name):
    thinking = Round(("<thi", f"nk>{HIDDEN}</think>\n", "A <think> tag"))
    events = played(name, thinking, Round(("<",)), thinking)
    assert (await seen(events)).shown == ["A <think> tag\n\n<\n\nA <think> tag"]


@every_framework
async def test_a_lone_closing_tag_takes_back_only_its_own_round(name):
    events = played(name, Round(("One",)), Round((HIDDEN, " so.</th", "ink>\n", "Two")))
    assert (await seen(events)).shown == ["One\n\nTwo"]


async def test_a_lone_closing_tag_leaves_what_the_source_itself_said():
    events = list(played("chat", Round((HIDDEN, "</think>", "Yes"))))
    at = next(n for n, event in enumerate(events) if "</think>" in repr(event))
    assert (await seen(["A ", *events[:at], "B ", *events[at:]])).shown == ["A B Yes"]


@pytest.mark.parametrize(
    ("package", "kind", "end", "shortfalls"),
    [
        ("agents", "ModelRefusalError", "refusal", ["refusal"]),
        ("agents", "ModelBehaviorError", "length", ["cut_off"]),
        ("strands", "MaxTokensReachedException", "length", ["cut_off"]),
        ("agents", "ModelBehaviorError", "stop", []),
        ("mine", "ModelRefusalError", "refusal", []),
    ],
)
async def test_an_exception_that_repeats_a_bad_end_is_not_raised(package, kind, end, shortfalls):
    def failing():
        yield from played("responses", Round(("It is",), end))
        raise type(kind, (Exception,), {"__module__": f"{package}.exceptions"})

    result = await seen(failing(), may_raise=True)
    assert result == Seen(["It is"], [USAGE], shortfalls, "" if shortfalls else kind)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\n<ns:Think>a</ns:think> <thought>b</thought>\n\nYes", ["Yes"]),
        ("<thinking>never </think> closed", []),
        ("    <b>indented", ["    <b>indented"]),
        ("<thin", ["<thin"]),
        ("Hmm, so.</think>\n\nYes", ["Yes"]),
        ("It ends with `</think>` or </think> too", ["It ends with `</think>` or </think> too"]),
    ],
)
async def test_think_blocks_are_found_however_the_tokens_fall(text, shown):
    for pieces in [(text,), tuple(text)]:
        assert (await seen(played("chat", Round(pieces)))).shown == shown


@pytest.mark.parametrize("name", ["chat", "responses", "anthropic", "google", "interactions"])
async def test_a_stream_that_just_ends_was_cut_off(name):
    for pieces in [(), ("It is",)]:
        result = await seen(played(name, Round(pieces, "break")))
        assert (result.shown, result.shortfalls) == (list(pieces), ["cut_off"])


async def test_an_exception_follows_the_text_and_tokens_in_place_of_a_shortfall():
    def failing(events):
        yield from events
        raise ConnectionError

    cut = await seen(failing(played("strands", Round(("It is",), "length"))), may_raise=True)
    assert cut == Seen(["It is"], [USAGE], [], "ConnectionError")
    broken = await seen(failing(played("anthropic", Round(("It is",), "break"))), may_raise=True)
    assert broken == Seen(["It is"], [Usage(100, 1, 60)], [], "ConnectionError")


async def test_frameworks_and_plain_fragments_mix():
    events = ["Says: ", *played("chat", HELLO), None, Status("Next"), *played("anthropic", HELLO)]
    assert (await seen(events)).shown == ["Says: Hello", Status("Next"), "\n\nHello"]


async def test_a_source_may_yield_usage_and_a_shortfall_itself():
    assert await seen([USAGE, Shortfall("refusal")]) == Seen([], [USAGE], ["refusal"])


@pytest.mark.parametrize(
    ("words", "shown"), [("Uso {tool} {…}", [Status("Uso weather {…}", keep=False)]), ("", [])]
)
async def test_the_tools_status_is_in_the_bots_words(words, shown):
    assert (
        await seen(played("chat", Round(end="tool")), texts=Texts(using_tool=words))
    ).shown == shown


async def test_arguments_that_ran_into_a_tools_name_are_left_out():
    chunk = message(tool_call_chunks=[{"name": f'weather{{"city": "{HIDDEN}"}}'}])
    assert (await seen([chunk])).shown == [USING]


@pytest.mark.parametrize(
    ("code", "cause"),
    [("server_error", "error event server_error"), (f"No {HIDDEN}", "error event")],
)
async def test_an_error_event_gives_its_code_and_never_a_message(code, cause):
    event = Shape(type="error", code=code, message=HIDDEN)
    assert [part async for part in read([event])] == [Shortfall("error", cause)]


async def test_chat_completions_refusal_is_not_text():
    events = played("chat", Round())
    events[1].choices[0].delta.refusal = "No."
    assert await seen(events) == Seen([], [USAGE], ["refusal"])


async def test_chat_completions_running_totals_count_once():
    events = played("chat", HELLO)
    for chunk in events:
        chunk.usage = events[-1].usage
    assert await seen(events) == Seen(["Hello"], [USAGE])


async def test_only_the_first_of_several_choices_is_read():
    events = played("chat", HELLO)
    events[3].choices[0].index = 1
    assert (await seen(events)).shown == ["Hel"]


async def test_anthropics_cited_blocks_are_one_sentence_and_its_counts_may_come_apart():
    events = played("anthropic", HELLO)
    cited = Shape(type="content_block_start", content_block=Shape(type="text", text=" there"))
    events[-2].usage = Shape(output_tokens=20)
    assert await seen([*events[:-2], cited, *events[-2:]]) == Seen(["Hello there"], [USAGE])


async def test_a_prompt_that_gemini_blocks_is_a_refusal():
    blocked = Shape(candidates=None, usage_metadata=None, prompt_feedback=Shape(block_reason="X"))
    assert await seen([blocked]) == Seen(shortfalls=["refusal"])


async def test_a_providers_own_tool_inside_a_langchain_message_ends_the_paragraph():
    search = {"type": "server_tool_use", "id": "s", "name": "weather", "input": HIDDEN}
    result = {"type": "web_search_tool_result", "content": HIDDEN}
    events = [message([block], "m") for block in ("Wait.", search, result, "Sunny.")]
    assert (await seen(events)).shown == ["Wait.", USING, "\n\nSunny."]


async def test_a_model_inside_a_graphs_tool_only_counts():
    inside = {"langgraph_checkpoint_ns": "tools:1|model:2"}
    events = [(chunk, inside) for chunk in played("langchain", Round((HIDDEN,), "length"))]
    assert await seen(events) == Seen(usage=[USAGE])


async def test_a_graphs_state_gives_only_what_is_new():
    old = [message("Hi", "1", "human"), message("Old", "2", "ai")]
    states = [{"messages": old}, {"messages": [*old, message("New", "3", "ai")]}]
    assert (await seen(states)).shown == ["New"]


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans())))
def test_parallel_texts_come_whole_and_apart(steps):
    parts, written, ended = deque(), {}, set()
    texts = ParallelTexts(Output(parts, Texts(), []))
    for number, (writer, ends) in enumerate(steps):
        if writer not in ended:
            written[writer] = written.get(writer, "") + f"{writer}{number}"
            texts.text(writer, f"{writer}{number}")
        if ends:
            ended.add(writer)
            texts.end(writer)
    texts.finish()
    assert "".join(parts) == "\n\n".join(written.values())


@pytest.mark.parametrize(
    "unknown",
    [
        Shape(type="text", text=HIDDEN),
        Shape(choices=[Shape(index=0, text=HIDDEN)]),
        {"data": HIDDEN},
        {"node": {"answer": HIDDEN}},
        {},
        (HIDDEN, None),
        (7, None),
        [HIDDEN],
    ],
    ids=repr,
)
@pytest.mark.parametrize("before", [[], played("chat", HELLO)], ids=["first", "later"])
async def test_an_unknown_object_is_named_by_its_type_alone(unknown, before):
    with pytest.raises(TypeError, match=f"known SDK, not {type(unknown).__name__}") as error:
        await seen([*before, unknown])
    assert HIDDEN not in str(error.value)


async def test_a_new_kind_of_event_from_the_same_sdk_is_skipped():
    event = type("Event", (Shape,), {"__module__": "anthropic.types"})
    events = [event(**vars(one)) for one in played("anthropic", HELLO)]
    events.insert(3, event(type="novelty", text=HIDDEN))
    assert await seen(events) == Seen(["Hello"], [USAGE])


def test_plain_text_loads_no_reader():
    check = """
import asyncio, sys
from driplet.sources.reading import read
async def main():
    for source in (["a", b"b", None], [{"start_event_loop": True}]):
        [part async for part in read(source)]
        print("driplet.sources.frameworks" in sys.modules)
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\nTrue\n"
