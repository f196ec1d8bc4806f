"""Slack's native streams, from the webhook to what the thread shows."""

import asyncio
from dataclasses import replace

import pytest

from driplet import Bot, CallLimit, File, Status
from driplet.channels import slack_chat
from driplet.local.simulators import (
    DropConnection,
    DropRequest,
    LateApply,
    Outage,
    RateLimit,
)
from driplet.local.simulators.records import Task
from tests.world import World, all_words, paced, shown, words

pytestmark = pytest.mark.looptime
TEXT = words(60)


def thread_of(*parts, switches=None, hook=None, **options):
    """A bot that streams these: text token by token, a status, or a pause in seconds."""
    bot = Bot()

    async def source():
        for part in parts:
            if isinstance(part, str):
                async for token in paced(part, size=24, per_second=10):
                    yield token
            elif isinstance(part, Status):
                yield part
            else:
                await asyncio.sleep(part)

    @bot.message
    async def answer(ctx):
        await ctx.stream(source(), **{"can_stop": True, "cursor": " ▌"} | options)

    if hook:
        bot.before_send(hook)
    world = World(bot, sims={"slack": switches or {}})
    return world, world.chat("slack", group=True)


def writes(chat):
    """The methods that wrote to the thread, with each run of one method given once."""
    names = [c.method[5:] for c in chat.calls if c.method.startswith("chat.") and c.took_effect]
    return [name for n, name in enumerate(names) if names[n - 1 : n] != [name]]


def is_at_rest(chat):
    return not (chat.streaming or chat.can_stop or chat.typing or chat.pings)


def method(name):
    return lambda call: call.method == f"chat.{name}"


async def test_a_reply_shows_the_status_line_then_streams_with_a_stop_button():
    world, chat = thread_of(2, f"**Bold** <!channel> `<@U1>` {TEXT}")
    await world.say(chat, "hi")
    await asyncio.sleep(1)
    assert chat.typing
    await asyncio.sleep(2)
    assert (chat.typing, chat.can_stop, len(chat.streaming)) == (False, True, 1)
    await world.settle()
    assert shown(chat) == [f"Bold <!channel> <\u200b@U1> {TEXT}"]
    assert chat.messages[0].runs[0] == {"text": "Bold", "styles": ["bold"]}
    assert writes(chat) == ["startStream", "appendStream", "stopStream"]
    assert is_at_rest(chat)


@pytest.mark.parametrize(
    "options", [{"strategy": "edit"}, {"send_options": {"reply_broadcast": True}}]
)
async def test_options_that_a_stream_cannot_honour_get_edits(options):
    world, chat = thread_of(TEXT, **options)
    assert await world.ask(chat, "hi") == [TEXT]
    assert writes(chat) == ["postMessage", "update"]


async def test_statuses_become_cards_and_the_one_that_is_kept_is_said_once():
    first, second = Status("Looking", keep=False), Status("Reading", keep=False)
    world, chat = thread_of("Let me see.", first, 2, second, 2, f"\n\n{TEXT}", Status("Saved"), 1)
    await world.say(chat, "hi")
    await asyncio.sleep(1.5)
    assert (shown(chat), chat.messages[0].tasks) == (
        ["Let me see."],
        [Task("Looking", "in_progress")],
    )
    await world.settle()
    (message,) = chat.messages
    assert message.shown == f"Let me see.\n\n{TEXT}"
    assert message.tasks == [Task("Reading", "complete"), Task("Saved", "complete")]
    assert "update" not in writes(chat)


async def test_no_card_is_left_inside_a_sentence():
    world, chat = thread_of("Half a wo", Status("Looking", keep=False), 2, f"rd. {TEXT}")
    assert await world.ask(chat, "hi") == [f"Half a word. {TEXT}"]
    assert is_at_rest(chat)


async def test_a_long_reply_goes_on_in_a_new_stream_without_taking_text_back():
    world, chat = thread_of(words(500), max_length=1500)
    await world.ask(chat, "hi")
    assert all_words(chat) == words(500).split()
    assert writes(chat) == ["startStream", "appendStream", "stopStream"] * 2


async def test_a_hook_can_still_take_back_what_was_streamed():
    def redact(payload):
        payload.text = payload.text.replace(
            "w11 w12 w13 w14 w15 w16 w17 w18 w19. W20 w21 w22 w23 w24 w25 w26 w27 w28", "[gone]"
        )

    world, chat = thread_of(TEXT, hook=redact)
    assert await world.ask(chat, "hi") == [
        TEXT[: TEXT.index("w11")] + "[gone]" + TEXT[TEXT.index(" w29") :]
    ]
    assert writes(chat) == ["startStream", "appendStream", "stopStream", "update"]


