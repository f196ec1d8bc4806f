"""Keeps a chat's call ledger where every worker sees it."""

from driplet.delivery.ledger import Ledger, Stamp
from driplet.store.table import DAY, ConditionFailed, Item, Table, millis, pack, seconds, unpack


class TableLedgerStore:
    def __init__(self, table: Table, chat: str) -> None:
        self._table = table
        self._key = (chat, "ledger")

    async def load(self) -> Ledger:
        return _ledger(await self._table.get(self._key))

    async def swap(self, ledger: Ledger) -> Ledger | None:
        now = self._table.clock()
        item = self._table.item(
            self._key,
            DAY + max(0.0, ledger.paused_until - now),
            revision=ledger.revision,
            paused_until=millis(ledger.paused_until),
            body=pack(
                {
                    "stamps": [[millis(at), call, added] for at, call, added in ledger.stamps],
                    "holds": [[stream, millis(until)] for stream, until in ledger.holds.items()],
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


def _ledger(item: Item) -> Ledger:
    if not item:
        return Ledger()
    body = unpack(item["body"])
    return Ledger(
        tuple(Stamp(seconds(at), call, added) for at, call, added in body["stamps"]),
        {stream: seconds(until) for stream, until in body["holds"]},
        seconds(item["paused_until"]),
        int(item["revision"]),
    )
