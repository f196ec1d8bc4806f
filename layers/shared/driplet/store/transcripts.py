"""Each conversation's transcript: an item for each turn, under a key that the turn fixes."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from driplet.delivery.progress import Sent
from driplet.store import format_1
from driplet.store.table import DAY, Item, Table, in_parts, pack, unpack
from driplet.store.turn_shapes import EXCHANGE
from driplet.turn.transcript import Exchange

PREFIX = "history#"
# A report comes within hours, so its message is among the newest.
_MOST_EXCHANGES_SEARCHED = 200


def predecessor(conversation: str) -> str | None:
    """Up to 0.1.0, a Discord channel was one conversation. Each asker's own goes on from it."""
    found = re.fullmatch(r"(discord:\d+):\d+", conversation)
    return found[1] if found else None


async def inherited_items(table: Table, conversation: str) -> list[Item]:
    """The part of its transcript that is stored with its predecessor."""
    if not (earlier := predecessor(conversation)):
        return []
    return [
        item
        for prefix in (PREFIX, format_1.LOG)
        async for item in table.query(earlier, prefix, f"{prefix}~", expired_too=True)
    ]


class Transcripts:
    def __init__(self, table: Table, retention_days: float) -> None:
        self._table = table
        self.lifetime = retention_days * DAY

    def items(self, conversation: str, exchange: Exchange) -> list[Item]:
        parts = in_parts(pack(EXCHANGE.write(exchange)))
        return [
            self._table.item(
                (conversation, f"{PREFIX}{exchange.key}#part{number:02d}"),
                self.lifetime,
                parts=len(parts),
                body=part,
            )
            for number, part in enumerate(parts)
        ]

    async def newest_first(
        self, conversation: str, since: str = "", before: str = "~"
    ) -> AsyncGenerator[Exchange]:
        """From the exchange whose key is `since`, up to but without that of `before`."""
        names = filter(None, (conversation, predecessor(conversation)))
        parts = [self._newest_first(name, since, before) for name in names]
        # Both are begun at once, so that the second adds no round trip.
        newest = await asyncio.gather(*(anext(part, None) for part in parts))
        heads = {part: first for part, first in zip(parts, newest, strict=True) if first}
        while heads:
            part = max(heads, key=lambda each: heads[each].key)
            yield heads.pop(part)
            if following := await anext(part, None):
                heads[part] = following

    async def _newest_first(
        self, conversation: str, since: str, before: str
    ) -> AsyncGenerator[Exchange]:
        items = self._table.query(conversation, PREFIX + since, PREFIX + before, newest_first=True)
        group: list[Item] = []
        async for item in items:
            if group and _turn_of(item) != _turn_of(group[0]):
                if exchange := _exchange(group):
                    yield exchange
                group = []
            group.insert(0, item)
        if exchange := _exchange(group):
            yield exchange

    async def whole(self, conversation: str) -> list[Exchange]:
        """Oldest first."""
        logged = await format_1.logged_exchanges(
            self._table, predecessor(conversation) or conversation
        )
        by_turn = {each.turn: each for each in logged}
        by_turn |= {each.turn: each async for each in self.newest_first(conversation)}
        return sorted(by_turn.values(), key=lambda exchange: exchange.key)

    async def find_sent(self, conversation: str, message_id: str) -> tuple[Sent, int] | None:
        left = _MOST_EXCHANGES_SEARCHED
        async with aclosing(self.newest_first(conversation)) as exchanges:
            async for exchange in exchanges:
                for sent in exchange.sent:
                    if sent.message_id == message_id:
                        return sent, exchange.resends
                if not (left := left - 1):
                    break
        return await format_1.logged_message(self._table, conversation, message_id)


def _turn_of(item: Item) -> str:
    return str(item["sk"]).rpartition("#")[0]


def _exchange(items: Sequence[Item]) -> Exchange | None:
    """None while some of its parts are still to be written, or after they have expired."""
    if not (parts := [item for item in items if item["v"] > 1]):
        return format_1.exchange(items) if items else None
    if len(parts) < (count := int(parts[0]["parts"])) or not parts[0]["sk"].endswith("00"):
        return None
    exchange: Exchange = EXCHANGE.read(unpack(b"".join(bytes(p["body"]) for p in parts[:count])))
    return exchange
