"""What comes out of a stream."""

from dataclasses import dataclass
from typing import Literal

Strategy = Literal["draft", "edit", "chunk", "buffer"]


@dataclass(frozen=True)
class SentMessage:
    id: str | None
    text: str


@dataclass(frozen=True)
class StreamResult:
    # The whole reply as the source wrote it: the tokens, then the status that was kept.
    text: str
    # The tokens alone.
    body: str
    messages: list[SentMessage]
    strategy: Strategy
    statuses: list[str]
    cancelled: bool = False
    stopped_by_user: bool = False
    # The rest is in the outbox.
    deferred: bool = False


@dataclass(frozen=True)
class Notices:
    """What the engine itself may have to tell the user."""

    cut_off: str = "(This reply was cut off.)"
    too_long: str = "(This reply reached the size limit and ends here.)"
