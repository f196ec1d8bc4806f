"""What the state machine asks its driver to do."""

from dataclasses import dataclass, field
from typing import Literal

from driplet.chat.target import Call, Outgoing
from driplet.delivery.hooks import Stage
from driplet.delivery.ledger import Rank
from driplet.delivery.progress import Piece
from driplet.delivery.reply import Reply
from driplet.text import Document

Method = Call | Literal["ping", "remove_buttons"]

_NO_TEXT = Document("")


@dataclass(frozen=True)
class Wait:
    """Ask again after this long, or sooner if anything comes in."""

    seconds: float


@dataclass(frozen=True)
class Review:
    """Pass this text through the `before_send` hooks."""

    reply: Reply
    document: Document
    stage: Stage | None
    final: bool
    # Nothing of the reply comes after it.
    last: bool = False


@dataclass(frozen=True)
class TargetCall:
    """Store what is unsaved, take a slot, and call this method of the target."""

    method: Method
    rank: Rank
    stream_id: int
    message_id: str | None = None
    message: Outgoing | None = None
    # What `message` was written from.
    document: Document = field(default_factory=lambda: _NO_TEXT)
    # The reply whose preview or typing this is.
    previewing: Reply | None = None
    # The piece whose text this is, and how far into it `message` reaches.
    piece: Piece | None = None
    end: int = 0
    # The characters that it adds to what the chat shows.
    added: int = 0
    # For a preview in a live message: the kind of call that will finish that message.
    finished_by: Call | None = None
    # The step of a native stream that is made in place of this send or edit.
    native: Literal["start", "append", "stop"] | None = None

    @property
    def target_method(self) -> str:
        return f"{self.native}_stream" if self.native else self.method

    @property
    def slot(self) -> Call:
        """Which limits it counts against."""
        if self.native:
            return self.native
        if self.method == "remove_buttons":
            return "edit"
        return "typing" if self.method == "ping" else self.method


@dataclass(frozen=True)
class FindReport:
    """Look whether the platform has reported the message with this tag, which `call` sends."""

    tag: str
    call: TargetCall


Action = Wait | Review | TargetCall | FindReport
