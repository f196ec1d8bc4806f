"""One turn's line to one chat. Every call to a target goes through here."""

import asyncio
import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from driplet.chat.errors import RateLimited, SendError, Unavailable
from driplet.chat.target import Outgoing, StreamTarget
from driplet.delivery.budget import Budget
from driplet.delivery.events import Notices
from driplet.delivery.hooks import Hooks
from driplet.delivery.journal import Journal
from driplet.delivery.ledger import Stamp
from driplet.delivery.names import Names
from driplet.text import Document, Layout

Count = Callable[[str, float], None]

_CALL_DEADLINE = 30.0
# Text waits behind a typing call, which is not worth much waiting.
_TYPING_DEADLINE = 2.0


@dataclass
class Line:
    target: StreamTarget
    budget: Budget
    # Makes stream ids that differ between turns, and stay the same when a turn runs again.
    turn_id: str
    journal: Journal = field(default_factory=Journal)
    hooks: Hooks = field(default_factory=Hooks)
    notices: Notices = field(default_factory=Notices)
    count: Count = lambda metric, amount: None
    # Raises if this worker may no longer speak for the conversation.
    guard: Callable[[], None] = lambda: None
    # The chance to stop a stream before its source is read.
    on_stream_start: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self.capabilities = self.target.capabilities
        # Held from taking a slot until the outcome is recorded, so that calls never overlap.
        self.lock = asyncio.Lock()
        # What each live message is known to show.
        self.shown: dict[str, Outgoing] = {}
        # The last text that each got, without the cursor.
        self.previewed: dict[str, Document] = {}
        self.names = Names()
        # The task whose call is in flight.
        self.caller: asyncio.Task[Any] | None = None
        # Set after each new message, which clears any stream's draft and typing indicator.
        self.senders: list[asyncio.Event] = []
        self.first_text_at: float | None = None

    def stream_id(self, stream: str) -> int:
        return zlib.crc32(f"{self.turn_id}:{stream}".encode()) % (2**31 - 1) + 1

    def layout(self, max_length: int, *, plain: bool = False) -> Layout:
        limits = self.capabilities
        return Layout(
            "plain" if plain else limits.format,
            min(max_length, limits.max_text_length),
            limits.max_text_bytes,
            limits.length_unit,
        )

    def fall_back(self) -> bool:
        """Switch to the target's simpler format, if it has one."""
        if self.capabilities.fallback is None:
            return False
        self.capabilities = self.capabilities.fallback
        return True

    def is_last_message(self, queued_before: int = 0) -> bool:
        """Whether the next new message has to take all the rest."""
        cap = self.capabilities.max_messages
        return cap is not None and self.journal.new_messages + queued_before >= cap - 1

    def write(
        self, document: Document, layout: Layout, stream: str, cursor: str = "", **fields: Any
    ) -> Outgoing:
        written = layout.write(document, cursor)
        return Outgoing(
            written.text,
            layout.format,
            written.entities,
            written.rich,
            stream_id=self.stream_id(stream),
            position=self.journal.new_messages,
            **fields,
        )

    def added(self, message: Outgoing, message_id: str | None) -> int:
        before = self.shown.get(message_id or "")
        return max(0, len(message.text) - (len(before.text) if before else 0))

    async def save(self) -> None:
        await asyncio.gather(self.journal.flush(), self.budget.save())

    async def call(self, slot: Stamp, *arguments: Any) -> str | None:
        """Make the call that `slot` was taken for. Returns a new message's id."""
        self.guard()
        self.count("PlatformCalls", 1)
        self.caller = asyncio.current_task()
        try:
            async with asyncio.timeout(
                _TYPING_DEADLINE if slot.call == "typing" else _CALL_DEADLINE
            ):
                answer = getattr(self.target, slot.call)(*arguments)
                answer = await answer if inspect.isawaitable(answer) else answer
        except RateLimited as limit:
            self.count("RateLimits", 1)
            await self.budget.pause(limit.retry_after)
            raise
        except Exception as error:
            unknown = error.maybe_sent if isinstance(error, Unavailable) else False
            if slot.call == "send" and (unknown or not isinstance(error, SendError)):
                self.count("RepeatedSends", 1)
            raise
        finally:
            self.caller = None
            self.budget.answered(slot)
        for sender in self.senders if slot.call == "send" else ():
            sender.set()
        if slot.call != "typing" and self.first_text_at is None:
            self.first_text_at = self.budget.clock()
        return None if answer is None else str(answer)


def backoff(failures: int, longest: float) -> float:
    """Seconds to wait after this many failed calls in a row."""
    return min(2.0 ** min(failures, 10) / 4, longest) if failures else 0.0
