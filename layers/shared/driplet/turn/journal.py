"""What a turn has done so far. It changes only by records, which a new worker applies again."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from driplet.chat.incoming import Message
from driplet.chat.parts import Usage
from driplet.delivery.progress import DeliveryRecord, Ended, Opened, Progress
from driplet.delivery.stored_errors import StoredError
from driplet.delivery.tracked_state import Changes

Verdict = Literal["admitted", "not_allowed", "user_cap", "daily_cap", "job_cap"]
# "ignored" had no handler, "paused" was left to a person, and "upkeep" answers the platform.
Outcome = Literal[
    "answered", "stopped", "failed", "refused", "capped", "ignored", "paused", "upkeep"
]


@dataclass(frozen=True)
class Attempted:
    """The handler is about to be started."""

    at: float


@dataclass(frozen=True)
class Judged:
    verdict: Verdict


@dataclass(frozen=True)
class Learned:
    """Fields of the `Message` that were found after it arrived, such as a voice note's words."""

    fields: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class Obeyed:
    """This stop request has stopped a stream, and must not stop a later one."""

    stop: str


@dataclass(frozen=True)
class ToolUse:
    call_id: str
    tool: str
    arguments: str


@dataclass(frozen=True)
class Offer:
    """One reply's buttons, kept until they are tapped."""

    id: str
    buttons: Mapping[str, str] = field(repr=False)
    # When it was made, or else used.
    at: float
    # For a confirmation: what a Yes runs, and whose Yes counts.
    call: ToolUse | None = None
    asker: str = ""
    # The message that used it, and what that chose.
    used_by: str = ""
    chosen: int | None = None
    # When the user was asked to try again, which a later tap may do.
    reopened_at: float | None = None
    # The reply's messages, which a typed answer may quote.
    message_ids: Sequence[str] = ()


@dataclass(frozen=True)
class Tapped:
    """The message chose this one of the buttons that the bot had offered."""

    offer: Offer
    position: int


@dataclass(frozen=True)
class ConfirmationWanted:
    """The model asked for a tool that needs the user's Yes."""

    call: ToolUse
    question: str


@dataclass(frozen=True)
class ConfirmationSettled:
    """How this message answers the question that its sender had been asked."""

    call: ToolUse
    answer: Literal["yes", "no", "other", "expired"]


@dataclass(frozen=True)
class PausedUntil:
    at: float


class ToolResult(NamedTuple):
    """The value of a step that is a tool call."""

    text: str
    is_error: bool
    # The statuses that it left showing: text, keep and merge.
    statuses: Sequence[Sequence[Any]] = ()


@dataclass(frozen=True)
class StepStarted:
    name: str
    repeatable: bool
    tool_use: ToolUse | None = None


@dataclass(frozen=True)
class StepFinished:
    name: str
    value: Any = None
    error: StoredError | None = None
    # The replies and steps that it made, and what it did to `ctx.state`.
    nested: Sequence[str] = ()
    state_changes: Changes = field(default_factory=dict)


@dataclass(frozen=True)
class ModelRound:
    """What the model said, and the tools that it asked for. A rerun does not ask for it again."""

    name: str
    text: str
    calls: Sequence[ToolUse]
    provider_state: Any = None
    # The user's message as the model got it, with any retrieved text. Only in the first round.
    question: str | None = None


@dataclass(frozen=True)
class HistoryCut:
    """From now on, the history begins at the exchange with this key."""

    key: str


@dataclass(frozen=True)
class Forgot:
    """The transcript was erased, and so is what this turn had added to it."""


@dataclass(frozen=True)
class AskedAgain:
    """After `Forgot`, the user's message was given to a model, so it begins the new transcript."""


@dataclass(frozen=True)
class Handled:
    """The handler's part is over. It never runs again."""

    outcome: Outcome
    # The reason for the failure record.
    failure: str = ""
    # What Driplet still has to tell the user.
    notice: str = ""
    # `ctx.state` as JSON, if it is to be saved.
    state: str | None = None
    # For a message that is sent again after a report of its failure: which copy this is.
    resends: int = 0
    # The handler raised before it had any effect that Driplet knows of.
    failed_harmlessly: bool = False


