import pytest
from aiogram import methods

from driplet.chat.attachment import AttachmentUnreadable
from driplet.chat.errors import (
    MarkupRefused,
    MessageGone,
    RateLimited,
    Refused,
    RefusedByUser,
    SendError,
    Unavailable,
)
from driplet.chat.incoming import StopPress
from driplet.chat.target import Outgoing
from tests.channels.rig import JPEG, Rig, telegram_update

GROUP = {"id": -9, "type": "supergroup"}
BOLD = {"type": "bold", "offset": 0, "length": 2}


@pytest.fixture
def rig():
    return Rig("telegram")


def in_group(text="/go", **fields):
    return telegram_update(text, chat=GROUP, **fields)


def mention(offset, length=9):
    return {"entities": [{"type": "mention", "offset": offset, "length": length}]}


def refuse(rig, code, description, **parameters):
    body = {"ok": False, "error_code": code, "description": description, "parameters": parameters}
    rig.answer(code, body)


def test_only_the_webhook_secret_passes_and_an_unset_one_passes_nothing(rig):
    header = "x-telegram-bot-api-secret-token"
    assert rig.channel.verify({header: "hook-secret"}, b"")
    assert not Rig("telegram", TELEGRAM_WEBHOOK_SECRET="").channel.verify({header: ""}, b"")


@pytest.mark.parametrize(
    ("update", "text"),
    [
        (in_group("lunch anyone?"), None),
        (in_group("🌲 @DRIP_bot hello", **mention(3)), "🌲 hello"),
        (in_group("@drip_bot2 hello", **mention(0, 10)), None),
        (in_group("mail me@drip_bot"), None),
        (in_group("/go"), "/go"),
        (in_group("/go@drip_bot now"), "/go now"),
        (in_group("/go@other_bot", reply_to_message={"from": {"id": 111}}), None),
        (in_group("why?", reply_to_message={"from": {"id": 111}}), "why?"),
        (in_group("why?", reply_to_message={"from": {"id": 8}}), None),
        (
            in_group("x", reply_to_message={"from": {"id": 111}, "forum_topic_created": {1: 1}}),
            None,
        ),
        (in_group(sender_chat=GROUP, **{"from": {"id": 3, "is_bot": True}}), "/go"),
    ],
)
async def test_a_group_is_answered_only_when_it_calls_the_bot(rig, update, text):
    called = [event.text for event in await rig.events(update) if event.addressed]
    assert called == ([text] if text else [])


async def test_the_username_is_fetched_once_and_only_when_needed(rig):
    for update in (telegram_update("/go@x"), in_group("chat"), in_group("/go")):
        await rig.events(update)
    assert rig.calls == []
    rig.answer(503)
    with pytest.raises(Unavailable):
        await rig.events(in_group("/go@drip_bot"))
    for _ in range(2):
        assert (await rig.message(in_group("@drip_bot /stop", **mention(0)))).command == "stop"
    assert rig.calls == ["POST getMe"] * 2


@pytest.mark.parametrize(
    "update",
    [
        telegram_update(key="edited_message"),
        telegram_update(key="message_reaction"),
        telegram_update(None, pinned_message={"text": "x"}),
        telegram_update(**{"from": {"id": 3, "is_bot": True}}),
    ],
)
async def test_edits_notices_and_bots_are_no_event(rig, update):
    assert await rig.events(update) == []


@pytest.mark.parametrize(
    ("thread", "is_topic", "sent"), [(88, True, 88), (88, False, None), (1, True, None)]
)
async def test_only_a_real_topic_is_passed_back(rig, thread, is_topic, sent):
    message = await rig.message(in_group(message_thread_id=thread, is_topic_message=is_topic))
    await rig.channel.target(message.address).send(Outgoing("x"))
    assert rig.body.get("message_thread_id") == sent
    assert message.conversation == ("telegram:-9:88" if sent else "telegram:-9")
    assert message.chat == "telegram:-9"


@pytest.mark.parametrize("draft_id", [7, "7"])
async def test_a_stop_press_names_its_conversation_and_stream(rig, draft_id):
    asked = await rig.message(telegram_update(message_thread_id=4, is_topic_message=True))
    stop = {"chat": {"id": 42}, "message_thread_id": 4, "draft_id": draft_id}
    update = {"update_id": 2, "stopped_message_generation": stop}
    assert await rig.events(update) == [StopPress(asked.conversation, 7)]


async def test_a_business_chat_is_edited_and_apart_from_the_bots_own_chat(rig):
    message = await rig.message(telegram_update(key="business_message", business_connection_id="b"))
    assert message.conversation != (await rig.message(telegram_update())).conversation
    assert rig.channel.target(message.address).capabilities.streaming == "edit"


@pytest.mark.parametrize("business", [{}, {"business_connection_id": "b"}])
@pytest.mark.parametrize(
    "message",
    [
        Outgoing("hi", "telegram", (BOLD,)),
        Outgoing("hi", "telegram_rich", rich={"html": "<b>hi</b>"}),
    ],
)
async def test_aiogram_knows_every_method_and_field_that_we_send(rig, message, business):
    topic = {"message_thread_id": 4, "is_topic_message": True}
    target = await rig.target(telegram_update(**topic, **business))
    await target.typing()
    if not business:
        await target.draft(message)
    sent = await target.send(message)
    await target.edit(sent, message)
    await target.delete(sent)
    assert len(rig.requests) == (4 if business else 5)
    for request in rig.requests:
        name = request.url.path.rpartition("/")[2]
        call = getattr(methods, name[0].upper() + name[1:]).model_validate_json(request.content)
        assert not call.model_extra
        assert getattr(call, "business_connection_id", None) == ("b" if business else None)


