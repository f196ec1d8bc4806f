"""The webhook, and how waiting messages become turns."""

import asyncio
import json

import pytest

from driplet import Bot, Texts
from driplet.runtime.settings import Settings
from driplet.store.inbox import MAX_LISTED
from driplet.store.table import DAY
from tests.world import World, paced, shown, throttled

pytestmark = pytest.mark.looptime


def echo_bot(seconds=2, **options):
    bot = Bot(**options)

    @bot.command("echo")
    @bot.when("m")
    async def echo(ctx):
        await asyncio.sleep(seconds)
        await ctx.reply(ctx.text.replace("\n", " + "))

    return bot


def batch(sim, *webhooks):
    events = [json.loads(webhook.body) for webhook in webhooks]
    entries = [entry for event in events for entry in event["entry"]]
    return sim.webhook({**events[0], "entry": [entries[0], {"changes": 7}, *entries[1:]]})


async def test_a_body_over_4_mb_is_413():
    world = World()
    chat = world.chat()
    assert (await world.deliver(chat, chat.sim.sign(b" " * 4_200_000))).status_code == 413


async def test_deeply_nested_json_is_400():
    world = World()
    chat = world.chat()
    assert (await world.deliver(chat, chat.sim.sign(b"[" * 200_000))).status_code == 400


async def test_a_channel_without_its_secret_is_named_and_refuses_everything():
    world = World(TELEGRAM_WEBHOOK_SECRET=" ", MAX_TURNS_PER_DAY="10,000")
    response = await world.http.post(
        "/webhooks/telegram", headers={"x-telegram-bot-api-secret-token": ""}, json={}
    )
    assert response.status_code == 401
    assert Settings(world.settings).problems() == [
        "telegram refuses every request, because TELEGRAM_WEBHOOK_SECRET is not set",
        "MAX_TURNS_PER_DAY must be a whole number in plain digits, not '10,000'",
    ]


async def test_metas_handshake_echoes_the_challenge_only_for_the_right_token():
    world = World()
    query = {"hub.mode": "subscribe", "hub.challenge": "<b>1"}
    for token, status in [(world.settings["META_VERIFY_TOKEN"], 200), ("wrong", 403)]:
        params = {**query, "hub.verify_token": token}
        response = await world.http.get("/webhooks/whatsapp", params=params)
        assert (response.status_code, response.text == "<b>1") == (status, status == 200)
        assert "html" not in response.headers["content-type"]


async def test_a_batch_answers_everyone_despite_a_bad_item():
    world = World(echo_bot())
    one, two = world.chat("whatsapp"), world.chat("whatsapp", has_phone=False)
    await world.deliver(one, batch(one.sim, one.say("m café"), two.say("m two")))
    await world.settle()
    assert (shown(one), shown(two)) == (["m café"], ["m two"])


async def test_a_message_costs_three_aws_calls_and_a_receipt_none():
    world = World(echo_bot())
    chat, steps = world.chat("whatsapp"), []
    world.on_step = lambda instance, kind, _: instance is world.services and steps.append(kind)
    await world.ask(chat, "m")
    await world.deliver(chat, chat.status(chat.messages[0].id, "delivered"))
    assert [step for step in steps if step != "stored"] == ["store", "store", "start"]


@pytest.mark.parametrize("failing_step", range(5))
async def test_a_failed_intake_is_503_and_the_redelivery_completes_it(failing_step):
    world = World(echo_bot())
    chat, steps = world.chat(), iter(range(10**6))

    def fail_once(instance, kind, detail):
        if next(steps) == failing_step:
            raise throttled()

    world.on_step = fail_once
    webhook = chat.say("m")
    assert (await world.deliver(chat, webhook)).status_code == 503
    assert (await world.deliver(chat, webhook)).status_code == 200
    await world.settle()
    assert shown(chat) == ["m"]


async def test_a_redelivery_after_eight_days_gets_no_second_reply():
    world = World(echo_bot())
    chat = world.chat()
    webhook = chat.say("m")
    for _ in range(2):
        await world.deliver(chat, webhook)
        await world.settle()
        world.executions.clear()  # The store alone must know.
        await asyncio.sleep(8 * DAY)
    assert shown(chat) == ["m"]


