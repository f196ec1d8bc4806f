"""Opens the streams of one turn, and `stream_text`, which is a turn of one stream."""

import asyncio
import secrets
import weakref
from contextlib import suppress
from typing import Unpack

from driplet.chat.target import StreamTarget
from driplet.delivery.budget import Budget, MemoryShelf
from driplet.delivery.events import StreamResult
from driplet.delivery.journal import Piece
from driplet.delivery.line import Line
from driplet.delivery.live import LiveReply
from driplet.delivery.options import StreamKeywords, StreamOptions, supports
from driplet.delivery.outbox import Outbox
from driplet.sources.reading import Source
from driplet.text import Document

# By id(target), because a target need not be hashable.
_shelves: dict[int, MemoryShelf] = {}


class Speaker:
    def __init__(self, line: Line, outbox: Outbox | None = None) -> None:
        self.line = line
        self.outbox = outbox or Outbox(line)
        self._replies: list[LiveReply] = []
        self._closed = False

    def live(self, options: StreamOptions, *, in_stream: bool = True) -> LiveReply:
        if self._closed:
            raise RuntimeError("this turn is over: await every reply before the handler returns")
        for earlier in self._replies:
            earlier.record_failure()
        name = next(self.line.names)
        self._replies.append(LiveReply(self.line, self.outbox, name, options, in_stream=in_stream))
        return self._replies[-1]

    async def stream(
        self, source: Source, options: StreamOptions, *, in_stream: bool = True
    ) -> StreamResult:
        async with self.live(options, in_stream=in_stream) as reply:
            await reply.pipe(source)
        return reply.result

    async def say(self, text: str, options: StreamOptions | None = None) -> StreamResult:
        """Send finished text."""
        whole = (options or StreamOptions()).changed({"strategy": "buffer", "typing": False})
        return await self.stream([text], whole, in_stream=False)

    def stop(self, stream_id: int | None = None) -> bool:
        """Stop the named stream, or all that are running, for the user. False if none was."""
        named = (r for r in self._replies if r.stream_id and stream_id in (None, r.stream_id))
        return sum(reply.stop() for reply in named) > 0

    def would_recur(self, error: BaseException) -> bool:
        """Whether this is a stream's error that running the turn again would only repeat."""
        return any(reply.lasting_error is error for reply in self._replies)

    async def settle(self) -> None:
        """See through the streams that the handler started in other tasks."""
        await asyncio.sleep(0)
        for reply in self._replies:
            await reply.join()

    async def close(self) -> None:
        """Queue an end for each live message whose stream will never run again."""
        line, self._closed = self.line, True
        async with line.lock:
            for stream, record in line.journal.streams.items():
                for message_id in record.open_ids[:]:
                    # A dead worker's text is unknown, so its cursor can go only with the message.
                    shown = line.previewed.get(message_id)
                    length = line.capabilities.max_text_length
                    piece = Piece(stream, shown or Document("…"), length, message_id, not shown)
                    line.journal.record("queued", piece.to_json())


async def stream_text(
    target: StreamTarget,
    source: Source,
    options: StreamOptions | None = None,
    /,
    **keywords: Unpack[StreamKeywords],
) -> StreamResult:
    """Stream a source to any target. Streams to the same target object share its call limits."""
    chosen = (options or StreamOptions()).changed(keywords)
    return await Speaker(await local_line(target)).stream(source, chosen)


async def local_line(target: StreamTarget) -> Line:
    """A line with no store behind it."""
    if not hasattr(target, "capabilities") or not supports(target, "send"):
        raise TypeError(
            f"a target needs `capabilities` and `send`; {type(target).__name__} has not"
        )
    shelf = _shelves.get(id(target)) or MemoryShelf()
    if id(target) not in _shelves:
        with suppress(TypeError):  # With __slots__, there is no telling when the id is reused.
            weakref.finalize(target, _shelves.pop, id(target))
            _shelves[id(target)] = shelf
    budget = Budget(target.capabilities.limits, shelf, asyncio.get_running_loop().time)
    await budget.refresh()
    return Line(target, budget, secrets.token_hex(8))
