"""Reads a blocking source in a thread of its own."""

import asyncio
import contextvars
import io
import socket
import threading
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from typing import Any

from driplet.sources import runs

READ_SIZE = 4096
_READ_AHEAD = 256


async def in_thread(source: object) -> AsyncGenerator[object]:
    """Takes an iterable, a file, or a context manager that gives one."""
    pump = _Pump(source)
    threading.Thread(target=contextvars.copy_context().run, args=(pump.run,), daemon=True).start()
    try:
        while True:
            fragment, end = await pump.queue.get()
            if isinstance(end, StopIteration):
                return
            if end is not None:
                raise end
            pump.room.release()
            yield fragment
    finally:
        pump.abandon()


class _Pump:
    """A blocked `next` cannot be interrupted, so its own thread closes the source after it."""

    def __init__(self, source: object) -> None:
        self.queue: asyncio.Queue[tuple[object, BaseException | None]] = asyncio.Queue()
        self.room = threading.Semaphore(_READ_AHEAD)
        self._loop = asyncio.get_running_loop()
        self._source = source
        # What the thread reads now: the source, or a stream that the source has opened.
        self._stream = source
        self._abandoned = threading.Event()

    def run(self) -> None:
        try:
            with closing(self._fragments(self._source)) as fragments:
                for fragment in fragments:
                    self.room.acquire()
                    if self._abandoned.is_set():
                        break
                    self._hand_over(fragment)
        except BaseException as error:
            self._hand_over(None, error)
        else:
            self._hand_over(None, StopIteration())

    def abandon(self) -> None:
        self._abandoned.set()
        self.room.release()
        _hang_up(self._stream)

    def _fragments(self, source: Any) -> Generator[object]:
        with ExitStack() as stack:
            opened = hasattr(source, "read") or isinstance(source, Iterable)
            if not opened and isinstance(source, AbstractContextManager):
                source = stack.enter_context(source)
            stack.callback(_close, source)
            self._stream = source
            fragments = _reads(source) if hasattr(source, "read") else iter(source)
            stack.callback(_close, fragments)
            if self._abandoned.is_set():
                return
            if runs.is_tool_runner(source):
                for stream in fragments:
                    yield from self._fragments(runs.checked_round(stream))
            else:
                yield from fragments

    def _hand_over(self, fragment: object, end: BaseException | None = None) -> None:
        with suppress(RuntimeError):  # The loop is gone.
            self._loop.call_soon_threadsafe(self.queue.put_nowait, (fragment, end))


def _reads(file: Any) -> Iterator[object]:
    # A text pipe holds everything back until it has the size asked for.
    size = 1 if isinstance(file, io.TextIOBase) and not file.seekable() else READ_SIZE
    read_some = getattr(file, "read1", file.read)
    while fragment := read_some(size):
        yield fragment


def _close(source: object) -> None:
    getattr(source, "close", lambda: None)()


def _hang_up(stream: object) -> None:
    """Ends the HTTP request under an SDK's stream now, even while its model is silent.

    Closing a socket neither wakes the thread that waits on it nor tells the server; shutting it
    down does both. A finished response has given its connection back, and HTTP/2 shares one.
    """
    response: Any = getattr(stream, "response", None) or getattr(stream, "_response", None)
    if getattr(response, "http_version", None) != "HTTP/1.1" or response.is_closed:
        return
    if network := response.extensions.get("network_stream"):
        with suppress(OSError):
            network.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
