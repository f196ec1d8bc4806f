"""Messenger and Instagram, which share one Send API."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, cast

from starlette.requests import Request
from starlette.routing import Route

from . import uploads
from .chat import Call, Chat, fresh_id
from .limits import SlidingWindow, utf16_length
from .markup import plain
from .meta import META_CREDENTIALS, MetaSimulator
from .meta_account import InstagramAccount
from .records import Json, Message, Refusal, Webhook

APP_ID = 500000000000001
_TEMPORARY = (500, 2, "Service temporarily unavailable")


@dataclass(eq=False, repr=False)
class MessengerChat(Chat):
    sim: MessengerSimulator

    def __post_init__(self) -> None:
        super().__post_init__()
        self.metadata: dict[object, str] = {}  # by message id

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
        echo = {"mid": message.id, "text": message.text, "is_echo": True}
        if self.sim.echo_names_its_source:
            echo["app_id"] = APP_ID
            if metadata := self.metadata.get(message.id):
                echo["metadata"] = metadata
        return self._event(self.sim.account_id, self.id, {"message": echo})

    def _message(self, text: str, content: Json) -> Webhook:
        self.hear(message_id := f"m_in{fresh_id()}", text, None)
        return self._event(self.id, self.sim.account_id, {"message": {"mid": message_id} | content})

    def _event(self, sender: str, recipient: str, content: Json) -> Webhook:
        now = int(self.sim.clock() * 1000)
        event = {"sender": {"id": sender}, "recipient": {"id": recipient}, "timestamp": now}
        entry = {
            "id": self.sim.account_id,
            "time": now,
            "messaging": [event | content],
        }
        return self.sim.webhook({"object": self.sim.webhook_object, "entry": [entry]})


@dataclass(eq=False)
class MessengerSimulator(MetaSimulator):
    counts_utf16: bool = True
    needs_messaging_type: bool = True
    messages_per_second: int = 300
    calls_per_hour: int | None = None  # 200 stopped an Instagram test app

    name = "messenger"
    chat_type = MessengerChat
    has_groups = False
    token = "simulated-messenger-access-token"
    account_id = "300000000000001"
    app_id = str(APP_ID)
    webhook_object: ClassVar[str] = "page"
    echo_names_its_source: ClassVar[bool] = True  # by `app_id` and `metadata`
    credentials: ClassVar = META_CREDENTIALS | {"MESSENGER_ACCESS_TOKEN": token}
    refusals: ClassVar[dict[str, tuple[object, ...]]] = {
        "unknown": (500, 1, "An unknown error occurred"),
        "temporary": _TEMPORARY,
        "disguised_block": _TEMPORARY,
        "blocked": (400, 551, "This person isn't available right now.", 1545041),
        "gone": (400, 100, "No matching user found", 2018001),
        "outside_window": (400, 10, "This message is sent outside of allowed window.", 2018278),
    }

    def routes(self) -> list[Route]:
        send = self.graph_route("/v{version:float}/{account}/messages", "messages", self._messages)
        return [*super().routes(), send, self.route(uploads.PATH, self.serve_upload, "GET")]

    def claims(self, request: Request) -> bool:
        return super().claims(request) or "/uploads/" in request.url.path

    def throttled(self, wait: float) -> Refusal:
        message = "Calls to this api have exceeded the rate limit."
        return self.error(self.throttle_status, 613, message, 2534040)

    def reports(self, call: Call) -> list[Webhook]:
        chat = cast(MessengerChat, call.chat)
        return [chat.echo(chat.messages[-1])]

    def check_length(self, text: str) -> None:
        if (utf16_length(text) if self.counts_utf16 else len(text)) > 2000:
            message = "Length of param message[text] must be less than or equal to 2000"
            raise self.error(400, 100, message)

    async def _messages(self, request: Request, call: Call) -> Json:
        account, payload = request.path_params["account"], call.payload
        if account not in ("me", self.account_id) and not self.open_unknown_chats:
            raise self.error(400, 100, f"Object with ID '{account}' does not exist", 33)
        chat = self.find_chat(self.need(payload, "recipient", dict).get("id"))
        if chat is None:
            raise self.error(*self.refusals["gone"])
        if "sender_action" in payload:
            self._act(call, chat)
            return {"recipient_id": chat.id}
        message = self.admit_text(call, chat, "send", lambda: self._read(payload))
        self.check_window(call)
        pace = self.meter("sends", SlidingWindow, self.messages_per_second, 1)
        self.spend(call, pace, *self._hourly())
        chat.post(call, message, message_id := f"m_out{fresh_id()}")
        cast(MessengerChat, chat).metadata[message_id] = payload["message"].get("metadata", "")
        return {"recipient_id": chat.id, "message_id": call.message_id}

    def _act(self, call: Call, chat: Chat) -> None:
        action = call.payload["sender_action"]
        self.admit(call, chat, "other" if action == "mark_seen" else "typing")
        if "message" in call.payload:
            raise self.error(
                400, 100, "Cannot send both message and state at the same time.", 2018014
            )
        if action not in ("typing_on", "typing_off", "mark_seen"):
            raise self.invalid("sender_action")
        self.check_window(call)
        self.spend(call, *self._hourly())
        if action != "mark_seen":
            chat.typing_until = call.time + 20 if action == "typing_on" else -math.inf

    def _hourly(self) -> list[SlidingWindow]:
        count = self.calls_per_hour
        return [self.meter("calls", SlidingWindow, count, 3600)] if count else []

    def _read(self, payload: Json) -> Message:
        text = self.need(self.need(payload, "message", dict), "text", str)
        if not text.strip():
            raise self.error(400, 100, "Message cannot be empty.", 2018034)
        kind = payload.get("messaging_type", None if self.needs_messaging_type else "RESPONSE")
        if kind not in ("RESPONSE", "UPDATE", "MESSAGE_TAG"):
            raise self.invalid("messaging_type")
        self.check_length(text)
        if len(self.need(payload["message"], "metadata", str, "")) >= 1000:
            raise self.invalid("message[metadata]")
        return Message(
            text, plain(text), reply_to=self.need(payload, "reply_to", dict, {}).get("mid")
        )


@dataclass(eq=False)
class InstagramSimulator(MessengerSimulator):
    needs_messaging_type: bool = False
    messages_per_second: int = 100
    app_secret: str = "simulated-instagram-app-secret"  # Instagram Login has its own

    name = "instagram"
    url_setting = "INSTAGRAM_API_URL"
    token = "simulated-instagram-access-token"
    account_id = "400000000000001"
    app_id = "500000000000003"
    account_type = InstagramAccount
    webhook_object = "instagram"
    echo_names_its_source = False
    credentials: ClassVar = META_CREDENTIALS | {
        "INSTAGRAM_ACCESS_TOKEN": token,
        "INSTAGRAM_APP_SECRET": app_secret,
    }
    refusals: ClassVar = MessengerSimulator.refusals | {
        "gone": (400, 100, "The requested user cannot be found.", 2534014),
        "outside_window": (400, 10, "This message is sent outside of allowed window.", 2534022),
    }

    def check_length(self, text: str) -> None:
        if len(text.encode(errors="surrogatepass")) > 1000:
            raise self.error(400, 100, "The length of the message sent is over 1000", 2534038)