@pytest.mark.parametrize(
    "switches",
    [
        {"streams_refused": "channel_type_not_supported"},
        {"stream_seconds": 0.5},
        {"stream_bytes": 100},
    ],
)
async def test_a_stream_that_is_refused_or_closed_gives_way_to_edits(switches):
    world, chat = thread_of(TEXT, switches=switches)
    assert await world.ask(chat, "hi") == [TEXT]
    assert writes(chat)[-1] == "update"
    assert is_at_rest(chat)


async def test_a_stream_is_stopped_before_slack_would_close_it_as_broken():
    world, chat = thread_of("Wait.", Status("Working", keep=False), 290, "\n\nDone.")
    await world.say(chat, "hi")
    await asyncio.sleep(280)
    assert (shown(chat), chat.streaming) == (["Wait.\n\nWorking ▌"], [])
    await world.settle()
    assert shown(chat) == ["Wait.\n\nDone."]


async def test_a_rate_limit_on_starts_does_not_hold_up_the_reply():
    world, chat = thread_of(TEXT)
    world.sims["slack"].per_minute["chat.startStream"] = 1
    await world.ask(world.chat("slack", group=True), "hi")
    asked_at = world.clock()
    assert await world.ask(chat, "hi") == [TEXT]
    assert (writes(chat), chat.calls[-1].time - asked_at < 3) == (["postMessage", "update"], True)


async def test_a_spent_ration_holds_up_neither_a_stream_nor_the_answer_to_a_tap(monkeypatch):
    scarce = [CallLimit(2, 60, (kind,), scope="bot") for kind in ("start", "stop", "edit")]
    monkeypatch.setattr(
        slack_chat, "_CAPABILITIES", replace(slack_chat._CAPABILITIES, limits=scarce)
    )
    world, _ = thread_of(TEXT, buttons={"yes": "Yes"})
    chats = [world.chat("slack", group=True) for _ in range(5)]
    await asyncio.gather(*(world.say(chat, "hi") for chat in chats))
    await world.settle()
    assert sorted(writes(chat)[-1] for chat in chats) == [
        "postMessage",
        *["stopStream"] * 2,
        *["update"] * 2,
    ]
    await world.deliver(chats[0], chats[0].tap("Yes"))
    await world.settle()
    assert [shown(chat) for chat in chats] == [[TEXT] * 2, *[[TEXT]] * 4]
    assert world.now < 6


@pytest.mark.parametrize("step", ["appendStream", "stopStream"])
@pytest.mark.parametrize(
    "fault",
    [DropConnection(), DropRequest(), LateApply(80), Outage(2), RateLimit(2)],
    ids=repr,
)
async def test_no_fault_loses_or_repeats_what_is_added(fault, step):
    world, chat = thread_of(TEXT)
    chat.sim.inject(fault, when=method(step))
    await world.ask(chat, "hi")
    await chat.sim.idle()
    assert shown(chat) == [TEXT]
    assert is_at_rest(chat)
    # A call that surely had no effect costs the stream nothing.
    assert ("update" in writes(chat)) != isinstance(fault, Outage | RateLimit)


async def test_a_stream_whose_id_was_lost_is_found_and_no_other_message_is_touched():
    world, chat = thread_of(TEXT)
    await world.ask(chat, "hi")
    for copies, fault in enumerate((DropConnection(), DropRequest()), 2):
        chat.sim.inject(fault, when=method("startStream"))
        assert await world.ask(chat, "hi") == [TEXT] * copies
        assert is_at_rest(chat)


async def test_a_stream_whose_id_was_lost_is_closed_even_if_nothing_more_is_sent():
    world, chat = thread_of(words(150), on_cancel="discard")
    chat.sim.inject(DropConnection(), when=method("startStream"))
    await world.say(chat, "hi")
    await asyncio.sleep(1)
    assert await world.ask(chat, "/stop") == []
    assert is_at_rest(chat)


