import asyncio
import json

import pytest
from aiogram import Bot, exceptions, types
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer

from driplet.local.simulators import RateLimit, RefuseDrafts, RefuseMarkup, RefuseRich
from tests.channels.rig import png

from .test_simulator_core import World, styled

STOP = {"inline_keyboard": [[{"text": "Stop", "callback_data": "stop:1"}]]}


def update(webhook):
    return types.Update.model_validate_json(webhook.body)


def entity(kind, offset, length, **extra):
    return {"type": kind, "offset": offset, "length": length, **extra}


async def test_aiogram_can_work_against_it():
    world = World()
    chat = world.open("telegram", group=True, topic=7)
    async with world.served():
        session = AiohttpSession(
            api=TelegramAPIServer.from_base(world.settings["TELEGRAM_API_URL"])
        )
        async with Bot(world.settings["TELEGRAM_BOT_TOKEN"], session) as bot:
            assert (await bot.get_me()).username == "driplet_bot"
            sent = await bot.send_message(
                chat.id, "<b>hi</b>", parse_mode="HTML", message_thread_id=7, reply_markup=STOP
            )
            assert update(chat.tap("Stop")).callback_query.data == "stop:1"
            rich = types.InputRichMessage(markdown="# Done")
            where = {"chat_id": chat.id, "message_id": sent.message_id}
            assert (await bot.edit_message_text(rich_message=rich, **where)).rich_message
            assert not chat.messages[0].choices
            photo = update(chat.send_photo(b"a jpeg", "look")).message.photo[-1]
            assert (await bot.download(photo)).read() == b"a jpeg"
            await bot.set_my_commands([types.BotCommand(command="stop", description="Stop")])
            await bot.set_webhook("https://bot.invalid/hook", secret_token="new")
            assert (await bot.get_webhook_info()).url == "https://bot.invalid/hook"
            assert "new" in chat.say("hi").headers.values()
            with pytest.raises(exceptions.TelegramConflictError):
                await bot.get_updates()
            old_id, new_id = chat.id, chat.migrate()
            with pytest.raises(exceptions.TelegramMigrateToChat) as moved:
                await bot.send_message(old_id, "hi")
            assert moved.value.migrate_to_chat_id == new_id == chat.id
            chat.sim.inject(RateLimit(280))
            with pytest.raises(exceptions.TelegramRetryAfter, match="280"):
                await bot.send_message(new_id, "hi")


async def test_aiogram_sends_files_and_answers_taps_in_a_business_chat():
    world = World()
    chat = world.sims["telegram"].open_chat(business=True)
    api = TelegramAPIServer.from_base
    async with world.served():
        session = AiohttpSession(api=api(world.settings["TELEGRAM_API_URL"]))
        async with Bot(world.settings["TELEGRAM_BOT_TOKEN"], session) as bot:
            asked = update(chat.say("hi")).business_message.as_(bot)
            assert (await asked.answer_photo(types.BufferedInputFile(png(), "a.png"))).photo
            tall = types.BufferedInputFile(png(1, 21), "b.png")
            with pytest.raises(exceptions.TelegramBadRequest, match="PHOTO_INVALID_DIMENSIONS"):
                await asked.answer_photo(tall)
            sent = await asked.answer_document(tall, reply_markup=STOP)
            assert (sent.document.file_name, sent.sender_business_bot.is_bot) == ("b.png", True)
            timely, late = (update(chat.tap("Stop")).callback_query.as_(bot) for _ in range(2))
            await timely.answer()
            world.now += 16
            with pytest.raises(exceptions.TelegramBadRequest, match="too old"):
                await late.answer()
            assert chat.unanswered_taps == {late.id}
            owner = update(chat.answer_as_staff("Hello")).business_message
            assert owner.from_user.id != owner.chat.id
            with pytest.raises(exceptions.TelegramForbiddenError):
                await bot.send_message(chat.id, "without the connection")


async def test_aiogram_reads_what_users_do():
    world = World()
    chat = world.open("telegram", group=True)
    command = update(chat.say("/play 😀 @friend")).message
    assert [e.extract_from(command.text) for e in command.entities] == [
        "/play@driplet_bot",
        "@friend",
    ]
    assert update(chat.say("hi")).message.text == "@driplet_bot hi"
    await world.send(chat)
    reply = update(chat.say("hi", sender="B", mention=False, reply_to=chat.messages[0].id)).message
    assert reply.reply_to_message.from_user.is_bot
    assert (reply.text, reply.entities) == ("hi", None)
    assert reply.from_user.id != command.from_user.id
    assert update(chat.send_voice()).message.voice.duration == 2


