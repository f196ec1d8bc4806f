"""Takes slots from the limits that all of a bot's chats share.

Finished text queues, first come first served. A preview gets a slot that is free now, or none. A
live message is opened only together with a hold on the slot that will finish it.
"""

import asyncio
import math
import random
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from driplet.chat.target import Call, CallLimit
from driplet.delivery.lanes import LaneView, Need, Shard, turnaround
from driplet.delivery.ledger import LaneHold, Stamp

Clock = Callable[[], float]

# A dead worker's hold lapses after this long. A stream's previews renew its own.
_HOLD_SECONDS, _RENEW_AFTER = 120.0, 30.0
# The shards that a call looks at, and how often it may lose a lane to another worker. The shorter
# of two queues is nearly as good as the shortest of all.
_SHARDS_TRIED, _RACES_LOST = 2, 2
_LONGEST_BACKOFF = 8.0


class StoreUnavailable(Exception):
    """The store is throttling, or cannot be reached."""


class LaneStore(Protocol):
    """Where a bot's lanes are kept. Each method may raise `StoreUnavailable`."""

    @property
    def most_shards(self) -> int: ...

    async def load(self, shard: int) -> Shard: ...

    async def claim(self, shard: int, until: Shard, now: float) -> tuple[bool, Shard]:
        """Book these lanes if all are free. Also returns the shard as it then stands."""

    async def extend(self, shard: int, seconds: Mapping[str, float]) -> Shard:
        """Add to the time of lanes that are booked already."""

    async def amend(self, shard: int, lane: str, old: float, new: float) -> bool:
        """Change a lane's time, unless another worker has."""


class InMemoryLaneStore:
    """For a bot that only this process runs, on any number of threads."""

    most_shards = 1

    def __init__(self) -> None:
        self.lanes: dict[str, float] = {}
        self._lock = threading.Lock()

    async def load(self, shard: int) -> Shard:
        with self._lock:
            return dict(self.lanes)

    async def claim(self, shard: int, until: Shard, now: float) -> tuple[bool, Shard]:
        with self._lock:
            if free := all(self.lanes.get(lane, now) <= now for lane in until):
                self.lanes.update(until)
            return free, dict(self.lanes)

    async def extend(self, shard: int, seconds: Mapping[str, float]) -> Shard:
        with self._lock:
            self.lanes.update({n: self.lanes.get(n, 0) + more for n, more in seconds.items()})
            return dict(self.lanes)

    async def amend(self, shard: int, lane: str, old: float, new: float) -> bool:
        with self._lock:
            if unchanged := self.lanes.get(lane) == old:
                self.lanes[lane] = new
            return unchanged


class _Hold(NamedTuple):
    limit: CallLimit
    shard: int
    lane: str
    free_at: float

    @property
    def lapses_at(self) -> float:
        return self.free_at - turnaround(self.limit)


