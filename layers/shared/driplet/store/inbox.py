"""A conversation's waiting events, stop requests and reports. They are written with no lease.

An event is an item of its own, which is also its dedupe mark. The conversation's head item lists
the waiting ones as entries, "<arrival in microseconds>-<key>", so that they sort by arrival.
The head is rewritten often, so it lists only the first few. The rest are the backlog: an item for
each entry and a count in the head, from which the lease's holder moves them up.
"""

import asyncio
import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from driplet.chat.incoming import Event, Handover, Message, Outreach, SendReport, StopPress
from driplet.store.event_shapes import EVENT, within_limits
from driplet.store.table import DAY, ConditionFailed, Item, Key, Table, pack, unpack

MESSAGES = "message#"
# WhatsApp redelivers for seven days.
MESSAGE_LIFETIME = 9 * DAY
MAX_WAITING = 1000
BACKLOG, MAX_LISTED = "backlog#", 32
# A web page shows every waiting message, so there the head lists them all.
_MAX_ON_A_PAGE = 200
_MAX_STOPS = 50
# Longer than a reply stays in the outbox.
_REPORT_LIFETIME = 2 * DAY


class InboxFull(Exception):
    def __init__(self, oldest_entry: str, most: int) -> None:
        super().__init__(f"{most} messages are already waiting in this conversation")
        self.oldest_entry = oldest_entry


@dataclass(frozen=True)
class Waiting:
    entry: str
    event: Event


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
    # A person has answered, which silences every turn that came before.
    by_staff: bool = False

    @property
    def name(self) -> str:
        return f"{self.stream_id}{self.key}{self.entry}"

    def applies_to(self, asked: Waiting) -> bool:
        message = asked.event
        if self.by_staff:
            return self.entry > asked.entry
        if isinstance(message, Outreach):
            is_meant = (
                self.stream_id is not None
                or self.key == key_of(asked.entry)
                or self.entry > asked.entry
            )
            return is_meant and (not message.sender or self.sender in (None, message.sender))
        if not isinstance(message, Message) or self.sender not in (None, message.sender):
            return False
        # The platform's own clock tells a /stop that was delivered late.
        in_order = self.entry > asked.entry and self.sent_at >= message.sent_at
        return self.stream_id is not None or self.key == key_of(asked.entry) or in_order


def head_key(conversation: str) -> Key:
    return conversation, "head"


