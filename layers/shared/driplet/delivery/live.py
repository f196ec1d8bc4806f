"""A reply as its handler sees it: reading sources, being interrupted, and the result."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from types import TracebackType
from typing import Literal, Self

from driplet.chat.parts import Merge, Notice, Part, Status, Usage
from driplet.delivery.driver import Driver, TurnOver
from driplet.delivery.fingerprints import facts_of_source, sampled_digest
from driplet.delivery.names import Names
from driplet.delivery.options import StreamOptions
from driplet.delivery.progress import Script, SourceRead
from driplet.delivery.replay import OwnText, Replay
from driplet.delivery.results import StreamResult
from driplet.delivery.stored_errors import revive, store_error
from driplet.delivery.tracked_state import TrackedState
from driplet.sources import reading

_CLEANUP_SECONDS = 2.0
# A source that never awaits, such as a blocking SDK's, still lets hooks and stops run this often.
_YIELD_SECONDS, _YIELD_PARTS = 0.05, 1000


class ResumableSource(ABC):
    """One of Driplet's own, which can go on from text that a dead worker had sent for good."""

    @abstractmethod
    def parts(self, delivered: str) -> AsyncGenerator[Part]: ...


def is_literal(source: object) -> bool:
    """Whether its text is at hand, so that reading it costs nothing and does nothing."""
    return isinstance(source, str | bytes | Status | list | tuple)


@dataclass(frozen=True)
class Outlet:
    """What the replies of one turn share."""

    driver: Driver
    names: Names
    on_usage: Callable[[Usage], None] = lambda usage: None
    state: TrackedState = field(default_factory=TrackedState)