class BotBudget:
    """One turn's view of the lanes, and the holds of its live messages."""

    def __init__(self, limits: Sequence[CallLimit], store: LaneStore, clock: Clock) -> None:
        self._limits = [limit for limit in limits if limit.scope == "bot"]
        self._store = store
        self._clock = clock
        self._view = LaneView(self._limits, store.most_shards)
        # By stream.
        self._holds: defaultdict[int, list[_Hold]] = defaultdict(list)
        self._previewed_at: dict[int, float] = {}
        self._unused: list[_Hold] = []
        # Looks that found no room, since the last that did.
        self.refusals = 0

    async def refresh(self) -> None:
        if self._limits:
            with suppress(StoreUnavailable):
                await self._load(random.choice(self._view.shards))

    def counts(self, wanted: Stamp) -> bool:
        return bool(self._counting(wanted))

    async def book(self, wanted: Stamp, stream: int) -> float:
        """The time of a slot for finished text. It goes without one if the store is down."""
        holds = self._holds[stream]
        ending = [hold for hold in holds if wanted.counts_for(hold.limit)]
        holds[:] = [hold for hold in holds if hold not in ending]
        valid = [hold for hold in ending if wanted.at <= hold.lapses_at]
        needed = [w for w in self._counting(wanted) if all(hold.limit != w for hold in valid)]
        at = wanted.at
        with suppress(StoreUnavailable):
            if needed and (full := await self._claim(Need(needed), stream)):
                at = max(at, await self._queue(Need(needed), full))
        await asyncio.gather(*(self._amend(hold, at + turnaround(hold.limit)) for hold in valid))
        return at

    async def try_now(self, wanted: Stamp, stream: int, finished_by: Call | None) -> float:
        """Take a slot for a preview and return 0, or else the seconds until one may be had."""
        now, needed = wanted.at, self._counting(wanted)
        ends = self._counting(Stamp(now, finished_by)) if finished_by else []
        holds = self._holds[stream]
        holds[:] = [hold for hold in holds if now <= hold.lapses_at]
        to_hold = [w for w in ends if not w.is_brisk and all(hold.limit != w for hold in holds)]
        if not (needed or to_hold):
            return 0.0
        fair_at = self._previewed_at.get(stream, -math.inf) + self._fair_interval(needed, now)
        if fair_at > now:
            return fair_at - now
        need = Need(needed, to_hold, sparing=True)
        try:
            full, _ = await asyncio.gather(self._claim(need, stream), self._renew(holds, now))
            if not full:
                self._previewed_at[stream] = now
                return 0.0
        except StoreUnavailable:
            self.refusals += 1
        soonest = min(self._view.free_at(shard, need) for shard in self._view.shards)
        backoff = min(2.0 ** min(self.refusals, 10) / 8, _LONGEST_BACKOFF) * random.uniform(0.5, 1)
        return max(soonest - now, 0.0) + backoff

    def lanes_of(self, stream: int) -> tuple[LaneHold, ...]:
        holds = self._holds.get(stream, ())
        return tuple(LaneHold(self._limits.index(each.limit), *each[1:]) for each in holds)

    def inherit(self, stream: int, lanes: Sequence[LaneHold]) -> None:
        """From an earlier worker, unless this one has already acted for the stream."""
        known = (each for each in lanes if each.limit < len(self._limits))
        self._holds.setdefault(stream, [_Hold(self._limits[h.limit], *h[1:]) for h in known])

    def release(self, stream: int) -> None:
        self._unused += self._holds[stream]
        self._holds[stream] = []

    async def save(self) -> None:
        unused, self._unused = self._unused, []
        await asyncio.gather(*(self._amend(hold, self._clock()) for hold in unused))

    def _counting(self, wanted: Stamp) -> list[CallLimit]:
        return [limit for limit in self._limits if wanted.counts_for(limit)]

    def _fair_interval(self, needed: Sequence[CallLimit], now: float) -> float:
        """A lone stream is paced by its chat's ledger, which counts its own calls exactly."""
        view, slow = self._view, [limit for limit in self._limits if not limit.is_brisk]
        own = Counter(hold.limit for holds in self._holds.values() for hold in holds)
        others = max((view.count_holds(limit, now, own[limit]) for limit in slow), default=0)
        shared = (limit for limit in needed if limit in slow and others)
        return max((view.fair_interval(limit, now, others) for limit in shared), default=0.0)

    async def _claim(self, need: Need, stream: int) -> list[int]:
        """Book lanes that are free now. If there are none, returns the shards that were tried."""
        view, full = self._view, list[int]()

        def has_room() -> bool:
            return view.free_at(shard, need) <= self._clock()

        for _ in view.shards[:_SHARDS_TRIED]:
            shard = view.best_shard(need, self._clock(), [s for s in view.shards if s not in full])
            # In a crowd it looks before it writes, because a read costs a fifth of a failed write.
            # Finished text also has to know how long a queue is now.
            if self.refusals if has_room() else not need.sparing:
                await self._load(shard)
            for _ in range(1 + _RACES_LOST):
                if has_room() and await self._claim_in(shard, need, stream):
                    self.refusals = 0
                    return []
            self.refusals += 1
            full.append(shard)
        return full

    async def _claim_in(self, shard: int, need: Need, stream: int) -> bool:
        view, now, holds = self._view, self._clock(), []
        until = {view.best_lane(shard, w, now): _stored(now + turnaround(w)) for w in need.now}
        for limit in need.held:
            lane = view.best_lane(shard, limit, now, until)
            until[lane] = _stored(now + _HOLD_SECONDS + turnaround(limit))
            holds.append(_Hold(limit, shard, lane, until[lane]))
        taken, view.seen[shard] = await self._store.claim(shard, until, now)
        if taken:
            self._holds[stream] += holds
        return taken

    async def _queue(self, need: Need, shards: Sequence[int]) -> float:
        view, now = self._view, self._clock()
        shard = view.best_shard(need, now, shards)
        seconds = {view.best_lane(shard, limit, now): turnaround(limit) for limit in need.now}
        view.seen[shard] = await self._store.extend(shard, seconds)
        return max(view.seen[shard][lane] - more for lane, more in seconds.items())

    async def _renew(self, holds: list[_Hold], now: float) -> None:
        for number, hold in enumerate(holds):
            if hold.lapses_at < now + _HOLD_SECONDS - _RENEW_AFTER:
                free_at = _stored(now + _HOLD_SECONDS + turnaround(hold.limit))
                if await self._amend(hold, free_at):
                    holds[number] = hold._replace(free_at=free_at)

    async def _amend(self, hold: _Hold, free_at: float) -> bool:
        with suppress(StoreUnavailable):
            if await self._store.amend(hold.shard, hold.lane, hold.free_at, free_at):
                if (seen := self._view.seen.get(hold.shard)) is not None:
                    self._view.seen[hold.shard] = {**seen, hold.lane: free_at}
                return True
        return False

    async def _load(self, shard: int) -> None:
        self._view.seen[shard] = await self._store.load(shard)


def _stored(time: float) -> float:
    """In whole milliseconds, so that it reads back the same."""
    return math.ceil(time * 1000) / 1000
