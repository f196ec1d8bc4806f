"""`stream_text`: one reply to any target, with no store behind it."""

import asyncio
import secrets
import weakref
from contextlib import suppress
from typing import Any

from driplet.chat.target import StreamTarget, optional_methods
from driplet.delivery.budget import Budget, MemoryLedgerStore
from driplet.delivery.driver import Driver
from driplet.delivery.live import Outlet
from driplet.delivery.names import Names
from driplet.delivery.options import OptionsOrKeywords, StreamOptions, after_two_takes
from driplet.delivery.progress import Progress, Queued
from driplet.delivery.racing import first_of
from driplet.delivery.replies import Replies
from driplet.delivery.results import StreamResult
from driplet.delivery.rewrites import REWRITE_DELAYS, doubted_texts, rewrite_pieces
from driplet.delivery.state import Delivery
from driplet.delivery.writer import Writer
from driplet.sources.reading import Source

# By id(target), because a target need not be hashable.
_ledgers: dict[int, MemoryLedgerStore] = {}
_rewriting: set[asyncio.Task[None]] = set()


@after_two_takes(OptionsOrKeywords)
async def stream_text(
    target: StreamTarget, source: Source, options: StreamOptions | None = None, **keywords: Any
) -> StreamResult:
    """Stream a source to any target. Streams to the same target object share its call limits."""
    chosen = (options or StreamOptions()).changed(keywords)
    if not hasattr(target, "capabilities") or not callable(getattr(target, "send", None)):
        kind = type(target).__name__
        raise TypeError(f"a target needs `capabilities` and `send`; {kind} has not")
    driver = await _driver_for(target)
    running = asyncio.create_task(driver.run())
    try:
        return await Replies(Outlet(driver, Names()), {}).stream(source, chosen)
    finally:
        if not running.cancel() and not running.cancelled():
            running.result()
        if driver.delivery.progress.doubted:
            _rewriting.add(task := asyncio.create_task(_rewrite(target, driver.delivery.progress)))
            task.add_done_callback(_rewriting.discard)


def ledger_store_of(target: StreamTarget) -> MemoryLedgerStore:
    store = _ledgers.get(id(target)) or MemoryLedgerStore()
    if id(target) not in _ledgers:
        with suppress(TypeError):  # With __slots__, there is no telling when the id is reused.
            weakref.finalize(target, _ledgers.pop, id(target))
            _ledgers[id(target)] = store
    return store


async def _driver_for(target: StreamTarget) -> Driver:
    clock, progress = asyncio.get_running_loop().time, Progress()
    budget = Budget(target.capabilities.limits, ledger_store_of(target), clock)
    await budget.refresh()
    writer = Writer(target.capabilities, optional_methods(target), progress, secrets.token_hex(8))
    return Driver(target, Delivery(writer, progress.apply), budget)


async def _rewrite(target: StreamTarget, finished: Progress) -> None:
    texts = doubted_texts(finished)
    for delay in REWRITE_DELAYS if texts else ():
        await asyncio.sleep(delay)
        driver = await _driver_for(target)
        for piece in rewrite_pieces(texts, target.capabilities):
            driver.delivery.progress.apply(Queued(piece))
        await first_of(driver.settle(), driver.run())
