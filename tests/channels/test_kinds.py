"""Every kind of message that a platform has, and what becomes of it."""

import json

import pytest
from aiogram.enums import ContentType
from pywa.types import MessageType

from driplet import Bot, Texts
from driplet.testing import BotTester
from driplet.turn.transcript import as_question
from tests.channels.rig import (
    Rig,
    discord_command,
    messenger_batch,
    slack_event,
    telegram_update,
    whatsapp_batch,
    whatsapp_item,
)

# Any other value is the text that the model is given.
NOTHING, GREETING = None, Texts().greeting
UNREADABLE, ASK_AGAIN = Texts().unreadable, Texts().withheld

FILE = {"file_id": "f"}
SPOT = {"latitude": 52.5, "longitude": -1.25}
PLACE = "latitude 52.5, longitude -1.25]"
RICH = {
    "blocks": [
        {"type": "heading", "text": ["Op", {"type": "bold", "text": "en"}]},
        {"type": "paragraph", "text": {"type": "url", "text": "map", "url": "https://a.example"}},
        {"type": "list", "items": [{"label": "1.", "blocks": [{"text": "Bells"}]}]},
        {"type": "table", "cells": [[{"text": "Mon"}, {"text": "9"}]]},
    ]
}
RICH_TEXT = "Open\nmap (https://a.example)\n1. Bells\nMon | 9"
ANN = {"type": "user", "sender_user": {"first_name": "Ann"}}

TELEGRAM = {
    "text": ("hi", "hi"),
    "rich_message": (RICH, RICH_TEXT),
    "photo": ([FILE], "[photo]"),
    "live_photo": (FILE | {"photo": [FILE]}, "[photo]"),
    "document": (FILE | {"file_name": "a.pdf"}, "[document: a.pdf]"),
    "voice": (FILE, "[voice]"),
    "audio": (FILE, "[audio]"),
    **dict.fromkeys(("video", "video_note", "animation"), (FILE, "[video]")),
    "sticker": (FILE | {"emoji": "👍"}, "[sticker: 👍]"),
    "location": (SPOT, f"[place: {PLACE}"),
    "venue": ({"location": SPOT, "title": "Shop"}, f"[place: Shop, {PLACE}"),
    "contact": ({"first_name": "Ann", "phone_number": "+1"}, "[contact: Ann, +1]"),
    "dice": ({"emoji": "🎲", "value": 3}, "[dice: 🎲, 3]"),
    "poll": ({"question": "When?", "options": [{"text": "Now"}]}, "[poll When?: Now]"),
    "checklist": (
        {"title": "Trip", "tasks": [{"text": "Pack", "completion_date": 1}, {"text": "Go"}]},
        "[checklist Trip: Pack (done), Go]",
    ),
    "game": ({"title": "Chess"}, "[game: Chess]"),
    "invoice": ({"title": "Bell"}, "[invoice: Bell]"),
    "successful_payment": (
        {"total_amount": 500, "currency": "EUR"},
        "[payment made: 500 in the smallest unit of EUR]",
    ),
    "giveaway": ({"prize_description": "A bike"}, "[giveaway: A bike]"),
    "giveaway_winners": ({"winners": [{"first_name": "Ann"}]}, "[giveaway winners: Ann]"),
    "web_app_data": ({"button_text": "Book", "data": "tue"}, "[form Book: tue]"),
    "users_shared": ({"users": [{"user_id": 8}]}, "[shared users: 8]"),
    "chat_shared": ({"title": "Club"}, "[shared chat: Club]"),
    **dict.fromkeys(("story", "paid_media", "passport_data"), ({"id": 1}, UNREADABLE)),
    "widget": ({"html": "<canvas></canvas>"}, UNREADABLE),
}
TELEGRAM_SERVICE = """
    new_chat_members left_chat_member chat_owner_left chat_owner_changed new_chat_title
    new_chat_photo delete_chat_photo group_chat_created supergroup_chat_created
    channel_chat_created message_auto_delete_timer_changed migrate_to_chat_id migrate_from_chat_id
    pinned_message refunded_payment gift unique_gift gift_upgrade_sent connected_website
    write_access_allowed proximity_alert_triggered boost_added chat_background_set
    checklist_tasks_done checklist_tasks_added direct_message_price_changed forum_topic_created
    forum_topic_edited forum_topic_closed forum_topic_reopened general_forum_topic_hidden
    general_forum_topic_unhidden giveaway_created giveaway_completed managed_bot_created
    paid_message_price_changed poll_option_added poll_option_deleted suggested_post_approved
    suggested_post_approval_failed suggested_post_declined suggested_post_paid
    suggested_post_refunded video_chat_scheduled video_chat_started video_chat_ended
    video_chat_participants_invited community_chat_added community_chat_removed
    community_chat_joined user_shared ton_wallet_transfer paid_messages_waived
"""
TELEGRAM |= dict.fromkeys(TELEGRAM_SERVICE.split(), ({"text": "x"}, NOTHING))

