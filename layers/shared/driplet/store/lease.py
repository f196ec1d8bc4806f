"""The right to answer a conversation, and the journal of its current turn.

Both live in the head item, so one conditional write fences each change with no transaction.
"""

import asyncio
import json
import secrets
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from driplet.delivery.budget import StoreUnavailable
from driplet.store.inbox import (
    BACKLOG,
    MAX_LISTED,
    MESSAGE_LIFETIME,
    Stop,
    backlog_of,
    head_key,
    stops_in,
    waiting_entries,
)
from driplet.store.table import ConditionFailed, Item, Table, in_parts, millis, seconds
from driplet.turn.store import LeaseLost

LEASE_SECONDS = 30.0
_RENEW_AFTER = 10.0
# A holder stops this long before others may take over, in case its clock is behind theirs.
_CLOCK_MARGIN = 2.0
# The table itself checks a fenced call, so it is worth trying even after the lease ran out.
_FENCED_GRACE = 120.0
# The head is rewritten often, so a longer journal moves to pages that are written once.
_MAX_TAIL_BYTES = 16_000
PAGES = "journal#"
# The head is topped up from the backlog before it lists fewer than one turn can merge.
_LEAST_LISTED = 20

_HOLDER = "holder, fence, held_until"
_TURN = "turn, journal_tail, journal_pages, journal_length"


@dataclass(frozen=True)
class Busy:
    """The lease cannot be had before `until`."""

    until: float
    entries: list[str]
    backlog: int = 0

    @property
    def has_work(self) -> bool:
        return bool(self.entries or self.backlog)

    def place_of(self, entry: str) -> int | None:
        """At most how many wait before this one, or None if it waits no longer."""
        if entry in self.entries:
            return self.entries.index(entry)
        in_backlog = self.backlog and entry > max(self.entries, default="")
        return len(self.entries) + self.backlog - 1 if in_backlog else None


async def acquire(
    table: Table, conversation: str, holder: str, *, even_if_held: bool = True
) -> Lease | Busy:
    """`holder` names an execution. It runs one task at a time, so it may replace its own lease.

    With `even_if_held`, another holder's lease is taken too, once it has run out.
    """
    now, fence = table.clock(), secrets.token_hex(8)
    has_work = "attribute_exists(inbox) OR attribute_exists(backlog)"
    is_free = "attribute_not_exists(fence) OR holder = :new_holder"
    is_free += " OR held_until <= :now" * even_if_held
    is_awake = "attribute_not_exists(wake_at) OR wake_at <= :now"
    try:
        head = await table.update(
            head_key(conversation),
            MESSAGE_LIFETIME,
            {"holder": holder, "fence": fence, "held_until": millis(now + LEASE_SECONDS)},
            "REMOVE wake_at",
            f"({has_work}) AND ({is_free}) AND ({is_awake})",
            now=millis(now),
        )
    except ConditionFailed as failed:
        until = max(failed.item.get("held_until", 0), failed.item.get("wake_at", 0))
        return Busy(seconds(until), waiting_entries(failed.item), backlog_of(failed.item))
    return Lease(table, conversation, head)


