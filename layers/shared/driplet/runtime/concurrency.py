"""How many replies may run at once.

All functions share the account's concurrency, and a webhook that finds none is refused. AWS lets
no small account reserve any, so replies count themselves and stop short of the limit.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from driplet.store.table import Table

logger = logging.getLogger(__name__)

_NEW_ACCOUNTS_LIMIT = 10
# Lambda's API takes only 15 calls a second, so instances share its answer through the table.
_KEY = ("account", "concurrency")
_STORED_SECONDS = 3600
# Longer than the time between warm-up calls, which renew it.
_REMEMBERED_SECONDS = 600
_GUESSED_SECONDS = 5


def replies_at_once(limit: int) -> int:
    """The rest is for webhooks, and for workers that start only to find that they must wait."""
    spare = min(limit // 2, max(5, limit // 5))
    return max(1, limit - spare)


class AccountLimit:
    """The concurrency that no function has reserved. AWS raises it unasked, so it is read anew."""

    def __init__(self, table: Table, lambda_client: Callable[[], Any]) -> None:
        self._table = table
        self._lambda_client = lambda_client
        self._limit, self._good_until = _NEW_ACCOUNTS_LIMIT, -math.inf

    async def get(self) -> int:
        if self._table.clock() > self._good_until:
            if item := await self._table.get(_KEY):
                self._remember(int(item["unreserved"]), _REMEMBERED_SECONDS)
            else:
                await self.renew()
        return self._limit

    async def renew(self) -> None:
        try:
            answer = await asyncio.to_thread(self._lambda_client().get_account_settings)
        except (BotoCoreError, ClientError) as error:
            logger.warning("Taking the account's concurrency to be %d: %s", self._limit, error)
            self._remember(self._limit, _GUESSED_SECONDS)
            return
        limit = answer["AccountLimit"]["UnreservedConcurrentExecutions"]
        self._remember(limit, _REMEMBERED_SECONDS)
        await self._table.put(self._table.item(_KEY, _STORED_SECONDS, unreserved=limit))

    def _remember(self, limit: int, seconds: float) -> None:
        self._limit, self._good_until = limit, self._table.clock() + seconds
