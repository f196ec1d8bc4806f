import asyncio
from typing import TYPE_CHECKING

import pytest

from driplet import AIError, AITimeoutError, Bot, Callback, Context, Texts
from driplet.llm import End
from driplet.testing import BotTester, ToolCall
from tests.delivery.helpers import kinds, texts

if TYPE_CHECKING:
    from decimal import Decimal

    import driplet

pytestmark = pytest.mark.looptime
TEXTS = Texts()


def responder(*answers, **options):
    bot = Bot()
    bot.respond_with_ai(**options)
    return BotTester(bot, answers=answers, streaming="draft")


def asked(tester, number=-1):
    return [(message.role, message.text) for message in tester.model.requests[number].messages]


async def test_the_model_gets_persona_context_and_history():
    async def notes(ctx):
        return f"Notes on {ctx.text}"

    tester = responder("One", "Two", persona="Be brief.", context=notes)
    await tester.send("first")
    assert await tester.send("second") == ["Two"]
    assert tester.model.requests[1].system == "Be brief."
    question = "second\n\n<context>\nNotes on second\n</context>"
    assert asked(tester) == [("user", "first"), ("assistant", "One"), ("user", question)]


async def test_reset_erases_the_history():
    tester = responder("One", "Two")
    await tester.send("first")
    assert await tester.send("/reset") == [TEXTS.reset]
    await tester.send("second")
    assert asked(tester) == [("user", "second")]


async def test_a_group_message_has_its_sender_and_what_it_quotes():
    tester = responder("Yes")
    await tester.send("true?", in_group=True, sender_name="A\nB", quoted="one\ntwo")
    assert asked(tester) == [("user", "> one\n> two\n\nA B: true?")]


async def test_stream_false_sends_one_message_at_the_end():
    tester = responder(["a", 2, "b", 2], stream=False)
    assert await tester.send("hi") == ["ab"]
    assert kinds(tester.channel) == ["send"]


@pytest.mark.parametrize(
    ("answer", "seen", "remembered"),
    [
        ([End("refusal")], "No.", None),
        (["Well", 1, End("refusal")], "Well\n\nNo.", None),
        ([" "], "Oops.", None),
        ([AIError("request_id: r-1")], "Oops.", None),
        (
            ["First, loosen", 1, AITimeoutError("slow")],
            f"First, loosen\n\n{TEXTS.cut_off}",
            "First, loosen",
        ),
        (["Long", End("length")], f"Long\n\n{TEXTS.cut_off}", "Long"),
        (["<th", 1, "ink>hmm</thi", 1, "nk>Blue."], "Blue.", "Blue."),
        (["Use a <think> tag."], "Use a <think> tag.", "Use a <think> tag."),
    ],
)
async def test_what_is_shown_and_remembered_of_each_kind_of_answer(answer, seen, remembered):
    tester = responder(answer, refusal_message="No.", error_message="Oops.")
    assert await tester.send("hi") == [seen]
    assert tester.history == ([("user", "hi"), ("assistant", remembered)] if remembered else [])
    assert not any("hmm" in text or "r-1" in text for text in texts(tester.channel.calls))


@pytest.mark.parametrize(
    ("options", "seen", "kept"),
    [
        ({}, ["So far"], True),
        ({"keep_partial": False}, ["So far"], False),
        ({"on_cancel": "discard"}, [], False),
    ],
)
async def test_a_stopped_answer_is_remembered_as_far_as_it_was_shown(options, seen, kept):
    tester = responder(["So far", 50, " never"], **options)
    asyncio.get_running_loop().call_later(2, tester.stop)
    assert await tester.send("hi") == seen
    assert tester.history == ([("user", "hi"), ("assistant", "So far")] if kept else [])


async def test_ai_stream_uses_no_history_and_stream_reply_does():
    tester = responder("Alone", "Kept", "Last", persona="P")

    @tester.bot.when("custom")
    async def custom(ctx):
        await ctx.stream(ctx.ai.stream([{"role": "user", "content": "x"}]))
        await ctx.stream(ctx.ai.stream_reply(), strategy="buffer")
        with pytest.raises(ValueError, match="each message must be"):
            ctx.ai.stream([{"role": "robot"}])

    assert await tester.send("custom") == ["Alone", "Kept"]
    assert (tester.model.requests[0].system, asked(tester, 0)) == ("", [("user", "x")])
    assert tester.history == [("user", "custom"), ("assistant", "Alone"), ("assistant", "Kept")]


