"""The text that a reader sees, and the spans that style it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from driplet.text.alignment import Alignment
from driplet.text.characters import is_blank, sendable

# These names are stored with every message: add to them, but never rename one.
Kind = Literal[
    "bold",
    "italic",
    "strike",
    "code",
    "link",  # data: the target
    "pre",  # data: the language
    "heading",  # data: the level
    "quote",
    "marker",  # a list item's indentation and bullet or number
    "rule",
    "table",
    "row",
    "label",  # a column's heading; data: the column
    "cell",  # data: the column
]
STYLES = frozenset({"bold", "italic", "strike"})
TABLE_PARTS = frozenset({"table", "row", "label", "cell"})
RULE = "———"

_THROUGH_LAST_WORD_END = re.compile(
    r".*[\s\u3001-\u3003\u3008-\u3011\u3014-\u301f\uff01-\uff0f\uff1a-\uff20\uff5b-\uff65]", re.S
)


class Span(NamedTuple):
    kind: Kind
    start: int
    end: int
    data: str = ""


# Twice as fast as Span(), for the hottest loops in the package: clipping and building.
new_span = partial(tuple.__new__, Span)
_START = attrgetter("start")
_FEW_SPANS = 32


def clip(spans: Iterable[Span], start: int, end: int) -> tuple[Span, ...]:
    """What lies between two offsets of these ordered spans, counted from the first offset."""
    if start >= end:
        return ()
    clipped = []
    for span in spans:
        kind, left, right, data = span
        if left >= end:
            break
        if not start and right <= end:
            clipped.append(span)
        elif right > start:
            left = left - start if left > start else 0
            right = (right if right < end else end) - start
            clipped.append(new_span((kind, left, right, data)))
    return tuple(clipped)


@dataclass(frozen=True, slots=True)
class Document:
    """Spans nest, and are ordered by start, outermost first. Offsets count code points.

    `settled` is the length of the prefix that later fragments cannot alter: by default, all.
    """

    text: str = ""
    spans: tuple[Span, ...] = ()
    settled: int = -1
    # For each span, the index of the one around it, or -1. Filled in when a slice first needs it.
    _parents: list[int] = field(default_factory=list, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", sendable(self.text))
        object.__setattr__(self, "spans", tuple(self.spans))
        if not 0 <= self.settled <= len(self.text):
            object.__setattr__(self, "settled", len(self.text))

    @property
    def blank(self) -> bool:
        return is_blank(self.text)

    def slice(self, start: int, end: int | None = None) -> Document:
        start, end, _ = slice(start, end).indices(len(self.text))
        if start == 0 and end == len(self.text):
            return self
        settled = max(0, self.settled - start)
        spans = clip(self._spans_between(start, end), start, end)
        return Document(self.text[start:end], spans, settled)

    def _spans_between(self, start: int, end: int) -> Sequence[Span]:
        """At least those. Going through all for each message would take quadratic time."""
        spans, parents = self.spans, self._parents
        first = bisect_left(spans, start, key=_START)
        if first < _FEW_SPANS:
            return spans
        if not parents:
            parents[:] = _parents_of(spans)
        around, index = [], first - 1
        while index >= 0:
            around.append(spans[index])
            index = parents[index]
        return [*reversed(around), *spans[first : bisect_left(spans, end, key=_START)]]

    def content_start(self) -> int:
        """Where the text begins: at its indentation, if that is a code line's or a list item's."""
        first = len(self.text) - len(self.text.lstrip())
        for span in self.spans:
            if span.start > first:
                break
            if span.kind in ("pre", "marker") and span.end > first:
                return max(span.start, self.text.rfind("\n", 0, first) + 1)
        return first

    def strip(self) -> Document:
        if self.blank:
            return Document()
        return self.slice(self.content_start(), len(self.text.rstrip()))

    def whole_words(self) -> Document:
        """Without the last run of text, which may be half of a word."""
        match = _THROUGH_LAST_WORD_END.match(self.text)
        return self.slice(0, match.end() if match else 0)

    @staticmethod
    def join(documents: Iterable[Document]) -> Document:
        """The documents that are not blank, with a blank line between them."""
        parts = [document for document in documents if not document.blank]
        if len(parts) == 1:
            return parts[0]
        spans: list[Span] = []
        offset, settled = 0, -1
        for part in parts:
            spans += (Span(k, a + offset, b + offset, data) for k, a, b, data in part.spans)
            if settled < 0 and part.settled < len(part.text):
                settled = offset + part.settled
            offset += len(part.text) + 2
        return Document("\n\n".join(part.text for part in parts), tuple(spans), settled)

    def with_links_shown(self, links: Iterable[Span] | None = None) -> Document:
        """Each link, or each of the given ones, as the text `label (target)`."""
        shown = [span for span in (self.spans if links is None else links) if span.kind == "link"]
        if not shown:
            return self
        ends = [link.end for link in shown]
        additions = [target_suffix(self.text[link.start : link.end], link.data) for link in shown]
        shifts = [0, *accumulate(map(len, additions))]
        pieces = [self.text[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True)]
        text = "".join(a + b for a, b in zip(pieces, [*additions, ""], strict=True))

        def moved(offset: int) -> int:
            return offset + shifts[bisect_right(ends, offset)]

        spans = []
        gone, link_end = set(shown), -1
        for span in self.spans:
            if span in gone:
                link_end = span.end
                continue
            # A span around the link takes in the target; a span inside the label does not.
            inside = span.end == link_end
            end = span.end + shifts[bisect_left(ends, span.end)] if inside else moved(span.end)
            spans.append(Span(span.kind, moved(span.start), end, span.data))
        return Document(text, tuple(spans), moved(self.settled))

    def rewritten(self, new_text: str) -> Document:
        """Other text, styled as this one wherever the two agree.

        Whatever was removed might also stand in a link's target or a block's language. So after
        a removal, a link lasts only if its target is in the new text.
        """
        if new_text == self.text:
            return self
        alignment = Alignment(self.text, new_text)
        data = {(span.kind, span.data) for span in self.spans if span.kind in ("link", "pre")}
        urls = set(re.findall(r"https?://[^\s()]+", new_text))
        suspect = {
            (kind, value)
            for kind, value in data
            if alignment.removed
            and (value not in urls if kind == "link" else alignment.may_have_removed(value))
        }
        spans = []
        for kind, start, end, value in self.spans:
            start, end = alignment.start(start), alignment.end(end)
            if start < end and (kind, value) not in suspect:
                spans.append(Span(kind, start, end, value))
            elif start < end and kind == "pre":
                spans.append(Span(kind, start, end))
        settled = -1 if self.settled == len(self.text) else alignment.end(self.settled)
        return Document(new_text, tuple(spans), settled)

    def to_json(self) -> dict[str, Any]:
        """`{"text": …, "spans": [[kind, start, end, data?], …], "settled": …}`, less defaults."""
        value: dict[str, Any] = {"text": self.text}
        if self.spans:
            value["spans"] = [list(span if span.data else span[:3]) for span in self.spans]
        if self.settled < len(self.text):
            value["settled"] = self.settled
        return value

    @staticmethod
    def from_json(value: dict[str, Any]) -> Document:
        # DynamoDB hands numbers back as Decimal.
        spans = (Span(k, int(a), int(b), *data) for k, a, b, *data in value.get("spans", ()))
        return Document(value["text"], tuple(spans), int(value.get("settled", -1)))


def _parents_of(spans: Sequence[Span]) -> list[int]:
    parents: list[int] = []
    for index, span in enumerate(spans):
        parent = index - 1
        while parent >= 0 and spans[parent].end <= span.start:
            parent = parents[parent]
        parents.append(parent)
    return parents


def target_suffix(label: str, target: str) -> str:
    """What must follow a link's label for the reader to see where it leads."""
    return "" if label == target else f" ({target})"


class Node(NamedTuple):
    span: Span
    children: list[Node | str]


_new_node = partial(tuple.__new__, Node)


def tree(document: Document, ignored: frozenset[str] = TABLE_PARTS) -> list[Node | str]:
    """The document as nested nodes, which is how writers read it."""
    text, position = document.text, 0
    root: list[Node | str] = []
    stack = [(len(text), root)]
    end, children = stack[-1]
    for span in document.spans:
        kind, start, stop, _ = span
        if kind in ignored:
            continue
        while end <= start and len(stack) > 1:
            if position < end:
                children.append(text[position:end])
                position = end
            stack.pop()
            end, children = stack[-1]
        if position < start:
            children.append(text[position:start])
            position = start
        inside: list[Node | str] = []
        children.append(_new_node((span, inside)))
        end, children = stop if stop < end else end, inside
        stack.append((end, children))
    for end, children in reversed(stack):
        if position < end:
            children.append(text[position:end])
            position = end
    return root
