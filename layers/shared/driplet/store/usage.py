"""Counts turns, for the daily caps."""

import asyncio
import hashlib
import random
from contextlib import suppress

from driplet.store.table import DAY, ConditionFailed, Table

# DynamoDB gives one item 1,000 writes a second. A small cap is soon used up, and needs no more.
_SHARDS, _LEAST_SHARE = [f"all{n or ''}" for n in range(8)], 100


class TurnCounts:
    """Turns per UTC day, for one user or for everyone."""

    def __init__(self, table: Table) -> None:
        self._table = table

    async def add(self, who: str, cap: int) -> int | None:
        """Count a turn and return the new count, unless that would pass the cap."""
        if cap > 0:
            with suppress(ConditionFailed):
                below = "attribute_not_exists(turns) OR turns < :cap"
                item = await self._table.update(
                    self._key(who), 2 * DAY, {}, "ADD turns :one", below, one=1, cap=cap
                )
                return int(item["turns"])
        return None

    async def add_to_total(self, cap: int, reserved: int = 0) -> bool:
        """Count a turn for everyone, unless that would leave fewer than `reserved` of the cap.

        The count is spread over several items, each with its share of the cap.
        """
        shards = min(max(1, cap // _LEAST_SHARE), len(_SHARDS))
        # A cap that was lowered today has left counts in the items that it no longer uses.
        allowed = cap - reserved - sum((await self._counts(_SHARDS[shards:])).values())
        shares = {who: (allowed + n) // shards for n, who in enumerate(_SHARDS[:shards])}
        with_room = list(shares)
        while with_room:
            if await self.add(who := random.choice(with_room), shares[who]):
                return True
            counts = await self._counts(list(shares))
            if sum(counts.values()) >= allowed:
                break
            with_room = [who for who in shares if counts[who] < shares[who]]
        return False

    async def claim_notice(self, who: str, turn: str) -> bool:
        """True for just one turn a day: the one that tells this user about the cap."""
        with suppress(ConditionFailed):
            unclaimed = "attribute_not_exists(noticed) OR noticed = :new_noticed"
            await self._table.update(self._key(who), 2 * DAY, {"noticed": turn}, "", unclaimed)
            return True
        return False

    async def _counts(self, names: list[str]) -> dict[str, int]:
        items = await asyncio.gather(*(self._table.get(self._key(who)) for who in names))
        return {who: int(item.get("turns", 0)) for who, item in zip(names, items, strict=True)}

    def _key(self, who: str) -> tuple[str, str]:
        # Hashed, so that no id is left behind when a conversation is forgotten.
        return f"usage#{hashlib.sha256(who.encode()).hexdigest()[:32]}", str(
            int(self._table.clock() // DAY)
        )
