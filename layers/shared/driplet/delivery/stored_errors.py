"""Lets a call that failed fail in the same way when its turn runs again.

Errors are kept as JSON and never pickled, so that nothing in the table can run code.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from types import SimpleNamespace
from typing import Any

_MOST_ITEMS = 50
_LONGEST_TEXT = 2_000
_DEPTH = 3
_OBJECT = "$object"


@dataclass(frozen=True)
class StoredError:
    # "module:name" of its class, then of that class's bases.
    classes: Sequence[str]
    arguments: Sequence[Any] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)


def store_error(error: Exception, redact: Callable[[str], str]) -> StoredError:
    def plain(value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return redact(value)[:_LONGEST_TEXT]
        if value is None or isinstance(value, int | float):
            return value
        if not depth:
            return None
        if isinstance(value, list | tuple):
            return [plain(item, depth - 1) for item in value[:_MOST_ITEMS]]
        if isinstance(value, dict):
            items = islice(value.items(), _MOST_ITEMS)
            return {redact(str(key)): plain(item, depth - 1) for key, item in items}
        public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
        return {_OBJECT: plain(public, depth)} if public else plain(str(value), depth)

    # The built-in class knows what its own attributes, such as an OSError's filename, came from.
    arguments = _builtin_base(type(error)).__reduce__(error)[1]
    return StoredError(
        [_name(kind) for kind in type(error).__mro__],
        plain(arguments, _DEPTH),
        plain(vars(error), _DEPTH + 1),
    )


def revive(stored: StoredError) -> Exception:
    """An error that the handler's `except` clauses treat as they did the original.

    An attribute that was not JSON comes back as a stand-in with that object's public attributes.
    """
    known = {_name(kind): kind for kind in _descendants(Exception)}
    kind = next((known[name] for name in stored.classes if name in known), Exception)
    if build := getattr(kind, "from_exception_data", None):  # pydantic's has no other way.
        invalid: Exception = build("an earlier run of this turn", [])
        return invalid
    base = _builtin_base(kind)
    # Its own constructor may want other arguments than those that it passed on.
    arguments = _revived(stored.arguments)
    try:
        error = base.__new__(kind, *arguments)
    except TypeError:  # A class from an extension module.
        error = base.__new__(base, *arguments)
    with suppress(TypeError):
        base.__init__(error, *arguments)
    vars(error).update(_revived(dict(stored.attributes)))
    return error


def _revived(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_revived(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {_OBJECT}:
        return SimpleNamespace(**_revived(value[_OBJECT]))
    return {key: _revived(item) for key, item in value.items()}


def _name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _builtin_base(kind: type[Exception]) -> type[Exception]:
    bases: tuple[type[Exception], ...] = kind.__mro__
    return next(base for base in bases if base.__module__ == "builtins")


def _descendants(kind: type[Exception]) -> Iterator[type[Exception]]:
    """Without exception groups, which cannot exist without their members."""
    for child in kind.__subclasses__():
        if not issubclass(child, BaseExceptionGroup):
            yield child
            yield from _descendants(child)
