"""What a simulator hands out: webhooks and messages."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from .markup import Run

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
    data: bytes = field(repr=False)
    media_type: str = ""  # as its upload declared
    is_picture: bool = False  # shown in the chat, and not offered as a download


@dataclass(frozen=True)
class Choice:
    """A button that a user can tap, in whichever form the platform shows it."""

    label: str
    data: str  # what a tap sends back


@dataclass(frozen=True)
class Task:
    """A card that shows one piece of the bot's work."""

    title: str
    state: str  # "pending", "in_progress", "complete" or "error"


@dataclass(frozen=True)
class Message:
    """A message or draft. `text` is what the platform stores; `shown` is what it displays."""

    text: str
    runs: list[Run]
    entities: list[Json] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    pings: list[str] = field(default_factory=list)
    buttons: Any = None  # in the platform's own form
    choices: list[Choice] = field(default_factory=list)  # those buttons, apart from Stop
    tasks: list[Task] = field(default_factory=list)
    stop_data: str | None = None  # what pressing Stop sends back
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
        files = [
            {"name": file.name, "size": len(file.data), "is_picture": file.is_picture}
            for file in self.attachments
        ]
        can_stop = self.stop_data is not None
        return asdict(self) | {"shown": self.shown, "attachments": files, "can_stop": can_stop}


class Refusal(Exception):
    """The platform's error answer. A `body` that is a string is a proxy's HTML page."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.body, self.headers = status, body, dict(headers or {})
