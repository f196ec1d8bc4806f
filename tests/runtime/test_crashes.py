"""Workers that die, stall, run out of time or keep failing."""

import asyncio
import json
from itertools import count

import httpx
import pytest

from driplet import Bot, Texts
from driplet.llm import ToolCall
from driplet.runtime.services import TIMER
from driplet.store.lease import LEASE_SECONDS, acquire
from driplet.testing import MockModel
from tests.world import WRITES, Instance, World, all_words, paced, shown, words

pytestmark = pytest.mark.looptime
TEXTS = Texts()


def continuing(text, **pace):
    """A model that goes on from the delivered text when it is asked to."""

    def script(request):
        said = [m["content"] for m in request["messages"][:-1] if m["role"] == "assistant"]
        done = len(said[-1].split()) if "Continue" in request["messages"][-1]["content"] else 0
        return paced(" ".join(text.split()[done:]), **pace)

    return script


def has_effect(kind, detail):
    if kind in ("store", "stored"):
        return detail[0] in WRITES
    return isinstance(detail, httpx.Request) and "/model/" not in detail.url.path


@pytest.mark.parametrize("channel", ["telegram", "group", "whatsapp"])
@pytest.mark.slow
async def test_a_crash_before_or_after_any_write_or_call_loses_nothing(channel):
    text = words(30)
    bot = Bot()
    bot.respond_with_ai(cursor=" ▌", max_length=70, min_chunk_chars=20)
    for point in count():
        world = World(bot, continuing(text, size=35, per_second=2))
        chat, steps = world.chat(channel), count()
        chat.sim.on_report, chat.sim.report_delay = world.deliver, 0

        def crash(instance, kind, detail, world=world, steps=steps, point=point):
            if instance in world.workers and has_effect(kind, detail) and next(steps) == point:
                world.kill(instance)

        world.on_step = crash
        # The later rewrites of a doubted message have tests of their own.
        start = world.start
        world.start = lambda key, entry, start=start: entry.startswith(TIMER) or start(key, entry)
        await world.ask(chat, "hello")
        if next(steps) <= point:
            break
        # The one allowed repeat: a new message that the worker died before recording.
        texts = shown(chat)
        without_one = [texts[:n] + texts[n + 1 :] for n in range(len(texts) + 1)]
        assert text in map(" ".join, without_one), point
        assert " ".join(texts) == text or channel != "whatsapp", point
        assert "▌" not in str(shown(chat)), point
        assert [len(exchange.lines) for exchange in await world.transcript()] == [2], point
        assert await world.failures() == []
    assert point > 20


def streaming_bot(runs, **options):
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        await ctx.reply("Intro")

        async def source():
            runs.append(len(runs))
            async for fragment in paced(words(30, "abcdefghij"[runs[-1]]), per_second=10):
                yield fragment

        await ctx.stream(source(), max_length=50, min_chunk_chars=20, cursor="▌", **options)
        await asyncio.sleep(5)
        await ctx.reply("Outro")

    return bot


async def crash_at(seconds, channel, runs):
    world = World(streaming_bot(runs))
    chat = world.chat(channel)
    await world.say(chat, "go")
    await asyncio.sleep(seconds)
    world.kill()
    await world.settle()
    return chat


@pytest.mark.parametrize("channel", ["telegram", "group", "discord", "slack"])
async def test_an_unfinished_source_starts_over_in_place(channel):
    chat = await crash_at(2.7, channel, runs := [])
    assert all_words(chat) == ["Intro", *words(30, "b").split(), "Outro"]
    assert len(runs) == 2


async def test_where_nothing_can_be_rewritten_a_custom_source_ends_with_a_notice():
    chat = await crash_at(1.7, "whatsapp", runs := [])
    assert shown(chat) == ["Intro", words(10, "a"), TEXTS.cut_off, "Outro"]
    assert len(runs) == 1


@pytest.mark.parametrize("channel", ["telegram", "whatsapp"])
async def test_a_source_that_had_finished_is_not_read_again(channel):
    chat = await crash_at(7, channel, runs := [])
    assert all_words(chat) == ["Intro", *words(30, "a").split(), "Outro"]
    assert len(runs) == 1


async def test_a_tool_that_finished_is_not_run_again(monkeypatch):
    bot, orders = Bot(), []
    bot.respond_with_ai()

    @bot.tool
    async def order(part: str, ctx) -> str:
        orders.append(part)
        await ctx.reply("Receipt")
        return "ordered"

    call = ToolCall("1", "order", json.dumps({"part": "bell"}))
    model = MockModel([["Ordering.", call], [5, "lost"], ["Done."]])
    monkeypatch.setattr(Instance, "model", lambda self: model)
    world = World(bot)
    chat = world.chat()
    await world.say(chat, "a bell")
    await asyncio.sleep(3)
    world.kill()
    await world.settle()
    assert (orders, shown(chat)) == (["bell"], ["Receipt", "Ordering.\n\nDone."])
    assert model.requests[2].messages[-1].text == "ordered"


