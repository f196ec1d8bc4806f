"""Reads a Discord command: a slash command, one from a message's or a user's menu, or a tap."""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import replace

from driplet.channels.discord_bodies import EPHEMERAL, OWNER_MARK, STOP_ID
from driplet.channels.inbound import Json, as_quoted, as_tap, attachment, with_content
from driplet.chat.attachment import Attachment
from driplet.chat.buttons import ID_PREFIX
from driplet.chat.incoming import Message
from driplet.chat.wording import lines, note

_STRING_OPTION, _ATTACHMENT_OPTION = 3, 11
_DISCORD_EPOCH = 1_420_070_400


def is_shared(item: Json) -> bool:
    """A server's channel, or a group's direct messages."""
    return bool(item["guild_id"]) or item["channel"]["type"].integer == 3


def button_in(item: Json) -> tuple[str, str | None]:
    """The id of the button that was pressed, and the asker that it names if it is Driplet's own.

    That is "" for a button that was sent to the channel itself.
    """
    custom_id = item["data"]["custom_id"].id
    button, _, owner = custom_id.partition(OWNER_MARK)
    is_own = button.startswith((ID_PREFIX, STOP_ID)) and re.fullmatch("[0-9]{0,20}", owner)
    return (button, owner) if is_own else (custom_id, None)


def _time_in(snowflake: Json) -> float:
    """An id holds the millisecond of its making, above its lowest 22 bits."""
    return _DISCORD_EPOCH + ((snowflake.integer or 0) >> 22) / 1000


def _bare_message(item: Json, user: Json, conversation: str) -> Message | None:
    if not (item["token"].text and item["id"].id and item["application_id"].id):
        return None
    route = {
        "application": item["application_id"].id,
        "token": item["token"].text,
        "received": int(time.time()),
        "capped": item["authorizing_integration_owners"].keys == ["1"],
        "channel": item["channel_id"].id or item["channel"]["id"].id,
        "max_file_bytes": item["attachment_size_limit"].integer,
    }
    return Message(
        channel="discord",
        id=item["id"].id,
        conversation=conversation,
        # Discord counts calls per interaction token.
        chat=f"discord:interaction/{item['id'].id}",
        sender=user["id"].id,
        sender_name=(item["member"]["nick"] or user["global_name"] or user["username"]).text,
        in_group=is_shared(item),
        sent_at=_time_in(item["id"]),
        mergeable=False,
        locale=item["locale"].id,
        route=route,
        room_route=route if is_shared(item) else None,
        raw=item.value,
    )


def tap_in(item: Json, user: Json, conversation: str) -> Message | None:
    under, custom_id = item["message"], item["data"]["custom_id"].id
    controls = (control for row in under["components"] for control in row["components"])
    control = next((each for each in controls if each["custom_id"].id == custom_id), Json())
    message = _bare_message(item, user, conversation)
    # The turn judges Driplet's own buttons. Any other counts only while the message has it.
    is_offered = custom_id.startswith(ID_PREFIX) or (control and not custom_id.startswith(STOP_ID))
    if not (message and custom_id and is_offered):
        return None
    values = [value.text for value in item["data"]["values"]]
    chosen = (each["label"].text for each in control["options"] if each["value"].text in values)
    own_rows = [
        row.value
        for row in under["components"]
        if not row["components"].first["custom_id"].text.startswith(ID_PREFIX)
    ]
    route = {
        **message.route,
        "tapped": under["id"].id,
        "ephemeral": bool((under["flags"].integer or 0) & EPHEMERAL),
        "lasting_rows": json.dumps(own_rows),
    }
    message = replace(message, text=control["label"].text or ", ".join(chosen), route=route)
    return as_tap(message, button_in(item)[0], under["id"].id)


def message_in(item: Json, user: Json, conversation: str) -> Message | None:
    data, message = item["data"], _bare_message(item, user, conversation)
    name, resolved = data["name"].text.lower(), data["resolved"]
    if not (name and message):
        return None
    options = list(data["options"])
    for option in options:  # Takes in the options of subcommands as it goes.
        options.extend(option["options"])
    strings = (o["value"].text for o in options if o["type"].integer == _STRING_OPTION)
    argument = " ".join(strings).strip()
    target = resolved["messages"][data["target_id"].id]
    uploads = (o["value"].id for o in options if o["type"].integer == _ATTACHMENT_OPTION)
    files = [_file(resolved["attachments"][upload]) for upload in uploads]
    files += as_quoted(map(_file, target["attachments"]))
    asked = name == "ask" and bool(argument or files or target)
    message = replace(
        message,
        text=argument if asked else f"/{name} {argument}".rstrip(),
        command=None if asked else name,
        argument="" if asked else argument,
        quoted=lines(_words_of(target)),
        details=lines(_other_options(options, resolved)),
    )
    return with_content(message, files, message.details) if files else message


def _file(file: Json) -> Attachment:
    about = file["content_type"].text, file["filename"].text, file["url"].text
    return attachment("voice" if file["waveform"] else None, *about)


def _words_of(message: Json) -> Iterator[str]:
    yield message["content"].text
    for embed in message["embeds"]:
        yield from (embed["title"].text, embed["description"].text)


def _other_options(options: list[Json], resolved: Json) -> Iterator[str]:
    """Numbers, switches, users, channels and roles."""
    for option in options:
        value = option["value"]
        if option["type"].integer in (_STRING_OPTION, _ATTACHMENT_OPTION) or value.value is None:
            continue
        named = resolved["users"][value.id] or resolved["channels"][value.id]
        named = named or resolved["roles"][value.id]
        name = (named["global_name"] or named["username"] or named["name"]).text
        yield note(option["name"].text, name or value.id or ascii(value.value))
