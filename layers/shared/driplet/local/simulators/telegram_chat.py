"""A Telegram user: the updates that their actions cause."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, replace
from typing import Protocol

from .chat import Chat, Host, Room, fresh_id
from .limits import utf16_length
from .records import Json, Message, Webhook

BOT: Json = {"id": 7000000001, "is_bot": True, "first_name": "Driplet", "username": "driplet_bot"}
_MENTION = f"@{BOT['username']}"
_DETECTED = re.compile(r"(?<!\S)(?:(?P<bot_command>/\w+(?:@\w+)?)|(?P<mention>@\w+))", re.ASCII)
_next_update_id = itertools.count(500_000_001).__next__


@dataclass(eq=False, repr=False)
class TelegramHost(Host, Protocol):
    stop_id_is_string: bool
    migrated: dict[str, int]
    rooms: dict[str, Room]

    def store_file(self, data: bytes, suffix: str) -> Json: ...

    def new_chat_id(self, group: bool) -> int: ...


class TelegramChat(Chat):
    sim: TelegramHost
    keep_on_stop: bool = False  # as the latest draft asked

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
        sizes = [
            self.sim.store_file(data[: len(data) // 4], "jpg") | {"width": 90, "height": 60},
            self.sim.store_file(data, "jpg") | {"width": 1280, "height": 853},
        ]
        content = _with_entities(self._addressed(caption), "caption", "caption_entities")
        return self._message(caption, None, content | {"photo": sizes})

    def send_voice(self) -> Webhook:
        voice = self.sim.store_file(b"OggS", "oga") | {"duration": 2, "mime_type": "audio/ogg"}
        return self._message("", None, {"voice": voice})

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

    def _addressed(self, text: str) -> str:
        if not self.group:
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
        return {"id": self.id, "type": "supergroup", "title": "Group"} | forum

    def _envelope(self, message_id: int | str, time: float, author: Json) -> Json:
        # A date of 0 means an inaccessible message, and a virtual clock starts there.
        message = {"message_id": message_id, "from": author, "date": max(1, int(time))}
        if self.topic is not None:
            message |= {"message_thread_id": int(self.topic), "is_topic_message": True}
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
