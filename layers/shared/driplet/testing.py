"""Test a bot, or anything that streams, with no AWS, platform or model."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, count
from typing import Any, Literal, get_args

from driplet.bot.ai import remembered
from driplet.bot.context import Context
from driplet.bot.router import Bot
from driplet.channels.inbound import with_command
from driplet.chat.errors import MessageGone, RateLimited, Refused, Unavailable
from driplet.chat.incoming import Message, Photo
from driplet.chat.target import Call, Capabilities, Outgoing
from driplet.delivery.speaker import Speaker, local_line
from driplet.llm import End, Event, Request, Text, ToolCall

__all__ = ["BotTester", "MockChannel", "MockModel", "Recorded", "ToolCall"]

_OPTIONAL_CALLS = ("edit", "delete", "draft", "typing")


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
        self.capabilities = Capabilities(streaming, **capabilities)
        self.latency = latency
        # Every call in order, failed ones too.
        self.calls: list[Recorded] = []
        self._showing: dict[str, str] = {}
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
        self._showing[message_id] = message.text
        return message_id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        await self._record("edit", message_id, message)
        self._showing[message_id] = message.text

    async def delete(self, message_id: str) -> None:
        await self._record("delete", message_id)
        del self._showing[message_id]

    async def draft(self, message: Outgoing) -> None:
        await self._record("draft", None, message)

    async def typing(self) -> None:
        await self._record("typing", None)

    async def _record(
        self, call: Call, message_id: str | None, message: Outgoing | None = None
    ) -> None:
        text = message.text if message else self._showing.get(message_id or "", "")
        error = self._told_error(call) or self._own_error(call, message_id, text)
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


Answer = str | Sequence[str | float | ToolCall | End | Exception]


class MockModel:
    """Gives these answers, one per request.

    An answer is a text, or a list of tokens, pauses in seconds, tool calls and errors to raise.
    """

    def __init__(self, answers: Iterable[Answer] = ()) -> None:
        self.answers = deque([answers] if isinstance(answers, str) else answers)
        self.requests: list[Request] = []

    async def stream(self, request: Request) -> AsyncGenerator[Event]:
        self.requests.append(request)
        if not self.answers:
            raise AssertionError("the model was asked, but has no answer left: see `answers=`")
        answer, end = self.answers.popleft(), End("stop")
        for step in [answer] if isinstance(answer, str) else answer:
            match step:
                case str():
                    yield Text(step)
                case ToolCall():
                    end = End("tool_calls")
                    yield step
                case End():
                    end = step
                case Exception():
                    raise step
                case _:
                    await asyncio.sleep(step)
        yield end


@dataclass
class _MemoryBackend:
    model: MockModel
    max_tokens: int = 2048
    lines: list[tuple[str, str]] = field(default_factory=list)

    async def history(self, max_chars: int) -> list[tuple[str, str]]:
        sizes = accumulate(len(text) for _, text in reversed(self.lines))
        return self.lines[len(self.lines) - sum(size <= max_chars for size in sizes) :]

    async def erase_history(self) -> None:
        self.lines.clear()

    async def download(self, photo: str) -> Photo:
        return Photo("image/jpeg", photo.encode())

    def redact(self, text: str) -> str:
        return text


class BotTester:
    """One conversation with a bot: its routing, hooks, tools and history are the real ones.

    Other keywords make its `MockChannel`. A handler's error is raised to the test.
    """

    def __init__(
        self,
        bot: Bot,
        channel: MockChannel | None = None,
        *,
        answers: Iterable[Answer] = (),
        **channel_options: Any,
    ) -> None:
        self.bot = bot
        self.channel = channel or MockChannel(**channel_options)
        self.model = MockModel(answers)
        self._backend = _MemoryBackend(self.model)
        self._speaker: Speaker | None = None
        self._ids = map(str, count(1))

    @property
    def history(self) -> list[tuple[str, str]]:
        """The (role, text) lines that the responder remembers."""
        return self._backend.lines

    async def send(self, text: str, **fields: Any) -> list[str]:
        """Returns the final texts of the bot's answer. Keywords are fields of `Message`."""
        message = Message("test", next(self._ids), "test:1", "test:1", "user", text, "User")
        message = with_command(replace(message, **fields))
        if message.command == "stop":
            self.stop()
            return []
        line = await local_line(self.channel)
        line.hooks, line.notices = self.bot.hooks_for(message), self.bot.texts
        self._speaker = Speaker(line)
        await self.bot.handle(Context(self.bot, message, self._speaker, self._backend))
        await self._speaker.settle()
        self.history.extend(remembered(line.journal))
        return [sent.text for record in line.journal.streams.values() for sent in record.messages]

    def stop(self) -> None:
        """Press the stop button."""
        if self._speaker is not None:
            self._speaker.stop()
