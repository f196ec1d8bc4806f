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
# Text whose slot is far off is woken this much sooner, as the state machine is never on time.
_WAKE_EARLY = 2.0
# A slot that was missed is still used, or a slow start would send its text to the queue's end.
_BOOKING_SECONDS = 600.0
# Previews start faster than a long window can sustain. They have slowed to an even pace by the
# time that pace is this share slower than the window's average, or this many seconds.
_MAX_STRETCH, _MAX_STRETCH_SECONDS = 0.25, 0.5
# Most replies end before a long window does. So its last few slots are planned this many times
# further apart than its average, and the earlier ones closer.
_LATE_SLOTS, _LATE_STRETCH = 2, 1.7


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

    def counts_for(self, limit: CallLimit) -> bool:
        return self.call in limit.kinds and self.added >= limit.min_added


class LaneHold(NamedTuple):
    """One of the bot's lanes, kept for the call that will finish a live message."""

    # Its place among the bot-wide limits.
    limit: int
    shard: int
    lane: str
    free_at: float


@dataclass(frozen=True)
class Ledger:
    stamps: tuple[Stamp, ...] = ()
    # Stream id -> when its hold lapses.
    holds: Mapping[int, float] = field(default_factory=dict)
    paused_until: float = 0.0
    revision: int = 0
    # Stream id -> the time of the bot-wide slot that its next finished text has.
    bookings: Mapping[int, float] = field(default_factory=dict)
    # Like `paused_until`, for one kind of call.
    pauses: Mapping[Call, float] = field(default_factory=dict)
    # By stream id, so that a worker that takes over need not wait for them to lapse.
    lanes: Mapping[int, Sequence[LaneHold]] = field(default_factory=dict)

    def free_at(self, limits: Sequence[CallLimit], wanted: Stamp, rank: Rank, stream: int) -> float:
        """The earliest time, from `wanted.at` on, at which this call breaks no limit."""
        paused_until = max(self.paused_until, self.pauses.get(wanted.call, 0.0))
        earliest = max(wanted.at, paused_until, self.booking_due(stream, wanted.at))
        for limit in limits:
            if wanted.counts_for(limit):
                leaving = self._leaving(limit, wanted.at)
                slots = _slots(limit, rank, self.sharers(stream, wanted.at))
                if len(leaving) >= slots:
                    earliest = max(earliest, leaving[-slots])
        return earliest

    def booking_due(self, stream: int, now: float) -> float:
        booked = self.bookings.get(stream, now)
        return booked - _WAKE_EARLY if booked > now + 2 * _WAKE_EARLY else booked

    def preview_interval(
        self, limits: Sequence[CallLimit], last: Stamp, throttle: float, stream: int
    ) -> float:
        """How long to wait after the preview `last`.

        Most replies are short, so they start fast. As a long window fills, the interval eases
        toward the fastest even pace at which it never runs dry.
        """
        sharers = self.sharers(stream, last.at)
        interval = throttle
        for limit in (limit for limit in limits if last.counts_for(limit)):
            leaving = [at - last.at for at in self._leaving(limit, last.at)]
            slots = _slots(limit, Rank.PREVIEW, sharers)
            even, ease = _even_pace(leaving, slots), 1.0
            if not limit.is_brisk:
                steady = (limit.seconds + _MARGIN) / slots
                stretch = min(steady * _MAX_STRETCH, _MAX_STRETCH_SECONDS)
                ease = min(1.0, max(0.0, (even - steady) / stretch)) ** 4
                if sharers == 1 and steady * _MAX_STRETCH > _MAX_STRETCH_SECONDS:
                    even = min(even, _even_pace(leaving, slots, steady * _LATE_STRETCH))
            share = min(even * sharers, limit.seconds)
            interval = max(interval, throttle + ease * (share - throttle))
        return interval

    def has_free(self, slots: int, limits: Sequence[CallLimit], wanted: Stamp) -> bool:
        counting = (limit for limit in limits if wanted.counts_for(limit))
        return all(len(self._leaving(w, wanted.at)) + slots <= w.calls for w in counting)

    def sharers(self, stream: int, now: float) -> int:
        return 1 + sum(other != stream and until > now for other, until in self.holds.items())

    def stamped(self, stamp: Stamp, replacing: Stamp | None = None) -> Self:
        stamps = list(self.stamps)
        if replacing in stamps:
            stamps.remove(replacing)
        return replace(self, stamps=tuple(sorted([*stamps, stamp])))

    def unstamped(self, stamp: Stamp) -> Self:
        return replace(self, stamps=tuple(each for each in self.stamps if each != stamp))

    def booked(self, stream: int, at: float | None) -> Self:
        others = {s: time for s, time in self.bookings.items() if s != stream}
        return replace(self, bookings=others if at is None else {**others, stream: at})

    def with_lanes(self, stream: int, lanes: Sequence[LaneHold]) -> Self:
        return replace(self, lanes={**self.lanes, stream: lanes})

    def held(self, stream: int, now: float) -> Self:
        return replace(self, holds={**self.holds, stream: now + _HOLD_SECONDS})

    def released(self, stream: int) -> Self:
        return replace(self, holds={s: until for s, until in self.holds.items() if s != stream})

    def paused(self, until: float, only: Call | None = None) -> Self:
        if only is None:
            return replace(self, paused_until=max(self.paused_until, until))
        return replace(self, pauses={**self.pauses, only: max(self.pauses.get(only, 0.0), until)})

    @property
    def last_pause_ends(self) -> float:
        return max([self.paused_until, *self.pauses.values()])

    def revised(self, limits: Sequence[CallLimit], now: float) -> Self:
        """The next version to store, without what no longer matters."""
        return replace(
            self,
            stamps=tuple(s for s in self.stamps if any(_in_window(w, s, now) for w in limits)),
            holds={stream: until for stream, until in self.holds.items() if until > now},
            revision=self.revision + 1,
            pauses={call: until for call, until in self.pauses.items() if until > now},
            bookings={s: at for s, at in self.bookings.items() if at + _BOOKING_SECONDS > now},
            lanes={s: held for s, held in self.lanes.items() if any(h.free_at > now for h in held)},
        )

    def _leaving(self, limit: CallLimit, now: float) -> list[float]:
        """When each call that still counts leaves the window, soonest first."""
        return [_leaves(limit, stamp) for stamp in self.stamps if _in_window(limit, stamp, now)]


