"""A stream's options: their checks, and the defaults that depend on the target."""

import asyncio
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal, Self, TypedDict

from driplet.chat.target import Capabilities, StreamTarget
from driplet.delivery.events import Strategy

_CHOICES = {
    "strategy": ("auto", "draft", "edit", "chunk", "buffer"),
    "on_cancel": ("flush", "discard"),
    "format": ("markdown", "plain"),
}
_TYPES: dict[str, type] = {
    "cancel": asyncio.Event,
    "typing": bool,
    "cursor": str,
    "can_stop": bool,
    "keep_on_stop": bool,
    "send_options": Mapping,
    "draft_options": Mapping,
}
_COUNTS = ("max_length", "min_chunk_chars", "max_chunk_chars", "max_chunks")
_LEAST_SECONDS = {"throttle": 0.0, "typing_interval": 0.01}


class StreamKeywords(TypedDict, total=False):
    """`StreamOptions` as keyword arguments, for type checkers."""

    strategy: Strategy | Literal["auto"]
    throttle: float | None
    cancel: asyncio.Event | None
    on_cancel: Literal["flush", "discard"]
    max_length: int | None
    min_chunk_chars: int
    max_chunk_chars: int | None
    max_chunks: int | None
    typing: bool
    typing_interval: float | None
    cursor: str
    can_stop: bool
    keep_on_stop: bool | None
    send_options: Mapping[str, Any] | None
    draft_options: Mapping[str, Any] | None
    format: Literal["markdown", "plain"]


@dataclass(frozen=True, kw_only=True)
class StreamOptions:
    """See docs/streaming.md. Where a default is None, the target decides."""

    strategy: Strategy | Literal["auto"] = "auto"
    throttle: float | None = None
    cancel: asyncio.Event | None = None
    on_cancel: Literal["flush", "discard"] = "flush"
    max_length: int | None = None
    min_chunk_chars: int = 160
    max_chunk_chars: int | None = None
    # Here None means no cap, so "auto" asks for the target's.
    max_chunks: int | Literal["auto"] | None = "auto"
    typing: bool = True
    typing_interval: float | None = None
    cursor: str = ""
    can_stop: bool = False
    keep_on_stop: bool | None = None
    send_options: Mapping[str, Any] | None = None
    draft_options: Mapping[str, Any] | None = None
    format: Literal["markdown", "plain"] = "markdown"

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is not option.default:
                _check(option.name, value)

    def changed(self, keywords: Mapping[str, Any]) -> Self:
        """A copy with these options, and a helpful error for a misspelt one."""
        for name in keywords.keys() - vars(self).keys():
            hint = "".join(f"; did you mean {m!r}?" for m in get_close_matches(name, vars(self), 1))
            raise TypeError(f"unknown stream option {name!r}{hint}")
        return type(self)(**{**vars(self), **keywords})

    def length_for(self, capabilities: Capabilities) -> int:
        return min(self.max_length or capabilities.max_text_length, capabilities.max_text_length)

    def throttle_for(self, strategy: Strategy, capabilities: Capabilities) -> float:
        choices = (self.throttle, capabilities.throttle, 0.4 if strategy == "draft" else 1.0)
        return next(seconds for seconds in choices if seconds is not None)

    def max_chunks_for(self, capabilities: Capabilities) -> int | None:
        return capabilities.max_chunks if self.max_chunks == "auto" else self.max_chunks


def _check(name: str, value: Any) -> None:
    if name in _CHOICES and value not in _CHOICES[name]:
        raise ValueError(f"{name} must be one of {', '.join(_CHOICES[name])}, not {value!r}")
    if name in _TYPES and not isinstance(value, _TYPES[name]):
        raise TypeError(f"{name} must be of type {_TYPES[name].__name__}, not {value!r}")
    if name == "max_chunks" and value in (None, "auto"):
        return
    if name in _COUNTS and (type(value) is not int or value < 1):
        raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}")
    if name in _LEAST_SECONDS:
        least = _LEAST_SECONDS[name]
        if type(value) not in (int, float) or not least <= value < math.inf:
            raise ValueError(f"{name} must be a number of seconds from {least:g} up, not {value!r}")


def supports(target: StreamTarget, method: str) -> bool:
    return callable(getattr(target, method, None))


def resolve_strategy(requested: Strategy | Literal["auto"], target: StreamTarget) -> Strategy:
    """The requested strategy, or the nearest one below it that the target can do."""
    streaming = target.capabilities.streaming
    if requested in ("auto", "draft") and streaming == "draft" and supports(target, "draft"):
        return "draft"
    if requested in ("auto", "draft", "edit") and streaming != "none" and supports(target, "edit"):
        return "edit"
    return "buffer" if requested == "buffer" else "chunk"
