"""Collects the parser's output. It only ever appends, so all that it holds is final."""

import sys
from collections.abc import Iterable
from copy import copy

from driplet.text.addresses import JOINERS, LONGEST_ADDRESS, is_in_address
from driplet.text.document import STYLES, Kind, Span, clip, new_span
from driplet.text.events import Break, Event, Open


class Builder:
    """Line breaks and new spans wait for text, so no span is empty and no break trails."""

    def __init__(self) -> None:
        self.length = 0  # of the text not yet dropped
        self._dropped = 0
        self._pieces: list[str] = []
        self._spans: dict[int, Span] = {}
        self._last_key = 0
        self._open: list[tuple[Kind, int | None]] = []
        self._waiting: list[Open] = []
        self._breaks = 0
        self._last_word = ""
        self._span_ended = False  # since the last text

    def fork(self) -> Builder:
        fork = copy(self)
        fork._pieces, fork._spans = self._pieces.copy(), self._spans.copy()
        fork._open, fork._waiting = self._open.copy(), self._waiting.copy()
        return fork

    def play(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, str):
                if event:
                    self._write(event)
            elif event is None:
                self._close()
            elif isinstance(event, Break):
                self._breaks = max(self._breaks, event.lines)
            else:
                assert isinstance(event, Open), "References has resolved every other event"
                self._waiting.append(event)

    def head(self, length: int) -> tuple[str, tuple[Span, ...]]:
        self._pieces = ["".join(self._pieces)]
        text = self._pieces[0][:length]
        return text, clip(self._spans.values(), self._dropped, self._dropped + len(text))

    def drop(self, length: int) -> None:
        self._pieces = ["".join(self._pieces)[length:]]
        self._dropped += length
        self.length -= length
        finished = []
        for key, span in self._spans.items():
            if span.start >= self._dropped:
                break
            if span.end <= self._dropped:
                finished.append(key)
        for key in finished:
            del self._spans[key]

    def _close(self) -> None:
        if self._waiting:
            self._waiting.pop()
        elif (key := self._open.pop()[1]) is not None:
            kind, start, _, data = self._spans[key]
            self._spans[key] = new_span((kind, start, self._dropped + self.length, data))
            self._span_ended = True

    def _write(self, text: str) -> None:
        if self._breaks and self._dropped + self.length:
            self._append("\n" * self._breaks)
        elif "://" in self._last_word and self._would_extend_address(text):
            self._append(" ")
        self._breaks, self._span_ended = 0, False
        for kind, data in self._waiting:
            if kind in STYLES and any(kind == outer for outer, _ in self._open):
                self._open.append((kind, None))
            else:
                self._last_key += 1
                start = self._dropped + self.length
                self._spans[self._last_key] = new_span((kind, start, sys.maxsize, data))
                self._open.append((kind, self._last_key))
        self._waiting.clear()
        self._append(text)

    def _append(self, text: str) -> None:
        self._pieces.append(text)
        self.length += len(text)
        self._last_word = (self._last_word + text).rpartition(" ")[2][-LONGEST_ADDRESS:]

    def _would_extend_address(self, text: str) -> bool:
        """Whether only markup parts this text from an address, which apps would take it into."""
        word, opened = self._last_word, [span.kind for span in self._waiting]
        if not (opened or self._span_ended) or not is_in_address(word, len(word)):
            return False
        if word[-1] in JOINERS and opened in ([], ["code"]):
            return False  # a part of the address is set off, as in https://example.org/`id`
        return bool(opened) or (text[0].isascii() and text[0].isalnum())
