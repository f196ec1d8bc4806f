"""Messenger and Instagram, which share one Send API."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, cast

from starlette.requests import Request
from starlette.routing import Route

from . import uploads
from .chat import Call, Chat, fresh_id
from .limits import SlidingWindow, utf16_length
from .markup import plain
from .messenger_chat import MessengerChat
from .meta import META_CREDENTIALS, MetaSimulator
from .meta_account import InstagramAccount
from .pictures import read_picture
from .records import Attachment, Choice, Json, Message, Refusal, Webhook

APP_ID = 500000000000001
_INSTAGRAM_TYPES = {
    "image": ("image/png", "image/jpeg"),
    "audio": ("audio/aac", "audio/mp4", "audio/wav", "audio/x-wav"),
    "video": ("video/mp4", "video/ogg", "video/x-msvideo", "video/quicktime", "video/webm"),
    "file": ("application/pdf",),
}
_TEMPORARY = (500, 2, "Service temporarily unavailable")


@dataclass(eq=False)
class MessengerSimulator(MetaSimulator):
    counts_utf16: bool = True
    needs_messaging_type: bool = True
    messages_per_second: int = 300
    calls_per_hour: int | None = None  # 200 stopped an Instagram test app
    # With a default app set, staff who answer take the thread away from the bot.
    routes_conversations: bool = False

    name = "messenger"
    chat_type = MessengerChat
    has_groups = False
    token = "simulated-messenger-access-token"
    account_id = "300000000000001"
    app_id = str(APP_ID)
    inbox_app_id: ClassVar[int] = 263902037430900
    takes_templates: ClassVar[bool] = True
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
        "not_owner": (400, 10, "Another app is controlling this thread now.", 2018300),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._attachments: dict[str, tuple[str, Attachment]] = {}

    def routes(self) -> list[Route]:
        send = self.graph_route("/v{version:float}/{account}/messages", "messages", self._messages)
        path = "/v{version:float}/{account}/message_attachments"
        upload = self.graph_route(path, "upload", self._upload)
        return [*super().routes(), send, upload, self.route(uploads.PATH, self.serve_upload, "GET")]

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

    def takes(self, kind: str, file: Attachment) -> bool:
        return kind in ("audio", "video", "file") or (kind == "image" and file.is_picture)

    async def _upload(self, request: Request, call: Call) -> Json:
        self.admit(call)
        message = self.decode(self.need(call.payload, "message", str), "message")
        kind = self.need(self.need(message, "attachment", dict), "type", str)
        file = self.need(call.payload, "filedata", Attachment)
        file = replace(file, is_picture=kind == "image" and bool(read_picture(file.data)))
        if len(file.data) > (8 if kind == "image" else 25) * 2**20:
            raise self.error(400, 100, "Attachment size exceeds allowable limit", 2018109)
        if not self.takes(kind, file):
            raise self.error(400, 100, "Upload attachment failure.", 2018047)
        self._attachments[attachment_id := str(fresh_id())] = (kind, file)
        return {"attachment_id": attachment_id}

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
        if cast(MessengerChat, chat).inbox_has_thread:
            raise self.error(*self.refusals["not_owner"])
        if "template" not in payload["message"]:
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
        content = self.need(payload, "message", dict)
        kind = payload.get("messaging_type", None if self.needs_messaging_type else "RESPONSE")
        is_template = self.takes_templates and "template" in content
        if kind not in (["UTILITY"] if is_template else ["RESPONSE", "UPDATE", "MESSAGE_TAG"]):
            raise self.invalid("messaging_type")
        if len(self.need(content, "metadata", str, "")) >= 1000:
            raise self.invalid("message[metadata]")
        if len(content.keys() & {"text", "attachment", "template"}) > 1:
            raise self.error(400, 100, "Only one of text and attachment can be specified")
        files = [self._attached(content["attachment"])] if "attachment" in content else []
        if is_template:
            text = self.fill_template(self.need(content, "template", dict))
        else:
            text = "" if files else self.need(content, "text", str)
        if not (text.strip() or files):
            raise self.error(400, 100, "Message cannot be empty.", 2018034)
        self.check_length(text)
        return Message(
            text,
            plain(text),
            attachments=files,
            buttons=content.get("quick_replies"),
            choices=self._quick_replies(content) if "quick_replies" in content else [],
            reply_to=self.need(payload, "reply_to", dict, {}).get("mid"),
        )

    def _attached(self, attachment: Json) -> Attachment:
        attachment_id = self.need(self.need(attachment, "payload", dict), "attachment_id", str)
        kind, file = self._attachments.get(attachment_id, (None, None))
        if file is None or kind != attachment.get("type"):
            raise self.error(400, 100, "Possible invalid ID or you do not own it.", 2018074)
        return file

    def _quick_replies(self, content: Json) -> list[Choice]:
        replies = self.need(content, "quick_replies", list)
        if not 1 <= len(replies) <= 13:
            raise self.error(400, 105, "param message[quick_replies] has too many elements.")
        return [
            Choice(self.bounded(reply, "title", 20), self.bounded(reply, "payload", 1000))
            for reply in replies
            if self.need(reply, "content_type", str) == "text"
        ]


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
    inbox_app_id = 1217981644879628
    takes_templates = False
    credentials: ClassVar = META_CREDENTIALS | {
        "INSTAGRAM_ACCESS_TOKEN": token,
        "INSTAGRAM_APP_SECRET": app_secret,
    }
    refusals: ClassVar = MessengerSimulator.refusals | {
        "gone": (400, 100, "The requested user cannot be found.", 2534014),
        "outside_window": (400, 10, "This message is sent outside of allowed window.", 2534022),
        "not_owner": (400, 100, "The action is invalid since it's not the thread owner.", 2534037),
    }

    def takes(self, kind: str, file: Attachment) -> bool:
        return super().takes(kind, file) and file.media_type in _INSTAGRAM_TYPES[kind]

    async def _upload(self, request: Request, call: Call) -> Json:
        if self.account.token_type == "PAGE" and call.payload.get("platform") != "instagram":
            raise self.invalid("platform")
        return await super()._upload(request, call)

    def check_length(self, text: str) -> None:
        if len(text.encode(errors="surrogatepass")) > 1000:
            raise self.error(400, 100, "The length of the message sent is over 1000", 2534038)