def event_key(event: Event) -> str:
    """Names the event's item, its execution, and its turn in the logs."""
    return _digest(f"{event.address.conversation}\n{event.id}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def key_of(entry: str) -> str:
    return entry.partition("-")[2]


def arrival_of(entry: str) -> float:
    return int(entry.partition("-")[0]) / 1e6


def waiting_entries(head: Item) -> list[str]:
    return sorted(head.get("inbox", ()))


def backlog_of(head: Item) -> int:
    """Roughly how many more are waiting. A repeated write can miscount, but never down to 0."""
    return max(1, int(head["backlog"])) if "backlog" in head else 0


def stops_in(head: Item) -> set[Stop]:
    return {Stop(*json.loads(stop)) for stop in head.get("stops", ())}


class Inbox:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._last_arrival = 0

    async def accept(self, event: Event) -> str | None:
        """Store an event, if need be again. Returns its entry, or None if it was answered."""
        if entry := await self.hold(event):
            await self._enlist(event.address.conversation, entry)
            if _is_from_person(event):
                silence = Stop(None, entry=entry, by_staff=True)
                await self.add_stop(event.address.conversation, silence)
        return entry

    async def hold(self, event: Event, delay: float = 0.0) -> str | None:
        """Store an event that arrives after `delay`. It takes no turn until it is released."""
        item = await self._mark(event, delay, body=pack(EVENT.write(within_limits(event))))
        return None if item.get("answered") else str(item["entry"])

    async def release(self, conversation: str, key: str, *, early: bool = False) -> str | None:
        """Returns its entry, unless it has been answered or erased.

        One that is `early` arrives now, or whatever comes before it is due would overtake it.
        """
        item = await self._table.get(_item_key(conversation, key))
        if not item or item.get("answered"):
            return None
        entry = min(item["entry"], self._new_entry(key)) if early else item["entry"]
        await self._enlist(conversation, entry)
        return str(entry)

    async def withdraw(self, event: Event) -> bool:
        """Make sure that it never takes a turn. False if its turn has already begun."""
        item = await self._mark(event)
        if item.get("answered"):
            return False
        try:
            await self._table.update(
                head_key(event.address.conversation),
                MESSAGE_LIFETIME,
                actions="DELETE inbox :entries",
                condition="attribute_not_exists(turn) OR NOT contains(turn, :entry)",
                entries={item["entry"]},
                entry=item["entry"],
            )
        except ConditionFailed:
            return False
        withdrawn = self.answered_items([Waiting(item["entry"], event)], keep_text=False)
        await self._table.put(withdrawn[0])
        return True

    async def request_stop(self, request: Message | StopPress) -> None:
        if isinstance(request, StopPress):
            stop = Stop(request.sender, request.stream_id)
        else:  # The mark keeps its first arrival, so a redelivery cannot reach a later reply.
            entry = (await self._mark(request))["entry"]
            stop = Stop(request.sender, entry=entry, sent_at=request.sent_at)
        await self.add_stop(request.conversation, stop)

    async def add_stop(self, conversation: str, stop: Stop) -> None:
        stored = [stop.sender, stop.stream_id, stop.key, stop.entry, stop.sent_at, stop.by_staff]
        with suppress(ConditionFailed):  # Nothing is running.
            await self._table.update(
                head_key(conversation),
                MESSAGE_LIFETIME,
                actions="ADD stops :stops",
                condition="attribute_exists(inbox)"
                " AND (attribute_not_exists(stops) OR size(stops) < :most)",
                stops={json.dumps(stored)},
                most=_MAX_STOPS,
            )

    async def add_report(self, report: SendReport) -> None:
        key = _report_key(report.conversation, report.tag)
        await self._table.put(self._table.item(key, _REPORT_LIFETIME, sent_as=report.message_id))

    async def find_report(self, conversation: str, tag: str) -> str | None:
        item = await self._table.get(_report_key(conversation, tag), only="sent_as")
        return item.get("sent_as")

    async def expect_echo(self, conversation: str, text: str) -> None:
        await self.add_report(SendReport(conversation, _echo_tag(text), "ours"))

    async def is_own_echo(self, conversation: str, text: str) -> bool:
        return await self.find_report(conversation, _echo_tag(text)) is not None

    async def load(
        self, conversation: str, entries: Sequence[str], *, answered_too: bool = False
    ) -> list[Waiting]:
        """The events behind these entries that are still to be answered."""
        items = await self._items(conversation, entries)
        return [
            Waiting(entry, _event(item))
            for entry, item in zip(entries, items, strict=True)
            if "body" in item and (answered_too or not item.get("answered"))
        ]

    def answered_items(self, waiting: Iterable[Waiting], *, keep_text: bool) -> list[Item]:
        """Dedupe marks. Only a failed turn keeps its text, so that it can be retried."""
        return [
            self._item(each.event, entry=each.entry, answered=True)
            | ({"body": pack(EVENT.write(each.event))} if keep_text else {})
            for each in waiting
        ]

    async def mark_answered(self, conversation: str, entries: Sequence[str]) -> None:
        """Without reading the events, which keep their text."""
        items = await self._items(conversation, entries)
        await self._table.put_all(item | {"answered": True} for item in items if item)

    async def _items(self, conversation: str, entries: Sequence[str]) -> list[Item]:
        keys = [_item_key(conversation, key_of(entry)) for entry in entries]
        return await asyncio.gather(*map(self._table.get, keys))

    async def _enlist(self, conversation: str, entry: str) -> None:
        is_web = conversation.startswith("web:")
        most = min(_MAX_ON_A_PAGE, MAX_WAITING) if is_web else MAX_WAITING
        try:
            await self._table.update(
                head_key(conversation),
                MESSAGE_LIFETIME,
                actions="ADD inbox :entries",
                condition="contains(inbox, :entry) OR (attribute_not_exists(backlog)"
                " AND (attribute_not_exists(inbox) OR size(inbox) < :most))",
                read_back=False,
                entries={entry},
                entry=entry,
                most=most if is_web else MAX_LISTED,
            )
        except ConditionFailed as failed:
            listed = waiting_entries(failed.item)
            if len(listed) + backlog_of(failed.item) >= most:
                raise InboxFull(min(listed, default=entry), most) from None
            await self._add_to_backlog(conversation, entry)

    async def _add_to_backlog(self, conversation: str, entry: str) -> None:
        """The count comes second, so a holder that sees it also finds the item."""
        table, head = self._table, head_key(conversation)
        item, new = table.item((conversation, BACKLOG + entry), 2 * MESSAGE_LIFETIME), 1
        try:
            await table.put(item, "attribute_not_exists(pk)")
        except ConditionFailed:  # A redelivery, or a timer that has woken again.
            new = 0
        count = "ADD backlog :new, backlog_version :one"
        await table.update(head, MESSAGE_LIFETIME, {}, count, read_back=False, new=new, one=1)

    async def _mark(self, event: Event, delay: float = 0.0, **attributes: object) -> Item:
        """The event's item: this one, or the one that an earlier delivery stored."""
        now = self._table.clock()
        item = self._item(event, entry=self._new_entry(event_key(event), delay), **attributes)
        item["expires"] += math.ceil(delay)
        try:
            await self._table.put(item, "attribute_not_exists(pk) OR expires <= :now", now=int(now))
        except ConditionFailed as failed:
            return failed.item
        return item

    def _new_entry(self, key: str, delay: float = 0.0) -> str:
        self._last_arrival = max(round(self._table.clock() * 1e6), self._last_arrival + 1)
        return f"{self._last_arrival + round(delay * 1e6):017d}-{key}"

    def _item(self, event: Event, **attributes: object) -> Item:
        key = _item_key(event.address.conversation, event_key(event))
        return self._table.item(key, MESSAGE_LIFETIME, **attributes)


def _item_key(conversation: str, key: str) -> Key:
    return conversation, MESSAGES + key


def _report_key(conversation: str, tag: str) -> Key:
    return conversation, f"report#{tag}"


def _is_from_person(event: Event) -> bool:
    if isinstance(event, Handover):
        return event.seconds != 0
    return isinstance(event, Outreach) and event.as_staff


def _echo_tag(text: str) -> str:
    """By its letters alone, since a platform may trim or rewrite the rest."""
    return "echo." + _digest("".join(filter(str.isalnum, text)))


def _event(item: Item) -> Event:
    if item["v"] == 1:
        from driplet.store import format_1  # It loads the Markdown code; the webhook must not.

        return format_1.event(unpack(item["body"]))
    event: Event = EVENT.read(unpack(item["body"]))
    return event
