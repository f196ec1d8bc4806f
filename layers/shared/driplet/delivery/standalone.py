"""`stream_text`: one reply to any target, with no store behind it."""

import asyncio
import heapq
import secrets
import threading
import weakref
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any

from driplet.chat.target import StreamTarget, optional_methods
from driplet.delivery.bot_budget import InMemoryLaneStore
from driplet.delivery.budget import Budget, InMemoryLedgerStore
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
_by_target: dict[int, InMemoryLedgerStore] = {}
# An entry lives while a stream uses it, or `_kept` holds it.
_by_key: weakref.WeakValueDictionary[Hashable, InMemoryLedgerStore] = weakref.WeakValueDictionary()
# An entry lives for as long as the ledger of any of its chats.
_by_account = weakref.WeakValueDictionary[Hashable, InMemoryLaneStore]()
# A heap, by the time until which each may still hold back a call.
_kept: list[tuple[float, int, InMemoryLedgerStore]] = []
_tie_breakers = count()
# A synchronous bot runs a loop in each of its threads.
_lock = threading.Lock()
_rewriting: set[asyncio.Task[None]] = set()


@after_two_takes(OptionsOrKeywords)
async def stream_text(
    target: StreamTarget, source: Source, options: StreamOptions | None = None, **keywords: Any
) -> StreamResult:
    """Stream a source to any target. Streams share their chat's call limits, and their bot's."""
    chosen = (options or StreamOptions()).changed(keywords)
    if not hasattr(target, "capabilities") or not callable(getattr(target, "send", None)):
        kind = type(target).__name__
        raise TypeError(f"a target needs `capabilities` and `send`; {kind} has not")
    async with _driver_for(target) as driver:
        running = asyncio.create_task(driver.run())
        try:
            return await Replies(Outlet(driver, Names()), {}).stream(source, chosen)
        finally:
            if not running.cancel() and not running.cancelled():
                running.result()
            if (progress := driver.delivery.progress).doubted:
                _rewriting.add(task := asyncio.create_task(_rewrite(target, progress)))
                task.add_done_callback(_rewriting.discard)


def ledger_store_of(target: StreamTarget) -> InMemoryLedgerStore:
    """The same for targets with equal `budget_key`s. Without one, the same for one object."""
    with _lock:
        bot = (type(target), target.capabilities.account)
        new = InMemoryLedgerStore(_by_account.setdefault(bot, InMemoryLaneStore()))
        if (key := getattr(target, "budget_key", None)) is not None:
            return _by_key.setdefault(key, new)
        store = _by_target.get(id(target), new)
        if id(target) not in _by_target:
            with suppress(TypeError):  # With __slots__, there is no telling when the id is reused.
                weakref.finalize(target, _by_target.pop, id(target))
                _by_target[id(target)] = store
        return store


def _keep_for_next_stream(store: InMemoryLedgerStore, budget: Budget) -> None:
    """Also lets go of the ledgers that no longer limit anything."""
    now, window = budget.clock(), max((limit.seconds for limit in budget.limits), default=0.0)
    until = max(now + window + 1, budget.ledger.last_pause_ends)
    with _lock:
        while _kept and _kept[0][0] < now:
            heapq.heappop(_kept)
        heapq.heappush(_kept, (until, next(_tie_breakers), store))


@asynccontextmanager
async def _driver_for(target: StreamTarget) -> AsyncIterator[Driver]:
    clock, progress = asyncio.get_running_loop().time, Progress()
    store = ledger_store_of(target)
    budget = Budget(target.capabilities.limits, store, clock)
    await budget.refresh()
    writer = Writer(target.capabilities, optional_methods(target), progress, secrets.token_hex(8))
    try:
        yield Driver(target, Delivery(writer, progress.apply), budget)
    finally:
        await budget.save()
        _keep_for_next_stream(store, budget)


async def _rewrite(target: StreamTarget, finished: Progress) -> None:
    texts = doubted_texts(finished)
    for delay in REWRITE_DELAYS if texts else ():
        await asyncio.sleep(delay)
        async with _driver_for(target) as driver:
            for piece in rewrite_pieces(texts, target.capabilities):
                driver.delivery.progress.apply(Queued(piece))
            await first_of(driver.settle(), driver.run())
