"""How what waits in the inbox is stored."""

import json
from contextlib import suppress
from dataclasses import replace

from driplet.chat.attachment import MAX_FILES, Attachment
from driplet.chat.buttons import Button
from driplet.chat.file import FileRef
from driplet.chat.incoming import (
    Address,
    Contact,
    Event,
    FinalText,
    Handover,
    Message,
    Moved,
    Outreach,
    Rewrite,
    Undelivered,
)
from driplet.chat.parts import Extras
from driplet.chat.wording import lines, note
from driplet.store.shapes import fields_of, many, one_of, variant

# Above every platform's own limit. With those below, it keeps an item well within DynamoDB's.
MAX_TEXT_CHARS = 40_000
_MAX_ASIDE_CHARS = 8_000
_MAX_NAME_CHARS = 200
# For `raw` and the text together.
_MAX_JSON_BYTES = 100_000

_ADDRESS = fields_of(Address, "channel conversation chat in_group route unprompted")
CONTACT = fields_of(Contact, "sender locale heard_at", address=_ADDRESS)
BUTTONS = many(fields_of(Button, "id label"))
FILE = fields_of(FileRef, "key name size")
EXTRAS = fields_of(Extras, "buttons template format send_options", files=many(FILE))

EVENT = one_of(
    {
        "message": variant(
            Message,
            "channel id conversation chat sender text sender_name kind command argument in_group"
            " sent_at quoted mergeable route locale details forwarded_from quoted_id in_thread"
            " album addressed room_route button button_message_id raw",
            attachments=many(fields_of(Attachment, "kind media_type name quoted", sources=many())),
        ),
        "undelivered": variant(
            Undelivered, "id message_id cause retry_after by_user surely_ours", address=_ADDRESS
        ),
        "handover": variant(Handover, "id text seconds", address=_ADDRESS),
        "outreach": variant(
            Outreach, "conversation id job data text sender as_staff", extras=EXTRAS
        ),
        "moved": variant(Moved, "id old_conversation", address=_ADDRESS),
        "rewrite": variant(
            Rewrite,
            "id",
            address=_ADDRESS,
            texts=many(
                fields_of(FinalText, "message_id document sent_with verbatim", buttons=BUTTONS)
            ),
            again_after=many(),
        ),
    }
)


def within_limits(event: Event) -> Event:
    if isinstance(event, Handover):
        return replace(event, text=event.text[:MAX_TEXT_CHARS])
    if not isinstance(event, Message):
        return event
    if len(event.text) > MAX_TEXT_CHARS:
        event = replace(event, kind="unreadable", text="", command=None, argument="")
    surplus = len(event.attachments[MAX_FILES:])
    left_out = note(f"{surplus} more files, which you cannot see") if surplus else ""
    return replace(
        event,
        quoted=event.quoted[:_MAX_ASIDE_CHARS],
        details=lines([event.details[:_MAX_ASIDE_CHARS], left_out]),
        sender_name=event.sender_name[:_MAX_NAME_CHARS],
        forwarded_from=event.forwarded_from[:_MAX_NAME_CHARS],
        attachments=event.attachments[:MAX_FILES],
        raw=event.raw if _has_room_for_raw(event) else {},
    )


def _has_room_for_raw(message: Message) -> bool:
    with suppress(RecursionError):
        # Nested deeper than in the item, so that whatever passes here can be packed and read.
        return len(json.dumps([[[[message.raw, message.text]]]])) <= _MAX_JSON_BYTES
    return False
