"""The body of a Discord message: its text, buttons and file."""

from collections.abc import Sequence
from typing import Any

from driplet.channels.calls import Upload, utf16_length
from driplet.channels.inbound import encodable
from driplet.chat.buttons import Button
from driplet.chat.target import Outgoing

MAX_LENGTH = 2000
EPHEMERAL = 64
NO_PINGS: dict[str, Any] = {"allowed_mentions": {"parse": []}}
STOP_ID = "driplet:stop:"
_SUPPRESS_EMBEDS = 4
_ROW, _BUTTON = 1, 2
_GREY, _RED = 2, 4
_ROW_BUTTONS = 5
# After this, the id of Driplet's own button names the asker whose conversation it belongs to.
OWNER_MARK = "@"


def fits(text: str) -> bool:
    return utf16_length(text) <= MAX_LENGTH


def body_of(message: Outgoing, conversation: str) -> tuple[dict[str, Any], Upload | None]:
    """For a send or an edit. A final text that is too long for it becomes a file."""
    body = {"flags": _SUPPRESS_EMBEDS, "components": [], **message.options, **NO_PINGS}
    _, _, asker = conversation.removeprefix("discord:").partition(":")
    owner = OWNER_MARK + asker if asker else ""
    rows = rows_of([Button(button.id + owner, button.label) for button in message.buttons])
    if message.can_stop and not message.final:
        rows = rows_of([Button(f"{STOP_ID}{message.stream_id}{owner}", "Stop")], _RED)
    body["components"] = [*body["components"], *rows]
    if not message.file and fits(message.text):
        return body | {"content": message.text}, None
    if not message.final:
        return body | {"content": "…"}, None
    upload = upload_of(message, "reply.md")
    return body | {"content": "", "attachments": [{"id": 0, "filename": upload.name}]}, upload


def upload_of(message: Outgoing, name_for_text: str) -> Upload:
    if message.file:
        return Upload.of("files[0]", message.file)
    data = encodable(message.text).encode()
    return Upload("files[0]", name_for_text, data, "text/plain; charset=utf-8")


def rows_of(buttons: Sequence[Button], style: int = _GREY) -> list[dict[str, Any]]:
    keys = [{"type": _BUTTON, "style": style, "label": b.label, "custom_id": b.id} for b in buttons]
    starts = range(0, len(keys), _ROW_BUTTONS)
    return [{"type": _ROW, "components": keys[n : n + _ROW_BUTTONS]} for n in starts]
