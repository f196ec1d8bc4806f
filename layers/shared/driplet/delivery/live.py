"""A stream's life: reading, cancelling and its result, also when its turn runs again."""

import asyncio
import json
from contextlib import aclosing
from types import TracebackType
from typing import Self

from driplet.chat.parts import Merge, Notice, Status
from driplet.delivery.events import SentMessage, StreamResult
from driplet.delivery.failures import describe, revive
from driplet.delivery.line import Line
from driplet.delivery.options import StreamOptions
from driplet.delivery.outbox import Outbox
from driplet.delivery.sender import Sender
from driplet.sources import reading as sources
from driplet.text import Document

_CLEANUP_SECONDS = 2.0
# A source that never waits still lets others run this often.
_FRAGMENTS_IN_A_ROW = 1000


class LiveReply:
    """The push form of a stream, used with `async with`.

    When the stream is cancelled or cannot go on, the block is interrupted at its next `await`,
    as with `asyncio.timeout`, and the code after it goes on.
    """

    def __init__(
        self, line: Line, outbox: Outbox, stream: str, options: StreamOptions, *, in_stream: bool
    ) -> None:
        _check_against_target(line, options)
        # None for finished text, which no user can stop.
        self.stream_id = line.stream_id(stream) if in_stream else None
        # The error that it raised, if running the turn again would only raise it again.
        self.lasting_error: Exception | None = None
        self._line = line
        self._stream = stream
        self._options = options
        self._record = line.journal.streams[stream]
        self._replaying = self._record.ending is not None
        self._sender = Sender(line, outbox, stream, options, in_stream=in_stream)
        self._composer = self._sender.composer
        self._block = asyncio.timeout(None)
        self._sources: list[object] = []
        self._state = "new"
        self._left = asyncio.Event()
        # Text that an earlier worker sent and nobody can take back.
        self._irrevocable = "" if self._replaying else self._sender.adopt()
        self._unrecorded_error: Exception | None = None
        self._cancelled = self._stopped_by_user = False
        self._result: StreamResult | None = None

    @property
    def result(self) -> StreamResult:
        if self._result is None:
            raise RuntimeError("reply.result is set once the `async with` block has ended")
        return self._result

    async def append(self, text: str) -> None:
        """Add tokens to the body."""
        if not isinstance(text, str):
            raise TypeError(f"append takes a str, not {type(text).__name__}; see reply.pipe")
        self._push(text)
        await asyncio.sleep(0)

    async def status(self, text: str, *, keep: bool = True, merge: Merge = "replace") -> None:
        """Replace the line under the body. Pass this method to an action as its callback."""
        self._push(Status(text, keep, merge))
        await asyncio.sleep(0)

    callback = status

    async def pipe(self, source: sources.Source) -> None:
        """Add everything that the source yields, and close it."""
        if self._irrevocable and isinstance(source, sources.Resumable):
            source.resume(self._irrevocable)
            self._composer.push_delivered(self._irrevocable)
            self._irrevocable = ""
        self._sources.append(source)
        try:
            with self._line.names.under(f"{self._stream}/{len(self._sources)}"):
                await self._read(source)
        finally:
            if self._cancelled and isinstance(source, sources.Cancellable):
                source.cancelled(flushed=self._options.on_cancel == "flush")
            if self._composer.closed:
                self._interrupt()

    async def _read(self, source: sources.Source) -> None:
        if not self._accepts_text():
            if self._composer.closed:
                self._interrupt(after=_CLEANUP_SECONDS)
            await sources.close(source)
            return
        async with aclosing(sources.read(source)) as fragments:
            in_a_row = 0
            async for fragment in fragments:
                self._push(fragment)
                if self._composer.closed:
                    self._interrupt(after=_CLEANUP_SECONDS)  # Not in the source's `finally`.
                    return
                if not (in_a_row := (in_a_row + 1) % _FRAGMENTS_IN_A_ROW):
                    await asyncio.sleep(0)

    async def __aenter__(self) -> Self:
        if self._state != "new":
            raise RuntimeError("a reply can be entered only once")
        await self._block.__aenter__()
        self._state = "open"
        self._sending = self._sender.start()
        self._sending.add_done_callback(lambda _: self._replaying or self._interrupt())
        self._watching = asyncio.create_task(self._watch_cancel_event())
        self._line.on_stream_start()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        self._state = "finishing"
        try:
            await self._block.__aexit__(kind, error, traceback)
        except TimeoutError:
            error = None
        try:
            if error is None or isinstance(error, Exception):
                await self._finish(error)
                return error is None
            return False  # Shutdown: no further call of any kind.
        finally:
            self._state = "left"
            self._left.set()
            self._watching.cancel()
            self._sender.halt()

    def stop(self) -> bool:
        """Cancel it for the user. False if it is not running."""
        running = self._state in ("open", "finishing") and not self._replaying
        if running:
            self._cancel(by_user=True)
        return running

    async def join(self) -> None:
        """Wait until the block has been left, if it was ever entered."""
        if self._state != "new":
            await self._left.wait()

    def record_failure(self) -> None:
        """The handler has gone on after this stream's error, so a rerun must take the same path."""
        if self._unrecorded_error is not None:
            self._sender.record_ending(self._outcome(self._unrecorded_error))
            self._unrecorded_error = None

    async def _finish(self, source_error: Exception | None) -> None:
        if source_error is not None and not self._composer.version and not self._replaying:
            # It left no trace, so a turn that runs again may read it anew.
            self._unrecorded_error = source_error
            self._sender.halt()
        else:
            await self._deliver_the_rest(source_error)
        async with self._line.lock:
            self._line.budget.release(self._line.stream_id(self._stream))
            await self._line.save()
        if (ending := self._record.ending) is None:
            return
        self._result = StreamResult(
            text="\n\n".join(part for part in (ending["body"], ending["footer"]) if part),
            body=ending["body"],
            messages=[SentMessage(m.message_id, m.text) for m in self._record.messages],
            strategy=ending["strategy"],
            statuses=list(ending["statuses"]),
            cancelled=ending["cancelled"],
            stopped_by_user=ending["stopped_by_user"],
            deferred=bool(self._line.journal.queued(self._stream)),
        )
        if ending["error"]:
            self.lasting_error = source_error or self._sender.hook_error or revive(ending["error"])
            if source_error is None:
                raise self.lasting_error

    async def _deliver_the_rest(self, source_error: Exception | None) -> None:
        if self._irrevocable:
            self._composer.push_delivered(self._irrevocable)
        if self._irrevocable or self._sender.keeps_old_text:
            self._composer.push(Notice(self._line.notices.cut_off))
        if not self._replaying:
            self._end(source_error)
        try:
            await asyncio.shield(self._sending)
        except Exception:
            if source_error is None:
                raise

    def _end(self, error: Exception | None = None) -> None:
        discard = self._cancelled and self._options.on_cancel == "discard"
        for source in self._sources if discard else ():
            if isinstance(source, sources.Cancellable):
                source.cancelled(flushed=False)
        self._sender.finish(self._outcome(error), discard=discard)

    def _outcome(self, error: Exception | None) -> dict[str, object]:
        return {
            "error": None if error is None else describe(error),
            "cancelled": self._cancelled,
            "stopped_by_user": self._stopped_by_user,
        }

    def _accepts_text(self) -> bool:
        if self._state != "open":
            raise RuntimeError("this reply is not open: use it inside its `async with` block")
        if self._options.cancel is not None and self._options.cancel.is_set():
            self._cancel()
        return not (self._replaying or self._irrevocable or self._composer.closed)

    def _push(self, fragment: str | Status) -> None:
        if self._accepts_text():
            self._composer.push(fragment)
            self._sender.wake.set()
            if self._composer.closed:
                self._interrupt()

    async def _watch_cancel_event(self) -> None:
        if self._options.cancel is not None:
            await self._options.cancel.wait()
            self._cancel()

    def _cancel(self, *, by_user: bool = False) -> None:
        # Once the source has ended, only discarding can still change anything.
        too_late = self._state == "finishing" and self._options.on_cancel == "flush"
        if self._cancelled or self._replaying or too_late:
            return
        self._cancelled, self._stopped_by_user = True, by_user
        if self._state == "finishing":
            self._end()
        self._composer.close(cut_short=True)
        self._interrupt()

    def _interrupt(self, after: float = 0.0) -> None:
        if self._state == "open" and not self._block.expired():
            self._block.reschedule(asyncio.get_running_loop().time() + after)


def _check_against_target(line: Line, options: StreamOptions) -> None:
    layout = line.layout(options.length_for(line.capabilities))
    if options.cursor and not layout.fits(Document("x"), options.cursor):
        raise ValueError(f"the cursor leaves no room in a message of {layout.max_length}")
    if line.journal.durable:
        try:
            json.dumps(dict(options.send_options or {}))
        except TypeError as error:
            raise TypeError(f"send_options must be JSON: {error}") from None
