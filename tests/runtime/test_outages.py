"""The table, Step Functions or the worker is down, or a message cannot be processed."""

import asyncio
from types import SimpleNamespace

import pytest

from driplet import Bot
from driplet.local.simulators import Outage, RateLimit
from driplet.runtime import runner
from driplet.store.inbox import MAX_LISTED, MESSAGE_LIFETIME
from driplet.store.table import DAY
from driplet.store.turn_store import TurnStore
from tests.world import World, all_words, paced, shown, throttled, words

pytestmark = pytest.mark.looptime


def counting(seconds=0):
    bot, runs = Bot(), []

    @bot.message
    async def echo(ctx):
        runs.append(ctx.text)
        await asyncio.sleep(seconds)
        await ctx.reply(ctx.text)

    return World(bot), runs


def table_down(world, start, seconds):
    def fail(instance, kind, detail):
        if kind == "store" and instance is not world.services and 0 <= world.now - start < seconds:
            raise throttled()

    world.on_step = fail


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("seconds", [5, 25, 100])
async def test_a_reply_comes_soon_after_the_table_is_back_and_its_handler_runs_once(start, seconds):
    world, runs = counting(2)
    chat = world.chat()
    table_down(world, start, seconds)
    await world.say(chat, "/one")
    assert await world.ask(chat, "/two") == runs == ["/one", "/two"]
    assert chat.messages[0].time - world.started < 2 * seconds + 1


@pytest.mark.parametrize(("failures", "status"), [(1, 200), (9, 503)])
@pytest.mark.parametrize("step", ["start", "stored"])
async def test_a_discord_command_runs_only_if_its_user_was_not_told_that_it_failed(
    failures, status, step
):
    world, runs = counting()
    chat, left = world.chat("discord"), [None] * failures

    def fail(instance, kind, detail):
        adds = kind == "start" or "ADD inbox" in str(detail)
        if kind == step and adds and left:
            left.pop()
            raise throttled()

    world.on_step = fail
    assert (await world.deliver(chat, chat.say("first"))).status_code == status
    left.clear()
    await world.ask(chat, "again")
    assert runs == ["first"] * (status == 200) + ["again"]


async def test_one_that_a_busy_worker_has_begun_is_accepted_though_it_got_no_execution(caplog):
    caplog.set_level("INFO", "driplet")
    world, runs = counting(1)
    chat = world.chat("discord")
    await world.say(chat, "first")

    async def start_nothing(*job):
        await asyncio.sleep(0.8)
        raise throttled()

    world.services.start_job = start_nothing
    assert await world.ask(chat, "second") == runs == ["first", "second"]
    assert caplog.messages.count("Message accepted") == 2


def age_discords_tokens_with(world, monkeypatch):
    for module in ("discord_chat", "discord_commands"):
        monkeypatch.setattr(f"driplet.channels.{module}.time", SimpleNamespace(time=world.clock))


@pytest.mark.parametrize("later", [5, 100])
async def test_nor_does_it_run_if_the_table_is_gone_before_it_can_be_withdrawn(later, monkeypatch):
    world, runs = counting()
    age_discords_tokens_with(world, monkeypatch)
    chat, stored = world.chat("discord"), []

    def fail(instance, kind, detail):
        if kind == "stored" and "ADD inbox" in str(detail):
            stored.append(detail)
        if stored:
            raise throttled()

    world.on_step = fail
    assert (await world.deliver(chat, chat.say("first"))).status_code == 503
    world.on_step = lambda *step: None
    await asyncio.sleep(later)
    assert await world.ask(chat, "again") == runs == ["again"]
    assert "no handler ran" in str(*await world.failures())
    assert [exchange.in_history for exchange in await world.transcript()] == [False, True]


@pytest.mark.parametrize("fault", [None, RateLimit(12), Outage(30), Outage(1000)], ids=repr)
async def test_nor_if_a_cold_webhook_answered_too_late(fault, monkeypatch):
    world, runs = counting()
    age_discords_tokens_with(world, monkeypatch)
    chat = world.chat("discord")
    webhook = chat.say("first")
    await asyncio.sleep(3.1)
    assert (await world.deliver(chat, webhook)).status_code == 200
    if fault:
        chat.sim.inject(fault)
    await world.settle()
    assert runs == []
    assert "no handler ran" in str(*await world.failures())


async def test_nor_once_discord_has_given_up_waiting_for_the_reply(monkeypatch):
    world, runs = counting()
    age_discords_tokens_with(world, monkeypatch)
    table_down(world, 0, 16 * 60)
    assert await world.ask(world.chat("discord"), "first") == runs == []
    assert "no handler ran" in str(*await world.failures())


@pytest.mark.parametrize("fault", [RateLimit(12), Outage(30), Outage(200)], ids=repr)
async def test_a_late_discord_turn_whose_webhook_was_in_time_runs_once_discord_says_so(
    fault, monkeypatch
):
    world, runs = counting()
    age_discords_tokens_with(world, monkeypatch)
    chat = world.chat("discord")
    webhook = chat.say("first")
    await asyncio.sleep(2.9)
    await world.deliver(chat, webhook)
    chat.sim.inject(fault)
    await world.settle()
    assert shown(chat) == runs == ["first"]
    assert any(call.fault for call in chat.calls)
    assert world.lambda_seconds < 5


