"""What this worker holds of one reply, beyond its `Progress`. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from driplet.chat.parts import Extras, Shortfall
from driplet.delivery.composer import Composer
from driplet.delivery.options import Strategy, StreamOptions
from driplet.delivery.pacing import Pace
from driplet.delivery.progress import Ending, Script
from driplet.delivery.stored_errors import store_error
from driplet.text import Document


class Phase(Enum):
    STREAMING = auto()
    # No more parts will come. What is left is being cut, reviewed and queued.
    FINISHING = auto()
    ENDED = auto()
    # Its task was cancelled. It makes no call until the turn closes it.
    ABANDONED = auto()


@dataclass(eq=False)
class Reply:
    name: str
    stream_id: int
    options: StreamOptions
    strategy: Strategy
    composer: Composer
    pace: Pace
    opened_at: float
    # False for finished text, which no user can stop.
    in_stream: bool = True
    phase: Phase = Phase.STREAMING
    # How many pieces of its text have been queued.
    pieces: int = 0
    # The chat refused its markup, or lost this live message.
    previews_plain: bool = False
    deleted_id: str | None = None

    # While the chat shows an earlier attempt that can be edited: the characters to replace it.
    must_reach: int | None = None
    # If that many never come: the earlier text that stays, and the notice to follow it.
    kept: Document | None = None
    cut_off_notice: str = ""
    # The words of an earlier attempt that nobody can edit. The same ones are not sent again.
    already_sent: str = ""

    # How it ended.
    script: Script = field(default_factory=Script)
    source_failed: bool = False
    # The turn ended before its source did.
    left_unfinished: bool = False
    # A hook skipped its last text, so its buttons have lost their question.
    lost_last_text: bool = False
    cancelled: bool = False
    stopped_by_user: bool = False
    shortfall: Shortfall | None = None
    as_written: bool = True
    hook_error: Exception | None = None
    # Why its text could not be delivered, where there is no later worker to leave it to.
    send_error: Exception | None = None

    @property
    def is_live(self) -> bool:
        return self.strategy in ("native", "draft", "edit")

    @property
    def discarded(self) -> bool:
        return self.cancelled and self.options.on_cancel == "discard"

    @property
    def is_whole(self) -> bool:
        """Whether its source said something, and all that it had to say."""
        cut_short = self.cancelled or self.shortfall or self.source_failed
        return bool(self.composer.version) and not cut_short

    @property
    def extras(self) -> Extras:
        """Files and buttons follow only text that reached its end."""
        failed = self.shortfall and self.shortfall.kind != "cut_off"
        if self.cancelled or self.source_failed or self.left_unfinished or failed:
            return Extras(format=self.options.format)
        extras = self.options.extras
        return replace(extras, buttons={}) if self.lost_last_text else extras

    @property
    def is_behind_sent_text(self) -> bool:
        """Whether its text so far is only the start of what was already sent."""
        written = _words(self.composer.visible(len(self.already_sent)))
        return written != self.already_sent and self.already_sent.startswith(written)

    def clear(self) -> Composer:
        """Drop all of its parts."""
        self.composer = self.composer.emptied()
        self.pace.look_again()
        return self.composer

    def expect_again(self, sent: Document) -> None:
        self.already_sent, self.pieces = _words(sent.text), 0

    def tick_off(self, document: Document) -> bool:
        """Whether this is the next text that was already sent. After any other, none is."""
        words = _words(document.text) if self.already_sent else ""
        repeated = bool(words) and self.already_sent.startswith(words)
        self.already_sent = self.already_sent[len(words) :].lstrip() if repeated else ""
        return repeated

    def ending(self, redact: Callable[[str], str]) -> Ending:
        composer, script = self.composer, self.script
        return Ending(
            composer.body,
            composer.footer,
            composer.kept_status,
            tuple(composer.statuses),
            self.strategy,
            Script(tuple(script.sources), script.own_text, tuple(script.nested)),
            self.cancelled,
            self.stopped_by_user,
            self.shortfall,
            None if self.hook_error is None else store_error(self.hook_error, redact),
            self.as_written and not self.discarded,
            self.extras,
            self.opened_at,
        )


def _words(text: str) -> str:
    return " ".join(text.split())
