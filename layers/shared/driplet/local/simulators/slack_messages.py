"""Posting, editing and deleting on Slack, and the limits that all its methods have."""

from dataclasses import dataclass, field, replace
from typing import cast

from .chat import Call, fresh_id
from .core import Simulator
from .limits import Bucket, Meter, SlidingWindow, utf16_length
from .records import Json, Message
from .slack_chat import SlackChat
from .slack_text import Blocks, failure, read_text

# Each for the whole workspace. Slack publishes these as the least that it allows.
_PER_MINUTE = {
    "chat.update": 50,
    "chat.delete": 50,
    "chat.startStream": 20,
    "chat.appendStream": 100,
    "chat.stopStream": 20,
    "assistant.threads.setStatus": 600,
    "agents.sessions.setStatus": 50,
    "files.getUploadURLExternal": 100,
    "files.completeUploadExternal": 100,
    "files.info": 100,
}


@dataclass(eq=False)
class SlackMessages(Simulator):
    post_burst: int = 3
    per_minute: dict[str, int] = field(default_factory=_PER_MINUTE.copy)
    markdown_mentions_ping: bool = True
    missing_scopes: tuple[str, ...] = ()
    names: dict[str, str] = field(default_factory=dict)  # by user id

    def new_ts(self) -> str:
        return f"{int(self.clock())}.{fresh_id() % 10**6:06}"

    def need_scope(self, scope: str) -> None:
        if scope in self.missing_scopes:
            raise failure("missing_scope")

    def chat_of(self, call: Call, name: str = "channel", scope: str = "chat:write") -> SlackChat:
        """The conversation that the call's channel, and its message or thread, belong to."""
        self.need_scope(scope)
        channel = self.need(call.payload, name, str)
        if not (chat := self.find_chat(channel, group=not channel.startswith("D"))):
            raise failure("channel_not_found")
        ts = call.payload.get("ts") or call.payload.get("thread_ts")
        return cast(SlackChat, chat.room.homes.get(str(ts), chat) if ts else chat.in_topic(None))

    def thread_of(self, call: Call, chat: SlackChat) -> str | None:
        thread = self.need(call.payload, "thread_ts", str, "")
        if thread and thread not in chat.room.homes and not self.open_unknown_chats:
            raise failure("cannot_reply_to_message")
        return thread or None

    def message_of(self, call: Call, chat: SlackChat) -> Message:
        if not (message := chat.find(call.message_id)):
            raise failure("message_not_found")
        return message

    def method_meter(self, call: Call) -> Meter:
        return self.meter(call.method, SlidingWindow, self.per_minute[call.method], 60)

    def channel_meter(self, chat: SlackChat) -> Meter:
        """New messages, by whichever method."""
        return self.meter(chat.room, Bucket, self.post_burst, 1)

    def laid_out(self, message: Message, layout: Json) -> Message:
        """Blocks show in place of the text, and attachments under it."""
        shown = Blocks(self.markdown_mentions_ping, [] if layout.get("blocks") else message.runs)
        shown.read(layout.get("blocks", []))
        for attachment in self.need(layout, "attachments", list, []):
            if not isinstance(attachment, dict) or "blocks" not in attachment:
                raise failure("invalid_attachments")
            shown.read(attachment["blocks"])
        message = replace(message, runs=shown.runs, pings=message.pings + shown.pings)
        return replace(message, choices=shown.choices, tasks=shown.tasks)

    def post_message(self, call: Call) -> Json:
        chat, layout = self.chat_of(call), _layout_in(call.payload)
        message = self.admit_text(call, chat, "send", lambda: self._read(call, layout))
        message = replace(message, reply_to=self.thread_of(call, chat))
        self.spend(call, self.channel_meter(chat))
        chat.layouts[ts := self.new_ts()] = layout
        return {
            "channel": chat.id,
            "ts": ts,
            "message": chat.describe(chat.post(call, message, ts)),
        }

    def update_message(self, call: Call) -> Json:
        chat, ts = self.chat_of(call), self.need(call.payload, "ts", str)
        call.message_id = ts
        # What an edit does not name is kept.
        layout = chat.layouts.get(ts, {}) | _layout_in(call.payload)
        new = self.admit_text(call, chat, "edit", lambda: self._read(call, layout))
        old = self.message_of(call, chat)
        if ts in chat.streaming:
            raise failure("streaming_state_conflict")
        self.spend(call, self.method_meter(call))
        chat.layouts[ts] = layout
        message = chat.describe(chat.rewrite(call, old, new))
        return {"channel": chat.id, "ts": ts, "text": new.text, "message": message}

    def delete_message(self, call: Call) -> Json:
        chat, call.message_id = self.chat_of(call), call.payload.get("ts")
        self.admit(call, chat, "delete")
        message = self.message_of(call, chat)
        self.spend(call, self.method_meter(call))
        chat.delete(message.id)
        return {"channel": chat.id, "ts": message.id}

    def _read(self, call: Call, layout: Json) -> Message:
        payload, is_edit = call.payload, call.method == "chat.update"
        text, markdown = (self.need(payload, key, str, "") for key in ("text", "markdown_text"))
        if markdown and (text or payload.get("blocks")):
            raise failure("markdown_text_conflict")
        if not ((text or markdown).strip() or payload.get("blocks") or payload.get("attachments")):
            raise failure("no_text")
        if len(text.encode()) > 4000 if is_edit else utf16_length(text) > 40_000:
            raise failure("msg_too_long")
        mrkdwn = is_edit or payload.get("mrkdwn") not in (False, "false", "0")
        return self.laid_out(
            replace(read_text(payload, mrkdwn=mrkdwn), text=text or markdown), layout
        )


def _layout_in(payload: Json) -> Json:
    layout = {name: payload[name] for name in ("blocks", "attachments") if name in payload}
    markdown = payload.get("markdown_text")
    return layout | ({"blocks": [{"type": "markdown", "text": markdown}]} if markdown else {})
