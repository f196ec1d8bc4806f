"""What a reply is made of, besides its text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from driplet.chat.file import FileRef

Merge = Literal["replace", "append"]


@dataclass(frozen=True)
class Status:
    """A line under the reply that replaces the previous one.

    With `keep=False` it is only shown live, until the next token. With `merge="append"` it goes
    below the previous status instead.
    """

    text: str
    keep: bool = True
    merge: Merge = "replace"

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"a status is a str, not {type(self.text).__name__}")
        if self.merge not in ("replace", "append"):
            raise ValueError(f"merge must be 'replace' or 'append', not {self.merge!r}")


class Callback(Protocol):
    """How an action or a tool reports progress: each call is a `Status`."""

    async def __call__(self, text: str, *, keep: bool = True, merge: Merge = "replace") -> None: ...


@dataclass(frozen=True)
class Usage:
    """The tokens of one request to a model. `input_tokens` includes the cached ones."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )


@dataclass(frozen=True)
class Shortfall:
    """A model's answer ended badly. The reply tells the user so, in the bot's own words."""

    kind: Literal["refusal", "cut_off", "error"]
    # For the log and the failure record, so never a prompt, a key or a provider's message.
    cause: str = ""
    # What to tell the user instead of the usual notice.
    notice: str | None = None


@dataclass(frozen=True)
class Notice(Status):
    """Driplet's own word about a reply, such as that it was cut off. No status replaces it."""

    shortfall: Shortfall | None = None


@dataclass(frozen=True)
class Retraction:
    """The last characters of the text turned out to be the model's reasoning."""

    characters: int


@dataclass(frozen=True)
class Extras:
    """What a reply has besides its text, as the author gave it."""

    buttons: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[FileRef] = ()
    template: Mapping[str, Any] | None = None
    format: Literal["markdown", "plain"] = "markdown"
    send_options: Mapping[str, Any] | None = None


Part = str | Status | Usage | Shortfall | Retraction
