"""The WhatsApp Cloud API."""

from __future__ import annotations

import hashlib
import math
import re
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .chat import Call, Chat, fresh_id
from .faults import PaymentProblem
from .limits import Bucket, Loan, Meter, SlidingWindow, utf16_length
from .markup import CODE, EMPHASIS, FENCE, URL, Dialect, Marker
from .meta import META_CREDENTIALS, MetaSimulator
from .meta_account import WhatsAppAccount
from .records import Json, Message, Refusal, Webhook
from .uploads import media_type_of

NUMBER_ID = "100000000000001"
SECOND_NUMBER_ID = "100000000000002"
_MARKUP = Dialect(FENCE, CODE, URL, Marker(r"^> (?P<text>.*)", "quote"), *EMPHASIS)
_TITLES = {
    130429: "Rate limit hit",
    131026: "Message undeliverable",
    131042: "Business eligibility payment issue",
    131047: "Re-engagement message",
    131056: "(Business Account, Consumer Account) pair rate limit hit",
}


@dataclass(eq=False, repr=False)
class WhatsAppChat(Chat):
    """To reach one user from two numbers, open a second chat with the first one's `id`."""

    sim: WhatsAppSimulator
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
            title = _TITLES.get(code, "Something went wrong")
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

    def _change(self, sender: str | None, content: Json) -> Webhook:
        user_id, phone = self._identity(sender)
        profile = {"name": sender or "User"} | ({} if phone else {"username": "user"})
        contact = {"profile": profile, "user_id": user_id} | ({"wa_id": phone} if phone else {})
        metadata = {"display_phone_number": self._display_number, "phone_number_id": self.number_id}
        value = {"messaging_product": "whatsapp", "metadata": metadata, "contacts": [contact]}
        change = {"field": "messages", "value": value | content}
        entry = {"id": self.sim.account_id, "changes": [change]}
        return self.sim.webhook({"object": "whatsapp_business_account", "entry": [entry]})


