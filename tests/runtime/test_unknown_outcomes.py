"""Platforms that are slow, lose answers, apply a call late, or refuse."""

import asyncio

import pytest

from driplet import Bot, Unavailable, stream_text
from driplet.local.simulators import (
    Blocked,
    DisguisedBlock,
    DropConnection,
    DropRequest,
    ExpiredToken,
    GatewayError,
    LateApply,
    PaymentProblem,
    SlowAnswer,
    UnknownError,
)
from driplet.testing import MockChannel
from tests.world import World, paced, shown, words

pytestmark = pytest.mark.looptime
CHANNELS = ["telegram", "group", "whatsapp", "messenger", "instagram", "discord", "slack"]
EDITING = ["group", "slack", "discord"]


def echoing():
    bot = Bot()

    @bot.message
    async def echo(ctx):
        await ctx.reply(f"Got {ctx.text}")

    return World(bot)


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("seconds", [11, 50])
async def test_a_slow_answer_is_waited_for(channel, seconds):
    world = echoing()
    chat = world.chat(channel)
    chat.sim.inject(SlowAnswer(seconds), chat, times=None)
    assert await world.ask(chat, "a") == ["Got a"]
    assert (await world.failures(), world.metrics["RepeatedSends"]) == ([], 0)


@pytest.mark.parametrize("channel", ["whatsapp", "messenger"])
@pytest.mark.parametrize("fault", [DropConnection(), UnknownError(), SlowAnswer(500)], ids=repr)
@pytest.mark.parametrize("report_delay", [0, 20])
async def test_where_sends_are_reported_none_is_repeated(channel, fault, report_delay):
    world = World(script=lambda request: paced(words(120)))
    chat = world.chat(channel)
    chat.sim.on_report, chat.sim.report_delay = world.deliver, report_delay
    chat.sim.inject(fault, chat, kinds={"send"}, times=None)
    assert " ".join(await world.ask(chat, "a")) == words(120)
    assert (await world.failures(), world.metrics["RepeatedSends"]) == ([], 0)
    assert world.metrics["BillableMessages"] == len(chat.messages) * (channel == "whatsapp")


@pytest.mark.parametrize("channel", [name for name in CHANNELS if name != "discord"])
async def test_otherwise_there_are_three_copies_at_most_then_a_record_and_an_alarm(channel):
    world = echoing()
    chat = world.chat(channel)
    chat.sim.inject(DropConnection(), chat, when=lambda call: call.text == "Got a", times=None)
    await world.ask(chat, "a")
    assert shown(chat) == ["Got a"] * 3
    (failure,) = await world.failures()
    assert "3 times" in failure.reason
    assert (world.metrics["TurnsFailed"], world.metrics["RepeatedSends"]) == (1, 2)
    assert world.metrics["BillableMessages"] == 3 * (channel == "whatsapp")


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("fault", [GatewayError(200, applied=False), DropRequest(200)], ids=repr)
async def test_a_copy_waits_until_the_platform_answers_normally(channel, fault):
    world = echoing()
    chat = world.chat(channel)
    await world.say(chat, "a")
    chat.sim.inject(fault)
    await world.settle()
    assert (shown(chat), await world.failures()) == (["Got a"], [])


@pytest.mark.parametrize("channel", ["group", "slack"])
async def test_a_live_message_of_unknown_outcome_is_opened_only_once(channel):
    world = World(script=lambda request: paced(words(60), per_second=10))
    chat = world.chat(channel)
    chat.sim.inject(
        DropConnection(), chat, when=lambda call: "w59" not in (call.text or "w59"), times=None
    )
    opening, final = await world.ask(chat, "a")
    assert final == words(60) and final.startswith(opening)


@pytest.mark.parametrize("channel", ["messenger", "instagram"])
async def test_a_block_that_looks_temporary_holds_the_chat_for_minutes_not_a_day(channel):
    world = echoing()
    chat = world.chat(channel)
    chat.sim.inject(DisguisedBlock(), chat)
    await world.ask(chat, "a")
    assert world.now < 300 and len(await world.failures()) == 1


@pytest.mark.parametrize("channel", EDITING)
@pytest.mark.parametrize("seconds", [15, 70, 200])
async def test_the_final_text_wins_over_an_edit_that_lands_late(channel, seconds):
    world = World(script=lambda request: paced(words(200)))
    chat = world.chat(channel)
    chat.sim.inject(LateApply(seconds), chat, kinds={"edit"}, after=1)
    await world.ask(chat, "a")
    await chat.sim.idle()
    assert any(call.fault for call in chat.calls)
    assert (shown(chat), await world.failures()) == ([words(200)], [])


@pytest.mark.parametrize("channel", EDITING)
async def test_also_if_the_worker_that_sent_it_died_and_the_next_turn_does_not_wait(channel):
    world = World(script=lambda request: paced(words(200)))
    chat = world.chat(channel)
    chat.sim.inject(LateApply(40), chat, kinds={"edit"})
    await world.say(chat, "a")
    await asyncio.sleep(3)
    world.kill()
    await asyncio.sleep(8)
    await world.ask(chat, "/start")
    assert shown(chat)[0] == words(200)
    assert chat.messages[1].time - world.started < 12


async def test_stream_text_writes_its_final_text_again_too():
    channel = MockChannel("edit")
    channel.fail("edit", Unavailable())
    await stream_text(channel, paced("One two three", per_second=1))
    await asyncio.sleep(200)
    assert [edit.text for edit in channel.edits[-3:]] == ["One two three"] * 3


@pytest.mark.parametrize(
    ("channel", "fault", "alarmed"),
    [
        ("whatsapp", PaymentProblem(), True),
        ("whatsapp", PaymentProblem(in_status=True), True),
        ("discord", ExpiredToken(), True),
        ("whatsapp", Blocked(), False),
        ("telegram", Blocked(), False),
    ],
    ids=repr,
)
async def test_only_the_users_own_refusal_raises_no_alarm(channel, fault, alarmed):
    world = echoing()
    chat = world.chat(channel)
    chat.sim.on_report = world.deliver
    chat.sim.inject(fault, chat)
    await world.ask(chat, "a")
    await chat.sim.idle()
    await world.settle()
    assert len(await world.failures()) == 1
    assert (world.metrics["TurnsFailed"], world.metrics["TurnsRefused"]) == (alarmed, not alarmed)


async def test_the_report_of_a_discarded_message_does_not_vouch_for_the_next():
    world = World(Bot())

    @world.bot.message
    async def answer(ctx):
        await ctx.stream(paced(words(200)), on_cancel="discard")
        await ctx.reply("Stopped.")

    chat = world.chat("whatsapp")
    chat.sim.on_report, chat.sim.report_delay = world.deliver, 4
    chat.sim.inject(DropConnection(), chat, kinds={"send"})
    await world.say(chat, "a")
    await asyncio.sleep(2)
    assert (await world.ask(chat, "/stop"))[1:] == ["Stopped."]