@pytest.mark.parametrize(
    ("text", "options", "error"),
    [
        ("😀", {"entities": [entity("bold", 0, 3)]}, "ends after the end of the text"),
        ("😀", {"entities": [entity("bold", 1, 1)]}, "middle of a UTF-16 symbol"),
        ("a", {"entities": [entity("text_link", 0, 1, url="#top")]}, "URL '#top' is invalid"),
        ("a", {"entities": [entity("heading", 0, 1)]}, "can't parse"),
        ("List<int>", {"parse_mode": "HTML"}, 'Unsupported start tag "int"'),
        ("<b>a", {"parse_mode": "HTML"}, "can't parse entities"),
        ("<b><i>a</b></i>", {"parse_mode": "HTML"}, "can't parse entities"),
        ("End.", {"parse_mode": "MarkdownV2"}, "Character '.' is reserved"),
        ("*half", {"parse_mode": "MarkdownV2"}, "Can't find end of Bold"),
        ("```py\nhalf", {"parse_mode": "MarkdownV2"}, "can't parse entities"),
        ("a", {"message_thread_id": 9}, "message thread not found"),
        ("a", {"reply_parameters": {"message_id": 9}}, "message to be replied not found"),
        (5, {}, "can't parse text"),
    ],
)
async def test_bad_messages_get_telegrams_error(text, options, error):
    world = World()
    response = await world.send(world.open("telegram"), text, **options)
    assert response.status_code == 400
    assert error in response.json()["description"]


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        ('😀 <b>a&lt;</b> <a href="https://x.org/">b</a>\n<blockquote>c</blockquote>\n'
         '<pre><code class="language-py">d.</code></pre>', "HTML"),
        ("😀 *a<* [b](https://x.org/)\n>c\n```py\nd.```", "MarkdownV2"),
    ],
)  # fmt: skip
async def test_parse_modes_become_entities(text, mode):
    world = World()
    chat = world.open("telegram")
    await world.send(chat, text, parse_mode=mode, entities=[entity("italic", 0, 2)])
    assert chat.messages[0].text == "😀 a< b\nc\nd."
    assert chat.messages[0].entities == [
        entity("bold", 3, 2),
        entity("text_link", 6, 1, url="https://x.org/"),
        entity("blockquote", 8, 1),
        entity("pre", 10, 2, language="py"),
    ]


async def test_rich_markdown_is_laid_out_and_limited():
    world = World()
    chat = world.open("telegram")
    source = "# T\n\n**a** *b*\nc\n\n3. d\n   - e\n4. f\n\n"
    source += "| g | h |\n|-|-|\n| i | j |\n\n```\nk\n l\n```"
    await world.telegram("sendRichMessage", chat_id=chat.id, rich_message={"markdown": source})
    assert chat.messages[0].shown == "T\n\na b c\n\n3. d\n  • e\n4. f\n\ng | h\ni | j\n\nk\n l"
    assert styled(chat.messages[0])[:3] == [("T", "heading"), ("a", "bold"), ("b", "italic")]
    many = {"markdown": "- a\n" * 501}
    response = await world.telegram("sendRichMessage", chat_id=chat.id, rich_message=many)
    assert "BLOCKS_TOO_MANY" in response.text


async def test_text_is_normalised_before_edits_are_compared():
    world = World()
    chat = world.open("telegram")
    await world.send(chat, "\n a\r\tb ", entities=[entity("bold", 5, 2)])
    (message,) = chat.messages
    assert (message.text, styled(message)) == ("a b", [("b", "bold")])
    edit = {"chat_id": chat.id, "message_id": message.id, "entities": message.entities}
    assert "not modified" in (await world.telegram("editMessageText", text="a b\n", **edit)).text
    chat.delete(message.id)
    assert "to edit not found" in (await world.telegram("editMessageText", text="a c", **edit)).text


async def test_entities_past_a_hundred_are_dropped():
    world = World()
    chat = world.open("telegram")
    await world.send(chat, "a " * 101, entities=[entity("bold", 2 * n, 1) for n in range(101)])
    assert len(chat.messages[0].entities) == 100


