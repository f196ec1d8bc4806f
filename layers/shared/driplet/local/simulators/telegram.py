"""The Telegram Bot API."""

import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, ClassVar, cast

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .chat import Call, fresh_id
from .core import Simulator
from .limits import Bucket, FixedWindow, Meter, SlidingWindow, whole_seconds
from .records import Json, Message, Refusal, Webhook
from .telegram_account import TelegramAccount
from .telegram_chat import BOT, TelegramChat
from .telegram_forms import read_message, with_buttons
from .telegram_text import bad_request, failure

TOKEN = f"{BOT['id']}:simulated-telegram-bot-token"
SECRET = "simulated-telegram-webhook-secret"
HEAVY_LENGTH = 2110
# Forms and query strings carry these as JSON text.
_ENCODED = (
    *("entities", "rich_message", "reply_markup", "reply_parameters", "link_preview_options"),
    *("allowed_updates", "commands", "can_stop", "keep_on_stop", "drop_pending_updates"),
    *("draft_id", "message_id", "message_thread_id", "offset", "limit", "timeout"),
    *("direct_messages_topic_id", "caption_entities", "message_ids"),
)
_NOT_MODIFIED = (
    "message is not modified: specified new message content and reply markup are exactly the same"
    " as a current content and reply markup of the message"
)


