"""How Telegram reads a message: its text, keyboard, photo or document."""

from dataclasses import replace
from typing import Any

from .chat import Call
from .core import Simulator
from .pictures import read_picture
from .records import Attachment, Choice, Json, Message
from .telegram_text import bad_request, failure, read_rich, read_text

_ACTIONS = {"callback_data", "url", "web_app", "login_url", "copy_text", "pay", "disabled"}
_ACTIONS |= {"switch_inline_query", "switch_inline_query_current_chat", "callback_game"}


def read_message(sim: Simulator, call: Call, *, blank: bool = False) -> Message:
    payload, method = call.payload, call.method.lower()
    if method in ("sendphoto", "senddocument"):
        file = _read_file(payload, method.removeprefix("send"))
        caption = read_text(sim.need(payload, "caption", str, ""), "", [])
        if len(caption.text) > 1024:
            raise bad_request("message caption is too long")
        return with_buttons(sim, call, replace(caption, attachments=[file]))
    if "rich" in method or (method == "editmessagetext" and "rich_message" in payload):
        call.rich = call.formatted = True
        return with_buttons(sim, call, read_rich(sim.need(payload, "rich_message", dict)))
    text, mode = sim.need(payload, "text", str, ""), sim.need(payload, "parse_mode", str, "")
    entities = sim.need(payload, "entities", list, [])
    call.formatted = bool(mode or entities)
    message = read_text(text, mode, entities)
    if not message.text and not blank:
        raise bad_request("text must be non-empty" if text else "message text is empty")
    return with_buttons(sim, call, message)


def with_buttons(sim: Simulator, call: Call, message: Message) -> Message:
    markup = sim.need(call.payload, "reply_markup", dict, {})
    return _with_keyboard(message, markup, editing=call.method.lower().startswith("edit"))


def _with_keyboard(message: Message, markup: Json, *, editing: bool) -> Message:
    if editing and markup.keys() - {"inline_keyboard"}:
        raise bad_request("inline keyboard expected")
    rows = markup.get("inline_keyboard", [])
    if not (isinstance(rows, list) and all(isinstance(row, list) for row in rows)):
        raise bad_request("can't parse reply_markup")
    buttons = [_checked(button) for row in rows for button in row]
    if len(buttons) > 100 or any(len(row) > 8 for row in rows):
        raise bad_request("reply markup is too long")
    choices = [Choice(b["text"], b["callback_data"]) for b in buttons if "callback_data" in b]
    return replace(message, buttons=markup if buttons else None, choices=choices)


def _checked(button: Any) -> Json:
    if not (isinstance(button, dict) and isinstance(button.get("text"), str) and button["text"]):
        raise bad_request("can't parse inline keyboard button")
    if not button.keys() & _ACTIONS:
        raise bad_request("text buttons are unallowed in the inline keyboard")
    if not 1 <= len(str(button.get("callback_data", "none")).encode()) <= 64:
        raise bad_request("BUTTON_DATA_INVALID")
    return button


def _read_file(payload: Json, kind: str) -> Attachment:
    """`kind` is "photo" or "document"."""
    file = payload.get(kind)
    if isinstance(file, str) and file.startswith("attach://"):
        file = payload.get(file.removeprefix("attach://"))
    if not isinstance(file, Attachment):
        raise bad_request(f"there is no {kind} in the request")
    if not file.data:
        raise bad_request("file must be non-empty")
    if len(file.data) > 50 * 2**20:
        raise failure(413, "Request Entity Too Large")
    if kind == "document":
        return file
    if len(file.data) > 10 * 2**20:
        raise bad_request(f"file of size {len(file.data)} bytes is too big for a photo")
    if not (picture := read_picture(file.data)):
        raise bad_request("IMAGE_PROCESS_FAILED")
    short, long = sorted((picture.width, picture.height))
    if short + long > 10_000 or long > 20 * short:
        raise bad_request("PHOTO_INVALID_DIMENSIONS")
    return replace(file, is_picture=True)