async def test_a_draft_carries_the_stream_and_its_stop_button(rig):
    target = await rig.target(telegram_update())
    await target.draft(Outgoing("a", stream_id=9, can_stop=True, keep_on_stop=False))
    expected = {"chat_id": 42, "draft_id": 9, "text": "a", "can_stop": True, "keep_on_stop": False}
    assert rig.body == expected


async def test_link_previews_stay_off_and_a_keyboard_outlives_edits(rig):
    target = await rig.target(in_group())
    options = {"reply_markup": {"inline_keyboard": []}, "reply_parameters": {"message_id": 5}}
    sent = await target.send(Outgoing("a", options=options))
    assert rig.body["reply_parameters"] == {"message_id": 5, "allow_sending_without_reply": True}
    assert rig.body["link_preview_options"] == {"is_disabled": True}
    await target.edit(sent, Outgoing("ab", sent_with=options))
    assert rig.body["link_preview_options"] == {"is_disabled": True}
    assert rig.body["reply_markup"] == {"inline_keyboard": []}
    assert "reply_parameters" not in rig.body


async def test_rich_messages_are_opt_in_and_fall_back_to_ordinary_ones(rig):
    ordinary = (await rig.target(in_group())).capabilities
    rich = (await Rig("telegram", TELEGRAM_RICH_MESSAGES="True").target(in_group())).capabilities
    assert (ordinary.format, rich.format, rich.fallback) == ("telegram", "telegram_rich", ordinary)
    assert [(w.calls, w.seconds) for w in rich.limits if w.min_added] == [(1, 5), (5, 60)]


@pytest.mark.parametrize(
    ("code", "description", "kind"),
    [
        (429, "Too Many Requests: retry after 30", RateLimited),
        (401, "Unauthorized", Unavailable),
        (404, "Not Found", Unavailable),
        (404, "Not Found: method not found", MarkupRefused),
        (403, "Forbidden: bot was blocked by the user", RefusedByUser),
        (400, "Bad Request: chat not found", Refused),
        (400, "Bad Request: TOPIC_CLOSED", RefusedByUser),
        (400, "Bad Request: TEXTDRAFT_PEER_INVALID", Refused),
        (400, "Bad Request: message to edit not found", MessageGone),
        (400, "Bad Request: entity URL 'http://private/chat_x' is invalid", MarkupRefused),
        (400, "Bad Request: entity URL 'private message is not modified' is bad", MarkupRefused),
        (400, "Bad Request: something new about private text", MarkupRefused),
    ],
)
async def test_errors_are_sorted_and_repeat_no_message_text(rig, code, description, kind):
    target = await rig.target(in_group())
    refuse(rig, code, description, retry_after=30)
    with pytest.raises(SendError) as caught:
        await target.edit("70", Outgoing("x"))
    assert type(caught.value) is kind
    assert "private" not in str(caught.value)
    assert getattr(caught.value, "retry_after", 30) == 30
    assert not getattr(caught.value, "maybe_sent", False)


async def test_an_unchanged_edit_and_a_second_delete_succeed(rig):
    target = await rig.target(in_group())
    refuse(rig, 400, "Bad Request: message is not modified: specified new message content")
    refuse(rig, 400, "Bad Request: message to delete not found")
    await target.edit("70", Outgoing("x"))
    await target.delete("70")
    assert rig.calls == ["POST editMessageText", "POST deleteMessage"]


async def test_a_migrated_group_is_followed_and_old_ids_never_reach_the_new_one(rig):
    target = await rig.target(in_group())
    for _ in range(2):
        refuse(rig, 400, "Bad Request: group chat was upgraded", migrate_to_chat_id=-100)
        sent = await target.send(Outgoing("x", options={"reply_parameters": {"message_id": 5}}))
        assert rig.body["chat_id"] == -100
        assert "reply_parameters" not in rig.body
        target = await rig.target(in_group())  # As after a worker's crash.
    await target.edit(sent, Outgoing("y"))
    assert (rig.body["chat_id"], rig.body["message_id"]) == (-100, 70)
    refuse(rig, 400, "Bad Request: group chat was upgraded", migrate_to_chat_id=-100)
    with pytest.raises(MessageGone):
        await target.edit("70", Outgoing("y"))
    assert rig.body["chat_id"] == -9


async def test_a_set_up_call_says_why_it_was_refused(rig):
    refuse(rig, 409, "Conflict: can't use getUpdates method while webhook is active")
    with pytest.raises(Refused, match="webhook is active"):
        await rig.channel.call("getUpdates")


async def test_a_photo_has_its_sizes_largest_first_and_one_too_large_is_not_fetched(rig):
    sizes = [{"file_id": f"w{width}", "width": width} for width in (90, 320, 1280)]
    message = await rig.message(telegram_update(None, photo=sizes, caption="look"))
    assert (message.kind, message.text, message.photos) == ("photo", "look", ("w1280 w320 w90",))
    rig.answer(200, {"ok": True, "result": {"file_size": 101, "file_path": "p/large"}})
    with pytest.raises(AttachmentUnreadable):
        await rig.channel.download("w1280", 100)
    rig.answer(200, {"ok": True, "result": {"file_size": 100, "file_path": "p/mid?dle"}})
    rig.answer(200, content=JPEG)
    assert await rig.channel.download("w320", 100) == JPEG
    assert rig.calls == ["POST getFile", "POST getFile", "GET mid%3Fdle"]


async def test_a_download_stops_at_the_cap_whatever_size_was_claimed(rig):
    served = []

    async def endless():
        while True:
            served.append(JPEG)
            yield JPEG

    rig.answer(200, {"ok": True, "result": {"file_path": "p"}})
    rig.answer(200, content=endless())
    with pytest.raises(AttachmentUnreadable, match="larger than 250"):
        await rig.channel.download("f", 250)
    assert len(served) == 3
