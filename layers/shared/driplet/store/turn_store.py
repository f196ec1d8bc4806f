"""The `Store` of one turn, on the table.

Journal writes are fenced by the lease. The others are copies of what the journal holds, under keys
that the turn fixes, so a worker that writes them late or twice changes nothing.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from driplet.chat.file import File, FileRef
from driplet.chat.incoming import Address, Contact
from driplet.delivery.budget import LedgerStore, StoreUnavailable
from driplet.delivery.progress import Preview, Queued, Sent
from driplet.store import format_1, frames, transcripts
from driplet.store.archive import Archive, FailedTurn
from driplet.store.contacts import Contacts
from driplet.store.files import FileBucket
from driplet.store.inbox import MESSAGE_LIFETIME, MESSAGES, Inbox, Waiting, key_of
from driplet.store.lease import PAGES, Lease
from driplet.store.table import DAY, Item, Table, pack, unpack
from driplet.store.transcripts import Transcripts
from driplet.store.turn_shapes import MEMORY, OFFER, PREVIEWS, RECORD
from driplet.turn.journal import Offer, Record
from driplet.turn.store import CONFIRMATION_LIFETIME, Filing, Memory
from driplet.turn.transcript import Exchange

_MEMORY, _PREVIEWS = "memory", "previews"
_OFFERS, _OFFER_LIFETIME = "offer#", 30 * DAY
_OUTAGE_PAUSE = 0.5
_LATE_SECONDS = 600.0


async def read_memory_item(table: Table, lease: Lease) -> Item:
    """For `TurnStore`. Read beside the turn's messages, it adds no round trip."""
    return await lease.insist(partial(table.get, (lease.conversation, _MEMORY)))


