"""Many replies at once. `make bench ARGS=crowd` plays the same loads at full size."""

import asyncio
from statistics import median

import pytest
from botocore.exceptions import ClientError

from benchmarks.crowd.play import Load, play
from benchmarks.crowd.table import MemoryTable
from driplet import Bot
from driplet.store.inbox import MAX_LISTED
from driplet.store.usage import TurnCounts
from tests.world import World, paced, shown, words

pytestmark = pytest.mark.looptime


def quick_world(*arguments, **settings):
    world = World(*arguments, **settings)
    world.table = MemoryTable(world.clock)
    world.call_table = lambda operation, params: getattr(world.table, operation)(**params)
    return world


def replying(text="Hi"):
    bot = Bot()

    @bot.message
    async def reply(ctx):
        await ctx.reply(text or ctx.message.text)

    return bot


@pytest.mark.parametrize("threads", [False, True])
async def test_slack_chats_do_not_wait_for_each_other(threads):
    figures = await play(Load("", "slack", 20, 0, 0.5, group=threads))
    assert max(figures.done) < 2
    assert figures.not_whole == figures.refused_429s == 0


async def test_a_number_with_a_set_rate_keeps_to_it_across_the_state_machines_waits():
    slow = {"whatsapp": {"messages_per_second": 2}}
    world = quick_world(replying(), sims=slow, WHATSAPP_MESSAGES_PER_SECOND="2")
    chats = [world.chat("whatsapp") for _ in range(30)]
    await asyncio.gather(*(world.ask(chat, "hello") for chat in chats))
    calls = world.sims["whatsapp"].calls
    assert [shown(chat) for chat in chats] == [["Hi"]] * 30
    assert not any(call.rate_limited for call in calls)
    assert calls[-1].time - world.started < 30 / 2 * 1.3
    assert 30 < world.invocations <= 45  # Some waited there, and none twice.


async def test_a_broadcast_shares_the_bots_limit():
    key, slow = "k" * 40, {"telegram": {"messages_per_second": 4}}
    world = quick_world(replying(), sims=slow, TELEGRAM_MESSAGES_PER_SECOND="4", SEND_API_KEY=key)
    chats = [world.chat() for _ in range(10)]
    await asyncio.gather(*(world.ask(chat, "hello") for chat in chats))
    for chat in chats:
        news = {"conversation": f"telegram:{chat.id}", "text": "News"}
        await world.http.post("/send", json=news, headers={"authorization": f"Bearer {key}"})
    await world.settle()
    assert [shown(chat) for chat in chats] == [["Hi", "News"]] * 10
    assert not any(call.rate_limited for call in world.sims["telegram"].calls)


@pytest.mark.parametrize("rate", ["0", "1001"])
async def test_a_rate_that_no_platform_has_is_named(rate):
    problems = World(TELEGRAM_MESSAGES_PER_SECOND=rate).services.settings.problems()
    assert problems == [f"TELEGRAM_MESSAGES_PER_SECOND must be from 1 to 1000, not {rate}"]


async def test_discord_askers_in_one_channel_do_not_wait_for_each_other():
    figures = await play(Load("", "discord", 4, 1, 3, one_chat=True))
    assert len(figures.done) == 4 and max(figures.done) < 5


async def test_a_crowded_group_is_answered_in_order_at_the_pace_of_its_limit():
    askers = MAX_LISTED + 8
    figures = await play(Load("", "telegram", askers, 1, 0.5, one_chat=True))
    assert figures.not_whole == figures.out_of_order == figures.refused_429s == 0
    assert figures.invocations < 2.5 * askers
    assert median(figures.done) < 70  # 20 calls a minute, and hardly any for previews.


