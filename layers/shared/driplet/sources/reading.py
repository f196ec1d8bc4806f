"""Reads every kind of source as one async sequence of text and statuses."""

import asyncio
import codecs
import contextvars
import inspect
import io
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from contextlib import aclosing, suppress
from typing import Any, Protocol, runtime_checkable

from driplet.chat.parts import Status

Fragment = str | bytes | Status

_READ_SIZE = 4096
_READ_AHEAD = 256


class Reader(Protocol):
    def read(self, size: int, /) -> Any: ...


Source = AsyncIterable[Fragment] | Iterable[Fragment] | Reader


@runtime_checkable
class Resumable(Protocol):
    """A source that can go on from the text that a crashed worker had delivered."""

    def resume(self, delivered: str) -> None: ...


@runtime_checkable
class Cancellable(Protocol):
    """A source that wants to know when it was cancelled, and whether its text was kept."""

    def cancelled(self, *, flushed: bool) -> None: ...


async def read(source: Source) -> AsyncGenerator[str | Status]:
    """Closing this generator closes the source."""
    decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    async with aclosing(_fragments(source)) as fragments:
        async for fragment in fragments:
            if isinstance(fragment, str | Status):
                yield fragment
            elif isinstance(fragment, bytes | bytearray):
                yield decoder.decode(fragment)
            else:
                kind = type(fragment).__name__
                raise TypeError(f"a source must yield str, bytes or Status, not {kind}")
    yield decoder.decode(b"", final=True)


async def close(source: object) -> None:
    method = getattr(source, "aclose", None) or getattr(source, "close", None)
    if method is not None and inspect.isawaitable(closing := method()):
        await closing


def _fragments(source: Any) -> AsyncGenerator[object]:
    if isinstance(source, str | bytes | Status):
        return _from_memory([source])
    if isinstance(source, list | tuple):
        return _from_memory(source)
    if inspect.iscoroutinefunction(getattr(source, "read", None)):
        return _from_async(_async_reads(source), source)
    if isinstance(source, AsyncIterable):
        return _from_async(aiter(source), source)
    if hasattr(source, "read"):
        return _from_thread(_blocking_reads(source), source)
    if isinstance(source, Iterable):
        return _from_thread(iter(source), source)
    hint = " (await it first)" if inspect.isawaitable(source) else ""
    raise TypeError(f"a source must be an iterable or a reader, not {type(source).__name__}{hint}")


async def _from_memory(fragments: Iterable[object]) -> AsyncGenerator[object]:
    for fragment in fragments:
        yield fragment


async def _from_async(fragments: AsyncIterable[object], source: object) -> AsyncGenerator[object]:
    try:
        async for fragment in fragments:
            yield fragment
    finally:
        await close(fragments)
        if source is not fragments:
            await close(source)


async def _async_reads(reader: Reader) -> AsyncGenerator[object]:
    while fragment := await reader.read(_READ_SIZE):
        yield fragment


def _blocking_reads(reader: Reader) -> Iterator[object]:
    # A text pipe holds everything back until it has the size asked for.
    size = 1 if isinstance(reader, io.TextIOBase) and not reader.seekable() else _READ_SIZE
    read_some = getattr(reader, "read1", reader.read)
    while fragment := read_some(size):
        yield fragment


async def _from_thread(fragments: Iterator[object], source: object) -> AsyncGenerator[object]:
    """A blocked `next` cannot be interrupted, so its own thread closes the source after it."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[tuple[object, BaseException | None]] = asyncio.Queue()
    room = threading.Semaphore(_READ_AHEAD)
    abandoned = threading.Event()

    def hand_over(fragment: object, end: BaseException | None = None) -> None:
        with suppress(RuntimeError):  # The loop is gone.
            loop.call_soon_threadsafe(queue.put_nowait, (fragment, end))

    def pump() -> None:
        try:
            try:
                for fragment in fragments:
                    room.acquire()
                    if abandoned.is_set():
                        break
                    hand_over(fragment)
            finally:
                for closable in (fragments, source):
                    getattr(closable, "close", lambda: None)()
        except BaseException as error:
            hand_over(None, error)
        else:
            hand_over(None, StopIteration())

    threading.Thread(target=contextvars.copy_context().run, args=(pump,), daemon=True).start()
    try:
        while True:
            fragment, end = await queue.get()
            if isinstance(end, StopIteration):
                return
            if end is not None:
                raise end
            room.release()
            yield fragment
    finally:
        abandoned.set()
        room.release()
