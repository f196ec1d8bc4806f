"""Reads a Discord command: a slash command, or one from a message's or a user's menu."""

import time
from collections.abc import Iterator
from dataclasses import replace

from driplet.channels.inbound import Json, attachment, with_content
from driplet.chat.attachment import Attachment
from driplet.chat.incoming import Message
from driplet.chat.wording import lines, note

_STRING_OPTION, _ATTACHMENT_OPTION = 3, 11


def message_in(item: Json, user: Json, conversation: str) -> Message | None:
    data, token = item["data"], item["token"].text
    name, resolved = data["name"].text.lower(), data["resolved"]
    if not (name and token and item["id"].id and item["application_id"].id):
        return None
    options = list(data["options"])
    for option in options:  # Takes in the options of subcommands as it goes.
        options.extend(option["options"])
    strings = (o["value"].text for o in options if o["type"].integer == _STRING_OPTION)
    argument = " ".join(strings).strip()
    target = resolved["messages"][data["target_id"].id]
    uploads = (o["value"].id for o in options if o["type"].integer == _ATTACHMENT_OPTION)
    files = [resolved["attachments"][upload] for upload in uploads] + list(target["attachments"])
    asked = name == "ask" and bool(argument or files or target)
    message = Message(
        channel="discord",
        id=item["id"].id,
        conversation=conversation,
        # Discord counts calls per interaction token.
        chat=f"discord:interaction/{item['id'].id}",
        sender=user["id"].id,
        sender_name=(item["member"]["nick"] or user["global_name"] or user["username"]).text,
        text=argument if asked else f"/{name} {argument}".rstrip(),
        command=None if asked else name,
        argument="" if asked else argument,
        in_group=bool(item["guild_id"]) or item["channel"]["type"].integer == 3,
        quoted=lines(_words_of(target)),
        mergeable=False,
        locale=item["locale"].id,
        route={
            "application": item["application_id"].id,
            "token": token,
            "received": int(time.time()),
            "capped": item["authorizing_integration_owners"].keys == ["1"],
        },
        raw=item.value,
    )
    message = replace(message, details=lines(_other_options(options, resolved)))
    return with_content(message, list(map(_file, files)), message.details) if files else message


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
