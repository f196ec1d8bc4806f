"""Timers, `POST /send` and pauses, through the webhook, the table and the state machine."""

import asyncio
import json
from itertools import count
from random import Random

import pytest

from driplet import Bot, File
from driplet.chat.incoming import Handover, Outreach
from driplet.local.simulators import LateApply, RateLimit
from driplet.runtime.sending import MAX_PER_MINUTE
from driplet.runtime.webhook import take
from tests.world import WRITES, World, paced, s3, shown, words

pytestmark = pytest.mark.looptime
KEY, DAY = "0123456789abcdef" * 2, 86_400


def shop():
    bot = Bot()
    bot.respond_with_ai(cursor=" ▌")

    @bot.command("remind")
    async def remind(ctx):
        await ctx.later("ready", int(ctx.argument), "red")

    @bot.job("ready")
    async def ready(ctx):
        await ctx.reply(f"The {ctx.data} bike is ready.")

    @bot.command("tell")
    async def tell(ctx):
        await ctx.send(ctx.argument, "One", files=[File(b"%PDF", "a.pdf")])
        await ctx.send(ctx.argument, "Two", buttons={"ok": "Fine"})
        await ctx.later("ready", 60, "blue")

    @bot.button("ok")
    async def ok(ctx):
        await ctx.reply("Good.", files=[File(b"%PDF-2", "b.pdf")])

    @bot.job("again")
    async def again(ctx):
        await ctx.later("again", 0)

    return bot


async def hello(request):
    yield "Hello."


async def known_chat(script=hello, name="telegram", **settings):
    world = World(shop(), script, **{"SEND_API_KEY": KEY} | settings)
    await world.ask(chat := world.chat(name), "/start")
    [contact] = world.items("contact")
    return world, chat, contact["pk"]["S"]


async def post(world, key=KEY, **fields):
    return await world.http.post("/send", json=fields, headers={"authorization": f"Bearer {key}"})


def contents(chat):
    return [m.shown or [file.name for file in m.attachments] for m in chat.messages]


async def hand_over(world, conversation, id="1", **fields):
    await take(world.services, Handover(Outreach(conversation, "").address, id, **fields))


async def test_a_timer_of_thirty_days_costs_two_short_invocations():
    world, chat, _ = await known_chat(HISTORY_DAYS="1")
    await world.say(chat, f"/remind {30 * DAY}")
    await asyncio.sleep(5)
    invocations, seconds = world.invocations, world.lambda_seconds
    await asyncio.sleep(30 * DAY - 10)
    assert len(shown(chat)) == 1
    await world.settle()
    assert shown(chat)[1:] == ["The red bike is ready."]
    assert (world.invocations - invocations, world.lambda_seconds - seconds < 1) == (1, True)


@pytest.mark.parametrize("name", ["slack", "discord"])
async def test_a_channel_can_be_reached_once_the_bot_is_addressed_in_it(name):
    world = World(shop(), hello, SEND_API_KEY=KEY)
    await world.ask(chat := world.chat(name, group=True), "/start")
    channel, asker = sorted(item["pk"]["S"] for item in world.items("contact"))
    assert asker.rpartition(":")[0] == channel
    assert (await post(world, conversation=channel, text="New repair")).status_code == 202
    await world.settle()
    assert (chat.messages[-1].shown, chat.messages[-1].reply_to) == ("New repair", None)


async def discord_channel():
    world = World(shop(), hello, SEND_API_KEY=KEY)
    await world.ask(chat := world.chat("discord", group=True), "/start", sender="Ann")
    return world, chat, *sorted(item["pk"]["S"] for item in world.items("contact"))


async def test_a_button_that_was_sent_to_a_discord_channel_can_be_tapped():
    world, chat, channel, _ = await discord_channel()
    await post(world, conversation=channel, text="Ready?", buttons={"ok": "Fine"})
    await world.settle()
    await world.deliver(chat, chat.tap("Fine", sender="Bob"))
    await world.settle()
    assert contents(chat)[1:] == ["Ready?", "Good.", ["b.pdf"]]


