"""Takes slots from a chat's ledger, wherever that is kept, and from its bot's lanes."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

from driplet.chat.target import Call, CallLimit
from driplet.delivery.bot_budget import BotBudget, InMemoryLaneStore, LaneStore
from driplet.delivery.bot_budget import Clock as Clock
from driplet.delivery.bot_budget import StoreUnavailable as StoreUnavailable
from driplet.delivery.ledger import Ledger, Rank, Stamp

# How long "nobody else is streaming to this chat" is believed without looking again.
_TRUSTED_SECONDS = 5.0
_STORE_RETRY_SECONDS, _CROWDED_RETRY_SECONDS = 1.0, 5.0
# A lone stream stores its drafts' slots only this often, while more are free than a newcomer
# would use in that time.
_UNSTORED_DRAFT_SECONDS, _NEWCOMERS_SLOTS = 2.0, 7


class LedgerStore(Protocol):
    """Where a ledger is kept. Both methods may raise `StoreUnavailable`."""

    @property
    def lanes(self) -> LaneStore:
        """Those of the bot, number or workspace that the chat belongs to."""

    @property
    def waiting(self) -> int:
        """The turns that wait behind this one."""

    async def load(self) -> Ledger: ...

    async def swap(self, ledger: Ledger) -> Ledger | None:
        """Store it if it follows the stored revision. If not, return the stored one."""


class InMemoryLedgerStore:
    """For a chat that only this process talks to."""

    waiting = 0

    def __init__(self, lanes: LaneStore | None = None) -> None:
        self.lanes = lanes or InMemoryLaneStore()
        self._ledger = Ledger()

    async def load(self) -> Ledger:
        return self._ledger

    async def swap(self, ledger: Ledger) -> Ledger | None:
        if ledger.revision != self._ledger.revision + 1:
            return self._ledger
        self._ledger = ledger
        return None


class Budget:
    """One turn's copy of the ledger, and its changes that are not stored yet."""

    def __init__(self, limits: Sequence[CallLimit], store: LedgerStore, clock: Clock) -> None:
        self.limits = limits
        self.clock = clock
        self.ledger = Ledger()
        self._ledgers = store
        self._bot = BotBudget(limits, store.lanes, clock)
        self._unsaved: list[Callable[[Ledger], Ledger]] = []
        self._seen_at = -math.inf

    async def refresh(self) -> None:
        with suppress(StoreUnavailable):
            stored, _ = await asyncio.gather(self._ledgers.load(), self._bot.refresh())
            self._rebase(stored)

    def _wait(self, call: Call, rank: Rank, stream: int, added: int = 0) -> float:
        now = self.clock()
        return self.ledger.free_at(self.limits, Stamp(now, call, added), rank, stream) - now

    async def take(
        self, call: Call, rank: Rank, stream: int, added: int = 0, finished_by: Call | None = None
    ) -> Stamp | float:
        """A slot for a call right now, or the seconds until it is worth asking again.

        `finished_by` is for a preview in a live message: the kind of call that will finish it.
        """
        if self._seen_at == -math.inf:  # An earlier worker may have booked this call's slot.
            await self.refresh()
        if (wait := self._wait(call, rank, stream, added)) > 0:
            return wait
        self._bot.inherit(stream, self.ledger.lanes.get(stream, ()))
        wanted = Stamp(self.clock(), call, added)
        is_preview = rank in (Rank.PREVIEW, Rank.TYPING) or finished_by is not None
        if is_preview and not self._leaves_enough(wanted):
            return _CROWDED_RETRY_SECONDS
        for_bot = (
            self._bot.try_now(wanted, stream, finished_by)
            if is_preview
            else self._book(wanted, stream)
        )
        in_chat = partial(self._take_in_chat, call, rank, stream, added)
        if self._bot.refusals:
            wait = await for_bot
            slot = wait or await in_chat()
        else:  # Both will most likely have room, so neither waits for the other.
            wait, slot = await asyncio.gather(for_bot, in_chat())
        self._note_lanes(stream)
        if not isinstance(slot, Stamp):
            return max(wait, slot)
        if wait:
            self._change(lambda ledger: ledger.unstamped(slot))
            return wait
        if stream in self.ledger.bookings:
            self._change(lambda ledger: ledger.booked(stream, None))
        return slot

    def _note_lanes(self, stream: int) -> None:
        if (lanes := self._bot.lanes_of(stream)) != self.ledger.lanes.get(stream, ()):
            self._change(lambda ledger: ledger.with_lanes(stream, lanes))

    def _leaves_enough(self, preview: Stamp) -> bool:
        """For this reply's final text, and for that of each turn behind it."""
        slow = [limit for limit in self.limits if not limit.is_brisk]
        waiting = self._ledgers.waiting
        return waiting <= 0 or self.ledger.has_free(2 + waiting, slow, preview)

    async def _book(self, wanted: Stamp, stream: int) -> float:
        """The booking is kept in the ledger, where it outlasts this worker."""
        if stream in self.ledger.bookings or not self._bot.counts(wanted):
            return 0.0
        at = await self._bot.book(wanted, stream)
        self._change(lambda ledger: ledger.booked(stream, at))
        return max(0.0, self.ledger.booking_due(stream, self.clock()) - self.clock())

    async def _take_in_chat(self, call: Call, rank: Rank, stream: int, added: int) -> Stamp | float:
        while (wait := self._wait(call, rank, stream, added)) <= 0:
            # In whole milliseconds, as it is stored, so that `answered` can find it again.
            stamp = Stamp(math.ceil(self.clock() * 1000) / 1000, call, added)

            def taken(ledger: Ledger, stamp: Stamp = stamp) -> Ledger:
                ledger = ledger.stamped(stamp)
                last = rank is Rank.LAST_TEXT
                return ledger.released(stream) if last else ledger.held(stream, stamp.at)

            if self._may_store_later(stamp, rank, stream):
                self._change(taken)
                return stamp
            try:
                if await self._store(taken(self.ledger)):
                    return stamp
            except StoreUnavailable:
                if rank in (Rank.PREVIEW, Rank.TYPING):
                    return _STORE_RETRY_SECONDS
                self._change(taken)
                return stamp
        return wait

    def answered(self, stamp: Stamp) -> None:
        """The platform counts a call when it arrives, which may be as late as its answer."""
        now = self.clock()
        self._change(lambda ledger: ledger.stamped(stamp._replace(at=now), replacing=stamp))

    def release(self, stream: int) -> None:
        self._bot.release(stream)
        self._note_lanes(stream)
        if stream in self.ledger.holds:
            self._change(lambda ledger: ledger.released(stream))

    async def pause(self, seconds: float, only: Call | None = None) -> None:
        until = self.clock() + seconds
        self._change(lambda ledger: ledger.paused(until, only))
        await self.save()

    async def save(self) -> None:
        await self._bot.save()
        with suppress(StoreUnavailable):
            while self._unsaved:
                await self._store(self.ledger)

    def _may_store_later(self, stamp: Stamp, rank: Rank, stream: int) -> bool:
        if stream not in self.ledger.holds or self.ledger.sharers(stream, stamp.at) > 1:
            return False
        unseen_for = stamp.at - self._seen_at
        if rank is Rank.LAST_TEXT:  # Its slot was held ahead of need.
            return unseen_for < _TRUSTED_SECONDS
        recent = stamp.call == "draft" and unseen_for < _UNSTORED_DRAFT_SECONDS
        return recent and self.ledger.has_free(_NEWCOMERS_SLOTS, self.limits, stamp)

    def _change(self, change: Callable[[Ledger], Ledger]) -> None:
        self._unsaved.append(change)
        self.ledger = change(self.ledger)

    async def _store(self, ledger: Ledger) -> bool:
        ledger = ledger.revised(self.limits, self.clock())
        included = len(self._unsaved)
        newer = await self._ledgers.swap(ledger)
        if newer is None:
            del self._unsaved[:included]
        self._rebase(newer or ledger)
        return newer is None

    def _rebase(self, stored: Ledger) -> None:
        self.ledger = stored
        self._seen_at = self.clock()
        for change in self._unsaved:
            self.ledger = change(self.ledger)
