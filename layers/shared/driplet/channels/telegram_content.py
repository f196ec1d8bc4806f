"""What a Telegram message shows: its words, its files, and all the rest put into words."""

from collections.abc import Callable, Iterator

from driplet.channels.inbound import Json, attachment, link, place
from driplet.chat.attachment import Attachment, AttachmentKind
from driplet.chat.wording import lines, note

# An animation repeats itself as a document, and a live photo as a photo, so the first one counts.
_FILES: dict[str, AttachmentKind | None] = {
    "animation": "video",
    "voice": "voice",
    "voice_note": "voice",
    "audio": "audio",
    "video": "video",
    "video_note": "video",
    "document": None,
}
# A bot is told of these, but cannot look into them.
UNREADABLE = ("paid_media", "story", "passport_data", "rich_message", "live_photo", "widget")
# Telegram allows 16 levels of blocks, each of which is a few levels of JSON.
_MAX_DEPTH = 80


def name_of(author: Json) -> str:
    return " ".join(filter(None, (author[p].text for p in ("first_name", "last_name", "title"))))


def forwarded_from(item: Json) -> str:
    if not (origin := item["forward_origin"]):
        return ""
    author = origin["sender_user"] or origin["sender_chat"] or origin["chat"]
    return name_of(author) or origin["sender_user_name"].text or "someone"


def text_of(item: Json) -> str:
    return item["text"].text or item["caption"].text or _blocks(item["rich_message"]["blocks"], 0)


def entities_of(item: Json) -> Iterator[tuple[Json, int, int]]:
    """Each with its start and end in the bytes of the text as UTF-16."""
    for entity in item["entities"] or item["caption_entities"]:
        start = 2 * (entity["offset"].integer or 0)
        yield entity, start, start + 2 * (entity["length"].integer or 0)


def attachments_of(item: Json, depth: int = 0) -> Iterator[Attachment]:
    sizes = item["photo"] or item["live_photo"]["photo"]
    if sizes.first["file_id"].id:
        largest_first = sorted(sizes, key=lambda size: -size["width"].number)
        yield attachment("photo", "image/jpeg", "", *(s["file_id"].id for s in largest_first))
    elif key := next((key for key in _FILES if item[key]["file_id"].id), None):
        file = item[key]
        media_type, name = file["mime_type"].text, file["file_name"].text
        yield attachment(_FILES[key], media_type, name, file["file_id"].id)
    if depth < _MAX_DEPTH:
        for block in (*item["rich_message"]["blocks"], *item["blocks"], *item["items"]):
            yield from attachments_of(block, depth + 1)


def details_of(item: Json) -> str:
    units = text_of(item).encode("utf-16-le")
    links = (
        note("link", link(units[start:end].decode("utf-16-le", "replace"), entity["url"].text))
        for entity, start, end in entities_of(item)
        if entity["url"].text
    )
    # A venue repeats itself as a location.
    shown = next((describe(item[key]) for key, describe in _DETAILS.items() if item[key]), "")
    return lines([shown, *links])


def _contact(contact: Json) -> str:
    return note("contact", name_of(contact), contact["phone_number"].text)


def _checklist(checklist: Json) -> str:
    tasks = (
        task["text"].text + " (done)" * bool(task["completion_date"]) for task in checklist["tasks"]
    )
    return note(f"checklist {checklist['title'].text}", *tasks)


def _payment(payment: Json) -> str:
    amount = f"{payment['total_amount'].id} in the smallest unit of {payment['currency'].text}"
    return note("payment made", amount)


_DETAILS: dict[str, Callable[[Json], str]] = {
    "venue": lambda it: place(it["location"], it["title"].text, it["address"].text),
    "location": place,
    "contact": _contact,
    "sticker": lambda it: note("sticker", it["emoji"].text),
    "dice": lambda it: note("dice", it["emoji"].text, it["value"].id),
    "poll": lambda it: note(
        f"poll {it['question'].text}", *(o["text"].text for o in it["options"])
    ),
    "checklist": _checklist,
    "game": lambda it: note("game", it["title"].text, it["description"].text),
    "invoice": lambda it: note("invoice", it["title"].text, it["description"].text),
    "successful_payment": _payment,
    "giveaway": lambda it: note("giveaway", it["prize_description"].text),
    "giveaway_winners": lambda it: note("giveaway winners", *map(name_of, it["winners"])),
    "web_app_data": lambda it: note(f"form {it['button_text'].text}", it["data"].text),
    "users_shared": lambda it: note(
        "shared users", *(name_of(user) or user["user_id"].id for user in it["users"])
    ),
    "chat_shared": lambda it: note("shared chat", it["title"].text or it["chat_id"].id),
}


def _blocks(blocks: Json, depth: int) -> str:
    return lines(_block(block, depth + 1) for block in blocks) if depth < _MAX_DEPTH else ""


def _block(block: Json, depth: int) -> str:
    rows = (" | ".join(_inline(cell, depth) for cell in row) for row in block["cells"])
    box = ("[x] " if block["is_checked"] else "[ ] ") if block["has_checkbox"] else ""
    label = f"{block['label'].text} {box}".lstrip()
    return lines(
        [
            _inline(block["summary"], depth),
            _inline(block, depth),
            label + _blocks(block["blocks"], depth),
            _blocks(block["items"], depth),
            _blocks(block["buttons"], depth),
            *rows,
            place(block["location"]) if block["location"] else "",
            _inline(block["caption"], depth),
            _inline(block["credit"], depth),
        ]
    )


def _inline(text: Json, depth: int) -> str:
    """Rich text is a string, a list of rich texts, or an object around one."""
    if text.text or not text or depth >= _MAX_DEPTH:
        return text.text
    if not text.keys:
        return "".join(_inline(part, depth + 1) for part in text)
    inner = text["text"] or text["expression"] or text["alternative_text"] or text["button"]
    return link(_inline(inner, depth + 1), text["url"].text)
