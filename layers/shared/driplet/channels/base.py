"""What a platform's webhook turns into, and what each channel module provides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from driplet.chat.incoming import Address, Event, Message, Photo, SendReport, StopPress
from driplet.chat.target import StreamTarget

Incoming = Event | StopPress | SendReport


@dataclass(frozen=True)
class Intake:
    """What one webhook request holds, oldest first, and the JSON to answer it with."""

    events: Sequence[Incoming] = ()
    response: Mapping[str, Any] | None = None
    # In its place, if the sender may not use the bot.
    response_if_unwelcome: Mapping[str, Any] | None = None


class Channel(Protocol):
    """One platform. Built as `Channel(settings, http)`: see `driplet.channels.registry`."""

    def verify(self, headers: Mapping[str, str], body: bytes) -> bool:
        """Whether the platform sent these bytes. Header names are in lower case."""

    def handshake(self, query: Mapping[str, str]) -> str | None:
        """The body that answers a GET, or None to refuse it."""

    async def parse(self, payload: Any) -> Intake:
        """Read verified JSON of any shape, skipping what is unknown, malformed or from a bot.

        Raises `SendError` if it needed the platform and could not reach it.
        """

    def target(self, address: Address) -> StreamTarget:
        """The chat at this address. Makes no call."""

    async def download(self, message: Message, photo: str, max_bytes: int) -> Photo:
        """Fetch one of `message.photos`, or raise `PhotoUnreadable` or `SendError`."""
