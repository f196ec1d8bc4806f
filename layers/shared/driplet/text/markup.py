"""The one writer for all formats that put markers in the text. A Dialect gives it the markers."""

import re
from bisect import bisect_left
from unicodedata import category

from driplet.text.addresses import find_addresses
from driplet.text.containers import BULLETS, CHECKED, UNCHECKED
from driplet.text.dialects import Dialect
from driplet.text.document import RULE, STYLES, Document, Node, target_suffix, tree
from driplet.text.shielding import Shield, would_end_early

_BLOCKS = frozenset({"heading", "pre", "quote", "rule"})
_BLOCK_START = re.compile(r"(\n[ \t]*+)(?=>|#+(?:\s|\Z)|[-+=](?:[-=#\s]|\Z))")
_PARAGRAPH_START = re.compile(r"(?<=\n\n)[ \t]*+(?!\n)")
_LATER_NUMBER = re.compile(r"(?!1[.)])\d")
_NUMBERED_START = re.compile(r"(\n[ \t]*+[0-9]{1,9})(?=[.)](?:\s|\Z))")


def write_markup(document: Document, dialect: Dialect, cursor: str, max_length: int) -> str:
    document = _with_whole_addresses(document) if dialect.styles else document
    text = _Renderer(document, dialect, max_length).render(tree(document), 0, frozenset())
    # Anything on the line of a closing fence would keep the block open.
    if cursor and dialect.styles and text.endswith("```"):
        text += "\n"
    return text + dialect.escape(cursor)


def _with_whole_addresses(document: Document) -> Document:
    """Without the styles whose markers would fall inside an address, and so change it."""
    edges = [edge for address in find_addresses(document.text) for edge in address]
    if not edges:
        return document

    def is_inside(offset: int) -> bool:
        index = bisect_left(edges, offset)
        return index % 2 == 1 and offset < edges[index]

    spans = tuple(
        span
        for span in document.spans
        if span.kind not in STYLES or not (is_inside(span.start) or is_inside(span.end))
    )
    return document if len(spans) == len(document.spans) else Document(document.text, spans)


