"""How a check of the doctor's ends: it returns what it saw, or raises `Caution` or `Problem`."""

from collections.abc import Awaitable, Callable

Check = Callable[[], Awaitable[str]]


class Caution(Exception):
    """The bot can answer, but something is amiss, or could not be seen."""