async def test_a_discord_asker_is_not_left_in_a_pause_of_the_channel():
    world, chat, channel, _ = await discord_channel()
    await hand_over(world, channel)
    await world.settle()
    await world.say(chat, "hi", sender="Bob")
    await asyncio.sleep(5)
    await hand_over(world, channel, "2", seconds=0)
    await asyncio.sleep(5)
    assert shown(chat)[1:] == ["Hello."]


async def test_forgetting_a_discord_asker_leaves_no_line_of_their_transcript():
    world, _, channel, asker = await discord_channel()
    await post(world, conversation=channel, text="Ann's bike is ready")
    await world.settle()
    assert "Ann's bike" in str(await world.transcript(asker))
    await world.services.archive.forget(asker)
    assert await world.transcript(asker) == []


async def test_forgetting_cancels_timers_and_erases_files():
    world, chat, conversation = await known_chat()
    before = s3().list_objects_v2(Bucket="files")["KeyCount"]
    await world.say(chat, f"/tell {conversation}")
    await asyncio.sleep(30)
    assert contents(chat)[1:] == ["One", ["a.pdf"], "Two"]
    await world.services.archive.forget(conversation)
    await world.settle()
    assert contents(chat)[4:] == []
    assert s3().list_objects_v2(Bucket="files")["KeyCount"] <= before
    assert not [item for item in world.items() if item["pk"]["S"] == conversation]
    assert (await post(world, conversation=conversation, text="Hi")).status_code == 404


async def test_sends_keep_their_order_and_an_id_is_sent_once():
    world, chat, conversation = await known_chat()
    for number in (1, 2, 1, 3):
        sent = await post(world, conversation=conversation, text=f"**{number}**", id=str(number))
        assert sent.status_code == 202
    await post(world, conversation=conversation, job="ready", data="green", delay=600)
    await world.settle()
    await post(world, conversation=conversation, text="Again", id="1")
    await world.settle()
    assert shown(chat)[1:] == ["1", "2", "3", "The green bike is ready."]
    said = [line.text for each in await world.transcript(conversation) for line in each.lines]
    assert said[2:] == ["**1**", "**2**", "**3**", "The green bike is ready."]


async def test_a_conversation_is_known_during_its_first_turn():
    world = World(shop(), lambda request: paced("Hello.", delay=2), SEND_API_KEY=KEY)
    await world.say(chat := world.chat(), "hi")
    assert (await post(world, conversation=f"telegram:{chat.id}", text="Next")).status_code == 202
    await world.settle()
    assert shown(chat) == ["Hello.", "Next"]


async def test_a_wrong_request_is_refused_with_its_cause():
    world, chat, conversation = await known_chat()
    for fields, status, cause in [
        ({"key": KEY[:-1] + "é".encode().hex()}, 401, "Bearer"),
        ({"conversation": "telegram:404", "text": "Hi"}, 404, "nobody has written"),
        ({"conversation": "failures", "text": "Hi"}, 400, "CHANNEL:CHAT"),
        ({"conversation": "other:1", "text": "Hi"}, 404, "nobody has written"),
        ({"job": "raedy"}, 404, "no job 'raedy'; it has: ready, again"),
        ({"job": ["ready"]}, 400, "no job's name"),
        ({"job": "ready", "text": "Hi"}, 400, "either"),
        ({"text": " "}, 400, "blank"),
        ({"text": 7}, 400, "must be a str"),
        ({"text": "Hi", "dealy": 5}, 400, "'dealy' is none"),
        ({"text": "Hi", "delay": 31 * DAY}, 400, "30 days"),
        ({"text": "Hi", "delay": True}, 400, "number of seconds"),
        ({"text": "Hi", "id": 7}, 400, '"id" must be'),
        ({"text": "Hi", "buttons": ["Yes"]}, 400, "must be a dict"),
        ({"text": "x" * 40_001}, 400, "the limit is 40,000"),
        ({"text": "x" * 300_000}, 413, "over 262144 bytes"),
    ]:
        answer = await post(world, **{"conversation": conversation} | fields)
        assert (answer.status_code, cause in answer.json()["error"]) == (status, True), fields
    nested = b"[" * 200_000
    answer = await world.http.post(
        "/send", content=nested, headers={"authorization": f"bearer {KEY}"}
    )
    assert answer.status_code == 400
    await world.settle()
    assert len(shown(chat)) == 1