class _Renderer:
    def __init__(self, document: Document, dialect: Dialect, max_length: int) -> None:
        self._max_length = max_length
        self._text = document.text
        self._shield = Shield(document) if dialect.shields else None
        self._dialect = dialect
        self._at_line_start = True
        self._block_ends: set[int] = set()
        self._items: list[tuple[int, int]] = []  # open list items: indentation, written hang

    def render(self, children: list[Node | str], start: int, within: frozenset[str]) -> str:
        pieces = []
        for child in children:
            if isinstance(child, str):
                pieces.append(self._leaf(child, start, within))
                start += len(child)
            else:
                pieces.append(self._node(child, within))
                start = child.span.end
        return "".join(pieces)

    def _prose(self, text: str, start: int) -> str:
        return self._dialect.escape(self._shield.apply(text, start) if self._shield else text)

    def _with_addresses(self, text: str, start: int) -> str:
        if not self._dialect.address:
            return self._prose(text, start)
        written, done = "", 0
        for left, right in find_addresses(text):
            # This may be the first part of an address that no message can hold, and no true link.
            fills_message = (
                start + right == len(self._text) and 2 * (right - left) > self._max_length
            )
            if fills_message and self._dialect.shields:
                break
            written += self._prose(text[done:left], start + done)
            written += self._dialect.address(text[left:right], text[right : right + 1])
            done = right
        return written + self._prose(text[done:], start + done)

    def _leaf(self, text: str, start: int, within: frozenset[str]) -> str:
        written = (
            self._prose(text, start) if "link" in within else self._with_addresses(text, start)
        )
        if self._dialect.escapes_blocks and (self._at_line_start or "\n" in text):
            # The end of a block counts as a line break of its own.
            context = "\n" * (self._at_line_start or start in self._block_ends)
            written = _BLOCK_START.sub(r"\1\\", context + written)
            if self._dialect.commonmark:
                written = _NUMBERED_START.sub(r"\1\\", written)
                written = _PARAGRAPH_START.sub(self._paragraph_indentation, written)
            written = written[len(context) :]
        self._at_line_start = text.rstrip(" ").endswith("\n")
        return written

    def _node(self, node: Node, within: frozenset[str]) -> str:
        dialect = self._dialect
        kind, start, end, data = node.span
        text = self._text[start:end]
        if kind in _BLOCKS:
            self._items.clear()  # it is written unindented, which ends the list
            self._block_ends.add(end)
        if kind == "heading" and int(data) <= dialect.deepest_heading:
            return "#" * int(data) + " " + self.render(node.children, start, within)
        style = "bold" if kind == "heading" else kind
        if style in STYLES and style in dialect.styles and style not in within:
            inner = self.render(node.children, start, within | {style})
            if dialect.shields and would_end_early(style, text):
                return inner
            return self._styled(inner, dialect.styles[style], start, end)
        if kind == "code":
            self._at_line_start = False
            return dialect.code(text)
        if kind == "pre":
            before = "\n" if start and self._text[start - 1] != "\n" else ""
            after = "\n" if self._text[end : end + 1] not in "\n" else ""
            return before + dialect.pre(text, data) + after if dialect.styles else text
        if kind == "marker":
            return self._marker(text, start) if dialect.commonmark else dialect.escape(text)
        if kind == "rule" and dialect.commonmark and text == RULE:
            return "***"
        # Discord shows the markup of a link whose label is itself an address.
        if kind == "link" and not (dialect.link and ("://" not in text or dialect.commonmark)):
            suffix = target_suffix(text, data)
            suffix = self._with_addresses(suffix, end) if dialect.address else suffix
            return self.render(node.children, start, within) + suffix
        inner = self.render(node.children, start, within | {kind})
        if kind == "quote":
            self._items.clear()
        if kind == "link" and dialect.link:
            return dialect.link(inner.replace("\n", " "), data)
        if kind == "quote" and dialect.shields and "```" in inner:
            return inner  # the quote's markers would become part of the code
        if kind == "quote" and (dialect.nested_quotes or kind not in within):
            return "> " + inner.replace("\n", "\n> ")
        return inner

    def _styled(self, inner: str, marker: str, start: int, end: int) -> str:
        """Markers count only against a word, and on one line."""
        letter_before = self._text[max(0, start - 1) : start].isalnum()
        letter_after = self._text[end : end + 1].isalnum()
        lines = []
        for line in inner.split("\n"):
            left, right = len(line) - len(line.lstrip()), len(line.rstrip())
            # CommonMark ignores a marker between punctuation and a letter, as in **注意：**请.
            if self._dialect.commonmark:
                while letter_before and left < right and _is_prose_punctuation(line[left]):
                    left += 1
                while letter_after and left < right and _is_prose_punctuation(line[right - 1]):
                    right -= 1
            if not self._dialect.address:
                right = _before_last_address(line, right)
            if left < right:
                line = line[:left] + marker + line[left:right] + marker + line[right:]
            lines.append(line)
        gap = self._dialect.word_gap
        return gap * letter_before + "\n".join(lines) + gap * letter_after

    def _hang(self, indent: int) -> int:
        """How far CommonMark wants a line indented that the document indents this far."""
        while self._items and self._items[-1][0] >= indent:
            self._items.pop()
        return self._items[-1][1] if self._items else 0

    def _paragraph_indentation(self, shown: re.Match[str]) -> str:
        """Any more than its item's would make the paragraph code."""
        return " " * self._hang(len(shown[0])) if shown[0] or shown.end() < shown.endpos else ""

    def _marker(self, text: str, start: int) -> str:
        """A CommonMark list marker, indented only under parents that are in this message."""
        symbols = text.lstrip(" ")
        indent = len(text) - len(symbols)
        # Straight under prose, only a list that counts from 1 is a list.
        under_prose = not self._items and self._text[max(0, start - 2) : start].strip()
        gap = "\n" if under_prose and _LATER_NUMBER.match(symbols) else ""
        hang = self._hang(indent)
        if symbols.startswith((UNCHECKED, CHECKED)):
            symbols = "- " + symbols
        symbols = symbols.translate(_COMMONMARK_SYMBOLS)
        self._items.append((indent, hang + symbols.find(" ") + 1))
        return gap + " " * hang + symbols


_COMMONMARK_SYMBOLS = str.maketrans(
    {**dict.fromkeys(BULLETS, "-"), UNCHECKED: "[ ]", CHECKED: "[x]"}
)


def _before_last_address(line: str, end: int) -> int:
    """Where a style must end, in an app that would take its marker into an address."""
    for left, right in reversed([*find_addresses(line[:end])]):
        if line[right:end].strip(".,:;!?") or "://" not in line[left:right]:
            break
        end = len(line[:left].rstrip())
    return end


def _is_prose_punctuation(char: str) -> bool:
    return char in ".,:;?\"'" or (not char.isascii() and category(char)[0] in "PS")
