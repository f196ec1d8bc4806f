"""When a streaming reply next shows its text, or typing. No I/O."""

import math
from dataclasses import dataclass

from driplet.delivery.retries import backoff

_LONGEST_BACKOFF = 8.0
# Text that gave nothing to send is left alone this long, so that it is not parsed once per token.
RECHECK_PREVIEW = 0.02
RECHECK_CHUNK = 0.05
# Where typing uses up a slot that an edit could have, it is not spent on a shorter wait.
SCARCE_TYPING_DELAY = 1.0
# Where calls are rationed, typing comes back after a message only if the next is this slow.
_RATIONED_TYPING_DELAY = 3.0


@dataclass
class Pace:
    text_due: float = 0.0
    typing_due: float = math.inf
    draft_expires: float = math.inf
    # When a native stream has to give way to edits.
    stream_ends: float = math.inf
    # The `Composer.version` that needs no further look.
    seen_version: int = 0
    # Previews that failed in a row.
    failures: int = 0
    # The seconds from the last preview to the next, and the characters that one tends to add.
    interval: float = 0.0
    step: int = 0
    # The length of the text at the last preview, and where that preview stopped short, if it did.
    length: int = 0
    stopped_at: int = 0

    def text_wait(self, version: int, now: float) -> float:
        due = min(self.draft_expires, self.stream_ends) if version == self.seen_version else now
        return max(due, self.text_due) - now

    def has_text_due_later(self, version: int, now: float) -> bool:
        return version != self.seen_version and now < self.text_due

    def rest(self, version: int, until: float) -> None:
        self.seen_version, self.text_due = version, until

    def look_again(self) -> None:
        """Even if no more text comes."""
        self.seen_version = -1

    def previewed(self, started: float, interval: float) -> None:
        self.interval = interval
        self.text_due = started + max(interval, backoff(self.failures, _LONGEST_BACKOFF))

    def grew_to(self, length: int) -> None:
        """One stall of the model says little about its pace, so the step falls slowly."""
        self.step, self.length = max(length - self.length, self.step * 4 // 5), length

    def cleared_by_new_message(self, now: float, *, rationed: bool) -> None:
        """A new message from the bot takes away its draft and its typing indicator."""
        if self.draft_expires != math.inf:
            self.draft_expires = 0.0
        if self.typing_due != math.inf:
            self.typing_due = now + _RATIONED_TYPING_DELAY * rationed