def _even_pace(leaving_in: Sequence[float], slots: int, late_pace: float = 0.0) -> float:
    """Call number `n` from now has to wait for the slot that frees up in `seconds`."""

    def pace(n: int, seconds: float) -> float:
        late = _LATE_SLOTS if late_pace and n > _LATE_SLOTS else 0
        return (seconds - late * late_pace) / (n - late)

    numbered = enumerate(leaving_in, slots - len(leaving_in) + 1)
    return max((pace(n, seconds) for n, seconds in numbered if n > 0), default=0.0)


def _leaves(limit: CallLimit, stamp: Stamp) -> float:
    return stamp.at + limit.seconds + _MARGIN


def _in_window(limit: CallLimit, stamp: Stamp, now: float) -> bool:
    return stamp.counts_for(limit) and _leaves(limit, stamp) > now


def _slots(limit: CallLimit, rank: Rank, sharers: int) -> int:
    held = sharers if "send" in limit.kinds or "edit" in limit.kinds else 0
    left_for_others = {
        Rank.LAST_TEXT: 0,
        Rank.NEW_TEXT: 0 if limit.is_brisk else held,
        Rank.PREVIEW: held,
        Rank.TYPING: held + limit.calls // 2,
    }[rank]
    return max(1, limit.calls - left_for_others)
