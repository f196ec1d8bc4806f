"""Gives each reply and step the name that the same call had when its turn ran before.

A name is "<origin>~<number>". The origin is a digest of the call, so a rerun that leaves a call
out, or adds one, shifts no other call's name.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

_enclosing: ContextVar[tuple[list[str], ...]] = ContextVar("enclosing", default=())


class Names:
    def __init__(self, recorded: Iterable[str] = ()) -> None:
        # This run has done something that the earlier ones did not, so a source that cannot be
        # looked into may no longer say what it said then.
        self.diverged = False
        self._recorded = set(recorded := list(recorded))
        self._claimed: set[str] = set()
        self._unclaimed: defaultdict[str, list[str]] = defaultdict(list)
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(count)
        for name in recorded:
            self._unclaimed[_origin(name)].append(name)

    def unclaimed(self, origin: str) -> list[str]:
        """The recorded names of this origin that no call has taken. "" is an unknown origin."""
        return self._unclaimed[origin][:]

    def unclaimed_alike(self, start: str) -> list[str]:
        """Those of every origin that starts like this."""
        return [
            n for each, names in self._unclaimed.items() if each.startswith(start) for n in names
        ]

    def claim(self, *names: str) -> None:
        self._claimed.update(names)
        for name in names:
            if name in self._unclaimed[_origin(name)]:
                self._unclaimed[_origin(name)].remove(name)
        for nested in _enclosing.get():
            nested.extend(names)

    def take(self, origin: str, candidates: Iterable[str] = ()) -> str:
        """Claim the first of the candidates, or else a new name."""
        numbered = (f"{origin}~{number}" for number in self._numbers[origin])
        fresh = (n for n in numbered if n not in self._recorded and n not in self._claimed)
        name = next(iter(candidates), None) or next(fresh)
        self.claim(name)
        return name

    def is_recorded(self, name: str) -> bool:
        return name in self._recorded

    def note_done(self, name: str) -> None:
        self.diverged |= name not in self._recorded

    @contextmanager
    def collecting(self, nested: list[str]) -> Iterator[None]:
        """List what is claimed inside. A rerun that skips this code claims those names instead."""
        token = _enclosing.set((*_enclosing.get(), nested))
        try:
            yield
        finally:
            _enclosing.reset(token)


def _origin(name: str) -> str:
    return name.rpartition("~")[0]
