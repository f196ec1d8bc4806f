"""Joins reference links to their definitions, on the way from the readers to the Builder.

Either may come first, so each holds back a bounded stretch of text while it waits for the other.
One that waits in vain is shown, so that the reader can still follow the link.
"""

from collections import ChainMap, deque
from collections.abc import Sequence
from copy import copy

from driplet.text.builder import Builder
from driplet.text.events import (
    REACH,
    Definition,
    Event,
    LinkTarget,
    Reference,
    TextEnd,
    as_written,
    text_of,
)
from driplet.text.links import CITATION, link_events

_WAITING_KINDS = frozenset({Reference, Definition})


class References:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._held: deque[tuple[int, Event]] = deque()  # each with its position
        self._position = 0  # counts only the text that passes through _held
        # Chained, so that a fork costs nothing however many names there are.
        self._targets: ChainMap[str, tuple[int, LinkTarget]] = ChainMap()
        self._first_uses: ChainMap[str, int] = ChainMap()
        self._shown_as_written: ChainMap[str, bool] = ChainMap()

    def fork(self) -> References:
        fork = copy(self)
        fork.builder, fork._held = self.builder.fork(), self._held.copy()
        fork._targets = self._targets.new_child()
        fork._first_uses = self._first_uses.new_child()
        fork._shown_as_written = self._shown_as_written.new_child()
        return fork

    def play(self, events: Sequence[Event]) -> None:
        if not self._held and _WAITING_KINDS.isdisjoint(map(type, events)):
            self.builder.play(events)
            return
        for event in events:
            self._held.append((self._position, event))
            self._position += self._note(event)
        self.release(TextEnd.GROWING)

    def release(self, ending: TextEnd) -> None:
        """Passes on all that need not wait."""
        ready: list[Event] = []
        while self._held:
            position, event = self._held[0]
            if isinstance(event, Reference):
                shown = self._reference(event, position + _size(event) + event.reach, ending)
            elif isinstance(event, Definition):
                shown = self._definition(event, position + REACH, ending)
            else:
                shown = [event]
            if shown is None:
                break
            ready += shown
            self._held.popleft()
        self.builder.play(ready)

    def _note(self, event: Event) -> int:
        """Records a use or a definition, and returns how much text the event stands for."""
        if isinstance(event, Reference):
            self._first_uses.setdefault(event.name, self._position)
            return _size(event)
        if isinstance(event, Definition):
            is_first = event.name not in self._targets
            if is_first:
                self._targets[event.name] = self._position, event.target
            # A long list of definitions does not make the last references expire.
            return 1 if is_first and event.name in self._first_uses else len(event.source)
        return len(event) if isinstance(event, str) else 0

    def _reference(self, reference: Reference, limit: int, ending: TextEnd) -> list[Event] | None:
        found = self._targets.get(reference.name)
        if found and found[0] < limit:
            bracketed = [reference.marker, *reference.label, "]"]
            return link_events(bracketed if reference.keeps_brackets else reference.label, found[1])
        if self._position < limit and ending is TextEnd.GROWING:
            return None
        if self._position < limit and ending is TextEnd.PREVIEW and reference.suffix:
            return as_written(reference) if reference.keeps_brackets else [*reference.label]
        self._shown_as_written[reference.name] = True
        return as_written(reference)

    def _definition(
        self, definition: Definition, limit: int, ending: TextEnd
    ) -> list[Event] | None:
        name = definition.name
        if name in self._shown_as_written:
            return [definition.source]
        if self._targets[name][1] == definition.target:
            if self._first_uses.get(name, limit) < limit:
                return []
            if self._position < limit and ending is not TextEnd.FINAL:
                return None if ending is TextEnd.GROWING else []
        if definition.target.address == "#":
            return []  # Markdown's way to write a comment
        if CITATION.fullmatch(name):
            return [definition.source]
        return link_events([definition.label], definition.target)


def _size(reference: Reference) -> int:
    return len(text_of(as_written(reference)))
