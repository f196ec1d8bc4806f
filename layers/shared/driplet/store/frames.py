"""A web reply's frames, in numbered batches, so that any instance can follow it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from driplet.channels.web import Frame
from driplet.store.table import DAY, Item, Table, in_parts, millis, pack, seconds, unpack

PREFIX = "frames#"


@dataclass(frozen=True)
class Batch:
    number: int
    written_at: float
    frames: list[Frame]
    # False while its parts are being written, and for good if its writer died then.
    whole: bool


@dataclass(frozen=True)
class Latest:
    number: int
    written_at: float
    # The message's entry, if its writer has left it for another to answer.
    left_entry: str


class FrameLog:
    def __init__(self, table: Table, conversation: str, reply: str) -> None:
        self._table = table
        self._conversation = conversation
        self._prefix = f"{PREFIX}{reply}#"
        self._writer = secrets.token_hex(4)

    async def write(self, number: int, frames: Sequence[Frame], left_entry: str = "") -> None:
        """Raises `ConditionFailed` if another writer has taken this number."""
        parts = in_parts(pack(frames))
        for position, part in enumerate(parts):
            item = self._table.item(
                (self._conversation, self._name(number, position)),
                DAY,
                written_at=millis(self._table.clock()),
                parts=len(parts),
                writer=self._writer,
                body=part,
                **({"left_entry": left_entry} if left_entry else {}),
            )
            # DynamoDB may keep an expired item for days.
            free = "attribute_not_exists(pk) OR writer = :me OR expires <= :now"
            await self._table.put(item, free, me=self._writer, now=int(self._table.clock()))

    async def erase_beginning(self) -> None:
        await self._table.delete_all([{"pk": self._conversation, "sk": self._name(0, 0)}])

    async def latest(self) -> Latest | None:
        first, last = self._prefix, f"{self._prefix}~"
        newest = self._table.query(self._conversation, first, last, newest_first=True, page_size=1)
        async for item in newest:
            return Latest(_number_of(item), seconds(item["written_at"]), item.get("left_entry", ""))
        return None

    async def read(self, first: int = 0) -> list[Batch]:
        """The batches from number `first` on."""
        start, end = f"{self._prefix}{first:07d}", f"{self._prefix}~"
        by_number: dict[int, list[Item]] = {}
        async for item in self._table.query(self._conversation, start, end, page_size=1000):
            by_number.setdefault(_number_of(item), []).append(item)
        batches = []
        for number, parts in by_number.items():
            whole = len(parts) == parts[0]["parts"]
            frames = unpack(b"".join(bytes(part["body"]) for part in parts)) if whole else []
            batches.append(Batch(number, seconds(parts[0]["written_at"]), frames, whole))
        return batches

    def _name(self, number: int, position: int) -> str:
        return f"{self._prefix}{number:07d}#{position:02d}"


def _number_of(item: Item) -> int:
    return int(item["sk"].split("#")[2])