@pytest.mark.parametrize("moment", ["call", "called"])
@pytest.mark.parametrize("step", ["startStream", "appendStream", "stopStream"])
async def test_a_new_worker_finishes_the_stream_of_a_dead_one(step, moment):
    world, chat = thread_of(TEXT)

    def kill(instance, kind, request):
        if kind == moment and request.url.path.endswith(step) and world.invocations == 1:
            world.kill(instance)

    world.on_step = kill
    assert await world.ask(chat, "hi") == [TEXT]
    assert world.invocations > 1
    assert is_at_rest(chat)


@pytest.mark.parametrize(("sender", "stops"), [(None, True), ("Bob", False)])
async def test_the_stop_button_ends_the_reply_for_the_one_who_asked(sender, stops):
    world, chat = thread_of(words(150))
    await world.say(chat, "hi")
    await asyncio.sleep(1)
    read = all_words(chat)[:-1]
    await world.deliver(chat, chat.press_stop(sender))
    await world.settle()
    assert all_words(chat)[: len(read)] == read
    assert (len(chat.messages), all_words(chat) != words(150).split()) == (1, stops)
    assert is_at_rest(chat)


async def test_a_discarded_stream_is_stopped_and_deleted():
    world, chat = thread_of(words(150), on_cancel="discard")
    await world.say(chat, "hi")
    await asyncio.sleep(1)
    assert await world.ask(chat, "/stop") == []
    assert writes(chat)[-2:] == ["stopStream", "delete"]


async def test_a_reply_without_text_clears_the_status_line():
    world, chat = thread_of(1)
    await world.ask(chat, "hi")
    assert ([call.payload["status"] for call in chat.calls], chat.typing) == (
        ["is thinking…", ""],
        False,
    )


async def test_an_app_that_is_no_agent_streams_without_the_button():
    world, chat = thread_of(TEXT, switches={"missing_scopes": ("assistant:write",)})
    assert await world.ask(chat, "hi") == [TEXT]
    assert writes(chat) == ["startStream", "appendStream", "stopStream"]


@pytest.mark.parametrize("group", [True, False])
async def test_buttons_a_tap_a_file_and_a_job_all_stay_in_the_conversation(group):
    bot = Bot()

    @bot.message
    async def ask(ctx):
        await ctx.stream(paced(TEXT), buttons={"book:tue": "Tuesday", "book:wed": "Wednesday"})

    @bot.button("book")
    async def book(ctx):
        await ctx.reply(f"Booked {ctx.argument}.", files=[File(b"%PDF", "invoice.pdf")])
        await ctx.later("remind", 3600)

    @bot.job("remind")
    async def remind(ctx):
        await ctx.stream(paced("Your bike is ready for you."))

    world = World(bot)
    chat = world.chat("slack", group=group)
    await world.ask(chat, "hi")
    assert writes(chat)[-1] == ("stopStream" if group else "update")
    question = chat.messages[0]
    for _ in range(2):
        await world.deliver(chat, chat.tap("Wednesday", question))
    await world.settle()
    assert shown(chat) == [TEXT, "Booked wed.", "", "Your bike is ready for you."]
    assert [file.name for file in chat.messages[2].attachments] == ["invoice.pdf"]
    assert (chat.messages[0].choices, chat.unanswered_taps) == ([], set())


async def test_no_card_is_left_inside_a_number():
    world, chat = thread_of("It costs 3.", Status("Looking", keep=False), 2, "50 dollars.")
    assert await world.ask(chat, "hi") == ["It costs 3.50 dollars."]


async def test_a_lost_stream_is_deleted_although_the_first_try_fails():
    world, chat = thread_of(TEXT)
    chat.sim.inject(DropConnection(), when=lambda call: call.method == "chat.startStream")
    chat.sim.inject(RateLimit(2), when=lambda call: call.method == "chat.stopStream")
    assert await world.ask(chat, "hi") == [TEXT]


@pytest.mark.parametrize(("strategy", "count"), [({}, 20), ({"strategy": "edit"}, 30)])
async def test_a_worker_that_takes_over_uses_the_call_that_was_kept_back(strategy, count):
    world, first = thread_of(words(300), **strategy)
    chats = [first, *(world.chat("slack", group=True) for _ in range(count - 1))]
    await asyncio.gather(*(world.say(chat, "hi") for chat in chats))
    await asyncio.sleep(3)
    world.kill()
    await asyncio.sleep(30)
    assert [shown(chat) for chat in chats] == [[words(300)]] * count
    assert all(map(is_at_rest, chats))
    await world.settle()
    assert not any(call.rate_limited for call in world.sims["slack"].calls)
