"""The one task of a stream that talks to the chat. It never makes the source wait."""

import asyncio
import math
from contextlib import suppress
from typing import Any

from driplet.chat.errors import Refused
from driplet.delivery.composer import Composer
from driplet.delivery.failures import describe
from driplet.delivery.hooks import Stage
from driplet.delivery.journal import Piece
from driplet.delivery.line import Line
from driplet.delivery.options import StreamOptions, supports
from driplet.delivery.outbox import TICK, Outbox
from driplet.delivery.previews import Previews
from driplet.text import Document

# Chunks are looked for this often at most, so that the text is not parsed once per token.
_CHUNK_CHECK_SECONDS = 0.05
_DEFAULT_MAX_CHUNK = 1500


class Sender:
    def __init__(
        self, line: Line, outbox: Outbox, stream: str, options: StreamOptions, *, in_stream: bool
    ) -> None:
        markdown = options.format == "markdown" and line.capabilities.format != "source"
        self.composer = Composer(
            markdown=markdown,
            monospace=line.capabilities.format != "plain",
            too_long=line.notices.too_long,
        )
        self.previews = Previews(line, stream, options, self.composer)
        self.hook_error: Exception | None = None
        self.wake = asyncio.Event()
        self._line = line
        self._journal = line.journal
        self._record = line.journal.streams[stream]
        self._outbox = outbox
        self._stream = stream
        self._options = options
        self._in_stream = in_stream
        self._outcome: dict[str, Any] | None = None
        self._discard = self._halted = self._starting_over = False
        self._chunks = len(self._record.messages) + len(line.journal.queued(stream))
        self._chunk_check_due = 0.0
        self._chunked_version = 0

    @property
    def keeps_old_text(self) -> bool:
        """Whether an earlier worker's messages stay, because no new text came to replace them."""
        return self._starting_over and not self.composer.has_body

    def adopt(self) -> str:
        """Take over from a worker that died mid-stream. Returns what it sent that must stand."""
        parts = [message.document for message in self._record.messages]
        parts += [p.document.slice(p.delivered) for p in self._journal.queued(self._stream)]
        target = self._line.target
        if self.previews.live and supports(target, "edit") and supports(target, "delete"):
            self._starting_over = bool(parts)
            return ""
        return Document.join([part.strip() for part in parts]).text

    def start(self) -> "asyncio.Task[None]":
        self._task = asyncio.create_task(self._run())
        return self._task

    def finish(self, outcome: dict[str, Any], *, discard: bool = False) -> None:
        """No more text will come. `outcome` is stored with it."""
        self.composer.close(cut_short=outcome["error"] is not None)
        self._outcome, self._discard = outcome, discard
        self.wake.set()

    def halt(self) -> None:
        """Make no further call. One in flight is seen through, so that its outcome is known."""
        self._halted = True
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        if self._line.caller is not self._task:
            self._task.cancel()

    def record_ending(self, outcome: dict[str, Any]) -> None:
        """From here on, the source is never read again."""
        ending = {
            **outcome,
            "error": outcome["error"] or (self.hook_error and describe(self.hook_error)),
            "body": self.composer.body,
            "footer": self.composer.footer,
            "statuses": list(self.composer.statuses),
            "strategy": self.previews.strategy,
        }
        self._journal.record("ended", self._stream, ending)

    async def _run(self) -> None:
        self._line.senders.append(self.wake)
        try:
            while (wait := await self._step()) is not None and not self._halted:
                if wait > 0:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(None if wait == math.inf else wait + TICK):
                            await self.wake.wait()
                self.wake.clear()
        finally:
            self._line.senders.remove(self.wake)

    async def _step(self) -> float | None:
        """Do the most important thing there is. Returns the seconds to wait, or None when done."""
        if self._journal.refusal is not None:
            raise Refused(self._journal.refusal)
        if self._starting_over and self.composer.has_body:
            async with self._line.lock:
                self._journal.record("withdrawn", self._stream)
                self._journal.record("reopened", self._stream)
            self._starting_over, self._chunks = False, 0
        if (outcome := self._outcome) is not None:
            self._outcome = None
            await self._queue_rest()
            self.record_ending(outcome)
        ended = self._record.ending is not None
        if ended and (not self._journal.queued(self._stream) or self._outbox.stalled):
            return None
        if self._journal.outbox:
            return await self._outbox.advance()
        wait = await self._move_text()
        if wait == 0 or self.composer.closed:
            return wait
        return min(wait, await self.previews.show_typing())

    async def _move_text(self) -> float:
        strategy, now = self.previews.strategy, self._line.budget.clock()
        if strategy == "buffer" or self.composer.closed or not self._may_cut():
            return math.inf
        if strategy == "chunk":
            if self._chunked_version == self.composer.version:
                return math.inf
            if now < self._chunk_check_due:
                return self._chunk_check_due - now
        elif now < self.previews.due:
            return self.previews.due - now
        if (document := self._take_message()) is not None:
            await self._queue(document)
            self.previews.start_afresh()
            return 0.0
        if strategy == "chunk":
            self._chunked_version = self.composer.version
            self._chunk_check_due = now + _CHUNK_CHECK_SECONDS
            return math.inf
        return await self.previews.show_text()

    def _take_message(self) -> Document | None:
        options, composer = self._options, self.composer
        layout = self._line.layout(options.length_for(self._line.capabilities))
        cap = options.max_chunks_for(self._line.capabilities)
        if self.previews.strategy == "chunk" and (cap is None or self._chunks < cap - 1):
            most = min(options.max_chunk_chars or _DEFAULT_MAX_CHUNK, layout.max_length)
            least = options.min_chunk_chars << (min(self._chunks, 20) if cap else 0)
            return composer.take_chunk(layout, min(least, most), most)
        # The outbox cuts the rest after the hooks have seen it whole, unless it has homes to fill.
        if composer.closed and len(self._record.open_ids) < 2:
            return None
        if composer.closed or not self.previews.live:
            return composer.take_overflow(layout)
        return composer.take_overflow(layout, options.cursor) or composer.make_room_for_status(
            layout, options.cursor
        )

    def _may_cut(self) -> bool:
        if self._record.open_ids or self._line.capabilities.max_messages is None:
            return True
        queued = sum(piece.message_id is None for piece in self._journal.outbox)
        return not self._line.is_last_message(queued)

    async def _queue_rest(self) -> None:
        if self._discard:
            async with self._line.lock:
                self._journal.record("withdrawn", self._stream)
        else:
            while self._may_cut() and (document := self._take_message()) is not None:
                await self._queue(document)
            await self._queue(self.composer.take_rest())
        for message_id in self._record.open_ids[:]:
            kept = self._line.previewed.get(message_id, Document("…"))
            self._enqueue(kept, message_id, remove=True)

    async def _queue(self, document: Document) -> None:
        home = next(iter(self._record.open_ids), None)
        stage: Stage | None = ("edit" if home else "message") if self._in_stream else None
        try:
            document = await self._line.hooks.review(document.strip(), stage, final=True)
        except Exception as error:
            self.hook_error = self.hook_error or error
            return
        if not document.blank:
            self._enqueue(document, home)
            self._chunks += 1

    def _enqueue(self, document: Document, home: str | None, *, remove: bool = False) -> None:
        options = self._options
        first = not (home or self._chunks)
        length = options.length_for(self._line.capabilities)
        for plain in (False, True):  # It may have to go either way.
            document = self._line.layout(length, plain=plain).spell_out(document)
        piece = Piece(
            self._stream,
            document,
            length,
            home,
            remove,
            dict(options.send_options or {}) if first else {},
            options.format == "plain",
            self._in_stream,
        )
        self._journal.record("queued", piece.to_json())
