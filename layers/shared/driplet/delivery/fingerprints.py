"""Digests by which a handler that runs again is known to make the same call."""

import dataclasses
import hashlib
import json
import sys
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import FrameType
from typing import Any
from uuid import UUID

_AS_TEXT = (date, time, timedelta, Decimal, Enum, PurePath, UUID, range)


def facts_as_text(*facts: object) -> str:
    """Data counts by its value. Any other object, such as a client, counts by its class alone."""
    return "\n".join(map(_as_json, facts))


def digest(*facts: object) -> str:
    return hashlib.sha256(facts_as_text(*facts).encode()).hexdigest()[:12]


def call_site() -> list[tuple[str, int]]:
    """Each of the author's calls that led here. Edits to other functions do not change it."""
    site = []
    frame: FrameType | None = sys._getframe()
    while frame and not (module := frame.f_globals.get("__name__", "")).startswith("asyncio."):
        if not module.startswith("driplet."):
            site.append((frame.f_code.co_qualname, frame.f_lineno - frame.f_code.co_firstlineno))
        frame = frame.f_back
    return site


def facts_of(source: object) -> list[object]:
    """What can be known of a source without reading it: its code, and the data that it holds."""
    for name in ("ag_frame", "gi_frame", "cr_frame"):
        if isinstance(frame := getattr(source, name, None), FrameType):
            return [frame.f_code.co_qualname, *frame.f_locals.values()]
    held = getattr(source, "__dict__", {})
    return [type(source).__qualname__, *(v for k, v in held.items() if not k.startswith("_"))]


def _as_json(fact: object) -> str:
    try:
        return json.dumps(fact, default=_stand_in, skipkeys=True)
    except (ValueError, RuntimeError):  # It holds itself, or another thread is changing it.
        return type(fact).__qualname__


def _stand_in(value: Any) -> object:
    if isinstance(value, bytes | bytearray):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, set | frozenset):
        return sorted(map(_as_json, value))
    if isinstance(value, _AS_TEXT):
        return str(value)
    if isinstance(value, type):
        return value.__qualname__
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    is_pydantic = hasattr(type(value), "model_fields")
    return vars(value) if is_pydantic else type(value).__qualname__
