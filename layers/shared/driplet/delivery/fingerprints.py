"""Digests by which a handler that runs again is known to make the same call."""

import dataclasses
import dis
import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from itertools import chain, islice
from pathlib import PurePath
from types import FrameType
from typing import Any
from uuid import UUID

_AS_TEXT = (date, time, timedelta, Decimal, Enum, PurePath, UUID, range)
# What a handler tends to make anew on each run: a random id, or the time.
_FRESH = re.compile(
    r"""\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b | \b[0-9a-f]{16,64}\b
    | \d{4}-\d\d-\d\d[T\ ]\d\d:\d\d:\d\d\.\d+ | \b(1[7-9]|2[0-4])\d{8}(\d{3})?(\.\d+)?\b
    | \b\d+\.\d{6,}""",
    re.VERBOSE,
)
# A source may hold a whole search index. Only this much of each collection is looked at.
_SAMPLED_ITEMS, _SAMPLED_VALUES, _SAMPLED_CHARS = 25, 2_000, 2_000


def digest(*facts: object) -> str:
    """Data counts by its value. Any other object, such as a client, counts by its class alone."""
    return hashlib.sha256(as_text(facts).encode()).hexdigest()[:12]


def as_text(facts: object) -> str:
    try:
        return json.dumps(facts, default=_stand_in, skipkeys=True)
    except ValueError, RuntimeError:  # It holds itself, or another thread is changing it.
        return type(facts).__qualname__


def without_fresh_values(text: str) -> str:
    return _FRESH.sub("?", text)


def call_site() -> list[tuple[str, int]]:
    """Each of the author's calls that led here. Edits to other functions do not change it."""
    site = []
    frame: FrameType | None = sys._getframe()
    while frame and not (module := frame.f_globals.get("__name__", "")).startswith("asyncio."):
        if not module.startswith("driplet."):
            site.append((frame.f_code.co_qualname, frame.f_lineno - frame.f_code.co_firstlineno))
        frame = frame.f_back
    return site


def facts_of_source(source: object) -> list[object]:
    """What can be known of a source without reading it: its code, and the data that it holds."""
    for name in ("ag_frame", "gi_frame", "cr_frame"):
        if isinstance(frame := getattr(source, name, None), FrameType):
            return [frame.f_code.co_qualname, *frame.f_locals.values()]
    return [type(source).__qualname__, *_public_values(source)]


def sampled_digest(facts: list[object]) -> str:
    """Quick however much the facts hold, and the same if only a random id or the time differs."""
    values: list[str] = []
    with suppress(RuntimeError):  # Another thread is changing it.
        for fact in facts:
            values += islice(_sample(fact, depth=6), _SAMPLED_VALUES)
    return digest(without_fresh_values("\n".join(values)))


def facts_of_function(function: Callable[..., object]) -> list[object]:
    """Its name, and the simple values that stand in for arguments: bound, or closed over."""
    if isinstance(function, partial):
        return [*facts_of_function(function.func), function.args, sorted(function.keywords.items())]
    held = [*(getattr(function, "__defaults__", None) or ())]
    if code := getattr(function, "__code__", None):
        # A variable that it assigns to is its output.
        outputs = {op.argval for op in dis.get_instructions(code) if op.opname == "STORE_DEREF"}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has no value yet.
                held += [] if name in outputs else [cell.cell_contents]
    simple = [value for value in held if isinstance(value, (str, int, float, *_AS_TEXT))]
    return [getattr(function, "__qualname__", type(function).__qualname__), *simple]


def facts_of_owner(function: Callable[..., object]) -> list[object]:
    """For a bound method, the names and ids that its object holds."""
    values = _public_values(getattr(function, "__self__", None))
    return [value for value in values if isinstance(value, str | int | UUID)]


def _public_values(holder: object) -> list[object]:
    return [v for name, v in getattr(holder, "__dict__", {}).items() if not name.startswith("_")]


def _sample(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value if len(value) <= _SAMPLED_CHARS else "#" + digest(value)
    elif value is None or isinstance(value, int | float):
        yield str(value)
    elif not isinstance(value, list | tuple | dict):
        yield from _sample(_stand_in(value), depth)
    elif depth:
        items = value.items() if isinstance(value, dict) else value
        last = islice(reversed(items), min(_SAMPLED_ITEMS, max(0, len(value) - _SAMPLED_ITEMS)))
        yield f"[{len(value)}"
        for item in chain(last, islice(items, _SAMPLED_ITEMS)):
            yield from _sample(item, depth - 1)


def _stand_in(value: Any) -> object:
    if isinstance(value, bytes | bytearray):
        return "#" + hashlib.sha256(value).hexdigest()[:12]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value)) if len(value) <= _SAMPLED_VALUES else len(value)
    if isinstance(value, _AS_TEXT):
        return str(value)
    if isinstance(value, type):
        return value.__qualname__
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    is_pydantic = hasattr(type(value), "model_fields")
    return vars(value) if is_pydantic else type(value).__qualname__
