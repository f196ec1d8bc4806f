"""When the oldest piece in the outbox is tried again. No I/O.

A call that surely had no effect is repeated for as long as it takes. A new message whose outcome
is unknown may have arrived, so its next copy waits for the platform's report where there is one,
then for the platform to answer a ping, and there are `MAX_COPIES` at most.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from driplet.delivery.progress import Unconfirmed

RETRIES = 3
MAX_COPIES = 3
# A longer wait is the state machine's job, where there is one.
LONGEST_WAIT = 10.0
REPORT_SECONDS = 45.0
_REPORT_POLL = 0.5
# After the first and the second copy, so that one short fault does not use up all three.
_RESEND_DELAYS = {1: 1.0, 2: 8.0}


def backoff(failures: int, longest: float) -> float:
    """Seconds to wait after this many failed calls in a row."""
    return min(2.0 ** min(failures, 10) / 4, longest) if failures else 0.0


@dataclass
class Attempts:
    """What this worker has tried for the next message of the oldest piece."""

    failures: int = 0
    retry_at: float = 0.0
    plain: bool = False
    undeletable: bool = False
    # Since the last copy of unknown outcome.
    report_missing: bool = False
    pinged: bool = False

    @property
    def exhausted(self) -> bool:
        return self.failures > RETRIES

    def step_before_copy(
        self, copies: int, *, reported: bool, has_given_up: bool
    ) -> Literal["find_report", "give_up", "ping", "send"]:
        if not copies:
            return "send"
        if has_given_up:  # The turn has failed anyway, and must not hold the chat much longer.
            return "give_up"
        if reported and not self.report_missing:
            return "find_report"
        if copies >= MAX_COPIES:
            return "give_up"
        return "send" if self.pinged else "ping"

    def found_no_report(self, since: float, now: float) -> None:
        waited = now - since
        self.report_missing = waited >= REPORT_SECONDS
        poll = _REPORT_POLL if waited < LONGEST_WAIT else LONGEST_WAIT + 1
        self.retry_at = now + min(poll, REPORT_SECONDS - waited)

    def failed(self, copies: Sequence[Unconfirmed], now: float, *, paused: bool) -> None:
        """`paused` means that the budget already holds the call back."""
        self.failures += 1
        if not paused:
            self.retry_at = now + backoff(self.failures, LONGEST_WAIT)
        if len(copies) in _RESEND_DELAYS:
            self.retry_at = max(self.retry_at, copies[-1].at + _RESEND_DELAYS[len(copies)])
