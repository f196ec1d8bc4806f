"""Names for a turn's streams that come out the same when the turn runs again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

_scope: ContextVar[tuple["Names | None", Iterator[str]]] = ContextVar("scope")


class Names:
    """Counts in order of use: "0", "1", and so on.

    A rerun may skip a source or a tool, and with it the messages that it sent. So what happens
    inside one is counted apart, under its own name, and shifts nothing outside.
    """

    def __init__(self) -> None:
        self._outermost = map(str, count())

    def __next__(self) -> str:
        owner, names = _scope.get((None, self._outermost))
        return next(names if owner is self else self._outermost)

    @contextmanager
    def under(self, name: str) -> Iterator[None]:
        token = _scope.set((self, (f"{name}.{number}" for number in count())))
        try:
            yield
        finally:
            _scope.reset(token)