@pytest.mark.parametrize("channel", ["telegram", "whatsapp"])
async def test_a_turn_near_the_deadline_hands_over_with_no_repeat(channel):
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        for number in range(8):
            await ctx.stream(paced(f"Part {number}", per_second=1))

    world = World(bot, latency=0.6)
    world.lambda_timeout = 10
    assert await world.ask(world.chat(channel), "go") == [f"Part {n}" for n in range(8)]
    assert world.invocations > 2 and world.metrics["RepeatedSends"] == 0


async def test_a_long_answer_keeps_its_lease():
    world = World(script=lambda request: paced("abcde", size=1, per_second=0.1))
    chat = world.chat()
    await world.say(chat, "first")
    await asyncio.sleep(35)
    assert await world.ask(chat, "second") == ["abcde"] * 2
    first, second = world.model.requests
    assert second.time > first.last_token


async def test_a_stale_worker_writes_and_sends_nothing_more():
    def outside_slots():
        return [item for item in world.items() if item["sk"]["S"] != "slots"]

    world = World(script=continuing(words(30), per_second=3))
    chat = world.chat("group")
    await world.say(chat, "hello")
    await asyncio.sleep(2)
    conversation = world.items("head")[0]["pk"]["S"]
    usurper = Instance(world)
    usurper.table.clock = lambda: world.clock() + LEASE_SECONDS
    await acquire(usurper.table, conversation, "another")
    await asyncio.sleep(0.5)
    before = (chat.calls[:], outside_slots())
    await asyncio.sleep(20)
    assert (chat.calls, outside_slots()) == before
    assert world.model.requests[0].disconnected
    await world.settle()
    assert shown(chat) == [words(30)]


async def test_a_message_is_not_stranded_when_the_holders_execution_dies():
    world = World(script=continuing("An answer.", per_second=1))
    chat = world.chat()
    await world.say(chat, "first")
    await asyncio.sleep(1)
    await world.say(chat, "second")
    await asyncio.sleep(0.5)
    next(iter(world.executions.values())).cancel()
    await world.settle()
    assert shown(chat) == ["An answer."] * 2


@pytest.mark.parametrize("way", ["raises", "crashes"])
async def test_a_handler_that_keeps_failing_ends_in_one_apology_and_a_record(way):
    bot = Bot()

    @bot.when("bad")
    async def bad(ctx):
        await ctx.reply("Intro")
        if way == "crashes":
            async with ctx.live(cursor="▌") as reply:
                await reply.append("Half")
                await asyncio.sleep(3)
                world.kill()
                await asyncio.sleep(3)
        raise KeyError

    @bot.when("good")
    async def good(ctx):
        await ctx.reply("Fine")

    world = World(bot)
    chat = world.chat("group")
    await world.say(chat, "bad", sender="A")
    await asyncio.sleep(0.5)
    kept = [f"Half\n\n{TEXTS.cut_off}"] * (way == "crashes")
    assert await world.ask(chat, "good", sender="B") == ["Intro", *kept, TEXTS.error, "Fine"]
    (failure,) = await world.failures()
    (kept,) = await world.services.inbox.load(
        failure.conversation, failure.entries, answered_too=True
    )
    assert kept.event.text == "bad" and world.metrics["TurnsFailed"] == 1


async def test_a_source_that_dies_keeps_its_fragment_and_says_so():
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        async def source():
            yield "First, loosen the"
            await asyncio.sleep(3)
            raise OSError

        await ctx.stream(source(), cursor="▌")

    world = World(bot)
    notice = f"{TEXTS.cut_off}\n\n{TEXTS.error}"
    assert await world.ask(world.chat("group"), "go") == ["First, loosen the", notice]


async def test_a_run_of_quick_turns_keeps_the_lease():
    bot = Bot()

    @bot.command("go")
    async def go(ctx):
        await asyncio.sleep(0.8)

    world = World(bot)
    start, world.start = world.start, lambda *job: jobs.append(job)
    chat, jobs = world.chat(), []
    for _ in range(40):
        await world.say(chat, "/go")
    start(*jobs[0])
    await world.settle()
    assert world.now > LEASE_SECONDS
    assert (world.metrics["TurnsAnswered"], world.invocations) == (40, 1)


async def test_a_failure_raises_the_alarm_even_if_its_worker_dies_just_after_recording_it():
    bot = Bot()

    @bot.message
    async def broken(ctx):
        raise ZeroDivisionError

    def crash(instance, kind, detail):
        if kind == "stored" and detail[0] in WRITES and "'answered'" in str(detail[1]):
            world.on_step = lambda *step: None
            world.kill(instance)

    world = World(bot)
    world.on_step = crash
    assert await world.ask(world.chat(), "hello") == [TEXTS.error]
    assert (world.invocations, len(await world.failures()), world.metrics["TurnsFailed"]) == (
        2,
        1,
        1,
    )
