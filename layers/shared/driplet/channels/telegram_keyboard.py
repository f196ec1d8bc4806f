"""Telegram's inline keyboards."""

import json
from collections.abc import Sequence
from typing import Any

from driplet.channels.inbound import Json
from driplet.chat.buttons import ID_PREFIX, Button

# The buttons of a row share a phone's width equally, and a label that does not fit is cut.
_ROW_CHARS = 30
_ROW_BUTTONS = 4


def with_buttons(fields: dict[str, Any], buttons: Sequence[Button]) -> dict[str, Any]:
    """They go under any inline rows of the author's own."""
    if not buttons:
        return fields
    keys = [{"text": button.label, "callback_data": button.id} for button in buttons]
    widest = max(len(button.label) for button in buttons)
    width = max(1, min(_ROW_BUTTONS, _ROW_CHARS // widest))
    rows = [keys[start : start + width] for start in range(0, len(keys), width)]
    own = fields.get("reply_markup", {}).get("inline_keyboard", ())
    return fields | {"reply_markup": {"inline_keyboard": [*own, *rows]}}


def label_of(message: Json, data: str) -> str:
    """Empty if the message has no such button now. A changed app can send any data."""
    keys = (key for row in message["reply_markup"]["inline_keyboard"] for key in row)
    return next((key["text"].text for key in keys if key["callback_data"].text == data), "")


def lasting_rows(message: Json) -> str:
    """The author's own rows, which stay after a tap, as JSON."""
    rows = message["reply_markup"]["inline_keyboard"]
    own = (row for row in rows if not row.first["callback_data"].text.startswith(ID_PREFIX))
    return json.dumps([row.value for row in own])
