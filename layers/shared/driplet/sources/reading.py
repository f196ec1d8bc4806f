"""Reads every kind of source as one async sequence of a reply's parts."""

import asyncio
import codecs
import inspect
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, aclosing
from typing import Any, Protocol

from driplet.chat.parts import Part, Status
from driplet.chat.texts import Texts
from driplet.sources import blocking, runs

# Each is handled here, so a source that yields only these loads no framework's reader.
_PLAIN = Part | bytes | bytearray | None


class Readable(Protocol):
    def read(self, size: int, /) -> Any: ...


Source = (
    AsyncIterable[object]
    | Iterable[object]
    | Readable
    | Awaitable[object]
    | AbstractAsyncContextManager[object]
    | AbstractContextManager[object]
    | runs.AgentsRun
    | runs.PydanticRun
)


async def read(
    source: Source, texts: Texts | None = None, tools_started: list[str] | None = None
) -> AsyncGenerator[Part]:
    """Closing this generator closes the source. An agent's tools are added to `tools_started`.

    A framework's events give at most one `Shortfall`, after all their text. When the source
    raises, the text and token counts so far are yielded first, and no `Shortfall`. An
    exception that only repeats a bad end is not raised: that end's `Shortfall` stands for it.
    """
    tools_started = [] if tools_started is None else tools_started
    decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    found: deque[Part] = deque()
    events, event_types = None, set[type]()
    try:
        async with aclosing(_fragments(source)) as fragments:
            async for fragment in fragments:
                kind = type(fragment)
                if kind is str:
                    if events:
                        events.output.note_aside(fragment)
                    yield fragment
                elif kind in event_types or not issubclass(kind, _PLAIN):
                    event_types.add(kind)
                    if events is None:
                        from driplet.sources.frameworks.events import Events

                        events = Events(found, texts or Texts(), tools_started)
                    if not events.read(fragment):
                        events.read_another_kind(fragment)
                    while found:
                        yield found.popleft()
                elif isinstance(fragment, bytes | bytearray):
                    yield decoder.decode(fragment)
                elif fragment is not None:
                    yield fragment
    except (GeneratorExit, asyncio.CancelledError) as stop:
        if events:
            events.closed_early(stop)
        raise
    except Exception as error:
        if not (events and events.output.stands_for_bad_end(error)):
            for part in events.finish(raised=True) if events else ():
                yield part
            raise
    if rest := decoder.decode(b"", final=True):
        yield rest
    for part in events.finish(raised=False) if events else ():
        yield part


async def close(source: object) -> None:
    method = getattr(source, "aclose", None) or getattr(source, "close", None)
    if method is not None and inspect.isawaitable(closing := method()):
        await closing


async def abandon(source: object) -> None:
    """Ends a source that will not be read, also one that has started work on its own."""
    if run := runs.agents_run(source):
        run.cancel()
    await close(source)


def _fragments(source: Any) -> AsyncGenerator[Any]:
    if isinstance(source, str | bytes | Status):
        return _from_memory([source])
    if isinstance(source, list | tuple):
        return _from_memory(source)
    if events := runs.events_of(source):
        return events
    if inspect.iscoroutinefunction(getattr(source, "read", None)):
        return _from_async(_async_reads(source), source)
    if isinstance(source, AsyncIterable):
        return _from_async(aiter(source), source)
    if inspect.isawaitable(source):
        return _from_awaited(source)
    if isinstance(source, dict) or hasattr(source, "model_dump"):
        # Iterating either would give the names of its fields.
        raise TypeError(
            f"a source must be a stream, not {type(source).__name__}: "
            "use the SDK's streaming call, or pass the text"
        )
    if hasattr(source, "read") or isinstance(source, Iterable):
        return blocking.in_thread(source)
    if isinstance(source, AbstractAsyncContextManager):
        return _from_entered(source)
    if isinstance(source, AbstractContextManager):
        return blocking.in_thread(source)
    raise TypeError(f"a source must be an iterable or a reader, not {type(source).__name__}")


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


async def _from_awaited(source: Awaitable[object]) -> AsyncGenerator[object]:
    async with aclosing(_fragments(await source)) as fragments:
        async for fragment in fragments:
            yield fragment


async def _from_entered(source: AbstractAsyncContextManager[object]) -> AsyncGenerator[object]:
    async with source as entered:
        if entered is source:
            raise TypeError(
                f"a source must be an iterable or a reader, not {type(source).__name__}"
            )
        async with aclosing(_fragments(entered)) as fragments:
            async for fragment in fragments:
                yield fragment


async def _async_reads(reader: Readable) -> AsyncGenerator[object]:
    while fragment := await reader.read(blocking.READ_SIZE):
        yield fragment
