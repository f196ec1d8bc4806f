"""A Telegram user: the updates that their actions cause."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from .chat import Chat, Host, Room, fresh_id
from .limits import utf16_length
from .records import Json, Message, Webhook
from .uploads import media_type_of

BOT: Json = {"id": 7000000001, "is_bot": True, "first_name": "Driplet", "username": "driplet_bot"}
_MENTION = f"@{BOT['username']}"
_DETECTED = re.compile(r"(?<!\S)(?:(?P<bot_command>/\w+(?:@\w+)?)|(?P<mention>@\w+))", re.ASCII)
_next_update_id = itertools.count(500_000_001).__next__


class TelegramHost(Host, Protocol):
    stop_id_is_string: bool
    migrated: dict[str, int]
    rooms: dict[str, Room]

    def store_file(self, data: bytes, suffix: str) -> Json: ...

    def new_chat_id(self, group: bool) -> int: ...


@dataclass(eq=False, repr=False)
class TelegramChat(Chat):
    sim: TelegramHost
    keep_on_stop: bool = False  # as the latest draft asked
    # With `group`, it is one person's topic in a channel's direct messages.
    direct_topic: int | None = None

    def say(
        self,
        text: str,
        *,
        sender: str | None = None,
        mention: bool = True,
        reply_to: Message | int | str | None = None,
    ) -> Webhook:
        addressed = self._addressed(text) if mention else text
        content = _with_entities(addressed, "text", "entities")
        if reply_to is not None:
            content["reply_to_message"] = self.describe(self.quoted(reply_to))
        return self._message(text, sender, content)

    def send_photo(self, data: bytes, caption: str = "") -> Webhook:
        return self._message(caption, None, self._caption(caption) | self._photo(data))

    def send_album(self, photos: Sequence[bytes], caption: str = "") -> list[Webhook]:
        album = {"media_group_id": str(fresh_id())}
        first, *others = (album | self._photo(data) for data in photos)
        captioned = self._message(caption, None, first | self._caption(caption))
        return [captioned, *map(self.send_content, others)]

    def send_file(self, data: bytes, name: str, caption: str = "") -> Webhook:
        about = {"file_name": name, "mime_type": media_type_of(name)}
        document = {"document": self.sim.store_file(data, "bin") | about}
        return self._message(caption, None, self._caption(caption) | document)

    def send_voice(self, data: bytes = b"OggS") -> Webhook:
        voice = self.sim.store_file(data, "oga") | {"duration": 2, "mime_type": "audio/ogg"}
        return self.send_content({"voice": voice})

    def send_content(self, content: Json) -> Webhook:
        return self._message(content.get("text", ""), None, content)

    def press_stop(self, sender: str | None = None) -> Webhook | None:
        target = self.stoppable()
        if target is None:
            return None
        if target is not self.draft:
            query = {"id": str(fresh_id()), "from": self._user(sender), "data": target.stop_data}
            place = {"chat_instance": str(self.id), "message": self.describe(target)}
            return self._update("callback_query", query | place)
        left = 30 - (self.sim.clock() - target.time)
        self.show_draft(replace(target, stop_data=None) if self.keep_on_stop else None, left)
        draft_id = str(target.id) if self.sim.stop_id_is_string else target.id
        thread = {} if self.topic is None else {"message_thread_id": int(self.topic)}
        stop = {"chat": self._describe_chat(), "draft_id": draft_id} | thread
        return self._update("stopped_message_generation", stop)

    def migrate(self) -> int:
        """Upgrades the group. This chat goes on under the new id, which is returned."""
        if not self.group:
            raise ValueError("only a group can become a supergroup")
        new_id = self.sim.migrated[str(self.id)] = self.sim.new_chat_id(group=True)
        self.room.id, self.sim.rooms[str(new_id)] = new_id, self.room
        return new_id

    def describe(self, message: Message) -> Json:
        content: Json = {"text": message.text}
        if message.rich:
            content = {"rich_message": {"blocks": [{"type": "paragraph", "text": message.text}]}}
        if message.entities:
            content["entities"] = message.entities
        if message.buttons:
            content["reply_markup"] = message.buttons
        if message.edited:
            content["edit_date"] = int(self.sim.clock())
        sender = None if message.sender == "User" else message.sender
        author = BOT if self.find(message.id) else self._user(sender)
        return self._envelope(message.id, message.time, author) | content

    def user_number(self, sender: str | None) -> int:
        return super().user_number(sender) if self.group else int(self.id)

    def _photo(self, data: bytes) -> Json:
        small = self.sim.store_file(data[: len(data) // 4], "jpg") | {"width": 90, "height": 60}
        return {"photo": [small, self.sim.store_file(data, "jpg") | {"width": 1280, "height": 853}]}

    def _caption(self, caption: str) -> Json:
        return _with_entities(self._addressed(caption), "caption", "caption_entities")

    def _addressed(self, text: str) -> str:
        if not self.group or self.direct_topic:
            return text
        if command := re.match(r"/\w+(@\w+)?", text):
            return text if command[1] else command[0] + _MENTION + text[command.end() :]
        return f"{_MENTION} {text}".rstrip()

    def _user(self, sender: str | None) -> Json:
        user = {"id": self.user_number(sender), "is_bot": False, "first_name": sender or "User"}
        return user | {"language_code": "en"}

    def _describe_chat(self) -> Json:
        if not self.group:
            return {"id": self.id, "type": "private", "first_name": "User"}
        forum = {"is_forum": True} if self.topic is not None else {}
        direct = {"is_direct_messages": True} if self.direct_topic else {}
        return {"id": self.id, "type": "supergroup", "title": "Group"} | forum | direct

    def _envelope(self, message_id: int | str, time: float, author: Json) -> Json:
        # A date of 0 means an inaccessible message, and a virtual clock starts there.
        message = {"message_id": message_id, "from": author, "date": max(1, int(time))}
        if self.topic is not None:
            message |= {"message_thread_id": int(self.topic), "is_topic_message": True}
        if self.direct_topic:
            topic = {"topic_id": self.direct_topic, "user": self._user(None)}
            message["direct_messages_topic"] = topic
        return message | {"chat": self._describe_chat()}

    def _message(self, text: str, sender: str | None, content: Json) -> Webhook:
        self.hear(message_id := fresh_id(), text, sender)
        envelope = self._envelope(message_id, self.sim.clock(), self._user(sender))
        return self._update("message", envelope | content)

    def _update(self, kind: str, content: Json) -> Webhook:
        return self.sim.webhook({"update_id": _next_update_id(), kind: content})


def _with_entities(text: str, text_key: str, entities_key: str) -> Json:
    entities = [
        {"type": m.lastgroup, "offset": utf16_length(text[: m.start()]), "length": len(m[0])}
        for m in _DETECTED.finditer(text)
    ]
    return {key: value for key, value in ((text_key, text), (entities_key, entities)) if value}
