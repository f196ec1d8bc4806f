"""Takes slots from a chat's ledger, wherever that is kept."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from driplet.chat.target import Call, CallLimit
from driplet.delivery.ledger import Ledger, Rank, Stamp

Clock = Callable[[], float]

# How long "nobody else is streaming to this chat" is believed without looking again.
_TRUSTED_SECONDS = 5.0
_STORE_RETRY_SECONDS = 1.0
# A lone stream stores its drafts' slots only this often, while more are free than a newcomer
# would use in that time.
_UNSTORED_DRAFT_SECONDS, _NEWCOMERS_SLOTS = 2.0, 7


class StoreUnavailable(Exception):
    """The store is throttling, or cannot be reached."""


class LedgerStore(Protocol):
    """Where a ledger is kept. Both methods may raise `StoreUnavailable`."""

    async def load(self) -> Ledger: ...

    async def swap(self, ledger: Ledger) -> Ledger | None:
        """Store it if it follows the stored revision. If not, return the stored one."""


class InMemoryLedgerStore:
    """For a chat that only this process talks to."""

    def __init__(self) -> None:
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
        self._unsaved: list[Callable[[Ledger], Ledger]] = []
        self._seen_at = -math.inf

    async def refresh(self) -> None:
        with suppress(StoreUnavailable):
            self._rebase(await self._ledgers.load())

    def _wait(self, call: Call, rank: Rank, stream: int, added: int = 0) -> float:
        now = self.clock()
        return self.ledger.free_at(self.limits, Stamp(now, call, added), rank, stream) - now

    async def take(self, call: Call, rank: Rank, stream: int, added: int = 0) -> Stamp | float:
        """A slot for a call right now, or the seconds until it is worth asking again."""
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
        if stream in self.ledger.holds:
            self._change(lambda ledger: ledger.released(stream))

    async def pause(self, seconds: float) -> None:
        until = self.clock() + seconds
        self._change(lambda ledger: ledger.paused(until))
        await self.save()

    async def save(self) -> None:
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
