"""What happened in one conversation, as plain data for the checker."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from benchmarks.chaos.questions import Question


@dataclass(frozen=True)
class Upset:
    """A time in which the conversation's instances were dead, frozen or without their table."""

    kind: str
    start: float
    end: float


@dataclass
class Shown:
    """One of the bot's messages, as it stands at the end."""

    text: str
    sent_at: float = 0.0
    answered_at: float = 0.0
    # The answer to its send was lost, came too late, or was an error.
    answer_lost: bool = False
    # The platform's report of the send reached the webhook in good time.
    reported: bool = False
    has_stop_button: bool = False
    # The bot removed them after a tap, and then showed them again.
    has_used_buttons: bool = False
    # The bot tried to change it, and was refused for good.
    is_locked: bool = False


@dataclass
class Asked:
    question: Question
    at: float = 0.0
    # The user was told that the question had not been taken.
    turned_down: bool = False
    stopped_at: float | None = None
    # How many words of the answer the user had read before stopping it.
    words_read: int = 0
    model_ended_at: float | None = None
    # When the last word first reached the user.
    answered_at: float | None = None
    refused_by: Literal["user", "platform"] | None = None
    sends_of_unknown_outcome: int = 0
    handler_runs: list[float] = field(default_factory=list)
    side_effects: list[float] = field(default_factory=list)
    # Whether the platform took the answer's buttons, and when which of them was first tapped.
    offered: bool = False
    tapped: Literal["Yes", "No"] | None = None
    tapped_at: float = math.inf
    # When its timer was set.
    set_at: float = 0.0
    # The turn of the failure record that covers it, and whether that turn raised an alarm.
    failure: str | None = None
    alarmed: bool = False


@dataclass
class History:
    name: str
    asked: list[Asked] = field(default_factory=list)
    # From the top of the screen down.
    shown: list[Shown] = field(default_factory=list)
    upsets: list[Upset] = field(default_factory=list)
    # When the bot called the platform, or wrote to the page.
    activity: list[float] = field(default_factory=list)
    # Discord's placeholders that still say "thinking", though their tokens work.
    placeholders: int = 0
    # From when to when the run's own process, which plays the platforms and the table, was too
    # busy to answer. In order.
    stalls: Sequence[tuple[float, float]] = field(default=(), repr=False)

    def after(self, moment: float, seconds: float) -> float:
        """When that many seconds have passed outside the stalls."""
        end = moment + seconds
        for start, stop in self.stalls:
            if start < end:
                end += max(stop - max(start, moment), 0)
        return end

    def upsets_in(self, start: float, end: float) -> int:
        return sum(upset.start <= end and start <= upset.end for upset in self.upsets)
