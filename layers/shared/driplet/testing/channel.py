"""A chat that records what it is sent."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, get_args

from driplet.chat.buttons import MAX_BUTTONS, MAX_LABEL_CHARS, Button
from driplet.chat.errors import MessageGone, RateLimited, Refused, Unavailable
from driplet.chat.file import MAX_SENT_BYTES, File, FileLimit
from driplet.chat.target import Call, Capabilities, Outgoing

_OPTIONAL_CALLS = ("edit", "delete", "draft", "typing")
_GENEROUS: dict[str, Any] = {
    "files": (FileLimit(MAX_SENT_BYTES),),
    "max_buttons": MAX_BUTTONS,
    "max_label_length": 2 * MAX_LABEL_CHARS,
    "takes_templates": True,
}


@dataclass(frozen=True)
class Recorded:
    """One call to a `MockChannel`. `at` is the event loop's time."""

    call: Call
    text: str
    id: str | None
    at: float
    message: Outgoing | None = None
    error: Exception | None = None


class MockChannel:
    """A `StreamTarget` that records its calls, and refuses what a platform would.

    Other keywords are fields of `Capabilities`, such as `format` or `limits`.
    """

    def __init__(
        self,
        streaming: Literal["draft", "edit", "none"] = "edit",
        *,
        supports: Mapping[str, bool] | None = None,
        latency: float = 0.0,
        **capabilities: Any,
    ) -> None:
        self.capabilities = Capabilities(streaming, **_GENEROUS | capabilities)
        self.latency = latency
        # Every call in order, failed ones too.
        self.calls: list[Recorded] = []
        self._showing: dict[str, str] = {}
        # By message id.
        self.buttons_under: dict[str, tuple[Button, ...]] = {}
        self._failures: list[tuple[Call | None, Exception]] = []
        self._ids = map(str, count(1))
        for call, supported in (supports or {}).items():
            if call not in _OPTIONAL_CALLS:
                raise ValueError(f"supports takes {', '.join(_OPTIONAL_CALLS)}, not {call!r}")
            if not supported:
                setattr(self, call, None)

    @property
    def outbox(self) -> list[Recorded]:
        """New messages, as they were first sent."""
        return self._succeeded("send")

    @property
    def edits(self) -> list[Recorded]:
        return self._succeeded("edit")

    @property
    def drafts(self) -> list[Recorded]:
        return self._succeeded("draft")

    @property
    def deleted(self) -> list[Recorded]:
        return self._succeeded("delete")

    @property
    def texts(self) -> list[str]:
        """What the chat shows now."""
        return list(self._showing.values())

    @property
    def files(self) -> list[File]:
        return [sent.message.file for sent in self.outbox if sent.message and sent.message.file]

    @property
    def buttons(self) -> list[str]:
        """The labels that the chat shows now."""
        return [button.label for row in self.buttons_under.values() for button in row]

    def fail(
        self, call: Call | None = None, error: Exception | None = None, times: int = 1
    ) -> None:
        """Make the next calls of this kind, or of any kind, raise."""
        if call not in (None, *get_args(Call)):
            raise ValueError(f"call must be one of {', '.join(get_args(Call))}, not {call!r}")
        self._failures += [(call, error or Unavailable("told to fail", maybe_sent=False))] * times

    def rate_limit(self, retry_after: float, call: Call | None = None, times: int = 1) -> None:
        self.fail(call, RateLimited(retry_after), times)

    async def send(self, message: Outgoing) -> str:
        message_id = next(self._ids)
        await self._record("send", message_id, message)
        if message.file is None:
            self._show(message_id, message)
        return message_id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        await self._record("edit", message_id, message)
        self._show(message_id, message)

    async def remove_buttons(self, message_id: str) -> None:
        self.buttons_under.pop(message_id, None)

    async def delete(self, message_id: str) -> None:
        await self._record("delete", message_id)
        del self._showing[message_id]
        self.buttons_under.pop(message_id, None)

    async def draft(self, message: Outgoing) -> None:
        await self._record("draft", None, message)

    async def typing(self) -> None:
        await self._record("typing", None)

    def _show(self, message_id: str, message: Outgoing) -> None:
        self._showing[message_id], self.buttons_under[message_id] = message.text, message.buttons

    async def _record(
        self, call: Call, message_id: str | None, message: Outgoing | None = None
    ) -> None:
        text = message.text if message else self._showing.get(message_id or "", "")
        content = message.file.name if message and message.file else text
        error = self._told_error(call) or self._own_error(call, message_id, content)
        at = asyncio.get_running_loop().time()
        self.calls.append(Recorded(call, text, message_id, at, message, error))
        await asyncio.sleep(self.latency)
        if error:
            raise error

    def _told_error(self, call: Call) -> Exception | None:
        for position, (kind, _) in enumerate(self._failures):
            if kind in (None, call):
                return self._failures.pop(position)[1]
        return None

    def _own_error(self, call: Call, message_id: str | None, text: str) -> Exception | None:
        limits = self.capabilities
        if call in ("edit", "delete") and message_id not in self._showing:
            return MessageGone("no such message")
        if call != "typing" and not text.strip():
            return Refused("the text is empty")
        length = len(text.encode("utf-16-le")) // 2 if limits.length_unit == "utf16" else len(text)
        too_many_bytes = limits.max_text_bytes and len(text.encode()) > limits.max_text_bytes
        if (length > limits.max_text_length or too_many_bytes) and limits.max_messages is None:
            return Refused("the text is too long")
        return None

    def _succeeded(self, call: Call) -> list[Recorded]:
        return [entry for entry in self.calls if entry.call == call and entry.error is None]
