"""How the model answers for a bot."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from driplet.delivery.options import StreamOptions
from driplet.llm import DEFAULT_THINK_TAGS

if TYPE_CHECKING:
    from driplet.bot.context import Context

ContextFunction = Callable[["Context"], Awaitable[str | None] | str | None]


@dataclass(frozen=True)
class Assistant:
    """The arguments of `Bot.respond_with_ai`."""

    persona: str = ""
    context: ContextFunction | None = None
    keep_partial: bool = True
    refusal_message: str | None = None
    error_message: str | None = None
    history_chars: int = 24_000
    max_tool_rounds: int = 5
    timeout: float = 60.0
    temperature: float | None = None
    think_tags: tuple[str, ...] = tuple(DEFAULT_THINK_TAGS)
    options: StreamOptions = field(default_factory=StreamOptions)

    def __post_init__(self) -> None:
        for name in ("history_chars", "max_tool_rounds"):
            if type(value := getattr(self, name)) is not int or value < 0:
                raise ValueError(f"{name} must be a whole number from 0 up, not {value!r}")
        if not self.timeout > 0:
            raise ValueError(f"timeout must be above 0 seconds, not {self.timeout!r}")
