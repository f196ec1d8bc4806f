"""The WhatsApp Cloud API."""

import hashlib
import re
from dataclasses import dataclass, replace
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
from .records import Attachment, Json, Message, Refusal, Webhook
from .whatsapp_chat import NUMBER_ID, TITLES, WhatsAppChat
from .whatsapp_forms import check_upload, is_fit_image, read_choices

SECOND_NUMBER_ID = "100000000000002"
_MARKUP = Dialect(FENCE, CODE, URL, Marker(r"^> (?P<text>.*)", "quote"), *EMPHASIS)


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
        "payment": (400, 131042, TITLES[131042]),
        "blocked": (400, 131026, TITLES[131026]),
        "gone": (400, 131026, TITLES[131026]),
        "outside_window": (400, 131047, TITLES[131047]),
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
            self.graph_route("/v{version:float}/{number}/media", "upload", self._upload),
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
        if call.payload.get("type") == "image" and not chat.messages[-1].attachments[0].is_picture:
            return [chat.status(message_id, "failed", 131053)]
        return [chat.status(message_id, status) for status in ("sent", "delivered")]

    def throttled(self, wait: float, code: int = 131056) -> Refusal:
        return self.error(self.throttle_status, code, TITLES[code])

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
        if payload.get("type") != "template":
            self.check_window(call)
        if chat.group and message.buttons:
            raise self.error(400, 130501, "Message type is not currently supported")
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
        if len(self.need(payload, "biz_opaque_callback_data", str, "")) > 512:
            raise self.invalid("biz_opaque_callback_data")
        kind = self.need(payload, "type", str, "text")
        if kind not in ("text", "interactive", "image", "document", "template"):
            raise self.invalid("type")
        content = self.need(payload, kind, dict)
        message = Message(
            "", [], reply_to=self.need(payload, "context", dict, {}).get("message_id")
        )
        if kind == "text":
            text = self._read_text(content)
        elif kind == "template":
            text = self.fill_template(content)
        elif kind == "interactive":
            text = self.bounded(
                content.get("body"), "text", 4096 if content.get("type") == "list" else 1024
            )
            message = replace(message, buttons=content, choices=read_choices(self, content))
        else:
            text = self.bounded(content, "caption", 1024) if "caption" in content else ""
            message = replace(message, attachments=[self._read_media(kind, content)])
        return replace(message, text=text, runs=_MARKUP.read(text))

    def _read_text(self, content: Json) -> str:
        text = self.need(content, "body", str)
        if not text.strip():
            raise self.error(400, 100, "The parameter text['body'] is required.")
        if (utf16_length(text) if self.counts_utf16 else len(text)) > 4096:
            raise self.error(400, 100, "Param text['body'] must be at most 4096 characters long.")
        return text

    def _read_media(self, kind: str, content: Json) -> Attachment:
        if (media_id := self.need(content, "id", str)) not in self._media:
            raise self.error(400, 131009, "Parameter value is not valid: media id")
        if kind == "image" and "filename" in content:
            raise self.error(400, 100, 'Unexpected key "filename" on param "image".')
        media, data = self._media[media_id]
        name = self.need(content, "filename", str, "Untitled")
        # An unfit image is accepted here, and fails later in a status.
        return Attachment(name, data, media["mime_type"], kind == "image" and is_fit_image(data))

    async def _upload(self, request: Request, call: Call) -> Json:
        self.admit(call)
        if call.payload.get("messaging_product") != "whatsapp":
            raise self.invalid("messaging_product")
        check_upload(self, file := self.need(call.payload, "file", Attachment))
        return {"id": self.store_media(file.data, file.media_type)["id"]}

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
