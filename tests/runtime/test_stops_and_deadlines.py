"""A handler runs once, and no handler can hold its chat."""

import asyncio

import pytest

from driplet import Bot, Texts
from driplet.local.simulators import RateLimit
from tests.world import World, all_words, paced, shown, words

pytestmark = pytest.mark.looptime
TEXTS = Texts()


def world_with(handler, script=None):
    bot = Bot()
    bot.when("go")(handler)

    @bot.when("next")
    async def following(ctx):
        await ctx.reply("Next")

    return World(bot, script)


async def test_a_handler_that_raises_runs_once():
    runs = []

    async def handler(ctx):
        runs.append(None)
        raise KeyError

    world = world_with(handler)
    assert await world.ask(world.chat(), "go") == [TEXTS.error]
    assert (len(runs), len(await world.failures()), world.metrics["TurnsFailed"]) == (1, 1, 1)


async def test_nor_does_it_run_again_if_the_worker_dies_while_apologising():
    runs = []

    async def handler(ctx):
        runs.append(None)
        raise KeyError

    def kill_at_first_call(instance, kind, detail):
        if kind == "call" and world.invocations == 1:
            world.kill(instance)

    world = world_with(handler)
    world.on_step = kill_at_first_call
    assert (await world.ask(world.chat(), "go"), len(runs)) == ([TEXTS.error], 1)


async def hang(ctx):
    await asyncio.Event().wait()


async def hang_after_a_stream(ctx):
    await ctx.stream(paced("Working on it", per_second=0.5, size=8))
    await hang(ctx)


async def ignore_cancellation(ctx):
    for _ in range(2):
        try:
            await asyncio.sleep(100)
        except asyncio.CancelledError:
            continue
    await ctx.reply("Too late")


async def stream_for_ever(ctx):
    while True:
        await ctx.stream(paced("Again", per_second=0.5, size=5))


@pytest.mark.parametrize(
    ("handler", "seconds"),
    [(hang, 1), (hang_after_a_stream, 7), (ignore_cancellation, 4), (stream_for_ever, 32)],
)
async def test_stop_ends_any_turn(handler, seconds):
    world = world_with(handler)
    chat = world.chat()
    await world.say(chat, "go")
    await asyncio.sleep(3)
    await world.say(chat, "/stop")
    await world.say(chat, "next")
    await asyncio.sleep(seconds)
    assert shown(chat)[-1] == "Next"
    await asyncio.sleep(200)
    assert shown(chat)[-1] == "Next"
    assert await world.failures() == []


@pytest.mark.parametrize("says_something_first", [False, True])
async def test_a_handler_that_hangs_runs_once_and_fails_at_the_deadline(says_something_first):
    runs = []

    async def handler(ctx):
        runs.append(None)
        if says_something_first:
            await ctx.reply("Intro")
        await hang(ctx)

    world = world_with(handler)
    world.lambda_timeout = 50
    chat = world.chat()
    await world.say(chat, "go")
    await asyncio.sleep(1)
    assert await world.ask(chat, "next") == [*["Intro"] * says_something_first, TEXTS.error, "Next"]
    (failure,) = await world.failures()
    assert "still running after the 40 s that the function's timeout leaves" in failure.reason
    assert len(runs) == 1 and chat.messages[-1].time - world.started < 45


@pytest.mark.parametrize("channel", ["telegram", "group", "slack", "discord"])
@pytest.mark.parametrize("delay", [0.2, 1.4, 3])
async def test_a_stop_soon_after_a_crash_keeps_what_was_shown(channel, delay):
    world = World(script=lambda request: paced(words(200), per_second=20))
    chat = world.chat(channel)
    await world.say(chat, "hello")
    await asyncio.sleep(6)
    world.kill()
    await asyncio.sleep(delay)
    read = [call.text for call in chat.calls if call.text][-1].removesuffix(" ▌")
    await world.ask(chat, "/stop")
    assert len(read) > 300
    assert [message.shown for message in chat.messages if not message.ephemeral] == [read]


async def test_finished_messages_of_a_long_reply_stay_too():
    bot = Bot()
    bot.respond_with_ai(max_length=100, cursor=" ▌")
    world = World(bot, lambda request: paced(words(200), per_second=10))
    chat = world.chat("slack")
    await world.say(chat, "hello")
    await asyncio.sleep(9)
    world.kill()
    read = [word for word in all_words(chat) if word != "▌"]
    await asyncio.sleep(3)
    await world.ask(chat, "/stop")
    assert len(chat.messages) > 2 and all_words(chat) == read


async def test_a_stop_after_the_source_has_ended_changes_nothing():
    results = []

    async def handler(ctx):
        results.append(await ctx.stream(["All of **it"]))
        await ctx.reply("After")

    world = world_with(handler)
    chat = world.chat()
    chat.sim.inject(RateLimit(8), chat, kinds={"send"})
    await world.say(chat, "go")
    await asyncio.sleep(2)
    assert await world.ask(chat, "/stop") == ["All of **it", "After"]
    assert not (results[0].cancelled or results[0].stopped_by_user)


@pytest.mark.parametrize("interruption", ["crash", "long 429"])
async def test_a_keyboard_outlives_its_worker(interruption):
    keyboard = {"inline_keyboard": [[{"text": "Shop", "url": "https://shop.example"}]]}

    async def handler(ctx):
        source = paced(words(20), per_second=4)
        await ctx.stream(source, send_options={"reply_markup": keyboard})

    world = world_with(handler)
    chat = world.chat("group")
    await world.say(chat, "go")
    await asyncio.sleep(2)
    world.kill() if interruption == "crash" else chat.sim.inject(RateLimit(60), chat)
    await world.settle()
    assert shown(chat) == [words(20)] and world.invocations > 1
    assert all(c.payload["reply_markup"] == keyboard for c in chat.calls if c.kind != "typing")


async def test_a_step_after_a_stopped_stream_is_seen_through():
    async def handler(ctx):
        await ctx.stream(paced(words(200), per_second=5))
        await ctx.step("refund", asyncio.sleep, 8)
        await ctx.reply("Refunded.")

    world = world_with(handler)
    chat = world.chat()
    await world.say(chat, "go")
    await asyncio.sleep(3)
    assert (await world.ask(chat, "/stop"))[-1] == "Refunded."
