"""A WhatsApp user, and the staff who have the same number in the Business app."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from .chat import Chat, Host, fresh_id
from .records import Choice, Json, Message, Webhook
from .uploads import media_type_of

NUMBER_ID = "100000000000001"
TITLES = {
    130429: "Rate limit hit",
    131026: "Message undeliverable",
    131042: "Business eligibility payment issue",
    131047: "Re-engagement message",
    131053: "Media upload error",
    131056: "(Business Account, Consumer Account) pair rate limit hit",
}


class WhatsAppHost(Host, Protocol):
    account_id: ClassVar[str]
    number_ids: set[str]
    addresses: dict[tuple[str, str], WhatsAppChat]
    inbound: dict[str, WhatsAppChat]

    def store_media(self, data: bytes, mime_type: str) -> Json: ...


@dataclass(eq=False, repr=False)
class WhatsAppChat(Chat):
    """To reach one user from two numbers, open a second chat with the first one's `id`."""

    sim: WhatsAppHost
    has_phone: bool = True
    country: str = "1555"  # what the phone number starts with
    number_id: str = NUMBER_ID

    def __post_init__(self) -> None:
        super().__post_init__()
        self.typing_shown_at = -math.inf
        self.callback_data: dict[str, Any] = {}
        self.user_id, self.phone = self._identity(None)
        self.sim.number_ids.add(self.number_id)
        addresses = [self.id] if self.group else [self.user_id, self.phone]
        for address in filter(None, addresses):
            self.sim.addresses[self.number_id, address] = self

    def say(
        self,
        text: str,
        *,
        sender: str | None = None,
        mention: bool = True,
        reply_to: Message | int | str | None = None,
    ) -> Webhook:
        content: Json = {"type": "text", "text": {"body": text}}
        if reply_to is not None:
            content["context"] = {"from": self._display_number, "id": self.quoted(reply_to).id}
        return self._message(text, sender, content)

    def send_photo(self, data: bytes, caption: str = "") -> Webhook:
        image = self.sim.store_media(data, "image/jpeg") | ({"caption": caption} if caption else {})
        return self._message(caption, None, {"type": "image", "image": image})

    def send_file(self, data: bytes, name: str, caption: str = "") -> Webhook:
        file = self.sim.store_media(data, media_type_of(name)) | {"filename": name}
        file |= {"caption": caption} if caption else {}
        return self._message(caption, None, {"type": "document", "document": file})

    def send_voice(self, data: bytes = b"OggS") -> Webhook:
        audio = self.sim.store_media(data, "audio/ogg; codecs=opus") | {"voice": True}
        return self.send_content({"type": "audio", "audio": audio})

    def send_content(self, content: Json) -> Webhook:
        return self._message("", None, content)

    def _tap(self, message: Message, choice: Choice, sender: str | None) -> Webhook:
        kind = f"{message.buttons['type']}_reply"
        reply = {"type": kind, kind: {"id": choice.data, "title": choice.label}}
        context = {"from": self._display_number, "id": message.id}
        content = {"type": "interactive", "interactive": reply, "context": context}
        return self._message(choice.label, sender, content)

    @property
    def has_staff(self) -> bool:
        return not self.group

    def _staff_message(self, text: str) -> Webhook:
        self.hear_staff(message_id := f"wamid.APP{fresh_id()}", text)
        echo = {"from": self._display_number, "to_user_id": self.user_id, "id": message_id}
        echo |= {"to": self.phone} if self.phone else {}
        echo["timestamp"] = str(int(self.sim.clock()))
        echoes = [echo | {"type": "text", "text": {"body": text}}]
        return self._change(None, {"message_echoes": echoes}, "smb_message_echoes")

    def status(
        self, message: Message | str, status: str = "delivered", code: int = 131026
    ) -> Webhook:
        """A receipt for a sent message. One that `failed` with `code` leaves the user's screen."""
        message_id = message.id if isinstance(message, Message) else message
        receipt: Json = {"id": message_id, "status": status, "recipient_user_id": self.user_id}
        receipt["timestamp"] = str(int(self.sim.clock()))
        if self.phone:
            receipt["recipient_id"] = self.phone
        if data := self.callback_data.get(str(message_id)):
            receipt["biz_opaque_callback_data"] = data
        if status == "failed":
            title = TITLES.get(code, "Something went wrong")
            error = {"code": code, "title": title, "message": title}
            receipt["errors"] = [error | {"error_data": {"details": title}}]
            if self.find(message_id):
                self.delete(message_id)
        else:
            pricing = {"billable": True, "pricing_model": "PMP", "category": "service"}
            receipt["pricing"] = pricing | {"type": "regular"}
        return self._change(None, {"statuses": [receipt]})

    @property
    def _display_number(self) -> str:
        return f"1555000{self.number_id[-4:]}"

    def _identity(self, sender: str | None) -> tuple[str, str | None]:
        number = self.user_number(sender) if self.group else self.id
        return f"US.{number}", f"{self.country}{number}" if self.has_phone else None

    def _message(self, text: str, sender: str | None, content: Json) -> Webhook:
        self.hear(message_id := f"wamid.IN{fresh_id()}", text, sender)
        self.sim.inbound[message_id] = self
        user_id, phone = self._identity(sender)
        message = {
            "from_user_id": user_id,
            "id": message_id,
            "timestamp": str(int(self.last_heard)),
        }
        if phone:
            message["from"] = phone
        if self.group:
            message["group_id"] = self.id
        return self._change(sender, {"messages": [message | content]})

    def _change(self, sender: str | None, content: Json, field: str = "messages") -> Webhook:
        user_id, phone = self._identity(sender)
        profile = {"name": sender or "User"} | ({} if phone else {"username": "user"})
        contact = {"profile": profile, "user_id": user_id} | ({"wa_id": phone} if phone else {})
        metadata = {"display_phone_number": self._display_number, "phone_number_id": self.number_id}
        value = {"messaging_product": "whatsapp", "metadata": metadata, "contacts": [contact]}
        change = {"field": field, "value": value | content}
        entry = {"id": self.sim.account_id, "changes": [change]}
        return self.sim.webhook({"object": "whatsapp_business_account", "entry": [entry]})
