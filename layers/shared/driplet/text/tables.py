"""Tables for a phone: an aligned grid if it is narrow, else one `heading: value` record a row."""

import re
from itertools import zip_longest
from typing import NamedTuple
from unicodedata import category, east_asian_width

from driplet.text.document import Kind
from driplet.text.events import (
    BLANK_LINE,
    CLOSE,
    NEW_LINE,
    Event,
    Open,
    Reference,
    TextEnd,
    has_link,
    text_of,
    without_references,
)
from driplet.text.inline import Inline, has_markup
from driplet.text.tags import ONLY_BREAK

_PHONE_COLUMNS = 36
_TOO_WIDE = _PHONE_COLUMNS + 1
_ROWS_TO_MEASURE = 20
# A longer heading is given once, or a table could swell to many times its source.
_LONGEST_REPEATED_LABEL = 40
_GUTTER = " | "

_CODE = r"``.{1,200}?``|`[^`]{1,200}`"
_CELL = re.compile(rf"((?:\\\||{_CODE}|[^|])*)\|")
_CELL_WITH_FORMULAS = re.compile(
    rf"((?:\\\||{_CODE}|\$[^\s$][^$]{{0,200}}(?<=\S)\$|\\\(.{{1,200}}?\\\)|[^|])*)\|"
)


class _Cell(NamedTuple):
    events: list[Event]
    text: str
    width: int  # in monospace columns; too many for a grid if a grid cannot show it


class ParsedTable:
    """Holds the first rows until their widths are known, then writes each row as it comes.

    It replaces its lists and never alters one, so a shallow copy is independent.
    """

    def __init__(self, header: str, ending: TextEnd, *, monospace: bool) -> None:
        self._monospace = monospace
        self._header = _cells(header, ending)
        self._held: list[list[_Cell]] | None = []
        self._widths = _widen([], self._header)
        self._records = 0

    def add(self, line: str, ending: TextEnd) -> list[Event]:
        row = _cells(line, ending, len(self._header))
        widths = _widen(self._widths, row)
        if self._held is not None:
            self._held, self._widths = [*self._held, row], widths
            measured = len(self._held) == _ROWS_TO_MEASURE or not self._suits_grid(widths)
            return self._release() if measured else []
        if self._records:
            return self._record(row)
        if self._suits_grid(widths):
            return self._line(row, "cell")
        return [CLOSE, CLOSE, Open("table"), BLANK_LINE, *self._record(row)]

    def finish(self) -> list[Event]:
        events = [] if self._held is None else self._release()
        return [*events, CLOSE] if self._records else [*events, CLOSE, CLOSE]

    def _suits_grid(self, widths: list[int]) -> bool:
        return self._monospace and sum(widths) + len(_GUTTER) * (len(widths) - 1) <= _PHONE_COLUMNS

    def _release(self) -> list[Event]:
        rows, self._held = self._held or [], None
        if not self._suits_grid(self._widths):
            return [Open("table"), *(e for row in rows or [[]] for e in self._record(row))]
        rule = "-+-".join("-" * width for width in self._widths)
        head = [Open("table"), Open("pre"), *self._line(self._header, "label"), NEW_LINE, rule]
        return [*head, *(event for row in rows for event in self._line(row, "cell"))]

    def _line(self, row: list[_Cell], kind: Kind) -> list[Event]:
        events: list[Event] = [NEW_LINE, Open("row")]
        padding = ""
        for column, (cell, width) in enumerate(zip_longest(row, self._widths[: len(row)])):
            events += [padding, Open(kind, str(column)), *cell.events, CLOSE]
            padding = " " * ((width or 0) - cell.width) + _GUTTER
        return [*events, CLOSE]

    def _record(self, row: list[_Cell]) -> list[Event]:
        first = not self._records
        self._records += 1
        events: list[Event] = [NEW_LINE if first else BLANK_LINE, Open("row")]
        # The first record names every column, so a heading over empty cells is not lost.
        header = self._header if first else self._header[: len(row)]
        for column, (label, cell) in enumerate(zip_longest(header, row, fillvalue=_EMPTY)):
            if not first and (not cell.text or len(label.text) > _LONGEST_REPEATED_LABEL):
                label = _EMPTY
            value = cell.events if column else [Open("bold"), *cell.events, CLOSE]
            events += [NEW_LINE, Open("label", str(column)), *label.events, CLOSE]
            events.append(": " if label.text and cell.text else "")
            events += [Open("cell", str(column)), *value, CLOSE]
        return [*events, CLOSE]


_EMPTY = _Cell([], "", 0)


def _cells(line: str, ending: TextEnd, columns: int = 0) -> list[_Cell]:
    line = line.strip().removeprefix("|") + "|"
    sources = _CELL.findall(line)
    # Bars as in $|x|$ part no cells, if that is what gives the row as many as the header.
    if 0 < columns < len(sources) - (not sources[-1]):
        fewer = _CELL_WITH_FORMULAS.findall(line)
        sources = fewer if len(fewer) - (not fewer[-1]) == columns else sources
    last = sources.pop() if sources else ""
    cells = [_cell(source, TextEnd.FINAL) for source in sources]
    return [*cells, _cell(last, ending)] if last else cells


def _cell(source: str, ending: TextEnd) -> _Cell:
    source = source.strip().replace("\\|", "|")
    if not source:
        return _EMPTY
    if not has_markup(source):
        return _Cell([source], source, _width(source))
    # A cell that holds only the tag is about the tag.
    is_about_tag = ending is TextEnd.FINAL and ONLY_BREAK.fullmatch(source)
    events: list[Event] = [source] if is_about_tag else Inline().read(source, ending)
    events = [event for event in events if event is not NEW_LINE]  # of a <br> at its end
    written = without_references(events)
    text = text_of(written)
    # A grid cannot show a link or a strike. Brackets with no name after them are seldom a link.
    if not any(isinstance(event, Reference) and event.suffix for event in events):
        events = written
    needs_record = events is not written or has_link(events) or Open("strike") in events
    return _Cell(events, text, _TOO_WIDE if needs_record else _width(text))


def _width(text: str) -> int:
    if "\n" in text or len(text) > _PHONE_COLUMNS:
        return _TOO_WIDE
    if text.isascii():
        return len(text)
    spacing = (char for char in text if category(char) not in ("Mn", "Me", "Cf"))
    return sum(1 + (east_asian_width(char) in "WF") for char in spacing)


def _widen(widths: list[int], row: list[_Cell]) -> list[int]:
    pairs = zip_longest(widths[:_PHONE_COLUMNS], (cell.width for cell in row), fillvalue=0)
    return [max(pair) for pair in pairs]