async def test_drafts_and_typing_lapse_or_yield_to_a_message():
    world = World()
    chat = world.open("telegram")

    async def preview():
        await world.telegram("sendMessageDraft", chat_id=chat.id, draft_id=1, text="dr")
        await world.telegram("sendChatAction", chat_id=chat.id, action="typing")

    await preview()
    seen = []
    for wait in (4.5, 0.5, 24.5, 0.5):
        world.now += wait
        seen.append((chat.typing, chat.draft is not None))
    assert seen == [(True, True), (False, True), (False, True), (False, False)]
    await preview()
    await world.send(chat)
    assert (chat.typing, chat.draft) == (False, None)


@pytest.mark.parametrize("keep", [False, True])
async def test_stopping_a_draft(keep):
    world = World()
    chat = world.open("telegram")
    draft = {"draft_id": 5, "text": "a", "can_stop": True, "keep_on_stop": keep}
    await world.telegram("sendMessageDraft", chat_id=chat.id, **draft)
    assert update(chat.press_stop()).stopped_message_generation.draft_id == 5
    assert (chat.draft is not None, chat.can_stop) == (keep, False)
    group = world.open("telegram", group=True)
    assert (
        "PEER_INVALID" in (await world.telegram("sendMessageDraft", chat_id=group.id, **draft)).text
    )


@pytest.mark.parametrize(("every", "passing"), [(0, 20), (0.4, 40), (0.75, 90)])
async def test_drafts_and_typing_share_a_budget(every, passing):
    world = World()
    chat = world.open("telegram")

    def preview(number):
        method = "sendChatAction" if number % 2 else "sendMessageDraft"
        return world.telegram(method, chat_id=chat.id, draft_id=1, text="a", action="typing")

    assert await world.accepted(chat, 90, every, preview) == passing


@pytest.mark.parametrize(
    ("group", "every", "passing"),
    [(False, 0, 3), (False, 1, 45), (True, 0, 5), (True, 1, 20), (True, 3, 45)],
)
async def test_topics_share_their_chats_message_budget(group, every, passing):
    world = World()
    topics = [first := world.open("telegram", group=group, topic=1), first.open_topic()]

    def send(number):
        return world.send(first, message_thread_id=topics[number % 2].topic)

    assert await world.accepted(first, 45, every, send) == passing
    assert len(topics[1].messages) == passing // 2


@pytest.mark.parametrize(("switch", "passing"), [(False, 2), (True, 1)])
async def test_long_group_messages_can_be_heavy(switch, passing):
    world = World(ordinary_messages_can_be_heavy=switch)
    chat = world.open("telegram", group=True)
    assert await world.accepted(chat, 2, call=lambda _: world.send(chat, "a" * 2110)) == passing


@pytest.mark.parametrize(("switch", "passing"), [(False, 20), (True, 19)])
async def test_typing_can_count_toward_a_groups_minute(switch, passing):
    world = World(typing_counts_in_groups=switch)
    chat = world.open("telegram", group=True)
    await world.telegram("sendChatAction", chat_id=chat.id, action="typing")
    assert await world.accepted(chat, 30, every=1) == passing


async def test_refused_features_leave_plain_messages_alone():
    world = World()
    chat = world.open("telegram")
    for fault in (RefuseRich(), RefuseDrafts(), RefuseMarkup()):
        chat.sim.inject(fault, times=None)
    await world.telegram("sendRichMessage", chat_id=chat.id, rich_message={"markdown": "a"})
    await world.telegram("sendMessageDraft", chat_id=chat.id, draft_id=1, text="a")
    await world.send(chat, "a", entities=[entity("bold", 0, 1)])
    await world.send(chat, "a")
    assert [call.status for call in chat.calls] == [404, 400, 400, 200]


@pytest.mark.looptime
async def test_long_polling_waits_for_an_allowed_update():
    world = World()
    chat = world.open("telegram")
    await world.send(chat, reply_markup=STOP)
    poll = asyncio.create_task(world.telegram("getUpdates", timeout=3, allowed_updates=["message"]))
    await asyncio.sleep(1)
    chat.sim.queue(chat.tap("Stop"))
    chat.sim.queue(said := chat.say("hi"))
    assert (await poll).json()["result"] == [json.loads(said.body)]
    confirmed = await world.telegram("getUpdates", offset=update(said).update_id + 1, timeout=1)
    assert confirmed.json()["result"] == []


async def test_a_half_written_html_section_is_shown_as_text():
    world = World()
    chat = world.open("telegram")
    await world.telegram("sendRichMessage", chat_id=chat.id, rich_message={"html": "a <![ b"})
    assert chat.messages[0].shown == "a <![ b"
