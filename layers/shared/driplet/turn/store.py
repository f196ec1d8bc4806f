"""What a turn needs from outside: a store, and its surroundings."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from driplet.chat.attachment import Attachment
from driplet.chat.file import FileRef
from driplet.chat.incoming import Address, Contact, Event, Message, Outreach
from driplet.delivery.budget import LedgerStore
from driplet.delivery.progress import Preview, Sent
from driplet.llm import Model
from driplet.turn.bot_loop import BotLoop
from driplet.turn.journal import Offer, Outcome, Record, Verdict
from driplet.turn.transcript import Exchange

CONFIRMATION_LIFETIME = 7 * 86_400


class LeaseLost(BaseException):
    """Another worker may own the conversation. No `except Exception` in a handler swallows it."""


@dataclass(frozen=True)
class Memory:
    """What a conversation keeps beside its transcript."""

    # `ctx.state` as JSON.
    state: str = "{}"
    # The key of the exchange at which the history begins.
    history_from: str = ""
    # The offer that a typed number would answer, and each sender's open confirmation.
    listed: str = ""
    confirming: Mapping[str, str] = field(default_factory=dict)
    paused_until: float = 0.0
    # The ids of the messages that a pause has held and that are still to go out, in order.
    held: Sequence[str] = ()


@dataclass(frozen=True)
class Filing:
    """What a turn leaves behind. Filing it twice changes nothing."""

    began: float
    exchange: Exchange | None
    memory: Memory
    contact: Contact | None = None
    offers: Sequence[Offer] = ()
    # The reason for a failure record, and whether to keep the messages for a retry.
    failure: str = ""
    keep_messages: bool = False
    # For a thread: how to reach the chat that it is in, where nobody may ever address the bot.
    room: Contact | None = None


class Store(Protocol):
    """One conversation, while this worker holds it for one turn.

    Each method waits out a short outage, and raises `LeaseLost` once another worker has taken over.
    """

    @property
    def ledger(self) -> LedgerStore: ...

    async def confirm(self) -> None:
        """Return only if this worker still holds the conversation."""

    async def read_journal(self) -> tuple[Sequence[Record], Sequence[Preview]]: ...

    async def write_journal(self, records: Sequence[Record]) -> None:
        """Add to the journal, after storing the bytes of any file that they queue."""

    async def write_previews(self, previews: Sequence[Preview]) -> None:
        """Replace the previews."""

    async def find_report(self, tag: str) -> str | None: ...

    async def expect_echo(self, text: str) -> None: ...

    async def read_file(self, ref: FileRef) -> FileRef:
        """With its bytes, unless they have expired."""

    async def read_offer(self, offer: str) -> Offer | None: ...

    async def find_sent(self, message_id: str) -> tuple[Sent, int] | None:
        """An earlier turn's message, and how often it has been sent again."""

    async def read_memory(self) -> Memory: ...

    def read_transcript(self, since: str = "") -> AsyncGenerator[Exchange]:
        """Newest first, back to the exchange with this key."""

    async def erase_transcript(self) -> None:
        """With every other copy of its text."""

    async def take_over_from(self, old_conversation: str, address: Address) -> None:
        """Move that conversation into this one, and leave this address for its timers and sends."""

    async def file(self, filing: Filing) -> None:
        """End the turn."""


class Surroundings(Protocol):
    """The runtime when deployed, `BotTester` in tests."""

    @property
    def bot_loop(self) -> BotLoop: ...

    @property
    def max_tokens(self) -> int: ...

    @property
    def pause_seconds(self) -> float:
        """How long the bot keeps silent after a person has answered."""

    def clock(self) -> float: ...

    def model(self) -> Model: ...

    def secret(self, name: str) -> str: ...

    def redact(self, text: str) -> str:
        """The text without any of the deployment's secrets."""

    def emit(self, metrics: Mapping[str, float]) -> None: ...

    async def admit(self, message: Message) -> Verdict:
        """Count a turn that is about to do work."""

    async def admit_job(self) -> bool:
        """Count a job. False past the cap that ends a loop of timers."""

    async def may_tell_of_cap(self, message: Message) -> bool: ...

    async def complete(self, message: Message, last_known: str) -> Message:
        """With whatever the platform has to be asked for. Most need no call."""

    async def download(self, file: Attachment, max_bytes: int) -> bytes:
        """Or raise `AttachmentUnreadable`."""

    async def transcribe(self, file: Attachment) -> str:
        """Or raise `AIError` or `AttachmentUnreadable`."""

    async def schedule(self, event: Event, delay: float) -> None:
        """Have it take a turn later. Scheduling the same one again does nothing."""

    async def hasten(self, id: str) -> bool:
        """Make this conversation's scheduled event due now. False if it is no longer to come."""

    async def send(self, outreach: Outreach, delay: float) -> None:
        """Schedule it with its files, or raise `UnknownConversation` or `FileRefused`."""

    async def delivered(self, outcome: Outcome, *, erased: bool) -> None:
        """The turn has said all that it will. `erased` if it made the bot forget the rest."""