TURNED_DOWN = Handled("failed", "the user was told that it failed, so no handler ran")


@dataclass(frozen=True)
class Deferred:
    """The outbox is left to a later invocation."""

    first_at: float
    # Since when nothing in it has gone out.
    stuck_since: float


Record = (
    DeliveryRecord
    | Attempted
    | Judged
    | Learned
    | Obeyed
    | Tapped
    | ConfirmationWanted
    | ConfirmationSettled
    | PausedUntil
    | StepStarted
    | StepFinished
    | ModelRound
    | Usage
    | HistoryCut
    | Forgot
    | AskedAgain
    | Handled
    | Deferred
)


class Journal:
    """Records apply at once. They are safe from a crash after `flush`."""

    def __init__(
        self, records: Iterable[Record], write: Callable[[Sequence[Record]], Awaitable[None]]
    ) -> None:
        self.progress = Progress()
        self.attempts: list[float] = []
        self.verdict: Verdict | None = None
        self.learned: dict[str, Any] = {}
        self.obeyed: set[str] = set()
        self.tapped: Tapped | None = None
        self.wanted: ConfirmationWanted | None = None
        self.settled: ConfirmationSettled | None = None
        self.paused_until: float | None = None
        self.started: dict[str, StepStarted] = {}
        self.finished: dict[str, StepFinished] = {}
        self.rounds: dict[str, ModelRound] = {}
        self.usage = Usage()
        self.history_from: str | None = None
        self.forgot = False
        self.keeps_question = True
        # The tool calls, and the names of the replies, in the order that they enter the transcript.
        self.timeline: dict[StepStarted | str, None] = {}
        self.handled: Handled | None = None
        self.deferred: Deferred | None = None
        self._write = write
        self._unsaved: list[Record] = []
        self._saving = asyncio.Lock()
        for record in records:
            self._apply(record)

    @property
    def tools_with_effect(self) -> list[str]:
        """The names of the tools that were started and are not safe to repeat."""
        steps = (step for step in list(self.started.values()) if not step.repeatable)
        return list(dict.fromkeys(step.tool_use.tool for step in steps if step.tool_use))

    def known(self, message: Message) -> Message:
        """With all that was found out about it after it arrived."""
        message = replace(message, **self.learned)
        if self.tapped is None:
            return message
        button, label = list(self.tapped.offer.buttons.items())[self.tapped.position]
        return replace(message, button=button, text=label, kind="text", quoted="", quoted_id="")

    def record(self, record: Record) -> None:
        self._apply(record)
        self._unsaved.append(record)

    async def flush(self) -> None:
        async with self._saving:
            if records := self._unsaved[:]:
                await self._write(records)
                del self._unsaved[: len(records)]

    def _apply(self, record: Record) -> None:
        match record:
            case Attempted(at):
                self.attempts.append(at)
            case Judged(verdict):
                self.verdict = verdict
            case Learned(fields):
                self.learned |= fields
            case Obeyed(stop):
                self.obeyed.add(stop)
            case Tapped():
                self.tapped = record
            case ConfirmationWanted():
                self.wanted = record
            case ConfirmationSettled():
                self.settled = record
            case PausedUntil(at):
                self.paused_until = at
            case StepStarted():
                self.started[record.name] = record
                if record.tool_use:
                    self.timeline[record] = None
            case StepFinished():
                self.finished[record.name] = record
            case ModelRound():
                self.rounds[record.name] = record
            case Usage():
                self.usage += record
            case HistoryCut(key):
                self.history_from = key
            case Forgot():
                self.forgot, self.keeps_question, self.timeline = True, False, {}
            case AskedAgain():
                self.keeps_question = True
            case Handled():
                self.handled = record
            case Deferred():
                self.deferred = record
            case _:
                self.progress.apply(record)
                if isinstance(record, Ended) and self.handled is None:
                    # After its tools. One that the turn has to close stays where it was opened.
                    self.timeline.pop(record.reply, None)
                if isinstance(record, Opened | Ended):
                    self.timeline[record.reply] = None
