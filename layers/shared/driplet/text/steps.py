"""A Document as flat steps, from which a page builds its nodes with no parser of its own.

A step is a string of text, a tuple that opens an element (its name, then any data), or None, which
closes the innermost one. As a document grows, only its last few steps change.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from driplet.text.addresses import find_addresses
from driplet.text.containers import BULLETS
from driplet.text.document import Document, Node, tree

Step = str | tuple[object, ...] | None
_Children = list[Node | str]

_INLINE = {"bold": "strong", "italic": "em", "strike": "del", "code": "code", "link": "a"}
_BLOCKS = ("heading", "pre", "quote", "rule", "table")
# The last step is sent again whenever it grows, so a step holds little text.
_STEP_CHARS = 32
_MARKER = re.compile(r"( *)((\d*)\S*) ?(.*)")


class _List(NamedTuple):
    name: str
    indent: int
    # How far the later lines of its current item are indented.
    hang: int


def steps_of(document: Document) -> list[Step]:
    """Tables must have been read as records, with `monospace=False`."""
    writer = _Flow()
    writer.write(tree(document, ignored=frozenset()))
    return writer.steps


def plain_steps(text: str) -> list[Step]:
    return [("p",), *_text(text), None] if text.strip() else []


class _Flow:
    """Paragraphs and lists, which a Document shows only by its line breaks and markers."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._lists: list[_List] = []
        self._in_paragraph = False

    def write(self, children: _Children) -> None:
        for line in _lines(children):
            first = line[0] if line else ""
            if isinstance(first, Node) and first.span.kind in _BLOCKS:
                self._leave_lists(0)
                self.steps += _block(first)
            elif isinstance(first, Node) and first.span.kind == "marker":
                self._start_item(_text_of(first), line[1:])
            elif len(line) > 1 or isinstance(first, Node) or first.strip():
                self._add_line(line)
            else:
                self._end_paragraph()
        self._leave_lists(0)

    def _start_item(self, marker: str, rest: _Children) -> None:
        match = _MARKER.match(marker)
        assert match, "it matches any text"
        indentation, symbol, number, box = match.groups()
        name = "ol" if number else "ul" if symbol in BULLETS else "tasks"
        this = _List(name, len(indentation), len(indentation + symbol) + 1)
        self._leave_lists(this.indent + 1)
        if self._lists and self._lists[-1][:2] == this[:2]:
            self._lists.pop()
            self.steps.append(None)
        else:
            self._leave_lists(this.indent)
            self.steps.append((name,))
        self._lists.append(this)
        self.steps.append(("li", int(number)) if number else ("li",))
        self._add_to_paragraph([f"{symbol} " if name == "tasks" else box, *rest])

    def _add_line(self, line: _Children) -> None:
        start = line[0] if isinstance(line[0], str) else ""
        indent = len(start) - len(start.lstrip(" "))
        if self._lists and self._lists[-1].indent >= indent:
            self._leave_lists(indent)
        if self._lists:
            line = [start[min(indent, self._lists[-1].hang) :], *line[1:]]
        self._add_to_paragraph(line)

    def _add_to_paragraph(self, line: _Children) -> None:
        self.steps += ["\n" if self._in_paragraph else ("p",), *_inline(line)]
        self._in_paragraph = True

    def _end_paragraph(self) -> None:
        self.steps += [None] * self._in_paragraph
        self._in_paragraph = False

    def _leave_lists(self, indent: int) -> None:
        """Those that are indented at least this far."""
        self._end_paragraph()
        while self._lists and self._lists[-1].indent >= indent:
            self._lists.pop()
            self.steps += [None, None]


def _lines(children: _Children) -> Iterator[_Children]:
    """A block is a line of its own, however many it holds."""
    line: _Children = []
    for child in children:
        if isinstance(child, str):
            *ended, last = child.split("\n")
            for text in ended:
                yield [*line, text] if text else line
                line = []
            line += [last] if last else []
        elif child.span.kind in _BLOCKS:
            yield line
            yield [child]
            line = []
        else:
            line.append(child)
    yield line


def _block(node: Node) -> list[Step]:
    kind, _, _, data = node.span
    if kind == "heading":
        return [("h", int(data)), *_inline(node.children), None]
    if kind == "pre":
        return [("pre", data), *_text(_text_of(node)), None]
    if kind == "table":
        return [("table",), *_rows(node), None]
    if kind == "rule":
        return [("hr",), None]
    quote = _Flow()
    quote.write(node.children)
    return [("blockquote",), *quote.steps, None]


def _rows(table: Node) -> Iterator[Step]:
    records = _nodes(table, "row")
    # Only the first record is sure to name every column.
    yield from _row("th", _nodes(records[0], "label") if records else [])
    for record in records:
        yield from _row("td", _nodes(record, "cell"))


def _row(name: str, cells: list[Node]) -> Iterator[Step]:
    if by_column := {int(cell.span.data): cell.children for cell in cells}:
        yield ("tr",)
        for column in range(max(by_column) + 1):
            yield from ((name,), *_inline(by_column.get(column, [])), None)
        yield None


def _nodes(parent: Node, kind: str) -> list[Node]:
    return [each for each in parent.children if isinstance(each, Node) and each.span.kind == kind]


def _inline(children: _Children, *, may_link: bool = True) -> Iterator[Step]:
    for child in children:
        if isinstance(child, str):
            yield from _with_links(child) if may_link else _text(child)
        elif (kind := child.span.kind) in _INLINE:
            yield ("a", child.span.data) if kind == "link" else (_INLINE[kind],)
            yield from _inline(child.children, may_link=may_link and kind not in ("code", "link"))
            yield None
        else:
            yield from _inline(child.children, may_link=may_link)


def _with_links(text: str) -> Iterator[Step]:
    """Chat apps find bare addresses by themselves, and a page does not."""
    position = 0
    for start, end in find_addresses(text):
        address = text[start:end]
        is_whole = address.startswith(("http://", "https://"))
        scheme = "" if is_whole else "mailto:" if re.match("[^/]*@", address) else "https://"
        yield from (*_text(text[position:start]), ("a", scheme + address), *_text(address), None)
        position = end
    yield from _text(text[position:])


def _text(text: str) -> list[str]:
    return [text[start : start + _STEP_CHARS] for start in range(0, len(text), _STEP_CHARS)]


def _text_of(node: Node) -> str:
    return "".join(each if isinstance(each, str) else _text_of(each) for each in node.children)