@pytest.mark.parametrize(("key", "status"), [("", 404), ("short", 401)])
async def test_it_is_closed_without_a_long_key(key, status):
    world = World(shop(), SEND_API_KEY=key)
    assert (
        await post(world, key or "x", conversation="telegram:1", text="Hi")
    ).status_code == status


async def test_a_conversation_takes_only_so_many_a_minute():
    world, _, conversation = await known_chat()
    await asyncio.sleep(60 - world.clock() % 60)
    world.start = lambda *job: None
    answers = [
        await post(world, conversation=conversation, text="Hi", delay=DAY)
        for _ in range(MAX_PER_MINUTE + 1)
    ]
    assert [answer.status_code for answer in answers[-2:]] == [202, 429]


async def test_no_text_enters_an_execution():
    world, _, conversation = await known_chat()
    started, start = [], world.start
    world.start = lambda *job: (started.append(job), start(*job))
    await post(world, conversation=conversation, job="ready", data="secret", id="secret")
    await world.settle()
    assert started
    assert "secret" not in json.dumps([started, list(world.executions)])


async def test_a_job_that_is_gone_or_endless_leaves_a_record_and_no_apology(monkeypatch):
    monkeypatch.setattr("driplet.runtime.surroundings.MAX_JOBS_PER_DAY", 4)
    world, chat, conversation = await known_chat()
    await world.say(chat, "/remind 60")
    await asyncio.sleep(5)
    del world.bot.jobs["ready"]
    await world.settle()
    await post(world, conversation=conversation, job="again")
    await world.settle()
    gone, endless = (failure.reason for failure in await world.failures())
    assert ("no job 'ready'" in gone, "as many jobs as" in endless) == (True, True)
    assert len(shown(chat)) == 1


async def test_a_send_to_an_unknown_conversation_fails_its_handler():
    world, chat, _ = await known_chat()
    await world.ask(chat, "/tell telegram:404")
    [failure] = await world.failures()
    assert "UnknownConversation: nobody has written" in failure.reason


@pytest.mark.parametrize("name", ["telegram", "group", "whatsapp"])
async def test_a_pause_silences_the_running_reply_and_those_that_wait(name):
    world, chat, conversation = await known_chat(lambda request: paced(words(400)), name)
    await world.say(chat, "Tell me all")
    await asyncio.sleep(3)
    await world.say(chat, "/start")
    await post(world, conversation=conversation, text="Your bike is ready.")
    await hand_over(world, conversation, text="I will take this.")
    await asyncio.sleep(0.5)
    messages = len(chat.messages)
    await asyncio.sleep(60)
    await world.say(chat, "Thank you")
    await asyncio.sleep(60)
    assert (len(chat.messages), "▌" in str(shown(chat)), chat.typing) == (messages, False, False)
    assert "w399" not in str(shown(chat))
    await hand_over(world, conversation, "2", seconds=0)
    await asyncio.sleep(10)
    assert shown(chat)[messages:] == ["Your bike is ready."]
    await world.settle()
    assert (len(chat.messages), await world.failures()) == (messages + 1, [])
    lines = [line for each in (await world.transcript(conversation))[1:] for line in each.lines]
    people = [line.role for line in lines if line.role != "assistant"]
    assert people == ["user", "user", "staff", "user"]


