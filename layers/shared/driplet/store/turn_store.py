"""The `Store` of one turn, on the table.

Journal writes are fenced by the lease. The others are copies of what the journal holds, under keys
that the turn fixes, so a worker that writes them late or twice changes nothing.
"""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial

from driplet.delivery.budget import LedgerStore, StoreUnavailable
from driplet.delivery.progress import Preview, Sent
from driplet.store import format_1, frames, transcripts
from driplet.store.archive import Archive, FailedTurn
from driplet.store.inbox import MESSAGE_LIFETIME, MESSAGES, Inbox, Waiting, key_of
from driplet.store.lease import PAGES, Lease
from driplet.store.table import DAY, Item, Table, pack, unpack
from driplet.store.transcripts import Transcripts
from driplet.store.turn_shapes import PREVIEWS, RECORD
from driplet.turn.journal import Record
from driplet.turn.store import Filing, Memory
from driplet.turn.transcript import Exchange

_MEMORY, _PREVIEWS = "memory", "previews"
_OUTAGE_PAUSE = 0.5


class TurnStore:
    def __init__(
        self,
        table: Table,
        lease: Lease,
        waiting: Sequence[Waiting],
        ledger: LedgerStore,
        retention_days: float,
    ) -> None:
        self.ledger = ledger
        self._table = table
        self._lease = lease
        self._conversation = lease.conversation
        self._waiting = waiting
        self._entries = [each.entry for each in waiting]
        self._turn = key_of(self._entries[0])
        self._inbox = Inbox(table)
        self._transcripts = Transcripts(table, retention_days)
        self._stored_memory: Item = {}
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
        await self._lease.write_journal(self._entries, [RECORD.write(each) for each in records])

    async def write_previews(self, previews: Sequence[Preview]) -> None:
        key, body = (self._conversation, _PREVIEWS), pack(PREVIEWS.write(previews))
        item = self._table.item(key, MESSAGE_LIFETIME, turn=self._turn, body=body)
        self._has_previews = True
        await self._lease.insist(partial(self._table.put, item))

    async def find_report(self, tag: str) -> str | None:
        return await self._lease.insist(partial(self._inbox.find_report, self._conversation, tag))

    async def find_sent(self, message_id: str) -> tuple[Sent, int] | None:
        find = partial(self._transcripts.find_sent, self._conversation, message_id)
        return await self._lease.insist(find)

    async def read_memory(self) -> Memory:
        self._stored_memory = await self._get(_MEMORY)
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

    async def take_over_from(self, old_conversation: str) -> None:
        await self._lease.insist(partial(self._move_from, old_conversation))

    async def file(self, filing: Filing) -> None:
        table, lease, conversation = self._table, self._lease, self._conversation
        items = self._transcripts.items(conversation, filing.exchange) if filing.exchange else []
        if filing.memory is not None and self._needs_saving(filing.memory):
            body = pack({"state": filing.memory.state, "history_from": filing.memory.history_from})
            items.append(table.item((conversation, _MEMORY), self._transcripts.lifetime, body=body))
        if filing.failure:
            failed = FailedTurn(
                conversation, self._turn, self._entries, filing.failure, filing.began
            )
            items.append(Archive(table).failure_item(failed))
        previews = [{"pk": conversation, "sk": _PREVIEWS}] * self._has_previews
        await lease.insist(partial(table.put_all, items, delete=previews))
        # Apart and after, because a worker that finds a mark takes all the rest as written.
        marks = self._inbox.answered_items(self._waiting, keep_text=filing.keep_messages)
        await lease.insist(partial(table.put_all, marks))
        await lease.end_turn(self._entries)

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
        prefixes = (transcripts.PREFIX, format_1.LOG, frames.PREFIX, PAGES, MESSAGES)
        found = await asyncio.gather(
            *(self._starting_with(self._conversation, p) for p in prefixes)
        )
        in_use = [*self._lease.pages, *map(key_of, await self._lease.reload_inbox())]
        items = [i for each in found for i in each if not any(name in i["sk"] for name in in_use)]
        marks = [item for item in items if item["sk"].startswith(MESSAGES)]
        # A failed turn's message is kept for a retry. Its dedupe mark has to stay.
        emptied = [_without_body(mark) for mark in marks if mark.get("answered") and "body" in mark]
        others = [item for item in items if not item["sk"].startswith(MESSAGES)]
        await self._table.put_all(emptied, delete=others)

    async def _move_from(self, old: str) -> None:
        prefixes = (transcripts.PREFIX, format_1.LOG, _MEMORY)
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
    stored = unpack(item["body"]) if item else None
    return Memory(stored["state"], stored["history_from"]) if stored else Memory()


def _without_body(item: Item) -> Item:
    return {name: value for name, value in item.items() if name != "body"}