@dataclass(eq=False)
class TelegramSimulator(Simulator):
    private_burst: int = 3
    private_edits_are_limited: bool = True
    drafts_count_as_messages: bool = False
    typing_counts_in_groups: bool = False  # toward the 20 a minute
    ordinary_messages_can_be_heavy: bool = False
    group_minute_is_fixed: bool = False  # a sliding one stands for a fixed one of any phase
    messages_per_second: int | None = 30  # for the whole bot
    stop_id_is_string: bool = True
    tap_deadline: float = 15.0
    privacy_mode: bool = False  # as getMe reports it

    name = "telegram"
    chat_type = TelegramChat
    url_setting = "TELEGRAM_API_URL"
    credentials: ClassVar = {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_WEBHOOK_SECRET": SECRET}
    refusals: ClassVar = {
        "unknown": (500, "Internal Server Error"),
        "blocked": (403, "Forbidden: bot was blocked by the user"),
        "gone": (400, "Bad Request: chat not found"),
        "markup": (400, "Bad Request: can't parse entities: unsupported markup"),
        "drafts": (400, "Bad Request: TEXTDRAFT_PEER_INVALID"),
        "rich": (404, "Not Found: method not found"),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.migrated: dict[str, int] = {}
        self.taps: dict[str, tuple[TelegramChat, float]] = {}  # by query id
        self.account = TelegramAccount(self, SECRET, privacy_mode=self.privacy_mode)
        self._chat_methods: dict[str, Callable[[Call, TelegramChat], Any]] = {
            "sendmessage": self._send,
            "sendrichmessage": self._send,
            "sendphoto": self._send,
            "senddocument": self._send,
            "sendmessagedraft": self._draft,
            "sendrichmessagedraft": self._draft,
            "editmessagetext": self._edit,
            "editmessagereplymarkup": self._edit,
            "deletemessage": self._delete,
            "sendchataction": self._typing,
        }

    def queue(self, webhook: Webhook) -> None:
        """Holds a user's update for getUpdates, if its kind is allowed."""
        self.account.queue(json.loads(webhook.body))

    def store_file(self, data: bytes, suffix: str) -> Json:
        file_id = f"file{fresh_id()}"
        file = {"file_id": file_id, "file_unique_id": f"u{file_id}", "file_size": len(data)}
        self.account.files[file_id] = (file | {"file_path": f"files/{file_id}.{suffix}"}, data)
        return file

    def answer_inline(self, response: Json) -> None:
        """A webhook may answer with a call, and is not told how that went."""
        if str(response.get("method")).lower() == "answercallbackquery":
            with contextlib.suppress(Refusal):
                self._answer_tap(response)

    def _answer_tap(self, payload: Json) -> bool:
        query = self.need(payload, "callback_query_id", str)
        chat, tapped = self.taps.pop(query, (None, 0.0))
        if chat is None or self.clock() - tapped > self.tap_deadline:
            raise bad_request(
                "query is too old and response timeout expired or query ID is invalid"
            )
        chat.unanswered_taps.discard(query)
        return True

    def routes(self) -> list[Route]:
        return [
            self.route("/bot{token}/{method}", self._dispatch, "GET", "POST"),
            self.route("/file/bot{token}/files/{file_id}.{suffix}", self._download, "GET"),
        ]

    def signature(self, body: bytes) -> dict[str, str]:
        secret = self.account.webhook_secret
        return {"x-telegram-bot-api-secret-token": secret} if secret else {}

    def new_chat_id(self, group: bool) -> int:
        return -1_000_000_000_000 - fresh_id() if group else fresh_id()

    def error(self, *details: Any) -> Refusal:
        return failure(*details)

    def invalid(self, name: str) -> Refusal:
        return bad_request(f"can't parse {name}")

    def gateway_error(self, status: int) -> Refusal:
        return failure(status, HTTPStatus(status).phrase)

    def throttled(self, wait: float) -> Refusal:
        seconds = whole_seconds(wait)
        refusal = failure(
            429, f"Too Many Requests: retry after {seconds}", {"retry_after": seconds}
        )
        refusal.headers["retry-after"] = str(seconds)
        return refusal

    async def _dispatch(self, request: Request, call: Call) -> Json:
        call.method = request.path_params["method"]
        if request.path_params["token"] != TOKEN:
            raise failure(401, "Unauthorized")
        for name in _ENCODED:
            if isinstance(value := call.payload.get(name), str):
                call.payload[name] = self.decode(value, name)
        if call.method.lower() == "deletebusinessmessages":
            return {"ok": True, "result": self._delete_for_business(call)}
        if method := self._chat_methods.get(call.method.lower()):
            return {"ok": True, "result": method(call, self._chat(call))}
        self.admit(call)
        if call.method.lower() == "answercallbackquery":
            return {"ok": True, "result": self._answer_tap(call.payload)}
        if call.method.lower() == "getupdates":
            return {"ok": True, "result": await self.account.poll(request, call)}
        return {"ok": True, "result": self.account.administer(call)}

    def _chat(self, call: Call) -> TelegramChat:
        chat_id = str(call.payload.get("chat_id", ""))
        chat = None
        if re.fullmatch(r"-?\d{1,18}", chat_id):
            chat = self.find_chat(int(chat_id), group=chat_id.startswith("-"))
        if chat is None:
            raise bad_request("chat not found" if chat_id else "chat_id is empty")
        call.chat = chat
        if chat_id in self.migrated:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise failure(400, description, {"migrate_to_chat_id": self.migrated[chat_id]})
        connection = call.payload.get("business_connection_id")
        if connection != cast(TelegramChat, chat).connection_id and not self.open_unknown_chats:
            if connection:
                raise bad_request("business connection not found")
            raise failure(403, "Forbidden: bot can't initiate conversation with a user")
        if "message_id" in call.payload:
            return cast(TelegramChat, chat.room.homes.get(str(call.payload["message_id"]), chat))
        if direct_topic := cast(TelegramChat, chat).direct_topic:
            if call.method.lower() == "sendchataction":
                raise bad_request("chat actions can't be sent to channel direct messages chats")
            if call.payload.get("direct_messages_topic_id") != direct_topic:
                raise bad_request("channel direct messages topic must be specified")
        topic = self.need(call.payload, "message_thread_id", int, 0) or None
        if topic and topic not in chat.room.topics and not self.open_unknown_chats:
            raise bad_request("message thread not found")
        return cast(TelegramChat, chat.in_topic(topic))

    def _send(self, call: Call, chat: TelegramChat) -> Json:
        message = self.admit_text(call, chat, "send", lambda: read_message(self, call))
        if chat.business and call.time - chat.last_heard > 24 * 3600:
            raise bad_request("BUSINESS_PEER_USAGE_MISSING")
        reply = self.need(call.payload, "reply_parameters", dict, {})
        if str(reply.get("message_id")) in chat.room.homes:
            message = replace(message, reply_to=reply["message_id"])
        elif reply and not reply.get("allow_sending_without_reply") and not self.open_unknown_chats:
            raise bad_request("message to be replied not found")
        self._spend_message(call, chat, added=len(message.text))
        return chat.describe(chat.post(call, message, fresh_id()))

    def _edit(self, call: Call, chat: TelegramChat) -> Json:
        call.message_id = call.payload.get("message_id")
        old = chat.find(call.message_id)

        def read() -> Message:
            if old is None:
                raise bad_request("message to edit not found")
            keeps_text = call.method.lower() == "editmessagereplymarkup"
            if old.attachments and not keeps_text:
                raise bad_request("there is no text in the message to edit")
            return with_buttons(self, call, old) if keeps_text else read_message(self, call)

        new = self.admit_text(call, chat, "edit", read)
        assert old
        if (new.runs, new.entities, new.buttons) == (old.runs, old.entities, old.buttons):
            raise bad_request(_NOT_MODIFIED)
        if chat.group or self.private_edits_are_limited:
            self._spend_message(call, chat, added=len(new.text) - len(old.text))
        return chat.describe(chat.rewrite(call, old, new))

    def _delete(self, call: Call, chat: TelegramChat) -> bool:
        call.message_id = call.payload.get("message_id")
        self.admit(call, chat, "delete")
        if not (message := chat.find(call.message_id)):
            raise bad_request("message to delete not found")
        if call.time - message.time >= 48 * 3600:
            raise bad_request("message can't be deleted")
        chat.delete(message.id)
        return True

    def _delete_for_business(self, call: Call) -> bool:
        connection = self.need(call.payload, "business_connection_id", str)
        if not (chat := self.find_chat(connection.removeprefix("connection-"))):
            raise bad_request("business connection not found")
        self.admit(call, chat, "delete")
        for message_id in filter(chat.find, self.need(call.payload, "message_ids", list)):
            chat.delete(message_id)
        return True

    def _draft(self, call: Call, chat: TelegramChat) -> bool:
        draft = self.admit_text(call, chat, "draft", lambda: read_message(self, call, blank=True))
        if chat.group or chat.business:
            raise self.error(*self.refusals["drafts"])
        draft_id = self.need(call.payload, "draft_id", int, 0)
        if not draft_id or not -(2**63) <= draft_id < 2**63:
            raise bad_request("RANDOM_ID_INVALID")
        shared = self._message_meters(chat) if self.drafts_count_as_messages else []
        self.spend(call, *self._preview_meters(chat), *shared)
        stop_data = str(draft_id) if call.payload.get("can_stop") else None
        chat.keep_on_stop = bool(call.payload.get("keep_on_stop"))
        chat.show_draft(replace(draft, id=draft_id, time=call.time, stop_data=stop_data), 30)
        return True

    def _typing(self, call: Call, chat: TelegramChat) -> bool:
        self.admit(call, chat, "typing")
        if call.payload.get("action") != "typing":
            raise bad_request("wrong parameter action in request")
        shared = [self._group_minute(chat)] if chat.group and self.typing_counts_in_groups else []
        self.spend(call, *self._preview_meters(chat), *shared)
        chat.typing_until = call.time + 5
        return True

    def _sliding(self, scope: object, *windows: tuple[int, float]) -> list[Meter]:
        return [self.meter(scope, SlidingWindow, *window) for window in windows]

    def _preview_meters(self, chat: TelegramChat) -> list[Meter]:
        return self._sliding((chat.room, "previews"), (20, 5), (40, 30))

    def _group_minute(self, chat: TelegramChat) -> Meter:
        shape: type[Meter] = FixedWindow if self.group_minute_is_fixed else SlidingWindow
        return self.meter(chat.room, shape, 20, 60)

    def _message_meters(self, chat: TelegramChat) -> list[Meter]:
        if chat.group:
            return [*self._sliding(chat.room, (5, 5)), self._group_minute(chat)]
        return [self.meter(chat.room, Bucket, self.private_burst, 1)]

    def _spend_message(self, call: Call, chat: TelegramChat, added: int) -> None:
        meters = self._message_meters(chat)
        can_be_heavy = chat.group and (call.rich or self.ordinary_messages_can_be_heavy)
        if can_be_heavy and added >= HEAVY_LENGTH:
            meters += self._sliding((chat.room, "heavy"), (1, 5), (5, 60))
        if self.messages_per_second:
            meters += self._sliding("bot", (self.messages_per_second, 1))
        self.spend(call, *meters, least_wait=3 if chat.group else 0)

    async def _download(self, request: Request, call: Call) -> Response:
        call.method = "download"
        self.admit(call)
        file = self.account.files.get(request.path_params["file_id"])
        if request.path_params["token"] != TOKEN or file is None:
            raise failure(404, "Not Found")
        return Response(file[1], media_type="application/octet-stream")