async def test_a_pause_withdraws_what_waits_in_the_outbox():
    world, chat, conversation = await known_chat()
    chat.sim.inject(RateLimit(100), chat, "send")
    await world.say(chat, "hi")
    await asyncio.sleep(20)
    await hand_over(world, conversation, text="Hello, a person here.")
    await world.settle()
    assert len(shown(chat)) == 1


@pytest.mark.slow
async def test_a_crash_at_any_write_or_call_loses_and_doubles_no_file_button_or_timer():
    expected = ["One", ["a.pdf"], "Two", "Good.", ["b.pdf"], "The blue bike is ready."]
    for point in count(0, 2):  # Each pair is just before and just after, and alternates.
        world, chat, conversation = await known_chat()
        steps = count(point % 4 // 2)

        def crash(instance, kind, detail, world=world, steps=steps, point=point):
            has_effect = not kind.startswith("store") or detail[0] in WRITES
            if instance in world.workers and has_effect and next(steps) == point:
                world.kill(instance)

        world.on_step = crash
        await world.say(chat, f"/tell {conversation}")
        await asyncio.sleep(50)
        await world.deliver(chat, chat.tap("Fine"))
        await world.settle()
        if next(steps) <= point:
            break
        got = contents(chat)
        # The one allowed repeat: a new message that the worker died before recording.
        assert expected in [got[1:n] + got[n + 1 :] for n in range(1, len(got) + 1)], point
        assert await world.failures() == []
    assert point > 40


@pytest.mark.parametrize("how", ["button", "typed", "typed before it began"])
async def test_a_user_can_stop_a_jobs_stream_but_not_a_job_that_still_waits(how):
    world, chat, conversation = await known_chat(lambda request: paced(words(200)))

    @world.bot.job("talk")
    async def talk(ctx):
        await ctx.stream(paced(words(200, "j")), can_stop=True)

    if how == "typed before it began":
        await world.say(chat, "Tell me all")
    await post(world, conversation=conversation, job="talk")
    await asyncio.sleep(2)
    await world.deliver(chat, chat.press_stop() if how == "button" else chat.say("/stop"))
    await world.settle()
    assert ("j199" in str(shown(chat))) == (how == "typed before it began")


async def test_timers_and_sends_follow_a_group_that_has_moved():
    world, chat, old = await known_chat(name="group")
    await world.say(chat, "/remind 60")
    await asyncio.sleep(5)
    old_id, new = chat.id, f"telegram:{chat.migrate()}"
    await world.deliver(chat, chat.send_content({"migrate_from_chat_id": old_id}))
    await world.settle()
    assert "The red bike is ready." in str([e.lines for e in await world.transcript(new)])
    await world.ask(world.chat(), f"/tell {old}")
    await world.deliver(chat, chat.tap("Fine"))
    await world.settle()
    assert contents(chat)[2:] == ["One", ["a.pdf"], "Two", "Good.", ["b.pdf"]]


async def test_an_old_message_that_comes_late_does_not_close_the_window():
    world, chat, conversation = await known_chat(name="whatsapp")
    late = chat.say("/start")
    await asyncio.sleep(2 * DAY)
    await world.ask(chat, "/start")
    await world.deliver(chat, late)
    await post(world, conversation=conversation, text="Ready.")
    await world.settle()
    assert shown(chat)[-1] == "Ready."


async def test_a_full_inbox_does_not_hold_up_the_turn_that_ends_a_pause(monkeypatch):
    world, chat, conversation = await known_chat()
    await hand_over(world, conversation)
    for text in ("One", "Two", "Three"):
        await post(world, conversation=conversation, text=text)
    await asyncio.sleep(10)
    monkeypatch.setattr("driplet.store.inbox.MAX_WAITING", 2)
    await hand_over(world, conversation, "2", seconds=0)
    await asyncio.sleep(2 * 3600)
    assert shown(chat)[1:] == ["One", "Two", "Three"]


async def test_a_jobs_text_on_discord_wins_over_an_edit_that_lands_late():
    world, chat, conversation = await known_chat(name="discord")

    @world.bot.job("talk")
    async def talk(ctx):
        await ctx.stream(paced(words(60), 20))

    chat.sim.inject(LateApply(70), chat, "edit")
    await post(world, conversation=conversation, job="talk")
    await world.settle()
    assert shown(chat)[1:] == [words(60)]


async def test_staff_answer_through_the_bot_which_stops_its_reply_and_passes_the_pause():
    world, chat, conversation = await known_chat(lambda request: paced(words(400)))
    await world.say(chat, "Tell me all")
    await asyncio.sleep(3)
    for text in ("A person here.", "One moment."):
        await post(world, conversation=conversation, text=text, as_staff=True)
    await world.settle()
    assert await world.ask(chat, "Thanks") == [shown(chat)[0], "A person here.", "One moment."]
    roles = [line.role for each in await world.transcript(conversation) for line in each.lines]
    assert roles[2:] == ["user", "staff", "staff", "user"]


async def test_a_mention_makes_its_slack_channel_known_and_a_turn_can_start_a_job_there():
    world = World(shop(), hello)

    @world.bot.command("there")
    async def there(ctx):
        await ctx.later("ready", 60, "red", conversation=ctx.argument)

    await world.ask(staff := world.chat("slack", group=True), "/start")
    room = min(item["pk"]["S"] for item in world.items("contact"))
    await world.ask(world.chat(), f"/there {room}")
    [post] = [call for call in staff.sim.calls if "red bike" in str(call.payload)]
    assert (post.payload["channel"], post.payload.get("thread_ts")) == (staff.id, None)


async def test_a_command_makes_its_discord_channel_known():
    world = World(shop(), hello, SEND_API_KEY=KEY)
    await world.ask(staff := world.chat("discord", group=True), "/start")
    assert (await post(world, conversation=f"discord:{staff.id}", text="Hi")).status_code == 202
    await world.settle()
    assert shown(staff)[1:] == ["Hi"]


@pytest.mark.parametrize("ending", ["resumed", "expired"])
async def test_nothing_that_the_bot_starts_overtakes_what_a_pause_has_held(ending):
    world, chat, conversation = await known_chat()

    @world.bot.job("back")
    async def back(ctx):
        await ctx.reply("5")
        if ending == "resumed":
            await ctx.resume()
        await ctx.reply("6")

    await hand_over(world, conversation, seconds=100)
    paused_at = world.now
    for text in "1234":
        await post(world, conversation=conversation, text=text)
    await asyncio.sleep(10 if ending == "resumed" else paused_at + 100.5 - world.now)
    await post(world, conversation=conversation, job="back")
    await asyncio.sleep(0.5)
    await post(world, conversation=conversation, text="7")
    await world.settle()
    assert shown(chat)[1:] == list("1234567")
    assert chat.messages[-1].time - world.started < (20 if ending == "resumed" else 110)


@pytest.mark.parametrize("seed", range(12))
async def test_sends_keep_their_order_however_a_pause_changes_and_whatever_they_wait_behind(seed):
    random, sent = Random(seed), []
    world, chat, conversation = await known_chat(lambda request: paced("Answer " * 5, 4))
    await hand_over(world, conversation, seconds=10)
    for step in map(str, range(2, 22)):
        match random.choice(["send", "send", "pause", "ask"]):
            case "send":
                sent.append(step)
                await post(world, conversation=conversation, text=step)
            case "pause":
                await hand_over(world, conversation, step, seconds=random.choice([0, 1, 3, 10]))
            case "ask":
                await world.say(chat, "hi")
        await asyncio.sleep(random.choice([0, 0.5, 3]))
    await world.settle()
    assert [text for text in shown(chat) if text.isdigit()] == sent
    assert await world.failures() == []