class Lease:
    """Every write is refused with `LeaseLost` once another worker has taken over."""

    def __init__(self, table: Table, conversation: str, head: Item) -> None:
        self.conversation = conversation
        self.entries = waiting_entries(head)
        # The entries of a turn that has begun and not ended.
        self.turn: list[str] = list(head.get("turn", ()))
        self.stops: set[Stop] = stops_in(head)
        self._table = table
        self._key = head_key(conversation)
        self._fence: str = head["fence"]
        self._held_until = seconds(head["held_until"])
        self._tail = zlib.decompress(bytes(head["journal_tail"])) if self.turn else b""
        self.pages: list[str] = list(head.get("journal_pages", ()))
        self._length = int(head.get("journal_length", 0))

    @property
    def is_surely_held(self) -> bool:
        return self._table.clock() < self._held_until - _CLOCK_MARGIN

    async def confirm(self) -> None:
        """A lease that has run out, in an outage or a freeze, may not have been taken yet."""
        if not self.is_surely_held:
            await self._write({})

    async def insist[T](self, operation: Callable[[], Awaitable[T]]) -> T:
        """Outlast an outage, for as long as this worker holds the lease."""

        async def while_held() -> T:
            await self.confirm()
            return await operation()

        return await _outlast_outage(while_held)

    async def check(self) -> None:
        """Keep the lease, and pick up stop requests."""
        due = self._table.clock() >= self._held_until - LEASE_SECONDS + _RENEW_AFTER
        self.stops = stops_in(await (self._write({}) if due else self._read()))

    async def reload_inbox(self) -> list[str]:
        self.entries = waiting_entries(await self._read())
        return self.entries

    async def read_journal(self) -> list[Any]:
        reads = (partial(self._table.get, (self.conversation, page)) for page in self.pages)
        pages = await asyncio.gather(*map(self.insist, reads))
        lines = b"".join(zlib.decompress(bytes(page["body"])) for page in pages) + self._tail
        return [json.loads(line) for line in lines.splitlines()]

    async def write_journal(self, turn: Sequence[str], records: Sequence[Any]) -> None:
        """Add JSON records to the journal of `turn`. The first write begins that turn."""
        lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
        tail, pages = self._tail + "".join(lines).encode(), self.pages
        if len(packed := zlib.compress(tail)) > _MAX_TAIL_BYTES:
            pages, tail, packed = pages + await self._write_pages(tail), b"", zlib.compress(b"")
        length = self._length + len(records)
        await self._write(
            {
                "turn": list(turn),
                "journal_tail": packed,
                "journal_pages": pages,
                "journal_length": length,
            },
            # A write that timed out may still land later, after a newer one or the turn's end.
            condition="contains(inbox, :first) AND"
            " (attribute_not_exists(journal_length) OR journal_length <= :new_journal_length)",
            first=turn[0],
        )
        self.turn, self._tail, self.pages, self._length = list(turn), tail, pages, length

    async def end_turn(self, entries: Sequence[str]) -> None:
        head = await self._write({}, f"DELETE inbox :done REMOVE {_TURN}", done=set(entries))
        pages = [{"pk": self.conversation, "sk": page} for page in self.pages]
        self.turn, self._tail, self.pages, self._length = [], b"", [], 0
        with suppress(StoreUnavailable):  # They expire anyway.
            await self._table.delete_all(pages)
        await self._top_up(head)

    async def release_if_idle(self) -> bool:
        """Let go only if the inbox is still empty. If it is not, `entries` has the news."""
        is_idle = "attribute_not_exists(inbox) AND attribute_not_exists(backlog)"
        try:
            await self._write({}, f"REMOVE {_HOLDER}, stops", is_idle)
        except ConditionFailed as failed:
            await self._top_up(failed.item)
            return False
        return True

    async def release(self, wake_at: float = 0.0) -> None:
        """Let go with work left. Nobody can take the lease before `wake_at`."""
        await self._write({"wake_at": millis(wake_at)}, f"REMOVE {_HOLDER}")

    async def _top_up(self, head: Item) -> None:
        """Set `entries`, with the backlog's oldest if there is room.

        Their items go last. After a crash an entry may be listed again, and is found answered.
        """
        self.entries = waiting_entries(head)
        if "backlog" not in head or len(self.entries) >= _LEAST_LISTED:
            return
        room, seen = MAX_LISTED - len(self.entries), head["backlog_version"]
        items = await self._insist_fenced(partial(self._oldest_in_backlog, room))
        entries = {item["sk"].removeprefix(BACKLOG) for item in items}
        listing, moved = ("ADD inbox :moved", Item(moved=entries)) if entries else ("", {})
        if len(items) < room:  # That is all, unless another has just come.
            with suppress(ConditionFailed):
                ending = f"{listing} REMOVE backlog, backlog_version"
                head = await self._write({}, ending, "backlog_version = :seen", seen=seen, **moved)
        if "backlog" in head and moved:
            head = await self._write({}, f"{listing}, backlog :fewer", fewer=-len(items), **moved)
        self.entries = waiting_entries(head)
        await self._insist_fenced(partial(self._table.delete_all, items))

    async def _oldest_in_backlog(self, most: int) -> list[Item]:
        items = self._table.query(self.conversation, BACKLOG, f"{BACKLOG}~", page_size=most)
        return [item for _ in range(most) if (item := await anext(items, None))]

    async def _insist_fenced[T](self, operation: Callable[[], Awaitable[T]]) -> T:
        async def within_grace() -> T:
            if self._table.clock() >= self._held_until + _FENCED_GRACE:
                raise LeaseLost("the lease ran out")
            return await operation()

        return await _outlast_outage(within_grace)

    async def _write_pages(self, lines: bytes) -> list[str]:
        """Nobody reads a page until a fenced write names it."""
        items = [
            self._table.item(
                (self.conversation, PAGES + secrets.token_hex(8)),
                MESSAGE_LIFETIME,
                body=zlib.compress(part),
            )
            for part in in_parts(lines)
        ]
        await self._insist_fenced(lambda: self._table.put_all(items))
        return [item["sk"] for item in items]

    async def _read(self) -> Item:
        head = await self._insist_fenced(lambda: self._table.get(self._key))
        self._require_fence(head)
        return head

    async def _write(
        self, assign: Mapping[str, Any], actions: str = "", condition: str = "", **values: Any
    ) -> Item:
        """Also renews the lease, unless it gives it up."""
        fenced = " AND ".join(filter(None, ("fence = :fence", condition)))

        async def write() -> Item:
            until = millis(self._table.clock() + LEASE_SECONDS)
            changes = assign if _HOLDER in actions else {**assign, "held_until": until}
            return await self._table.update(
                self._key, MESSAGE_LIFETIME, changes, actions, fenced, fence=self._fence, **values
            )

        try:
            head = await self._insist_fenced(write)
        except ConditionFailed as failed:
            self._require_fence(failed.item)
            raise
        self._held_until, self.stops = seconds(head.get("held_until", 0)), stops_in(head)
        return head

    def _require_fence(self, head: Item) -> None:
        if head.get("fence") != self._fence:
            self._held_until = 0.0
            raise LeaseLost("another worker took the lease") from None


async def _outlast_outage[T](operation: Callable[[], Awaitable[T]]) -> T:
    delay = 0.05
    while True:
        try:
            return await operation()
        except StoreUnavailable:
            await asyncio.sleep(delay)
            delay = min(2 * delay, 1.0)
