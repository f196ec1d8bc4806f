"""A paragraph or a heading. A short one waits, as a line of `=` or `-` may make it a heading."""

from copy import copy

import regex

from driplet.text.events import CLOSE, Break, Event, Open, TextEnd
from driplet.text.inline import Inline
from driplet.text.links import DEFINITION_START
from driplet.text.scanner import compiled

_LONGEST_TITLE = 60
# A title is one sentence at most, so that waiting for its underline holds back no finished one.
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…][^\w\s]*\s|[。！？｡].", regex.S)


class Paragraph:
    def __init__(
        self, *, after_marker: bool = False, is_heading: bool = False, is_lazy: bool = False
    ) -> None:
        """One that `is_lazy` stands straight under the text of a quote."""
        self.is_heading = is_heading
        self._is_lazy = is_lazy
        self.last_character = ""
        plain = not (after_marker or is_heading)
        self._inline = Inline(may_define=plain)
        self._title: tuple[Event, ...] | None = () if plain else None
        self._start = ""  # of the source

    def fork(self) -> Paragraph:
        fork = copy(self)
        fork._inline = self._inline.fork()
        return fork

    @property
    def may_be_in_code(self) -> bool:
        return self._inline.may_be_in_code

    def read(self, text: str, following: str = "") -> list[Event]:
        """`following` is the next character, if it has come but cannot be read yet."""
        self.last_character = text[-1:] or self.last_character
        events = self._inline.read(text)
        if len(self._start) <= _LONGEST_TITLE:
            self._start += text[: _LONGEST_TITLE + 1 - len(self._start)]
        if self._title is None:
            return events
        if len(self._start) <= _LONGEST_TITLE and not _SENTENCE_END.search(self._start + following):
            self._title += tuple(events)
            return []
        held, self._title = self._title, None
        return [*held, *events]

    def finish(self, ending: TextEnd) -> list[Event]:
        events = [*(self._title or ()), *self._inline.read("", ending)]
        return [*events, CLOSE] if self.is_heading else events

    @property
    def takes_underline(self) -> bool:
        last_line = self._start.rpartition("\n")[2]
        return not (self._is_lazy or self.is_heading or _starts_definition(last_line))

    def as_title(self, char: str) -> list[Event] | None:
        """The heading that a line of this character makes of it, if it is fit to be one."""
        lines = self._start.split("\n")
        # Models put a rule straight under prose, and mean a rule.
        is_prose = char == "-" and (len(lines) > 1 or self.last_character in ".!。")
        if self._title is None or is_prose or any(map(_starts_definition, lines)):
            return None
        events = (" " if isinstance(e, Break) else e for e in self.finish(TextEnd.FINAL))
        one_line = (e.replace("\n", " ") if isinstance(e, str) else e for e in events)
        return [Open("heading", "1" if char == "=" else "2"), *one_line, CLOSE]


def _starts_definition(line: str) -> bool:
    return compiled(DEFINITION_START).match(line) is not None
