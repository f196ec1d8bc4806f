"""`ctx.state`, a step's result and a job's data as JSON, within their limits. No I/O."""

import json
from typing import Any

MAX_STATE_CHARS = 32_000
MAX_STEP_RESULT_CHARS = 1_000_000


class NotStorable(ValueError):
    """Its text names the cause and holds none of the value."""


def as_json(value: Any, what: str, max_chars: int) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_refuse)
        _require_text_keys(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise NotStorable(f"{what} must be JSON: {error}") from None
    if len(text) > max_chars:
        raise NotStorable(f"{what} is {len(text):,} characters as JSON; the limit is {max_chars:,}")
    return text


def _refuse(value: object) -> None:
    raise TypeError(f"it holds a {type(value).__name__}")


def _require_text_keys(value: Any) -> None:
    """JSON would silently turn the key 1 into "1"."""
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("a dict's keys must be str")
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        _require_text_keys(item)