class LiveReply:
    """The push form of a stream, used with `async with`.

    When the stream is cancelled or cannot go on, the block is interrupted at its next `await`,
    as with `asyncio.timeout`, and the code after it goes on.
    """

    def __init__(
        self, outlet: Outlet, replay: Replay, options: StreamOptions, *, in_stream: bool
    ) -> None:
        self._outlet = outlet
        self._driver, self._delivery = outlet.driver, outlet.driver.delivery
        self._replay = replay
        self._options = options
        self._in_stream = in_stream
        self._state: Literal["new", "open", "closed", "leaving", "left"] = "new"
        # None while it may be a reply that has gone out before. Its parts are held until then.
        self._name: str | None = None
        self._held: list[str | Status] = []
        self._own_text = OwnText()
        self._sources: list[SourceRead] = []
        self._nested: list[str] = []
        self._block = asyncio.timeout(None)
        self._left = asyncio.Event()
        self._result: StreamResult | None = None
        # The tools that an agent of the author's own has started, which no journal knows of.
        self.agent_tools: list[str] = []
        # The error that came out of its block.
        self.error: Exception | None = None

    @property
    def result(self) -> StreamResult:
        if self._result is None:
            raise RuntimeError("reply.result is set once the `async with` block has ended")
        return self._result

    @property
    def said_something(self) -> bool:
        return self._result is not None and bool(self._result.messages or self._result.deferred)

    async def append(self, text: str) -> None:
        """Add tokens to the body."""
        if not isinstance(text, str):
            raise TypeError(f"append takes a str, not {type(text).__name__}; see reply.pipe")
        self._push(text, own=True)
        await asyncio.sleep(0)

    async def status(self, text: str, *, keep: bool = True, merge: Merge = "replace") -> None:
        """Replace the line under the body. Pass this method to an action as its callback."""
        self._push(Status(text, keep, merge), own=True)
        await asyncio.sleep(0)

    callback = status

    async def pipe(self, source: reading.Source) -> None:
        """Add everything that the source yields, and close it."""
        try:
            if not self._takes_parts():
                await self._skip(source)
            elif is_literal(source) or not self._delivery.writer.durable:
                await self._read(source, own=True)
            else:
                await self._read_once(source)
        finally:
            if self._state == "closed":
                self._interrupt()

    async def join(self) -> None:
        """Wait until the block has been left, if it was ever entered."""
        if self._state != "new":
            await self._left.wait()

    async def __aenter__(self) -> Self:
        if self._state != "new":
            raise RuntimeError("a reply can be entered only once")
        if self._driver.closed:
            raise TurnOver
        await self._block.__aenter__()
        self._state, self._loop = "open", asyncio.get_running_loop()
        self._watching = asyncio.create_task(self._watch_cancel_event())
        if self._replay.was_cancelled_after(0):
            self._close()
        elif not self._replay.candidates():
            self._go_live()
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        self._state = "leaving"
        try:
            await self._block.__aexit__(kind, error, traceback)
        except TimeoutError:
            error = None
        try:
            if error is None or isinstance(error, Exception):
                self.error = error
                await self._finish(failed=error is not None)
            elif self._name is not None:
                self._driver.post(self._delivery.abandon, self._name)
            return error is None
        finally:
            self._state = "left"
            self._left.set()
            self._watching.cancel()

    async def _finish(self, *, failed: bool) -> None:
        script = Script(self._sources, self._own_text.digest(), self._nested)
        replayed = self._replay.same_reply(script) if self._name is None else None
        name = replayed or self._name or self._go_live()
        self._driver.post(self._delivery.end, name, script, failed)
        self._result, error = await self._driver.ask(lambda: self._driver.result(name))
        self._outlet.names.note_done(name)
        if replayed and not error and (stored := self._replay.hook_error(name)):
            error = revive(stored)
        if error and not failed:  # The source's own error comes first.
            raise error

    def _go_live(self) -> str:
        name = self._name = self._replay.name_to_send_under()
        driver, delivery = self._driver, self._delivery
        script = Script(self._sources, "", self._nested)

        def closed() -> None:
            with suppress(RuntimeError):  # The handler's loop is gone.
                self._loop.call_soon_threadsafe(self._close)

        def open_reply() -> None:
            delivery.open(name, self._options, script, self._in_stream, driver.budget.clock())
            driver.watch(name, closed)

        driver.post(open_reply)
        for part in self._held:
            driver.post_part(name, part)
        return name

    async def _read_once(self, source: reading.Source) -> None:
        """Reads the source, unless an earlier run has."""
        facts, position = [self._own_text.digest(), *facts_of_source(source)], len(self._sources)
        before = sampled_digest(facts)
        if self._name is None and (earlier := self._replay.same_source(position, before)):
            self._sources.append(earlier)
            self._held.clear()  # It went out with that source's text.
            self._outlet.state.apply(earlier.state_changes)
            if self._replay.was_cancelled_after(position + 1):
                self._close(after=_CLEANUP_SECONDS)
            await reading.abandon(source)
            if earlier.error:
                raise revive(earlier.error)
            return
        name = self._name or self._go_live()
        self._sources.append(SourceRead((before,)))
        error, state_before = None, self._outlet.state.snapshot()
        try:
            with self._outlet.names.collecting(self._nested):
                await self._read(source, await self._delivered_part(name))
        except Exception as raised:
            error = store_error(raised, self._delivery.writer.redact)
            raise
        finally:
            changes = self._outlet.state.changes_since(state_before)
            self._sources[position] = SourceRead((before, sampled_digest(facts)), error, changes)

    async def _delivered_part(self, name: str) -> str:
        async def skip() -> str:
            return self._delivery.skip_sent_text(name)

        return await self._driver.ask(skip) if self._outlet.names.is_recorded(name) else ""

    async def _read(
        self, source: reading.Source, delivered: str = "", *, own: bool = False
    ) -> None:
        texts = self._delivery.writer.texts
        if isinstance(source, ResumableSource):
            parts = source.parts(delivered)
        elif delivered:  # Nobody can know whether it would go on from there.
            self._push(Notice(texts.cut_off))
            await reading.abandon(source)
            return
        else:
            parts = reading.read(source, texts, self.agent_tools)
        async with aclosing(parts):
            in_a_row, yield_at = 0, time.monotonic() + _YIELD_SECONDS
            async for part in parts:
                self._push(part, own=own and self._delivery.writer.durable)
                if self._state == "closed":
                    self._interrupt(after=_CLEANUP_SECONDS)  # Not in the source's `finally`.
                    return
                if (in_a_row := in_a_row + 1) >= _YIELD_PARTS or time.monotonic() >= yield_at:
                    await asyncio.sleep(0)
                    in_a_row, yield_at = 0, time.monotonic() + _YIELD_SECONDS

    async def _skip(self, source: reading.Source) -> None:
        self._interrupt(after=_CLEANUP_SECONDS)
        await reading.abandon(source)

    def _takes_parts(self) -> bool:
        if self._state not in ("open", "closed"):
            raise RuntimeError("this reply is not open: use it inside its `async with` block")
        if self._options.cancel is not None and self._options.cancel.is_set():
            self._cancel()
        return self._state == "open"

    def _push(self, part: Part, *, own: bool = False) -> None:
        if isinstance(part, Usage):
            self._outlet.on_usage(part)
        elif self._takes_parts():
            if own and isinstance(part, str | Status):
                self._own_text.add(part)
            if self._name is not None:
                self._driver.post_part(self._name, part)
            elif isinstance(part, str | Status):
                self._held.append(part)

    async def _watch_cancel_event(self) -> None:
        if self._options.cancel is not None:
            await self._options.cancel.wait()
            self._cancel()

    def _cancel(self) -> None:
        if self._name is not None:
            self._driver.post(self._delivery.cancel, self._name)
            self._close()

    def _close(self, after: float = 0.0) -> None:
        if self._state == "open":
            self._state = "closed"
            self._interrupt(after)

    def _interrupt(self, after: float = 0.0) -> None:
        if self._state == "closed" and not self._block.expired():
            self._block.reschedule(self._loop.time() + after)