@dataclass(eq=False)
class WhatsAppSimulator(MetaSimulator):
    counts_utf16: bool = True
    burst_must_be_repaid: bool = False  # else the pair limit is a bucket of 45
    typing_counts_as_message: bool = False
    typing_cooldown: float = 0.0  # 25 has been reported
    messages_per_second: int = 80  # for each business number

    name = "whatsapp"
    chat_type = WhatsAppChat
    token = "simulated-whatsapp-access-token"
    account_id = "200000000000001"
    app_id = "500000000000002"
    account_type = WhatsAppAccount
    credentials: ClassVar = META_CREDENTIALS | {"WHATSAPP_ACCESS_TOKEN": token}
    refusals: ClassVar = {
        "unknown": (400, 1, "An unknown error occurred"),
        "temporary": (503, 2, "Service temporarily unavailable"),
        "payment": (400, 131042, _TITLES[131042]),
        "blocked": (400, 131026, _TITLES[131026]),
        "gone": (400, 131026, _TITLES[131026]),
        "outside_window": (400, 131047, _TITLES[131047]),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.number_ids = {NUMBER_ID, SECOND_NUMBER_ID}
        self.addresses: dict[tuple[str, str], WhatsAppChat] = {}
        self.inbound: dict[str, WhatsAppChat] = {}
        self._media: dict[str, tuple[Json, bytes]] = {}

    def store_media(self, data: bytes, mime_type: str) -> Json:
        media_id = str(fresh_id())
        media = {"id": media_id, "mime_type": mime_type, "sha256": hashlib.sha256(data).hexdigest()}
        self._media[media_id] = (media, data)
        return media

    def routes(self) -> list[Route]:
        return [
            *super().routes(),
            self.graph_route("/v{version:float}/{number}/messages", "messages", self._messages),
            self.graph_route("/v{version:float}/{media}", "media", self._find_media, "GET"),
            self.graph_route("/v{version:float}/{media}/data", "download", self._download, "GET"),
        ]

    def error(self, *details: Any) -> Refusal:
        refusal = super().error(*details)
        refusal.body["error"]["error_data"] = {
            "messaging_product": "whatsapp",
            "details": details[2],
        }
        return refusal

    def outage(self) -> Refusal:
        return self.error(503, 131016, "Service unavailable")

    def reports(self, call: Call) -> list[Webhook]:
        chat, message_id = cast(WhatsAppChat, call.chat), str(call.message_id)
        if isinstance(call.fault, PaymentProblem):
            return [chat.status(message_id, "failed", 131042)]
        return [chat.status(message_id, status) for status in ("sent", "delivered")]

    def throttled(self, wait: float, code: int = 131056) -> Refusal:
        return self.error(self.throttle_status, code, _TITLES[code])

    async def _messages(self, request: Request, call: Call) -> Json:
        number_id, payload = request.path_params["number"], call.payload
        if number_id not in self.number_ids and not self.open_unknown_chats:
            raise self.error(400, 100, f"Object with ID '{number_id}' does not exist", 33)
        if payload.get("messaging_product") != "whatsapp":
            raise self.invalid("messaging_product")
        if "status" in payload:
            return self._mark_read(call, number_id)
        chat = self._recipient(payload, number_id)
        message = self.admit_text(call, chat, "send", lambda: self._read(payload))
        self.check_window(call)
        throughput = self.meter(number_id, SlidingWindow, self.messages_per_second, 1)
        if throughput.free_at(call.time) > call.time:
            call.rate_limited = True
            raise self.throttled(1, 130429)
        self.spend(call, self._pair_meter(chat), throughput)
        chat.post(call, message, message_id := f"wamid.OUT{fresh_id()}")
        chat.callback_data[message_id] = payload.get("biz_opaque_callback_data")
        if "to" in payload:
            contact = {"input": payload["to"], "wa_id": payload["to"].removeprefix("+")}
        else:
            contact = {"input": payload["recipient"], "user_id": payload["recipient"]}
        sent = {"contacts": [contact], "messages": [{"id": message_id}]}
        return {"messaging_product": "whatsapp", **sent}

    def _recipient(self, payload: Json, number_id: str) -> WhatsAppChat:
        key = "to" if "to" in payload else "recipient"
        address = self.need(payload, key, str)
        if not re.fullmatch(r"\+?\d+" if key == "to" else r"[A-Z]{2}\.(ENT\.)?\w+", address):
            raise self.error(400, 131009, f"Parameter value is not valid: {key}")
        if key == "to":
            address = cast(WhatsAppAccount, self.account).recipient(address)
        where, group = (
            (number_id, address.removeprefix("+")),
            payload.get("recipient_type") == "group",
        )
        if where not in self.addresses and self.open_unknown_chats:
            self.addresses[where] = cast(WhatsAppChat, self.open_chat(group, number_id=number_id))
        if where not in self.addresses or self.addresses[where].group != group:
            raise self.error(*self.refusals["gone"])
        return self.addresses[where]

    def _read(self, payload: Json) -> Message:
        if payload.get("type", "text") != "text":
            raise self.invalid("type")
        text = self.need(self.need(payload, "text", dict), "body", str)
        if not text.strip():
            raise self.error(400, 100, "The parameter text['body'] is required.")
        if (utf16_length(text) if self.counts_utf16 else len(text)) > 4096:
            raise self.error(400, 100, "Param text['body'] must be at most 4096 characters long.")
        if len(self.need(payload, "biz_opaque_callback_data", str, "")) > 512:
            raise self.invalid("biz_opaque_callback_data")
        quoted = self.need(payload, "context", dict, {}).get("message_id")
        return Message(text, _MARKUP.read(text), reply_to=quoted)

    def _mark_read(self, call: Call, number_id: str) -> Json:
        call.message_id = self.need(call.payload, "message_id", str)
        chat = self.inbound.get(call.message_id)
        indicator = call.payload.get("typing_indicator")
        self.admit(call, chat, "typing" if indicator else "other")
        if call.payload["status"] != "read" or indicator not in (None, {"type": "text"}):
            raise self.invalid("status or typing_indicator")
        if not (chat and chat.number_id == number_id) and not self.open_unknown_chats:
            raise self.error(400, 131009, "Parameter value is not valid: message_id")
        if chat and indicator:
            if self.typing_counts_as_message:
                self.spend(call, self._pair_meter(chat))
            if call.time - chat.typing_shown_at >= self.typing_cooldown:
                chat.typing_shown_at, chat.typing_until = call.time, call.time + 25
        return {"success": True}

    def _pair_meter(self, chat: Chat) -> Meter:
        return self.meter(chat.room, Loan if self.burst_must_be_repaid else Bucket, 45, 6)

    def _stored(self, request: Request, call: Call) -> tuple[Json, bytes]:
        self.admit(call)
        if request.path_params["media"] not in self._media:
            raise self.error(400, 100, "Unsupported get request", 33)
        return self._media[request.path_params["media"]]

    async def _find_media(self, request: Request, call: Call) -> Json:
        media, data = self._stored(request, call)
        url = request.url.replace(path=f"{request.url.path}/data", query="")
        return media | {"messaging_product": "whatsapp", "url": str(url), "file_size": len(data)}

    async def _download(self, request: Request, call: Call) -> Response:
        media, data = self._stored(request, call)
        return Response(data, media_type=media["mime_type"])