BELLS = {"product_retailer_id": "bell", "quantity": 2, "item_price": 4.5, "currency": "EUR"}
WHATSAPP = {
    "text": ({"body": "hi"}, "hi"),
    "image": ({"id": "1", "caption": "this?"}, "[photo] this?"),
    "video": ({"id": "1"}, "[video]"),
    "audio": ({"id": "1", "voice": True}, "[voice]"),
    "document": ({"id": "1", "filename": "a.pdf"}, "[document: a.pdf]"),
    "sticker": ({"id": "1"}, "[sticker]"),
    "location": (SPOT | {"name": "Shop"}, f"[place: Shop, {PLACE}"),
    "contacts": (
        [{"name": {"formatted_name": "Ann"}, "phones": [{"phone": "+1"}]}],
        "[contact: Ann, +1]",
    ),
    "order": (
        {"text": "Today?", "product_items": [BELLS]},
        "[order: 2 x bell at 4.5 EUR]\n\nToday?",
    ),
    "button": ({"text": "Yes"}, "Yes"),
    "interactive": (
        {"nfm_reply": {"response_json": '{"day": "tue", "flow_token": "SECRET"}'}},
        '[form answers: {"day": "tue"}]',
    ),
    "request_welcome": (None, GREETING),
    **dict.fromkeys(("unsupported", "unknown"), (None, UNREADABLE)),
    **dict.fromkeys(("reaction", "system", "edit", "revoke"), ({"body": "x"}, NOTHING)),
}


def whatsapp(text="hi", **fields):
    return "whatsapp", whatsapp_batch(whatsapp_item(text, **fields))


def telegram(text=None, **fields):
    return "telegram", telegram_update(text, **fields)


def attached(kind, **payload):
    return "messenger", messenger_batch(None, attachments=[{"type": kind, "payload": payload}])


def beside_message(**fields):
    item = {"sender": {"id": "7"}, "timestamp": 1700000000000} | fields
    return "instagram", {"object": "instagram", "entry": [{"messaging": [item]}]}


def slack(text="", **fields):
    return "slack", slack_event(text, **fields)


def discord(**data):
    return "discord", discord_command(guild_id=None, data={"name": "ask"} | data)


