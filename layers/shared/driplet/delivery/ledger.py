"""One chat's recent calls, and every decision about when the next may go. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple, Self

from driplet.chat.target import Call, CallLimit

# Covers the clocks of two workers differing.
_MARGIN = 0.05
# A stream that makes no call for this long, as when its worker died, loses its held slot.
_HOLD_SECONDS = 30.0
# In a window this short a slot is never far away, so new text may take the held ones, and
# previews keep an even pace from the start.
_SHORT_WINDOW = 10.0
# Previews start faster than a long window can sustain. They have slowed to an even pace by the
# time that pace is this many times slower than the window's average.
_MAX_STRETCH = 1.25
# Keeping a slot spare is not worth a pace slower than this.
_SPARING_STRETCH = 1.7


class Rank(Enum):
    """Who may take the last slots of a window. Each running stream holds one for its end."""

    LAST_TEXT = auto()
    NEW_TEXT = auto()
    PREVIEW = auto()
    TYPING = auto()


class Stamp(NamedTuple):
    at: float
    call: Call
    added: int = 0


@dataclass(frozen=True)
class Ledger:
    stamps: tuple[Stamp, ...] = ()
    # Stream id -> when its hold lapses.
    holds: Mapping[int, float] = field(default_factory=dict)
    paused_until: float = 0.0
    revision: int = 0

    def free_at(self, limits: Sequence[CallLimit], wanted: Stamp, rank: Rank, stream: int) -> float:
        """The earliest time, from `wanted.at` on, at which this call breaks no limit."""
        earliest = max(wanted.at, self.paused_until)
        for limit in limits:
            if _counts(limit, wanted):
                leaving = self._leaving(limit, wanted.at)
                slots = _slots(limit, rank, self.sharers(stream, wanted.at))
                if len(leaving) >= slots:
                    earliest = max(earliest, leaving[-slots])
        return earliest

    def preview_interval(
        self, limits: Sequence[CallLimit], last: Stamp, throttle: float, stream: int, spare: int
    ) -> float:
        """How long to wait after the preview `last`, leaving `spare` slots for other calls.

        Most replies are short, so they start fast. As a long window fills, the interval eases
        toward the fastest even pace at which it never runs dry.
        """
        sharers = self.sharers(stream, last.at)
        interval = throttle
        for limit in (limit for limit in limits if _counts(limit, last)):
            leaving = [at - last.at for at in self._leaving(limit, last.at)]
            slots = _slots(limit, Rank.PREVIEW, sharers)
            even, ease = _even_pace(leaving, slots), 1.0
            if limit.seconds > _SHORT_WINDOW:
                steady = (limit.seconds + _MARGIN) / slots
                even = max(even, min(_even_pace(leaving, slots - spare), steady * _SPARING_STRETCH))
                ease = min(1.0, max(0.0, (even / steady - 1) / (_MAX_STRETCH - 1))) ** 4
            share = min(even * sharers, limit.seconds)
            interval = max(interval, throttle + ease * (share - throttle))
        return interval

    def has_free(self, slots: int, limits: Sequence[CallLimit], wanted: Stamp) -> bool:
        counting = (limit for limit in limits if _counts(limit, wanted))
        return all(len(self._leaving(w, wanted.at)) + slots <= w.calls for w in counting)

    def sharers(self, stream: int, now: float) -> int:
        return 1 + sum(other != stream and until > now for other, until in self.holds.items())

    def stamped(self, stamp: Stamp, replacing: Stamp | None = None) -> Self:
        stamps = list(self.stamps)
        if replacing in stamps:
            stamps.remove(replacing)
        return replace(self, stamps=tuple(sorted([*stamps, stamp])))

    def held(self, stream: int, now: float) -> Self:
        return replace(self, holds={**self.holds, stream: now + _HOLD_SECONDS})

    def released(self, stream: int) -> Self:
        return replace(self, holds={s: until for s, until in self.holds.items() if s != stream})

    def paused(self, until: float) -> Self:
        return replace(self, paused_until=max(self.paused_until, until))

    def revised(self, limits: Sequence[CallLimit], now: float) -> Self:
        """The next version to store, without what no longer matters."""
        return replace(
            self,
            stamps=tuple(s for s in self.stamps if any(_in_window(w, s, now) for w in limits)),
            holds={stream: until for stream, until in self.holds.items() if until > now},
            revision=self.revision + 1,
        )

    def _leaving(self, limit: CallLimit, now: float) -> list[float]:
        """When each call that still counts leaves the window, soonest first."""
        return [_leaves(limit, stamp) for stamp in self.stamps if _in_window(limit, stamp, now)]


def _even_pace(leaving_in: Sequence[float], slots: int) -> float:
    """Call number `n` from now has to wait for the slot that frees up in `seconds`."""
    numbered = enumerate(leaving_in, slots - len(leaving_in) + 1)
    return max((seconds / n for n, seconds in numbered if n > 0), default=0.0)


def _counts(limit: CallLimit, stamp: Stamp) -> bool:
    return stamp.call in limit.kinds and stamp.added >= limit.min_added


def _leaves(limit: CallLimit, stamp: Stamp) -> float:
    return stamp.at + limit.seconds + _MARGIN


def _in_window(limit: CallLimit, stamp: Stamp, now: float) -> bool:
    return _counts(limit, stamp) and _leaves(limit, stamp) > now


def _slots(limit: CallLimit, rank: Rank, sharers: int) -> int:
    held = sharers if "send" in limit.kinds or "edit" in limit.kinds else 0
    left_for_others = {
        Rank.LAST_TEXT: 0,
        Rank.NEW_TEXT: held if limit.seconds > _SHORT_WINDOW else 0,
        Rank.PREVIEW: held,
        Rank.TYPING: held + limit.calls // 2,
    }[rank]
    return max(1, limit.calls - left_for_others)
