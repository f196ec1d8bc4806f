"""Pairs opening markers with closing ones, and holds back all that follows an open one."""

from copy import copy
from typing import NamedTuple

from driplet.text.document import Kind
from driplet.text.events import CLOSE, Event, Open, TextEnd, without_references

PAIR_REACH = 6000  # how far an opening marker waits for its closing one
_MOST_OPENERS = 16


class Opener(NamedTuple):
    mark: str  # "*", "_", "~", "[" or the name of a tag
    size: int  # how many events it has: one for each character, or one for a tag
    slot: int  # its first event
    position: int  # in the source
    first: str = ""  # the character after it
    # What to do if it is never closed:
    runs_on: bool = False  # style the rest of the paragraph, if that is long
    stand_in: tuple[int, int] | None = None  # the slot and size of a run that nearly closes it
    # A bracket's or a tag's:
    after_name: bool = False
    after_number: bool = False
    style: Kind | None = None
    href: str = ""


class Pairing:
    def __init__(self) -> None:
        self.openers: list[Opener] = []
        self._events: list[Event] = []
        self._released = 0  # events that precede _events
        self._running = ""  # the marker of a style that began before its end was in sight

    def fork(self) -> Pairing:
        fork = copy(self)
        fork._events, fork.openers = self._events.copy(), self.openers.copy()
        return fork

    @property
    def slot(self) -> int:
        """That of the next event."""
        return self._released + len(self._events)

    def add(self, *events: Event) -> None:
        self._events += events

    def push(self, opener: Opener, *events: str) -> None:
        self.openers.append(opener)
        self._events += events
        if len(self.openers) > _MOST_OPENERS:
            self._give_up(0)

    def release(self) -> list[Event]:
        """The events that no later closer can change."""
        count = self.openers[0].slot - self._released if self.openers else len(self._events)
        certain, self._events = self._events[:count], self._events[count:]
        self._released += count
        return certain

    def depth_of(self, mark: str) -> int:
        """That of the innermost such opener, or -1."""
        for depth in reversed(range(len(self.openers))):
            if self.openers[depth].mark == mark:
                return depth
        return -1

    def close_emphasis(self, mark: str, size: int, least_depth: int) -> int:
        """Ends one span with part of a closing run, and returns the size of that part."""
        depths = [d for d in range(least_depth, len(self.openers)) if self.openers[d].mark == mark]
        sizes = [self.openers[depth].size for depth in depths]
        fitting = [d for d, s in zip(depths, sizes, strict=True) if s == size or max(s, size) > 2]
        if not fitting and self._running == mark * size:
            self.abandon(0)
            self._end_running()
            return size
        # Two stars may end two spans. Two underscores are the end of __init__.
        if not fitting and (mark, sizes) != ("*", [1, 1]):
            return 0
        opener = self._pop((fitting or depths)[-1])
        # Of three markers on each side, the inner pair is the italic one.
        shared = min(opener.size, size)
        used = 1 if shared % 2 else 2
        self._start_span(opener, used)
        self._events.append(CLOSE)
        if opener.size > used:
            self.openers.append(opener._replace(size=opener.size - used, stand_in=None))
        return used

    def offer_stand_in(self, size: int) -> None:
        """The run that comes next ends the innermost opener, if nothing better does."""
        if not self.openers[-1].stand_in:
            self.openers[-1] = self.openers[-1]._replace(stand_in=(self.slot, size))

    def inside(self, depth: int) -> list[Event]:
        opener = self.openers[depth]
        return self._events[opener.slot + opener.size - self._released :]

    def take_label(self, depth: int) -> list[Event]:
        """Removes an opener and all that follows, and returns the latter."""
        self.abandon(depth + 1)
        label = without_references(self.inside(depth))
        del self._events[self.openers.pop().slot - self._released :]
        return label

    def close_tag(self, depth: int) -> None:
        opener = self._pop(depth)
        self._replace(opener, 1, Open(opener.style) if opener.style else "")
        self._events.append(CLOSE if opener.style else "")

    def abandon(self, depth: int) -> None:
        """The openers from this depth on get no closer."""
        while len(self.openers) > depth:
            self._give_up(depth)

    def expire(self, position: int) -> None:
        while self.openers and position - self.openers[0].position > PAIR_REACH:
            opener = self.openers[0]
            if opener.runs_on and opener.size == 2 and not (opener.stand_in or self._running):
                self._running = opener.mark * 2
                self._start_span(opener, 2)
            self._give_up(0)

    def finish(self, ending: TextEnd) -> None:
        """A preview styles what is still open. At the real end it is text."""
        depth = 0
        while depth < len(self.openers):
            opener = self.openers[depth]
            if ending is TextEnd.FINAL or (opener.stand_in and opener.stand_in[1] == opener.size):
                self._give_up(depth)
            else:
                depth += 1
        while self.openers:
            self._guess()
        self._end_running()

    def _guess(self) -> None:
        opener = self.openers[-1]
        if opener.mark in ("*", "_", "~"):
            self.close_emphasis(opener.mark, opener.size, len(self.openers) - 1)
        elif opener.mark != "[":
            self.close_tag(len(self.openers) - 1)
        else:
            self.openers.pop()
            if not (opener.after_name or opener.first.isdigit()):
                self._replace(opener, opener.size, "")

    def _end_running(self) -> None:
        if self._running:
            self._events.append(CLOSE)
        self._running = ""

    def _pop(self, depth: int) -> Opener:
        self.abandon(depth + 1)
        return self.openers.pop()

    def _give_up(self, depth: int) -> None:
        opener = self.openers.pop(depth)
        if not opener.stand_in:
            return
        slot, size = opener.stand_in
        at, used = slot - self._released, min(size, opener.size, 2)
        if self._events[at : at + size] != [opener.mark] * size:
            return  # the run has opened a span of its own
        self.openers = [other for other in self.openers if other.slot != slot]
        self._start_span(opener, used)
        self._events[at : at + used] = [CLOSE, *[""] * (used - 1)]
        if used == 2 and isinstance(last := self._events[at - 1], str) and last.endswith(" "):
            self._events[at - 1 : at + 2] = [last[:-1], CLOSE, " "]

    def _start_span(self, opener: Opener, size: int) -> None:
        kind: Kind = "strike" if opener.mark == "~" else "bold" if size == 2 else "italic"
        self._replace(opener, size, Open(kind))
        first = opener.slot + opener.size - self._released
        if opener.first == " " and isinstance(text := self._events[first], str):
            self._events[first] = text.removeprefix(" ")

    def _replace(self, opener: Opener, size: int, event: Event) -> None:
        """Puts an event in the place of an opener's last ones."""
        end = opener.slot + opener.size - self._released
        self._events[end - size : end] = [event, *[""] * (size - 1)]