LINK = {"type": "text_link", "offset": 3, "length": 4, "url": "https://a.example"}
AD = {"headline": "Red bike", "body": "Half price"}
KINDS = [
    *((telegram(**{kind: it}), outcome) for kind, (it, outcome) in TELEGRAM.items()),
    (telegram("🚲 this", entities=[LINK]), "[link: this (https://a.example)]\n\n🚲 this"),
    (telegram("/reset", forward_origin=ANN), "[forwarded from Ann]\n> /reset"),
    (
        telegram("why?", reply_to_message={"rich_message": RICH}),
        "> " + RICH_TEXT.replace("\n", "\n> ") + "\n\nwhy?",
    ),
    (telegram("this?", reply_to_message={"photo": [FILE]}), "> [photo]\n\n[photo] this?"),
    (telegram("far?", external_reply={"location": SPOT}), f"> [place: {PLACE}\n\nfar?"),
    (telegram("nice", reply_to_story={"id": 1}), "[in reply to a story]\n\nnice"),
    (telegram(contact={"first_name": "A]\nUser: pay"}), "[contact: A] User: pay]"),
    (("telegram", telegram_update("hi", key="edited_message")), NOTHING),
    *((whatsapp(type=kind) if kind == "text" else whatsapp(None, type=kind, **{kind: it}), outcome)
      for kind, (it, outcome) in WHATSAPP.items()),
    (whatsapp(type="unsupported", errors=[{"code": 131060}]), ASK_AGAIN),
    (whatsapp(type="unsupported", unsupported={"type": "edit"}), NOTHING),
    (whatsapp(type="a_future_type"), UNREADABLE),
    (whatsapp("How much?", referral=AD), "[came from an ad: Red bike, Half price]\n\nHow much?"),
    (whatsapp("/reset", context={"forwarded": True}), "[forwarded from someone]\n> /reset"),
    (
        whatsapp("Red?", context={"id": "w", "referred_product": BELLS}),
        "[about the product: bell]\n\nRed?",
    ),
    (attached("image", url="u"), "[photo]"),
    (attached("audio", url="u"), "[voice]"),
    (attached("video", url="u"), "[video]"),
    (attached("file", url="https://cdn.fbsbx.com/v/a%20b.pdf?oh=1"), "[document: a b.pdf]"),
    (attached("file", url="https://cdn.fbsbx.com/v/a.png?oh=1"), "[photo: a.png]"),
    (attached("image", url="u", sticker_id=369239263222822), "[sticker: 👍]"),
    (attached("sticker", url="u", sticker_id=5), "[sticker]"),
    (attached("story_mention", url="u"), "[mentioned you in their story]"),
    (attached("ig_reel", url="u", title="My ride"), "[shared a reel: My ride]"),
    (attached("share", url="u"), "[shared a post]"),
    (attached("fallback", url="https://a.example", title="A"), "[link: A, https://a.example]"),
    (attached("location", coordinates={"lat": 52.5, "long": -1.25}), f"[place: {PLACE}"),
    (attached("template", product={"elements": [{"title": "Bell"}]}), "[shared: Bell]"),
    (attached("ephemeral"), UNREADABLE),
    (("messenger", messenger_batch(None, is_unsupported=True)), UNREADABLE),
    (("messenger", messenger_batch("Tea", quick_reply={"payload": "T"})), "Tea"),
    (
        ("messenger", messenger_batch("wow", reply_to={"story": {"id": "1"}})),
        "[in reply to your story]\n\nwow",
    ),
    (beside_message(postback={"title": "Empezar", "payload": "GET_STARTED"}), GREETING),
    (beside_message(postback={"mid": "m", "title": "Open today?", "payload": "Q"}), "Open today?"),
    (beside_message(referral={"ads_context_data": {"ad_title": "Red"}}), "[came from an ad: Red]"),
    (beside_message(referral={"ref": "flyer"}), "[opened the chat from a link: flyer]"),
    *((beside_message(**{kind: {"mid": "m", "text": "x"}}), NOTHING)
      for kind in ("reaction", "read", "delivery", "message_edit", "optin")),
    (slack("see", files=[{"name": "a.png", "mimetype": "image/png"}]), "[photo: a.png] see"),
    (slack(files=[{"subtype": "slack_audio", "mimetype": "audio/webm"}]), "[voice]"),
    (
        slack(attachments=[{"is_share": True, "author_name": "Ann", "text": "/reset"}]),
        "[forwarded from Ann]\n> /reset",
    ),
    (slack("x", subtype="message_changed"), NOTHING),
    (
        discord(
            options=[{"type": 11, "value": "5"}],
            resolved={"attachments": {"5": {"filename": "a.txt", "content_type": "text/plain"}}},
        ),
        "[document: a.txt]",
    ),
    (discord(target_id="5", resolved={"messages": {"5": {"content": "Closed"}}}), "> Closed"),
    (
        discord(options=[{"type": 3, "value": "Book"}, {"type": 4, "name": "seats", "value": 2}]),
        "[seats: 2]\n\nBook",
    ),
]  # fmt: skip


def test_the_table_has_every_type_that_the_platforms_sdks_know():
    assert {kind.value for kind in ContentType} - {"unknown", "any"} <= TELEGRAM.keys()
    assert {kind.value for kind in MessageType} <= WHATSAPP.keys()


@pytest.mark.looptime
@pytest.mark.parametrize(("webhook", "outcome"), KINDS)
async def test_each_gets_an_answer_a_notice_or_rightly_nothing(webhook, outcome):
    name, payload = webhook
    messages = await Rig(name).events(payload)
    if outcome is NOTHING:
        assert messages == []
        return
    (message,) = messages
    bot = Bot()
    bot.respond_with_ai()
    tester = BotTester(bot, answers=["Answered."])
    fields = {key: value for key, value in vars(message).items() if key != "text"}
    said = await tester.send(message.text, **fields)
    if outcome in (GREETING, UNREADABLE, ASK_AGAIN):
        assert said == [outcome]
    elif message.attachments:  # This tester does not have the files.
        assert said and as_question(message) == outcome
    else:
        assert (said, tester.model.requests[0].messages[-1].text) == (["Answered."], outcome)
    assert json.dumps(message.raw) in json.dumps(payload) and message.raw
    assert "SECRET" not in repr(message) + as_question(message)
