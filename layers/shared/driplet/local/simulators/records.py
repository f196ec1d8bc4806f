"""What a simulator hands out: webhooks, messages and the log of calls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from .markup import Run

if TYPE_CHECKING:
    from .chat import Chat

Json = dict[str, Any]
Kind = Literal["send", "edit", "delete", "draft", "typing", "other"]


@dataclass(frozen=True)
class Webhook:
    """A signed request, ready to be posted to the bot."""

    path: str
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Attachment:
    name: str
    data: bytes


@dataclass(frozen=True)
class Message:
    """A message or draft. `text` is what the platform stores; `shown` is what it displays."""

    text: str
    runs: list[Run]
    entities: list[Json] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    pings: list[str] = field(default_factory=list)
    buttons: Any = None  # in the platform's own form
    stop_data: str | None = None  # what pressing the button sends back
    rich: bool = False
    ephemeral: bool = False
    reply_to: int | str | None = None
    sender: str = "bot"
    id: int | str = 0
    time: float = 0.0
    edited: bool = False

    @property
    def shown(self) -> str:
        return "".join(run["text"] for run in self.runs)

    def view(self) -> Json:
        files = [{"name": file.name, "size": len(file.data)} for file in self.attachments]
        can_stop = self.stop_data is not None
        return asdict(self) | {"shown": self.shown, "attachments": files, "can_stop": can_stop}


@dataclass(frozen=True)
class Fault:
    # Where set, the key of this fault's error in a simulator's `refusals`.
    reason: ClassVar[str | None] = None

    @property
    def after_effect(self) -> bool:
        """Whether the call takes effect first, and only what follows goes wrong."""
        return False

    def suits(self, call: Call) -> bool:
        return True


@dataclass
class Call:
    """One API call, filled in as the platform handles it."""

    time: float  # when it was handled, which for a held call is after the wait
    method: str
    payload: Json = field(default_factory=dict)
    chat: Chat | None = None
    kind: Kind = "other"
    text: str = ""  # as shown, or as it would have been
    formatted: bool = False
    rich: bool = False
    message_id: int | str | None = None
    status: int = 200
    response: Any = None
    refusal: Literal["injected", "earned"] | None = None
    rate_limited: bool = False  # Meta throttles with a 400, so the status cannot tell
    lost: bool = False  # the connection dropped, with no answer
    fault: Fault | None = None
    reports: list[Webhook] = field(default_factory=list)  # of this send, for the bot's webhook

    @property
    def took_effect(self) -> bool:
        return self.refusal is None

    @property
    def injected(self) -> bool:
        return self.refusal == "injected"

    @property
    def earned(self) -> bool:
        return self.refusal == "earned"


class Refusal(Exception):
    """The platform's error answer. A `body` that is a string is a proxy's HTML page."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.body, self.headers = status, body, dict(headers or {})
