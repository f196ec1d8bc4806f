"""A Telegram user: the updates that their actions cause."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from .chat import Chat, Host, Room, fresh_id
from .limits import utf16_length
from .records import Choice, Json, Message, Webhook
from .uploads import media_type_of

BOT: Json = {"id": 7000000001, "is_bot": True, "first_name": "Driplet", "username": "driplet_bot"}
_OWNER: Json = {"id": 7000000002, "is_bot": False, "first_name": "Owner"}
_CHANNEL: Json = {"id": -1007000000003, "type": "channel", "title": "Channel"}
_MENTION = f"@{BOT['username']}"
_DETECTED = re.compile(r"(?<!\S)(?:(?P<bot_command>/\w+(?:@\w+)?)|(?P<mention>@\w+))", re.ASCII)
_next_update_id = itertools.count(500_000_001).__next__


class TelegramHost(Host, Protocol):
    stop_id_is_string: bool
    migrated: dict[str, int]
    rooms: dict[str, Room]
    taps: dict[str, tuple[TelegramChat, float]]

    def answer_inline(self, response: Json) -> None: ...

    def store_file(self, data: bytes, suffix: str) -> Json: ...

    def new_chat_id(self, group: bool) -> int: ...


@dataclass(eq=False, repr=False)
class TelegramChat(Chat):
    sim: TelegramHost
    keep_on_stop: bool = False  # as the latest draft asked
    # With `group`, it is one person's topic in a channel's direct messages.
    direct_topic: int | None = None
    # A customer's chat with a person, who has connected the bot to their account.
    business: bool = False

    @property
    def connection_id(self) -> str | None:
        return f"connection-{self.id}" if self.business else None

    @property
    def has_staff(self) -> bool:
        return self.business or bool(self.direct_topic)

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
        left = 30 - (self.sim.clock() - target.time)
        self.show_draft(replace(target, stop_data=None) if self.keep_on_stop else None, left)
        draft_id = str(target.id) if self.sim.stop_id_is_string else target.id
        thread = {} if self.topic is None else {"message_thread_id": int(self.topic)}
        stop = {"chat": self._describe_chat(), "draft_id": draft_id} | thread
        return self._update("stopped_message_generation", stop)

    def acknowledge(self, webhook: Webhook, status: int, body: bytes | str | Json = b"") -> None:
        if status == 200 and body:
            self.sim.answer_inline(body if isinstance(body, dict) else json.loads(body))

    def echo(self, message: Message) -> Webhook:
        """In a business chat, the bot's own message, reported back to it."""
        return self._update("business_message", self.describe(message))

    def away_message(self, text: str) -> Webhook:
        """What a business account answers by itself."""
        return self._staff_message(text, is_from_offline=True)

    def _staff_message(self, text: str, **marks: bool) -> Webhook:
        self.hear_staff(message_id := fresh_id(), text)
        message = self._envelope(message_id, self.sim.clock(), _OWNER) | {"text": text} | marks
        if self.business:
            return self._update("business_message", message)
        return self._update("message", message | {"sender_chat": _CHANNEL})

    def _tap(self, message: Message, choice: Choice, sender: str | None) -> Webhook:
        self.unanswered_taps.add(query_id := str(fresh_id()))
        self.sim.taps[query_id] = (self, self.sim.clock())
        query = {"id": query_id, "from": self._user(sender), "data": choice.data}
        # The message comes as it is now, whatever the user's screen showed.
        gone = {"chat": self._describe_chat(), "message_id": message.id, "date": 0}
        current = self.find(message.id)
        query["message"] = self.describe(current) if current else gone
        return self._update("callback_query", query | {"chat_instance": str(self.id)})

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
        for file in message.attachments:
            stored = self.sim.store_file(file.data, "bin")
            photo = {"photo": [stored | {"width": 1280, "height": 853}]}
            content = photo if file.is_picture else {"document": stored | {"file_name": file.name}}
        if message.entities:
            content["entities"] = message.entities
        if message.buttons:
            content["reply_markup"] = message.buttons
        if message.edited:
            content["edit_date"] = int(self.sim.clock())
        sender = None if message.sender == "User" else message.sender
        author = BOT if self.find(message.id) else self._user(sender)
        if self.business and author is BOT:
            author, content["sender_business_bot"] = _OWNER, BOT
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
        message: Json = {"message_id": message_id, "from": author, "date": max(1, int(time))}
        if self.topic is not None:
            message |= {"message_thread_id": int(self.topic), "is_topic_message": True}
        if self.business:
            message["business_connection_id"] = self.connection_id
        if self.direct_topic:
            topic = {"topic_id": self.direct_topic, "user": self._user(None)}
            message["direct_messages_topic"] = topic
        return message | {"chat": self._describe_chat()}

    def _message(self, text: str, sender: str | None, content: Json) -> Webhook:
        self.hear(message_id := fresh_id(), text, sender)
        envelope = self._envelope(message_id, self.sim.clock(), self._user(sender))
        return self._update("business_message" if self.business else "message", envelope | content)

    def _update(self, kind: str, content: Json) -> Webhook:
        return self.sim.webhook({"update_id": _next_update_id(), kind: content})


def _with_entities(text: str, text_key: str, entities_key: str) -> Json:
    entities = [
        {"type": m.lastgroup, "offset": utf16_length(text[: m.start()]), "length": len(m[0])}
        for m in _DETECTED.finditer(text)
    ]
    return {key: value for key, value in ((text_key, text), (entities_key, entities)) if value}
