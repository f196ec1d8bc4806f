"""A bot-wide limit as lanes, and one turn's view of them. No I/O.

A limit of 30 calls a second is 30 lanes that each take one call a second, so no second can hold
more. A lane is a single number: the time from which it is free. Workers book lanes one by one, and
so collide only when they want the same one. The lanes are dealt out among a few shards, each of
which is stored apart, so that no one item takes all of a bot's calls.
"""

import math
import random
import zlib
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from driplet.chat.target import CallLimit

# Lane name -> when it is free. A lane that is missing has never been used.
Shard = Mapping[str, float]

# Covers clocks that differ, and one call taking longer to reach the platform than the next.
_MARGIN = 0.1


def turnaround(limit: CallLimit) -> float:
    """How long a call keeps its lane."""
    return limit.seconds + _MARGIN


class Need(NamedTuple):
    """The limits of which one call needs a lane."""

    now: Sequence[CallLimit]
    # For the call that will finish the message.
    held: Sequence[CallLimit] = ()
    # A preview leaves half of a brisk limit to finished text.
    sparing: bool = False


class LaneView:
    """What each shard held when it was last seen. A lane may have been booked since."""

    def __init__(self, limits: Sequence[CallLimit], most_shards: int) -> None:
        # Each shard has two lanes of every limit, so that one write can book a call and its hold.
        self.shards = range(max(1, min([most_shards, *(limit.calls // 2 for limit in limits)])))
        self.seen: dict[int, Shard] = {}

    def free_at(self, shard: int, need: Need) -> float:
        """When the shard has room for the call."""
        free_at = -math.inf
        for limit, lanes in Counter([*need.now, *need.held]).items():
            times = [*self._times(shard, limit), math.inf]
            spared = (len(times) - 1) // 2 if need.sparing and limit.is_brisk else 0
            free_at = max(free_at, times[spared + lanes - 1])
        return free_at

    def best_shard(self, need: Need, now: float, among: Sequence[int]) -> int:
        """One that is known to have room, or else an unseen one, or else the first to have any."""

        def promise(shard: int) -> tuple[float, bool, float]:
            return max(now, self.free_at(shard, need)), shard not in self.seen, random.random()

        return min(among, key=promise)

    def best_lane(
        self, shard: int, limit: CallLimit, now: float, taken: Container[str] = ()
    ) -> str:
        """Any of the free ones, so that two workers seldom pick the same, or else the soonest."""
        stored = self.seen.get(shard, {})
        names = (name for name in _names(limit, shard, len(self.shards)) if name not in taken)
        return min(names, key=lambda name: (max(now, stored.get(name, now)), random.random()))

    def fair_interval(self, limit: CallLimit, now: float, others_live: int) -> float:
        """As a window fills, the live messages come to share it evenly."""
        times = [time for shard in self.seen for time in self._times(shard, limit)]
        share_busy = sum(time > now for time in times) / max(1, len(times))
        return share_busy * (others_live + 1) * limit.seconds / limit.calls

    def count_holds(self, limit: CallLimit, now: float, own: int) -> int:
        """The lanes that other turns hold in the shards that were seen."""
        times = (time for shard in self.seen for time in self._times(shard, limit))
        held = sum(time > now + turnaround(limit) + _MARGIN for time in times)
        return max(0, held - own)

    def _times(self, shard: int, limit: CallLimit) -> list[float]:
        stored, names = self.seen.get(shard, {}), _names(limit, shard, len(self.shards))
        return sorted(stored.get(name, -math.inf) for name in names)


@cache
def _names(limit: CallLimit, shard: int, shards: int) -> tuple[str, ...]:
    """Short, because DynamoDB bills by size, and the same for as long as the limit's kind is."""
    kind = zlib.crc32(repr((limit.kinds, float(limit.seconds), limit.min_added)).encode())
    return tuple(f"l{kind % 0x10000:x}_{number}" for number in range(shard, limit.calls, shards))
