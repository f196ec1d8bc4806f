"""What makes a call, on a rerun, the one that was made before."""

import asyncio
import time
import uuid
from dataclasses import dataclass, field
from functools import partial

import pydantic
import pytest

from driplet import Bot, Interrupted
from driplet.testing import BotTester, ToolCall
from tests.turn.test_running_again import with_handler
from tests.world import paced

pytestmark = pytest.mark.looptime


@pytest.mark.parametrize("fresh", [uuid.uuid4, lambda: uuid.uuid4().hex, time.time])
async def test_a_step_that_differs_only_in_a_fresh_value_is_not_run_twice(fresh):
    charges = []

    async def book(ctx):
        await ctx.step("charge", lambda amount, key: charges.append(amount), 10, key=fresh())
        await ctx.reply("Paid")

    with pytest.raises(Interrupted, match="another id or time"):
        await with_handler(book).send("go", crash_after=1)
    assert charges == [10]


@pytest.mark.parametrize("bind", [partial, lambda function, who: lambda: function(who)])
async def test_an_argument_counts_also_if_the_function_holds_it(bind):
    pending = ["ann", "bob"]

    async def refund(who):
        pending.remove(who)
        return who

    async def work(ctx):
        for who in pending[:]:
            await ctx.reply(f"Refunded {await ctx.step('refund', bind(refund, who))}")

    assert await with_handler(work).send("go", crash_after=1) == ["Refunded ann", "Refunded bob"]
    assert pending == []


async def test_a_source_is_the_same_whatever_time_or_index_it_holds():
    @dataclass
    class Search:
        index: list
        last: str = field(init=False)

        async def answer(self, started):
            yield f"Found it at {started}"

    async def work(ctx):
        await ctx.stream(Search([[0.5] * 400] * 5000).answer(time.time()))

    assert len(await with_handler(work, streaming="draft").send("go", crash_after=1)) == 1


async def test_a_cancelled_stream_does_not_stand_in_for_the_next_from_its_line():
    todo, call_later = ["aaa", "bbb"], asyncio.get_running_loop().call_later

    async def work(ctx):
        for word in todo[:]:
            cancel = asyncio.Event()
            call_later(1.5 if word == "aaa" else 99, cancel.set)
            await ctx.stream(paced(f"{word} {word}", per_second=1), cancel=cancel)
            todo.remove(word)
            await asyncio.sleep(0.5)

    tester = with_handler(work, streaming="draft")
    call_later(1.8, tester.crash)
    assert await tester.send("go") == ["aaa", "bbb bbb"]


async def test_an_answer_that_the_handler_reads_itself_is_not_asked_for_again():
    async def work(ctx):
        async with ctx.live() as reply:
            async for token in ctx.ai.stream([{"role": "user", "content": "Hi"}]):
                await reply.append(token)

    tester = with_handler(work, streaming="draft", answers=[["Hel", "lo"], "Other words"])
    assert await tester.send("go", crash_after=1) == ["Hello"]


@pytest.mark.parametrize("crash", ["during the answer", "after it"])
async def test_what_tools_did_to_the_state_outlives_a_crash(crash):
    bot = Bot()
    bot.respond_with_ai()

    @bot.tool(repeatable=True)
    async def add(part: str, ctx) -> str:
        await asyncio.sleep(2 if part == "bell" else 1)
        ctx.state["cart"] = [*ctx.state.get("cart", []), part]
        return "added"

    calls = [ToolCall(part, "add", f'{{"part": "{part}"}}') for part in ("bell", "lamp")]
    tester = BotTester(bot, answers=[calls, [3, "Added."], "Added."], streaming="draft")
    if crash == "during the answer":
        asyncio.get_running_loop().call_later(3, tester.crash)
    assert await tester.send("go", crash_after=1 if crash == "after it" else None) == ["Added."]
    assert tester.state == {"cart": ["lamp", "bell"]}


async def test_a_validation_error_is_replayed_as_one():
    async def work(ctx):
        try:
            await ctx.step("parse", pydantic.TypeAdapter(int).validate_python, "many")
        except pydantic.ValidationError:
            await ctx.reply("Not a number")

    assert await with_handler(work).send("go", crash_after=1) == ["Not a number"]


async def test_a_plain_step_that_raises_stop_iteration_does_not_hang():
    async def work(ctx):
        await ctx.step("first", lambda: next(iter([])))

    with pytest.raises(RuntimeError, match="StopIteration"):
        await with_handler(work).send("go")
