"""The Telegram methods that concern the bot itself: webhook, polling, commands and files."""

import asyncio
import re
from typing import Any
from urllib.parse import urlsplit

from starlette.requests import Request

from .chat import Call
from .core import Simulator
from .limits import SlidingWindow
from .records import Json
from .telegram_chat import BOT
from .telegram_text import bad_request, failure

_OTHER_POLLER = (
    "Conflict: terminated by other getUpdates request;"
    " make sure that only one bot instance is running"
)
_WEBHOOK_ACTIVE = (
    "Conflict: can't use getUpdates method while webhook is active;"
    " use deleteWebhook to delete the webhook first"
)
# What getMe always reports, as for a new bot.
_ABILITIES = {
    "can_join_groups": True,
    "supports_guest_queries": False,
    "supports_inline_queries": False,
    "needs_inline_query_location": False,
    "can_connect_to_business": False,
    "has_main_web_app": False,
    "has_topics_enabled": False,
    "allows_users_to_create_topics": False,
    "has_topic_sidebar": False,
    "can_manage_bots": False,
    "supports_join_request_queries": False,
}


class TelegramAccount:
    def __init__(self, sim: Simulator, webhook_secret: str, *, privacy_mode: bool) -> None:
        self.webhook_url = ""
        self.webhook_secret = webhook_secret
        self.webhook_error: str | None = None  # for getWebhookInfo to report
        self.allowed_updates: list[str] = []
        self.commands: list[Json] = []
        self.files: dict[str, tuple[Json, bytes]] = {}
        self.privacy_mode = privacy_mode
        self._sim = sim
        self._updates: list[Json] = []
        self._poller: Call | None = None

    def queue(self, update: Json) -> None:
        if not self.allowed_updates or update.keys() & self.allowed_updates:
            self._updates.append(update)

    def administer(self, call: Call) -> Any:
        match call.method.lower():
            case "getme":
                return BOT | _ABILITIES | {"can_read_all_group_messages": not self.privacy_mode}
            case "getfile":
                if not (file := self.files.get(self._sim.need(call.payload, "file_id", str))):
                    raise bad_request("invalid file_id")
                if len(file[1]) > 20 * 2**20:
                    raise bad_request("file is too big")
                return file[0]
            case "setwebhook" | "deletewebhook":
                self._set_webhook(call)
            case "getwebhookinfo":
                return self._webhook_info()
            case "setmycommands":
                self._set_commands(self._sim.need(call.payload, "commands", list))
            case "getmycommands":
                return self.commands
            case _:
                raise failure(404, "Not Found: method not found")
        return True

    def _set_webhook(self, call: Call) -> None:
        url = self._sim.need(call.payload, "url", str, "")
        secret = self._sim.need(call.payload, "secret_token", str, "")
        if url:
            if not url.startswith("https://"):
                raise bad_request("bad webhook: An HTTPS URL must be provided for webhook")
            if urlsplit(url).netloc.partition(":")[2] not in ("", "80", "88", "443", "8443"):
                raise bad_request(
                    "bad webhook: Webhook can be set up only on ports 80, 88, 443 or 8443"
                )
            if not re.fullmatch(r"[A-Za-z0-9_-]{0,256}", secret):
                raise bad_request("secret token contains unallowed characters")
            self._sim.spend(call, self._sim.meter("setWebhook", SlidingWindow, 1, 1))
            self.webhook_secret = secret
        self.webhook_url = url
        self._allow(call)
        if call.payload.get("drop_pending_updates"):
            self._updates.clear()

    def _webhook_info(self) -> Json:
        info: Json = {"url": self.webhook_url, "has_custom_certificate": False}
        if self.allowed_updates:
            info["allowed_updates"] = self.allowed_updates
        if self.webhook_error:
            info |= {
                "last_error_date": int(self._sim.clock()),
                "last_error_message": self.webhook_error,
            }
        return info | {"pending_update_count": len(self._updates)}

    def _set_commands(self, commands: list[Any]) -> None:
        if len(commands) > 100 or not all(isinstance(command, dict) for command in commands):
            raise self._sim.invalid("commands")
        for command in commands:
            if not re.fullmatch(r"[a-z0-9_]{1,32}", self._sim.need(command, "command", str)):
                raise bad_request("BOT_COMMAND_INVALID")
            if not 1 <= len(self._sim.need(command, "description", str).strip()) <= 256:
                raise bad_request("BOT_COMMAND_DESCRIPTION_INVALID")
        self.commands = commands

    def _allow(self, call: Call) -> None:
        self.allowed_updates = self._sim.need(
            call.payload, "allowed_updates", list, self.allowed_updates
        )

    async def poll(self, request: Request, call: Call) -> list[Json]:
        self._allow(call)
        offset = self._sim.need(call.payload, "offset", int, 0)
        ends = asyncio.get_running_loop().time() + self._sim.need(call.payload, "timeout", int, 0)
        self._poller = call
        while not self.webhook_url:
            if self._poller is not call:
                raise failure(409, _OTHER_POLLER)
            while self._updates and self._updates[0]["update_id"] < offset:
                del self._updates[0]
            expired = asyncio.get_running_loop().time() >= ends
            if self._updates or expired or await request.is_disconnected():
                return self._updates[: self._sim.need(call.payload, "limit", int, 100)]
            # Not an event: `queue` may be called from another thread.
            await asyncio.sleep(0.05)
        raise failure(409, _WEBHOOK_ACTIVE)
