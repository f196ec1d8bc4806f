"""Files, taps, timers and staff, from each platform's webhook through the worker and back."""

import asyncio

import pytest

from driplet import Bot, File
from driplet.local.simulators import DropConnection
from tests.channels.rig import png
from tests.channels.test_outreach_and_staff import DAY, TEMPLATE
from tests.world import World, paced, shown, words

pytestmark = pytest.mark.looptime
NAMES = ["telegram", "whatsapp", "messenger", "instagram", "discord"]
BUSINESS = ("telegram", {"business": True})
FILES = [File(png(), "chart.png"), File(b"%PDF-1.7", "invoice.pdf")]


def shop():
    bot = Bot()

    @bot.command("slots")
    async def slots(ctx):
        days = {"book:tue" + "x" * 300: "Tuesday", "book:wed": "Wednesday"}
        await ctx.stream(paced("Which day suits you?", 5), buttons=days, files=FILES)

    @bot.button("book")
    async def book(ctx):
        await ctx.reply(f"Booked for {ctx.argument[:3]}.")

    @bot.command("invoice")
    async def invoice(ctx):
        await ctx.reply("", files=FILES[1:])

    @bot.command("remind")
    async def remind(ctx):
        await ctx.later("ready", int(ctx.argument))

    @bot.job("ready")
    async def ready(ctx):
        await ctx.reply("Ready.", template=TEMPLATE)

    @bot.message
    async def answer(ctx):
        await ctx.stream(paced(words(300)) if ctx.message.text == "Long" else ["Hello."])

    return bot


def open_chat(name, place={}, **options):  # noqa: B006
    """Its platform reports each send to the webhook, as the real one does."""
    world = World(shop(), **options)
    world.sims[name].on_report = world.deliver
    return world, world.chat(name, **place)


async def settle(world, chat):
    await world.settle()
    await chat.sim.idle()
    await world.settle()


def files(chat):
    return [(file.data, file.is_picture) for m in chat.messages for file in m.attachments]


@pytest.mark.parametrize(("name", "place"), [*((name, {}) for name in NAMES), BUSINESS])
async def test_files_and_buttons_go_out_and_a_double_tap_books_once(name, place):
    world, chat = open_chat(name, place)
    await world.say(chat, "/slots")
    await settle(world, chat)
    assert files(chat) == [(FILES[0].data, True), (FILES[1].data, False)]
    (question,) = (message for message in chat.messages if message.choices)
    await asyncio.sleep(3)  # Buttons stay if the chat has no call to spare.
    for _ in range(2):
        await world.deliver(chat, chat.tap("Tuesday", question))
    await settle(world, chat)
    assert list(filter(None, shown(chat))) == ["Which day suits you?", "Booked for tue."]
    assert bool(chat.find(question.id).choices) == (name == "whatsapp")
    assert not (chat.unanswered_taps or chat.typing or await world.failures())
    assert [call.method for call in chat.sim.calls if call.earned] == []


@pytest.mark.parametrize("name", ["whatsapp", "messenger", "discord"])
async def test_a_file_whose_answer_was_lost_arrives_once(name):
    world, chat = open_chat(name)
    chat.sim.inject(DropConnection(), chat, kinds="send")
    await world.say(chat, "/invoice")
    await settle(world, chat)
    assert (files(chat), await world.failures()) == ([(FILES[1].data, False)], [])


@pytest.mark.parametrize(
    ("name", "place", "seconds", "expected"),
    [
        *((name, {}, 3600, "Ready.") for name in NAMES),
        *((name, {}, 2 * DAY, "Ready.") for name in ("telegram", "discord")),
        *((name, {}, 2 * DAY, "Your order 7 is ready.") for name in ("whatsapp", "messenger")),
        ("instagram", {}, 2 * DAY, None),
        (*BUSINESS, 2 * DAY, None),
    ],
)
async def test_a_reminder_arrives_in_the_form_allowed_or_leaves_a_record(
    name, place, seconds, expected
):
    world, chat = open_chat(name, place)
    await world.say(chat, f"/remind {seconds}")
    await settle(world, chat)
    failures = await world.failures()
    assert (shown(chat), len(failures)) == (([expected], 0) if expected else ([], 1))
    assert all("24" in failure.reason for failure in failures)
    assert [call.method for call in chat.sim.calls if call.earned] == []


async def test_a_reminder_on_discord_without_the_bots_token_leaves_a_record():
    world, chat = open_chat("discord", DISCORD_BOT_TOKEN="")
    await world.ask(chat, "/remind 60")
    (failure,) = await world.failures()
    assert "DISCORD_BOT_TOKEN" in failure.reason


@pytest.mark.parametrize(
    ("name", "place", "switches"),
    [
        (*BUSINESS, {}),
        *((name, {}, {}) for name in ("whatsapp", "messenger", "instagram")),
        ("messenger", {}, {"routes_conversations": True}),
    ],
)
async def test_staff_stop_a_reply_and_the_bot_only_listens_until_the_pause_ends(
    name, place, switches
):
    world, chat = open_chat(name, place, sims={name: switches})
    await world.say(chat, "Long")
    await asyncio.sleep(2)
    await world.deliver(chat, chat.answer_as_staff("I am here."))
    await asyncio.sleep(1)
    before = shown(chat)
    await world.say(chat, "Thanks.")
    await settle(world, chat)
    assert shown(chat) == before and "w299" not in " ".join(before)
    lines = [(line.role, line.text) for turn in await world.transcript() for line in turn.lines]
    assert lines[-2:] == [("staff", "I am here."), ("user", "Thanks.")]
    await (world.deliver(chat, chat.hand_back()) if switches else asyncio.sleep(DAY))
    await world.say(chat, "Hi")
    await settle(world, chat)
    assert (shown(chat), await world.failures()) == ([*before, "Hello."], [])
