"""Lets a stream that failed fail in the same way when its turn runs again."""

import sys

_AGAIN = "this stream failed in an earlier attempt"


class StreamFailed(Exception):
    """Stands for an earlier attempt's error whose class cannot be found."""


def describe(error: Exception) -> str:
    """Only its class, because its text may hold a secret."""
    return f"{type(error).__module__}:{type(error).__qualname__}"


def revive(description: str) -> Exception:
    """An error that the handler's `except` clauses treat as they did the original."""
    module, _, name = description.partition(":")
    kind = getattr(sys.modules.get(module), name, None)
    if not (isinstance(kind, type) and issubclass(kind, Exception)) or issubclass(
        kind, ExceptionGroup
    ):
        return StreamFailed(_AGAIN)
    error = kind.__new__(kind)  # Its constructor's arguments are unknown.
    error.args = (_AGAIN,)
    return error
