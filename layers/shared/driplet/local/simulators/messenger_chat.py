"""A user of Messenger or Instagram, and the staff who answer from its inbox."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

from . import uploads
from .chat import Call, Chat, Host, fresh_id
from .records import Choice, Json, Message, Webhook


class MessengerHost(Host, Protocol):
    account_id: ClassVar[str]
    app_id: ClassVar[str]
    inbox_app_id: ClassVar[int]
    webhook_object: ClassVar[str]
    echo_names_its_source: ClassVar[bool]
    routes_conversations: bool


@dataclass(eq=False, repr=False)
class MessengerChat(Chat):
    sim: MessengerHost

    def __post_init__(self) -> None:
        super().__post_init__()
        self.metadata: dict[object, str] = {}  # by message id
        self.inbox_has_thread = False

    def say(
        self,
        text: str,
        *,
        sender: str | None = None,
        mention: bool = True,
        reply_to: Message | int | str | None = None,
    ) -> Webhook:
        quote = {} if reply_to is None else {"reply_to": {"mid": self.quoted(reply_to).id}}
        return self._message(text, {"text": text} | quote)

    def send_file(self, data: bytes, name: str, caption: str = "") -> Webhook:
        family = uploads.media_type_of(name).partition("/")[0]
        kind = family if family in ("image", "audio", "video") else "file"
        return self._attach(kind, name, [data], caption)

    def send_album(self, photos: Sequence[bytes], caption: str = "") -> list[Webhook]:
        return [self._attach("image", "photo.jpg", photos, caption)]

    def send_voice(self, data: bytes = b"OggS") -> Webhook:
        return self._attach("audio", "audioclip.mp4", [data], "")

    def send_content(self, content: Json) -> Webhook:
        """The fields of a `message`, or else a `postback` or a `referral`."""
        if "postback" in content or content.keys() == {"referral"}:
            self.hear(message_id := f"m_in{fresh_id()}", "", None)
            if "postback" in content:
                content = {"postback": {"mid": message_id} | content["postback"]}
            return self._event(self.id, self.sim.account_id, content)
        return self._message(content.get("text", ""), content)

    def _attach(self, kind: str, name: str, files: Sequence[bytes], text: str) -> Webhook:
        links = (self.sim.uploads.add(data, name) for data in files)
        attached = [{"type": kind, "payload": {"url": link}} for link in links]
        return self._message(text, {"attachments": attached} | ({"text": text} if text else {}))

    def echo(self, message: Message) -> Webhook:
        """The bot's own message, reported back to it."""
        echo: Json = {"mid": message.id, "is_echo": True}
        echo |= {"text": message.text} if message.text else {}
        for file in message.attachments:
            payload = {"url": self.sim.uploads.add(file.data, file.name)}
            kind = "image" if file.is_picture else "file"
            echo["attachments"] = [{"type": kind, "payload": payload}]
        if self.sim.echo_names_its_source:
            by_staff = message.sender == "Staff"
            echo["app_id"] = self.sim.inbox_app_id if by_staff else int(self.sim.app_id)
            if metadata := self.metadata.get(message.id):
                echo["metadata"] = metadata
        return self._event(self.sim.account_id, self.id, {"message": echo})

    def _tap(self, message: Message, choice: Choice, sender: str | None) -> Webhook:
        content = {"text": choice.label, "quick_reply": {"payload": choice.data}}
        return self._message(choice.label, content)

    @property
    def has_staff(self) -> bool:
        return True

    def _staff_message(self, text: str) -> Webhook:
        self._hide_quick_replies()
        self.hear_staff(f"m_staff{fresh_id()}", text)
        self.inbox_has_thread = self.sim.routes_conversations
        return self.echo(self.staff_said[-1])

    def hand_back(self) -> Webhook:
        """Staff mark the conversation as done, which passes it to the bot's app."""
        self.inbox_has_thread = False
        apps = {"previous_owner_app_id": self.sim.inbox_app_id, "new_owner_app_id": self.sim.app_id}
        return self._event(self.id, self.sim.account_id, {"pass_thread_control": apps})

    def post(self, call: Call, message: Message, message_id: int | str) -> Message:
        self._hide_quick_replies()
        return super().post(call, message, message_id)

    def _hide_quick_replies(self) -> None:
        """They show only while their message is the last one."""
        if (last := next(reversed(self._messages.values()), None)) and last.choices:
            self._messages[str(last.id)] = replace(last, buttons=None, choices=[])

    def _message(self, text: str, content: Json) -> Webhook:
        self._hide_quick_replies()
        self.hear(message_id := f"m_in{fresh_id()}", text, None)
        return self._event(self.id, self.sim.account_id, {"message": {"mid": message_id} | content})

    def _event(self, sender: str, recipient: str, content: Json) -> Webhook:
        now = int(self.sim.clock() * 1000)
        event = {"sender": {"id": sender}, "recipient": {"id": recipient}, "timestamp": now}
        entry = {
            "id": self.sim.account_id,
            "time": now,
            "standby" if self.inbox_has_thread else "messaging": [event | content],
        }
        return self.sim.webhook({"object": self.sim.webhook_object, "entry": [entry]})