async def test_a_full_inbox_refuses_quickly(monkeypatch):
    monkeypatch.setattr("driplet.store.inbox.MAX_WAITING", most := MAX_LISTED + 8)
    world = World()
    world.start = lambda *job: None
    chat = world.chat()
    statuses = [(await world.deliver(chat, chat.say("m"))).status_code for _ in range(most + 1)]
    assert statuses == [200] * most + [429]


async def test_in_a_group_only_a_mention_a_reply_or_a_command_is_answered():
    world = World(echo_bot())
    chat = world.chat("group", topic=7)
    assert await world.ask(chat, "m lunch?", mention=False) == []
    await world.ask(chat, "m mention")
    await world.ask(chat, "m reply", mention=False, reply_to=chat.messages[0])
    assert await world.ask(chat, "/echo", mention=False) == ["m mention", "m reply", "/echo"]


async def test_the_first_message_starts_at_once_and_a_burst_becomes_one_next_turn():
    world = World(echo_bot())
    chat = world.chat("group")
    burst = [("m 1", "A"), ("m 2", "A"), ("m 3", "B"), ("m 4", "A"), ("/echo", "A"), ("m 5", "A")]
    for text, sender in burst:
        await world.say(chat, text, sender=sender)
        await asyncio.sleep(0.2)
    await world.settle()
    assert shown(chat) == ["m 1", "m 2 + m 4", "m 3", "/echo", "m 5"]
    assert chat.messages[0].time - world.started < 2.2


async def test_debounce_waits_for_quiet_but_commands_do_not():
    world = World(echo_bot(0, debounce=2))
    chat = world.chat()
    await world.say(chat, "/echo")
    await asyncio.sleep(0.5)
    assert shown(chat) == ["/echo"]
    for text in ("m 1", "m 2", "m 3"):
        await world.say(chat, text)
        await asyncio.sleep(1.5)
    await world.settle()
    assert shown(chat) == ["/echo", "m 1 + m 2 + m 3"]


@pytest.mark.parametrize("offset", range(0, 100, 4))
async def test_a_message_that_races_the_leases_release_is_answered_at_once(offset):
    world = World(echo_bot(0), latency=0.01)
    chat = world.chat()
    await world.say(chat, "/echo 1")
    await asyncio.sleep(offset / 1000)
    assert await world.ask(chat, "/echo 2") == ["/echo 1", "/echo 2"]
    assert chat.messages[1].time - world.started < 0.5


async def test_turns_are_capped_per_user_and_in_all_with_one_notice_each():
    world = World(echo_bot(0), MAX_TURNS_PER_USER="2", MAX_TURNS_PER_DAY="3")
    await asyncio.sleep(DAY - world.clock() % DAY + 1)
    one, two = world.chat(), world.chat()
    for chat in [one] * 5 + [two] * 2 + [three := world.chat()] * 2:
        await world.ask(chat, "m")
    assert shown(one) == ["m", "m", Texts().user_cap]
    assert (shown(two), shown(three)) == (["m", Texts().daily_cap], [Texts().daily_cap])
    assert (world.metrics["TurnsCapped"], world.metrics["DailyCapReached"]) == (6, 3)
    await asyncio.sleep(DAY)
    assert (await world.ask(one, "m"))[-1] == "m"


async def test_an_allow_list_keeps_everyone_else_out():
    world = World(echo_bot(0))
    friend, stranger, other = world.chat(), world.chat(), world.chat("whatsapp")
    world.settings["ALLOWED_USERS"] = f"Telegram:{friend.id}, whatsapp:*"
    assert [await world.ask(c, "m") for c in (friend, stranger, other)] == [["m"], [], ["m"]]


async def test_the_stop_button_names_its_stream_so_a_late_press_stops_nothing():
    world = World(script=lambda request: paced("One two three four five", per_second=1))
    chat = world.chat()
    await world.say(chat, "first")
    await asyncio.sleep(1.5)
    press, pressed_at = chat.press_stop(), world.clock()
    await world.deliver(chat, press)
    await world.settle()
    assert world.model.requests[0].disconnected - pressed_at < 0.5
    await world.say(chat, "second")
    await asyncio.sleep(1.5)
    await world.deliver(chat, press)
    await world.settle()
    assert shown(chat) == ["One", "One two three four five"]


