"""Delivers finished text in order: waits, retries, and falls back, but never skips."""

import asyncio
import logging

from driplet.chat.errors import MarkupRefused, MessageGone, RateLimited, Refused
from driplet.chat.target import Call, Outgoing
from driplet.delivery.hooks import Stage
from driplet.delivery.journal import Piece
from driplet.delivery.ledger import Rank, Stamp
from driplet.delivery.line import Line, backoff
from driplet.delivery.options import supports
from driplet.text import fitting_end

logger = logging.getLogger(__name__)

RETRIES = 3
# A longer wait is the state machine's job, where there is one.
LONGEST_WAIT = 10.0
# Added to each wait, because one too small for floating point to add to the clock never ends.
TICK = 1e-5


class Outbox:
    """Works on the oldest piece in the journal, one call at a time."""

    def __init__(self, line: Line, *, retries: int = RETRIES) -> None:
        self._line = line
        self._journal = line.journal
        self._failures = RETRIES - retries
        self._retry_at = 0.0
        # The pieces that have had to settle for less.
        self._plain: Piece | None = None
        self._undeletable: Piece | None = None

    def wait(self) -> float:
        """Seconds until the next call could go."""
        line, piece = self._line, self._journal.outbox[0]
        for_slot = line.budget.wait(self._call(piece), *self._claim(piece))
        return max(for_slot, self._retry_at - line.budget.clock())

    @property
    def stalled(self) -> bool:
        """Whether to leave the rest to a later invocation."""
        return self._journal.durable and (self._failures > RETRIES or self._slot_far_off())

    async def drain(self) -> None:
        """Deliver until the outbox is empty or stalled."""
        while self._journal.outbox and not self.stalled:
            await asyncio.sleep(await self.advance() + TICK)
        await self._journal.flush()

    async def advance(self) -> float:
        """Make at most one call, and return the seconds to wait. Raises an error that lasts."""
        async with self._line.lock:
            try:
                if not self._journal.outbox:
                    return 0.0
                return max(self.wait(), 0.0) or await self._attempt(self._journal.outbox[0])
            finally:
                if not being_cancelled():
                    await self._journal.flush()

    async def _attempt(self, piece: Piece) -> float:
        line, call = self._line, self._call(piece)
        message, end = self._next_message(piece)
        if call != "delete" and self._needs_no_call(piece, message):
            self._done(piece, piece.message_id, message.text, end)
            return 0.0
        # The text is stored before it is sent, so that a crash can repeat it but never change it.
        slot, _ = await asyncio.gather(
            line.budget.take(call, *self._claim(piece), line.added(message, piece.message_id)),
            self._journal.flush(),
        )
        if not isinstance(slot, Stamp):
            self._retry_at = line.budget.clock() + slot
            return 0.0
        try:
            await self._deliver(slot, piece, message, end)
        except Exception as error:
            self._failed(call, piece, message, error)
        return 0.0

    async def _deliver(self, slot: Stamp, piece: Piece, message: Outgoing, end: int) -> None:
        line = self._line
        if piece.message_id is None:
            part = piece.document.slice(piece.delivered, end).strip()
            message_id = await line.call(slot, message)
            self._done(piece, message_id, message.text, end)
            await self._journal.flush()
            stage: Stage | None = "message" if piece.in_stream else None
            await line.hooks.announce(part, stage, message_id, final=True)
            return
        line.shown.pop(piece.message_id, None)
        if slot.call == "delete":
            await line.call(slot, piece.message_id)
            self._done(piece, None, "", len(piece.document.text))
        else:
            await line.call(slot, piece.message_id, message)
            self._done(piece, piece.message_id, message.text, end)

    def _failed(self, call: Call, piece: Piece, message: Outgoing, error: Exception) -> None:
        if isinstance(error, MessageGone) and call != "send":
            self._journal.record("dropped" if piece.remove else "gone")
        elif isinstance(error, Refused) and call == "delete":
            self._undeletable = piece
        elif isinstance(error, MarkupRefused) and message.format != "plain":
            if not self._line.fall_back():
                self._plain = piece
        elif isinstance(error, Refused):
            self._journal.record("refused", str(error))
            raise error
        else:
            logger.warning("A call (%s) failed: %r", call, error)
            self._failures += 1
            if self._failures > RETRIES and not self._journal.durable:
                self._journal.record("withdrawn", piece.stream)
                self._failures = 0
                raise error
            if not isinstance(error, RateLimited):
                self._retry_at = self._line.budget.clock() + backoff(self._failures, LONGEST_WAIT)

    def _done(self, piece: Piece, message_id: str | None, text: str, end: int) -> None:
        # A message that was to be removed must not overflow into a new one.
        end = len(piece.document.text) if piece.remove else end
        self._journal.record("delivered", message_id, text, end)
        self._failures, self._plain = 0, None

    def _next_message(self, piece: Piece) -> tuple[Outgoing, int]:
        line = self._line
        layout = line.layout(piece.max_length, plain=self._plain is piece)
        if piece.message_id is None and line.is_last_message():
            end = len(piece.document.text)
        else:
            end = fitting_end(piece.document, piece.delivered, layout)
        part = piece.document.slice(piece.delivered, end).strip()
        if part.blank:
            return Outgoing(""), end
        fields = {"options": piece.options, "verbatim": piece.verbatim}
        return line.write(part, layout, piece.stream, "", **fields), end

    def _needs_no_call(self, piece: Piece, message: Outgoing) -> bool:
        shown = self._line.shown.get(piece.message_id or "")
        return not message.text or bool(shown and not shown.can_stop and shown.looks_like(message))

    def _call(self, piece: Piece) -> Call:
        if piece.message_id is None:
            return "send"
        deletable = supports(self._line.target, "delete") and self._undeletable is not piece
        return "delete" if piece.remove and deletable else "edit"

    def _claim(self, piece: Piece) -> tuple[Rank, int]:
        ended = self._journal.streams[piece.stream].ending is not None
        return Rank.LAST_TEXT if ended else Rank.NEW_TEXT, self._line.stream_id(piece.stream)

    def _slot_far_off(self) -> bool:
        # A pause of exactly the longest wait is still waited out here.
        return self.wait() > LONGEST_WAIT + 0.001


def being_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
