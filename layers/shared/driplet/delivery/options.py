"""A stream's options: their checks, and the defaults that depend on the target."""

import asyncio
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Any, Concatenate, Literal, Self, cast

from driplet.chat.buttons import check_buttons
from driplet.chat.file import File, FileRef, check_files
from driplet.chat.parts import Extras
from driplet.chat.target import Capabilities

Strategy = Literal["native", "draft", "edit", "chunk", "buffer"]
# Given an option's name and value, raises an error that names both.
Check = Callable[[str, Any], None]


def option(default: Any, check: Check) -> Any:
    return field(default=default, metadata={"check": check})


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> None:
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")

    return check


def of_type(kind: type) -> Check:
    def check(name: str, value: Any) -> None:
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be of type {kind.__name__}, not {value!r}")

    return check


def whole_from(least: int, *also: object) -> Check:
    def check(name: str, value: Any) -> None:
        if value not in also and (type(value) is not int or value < least):
            raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")

    return check


def number_from(least: float, unit: str = " of seconds") -> Check:
    def check(name: str, value: Any) -> None:
        if type(value) not in (int, float) or not least <= value < math.inf:
            raise ValueError(f"{name} must be a number{unit} from {least:g} up, not {value!r}")

    return check


def _template(name: str, value: Any) -> None:
    if not (isinstance(value, Mapping) and isinstance(value.get("name"), str)):
        raise TypeError(f'{name} must be the platform\'s own JSON, with a "name" and a "language"')


@dataclass(frozen=True, kw_only=True)
class StreamOptions:
    """See docs/streaming.md. Where a default is None, the target decides."""

    strategy: Strategy | Literal["auto"] = option(
        "auto", one_of("auto", "native", "draft", "edit", "chunk", "buffer")
    )
    throttle: float | None = option(None, number_from(0))
    cancel: asyncio.Event | None = option(None, of_type(asyncio.Event))
    on_cancel: Literal["flush", "discard"] = option("flush", one_of("flush", "discard"))
    max_length: int | None = option(None, whole_from(1))
    min_chunk_chars: int = option(160, whole_from(1))
    max_chunk_chars: int | None = option(None, whole_from(1))
    # Here None means no cap, so "auto" asks for the target's.
    max_chunks: int | Literal["auto"] | None = option("auto", whole_from(1, "auto", None))
    typing: bool = option(True, of_type(bool))
    typing_interval: float | None = option(None, number_from(0.01))
    cursor: str = option("", of_type(str))
    can_stop: bool = option(False, of_type(bool))
    keep_on_stop: bool | None = option(None, of_type(bool))
    send_options: Mapping[str, Any] | None = option(None, of_type(Mapping))
    draft_options: Mapping[str, Any] | None = option(None, of_type(Mapping))
    format: Literal["markdown", "plain"] = option("markdown", one_of("markdown", "plain"))
    files: Sequence[File] | None = option(None, check_files)
    buttons: Mapping[str, str] | None = option(None, check_buttons)
    template: Mapping[str, Any] | None = option(None, _template)

    def __post_init__(self) -> None:
        for each in fields(self):
            if (value := getattr(self, each.name)) is not each.default:
                each.metadata["check"](each.name, value)

    def changed(self, keywords: Mapping[str, Any]) -> Self:
        """A copy with these options, and a helpful error for a misspelt one."""
        known = [each.name for each in fields(self)]
        for name in keywords.keys() - known:
            hint = "".join(f"; did you mean {m!r}?" for m in get_close_matches(name, known, 1))
            raise TypeError(f"unknown stream option {name!r}{hint}")
        return replace(self, **keywords)

    @property
    def extras(self) -> Extras:
        files = tuple(map(FileRef.to, self.files or ()))
        return Extras(
            dict(self.buttons or {}), files, self.template, self.format, self.send_options
        )

    def throttle_for(self, strategy: Strategy, capabilities: Capabilities) -> float:
        native = capabilities.native if strategy == "native" else None
        own = (native or capabilities).throttle
        choices = (self.throttle, own, 0.4 if strategy == "draft" else 1.0)
        return next(seconds for seconds in choices if seconds is not None)

    def max_chunks_for(self, capabilities: Capabilities) -> int | None:
        return capabilities.max_chunks if self.max_chunks == "auto" else self.max_chunks


def resolve_strategy(
    requested: Strategy | Literal["auto"], capabilities: Capabilities, methods: Collection[str]
) -> Strategy:
    """The requested strategy, or the nearest one below it that the target can do."""
    streaming = capabilities.streaming
    requested = "auto" if requested == "native" else requested
    if requested == "auto" and capabilities.native and "start_stream" in methods:
        return "native"
    if requested in ("auto", "draft") and streaming == "draft" and "draft" in methods:
        return "draft"
    if requested in ("auto", "draft", "edit") and streaming != "none" and "edit" in methods:
        return "edit"
    return "buffer" if requested == "buffer" else "chunk"


# The rest lets a function take `**keywords` and still be checked against the one declaration above.


@dataclass(frozen=True)
class OptionsOrKeywords(StreamOptions):
    """Only a signature: one `StreamOptions`, keywords that change it, or both."""

    options: StreamOptions | None = None


def then_takes[First, **P, R](
    signature: Callable[P, object],
) -> Callable[[Callable[Concatenate[First, ...], R]], Callable[Concatenate[First, P], R]]:
    """After its first argument, the function takes the arguments of `signature`."""
    return lambda function: cast(Any, function)


def after_two_takes[First, Second, **P, R](
    signature: Callable[P, object],
) -> Callable[
    [Callable[Concatenate[First, Second, ...], R]], Callable[Concatenate[First, Second, P], R]
]:
    """After its first two arguments, the function takes the arguments of `signature`."""
    return lambda function: cast(Any, function)
