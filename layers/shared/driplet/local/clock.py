"""Lets hours and days pass in a moment.

The whole process's wall clock moves, so the functions, the table, the simulators and the bot's own
`datetime.now()` agree. The state machine's waits are woken to match.
"""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import ExitStack

from driplet.local.aws_insides import AwsInsides

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) *(s|m|h|d|(?:sec|second|min|minute|hour|day)s?)")
_LONGEST_DAYS = 366
# For the turns that are running, or that a timer starts, to end.
_PATIENCE_SECONDS = 60.0
_LOOK_SECONDS = 0.05
# Waits are in whole seconds, so a timer for just the time that passes would be left a moment short.
_ROUNDING_SECONDS = 2.0


class CannotSkip(Exception):
    pass


def seconds_in(span: str) -> float:
    """Of a span such as "90s", "15m", "2h" or "3d"."""
    if not (match := _SPAN.fullmatch(span.strip().lower())):
        raise CannotSkip("give the time as in 90s, 15m, 2h or 3d")
    if (seconds := float(match[1]) * _UNITS[match[2][0]]) > _LONGEST_DAYS * _UNITS["d"]:
        raise CannotSkip(f"at most {_LONGEST_DAYS} days can pass at once")
    return seconds


class LocalClock:
    def __init__(self) -> None:
        # Of the real time, in seconds.
        self.ahead = 0.0
        self._travel = ExitStack()
        self._shift: Callable[[float], None] | None = None
        self._skipping = asyncio.Lock()

    async def skip(self, seconds: float, aws: AwsInsides, is_working: Callable[[], bool]) -> None:
        """Jumps from one wait's end to the next, and only while nothing runs.

        A jump in the middle of a turn would run out its lease and its deadline.
        """
        seconds += _ROUNDING_SECONDS
        async with self._skipping:
            while True:
                next_due = await _until_quiet(aws, is_working)
                if seconds <= 0:
                    return
                step = min(seconds, max(next_due - time.time(), 0.0))
                self._jump(step)
                aws.wake_waits()
                seconds -= step

    def reset(self) -> None:
        self._travel.close()
        self.ahead, self._shift = 0.0, None

    def _jump(self, seconds: float) -> None:
        if self._shift is None:
            import time_machine  # It loads pytest, where that is installed.

            self._shift = self._travel.enter_context(time_machine.travel(time.time())).shift
        self._shift(seconds)
        self.ahead += seconds


async def _until_quiet(aws: AwsInsides, is_working: Callable[[], bool]) -> float:
    """Returns when the first wait ends."""
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while is_working() or (next_due := aws.quiet_until()) <= time.time():
        if time.monotonic() > give_up_at:
            raise CannotSkip(f"a turn has been running for {_PATIENCE_SECONDS:g} s; stop it first")
        await asyncio.sleep(_LOOK_SECONDS)
    return next_due
