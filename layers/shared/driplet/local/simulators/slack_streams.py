"""Slack's native streams, the status line, and an agent's session with its stop button.

For faults and in the log, a start is a "send", and an append or a stop is an "edit".
"""

from dataclasses import dataclass, replace

from .chat import Call
from .limits import utf16_length
from .records import Json, Message
from .slack_chat import TEAM_ID, SlackChat, Stream
from .slack_messages import SlackMessages
from .slack_text import MAX_MARKDOWN, failure, read_task

_SESSION_STATES = ("active", "processing", "suspended", "closed")
_STATUS_SECONDS = 120


@dataclass(eq=False)
class SlackStreams(SlackMessages):
    # Slack documents neither: they are what its users have measured.
    stream_seconds: float = 300
    stream_bytes: int = 11_000
    # The error that each start meets, as where a kind of channel takes no streams.
    streams_refused: str = ""

    def start_stream(self, call: Call) -> Json:
        chat, stream = self.chat_of(call), Stream(call.time + self.stream_seconds)
        message = self.admit_text(call, chat, "send", lambda: self._extend(call, stream))
        if self.streams_refused:
            raise failure(self.streams_refused)
        if not (thread := self.thread_of(call, chat)):
            raise failure("invalid_arguments")
        if chat.group:
            self._check_recipient(call.payload)
        self.spend(call, self.method_meter(call), self.channel_meter(chat))
        chat.streams[ts := self.new_ts()] = stream
        chat.layouts[ts] = {"blocks": stream.blocks}
        chat.post(call, replace(message, reply_to=thread), ts)
        if "assistant:write" not in self.missing_scopes:  # An agent's stream opens its session.
            chat.set_session("processing")
        return {"channel": chat.id, "ts": ts}

    def continue_stream(self, call: Call) -> Json:
        """An append, or the stop."""
        chat, ts = self.chat_of(call), self.need(call.payload, "ts", str)
        call.message_id, stops = ts, call.method == "chat.stopStream"
        # A copy, since a refused call changes nothing.
        stream = replace(chat.streams.get(ts, Stream(expires=0)))
        new = self.admit_text(call, chat, "edit", lambda: self._extend(call, stream))
        if any(said.id == ts for said in chat.said):
            raise failure("message_not_owned_by_app")
        old = self.message_of(call, chat)
        if (session := call.payload.get("session_status", "active")) not in _SESSION_STATES:
            raise failure("invalid_arguments")
        self.spend(call, self.method_meter(call))
        if error := stream.why_closed(call.time):
            raise failure(error)
        chat.streams[ts], chat.layouts[ts] = stream, {"blocks": stream.blocks}
        message = chat.extend(call, old, new)
        if not stops:
            return {"channel": chat.id, "ts": ts}
        stream.closed_as = "message_not_in_streaming_state"
        chat.set_session(session)
        return {"channel": chat.id, "ts": ts, "message": chat.describe(message)}

    def set_status(self, call: Call) -> Json:
        chat = self._thread_to_mark(call, "invalid_thread_ts")
        status = self.need(call.payload, "status", str)
        self.spend(call, self.method_meter(call))
        chat.typing_until = call.time + _STATUS_SECONDS * bool(status)
        chat.typing_label = status
        return {}

    def set_session(self, call: Call) -> Json:
        chat = self._thread_to_mark(call, "thread_ts_required")
        if "assistant:write" in self.missing_scopes:  # The app is not declared an agent.
            raise failure("not_authorized")
        if (status := call.payload.get("status")) not in _SESSION_STATES:
            raise failure("invalid_status")
        self.spend(call, self.method_meter(call))
        chat.set_session(status)
        return {"status": status}

    def _thread_to_mark(self, call: Call, error: str) -> SlackChat:
        chat = self.chat_of(call, "channel_id")
        self.admit(call, chat, "typing")
        if not self.thread_of(call, chat):
            raise failure(error)
        return chat

    def _check_recipient(self, payload: Json) -> None:
        for name in ("recipient_team_id", "recipient_user_id"):
            if not payload.get(name):
                raise failure(f"missing_{name}")
        if payload["recipient_team_id"] != TEAM_ID:
            raise failure("team_not_found")
        if payload["recipient_user_id"] not in self.names and not self.open_unknown_chats:
            raise failure("user_not_found")

    def _extend(self, call: Call, stream: Stream) -> Message:
        """Adds the call's content to the stream, and returns all that it then shows."""
        for chunk in self._chunks(call, stream):
            stream.blocks = _with_chunk(stream.blocks, chunk)
        if call.method == "chat.stopStream":
            stream.blocks = stream.blocks + self.need(call.payload, "blocks", list, [])
        shown = self.laid_out(Message("", []), {"blocks": stream.blocks})
        text = "".join(block["text"] for block in stream.blocks if block["type"] == "markdown")
        if len((text + "".join(task.title for task in shown.tasks)).encode()) > self.stream_bytes:
            raise failure("msg_too_long")
        return replace(shown, text=text)

    def _chunks(self, call: Call, stream: Stream) -> list[Json]:
        text = self.need(call.payload, "markdown_text", str, "")
        chunks = self.need(call.payload, "chunks", list, [])
        if text and chunks:
            raise failure("cannot_provide_both_markdown_text_and_chunks")
        if not (text or chunks):
            if call.method == "chat.appendStream":
                raise failure("no_text")
            return []
        mode = "markdown_text" if text else "chunks"
        if stream.mode not in ("", mode):
            raise failure("streaming_mode_mismatch")
        stream.mode = mode
        return chunks or [{"type": "markdown_text", "text": text}]


def _with_chunk(blocks: list[Json], chunk: Json) -> list[Json]:
    match chunk:
        case {"type": "markdown_text", "text": str(text)} if 0 < utf16_length(text) <= MAX_MARKDOWN:
            goes_on = bool(blocks) and blocks[-1]["type"] == "markdown"
            text = blocks[-1]["text"] + text if goes_on else text
            return [*blocks[: len(blocks) - goes_on], {"type": "markdown", "text": text}]
        case {"type": "task_update"}:
            task = read_task(chunk, "id", "invalid_chunks")
            card = {"type": "task_card", "task_id": chunk["id"]}
            card |= {"title": task.title, "status": task.state}
            # An id that is used again names the card that is already there.
            updated = [card if block.get("task_id") == chunk["id"] else block for block in blocks]
            return updated if card in updated else [*blocks, card]
        case {"type": "blocks", "blocks": list(added)} if all(isinstance(b, dict) for b in added):
            return [*blocks, *added]
    raise failure("invalid_chunks")
