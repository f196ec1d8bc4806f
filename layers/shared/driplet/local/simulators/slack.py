"""Slack's Events API, and the Web API methods that reading a message and replying need."""

from __future__ import annotations

import hashlib
import hmac
import html
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from . import uploads
from .bodies import bearer, json_response
from .chat import Call, Chat, fresh_id
from .core import Simulator
from .installs import SLACK_SCOPES
from .limits import Bucket, SlidingWindow, utf16_length, whole_seconds
from .markup import CODE, EMPHASIS, FENCE, URL, Dialect, Marker, markdown_reader, plain
from .records import Json, Message, Refusal, Webhook

TOKEN = "xoxb-simulated-slack-bot-token"
SIGNING_SECRET = "simulated-slack-signing-secret"
TEAM_ID, APP_ID, BOT_ID, BOT_USER_ID = "T0DRIPLET", "A0DRIPLET", "B0DRIPLET", "U0DRIPLET"
_PING = r"<(?:@[UW]\w+|!(?:channel|here|everyone|subteam\^\w+))(?:\|[^<>]*)?>"


def _unescape(text: str) -> str:
    return re.sub("&(amp|lt|gt);", lambda match: html.unescape(match[0]), text)


_MRKDWN = Dialect(
    FENCE,
    CODE,
    Marker(r"<(?P<text>[@#!][^<>\s|]+)(?:\|[^<>]*)?>", "mention", literal=True),
    Marker(r"<(?P<url>[^<>\s|]+)\|(?P<text>[^<>]+)>"),
    Marker(r"<(?P<url>(?P<text>[^<>\s|]+))>", literal=True),
    URL,
    Marker(r"^(?:>|&gt;) ?(?P<text>.*)", "quote"),
    *EMPHASIS,
    unescape=_unescape,
)
_read_markdown = markdown_reader(html=False, breaks=True)


@dataclass(eq=False, repr=False)
class SlackChat(Chat):
    """In a channel or topic, the first thing said starts a thread and the rest follow in it.

    A message's `reply_to` is the thread that it was posted in.
    """

    sim: SlackSimulator

    def __post_init__(self) -> None:
        super().__post_init__()
        self.thread_ts: str | None = None
        self.posts: list[Json] = []  # by people, as their events had them

    def say(
        self,
        text: str,
        *,
        sender: str | None = None,
        mention: bool = True,
        reply_to: Message | int | str | None = None,
    ) -> Webhook:
        content = {"text": html.escape(text, quote=False)}
        if mention and self.group:
            content = {"type": "app_mention", "text": f"<@{BOT_USER_ID}> {content['text']}"}
        if reply_to is not None:
            quoted = self.quoted(reply_to)
            content["thread_ts"] = self.thread_ts or str(quoted.reply_to or quoted.id)
        return self._message(text, sender, content)

    def send_file(self, data: bytes, name: str, caption: str = "") -> Webhook:
        return self._share([self._file(data, name)], caption)

    def send_album(self, photos: Sequence[bytes], caption: str = "") -> list[Webhook]:
        return [self._share([self._file(data, "photo.jpg") for data in photos], caption)]

    def send_voice(self, data: bytes = b"OggS") -> Webhook:
        clip = {"mimetype": "audio/webm", "subtype": "slack_audio"}
        return self._share([self._file(data, "audio_message.webm") | clip], "")

    def send_content(self, content: Json) -> Webhook:
        text = content.get("text", "")
        mention = {"type": "app_mention", "text": f"<@{BOT_USER_ID}> {text}"} if self.group else {}
        return self._message(text, None, {"text": ""} | content | mention)

    def _file(self, data: bytes, name: str) -> Json:
        file = {"id": f"F{fresh_id()}", "name": name, "mimetype": uploads.media_type_of(name)}
        return file | {"size": len(data), "url_private": self.sim.uploads.add(data, name)}

    def _share(self, files: list[Json], caption: str) -> Webhook:
        text = html.escape(caption, quote=False)
        return self.send_content({"subtype": "file_share", "text": text, "files": files})

    def twin(self, mention: Webhook) -> Webhook:
        """The `message` event that Slack may send for the same words as an `app_mention`."""
        return self._callback(json.loads(mention.body)["event"] | {"type": "message"})

    def echo(self, message: Message) -> Webhook:
        """The bot's own message, reported back to it."""
        return self._callback(self.describe(message) | {"channel": self.id, "event_ts": message.id})

    def describe(self, message: Message) -> Json:
        author = {"user": BOT_USER_ID, "bot_id": BOT_ID, "app_id": APP_ID}
        thread = {"thread_ts": message.reply_to} if message.reply_to else {}
        return {"type": "message", "text": message.text, "ts": message.id, **author, **thread}

    def _message(self, text: str, sender: str | None, content: Json) -> Webhook:
        self.hear(ts := self.sim.new_ts(), text, sender)
        event = {"type": "message", "user": f"U{self.user_number(sender)}", "channel": self.id}
        if self.thread_ts:
            event["thread_ts"] = self.thread_ts
        elif self.group or self.topic is not None:
            self.thread_ts = ts
        event |= {"ts": ts, "event_ts": ts, "team": TEAM_ID} | content
        self.posts.append(event | {"type": "message"})
        self.sim.names[event["user"]] = (sender if self.group else None) or "User"
        return self._callback(event)

    def _callback(self, event: Json) -> Webhook:
        if event["type"] == "message":
            event["channel_type"] = "channel" if self.group else "im"
        return self.sim.webhook(
            {
                "type": "event_callback",
                "team_id": TEAM_ID,
                "api_app_id": APP_ID,
                "event_id": f"Ev{fresh_id()}",
                "event_time": int(self.sim.clock()),
                "authorizations": [{"team_id": TEAM_ID, "user_id": BOT_USER_ID, "is_bot": True}],
                "event": event,
            }
        )


