"""A Slack conversation from the user's side, and the events that it sends."""

import html
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol
from urllib.parse import urlencode

from . import uploads
from .chat import Call, Chat, Host, fresh_id
from .records import Choice, Json, Message, Webhook
from .slack_text import actions_in

TEAM_ID, APP_ID, BOT_ID, BOT_USER_ID = "T0DRIPLET", "A0DRIPLET", "B0DRIPLET", "U0DRIPLET"
_SESSION_SECONDS = 3600


class SlackHost(Host, Protocol):
    names: dict[str, str]

    def new_ts(self) -> str: ...

    def sign(self, body: bytes) -> Webhook: ...


@dataclass
class Stream:
    expires: float
    # "markdown_text" or "chunks", whichever came first.
    mode: str = ""
    blocks: list[Json] = field(default_factory=list)
    closed_as: str = ""

    def why_closed(self, now: float) -> str:
        """The error for a call to it, or "" while it is open."""
        return self.closed_as or ("message_not_in_streaming_state" if now >= self.expires else "")


@dataclass(eq=False, repr=False)
class SlackChat(Chat):
    """In a channel or topic, the first thing said starts a thread and the rest follow in it.

    A message's `reply_to` is the thread that it was posted in.
    """

    sim: SlackHost

    def __post_init__(self) -> None:
        super().__post_init__()
        self.thread_ts: str | None = None
        self.posts: list[Json] = []  # by people, as their events had them
        # By `ts`.
        self.layouts: dict[str, Json] = {}  # a message's `blocks` and `attachments`
        self.streams: dict[str, Stream] = {}
        self._processing_until = -math.inf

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

    def press_stop(self, sender: str | None = None) -> Webhook | None:
        """Slack halts the streams itself, but leaves the button for the app to take away."""
        if not self.can_stop:
            return None
        halted = self.streaming
        for ts in halted:
            self.streams[ts].closed_as = "stopped_by_user"
        event = {"type": "agent_session_stopped", "channel": self.id, "thread_ts": self.thread_ts}
        event |= {"user": f"U{self.user_number(sender)}", "event_ts": self.sim.new_ts()}
        return self._callback(event | {"streaming_message_ts": halted})

    def _tap(self, message: Message, choice: Choice, sender: str | None) -> Webhook:
        post, user = self.describe(message), f"U{self.user_number(sender)}"
        label = {"type": "plain_text", "text": html.escape(choice.label, quote=False)}
        action: Json = {"type": "button", "action_id": choice.data, "text": label}
        for block, button in actions_in(post):
            if button.get("action_id") == choice.data:
                action = button | action | {"block_id": block.get("block_id", "x1")}
        thread = {"thread_ts": message.reply_to} if message.reply_to else {}
        self.sim.names[user] = name = (sender if self.group else None) or "User"
        tap = {
            "type": "block_actions",
            "api_app_id": APP_ID,
            "team": {"id": TEAM_ID},
            "user": {"id": user, "username": name.lower(), "team_id": TEAM_ID},
            "channel": {"id": self.id, "name": "general" if self.group else "directmessage"},
            "container": {"type": "message", "message_ts": message.id, "channel_id": self.id}
            | thread,
            "message": post,
            "actions": [action | {"action_ts": self.sim.new_ts()}],
        }
        body = urlencode({"payload": json.dumps(tap, separators=(",", ":"))})
        self.unanswered_taps.add(body)
        signed = self.sim.sign(body.encode())
        form = {"content-type": "application/x-www-form-urlencoded"}
        return replace(signed, headers=signed.headers | form)

    def acknowledge(self, webhook: Webhook, status: int, body: bytes | str | Json = b"") -> None:
        if status == 200:
            self.unanswered_taps.discard(webhook.body.decode())

    @property
    def streaming(self) -> list[str]:
        """The messages that can still be appended to."""
        now = self.sim.clock()
        return [
            ts for ts, each in self.streams.items() if self.find(ts) and not each.why_closed(now)
        ]

    @property
    def can_stop(self) -> bool:
        """The button belongs to the thread's session, and not to a message."""
        return self.sim.clock() < self._processing_until

    def extend(self, call: Call, old: Message, new: Message) -> Message:
        """Unlike an edit, this leaves no mark on the message."""
        kept = replace(new, id=old.id, time=old.time, reply_to=old.reply_to)
        return self._store(call, replace(kept, stop_data=old.stop_data))

    def set_session(self, status: str) -> None:
        processing = status == "processing"
        self._processing_until = self.sim.clock() + _SESSION_SECONDS if processing else -math.inf
        for ts, message in self._messages.items():
            shows_button = processing and ts in self.streaming
            self._messages[ts] = replace(message, stop_data=ts if shows_button else None)

    def twin(self, mention: Webhook) -> Webhook:
        """The `message` event that Slack may send for the same words as an `app_mention`."""
        return self._callback(json.loads(mention.body)["event"] | {"type": "message"})

    def echo(self, message: Message) -> Webhook:
        """The bot's own message, reported back to it."""
        return self._callback(self.describe(message) | {"channel": self.id, "event_ts": message.id})

    def describe(self, message: Message) -> Json:
        author = {"user": BOT_USER_ID, "bot_id": BOT_ID, "app_id": APP_ID}
        # A message that has replies names itself as their thread.
        has_replies = any(post.get("thread_ts") == message.id for post in self.posts)
        thread = message.reply_to or (has_replies and message.id)
        post = {"type": "message", "text": message.text, "ts": message.id, **author}
        return (
            post | self.layouts.get(str(message.id), {}) | ({"thread_ts": thread} if thread else {})
        )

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
