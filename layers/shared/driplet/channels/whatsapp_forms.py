"""The form that a message takes on WhatsApp: text, buttons, a list, a picture or a document."""

from collections.abc import Iterator, Sequence
from typing import Any

from driplet.channels.calls import merged, utf16_length
from driplet.chat.buttons import Button
from driplet.chat.errors import Refused
from driplet.chat.file import File, FileLimit
from driplet.chat.target import Outgoing

_OFFICE = "application/vnd.openxmlformats-officedocument"
# What an upload may be declared as.
_PHOTOS = FileLimit(5 * 10**6, ("image/jpeg", "image/png"))
_RECORDINGS = FileLimit(
    16 * 10**6, ("audio/aac", "audio/mp4", "audio/mpeg", "audio/ogg", "video/mp4")
)
_DOCUMENTS = FileLimit(
    100 * 10**6,
    (
        *("application/pdf", "application/msword"),
        *("application/vnd.ms-excel", "application/vnd.ms-powerpoint"),
        f"{_OFFICE}.wordprocessingml.document",
        f"{_OFFICE}.presentationml.presentation",
        f"{_OFFICE}.spreadsheetml.sheet",
    ),
)
# Declared as plain text, these arrive as documents under their own names.
_AS_PLAIN_TEXT = FileLimit(
    100 * 10**6,
    (
        *("text/plain", "text/csv", "text/markdown", "text/html", "text/xml", "application/json"),
        *("image/jpeg", "image/png", "image/gif", "image/webp", "image/svg+xml"),
    ),
)
FILE_LIMITS = (_DOCUMENTS, _AS_PLAIN_TEXT, _RECORDINGS)

MAX_ROWS, MAX_ROW_TITLE = 10, 24
_MAX_BUTTONS, _MAX_BUTTON_TITLE = 3, 20
# Of a caption, and of the text above anything but a list.
_MAX_SHORT_TEXT = 1024


def file_forms(file: File) -> Iterator[tuple[str, str]]:
    """The message type and the upload's media type of each way to send it, best first."""
    if _within(file, _PHOTOS) and _is_rgb(file.data):
        yield "image", file.media_type
    if any(_within(file, limit) for limit in (_PHOTOS, _RECORDINGS, _DOCUMENTS)):
        yield "document", file.media_type
    if file.media_type in _AS_PLAIN_TEXT.media_types:
        yield "document", "text/plain"


def _within(file: File, limit: FileLimit) -> bool:
    return file.media_type in limit.media_types and len(file.data) <= limit.max_bytes


def _is_rgb(data: bytes) -> bool:
    """WhatsApp accepts any other picture as an image, and only later reports that it failed."""
    if data.startswith(b"\x89PNG"):
        return data[24:26] in (b"\x08\x02", b"\x08\x06")  # 8 bits each of RGB or RGBA
    at = 2
    while len(segment := data[at : at + 10]) == 10 and segment[0] == 0xFF:
        if segment[1] in (0xC0, 0xC1, 0xC2):  # A JPEG's frame header
            return (segment[4], segment[9]) == (8, 3)
        at += 2 + int.from_bytes(segment[2:4])
    return False


def text_fields(message: Outgoing) -> dict[str, Any]:
    """The message's type and content, with the author's `send_options`."""
    options, text = message.options, message.text
    kind = options.get("type", "interactive" if message.buttons else "text")
    if kind == "text" and not message.buttons:
        content = {"type": "text", "text": {"body": text}}
        return merged({"text": {"preview_url": False}}, options, content)
    if message.buttons:
        if kind not in ("text", "interactive") or "action" in options.get("interactive", ()):
            raise Refused("a WhatsApp message cannot have both buttons and a type of your own")
        content = {"type": "interactive", "interactive": _choice(text, message.buttons)}
        return merged(options, content, {"text": None})
    if kind not in ("interactive", "image", "video", "document"):
        raise Refused("the type in send_options has no place for the reply's text")
    is_list = options.get("interactive", {}).get("type") == "list"
    if utf16_length(text) > _MAX_SHORT_TEXT and not is_list:
        raise Refused(f"WhatsApp's type {kind} takes {_MAX_SHORT_TEXT} characters; set max_length")
    words = {"body": {"text": text}} if kind == "interactive" else {"caption": text}
    return merged(options, {kind: words})


def _choice(text: str, buttons: Sequence[Button]) -> dict[str, Any]:
    """Reply buttons take one tap and a list takes two, so a list is for what they cannot hold."""
    rows, labels = [{"id": b.id, "title": b.label} for b in buttons], [b.label for b in buttons]
    if (
        len(set(labels)) == len(labels) <= _MAX_BUTTONS
        and max(map(utf16_length, labels)) <= _MAX_BUTTON_TITLE
        and utf16_length(text) <= _MAX_SHORT_TEXT
    ):
        replies = [{"type": "reply", "reply": row} for row in rows]
        return {"type": "button", "body": {"text": text}, "action": {"buttons": replies}}
    # The button that opens the list previews it, which needs no word in the user's language.
    opener = " / ".join(labels)
    while utf16_length(opener) > _MAX_BUTTON_TITLE:
        opener = opener[:-2].rstrip(" /") + "…"
    action = {"button": opener, "sections": [{"rows": rows}]}
    return {"type": "list", "body": {"text": text}, "action": action}
