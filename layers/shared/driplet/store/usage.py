"""Counts turns, for the daily caps."""

import hashlib
from contextlib import suppress

from driplet.store.table import DAY, ConditionFailed, Table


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

    async def claim_notice(self, who: str, turn: str) -> bool:
        """True for just one turn a day: the one that tells this user about the cap."""
        with suppress(ConditionFailed):
            unclaimed = "attribute_not_exists(noticed) OR noticed = :new_noticed"
            await self._table.update(self._key(who), 2 * DAY, {"noticed": turn}, "", unclaimed)
            return True
        return False

    def _key(self, who: str) -> tuple[str, str]:
        # Hashed, so that no id is left behind when a conversation is forgotten.
        return f"usage#{hashlib.sha256(who.encode()).hexdigest()[:32]}", str(
            int(self._table.clock() // DAY)
        )
