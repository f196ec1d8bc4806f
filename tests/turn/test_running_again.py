"""When code runs again, nothing is swallowed and no side effect is repeated."""

import asyncio
from contextlib import suppress
from datetime import date
from itertools import count

import httpx
import pytest

from driplet import Bot, Interrupted, Status, Texts
from driplet.testing import BotTester, MockChannel, ToolCall
from driplet.testing.store import InMemoryStore
from tests.world import paced

pytestmark = pytest.mark.looptime
TEXTS = Texts()


def with_handler(handler, **options):
    bot = Bot()
    bot.message(handler)
    return BotTester(bot, **options)


async def crash_once(tester, runs):
    """Ends the first run here."""
    if len(runs) == 1:
        tester.crash()
        await asyncio.sleep(1)


async def test_a_reply_that_is_left_out_shifts_no_other():
    known = set()

    async def price(ctx):
        if ctx.message.sender not in known:
            known.add(ctx.message.sender)
            await ctx.reply("Welcome!")
        await ctx.reply("It costs 5.")

    assert await with_handler(price).send("hi", crash_after=1) == ["Welcome!", "It costs 5."]


async def by_reply(ctx, text):
    await ctx.reply(text)


async def by_list(ctx, text):
    await ctx.stream([text[:3], text[3:]])


async def by_generator(ctx, text):
    await ctx.stream(paced(text))


async def by_closure(ctx, text):
    outcome = {"text": text}

    async def source():
        yield outcome["text"]

    await ctx.stream(source())


async def by_append(ctx, text):
    async with ctx.live() as reply:
        await reply.append(text)


async def by_status(ctx, text):
    async with ctx.live() as reply:
        await reply.status("Working", keep=False)
        await reply.status(text)


WAYS = [by_reply, by_list, by_generator, by_closure, by_append, by_status]


@pytest.mark.parametrize("streaming", ["draft", "edit", "none"])
@pytest.mark.parametrize("say", WAYS)
@pytest.mark.parametrize("second", ["Payment declined", "Payment taken"])
async def test_the_same_text_is_not_sent_twice_and_other_text_is_sent(say, second, streaming):
    runs = []

    async def pay(ctx):
        runs.append(second if runs else "Payment declined")
        await say(ctx, runs[-1])
        await crash_once(tester, runs)
        await ctx.reply("Bye")

    tester = with_handler(pay, streaming=streaming)
    await tester.send("pay")
    assert tester.channel.texts == [*dict.fromkeys(runs), "Bye"]


async def test_the_same_text_twice_in_one_run_is_sent_twice():
    async def knock(ctx):
        await ctx.reply("Knock")
        await ctx.reply("Knock")

    assert await with_handler(knock).send("hi", crash_after=1) == ["Knock", "Knock"]


async def test_a_source_that_cannot_be_looked_into_is_read_again_once_the_run_differs():
    runs = []

    class Explanation:
        async def __aiter__(self):
            yield f"Because of {len(runs)}"

    async def pay(ctx):
        runs.append(None)
        await ctx.reply(f"Try {len(runs)}")
        await ctx.stream(Explanation())
        await crash_once(tester, runs)

    tester = with_handler(pay)
    assert await tester.send("pay") == ["Try 1", "Because of 1", "Try 2", "Because of 2"]


async def test_a_new_status_after_a_finished_source_is_sent_without_that_sources_text():
    runs = []

    async def play(ctx):
        runs.append(None)
        async with ctx.live() as reply:
            await reply.pipe(ctx.ai.stream([{"role": "user", "content": "Announce"}]))
            await reply.status(f"Take {len(runs)}")
        await crash_once(tester, runs)

    tester = with_handler(play, answers=["Here it is."])
    assert await tester.send("go") == ["Here it is.\n\nTake 1", "Take 2"]