@dataclass(eq=False)
class SlackSimulator(Simulator):
    post_burst: int = 3
    updates_per_minute: int = 50  # for the workspace
    markdown_mentions_ping: bool = True
    missing_scopes: tuple[str, ...] = ()
    names: dict[str, str] = field(default_factory=dict)  # by user id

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
        return [self.route("/{method}", self._dispatch, "GET", "POST"), files]

    def signature(self, body: bytes) -> dict[str, str]:
        timestamp = str(int(self.clock()))
        signed = f"v0:{timestamp}:".encode() + body
        digest = hmac.new(SIGNING_SECRET.encode(), signed, hashlib.sha256).hexdigest()
        return {"x-slack-request-timestamp": timestamp, "x-slack-signature": f"v0={digest}"}

    def new_chat_id(self, group: bool) -> str:
        return f"{'C' if group else 'D'}{fresh_id()}"

    def new_ts(self) -> str:
        return f"{int(self.clock())}.{fresh_id() % 10**6:06}"

    def error(self, *details: Any) -> Refusal:
        """Takes the error and, unless it is 200, the status."""
        error, status, *_ = *details, 200
        return Refusal(status, {"ok": False, "error": error})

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
        if call.method in ("users.info", "conversations.replies"):
            return {"ok": True} | self._look_up(request, call)
        methods: dict[str, Callable[[Call, SlackChat], Json]] = {
            "chat.postMessage": self._post,
            "chat.update": self._update,
            "chat.delete": self._delete,
        }
        if call.method not in methods:
            raise self.error("unknown_method")
        if "chat:write" in self.missing_scopes:
            raise self.error("missing_scope")
        channel = self.need(call.payload, "channel", str)
        if not (chat := self.find_chat(channel, group=not channel.startswith("D"))):
            raise self.error("channel_not_found")
        ts = call.payload.get("ts") or call.payload.get("thread_ts")
        chat = chat.room.homes.get(str(ts), chat) if ts else chat.in_topic(None)
        result = methods[call.method](call, cast(SlackChat, chat))
        return {"ok": True, "channel": channel, "ts": call.message_id} | result

    async def _download(self, request: Request, call: Call) -> Response:
        if bearer(request) != TOKEN or "files:read" in self.missing_scopes:
            return HTMLResponse("<html>Sign in to Slack</html>")
        return await self.serve_upload(request, call)

    def _look_up(self, request: Request, call: Call) -> Json:
        self.admit(call)
        query, is_user = call.payload, call.method == "users.info"
        if "json" in request.headers.get("content-type", ""):
            raise self.error("invalid_arguments")
        if ("users:read" if is_user else "channels:history") in self.missing_scopes:
            raise self.error("missing_scope")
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
        newer = [post for post in replies if float(post["ts"]) > float(query.get("oldest", 0))]
        start, limit = int(query.get("cursor", 0)), int(query.get("limit", 1000))
        page = sorted(newer, key=lambda post: float(post["ts"]))[start : start + limit]
        cursor = str(start + limit) if len(newer) > start + limit else ""
        parent = [post for post in posts if post["ts"] == ts]
        more = {"has_more": bool(cursor), "response_metadata": {"next_cursor": cursor}}
        return {"messages": parent + page} | more

    def _post(self, call: Call, chat: SlackChat) -> Json:
        message = self.admit_text(call, chat, "send", lambda: self._read(call, 40_000))
        thread = message.reply_to
        if thread and thread not in chat.room.homes and not self.open_unknown_chats:
            raise self.error("cannot_reply_to_message")
        self.spend(call, self.meter(chat.room, Bucket, self.post_burst, 1))
        return {"message": chat.describe(chat.post(call, message, self.new_ts()))}

    def _update(self, call: Call, chat: SlackChat) -> Json:
        call.message_id = call.payload.get("ts")
        new = self.admit_text(call, chat, "edit", lambda: self._read(call, 4000))
        message = chat.rewrite(call, self._target(call, chat), new)
        return {"text": message.text, "message": chat.describe(message)}

    def _delete(self, call: Call, chat: SlackChat) -> Json:
        call.message_id = call.payload.get("ts")
        self.admit(call, chat, "delete")
        chat.delete(self._target(call, chat).id)
        return {}

    def _target(self, call: Call, chat: SlackChat) -> Message:
        if not (message := chat.find(call.message_id)):
            raise self.error("message_not_found")
        self.spend(call, self.meter(call.method, SlidingWindow, self.updates_per_minute, 60))
        return message

    def _read(self, call: Call, limit: int) -> Message:
        payload = call.payload
        text, markdown = (self.need(payload, key, str, "") for key in ("text", "markdown_text"))
        if markdown and (text or payload.get("blocks")):
            raise self.error("markdown_text_conflict")
        if payload.get("blocks"):
            raise self.error("invalid_blocks")  # not simulated, so never passed unread
        if not (text or markdown).strip():
            raise self.error("no_text")
        size = len(text.encode()) if call.method == "chat.update" else utf16_length(text)
        if size > limit or utf16_length(markdown) > 12_000:
            raise self.error("msg_too_long")
        pings = re.findall(_PING, text or (markdown if self.markdown_mentions_ping else ""))
        if payload.get("link_names") in (True, "true", "1") or payload.get("parse") == "full":
            pings += re.findall(r"(?<![\w<])@\w+", text)
        if markdown:
            runs = _read_markdown(markdown).runs
        elif call.method == "chat.postMessage" and payload.get("mrkdwn") in (False, "false", "0"):
            runs = plain(_unescape(text))
        else:
            runs = _MRKDWN.read(text)
        thread = self.need(payload, "thread_ts", str, "") or None
        return Message(text or markdown, runs, pings=pings, reply_to=thread)
