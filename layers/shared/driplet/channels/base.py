"""What a platform's webhook turns into, and what each channel module provides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from driplet.chat.incoming import Address, Event, Message, SendReport, StopPress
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

    async def download(self, source: str, max_bytes: int) -> bytes:
        """Fetch one of an attachment's sources, or raise `AttachmentUnreadable` or `SendError`."""


@runtime_checkable
class LooksUp(Protocol):
    """A channel whose webhooks leave out part of what a person sees."""

    async def complete(self, message: Message, last_known: str) -> Message:
        """With that part. `last_known` is the id of the transcript's newest message, if any."""