async def test_appended_chunks_that_went_out_are_not_sent_again():
    async def tell(ctx):
        async with ctx.live(min_chunk_chars=3) as reply:
            for sentence in ("One two. ", "Three four. ", "Five six."):
                await reply.append(sentence)
                await asyncio.sleep(1)

    tester = with_handler(tell, streaming="none")
    assert await tester.send("go", crash_after=1) == ["One two.", "Three four.", "Five six."]


async def test_a_stream_that_the_rerun_does_not_make_keeps_its_text():
    runs = []

    async def tell(ctx):
        runs.append(None)
        if len(runs) == 1:
            async with ctx.live(cursor="▌") as reply:
                await reply.append("So far")
                await asyncio.sleep(3)
                await crash_once(tester, runs)
        await ctx.reply("Something else")

    tester = with_handler(tell)
    await tester.send("go")
    assert tester.channel.texts == [f"So far\n\n{TEXTS.cut_off}", "Something else"]


async def test_a_finished_step_gives_its_stored_result_and_what_it_did_to_the_state():
    charges, results = [], []

    async def book(ctx):
        def charge(amount, *, on):
            charges.append(amount)
            ctx.state["paid"] = amount
            return {"order": (len(charges), on.isoformat())}

        results.append(await ctx.step("charge", charge, 5, on=date(2030, 1, 2)))
        await ctx.reply("Booked")

    tester = with_handler(book)
    assert await tester.send("go", crash_after=1) == ["Booked"]
    assert (charges, tester.state) == ([5], {"paid": 5})
    assert results == [{"order": [1, "2030-01-02"]}] * 2


async def test_no_step_gets_another_steps_result():
    runs, calls = [], []

    async def double(number):
        calls.append(number)
        return 2 * number

    async def work(ctx):
        runs.append(None)
        numbers = [1, 2, 2] if len(runs) == 1 else [3, 2, 2, 2, 1]
        await ctx.reply(str([await ctx.step("double", double, number) for number in numbers]))
        await crash_once(tester, runs)

    tester = with_handler(work)
    assert await tester.send("go") == ["[2, 4, 4]", "[6, 4, 4, 4, 2]"]
    assert calls == [1, 2, 2, 3, 2]


async def test_what_a_skipped_step_said_does_not_stand_in_for_the_same_text_later():
    runs = []

    async def work(ctx):
        async def inner():
            await ctx.reply("Done")

        runs.append(None)
        await ctx.step("inner", inner)
        await crash_once(tester, runs)
        await ctx.reply("Done")

    tester = with_handler(work)
    assert await tester.send("go") == ["Done", "Done"]


@pytest.mark.parametrize(("repeatable", "said"), [(False, "Unknown"), (True, "2")])
async def test_a_step_that_was_running_is_run_again_only_if_repeatable(repeatable, said):
    runs = []

    async def charge():
        runs.append(None)
        await crash_once(tester, runs)
        return len(runs)

    async def book(ctx):
        try:
            await ctx.reply(str(await ctx.step("charge", charge, repeatable=repeatable)))
        except Interrupted:
            await ctx.reply("Unknown")

    tester = with_handler(book)
    assert await tester.send("go") == [said]
    assert len(runs) == 1 + repeatable


@pytest.mark.parametrize(("repeatable", "told"), [(False, "outcome is unknown"), (True, "2")])
async def test_so_is_a_tool_and_otherwise_the_model_is_told(repeatable, told):
    bot, runs = Bot(), []
    bot.respond_with_ai()

    @bot.tool(repeatable=repeatable)
    async def book() -> int:
        runs.append(None)
        await crash_once(tester, runs)
        return len(runs)

    tester = BotTester(bot, answers=[[ToolCall("1", "book", "{}")], "Well."])
    assert await tester.send("go") == ["Well."]
    assert told in tester.model.requests[1].messages[-1].text
    assert len(runs) == 1 + repeatable


class DeclinedError(Exception):
    def __init__(self, code, *, card):
        super().__init__(f"declined with {code}")
        self.code, self.card = code, card


def http_error():
    response = httpx.Response(402, request=httpx.Request("GET", "https://shop.example"))
    return httpx.HTTPStatusError("unpaid", request=response.request, response=response)


