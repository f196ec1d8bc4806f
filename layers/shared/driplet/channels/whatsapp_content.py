"""What a WhatsApp message shows: its words, its file, and all the rest put into words."""

import json
from collections.abc import Callable
from dataclasses import replace

from driplet.channels.calls import read_json
from driplet.channels.inbound import Json, attachment, encodable, place, with_content
from driplet.chat.attachment import AttachmentKind
from driplet.chat.incoming import Message
from driplet.chat.wording import lines, note

_FILES: dict[str, AttachmentKind | None] = {
    "image": "photo",
    "audio": "audio",
    "video": "video",
    "document": None,
}
# These ask for no answer. On most numbers they come as the type of an "unsupported" message.
_NO_ANSWER = ("reaction", "edit", "revoke", "system", "pin", "keep_in_chat", "poll_update")
# Often a person's first message to a number that is also in the Business app.
_CONTENT_UNAVAILABLE = 131060
# An album has no id. It comes as a message for each picture, and may bring an "unsupported" one.
_IN_ALBUMS = ("image", "video", "document", "unsupported")


def with_content_of(item: Json, message: Message) -> Message | None:
    """None if it asks for no answer."""
    kind, context = item["type"].text, item["context"]
    content = item[kind]
    if not kind or kind in _NO_ANSWER or item["unsupported"]["type"].text in _NO_ANSWER:
        return None
    if content["call_permission_reply"]:
        return None
    if item["errors"].first["code"].integer == _CONTENT_UNAVAILABLE:
        return replace(message, kind="withheld")
    choice = content["button_reply"] or content["list_reply"]
    text = (content["body"] or content["caption"] or content["text"] or choice["title"]).text
    if kind == "request_welcome":  # The user has opened the chat for the first time.
        text = "/start"
    files = []
    if kind in _FILES and content["id"].id:
        about = content["mime_type"].text, content["filename"].text, content["id"].id
        files.append(attachment("voice" if content["voice"] else _FILES[kind], *about))
    ad, product = item["referral"], context["referred_product"]["product_retailer_id"].text
    details = [
        note("came from an ad", ad["headline"].text, ad["body"].text, ad["source_url"].text)
        if ad
        else "",
        note("about the product", product) if product else "",
        _DETAILS[kind](content) if kind in _DETAILS else "",
    ]
    is_forward = context["forwarded"] or context["frequently_forwarded"]
    message = replace(
        message,
        text=text,
        quoted_id="" if product else context["id"].id,
        forwarded_from="someone" if is_forward else "",
        album="media" if kind in _IN_ALBUMS else "",
    )
    message = with_content(message, files, lines(details))
    if kind in ("unsupported", "unknown"):  # Even beside an ad.
        return replace(message, kind="unreadable")
    return None if kind == "text" and message.kind == "unreadable" else message


def _contact(contact: Json) -> str:
    ways = (("phones", "phone"), ("emails", "email"), ("urls", "url"))
    addresses = (
        " ".join(address[part].text for part in ("street", "city", "state", "zip", "country"))
        for address in contact["addresses"]
    )
    return note(
        "contact",
        contact["name"]["formatted_name"].text,
        contact["org"]["company"].text,
        *(each[key].text for many, key in ways for each in contact[many]),
        *addresses,
    )


def _order(order: Json) -> str:
    items = (
        f"{item['quantity'].id} x {item['product_retailer_id'].text}"
        f" at {item['item_price'].number:.15g} {item['currency'].text}"
        for item in order["product_items"]
    )
    return note("order", *items)


def _interactive(content: Json) -> str:
    if description := content["list_reply"]["description"].text:
        return note("chosen from a list", description)
    if not content["nfm_reply"]:
        return ""
    form = read_json(content["nfm_reply"]["response_json"].text)
    answers = {key: form[key].value for key in form.keys if key != "flow_token"}
    return note("form answers", encodable(json.dumps(answers, ensure_ascii=False)))


_DETAILS: dict[str, Callable[[Json], str]] = {
    "location": lambda it: place(it, it["name"].text, it["address"].text, it["url"].text),
    "contacts": lambda contacts: lines(map(_contact, contacts)),
    "order": _order,
    "sticker": lambda sticker: note("sticker"),
    "interactive": _interactive,
}