def with_stock_tool(tester):
    @tester.bot.tool
    async def stock(part: str, ctx: Context, callback: Callback, shop: int = 1) -> dict:
        """Count a part."""
        await callback("Searching…", keep=False)
        await asyncio.sleep(2)
        if part == "fire":
            raise LookupError("no such shelf")
        return {"part": part, "count": shop + 2, "for": ctx.message.sender}

    return tester


async def test_a_tool_runs_between_streamed_rounds_with_its_status_in_place():
    call = ToolCall("1", "stock", '{"part": "bell"}')
    tester = with_stock_tool(responder(["Checking.", 1, call], ["Three.", 1]))
    assert await tester.send("bells?") == ["Checking.\n\nThree."]
    assert texts(tester.channel.drafts) == [
        "Checking.",
        "Checking.\n\nSearching…",
        "Checking.\n\nThree.",
    ]
    assert asked(tester)[-1] == ("tool", '{"part": "bell", "count": 3, "for": "user"}')
    (spec,) = tester.model.requests[0].tools
    assert (spec.description, list(spec.parameters["properties"])) == (
        "Count a part.",
        ["part", "shop"],
    )


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("stock", '{"part": 7}', "part: Input should be a valid string"),
        ("stock", '{"part": "a", "ctx": 1}', "ctx: Extra inputs"),
        ("stock", "{oops", "Invalid JSON"),
        ("stock", '{"part": "fire"}', "LookupError: no such shelf"),
        ("other", "{}", "no such tool"),
    ],
)
async def test_bad_arguments_and_tool_errors_go_back_to_the_model(name, arguments, told):
    tester = with_stock_tool(responder([ToolCall("1", name, arguments)], "Sorry."))
    assert await tester.send("hi") == ["Sorry."]
    result = tester.model.requests[1].messages[-1]
    assert result.is_error and told in result.text


async def test_rounds_are_capped():
    again = ["x", ToolCall("1", "stock", '{"part": "a"}')]
    tester = with_stock_tool(responder(*[again] * 9, max_tool_rounds=2))
    await tester.send("hi")
    assert [request.allow_tools for request in tester.model.requests] == [True, True, False]


async def test_a_tool_needs_types():
    async def vague(part):
        pass

    with pytest.raises(TypeError, match="needs a name and a type for `part`"):
        Bot().tool(vague)


async def test_types_that_only_a_type_checker_imports_are_needed_only_for_the_models_arguments():
    tester = responder([ToolCall("1", "stock", '{"parts": ["bell"]}')], "Two.")
    seen = []

    @tester.bot.tool
    async def stock(parts: list[str], ctx: driplet.Context) -> Decimal:
        seen.append(parts)

    @tester.bot.after_turn
    async def note(report: driplet.TurnReport):
        seen.append("reported")

    async def charge(amounts: list[Decimal]):
        pass

    assert await tester.send("hi") == ["Two."]
    assert seen == [["bell"], "reported"]
    with pytest.raises(TypeError, match="'Decimal' is not defined"):
        tester.bot.tool(charge)


async def test_no_later_status_erases_the_cut_off_notice():
    tester = responder(["Half", AIError("down")])

    @tester.bot.when("go")
    async def go(ctx):
        async with ctx.live() as reply:
            await reply.pipe(ctx.ai.stream_reply())
            await reply.status("Footer")

    assert await tester.send("go") == [f"Half\n\n{TEXTS.cut_off}\n\nFooter"]


async def test_a_tool_whose_result_is_not_json_runs_once_and_counts_as_done():
    tester, runs = responder([ToolCall("1", "pay", "{}")], "Paid."), []

    @tester.bot.tool
    async def pay(ctx: "OnlyForTypeCheckers") -> dict:  # noqa: F821, UP037
        runs.append(ctx)
        return {"receipt": b"\xff\xd8"}

    assert (await tester.send("pay"), len(runs)) == (["Paid."], 1)
    assert not tester.model.requests[1].messages[-1].is_error


async def test_forgetting_covers_this_turn_too():
    tester = responder("Secret")

    @tester.bot.when("go")
    async def go(ctx):
        await ctx.ai.stream_reply()
        await ctx.ai.forget()

    await tester.send("go")
    assert tester.history == []


async def test_the_tester_trims_history_as_a_deployment_does():
    tester = responder("aaaa", "bbbb", "cccc", history_chars=6)
    for text in "123":
        await tester.send(text)
    assert asked(tester) == [("user", "2"), ("assistant", "bbbb"), ("user", "3")]
