"""Keeps a chat's call ledger, and its bot's lanes, where every worker sees them."""

from collections.abc import Mapping
from contextlib import suppress

from driplet.delivery.lanes import Shard
from driplet.delivery.ledger import LaneHold, Ledger, Stamp
from driplet.store.table import (
    DAY,
    ConditionFailed,
    Item,
    Key,
    Table,
    millis,
    pack,
    seconds,
    unpack,
)


class TableLedgerStore:
    def __init__(self, table: Table, chat: str, account: str = "", waiting: int = 0) -> None:
        self.waiting = waiting
        self.lanes = TableLaneStore(table, f"{chat.partition(':')[0]}:{account}")
        self._table = table
        self._key = (chat, "ledger")

    async def load(self) -> Ledger:
        return _ledger(await self._table.get(self._key))

    async def swap(self, ledger: Ledger) -> Ledger | None:
        now = self._table.clock()
        item = self._table.item(
            self._key,
            DAY + max(0.0, ledger.last_pause_ends - now),
            revision=ledger.revision,
            paused_until=millis(ledger.paused_until),
            body=pack(
                {
                    "stamps": [[millis(at), call, added] for at, call, added in ledger.stamps],
                    "holds": [[stream, millis(until)] for stream, until in ledger.holds.items()],
                    "bookings": [[stream, millis(at)] for stream, at in ledger.bookings.items()],
                    "pauses": [[call, millis(until)] for call, until in ledger.pauses.items()],
                    "lanes": list(ledger.lanes.items()),
                }
            ),
        )
        try:
            await self._table.put(
                item,
                "attribute_not_exists(pk) OR expires <= :now OR revision = :previous",
                now=int(now),
                previous=ledger.revision - 1,
            )
        except ConditionFailed as failed:
            return _ledger(failed.item)
        return None


class TableLaneStore:
    """An item for each shard, with an attribute for each lane."""

    # Each has a partition key of its own, and DynamoDB gives a partition 1,000 writes a second.
    most_shards = 8

    def __init__(self, table: Table, bot: str) -> None:
        self._table = table
        self._bot = bot

    async def load(self, shard: int) -> Shard:
        return _lanes(await self._table.get(self._key(shard)))

    async def claim(self, shard: int, until: Shard, now: float) -> tuple[bool, Shard]:
        free = " AND ".join(f"(attribute_not_exists({lane}) OR {lane} <= :now)" for lane in until)
        times = {lane: millis(time) for lane, time in until.items()}
        try:
            item = await self._table.update(self._key(shard), DAY, times, "", free, now=millis(now))
        except ConditionFailed as failed:
            return False, _lanes(failed.item)
        return True, _lanes(item)

    async def extend(self, shard: int, seconds: Mapping[str, float]) -> Shard:
        additions = "ADD " + ", ".join(f"{lane} :{lane}" for lane in seconds)
        amounts: Item = {lane: millis(more) for lane, more in seconds.items()}
        return _lanes(await self._table.update(self._key(shard), DAY, {}, additions, **amounts))

    async def amend(self, shard: int, lane: str, old: float, new: float) -> bool:
        with suppress(ConditionFailed):
            await self._table.update(
                self._key(shard), DAY, {lane: millis(new)}, "", f"{lane} = :old", old=millis(old)
            )
            return True
        return False

    def _key(self, shard: int) -> Key:
        return f"lanes#{self._bot}#{shard}", "lanes"


def _lanes(item: Item) -> Shard:
    return {name: seconds(time) for name, time in item.items() if "_" in name}


def _ledger(item: Item) -> Ledger:
    if not item:
        return Ledger()
    body = unpack(item["body"])
    return Ledger(
        tuple(Stamp(seconds(at), call, added) for at, call, added in body["stamps"]),
        {stream: seconds(until) for stream, until in body["holds"]},
        seconds(item["paused_until"]),
        int(item["revision"]),
        {stream: seconds(at) for stream, at in body.get("bookings", ())},
        {call: seconds(until) for call, until in body.get("pauses", ())},
        {stream: tuple(map(LaneHold._make, held)) for stream, held in body.get("lanes", ())},
    )