class TurnStore:
    def __init__(
        self,
        table: Table,
        lease: Lease,
        waiting: Sequence[Waiting],
        ledger: LedgerStore,
        retention_days: float,
        stored_memory: Item,
        files: Callable[[], FileBucket],
    ) -> None:
        """`files` is a function, because its client is slow to make and few turns need it."""
        self.ledger = ledger
        self._table = table
        self._lease = lease
        self._conversation = lease.conversation
        self._waiting = waiting
        self._entries = [each.entry for each in waiting]
        self._turn = key_of(self._entries[0])
        self._inbox = Inbox(table)
        self._transcripts = Transcripts(table, retention_days)
        self._stored_memory = stored_memory
        self._files = files
        self._has_previews = False

    async def confirm(self) -> None:
        await self._lease.confirm()

    async def read_journal(self) -> tuple[list[Record], Sequence[Preview]]:
        if not self._lease.turn:
            return [], ()
        stored, previews = await asyncio.gather(self._lease.read_journal(), self._get(_PREVIEWS))
        old = [entry for entry in stored if format_1.is_entry(entry)]
        records = [*(format_1.records(old) if old else ()), *map(RECORD.read, stored[len(old) :])]
        self._has_previews = bool(previews)
        is_ours = previews.get("turn") == self._turn
        return records, PREVIEWS.read(unpack(previews["body"])) if is_ours else ()

    async def write_journal(self, records: Sequence[Record]) -> None:
        refs = (each.piece.file for each in records if isinstance(each, Queued))
        for file in (ref.file for ref in refs if ref and ref.file):
            await self._lease.insist(partial(self._files().put, self._conversation, file))
        await self._lease.write_journal(self._entries, [RECORD.write(each) for each in records])

    async def write_previews(self, previews: Sequence[Preview]) -> None:
        key, body = (self._conversation, _PREVIEWS), pack(PREVIEWS.write(previews))
        item = self._table.item(key, MESSAGE_LIFETIME, turn=self._turn, body=body)
        self._has_previews = True
        await self._lease.insist(partial(self._table.put, item))

    async def find_report(self, tag: str) -> str | None:
        return await self._lease.insist(partial(self._inbox.find_report, self._conversation, tag))

    async def expect_echo(self, text: str) -> None:
        await self._lease.insist(partial(self._inbox.expect_echo, self._conversation, text))

    async def read_file(self, ref: FileRef) -> FileRef:
        data = await self._lease.insist(partial(self._files().get, self._conversation, ref.key))
        return replace(ref, file=File(data, ref.name) if data else None)

    async def read_offer(self, offer: str) -> Offer | None:
        item = await self._get(_OFFERS + offer)
        return OFFER.read(unpack(item["body"])) if item else None

    async def find_sent(self, message_id: str) -> tuple[Sent, int] | None:
        find = partial(self._transcripts.find_sent, self._conversation, message_id)
        return await self._lease.insist(find)

    async def read_memory(self) -> Memory:
        return _memory(self._stored_memory)

    async def read_transcript(self, since: str = "") -> AsyncGenerator[Exchange]:
        given: set[str] = set()
        while True:
            try:
                async with aclosing(
                    self._transcripts.newest_first(self._conversation, since)
                ) as exchanges:
                    async for exchange in exchanges:
                        if exchange.key not in given:
                            given.add(exchange.key)
                            yield exchange
                return
            except StoreUnavailable:
                await asyncio.sleep(_OUTAGE_PAUSE)

    async def erase_transcript(self) -> None:
        await self._lease.check()
        await self._lease.insist(self._erase_text)

    async def take_over_from(self, old_conversation: str, address: Address) -> None:
        await self._lease.insist(partial(self._move_from, old_conversation))
        contact = Contact(address, "", "", self._table.clock())
        item = Contacts(self._table).item(contact, self._transcripts.lifetime)
        await self._lease.insist(partial(self._table.put, item | {"pk": old_conversation}))

    async def file(self, filing: Filing) -> None:
        table, lease, conversation = self._table, self._lease, self._conversation
        items = self._transcripts.items(conversation, filing.exchange) if filing.exchange else []
        if self._needs_saving(filing.memory):
            body, lifetime = pack(MEMORY.write(filing.memory)), self._lifetime_of(filing.memory)
            items.append(table.item((conversation, _MEMORY), lifetime, body=body))
        if filing.contact:
            contact = await self._newest(filing.contact)
            items.append(Contacts(table).item(contact, self._transcripts.lifetime))
        if filing.room:
            items.append(Contacts(table).item(filing.room, self._transcripts.lifetime))
        for offer in filing.offers:
            key = conversation, _OFFERS + offer.id
            items.append(table.item(key, _OFFER_LIFETIME, body=pack(OFFER.write(offer))))
        if filing.failure:
            failed = FailedTurn(
                conversation, self._turn, self._entries, filing.failure, filing.began
            )
            items.append(Archive(table, self._files).failure_item(failed))
        previews = [{"pk": conversation, "sk": _PREVIEWS}] * self._has_previews
        await lease.insist(partial(table.put_all, items, delete=previews))
        # Apart and after, because a worker that finds a mark takes all the rest as written.
        marks = self._inbox.answered_items(self._waiting, keep_text=filing.keep_messages)
        await lease.insist(partial(table.put_all, marks))
        await lease.end_turn(self._entries)

    async def _newest(self, contact: Contact) -> Contact:
        """A message that was delivered late, or is retried, may not be the user's last."""
        if self._table.clock() - contact.heard_at < _LATE_SECONDS:
            return contact
        known = await self._lease.insist(partial(Contacts(self._table).find, self._conversation))
        return known if known and known.heard_at > contact.heard_at else contact

    def _lifetime_of(self, memory: Memory) -> float:
        """A pause or a question must not end early because transcripts are kept only briefly."""
        asking = CONFIRMATION_LIFETIME if memory.listed or memory.confirming else 0
        return max(
            self._transcripts.lifetime, asking, memory.paused_until - self._table.clock() + 1
        )

    def _needs_saving(self, memory: Memory) -> bool:
        """Also once a day, so that it lasts for as long as the conversation goes on."""
        stored = self._stored_memory
        aging = (
            stored and stored["expires"] < self._table.clock() + self._transcripts.lifetime - DAY
        )
        return bool(aging) or memory != _memory(stored)

    async def _get(self, name: str) -> Item:
        return await self._lease.insist(partial(self._table.get, (self._conversation, name)))

    async def _erase_text(self) -> None:
        """Of earlier turns. This one, and the messages that wait behind it, are not touched."""
        prefixes = (transcripts.PREFIX, format_1.LOG, frames.PREFIX, PAGES, MESSAGES, _OFFERS)
        found = await asyncio.gather(
            *(self._starting_with(self._conversation, p) for p in prefixes)
        )
        in_use = [*self._lease.pages, *map(key_of, await self._lease.reload_inbox())]
        items = [i for each in found for i in each if not any(name in i["sk"] for name in in_use)]
        marks = [item for item in items if item["sk"].startswith(MESSAGES)]
        # A failed turn's message is kept for a retry. Its dedupe mark has to stay.
        emptied = [_without_body(mark) for mark in marks if mark.get("answered") and "body" in mark]
        others = [item for item in items if not item["sk"].startswith(MESSAGES)]
        others += await transcripts.inherited_items(self._table, self._conversation)
        await self._table.put_all(emptied, delete=others)

    async def _move_from(self, old: str) -> None:
        prefixes = (transcripts.PREFIX, format_1.LOG, _MEMORY, _OFFERS)
        found = await asyncio.gather(*(self._starting_with(old, prefix) for prefix in prefixes))
        items = [item for each in found for item in each]
        has_memory = bool(await self._table.get((self._conversation, _MEMORY)))
        wanted = (item for item in items if not (has_memory and item["sk"] == _MEMORY))
        await self._table.put_all(item | {"pk": self._conversation} for item in wanted)
        await self._table.delete_all(items)

    async def _starting_with(self, conversation: str, prefix: str) -> list[Item]:
        items = self._table.query(conversation, prefix, f"{prefix}~", expired_too=True)
        return [item async for item in items]


def _memory(item: Item) -> Memory:
    return MEMORY.read(unpack(item["body"])) if item else Memory()


def _without_body(item: Item) -> Item:
    return {name: value for name, value in item.items() if name != "body"}
