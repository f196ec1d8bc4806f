"""How the model answers for a bot."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from driplet.delivery.options import StreamOptions, number_from, of_type, option, whole_from
from driplet.llm import DEFAULT_THINK_TAGS


def _function(name: str, value: object) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function that takes ctx, not {type(value).__name__}")


def _tag_names(name: str, value: Any) -> None:
    is_list = isinstance(value, list | tuple | set | frozenset)
    if not (is_list and all(isinstance(tag, str) and not set(tag) & set("<>/ ") for tag in value)):
        raise TypeError(f'{name} must be a list of bare names such as ["think"], not {value!r}')


@dataclass(frozen=True, kw_only=True)
class Assistant(StreamOptions):
    """The arguments of `Bot.respond_with_ai`. See docs/ai.md."""

    persona: str = option("", of_type(str))
    stream: bool = option(True, of_type(bool))
    context: Callable[[Any], Awaitable[str | None] | str | None] | None = option(None, _function)
    keep_partial: bool = option(True, of_type(bool))
    refusal_message: str | None = option(None, of_type(str))
    error_message: str | None = option(None, of_type(str))
    history_chars: int = option(48_000, whole_from(0))
    max_tool_rounds: int = option(5, whole_from(0))
    timeout: float = option(60.0, number_from(0.001))
    temperature: float | None = option(None, number_from(0, unit=""))
    think_tags: Sequence[str] = option(tuple(DEFAULT_THINK_TAGS), _tag_names)

    @property
    def stream_options(self) -> StreamOptions:
        return self if self.stream else self.changed({"strategy": "buffer"})
