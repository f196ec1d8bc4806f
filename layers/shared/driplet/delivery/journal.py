"""What a turn has read, queued and sent. This file owns every change to that state.

Each change is an entry: a JSON list of a name and its arguments. Replaying the stored entries
gives a new worker the same state, so their names and arguments are a stored format.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from driplet.text import Document

Entry = Sequence[Any]


@dataclass
class Piece:
    """Finished text in the outbox. It has passed the hooks, and may still need cutting."""

    stream: str
    document: Document
    max_length: int
    # The live message that it ends; None for a new message.
    message_id: str | None = None
    # Delete that message. Where that is impossible, `document` is what it keeps.
    remove: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    verbatim: bool = False
    in_stream: bool = True
    # How much of `document` has gone out.
    delivered: int = 0

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "document": self.document.to_json()}


class Delivered(NamedTuple):
    message_id: str | None
    # As it was written for the platform.
    text: str
    document: Document


@dataclass
class StreamRecord:
    messages: list[Delivered] = field(default_factory=list)
    # Messages that hold no final text yet, oldest first.
    open_ids: list[str] = field(default_factory=list)
    # Set once the source has ended and all of its text is queued.
    ending: Mapping[str, Any] | None = None


class Journal:
    """Changes apply at once. They are safe from a crash after `flush`."""

    def __init__(
        self,
        entries: Iterable[Entry] = (),
        store: Callable[[Sequence[Entry]], Awaitable[None]] | None = None,
    ) -> None:
        self.streams: defaultdict[str, StreamRecord] = defaultdict(StreamRecord)
        self.outbox: deque[Piece] = deque()
        self.new_messages = 0
        self.refusal: str | None = None
        # Whatever else the layers above must not do twice.
        self.notes: dict[str, Any] = {}
        self._store = store
        self._unsaved: list[Entry] = []
        self._saving = asyncio.Lock()
        for entry in entries:
            self._apply(entry)

    @property
    def durable(self) -> bool:
        return self._store is not None

    def record(self, *entry: Any) -> None:
        self._apply(entry)
        if self.durable:
            self._unsaved.append(entry)

    def note(self, name: str, value: Any) -> None:
        if self.notes.get(name) != value:
            self.record("noted", name, value)

    async def flush(self) -> None:
        async with self._saving:
            if self._store and self._unsaved:
                entries = self._unsaved[:]
                await self._store(entries)
                del self._unsaved[: len(entries)]

    def queued(self, stream: str) -> list[Piece]:
        return [piece for piece in self.outbox if piece.stream == stream]

    def _apply(self, entry: Entry) -> None:
        match entry:
            case ("opened", stream, message_id):
                self.streams[stream].open_ids.append(message_id)
                self.new_messages += 1
            case ("queued", fields):
                piece = Piece(**{**fields, "document": Document.from_json(fields["document"])})
                if piece.message_id is not None:
                    self.streams[piece.stream].open_ids.remove(piece.message_id)
                self.outbox.append(piece)
            case ("delivered", message_id, text, end):
                self._deliver(message_id, text, end)
            case ("gone",):
                self.outbox[0].message_id = None
            case ("dropped",):
                self.outbox.popleft()
            case ("withdrawn", stream):
                homes = [piece.message_id for piece in self.queued(stream) if piece.message_id]
                self.streams[stream].open_ids[:0] = homes
                self.outbox = deque(piece for piece in self.outbox if piece.stream != stream)
            case ("reopened", stream):
                record = self.streams[stream]
                record.open_ids[:0] = [m.message_id for m in record.messages if m.message_id]
                record.messages = []
            case ("ended", stream, ending):
                self.streams[stream].ending = ending
            case ("refused", reason):
                self.refusal = reason
                self.outbox.clear()
            case ("noted", name, value):
                self.notes[name] = value
            case _:
                raise ValueError(f"unknown journal entry {entry[0]!r}")

    def _deliver(self, message_id: str | None, text: str, end: int) -> None:
        piece = self.outbox[0]
        if text:
            part = piece.document.slice(piece.delivered, end)
            self.streams[piece.stream].messages.append(Delivered(message_id, text, part))
            self.new_messages += piece.message_id is None
            piece.message_id, piece.options = None, {}
        piece.delivered = end
        if end >= len(piece.document.text):
            self.outbox.popleft()