@pytest.mark.parametrize("through", ["step", "source"])
@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda: DeclinedError(51, card={"last": "42"}), lambda e: (e.code, e.card, str(e))),
        (lambda: FileNotFoundError(2, "gone", "a.txt"), lambda e: (e.errno, e.filename, str(e))),
        (lambda: KeyError("bell"), lambda e: e.args),
        (http_error, lambda e: e.response.status_code),
    ],
)
async def test_a_replayed_error_has_its_class_and_attributes(make, read, through):
    caught, raised = [], count()

    async def fail():
        next(raised)
        raise make()

    async def source():
        yield await fail()

    async def work(ctx):
        try:
            await (ctx.step("fail", fail) if through == "step" else ctx.stream(source()))
        except Exception as error:
            caught.append((type(error), read(error)))
        await ctx.reply("Caught")

    await with_handler(work).send("go", crash_after=1)
    assert caught == [(type(make()), read(make()))] * 2
    assert next(raised) == 1


async def test_a_replayed_error_holds_no_secret():
    caught = []

    def fail(key):
        raise ValueError(f"bad key {key}")

    async def work(ctx):
        try:
            await ctx.step("fail", fail, ctx.secret("SHOP_KEY"))
        except ValueError as error:
            caught.append(str(error))
        await ctx.reply("Caught")

    await with_handler(work, secrets={"SHOP_KEY": "plum-jam"}).send("go", crash_after=1)
    assert caught == ["bad key plum-jam", "bad key [secret]"]


@pytest.mark.parametrize(
    ("result", "cause"),
    [({1, 2}, "it holds a set"), ({1: 2}, "keys must be str"), ("x" * 2**20, "limit is 1,000,000")],
    ids=["set", "key", "size"],
)
async def test_a_steps_result_that_cannot_be_stored_is_a_clear_error(result, cause):
    async def work(ctx):
        await ctx.step("load", lambda: result)

    with pytest.raises(ValueError, match=f"the step 'load'.*{cause}"):
        await with_handler(work).send("go")


@pytest.mark.parametrize("streaming", ["draft", "edit"])
async def test_a_restart_shows_nothing_until_it_has_as_much(streaming):
    text, channel = " ".join(f"word{n}" for n in range(60)), MockChannel(streaming)

    async def tell(ctx):
        await ctx.stream(paced(text, per_second=10))

    tester = with_handler(tell, channel=channel)
    asyncio.get_running_loop().call_later(6, tester.crash)
    assert await tester.send("go") == [text]
    lengths = [len(call.text) for call in channel.calls if call.text]
    assert lengths == sorted(lengths)


async def test_a_passing_status_is_not_what_a_restart_has_to_reach():
    async def source():
        yield "Hi"
        yield Status("Searching all the shelves", keep=False)
        await asyncio.sleep(10)
        yield " there"

    async def tell(ctx):
        await ctx.stream(source())

    tester = with_handler(tell)
    asyncio.get_running_loop().call_later(3, tester.crash)
    asyncio.get_running_loop().call_later(4, tester.stop)
    assert await tester.send("go") == ["Hi"]


async def test_a_worker_that_is_replaced_while_it_stores_a_step_logs_no_error(caplog, monkeypatch):
    store_at_once, runs = InMemoryStore.write_journal, []

    async def store_slowly(store, records):
        await asyncio.sleep(1)
        await store_at_once(store, records)

    async def book():
        asyncio.get_running_loop().call_later(0.5, tester.crash)

    async def handler(ctx):
        runs.append(ctx.text)
        with suppress(Interrupted):
            await ctx.step("book", book)
        await ctx.reply("Done.")

    monkeypatch.setattr(InMemoryStore, "write_journal", store_slowly)
    tester = with_handler(handler)
    assert (await tester.send("go"), len(runs)) == (["Done."], 2)
    assert [each.getMessage() for each in caplog.records if each.name == "asyncio"] == []
