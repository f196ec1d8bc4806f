"""A place in text that grows, from which a reader looks a bounded distance each way."""

import re
from functools import cache

import regex

from driplet.text.addresses import LONGEST_ADDRESS, is_in_address
from driplet.text.events import TextEnd

_WORD_REACH = 64
_LOOK_BEHIND = 128
_WORD = re.compile(rf"[!-~]{{0,{_WORD_REACH}}}")

# Most replies need few of the long patterns, and compiling all would slow each cold start.
compiled = cache(regex.compile)


class Undecided(Exception):
    """What stands at the index depends on text that has not come."""


class Scanner:
    def __init__(self) -> None:
        self.text = ""
        self.index = 0
        self.ending = TextEnd.GROWING
        self._forgotten = 0  # characters that precede text
        self.definitions_end = 0  # the position after the last definition of a link

    def extend(self, more: str, ending: TextEnd) -> None:
        forget = max(0, self.index - LONGEST_ADDRESS)
        self.text = self.text[forget:] + more
        self.index -= forget
        self._forgotten += forget
        self.ending = ending

    @property
    def position(self) -> int:
        return self._forgotten + self.index

    @property
    def before(self) -> str:
        return self.text[max(0, self.index - _LOOK_BEHIND) : self.index]

    @property
    def rest(self) -> str:
        return self.text[self.index :]

    @property
    def in_address(self) -> bool:
        return is_in_address(self.text, self.index)

    def wait(self) -> None:
        """Returns only if no more text is to be waited for."""
        if self.ending is TextEnd.GROWING:
            raise Undecided

    def word(self) -> str:
        """The ASCII at the index, up to and with the first other character."""
        match = _WORD.match(self.text, self.index)
        assert match
        self.character(len(match[0]))
        return self.text[self.index : match.end() + 1]

    def character(self, offset: int) -> str:
        """The one at this distance from the index, or "" if the text ends before it."""
        if self.index + offset >= len(self.text):
            self.wait()
        return self.text[self.index + offset : self.index + offset + 1]

    def ahead(self, reach: int) -> str:
        self.character(reach - 1)
        return self.text[self.index : self.index + reach]

    def match(self, pattern: str, reach: int, offset: int = 0) -> regex.Match[str] | None:
        """Only in a preview can the match be `partial`, which means half typed."""
        start = self.index + offset
        open_ended = self.ending is not TextEnd.FINAL and len(self.text) <= start + reach
        match = compiled(pattern).match(self.text, start, start + reach, partial=open_ended)
        if match and match.partial:
            self.wait()
        return match