async def test_a_discord_handler_that_has_begun_goes_on_after_its_token_has_expired(monkeypatch):
    bot, done = Bot(), []

    @bot.message
    async def work(ctx):
        for number in range(20):
            await ctx.step(f"part {number}", asyncio.sleep, 90, repeatable=True)
        done.append(ctx.text)

    world = World(bot)
    age_discords_tokens_with(world, monkeypatch)
    await world.ask(world.chat("discord"), "first")
    assert (done, await world.failures()) == (["first"], [])


@pytest.mark.parametrize("per_second", [3, 20, 100])
async def test_discord_commands_that_wait_their_turn_run_and_meet_no_rate_limit(
    per_second, monkeypatch
):
    bot, text = Bot(), words(300)

    @bot.message
    async def tell(ctx):
        await ctx.stream(paced(text, per_second=per_second))

    world = World(bot)
    age_discords_tokens_with(world, monkeypatch)
    chat = world.chat("discord")
    await world.say(chat, "first")
    await asyncio.sleep(1)
    await world.ask(chat, "second")
    assert all_words(chat) == 2 * text.split()
    assert [call for call in chat.calls if call.status >= 300] == []


async def test_a_full_inbox_whose_executions_have_ended_gets_moving_again(monkeypatch):
    monkeypatch.setattr("driplet.store.inbox.MAX_WAITING", most := MAX_LISTED + 8)
    world, runs = counting()
    start, world.start = world.start, lambda *job: None
    chat = world.chat("whatsapp")
    for number in range(most):
        await world.say(chat, f"m{number}")
    world.start = start
    webhook = chat.say("last")
    assert (await world.deliver(chat, webhook)).status_code == 429
    await world.settle()
    assert (await world.deliver(chat, webhook)).status_code == 200
    await world.settle()
    assert " ".join(runs).split() == [*(f"m{number}" for number in range(most)), "last"]


@pytest.mark.slow
async def test_in_a_three_day_outage_every_message_gets_a_record(monkeypatch):
    monkeypatch.setattr("driplet.turn.run.OUTBOX_LIFETIME", 900.0)
    world, _ = counting()
    chat = world.chat()
    chat.sim.inject(Outage(3 * DAY), chat)
    for number in range(4):
        await world.say(chat, f"/m{number}")
    await world.settle()
    assert (len(await world.failures()), world.metrics["TurnsFailed"]) == (4, 4)
    assert world.now < 4 * 900


async def test_after_three_days_without_a_table_the_reply_still_comes():
    world, _ = counting()
    chat = world.chat()
    table_down(world, 0, 3 * DAY + 60)
    assert await world.ask(chat, "hello") == ["hello"]


async def test_a_message_that_expired_unanswered_leaves_a_record():
    world, runs = counting()
    start, world.start = world.start, lambda *job: None
    chat = world.chat()
    await world.say(chat, "/old")
    await asyncio.sleep(MESSAGE_LIFETIME - 60)
    await world.say(chat, "/newer")
    await asyncio.sleep(120)
    world.start = start
    await world.ask(chat, "/new")
    assert (runs, len(await world.failures())) == (["/newer", "/new"], 1)


def test_a_waiting_execution_stays_within_its_history():
    age = looks = 0
    while age < 9 * DAY:
        age, looks = age + runner._patience(age), looks + 1
    assert 9 * looks < 25_000


@pytest.mark.parametrize("broken", ["merging", "filing"])
async def test_a_message_that_breaks_the_worker_does_not_hold_up_the_next(broken, monkeypatch):
    merged, file = runner.merged, TurnStore.file

    def break_merging(events):
        if "poison" in str([event.text for event in events]):
            raise ZeroDivisionError
        return merged(events)

    async def break_filing(self, filing):
        if "poison" in str(filing.exchange):
            raise ZeroDivisionError
        await file(self, filing)

    if broken == "merging":
        monkeypatch.setattr(runner, "merged", break_merging)
    else:
        monkeypatch.setattr(TurnStore, "file", break_filing)
    world, runs = counting()
    world.expected_errors = ZeroDivisionError
    chat = world.chat()
    await world.say(chat, "poison")
    await asyncio.sleep(1)
    assert (await world.ask(chat, "fine"))[-1] == "fine"
    (failure,) = await world.failures()
    assert "ZeroDivisionError" in failure.reason and world.metrics["TurnsFailed"] == 1
    assert runs.count("poison") <= 1 and chat.messages[-1].time - world.started < 60


@pytest.mark.parametrize("channel", ["telegram", "whatsapp"])
@pytest.mark.parametrize("fault", [Outage(5), RateLimit(5)], ids=repr)
async def test_a_download_that_is_briefly_down_is_waited_for(channel, fault):
    world = World(script=lambda request: paced("A bike."))
    chat = world.chat(channel)
    await world.deliver(chat, chat.send_photo(b"\xff\xd8\xff\xe0" + b"x" * 100, "what?"))
    chat.sim.inject(fault, when=lambda call: call.kind == "other")
    await world.settle()
    assert any(call.injected for call in chat.sim.calls)
    assert shown(chat) == ["A bike."] and "base64" in str(world.model.requests[0].body)
