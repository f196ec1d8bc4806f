"""One conversation's `Store`, in memory."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field

from driplet.chat.file import FileRef
from driplet.chat.incoming import Address, Contact
from driplet.delivery.budget import LedgerStore
from driplet.delivery.progress import Preview
from driplet.turn.journal import Offer, Record
from driplet.turn.store import Filing, LeaseLost, Memory
from driplet.turn.transcript import Exchange


@dataclass
class Stored:
    """What outlives a worker."""

    records: list[Record] = field(default_factory=list)
    previews: Sequence[Preview] = ()
    transcript: list[Exchange] = field(default_factory=list)
    memory: Memory = field(default_factory=Memory)
    contact: Contact | None = None
    offers: dict[str, Offer] = field(default_factory=dict)


@dataclass
class InMemoryStore:
    stored: Stored
    ledger: LedgerStore
    # Its worker has died, so nothing that it does has any effect.
    crashed: bool = False

    async def confirm(self) -> None:
        if self.crashed:
            raise LeaseLost("the test crashed this worker")

    async def read_journal(self) -> tuple[Sequence[Record], Sequence[Preview]]:
        return self.stored.records[:], self.stored.previews

    async def write_journal(self, records: Sequence[Record]) -> None:
        await self.confirm()
        self.stored.records += records

    async def write_previews(self, previews: Sequence[Preview]) -> None:
        await self.confirm()
        self.stored.previews = previews

    async def read_memory(self) -> Memory:
        return self.stored.memory

    async def read_transcript(self, since: str = "") -> AsyncGenerator[Exchange]:
        for exchange in reversed(self.stored.transcript):
            if exchange.key >= since:
                yield exchange

    async def erase_transcript(self) -> None:
        await self.confirm()
        self.stored.transcript.clear()
        self.stored.offers.clear()

    async def read_offer(self, offer: str) -> Offer | None:
        return self.stored.offers.get(offer)

    async def read_file(self, ref: FileRef) -> FileRef:
        return ref

    async def file(self, filing: Filing) -> None:
        await self.confirm()
        stored = self.stored
        stored.transcript += [filing.exchange] if filing.exchange else []
        stored.memory, stored.records, stored.previews = filing.memory, [], ()
        stored.contact = filing.contact or stored.contact
        stored.offers |= {offer.id: offer for offer in filing.offers}

    # A mock channel makes no reports or echoes, and never moves.

    async def expect_echo(self, text: str) -> None:
        return None

    async def find_report(self, tag: str) -> None:
        return None

    async def find_sent(self, message_id: str) -> None:
        return None

    async def take_over_from(self, old_conversation: str, address: Address) -> None:
        return None
