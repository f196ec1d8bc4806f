"""Files, voice notes, albums, quotes and threads, from the webhook to the model's request."""

import asyncio
import json
from base64 import b64encode
from random import Random

import pytest

from driplet import Bot, Texts
from driplet.channels.registry import PLATFORMS
from driplet.local.simulators import Outage
from driplet.runtime.settings import Settings
from driplet.store import format_1
from tests.world import World, paced, shown, throttled

pytestmark = pytest.mark.looptime
JPEGS = [b"\xff\xd8\xff" + bytes([number]) * 99 for number in range(3)]
PDF = b"%PDF-1.7 a price list"
TEXTS = Texts()


def answering(bot=None, **settings):
    return World(bot, lambda request: paced("Yes."), **settings)


async def send(world, chat, *webhooks, apart=0.06):
    for webhook in webhooks:
        assert (await world.deliver(chat, webhook)).status_code == 200
        await asyncio.sleep(apart)
    await world.settle()


def question(world):
    content = world.model.requests[-1].body["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


def holds(world, data):
    return b64encode(data).decode() in json.dumps(world.model.requests[-1].body)


@pytest.mark.parametrize("channel", [*PLATFORMS, "group"])
async def test_an_album_is_one_turn_with_every_photo(channel):
    world = answering()
    chat = world.chat(channel)
    await send(world, chat, *chat.send_album(JPEGS, "Which is cheapest?"), apart=0.4)
    assert shown(chat) == ["Yes."] and all(holds(world, jpeg) for jpeg in JPEGS)
    assert question(world).endswith("Which is cheapest?")
    request = json.dumps(world.model.requests[0].body)
    assert not any(secret in request for secret in [*Settings(world.settings).secrets(), "signed"])


async def test_a_groups_album_that_is_not_for_the_bot_leaves_no_trace():
    world = answering()
    chat = world.chat("group")
    _, *unaddressed = chat.send_album(JPEGS)
    await send(world, chat, *unaddressed, chat.say("hello"))
    assert (shown(chat), question(world)) == (["Yes."], "User: hello")


@pytest.mark.parametrize("start", ["", "/sum "])
async def test_a_split_paste_is_one_turn_and_a_lone_message_starts_at_once(start):
    bot, seen = Bot(), []

    @bot.message
    @bot.command("sum")
    async def note(ctx):
        seen.append((ctx.argument or ctx.text, world.now))

    world = World(bot)
    chat = world.chat()
    await send(world, chat, chat.say("short"))
    await send(world, chat, chat.say(start + "a" * 4000), chat.say("b" * 4096), chat.say("end"))
    assert [text for text, _ in seen] == ["short", f"{'a' * 4000}\n{'b' * 4096}\nend"]
    assert seen[0][1] < 0.2


@pytest.mark.parametrize("mentioned", [0, 2])
async def test_a_paste_in_a_group_is_read_whole_whichever_piece_has_the_mention(mentioned):
    world, pieces = answering(), ["a" * 4000, "b" * 4096, "end"]
    chat = world.chat("group")
    webhooks = [chat.say(text, mention=n == mentioned) for n, text in enumerate(pieces)]
    webhooks.insert(1, chat.say("lunch?", sender="Ann", mention=False))
    await send(world, chat, *webhooks)
    assert (shown(chat), question(world)) == (["Yes."], "User: " + "\n".join(pieces))


async def test_a_groups_talk_starts_no_job_and_its_pastes_get_no_answer():
    world = answering()
    chat = world.chat("group")
    await send(world, chat, chat.say("a" * 4000, mention=False), chat.say("end", mention=False))
    await asyncio.sleep(2)
    before = world.invocations, world.items()
    await send(world, chat, chat.say("lunch?", mention=False))
    assert (world.invocations, world.items()) == before
    assert (shown(chat), world.items("history"), world.items("contact")) == ([], [], [])
    assert world.metrics["ReplyTime"] == 0


async def test_a_groups_talk_is_not_delivered_again_while_the_table_is_down():
    def throttle(instance, kind, detail):
        raise throttled()

    world = answering()
    world.on_step, chat = throttle, world.chat("group")
    assert (await world.deliver(chat, chat.say("lunch?", mention=False))).status_code == 200


async def test_a_number_that_does_not_call_the_bot_chooses_nothing_from_its_list():
    bot = Bot()

    @bot.message
    async def choose(ctx):
        await ctx.reply("Which?", buttons={"a": "a" * 70, "b": "b"})

    @bot.button("b")
    async def chosen(ctx):
        await ctx.reply("Chosen.")

    world = World(bot)
    chat = world.chat("group")
    await world.ask(chat, "menu")
    paste = [chat.say(text, sender="Ann", mention=False) for text in ("a" * 4000, "2")]
    await send(world, chat, *paste, apart=3)
    assert (await world.ask(chat, "2"))[1:] == ["Chosen."]


async def test_a_forward_that_is_merged_with_a_question_stays_marked():
    world = answering()
    chat = world.chat()
    origin = {"type": "hidden_user", "sender_user_name": "Ann"}
    forward = chat.send_content({"text": "/reset", "forward_origin": origin})
    await send(world, chat, forward, chat.say("True?"))
    assert (shown(chat), question(world)) == (["Yes."], "[forwarded from Ann]\n> /reset\n\nTrue?")


@pytest.mark.parametrize("channel", ["whatsapp", "messenger", "instagram"])
async def test_a_quote_that_is_only_an_id_is_found_in_the_transcript(channel):
    world = World(script=lambda request: paced("Order 11: two bells"))
    chat = world.chat(channel)
    await world.ask(chat, "My orders?")
    await world.ask(chat, "cancel this one", reply_to=chat.messages[0])
    assert question(world) == "> Order 11: two bells\n\ncancel this one"
    await world.ask(chat, "again", reply_to=chat.said[0])
    assert question(world) == "> My orders?\n\nagain"


def look_ups(chat):
    return [call.method for call in chat.sim.calls if not call.method.startswith("chat.")]


async def test_on_slack_the_model_gets_names_and_each_part_of_the_thread_once():
    world = answering()
    chat = world.chat("slack", group=True)
    chat.say("Deploy failed with exit 137", sender="Ann", mention=False)
    await world.ask(chat, "why?", sender="Bob")
    thread = "[earlier in this thread]\n> Ann: "
    assert question(world) == f"{thread}Deploy failed with exit 137\n\nBob: why?"
    chat.say("It has 512 MB", sender="Ann", mention=False)
    await world.ask(chat, "enough?", sender="Ann")
    assert question(world) == f"{thread}It has 512 MB\n\nAnn: enough?"
    await world.ask(chat, "/reset")
    await world.ask(chat, "hello", sender="Bob")
    assert question(world) == "Bob: hello"


async def test_on_slack_a_direct_message_costs_no_look_up_and_a_refused_one_costs_no_answer():
    scopes = ("users:read", "channels:history", "files:read")
    world = answering(sims={"slack": {"missing_scopes": scopes}})
    direct, channel = world.chat("slack"), world.chat("slack", group=True)
    assert (await world.ask(direct, "hi"), look_ups(direct)) == (["Yes."], [])
    channel.say("Deploy failed", mention=False)
    await send(world, channel, channel.send_file(b"a log", "log.txt", "why?"))
    assert shown(channel) == [f"Yes.\n\n{TEXTS.file_unreadable}"]
    assert "Sign in" not in question(world) and "cannot see" in question(world)


async def test_a_telegram_channels_direct_messages_are_answered_in_their_topic():
    world = answering()
    chat = world.chat("group", direct_topic=77)
    assert await world.ask(chat, "hi") == ["Yes."]
    assert not any(call.earned for call in chat.calls)


@pytest.mark.parametrize("channel", PLATFORMS)
async def test_a_handler_reads_a_file_and_the_raw_message(channel):
    bot = Bot()

    @bot.message
    async def describe(ctx):
        (file,) = ctx.message.attachments
        is_whole = await file.read() == PDF
        await ctx.reply(f"{file.kind} {file.name} {is_whole} {bool(ctx.message.raw)}")

    world = World(bot)
    chat = world.chat(channel)
    await send(world, chat, chat.send_file(PDF, "prices.pdf"))
    assert shown(chat) == ["document prices.pdf True True"]


@pytest.mark.parametrize(
    ("settings", "part"),
    [
        ({}, '"type": "file"'),
        ({"LLM_API": "responses"}, '"type": "input_file"'),
        ({"LLM_PROVIDER": "anthropic", "LLM_BASE_URL": "http://127.0.0.1/model"}, '"document"'),
    ],
)
async def test_a_pdf_with_a_caption_gets_one_answer(settings, part):
    world = answering(**settings)
    chat = world.chat("whatsapp")
    await send(world, chat, chat.send_file(PDF, "prices.pdf", "How much is a bell?"))
    assert shown(chat) == ["Yes."] and holds(world, PDF)
    assert part in json.dumps(world.model.requests[0].body)


async def test_a_model_that_refuses_pdfs_still_gets_the_photo_and_is_told():
    world = answering()
    world.model.takes_pdfs = False
    chat = world.chat("whatsapp")
    await send(world, chat, chat.send_file(PDF, "a.pdf", "Same?"), chat.send_photo(JPEGS[0]))
    assert shown(chat) == [f"Yes.\n\n{TEXTS.file_unreadable}"]
    assert holds(world, JPEGS[0]) and "cannot see or hear [document: a.pdf]" in question(world)


async def test_a_photo_that_is_too_large_is_read_from_a_smaller_copy():
    world = answering()
    chat = world.chat()
    await send(world, chat, chat.send_photo(JPEGS[0] + bytes(3_600_000)))
    assert shown(chat) == ["Yes."] and "base64,/9j/" in str(world.model.requests[0].body)


@pytest.mark.parametrize("channel", ["messenger", "discord", "slack"])
@pytest.mark.parametrize("seconds", [5, 500])
async def test_an_outage_is_waited_out_and_a_long_one_does_not_cost_the_caption(channel, seconds):
    world = answering()
    chat = world.chat(channel)
    chat.sim.inject(Outage(), times=3 if seconds == 5 else None, when=is_download)
    await send(world, chat, chat.send_photo(JPEGS[0], "what?"))
    assert shown(chat) == ["Yes." if seconds == 5 else f"Yes.\n\n{TEXTS.photo_unreadable}"]
    assert holds(world, JPEGS[0]) == (seconds == 5)


def is_download(call):
    return call.method == "download"


@pytest.mark.parametrize("channel", PLATFORMS)
async def test_a_voice_note_is_transcribed_and_its_words_are_kept(channel):
    world = answering(STT_MODEL="demo")
    chat = world.chat(channel)
    await send(world, chat, chat.send_voice(b"OggSAre you open?"))
    (exchange,) = await world.transcript()
    assert shown(chat) == ["Yes."] and question(world).endswith("Are you open?")
    assert exchange.lines[0].text == question(world)


async def test_typing_shows_while_it_is_transcribed_and_a_crash_does_not_transcribe_it_again():
    world = answering(STT_MODEL="demo")
    chat, typing = world.chat("whatsapp"), []

    def watch(instance, kind, request):
        if kind == "called" and request.url.path.endswith("transcriptions"):
            typing.append(chat.typing)
        if kind == "called" and "completions" in request.url.path and world.invocations == 1:
            world.kill(instance)

    world.on_step = watch
    await send(world, chat, chat.send_voice(b"OggSAre you open?"))
    assert (shown(chat), typing, question(world)) == (["Yes."], [True], "[voice] Are you open?")
    assert len(world.model.requests) == 2


async def test_whatever_raw_holds_its_item_stays_small_and_the_message_is_answered():
    world = answering()
    chat = world.chat()
    noise = Random(1).randbytes(600_000).hex()
    await world.deliver(chat, chat.send_content({"text": "hi", "future_field": noise}))
    assert len(world.items("message#")[0]["body"]["B"]) < 1000
    await world.settle()
    assert shown(chat) == ["Yes."]


def test_a_photo_that_waited_in_format_1_is_an_attachment():
    address = {"channel": "telegram", "conversation": "telegram:1", "chat": "telegram:1"}
    stored = address | {"id": "5", "sender": "1", "kind": "photo", "photos": ["large small"]}
    message = format_1.event(stored)
    assert (message.attachments[0].sources, message.photos) == (
        ("large", "small"),
        ("large small",),
    )


def debouncing():
    bot = Bot(debounce=2)
    bot.respond_with_ai()

    @bot.command("orders")
    async def orders(ctx):
        await ctx.reply("Order 11")
        await ctx.reply("Order 12")

    return answering(bot, STT_MODEL="demo")


def questions(world):
    asked = (request.body["messages"] for request in world.model.requests)
    return [messages[-1]["content"] for messages in asked]


@pytest.mark.parametrize("channel", ["telegram", "whatsapp", "messenger", "instagram"])
async def test_each_text_keeps_its_own_quote(channel):
    world = debouncing()
    await world.ask(chat := world.chat(channel), "/orders")
    first, second = chat.messages
    hello = chat.say("Hello")
    keep, cancel = chat.say("Keep it", reply_to=first), chat.say("Cancel it", reply_to=second)
    await send(world, chat, hello, keep, cancel, chat.say("Please"))
    assert questions(world) == ["Hello", "> Order 11\n\nKeep it", "> Order 12\n\nCancel it\nPlease"]


@pytest.mark.parametrize("channel", ["whatsapp", "messenger"])
async def test_a_quote_of_the_staff_is_found(channel):
    world = answering()
    chat = world.chat(channel)
    await send(world, chat, chat.answer_as_staff("I can offer 20% off"))
    await asyncio.sleep(3700)
    await world.ask(chat, "Still?", reply_to=chat.staff_said[-1])
    assert question(world) == "> I can offer 20% off\n\nStill?"


@pytest.mark.parametrize(
    ("ways", "expected"),
    [
        ("vt", ["[voice] 0\n1"]),
        ("tv", ["[voice] 0\n1"]),
        ("vvtt", ["[voice] [voice] 0\n1\n2\n3"]),
        ("tvt", ["[voice] 0\n1", "2"]),
    ],
)
async def test_typed_and_spoken_words_keep_their_order(ways, expected):
    world = debouncing()
    chat = world.chat()
    said = (
        chat.say(str(n)) if way == "t" else chat.send_voice(b"OggS%d" % n)
        for n, way in enumerate(ways)
    )
    await send(world, chat, *said)
    assert questions(world) == expected


@pytest.mark.parametrize("how", ["reply", "forward"])
async def test_another_persons_voice_is_not_taken_for_the_senders(how):
    world = debouncing()
    chat = world.chat()
    voice = {"voice": chat.sim.store_file(b"OggSCancel my order", "oga") | {"duration": 2}}
    if how == "reply":
        replied = {"message_id": 5, "date": 1, "from": {"id": 7, "first_name": "Ann"}} | voice
        await send(world, chat, chat.send_content({"text": "Well?", "reply_to_message": replied}))
    else:
        origin = {"type": "hidden_user", "sender_user_name": "Ann", "date": 1}
        forward = chat.send_content(voice | {"forward_origin": origin})
        await send(world, chat, forward, chat.say("Well?"))
    heard = "[heard in the quoted or forwarded recording]\n> Cancel my order"
    assert question(world).endswith(f"Well?\n{heard}")


async def test_an_album_that_replies_to_a_photo_counts_that_photo_once():
    world = answering()
    chat = world.chat()
    photos = [{"photo": [chat.sim.store_file(JPEGS[0] + bytes(n), "jpg")]} for n in range(7)]
    shared = {"media_group_id": "9", "reply_to_message": {"message_id": 5} | photos.pop()}
    await send(world, chat, *(chat.send_content(photo | shared) for photo in photos))
    assert shown(chat) == ["Yes."]