async def test_a_redelivered_or_strangers_stop_stops_nothing():
    world = World(script=lambda request: paced("One two three", per_second=1))
    chat = world.chat("group")
    old_stop = chat.say("/stop", sender="A")
    await world.deliver(chat, old_stop)
    await world.say(chat, "hello", sender="A")
    await asyncio.sleep(1.5)
    await world.deliver(chat, old_stop)
    assert await world.ask(chat, "/stop", sender="B") == ["One two three"]


@pytest.mark.parametrize(("presser", "seen"), [("A", "One"), ("B", "One two three")])
async def test_on_discord_only_the_asker_can_press_stop(presser, seen):
    world = World(script=lambda request: paced("One two three", per_second=0.5))
    chat = world.chat("discord", group=True)
    await world.say(chat, "hello", sender="A")
    await asyncio.sleep(2.5)
    await world.deliver(chat, chat.press_stop(sender=presser))
    await world.settle()
    assert shown(chat) == [seen]


@pytest.mark.parametrize("channel", ["telegram", "whatsapp"])
async def test_a_photo_reaches_the_model_as_data_and_a_voice_note_gets_a_notice(channel):
    world = World(script=lambda request: paced("A bike."))
    chat = world.chat(channel)
    jpeg = b"\xff\xd8\xff\xe0" + b"x" * 100
    for webhook in (chat.send_photo(jpeg, "what?"), chat.send_voice()):
        await world.deliver(chat, webhook)
        await world.settle()
    assert shown(chat) == ["A bike.", Texts().unreadable]
    request = json.dumps(world.model.requests[0].body)
    assert "data:image/jpeg;base64,/9j/4" in request and "what?" in request
    assert not any(secret in request for secret in Settings(world.settings).secrets())


async def test_a_photo_past_the_size_limit_gets_a_notice():
    world = World()
    chat = world.chat("whatsapp")
    await world.deliver(chat, chat.send_photo(b"\xff\xd8\xff" + b"x" * 3_600_000))
    await world.settle()
    assert shown(chat) == [Texts().photo_unreadable]


async def test_a_message_stopped_while_it_waits_never_reaches_the_model():
    world = World(script=lambda request: paced("One two three", per_second=1))
    chat = world.chat("group")
    await world.say(chat, "first", sender="A")
    await world.say(chat, "second", sender="B")
    assert await world.ask(chat, "/stop", sender="B") == ["One two three"]
    assert len(world.model.requests) == 1


async def test_ids_in_the_allow_list_keep_their_letter_case():
    world = World(echo_bot(0))
    chat = world.chat("whatsapp")
    for user, answers in [(chat.user_id.lower(), []), (chat.user_id, ["m"])]:
        world.settings["ALLOWED_USERS"] = f"whatsapp:{user}"
        assert await world.ask(chat, "m") == answers


async def test_a_message_that_nobody_answers_counts_against_no_cap():
    world = World(echo_bot(0), MAX_TURNS_PER_USER="1", MAX_TURNS_PER_DAY="1")
    chat = world.chat("group")
    for _ in range(3):
        await world.ask(chat, "/roll", mention=False)
    await world.ask(chat, "m")
    assert await world.ask(chat, "/roll", mention=False) == ["m"]
    assert len(await world.transcript()) == 1


async def test_heavy_users_cannot_use_up_the_part_of_the_day_that_is_kept_for_light_ones():
    world = World(echo_bot(0), MAX_TURNS_PER_USER="5", MAX_TURNS_PER_DAY="10")
    await asyncio.sleep(DAY - world.clock() % DAY + 1)
    heavy = [world.chat(), world.chat()]
    for chat in heavy * 5:
        await world.ask(chat, "m")
    assert [shown(chat) for chat in heavy] == [["m"] * 4 + [Texts().daily_cap]] * 2
    assert [await world.ask(world.chat(), "m") for _ in range(3)] == [
        ["m"],
        ["m"],
        [Texts().daily_cap],
    ]


@pytest.mark.parametrize("channel", ["telegram", "discord"])
async def test_a_user_who_is_not_allowed_costs_no_execution_and_no_write(channel):
    world = World(echo_bot(0), ALLOWED_USERS="telegram:1")
    chat = world.chat(channel)
    await world.ask(chat, "m")
    assert (world.executions, world.store_calls, world.metrics["TurnsCapped"]) == ({}, [], 1)
    assert not chat.typing and all(message.ephemeral for message in chat.messages)
