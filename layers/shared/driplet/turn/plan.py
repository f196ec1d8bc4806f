"""What a turn is asked to do."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from driplet.chat.incoming import Event
from driplet.chat.target import StreamTarget
from driplet.chat.texts import Texts
from driplet.delivery.hooks import Hook
from driplet.turn.access import TurnAccess
from driplet.turn.report import AfterTurn

Handler = Callable[[TurnAccess], Awaitable[object]]


@dataclass(frozen=True)
class Plan:
    """What a bot wants done about one event."""

    # None if nobody is to answer it.
    handler: Handler | None = None
    # In its place, if the message turns out to choose one of the bot's buttons.
    tap_handler: Handler | None = None
    while_paused: bool = False
    # Whether the turn enters the transcript, and whether a stopped answer enters the history.
    remember: bool = True
    keep_partial: bool = True
    # False in a test, which is given the handler's error in place of an apology.
    tells_user: bool = True
    texts: Texts = field(default_factory=Texts)
    before_send: Sequence[Hook] = ()
    after_send: Sequence[Hook] = ()
    after_turn: Sequence[AfterTurn] = ()


@dataclass(frozen=True)
class Assignment:
    """One turn's work."""

    id: str
    event: Event
    arrived_at: float
    plan: Plan
    target: StreamTarget