@pytest.mark.parametrize("landed", ["backlog :fewer", "REMOVE backlog"])
async def test_a_crash_while_the_backlog_moves_up_loses_and_repeats_nothing(landed):
    world, texts = quick_world(replying("")), [f"/c{n}" for n in range(MAX_LISTED + 16)]
    crashes = [landed]

    def crash(instance, kind, detail):
        if kind == "stored" and crashes and landed in detail[1].get("UpdateExpression", ""):
            crashes.clear()
            world.kill(instance)

    world.on_step, chat = crash, world.chat()
    for text in texts:
        await world.say(chat, text)
    await world.settle()
    assert not crashes and shown(chat) == texts


async def test_messenger_spends_few_calls_on_a_reply():
    world = quick_world(script=lambda request: paced(text, per_second=5, size=40))
    text, chat = words(290), world.chat("messenger")
    assert " ".join(await world.ask(chat, "hello")) == text
    assert len(text) > 1300 and 3 < len(chat.calls) <= 7


async def test_the_days_count_is_spread_over_items_and_stops_at_its_cap():
    world = quick_world()
    counts = TurnCounts(world.services.table)
    heavy = await asyncio.gather(*(counts.add_to_total(203, reserved=40) for _ in range(170)))
    light = await asyncio.gather(*(counts.add_to_total(203) for _ in range(50)))
    assert (sum(heavy), sum(light)) == (163, 40)
    assert len({key for key, _ in world.table.write_units}) == 2


async def test_a_cap_that_is_lowered_during_the_day_counts_what_has_been_used():
    counts = TurnCounts(quick_world().services.table)
    assert all([await counts.add_to_total(10_000) for _ in range(90)])
    assert sum([await counts.add_to_total(100) for _ in range(20)]) == 10
    assert not await counts.add_to_total(50)


async def test_the_benchmarks_table_answers_as_motos_does():
    def plain(value):
        if isinstance(value, dict):
            return {k: sorted(v) if k == "SS" else plain(v) for k, v in value.items()}
        return [plain(each) for each in value] if isinstance(value, list) else value

    def answer(call, *arguments, **params):
        try:
            given = call(*arguments, **params)
        except ClientError as refusal:
            return refusal, [refusal.response["Error"]["Code"], plain(refusal.response.get("Item"))]
        return given, [plain(given.get(name) or None) for name in ("Item", "Items", "Attributes")]

    def call_both(operation, params):
        given, expected = answer(call_moto, operation, params)
        assert answer(getattr(table, operation), **params)[1] == expected
        if isinstance(given, ClientError):
            raise given
        return given

    world = World(script=lambda request: paced("Hello there"))
    table, call_moto, world.call_table = MemoryTable(world.clock), world.call_table, call_both
    chat = world.chat("group")
    await asyncio.gather(*(world.ask(chat, "hello", sender=name) for name in "AB"))
    assert len(shown(chat)) == 2 and table.failed_writes


async def test_a_flood_that_fills_the_inbox_does_not_interrupt_the_running_reply(monkeypatch):
    monkeypatch.setattr("driplet.store.inbox.MAX_WAITING", MAX_LISTED)
    world = quick_world(script=lambda request: paced(words(20), per_second=2))
    chat = world.chat()
    for _ in range(MAX_LISTED):
        await world.say(chat, "hello")
    assert (await world.deliver(chat, chat.say("hello"))).status_code == 429
    await world.settle()
    assert shown(chat) == [words(20)] * len(world.model.requests)
    assert not world.metrics["TurnsFailed"]


async def test_a_message_that_is_stored_again_counts_once_toward_a_full_inbox(monkeypatch):
    monkeypatch.setattr("driplet.store.inbox.MAX_WAITING", MAX_LISTED + 4)
    world = quick_world()
    world.start, chat = lambda *job: None, world.chat()
    webhooks = [chat.say("hello") for _ in range(MAX_LISTED + 5)]
    # As a timer does each time that it wakes.
    webhooks[-4:-4] = [webhooks[MAX_LISTED]] * 5
    statuses = [(await world.deliver(chat, each)).status_code for each in webhooks]
    assert statuses == [200] * (len(webhooks) - 1) + [429]
