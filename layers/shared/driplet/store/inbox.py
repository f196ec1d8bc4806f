"""A conversation's waiting messages and stop requests. The webhook writes these, with no lease.

A message is an item of its own, which is also its dedupe mark. The conversation's head item lists
the waiting ones as entries, "<arrival in microseconds>-<key>", so that they sort by arrival.
"""

import asyncio
import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from driplet.chat.incoming import Message, StopPress
from driplet.store.table import DAY, ConditionFailed, Item, Key, Table, pack, unpack

# WhatsApp redelivers for seven days.
MESSAGE_LIFETIME = 9 * DAY
MAX_WAITING = 200
# Above every platform's own limit, and far below DynamoDB's.
MAX_TEXT_CHARS = 40_000
_MAX_STOPS = 50


class InboxFull(Exception):
    def __str__(self) -> str:
        return f"{MAX_WAITING} messages are already waiting in this conversation"


@dataclass(frozen=True)
class Waiting:
    entry: str
    message: Message

    @property
    def arrived_at(self) -> float:
        return int(self.entry.partition("-")[0]) / 1e6


@dataclass(frozen=True)
class Stop:
    # None for anyone who can press the button.
    sender: str | None
    # A button names a stream, and the web chat names a message's key.
    stream_id: int | None = None
    key: str = ""
    # A typed /stop is meant for whatever its sender had asked before it.
    entry: str = ""
    sent_at: float = 0.0

    def applies_to(self, asked: Waiting) -> bool:
        if self.sender not in (None, asked.message.sender):
            return False
        # The platform's own clock tells a /stop that was delivered late.
        in_order = self.entry > asked.entry and self.sent_at >= asked.message.sent_at
        return self.stream_id is not None or self.key == key_of(asked.entry) or in_order


def head_key(conversation: str) -> Key:
    return conversation, "head"


def message_key(message: Message) -> str:
    """Names the message's item, its execution, and its turn in the logs."""
    return hashlib.sha256(f"{message.conversation}\n{message.id}".encode()).hexdigest()[:32]


def key_of(entry: str) -> str:
    return entry.partition("-")[2]


def waiting_entries(head: Item) -> list[str]:
    return sorted(head.get("inbox", ()))


def stops_in(head: Item) -> set[Stop]:
    return {Stop(*json.loads(stop)) for stop in head.get("stops", ())}


class Inbox:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._last_arrival = 0

    async def accept(self, message: Message) -> str | None:
        """Store a message, if need be again. Returns its entry, or None if it was answered."""
        if len(message.text) > MAX_TEXT_CHARS:
            message = replace(message, kind="unreadable", text="", command=None, argument="")
        message = replace(message, quoted=message.quoted[:MAX_TEXT_CHARS])
        item = await self._mark(message, body=pack(vars(message)))
        if item.get("answered"):
            return None
        entry: str = item["entry"]
        try:
            await self._table.update(
                head_key(message.conversation),
                MESSAGE_LIFETIME,
                actions="ADD inbox :entries",
                condition="attribute_not_exists(inbox) OR size(inbox) < :most"
                " OR contains(inbox, :entry)",
                read_back=False,
                entries={entry},
                entry=entry,
                most=MAX_WAITING,
            )
        except ConditionFailed:
            raise InboxFull from None
        return entry

    async def request_stop(self, request: Message | StopPress) -> None:
        if isinstance(request, StopPress):
            stop = Stop(request.sender, request.stream_id)
        else:  # The mark keeps its first arrival, so a redelivery cannot reach a later reply.
            entry = (await self._mark(request))["entry"]
            stop = Stop(request.sender, entry=entry, sent_at=request.sent_at)
        await self.add_stop(request.conversation, stop)

    async def add_stop(self, conversation: str, stop: Stop) -> None:
        with suppress(ConditionFailed):  # Nothing is running.
            await self._table.update(
                head_key(conversation),
                MESSAGE_LIFETIME,
                actions="ADD stops :stops",
                condition="attribute_exists(inbox)"
                " AND (attribute_not_exists(stops) OR size(stops) < :most)",
                stops={json.dumps(list(vars(stop).values()))},
                most=_MAX_STOPS,
            )

    async def load(
        self, conversation: str, entries: Sequence[str], *, answered_too: bool = False
    ) -> list[Waiting]:
        """The messages behind these entries that are still to be answered."""
        keys = [_item_key(conversation, key_of(entry)) for entry in entries]
        items = await asyncio.gather(*map(self._table.get, keys))
        return [
            Waiting(entry, _message(unpack(item["body"])))
            for entry, item in zip(entries, items, strict=True)
            if "body" in item and (answered_too or not item.get("answered"))
        ]

    def answered_items(self, messages: Iterable[Waiting], *, keep_text: bool) -> list[Item]:
        """Dedupe marks. Only a failed turn keeps its text, so that it can be retried."""
        return [
            self._item(waiting.message, entry=waiting.entry, answered=True)
            | ({"body": pack(vars(waiting.message))} if keep_text else {})
            for waiting in messages
        ]

    async def _mark(self, message: Message, **attributes: bytes) -> Item:
        """The message's item: this one, or the one that an earlier delivery stored."""
        now = self._table.clock()
        self._last_arrival = max(round(now * 1e6), self._last_arrival + 1)
        entry = f"{self._last_arrival:017d}-{message_key(message)}"
        item = self._item(message, entry=entry, **attributes)
        try:
            await self._table.put(item, "attribute_not_exists(pk) OR expires <= :now", now=int(now))
        except ConditionFailed as failed:
            return failed.item
        return item

    def _item(self, message: Message, **attributes: object) -> Item:
        key = _item_key(message.conversation, message_key(message))
        return self._table.item(key, MESSAGE_LIFETIME, **attributes)


def _item_key(conversation: str, key: str) -> Key:
    return conversation, f"message#{key}"


def _message(fields: Item) -> Message:
    return Message(**{**fields, "photos": tuple(fields["photos"])})
