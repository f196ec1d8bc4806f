"""Counts the replies that are running, so that they leave the webhook room in Lambda's limit.

A slot is a member of a set, and names the time at which it lapses. So a dead process loses its own.
"""

import asyncio
import math
import random
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self

from driplet.delivery.budget import StoreUnavailable
from driplet.store.table import DAY, ConditionFailed, Item, Key, Table

SLOT_SECONDS = 45
_RENEW_AFTER = 30
# Slots are spread over items, so that each is under the kilobyte of one write unit, and not hot.
_SLOTS_PER_ITEM = 25
_ITEMS_TRIED = 2


class Slot:
    """`async with` starts to take one, beside the block's first calls, and gives it back after."""

    def __init__(self, table: Table, total: Callable[[], Awaitable[int]]) -> None:
        self._table = table
        self._total = total
        self._key: Key = ("", "")
        # Its own members, and lapsed ones that it has seen.
        self._to_remove: set[str] = set()

    async def __aenter__(self) -> Self:
        self._taking = asyncio.create_task(self._take())
        self._keeping = asyncio.create_task(self._keep())
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        self._keeping.cancel()
        if kind is asyncio.CancelledError:
            self._taking.cancel()
        elif await self.is_granted():
            with suppress(StoreUnavailable):
                await self._remove(self._to_remove)

    async def is_granted(self) -> bool:
        return await self._taking

    async def _take(self) -> bool:
        try:
            total = await self._total()
            items = math.ceil(total / _SLOTS_PER_ITEM)
            for number in random.sample(range(items), min(items, _ITEMS_TRIED)):
                self._key = (f"slots#{number}", "slots")
                if await self._take_from(len(range(number, total, items))):
                    return True
        except StoreUnavailable:
            return True  # Better a reply too many than none.
        return False

    async def _take_from(self, most: int) -> bool:
        while True:
            try:
                await self._add("attribute_not_exists(slots) OR size(slots) < :most", most=most)
                return True
            except ConditionFailed as full:
                self._to_remove.clear()
                if not (lapsed := self._lapsed_in(full.item)):
                    return False
            await self._remove(lapsed)

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_AFTER)
            earlier = set(self._to_remove)
            with suppress(StoreUnavailable):
                await self._add()
                await self._remove(earlier)

    async def _add(self, condition: str = "", **values: Any) -> None:
        member = f"{int(self._table.clock()) + SLOT_SECONDS}-{secrets.token_hex(4)}"
        self._to_remove.add(member)  # First, as a write that times out may still have landed.
        item = await self._table.update(
            self._key, DAY, {}, "ADD slots :own", condition, own={member}, **values
        )
        self._to_remove |= self._lapsed_in(item)

    async def _remove(self, members: set[str]) -> None:
        if members:
            await self._table.update(
                self._key, DAY, {}, "DELETE slots :gone", read_back=False, gone=members
            )
            self._to_remove -= members

    def _lapsed_in(self, item: Item) -> set[str]:
        now = self._table.clock()
        return {slot for slot in item.get("slots", ()) if int(slot.partition("-")[0]) <= now}
