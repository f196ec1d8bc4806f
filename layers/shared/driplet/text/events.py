"""What the readers produce and the Builder consumes."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from driplet.text.document import Kind

REACH = 2000  # how far a reader looks ahead before it decides


class TextEnd(Enum):
    GROWING = "more may come: decide only what is certain"
    PREVIEW = "more may come: guess, and hide half-typed markers"
    FINAL = "nothing more comes"


class Open(NamedTuple):
    kind: Kind
    data: str = ""


class Break(NamedTuple):
    """At least this many line breaks, if any text follows."""

    lines: int


class LinkTarget(NamedTuple):
    address: str
    title: str = ""


class Reference(NamedTuple):
    """`[label][name]`, `[label][]` or `[label]`, which is a link only if the name is defined."""

    name: str
    marker: str  # "[", or an image's "!["
    label: tuple[Event, ...]
    suffix: str  # what follows the label's closing bracket
    keeps_brackets: bool
    reach: int  # how much text may come before its definition


class Definition(NamedTuple):
    """`[name]: target`."""

    name: str
    label: str  # the name as it was written
    target: LinkTarget
    source: str


# Text, the start of a span, the end of the innermost one, or one of the above.
Event = str | Open | None | Break | Reference | Definition
CLOSE = None
NEW_LINE, BLANK_LINE = Break(1), Break(2)


def as_written(reference: Reference) -> list[Event]:
    return [reference.marker, *reference.label, "]" + reference.suffix]


def without_references(events: Iterable[Event]) -> list[Event]:
    plain: list[Event] = []
    for event in events:
        plain += as_written(event) if isinstance(event, Reference) else [event]
    return plain


def text_of(events: Iterable[Event]) -> str:
    return "".join(event for event in events if isinstance(event, str))


def has_link(events: Iterable[Event]) -> bool:
    return any(isinstance(event, Open) and event.kind == "link" for event in events)
