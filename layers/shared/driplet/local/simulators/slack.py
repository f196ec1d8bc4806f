"""Slack's Events API, and the Web API methods that reading a message and replying need."""

import hashlib
import hmac
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from . import uploads
from .bodies import bearer, json_response
from .chat import Call, fresh_id
from .installs import SLACK_SCOPES
from .limits import whole_seconds
from .records import Json, Refusal
from .slack_chat import BOT_ID, BOT_USER_ID, TEAM_ID, SlackChat
from .slack_files import UPLOAD_PATH, SlackFiles
from .slack_streams import SlackStreams
from .slack_text import failure

TOKEN = "xoxb-simulated-slack-bot-token"
SIGNING_SECRET = "simulated-slack-signing-secret"
_WITHOUT_JSON = ("users.info", "conversations.replies", "files.getUploadURLExternal", "files.info")
# A form holds these as JSON.
_NESTED = ("blocks", "attachments", "chunks", "files")


@dataclass(eq=False)
class SlackSimulator(SlackStreams, SlackFiles):
    name = "slack"
    chat_type = SlackChat
    url_setting = "SLACK_API_URL"
    credentials: ClassVar = {"SLACK_BOT_TOKEN": TOKEN, "SLACK_SIGNING_SECRET": SIGNING_SECRET}
    refusals: ClassVar = {
        "unknown": ("internal_error",),
        "blocked": ("not_in_channel",),
        "gone": ("channel_not_found",),
    }

    def routes(self) -> list[Route]:
        files = self.route(uploads.PATH, self._download, "GET")
        upload = self.route(UPLOAD_PATH, self.receive_upload)
        return [self.route("/{method}", self._dispatch, "GET", "POST"), files, upload]

    def signature(self, body: bytes) -> dict[str, str]:
        timestamp = str(int(self.clock()))
        signed = f"v0:{timestamp}:".encode() + body
        digest = hmac.new(SIGNING_SECRET.encode(), signed, hashlib.sha256).hexdigest()
        return {"x-slack-request-timestamp": timestamp, "x-slack-signature": f"v0={digest}"}

    def new_chat_id(self, group: bool) -> str:
        return f"{'C' if group else 'D'}{fresh_id()}"

    def error(self, *details: Any) -> Refusal:
        """Takes the error and, unless it is 200, the status."""
        return failure(*details)

    def invalid(self, name: str) -> Refusal:
        return self.error("invalid_json" if name == "body" else "invalid_arguments")

    def outage(self) -> Refusal:
        return self.error("service_unavailable", 503)

    def throttled(self, wait: float) -> Refusal:
        refusal = self.error("ratelimited", 429)
        refusal.headers["retry-after"] = str(whole_seconds(wait))
        return refusal

    async def _dispatch(self, request: Request, call: Call) -> Any:
        call.method = request.path_params["method"]
        if (token := bearer(request)) != TOKEN:
            raise self.error("invalid_auth" if token else "not_authed")
        if call.method == "auth.test":
            self.admit(call)
            bot = {"user": "driplet", "user_id": BOT_USER_ID, "bot_id": BOT_ID}
            me = {"ok": True, "team": "Workspace", "team_id": TEAM_ID, **bot}
            scopes = ",".join(sorted(SLACK_SCOPES.difference(self.missing_scopes)))
            return json_response(call, me, headers={"x-oauth-scopes": scopes})
        methods: dict[str, Callable[[Call], Json]] = {
            "users.info": self._look_up,
            "conversations.replies": self._look_up,
            "chat.postMessage": self.post_message,
            "chat.update": self.update_message,
            "chat.delete": self.delete_message,
            "chat.startStream": self.start_stream,
            "chat.appendStream": self.continue_stream,
            "chat.stopStream": self.continue_stream,
            "assistant.threads.setStatus": self.set_status,
            "agents.sessions.setStatus": self.set_session,
            "files.getUploadURLExternal": self.begin_upload,
            "files.completeUploadExternal": self.complete_upload,
            "files.info": self.describe_file,
        }
        if call.method not in methods:
            raise self.error("unknown_method")
        if call.method in _WITHOUT_JSON and "json" in request.headers.get("content-type", ""):
            raise self.error("invalid_arguments")
        for name in _NESTED:
            if isinstance(call.payload.get(name), str):
                call.payload[name] = self.decode(call.payload[name], name)
        return {"ok": True} | methods[call.method](call)

    async def _download(self, request: Request, call: Call) -> Response:
        if bearer(request) != TOKEN or "files:read" in self.missing_scopes:
            return HTMLResponse("<html>Sign in to Slack</html>")
        return await self.serve_upload(request, call)

    def _look_up(self, call: Call) -> Json:
        self.admit(call)
        query, is_user = call.payload, call.method == "users.info"
        history = "im:history" if query.get("channel", "").startswith("D") else "channels:history"
        self.need_scope("users:read" if is_user else history)
        if is_user:
            if (name := self.names.get(query.get("user", ""))) is None:
                raise self.error("user_not_found")
            profile = {"display_name": "", "real_name": name}
            return {"user": {"id": query["user"], "name": name.lower(), "profile": profile}}
        room, ts = self.rooms.get(self.need(query, "channel", str)), self.need(query, "ts", str)
        if not (chat := cast(SlackChat | None, room and room.homes.get(ts))):
            raise self.error("thread_not_found")
        posts = [*chat.posts, *map(chat.describe, chat.messages)]
        replies = [post for post in posts if post.get("thread_ts") == ts != post["ts"]]
        oldest, latest = float(query.get("oldest", 0)), float(query.get("latest", math.inf))
        ends = (oldest, latest) if query.get("inclusive") in ("true", "1") else ()
        times = ((post, float(post["ts"])) for post in replies)
        newer = [post for post, at in times if oldest < at < latest or at in ends]
        start, limit = int(query.get("cursor", 0)), int(query.get("limit", 1000))
        page = sorted(newer, key=lambda post: float(post["ts"]))[start : start + limit]
        cursor = str(start + limit) if len(newer) > start + limit else ""
        parent = [post for post in posts if post["ts"] == ts]
        more = {"has_more": bool(cursor), "response_metadata": {"next_cursor": cursor}}
        return {"messages": parent + page} | more
