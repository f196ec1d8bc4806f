"""What goes to a model and what comes back, the same for every provider."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

DEFAULT_MAX_TOKENS = 8192
EndReason = Literal["stop", "length", "tool_calls", "refusal"]


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Pdf:
    name: str = field(repr=False)
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class ToolCall:
    """A whole call. `arguments` is the JSON text that the model wrote, which may be invalid."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class ChatMessage:
    """Users send `images` and `pdfs`, assistants make `tool_calls`, and tools answer one."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    images: Sequence[Image] = ()
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str = ""
    is_error: bool = False
    # The `End.provider_state` of the round that made this assistant message, unchanged.
    provider_state: Any = field(default=None, repr=False)
    pdfs: Sequence[Pdf] = ()


@dataclass(frozen=True)
class ToolSpec:
    """A tool that the model may call. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    messages: Sequence[ChatMessage]
    system: str = ""
    tools: Sequence[ToolSpec] = ()
    # False keeps the tools declared, as a history with calls in it requires, but forbids calls.
    allow_tools: bool = True
    max_tokens: int = DEFAULT_MAX_TOKENS
    temperature: float | None = None
    # Seconds in which the model makes no progress. Keep-alive pings are not progress.
    timeout: float = 60.0
    model: str | None = None
    # Merged into the provider's request body, object by object. None removes a field.
    extra: Mapping[str, Any] = field(default_factory=dict)
    # How many leading messages will begin the next turn's request too. Cache marks follow from
    # it. None means that there is no next turn.
    stable_messages: int | None = None
    # Seconds for which a model that is down is waited for, before its first token.
    patience: float = 120.0


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Retract:
    """All text of this round so far was reasoning, and is no part of the answer."""


@dataclass(frozen=True)
class End:
    """The last event of every answer. The counts are 0 if the provider gave none."""

    reason: EndReason
    input_tokens: int = 0
    output_tokens: int = 0
    # The part of `input_tokens` that was read from the provider's cache.
    cached_tokens: int = 0
    # Opaque JSON, such as signed reasoning, that the provider wants back with this round's calls.
    # It is never shown. Another API or model ignores it.
    provider_state: Any = field(default=None, repr=False)


Event = Text | Retract | ToolCall | End


class Model(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[Event]:
        """Yield the answer or raise `AIError`. Closing the generator closes the request."""
