"""What a Messenger or Instagram event shows: its words, its files, and the rest put into words."""

import mimetypes
from dataclasses import replace
from urllib.parse import unquote

from driplet.channels.inbound import Json, attachment, place, with_content
from driplet.chat.attachment import Attachment, AttachmentKind
from driplet.chat.incoming import Message
from driplet.chat.wording import lines, note

_FILES: dict[str, AttachmentKind | None] = {
    "image": "photo",
    "audio": "voice",
    "video": "video",
    "file": None,
}
# The Like button, in its three sizes.
_THUMBS_UP = ("369239263222822", "369239343222814", "369239383222810")
_SHARES = {
    "story_mention": "mentioned you in their story",
    **dict.fromkeys(("share", "post", "ig_post"), "shared a post"),
    **dict.fromkeys(("reel", "ig_reel"), "shared a reel"),
    **dict.fromkeys(("story", "ig_story"), "shared a story"),
}


def with_content_of(item: Json, message: Message) -> Message | None:
    """None if it asks for no answer."""
    content, postback = item["message"], item["postback"]
    referral = content["referral"] or postback["referral"] or item["referral"]
    text = content["text"].text or _tapped(postback)
    attached = list(content["attachments"])
    if not (text or attached or referral or content["is_unsupported"]):
        return None
    details = [
        _referral(referral) if referral else "",
        note("in reply to your story") if content["reply_to"]["story"] else "",
        *(_detail(each, text) for each in attached),
    ]
    files = [file for each in attached if (file := _file(each))]
    message = replace(message, text=text, quoted_id=content["reply_to"]["mid"].id)
    # Messenger sends a sticker twice, once as an image.
    return with_content(message, files, lines(dict.fromkeys(details)))


def _tapped(postback: Json) -> str:
    """A button's title, unless its payload is a command. Get Started's title is translated."""
    payload, title = postback["payload"].text, postback["title"].text
    if any(word.lower().replace("_", " ") == "get started" for word in (payload, title)):
        return "/start"
    return payload if payload.startswith("/") else title or payload


def _referral(referral: Json) -> str:
    if product := referral["product"]["id"].id:
        return note("about the product", product)
    if referral["ad_id"] or referral["ads_context_data"]:
        return note("came from an ad", referral["ads_context_data"]["ad_title"].text)
    return note("opened the chat from a link", referral["ref"].text)


def _file(attached: Json) -> Attachment | None:
    kind, url = attached["type"].text, attached["payload"]["url"].text
    if kind not in _FILES or attached["payload"]["sticker_id"]:
        return None
    name = unquote(url.partition("?")[0].rpartition("/")[2]) if kind == "file" else ""
    return attachment(_FILES[kind], (name and mimetypes.guess_type(name)[0]) or "", name, url)


def _detail(attached: Json, text: str) -> str:
    kind, payload = attached["type"].text, attached["payload"]
    title, url = ((payload[key] or attached[key]).text for key in ("title", "url"))
    if kind == "like_heart":
        return note("sticker", "❤️")
    if kind == "sticker" or payload["sticker_id"]:
        return note("sticker", "👍" * (payload["sticker_id"].id in _THUMBS_UP))
    if kind in _SHARES:  # Its link is signed, and leads to the media rather than the post.
        return note(_SHARES[kind], title)
    if kind == "fallback":  # Beside text, it is the preview of a link in that text.
        return note("link", title, "" if text else url) if title or (url and not text) else ""
    if kind == "location":
        spot = payload["coordinates"]
        return place(Json({"latitude": spot["lat"].value, "longitude": spot["long"].value}), title)
    if kind == "appointment_booking":
        return note("appointment", payload["status"].text)
    cards = payload["product"]["elements"] or payload["generic"]["elements"]
    return lines(note("shared", card["title"].text, card["subtitle"].text) for card in cards)
