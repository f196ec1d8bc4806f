"""What the bot's owner works with: failure records, and erasing a conversation."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from driplet.store.files import FileBucket
from driplet.store.inbox import MESSAGE_LIFETIME, head_key
from driplet.store.table import Item, Table, millis, seconds

_FAILURES = "failures"
# For a running turn to notice that its lease is gone, and for its last write to land.
_STOPPING_SECONDS = 3.0


@dataclass(frozen=True)
class FailedTurn:
    conversation: str
    turn: str
    entries: Sequence[str]
    reason: str
    at: float


class Archive:
    def __init__(self, table: Table, files: Callable[[], FileBucket]) -> None:
        self._table = table
        self._files = files

    def failure_item(self, failure: FailedTurn) -> Item:
        return self._table.item(
            (_FAILURES, f"{millis(failure.at):014d}#{failure.turn}"),
            MESSAGE_LIFETIME,
            conversation=failure.conversation,
            entries=list(failure.entries),
            reason=failure.reason[:500].encode(errors="replace").decode(),
        )

    async def failures(self) -> AsyncIterator[FailedTurn]:
        """Oldest first."""
        async for item in self._table.query(_FAILURES):
            at, _, turn = item["sk"].partition("#")
            yield FailedTurn(
                item["conversation"], turn, item["entries"], item["reason"], seconds(at)
            )

    async def dismiss(self, failure: FailedTurn) -> None:
        await self._table.delete_all([self.failure_item(failure)])

    async def forget(self, conversation: str) -> int:
        """Erase everything about a conversation. Returns the number of items and files."""
        from driplet.store.transcripts import inherited_items  # The webhook never loads it.

        head = await self._table.get(head_key(conversation))
        if is_busy := "inbox" in head:
            await self._table.delete_all([head])
            await asyncio.sleep(_STOPPING_SECONDS)
        records = self._table.query(_FAILURES, expired_too=True)
        items = [item async for item in records if item["conversation"] == conversation]
        items += [item async for item in self._table.query(conversation, expired_too=True)]
        items += await inherited_items(self._table, conversation)
        await self._table.delete_all(items)
        return len(items) + is_busy + await self._files().erase(conversation)
