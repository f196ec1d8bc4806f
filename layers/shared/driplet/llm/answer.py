"""What one attempt has learnt from its stream, and the events that close it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from driplet.llm.base import End, EndReason, ToolCall

Json = dict[str, Any]


@dataclass
class Part:
    """A piece of the answer in the provider's own shape, such as a thinking block."""

    fields: Json = field(default_factory=dict)
    pieces: dict[str, list[str]] = field(default_factory=dict)

    def extend(self, name: str, piece: str) -> None:
        self.pieces.setdefault(name, []).append(piece)

    def whole(self) -> Json:
        return self.fields | {name: "".join(pieces) for name, pieces in self.pieces.items()}


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    # What the provider wants back with this call, such as a signature.
    fields: Json = field(default_factory=dict)


@dataclass
class Answer:
    # In the provider's order, which signatures depend on.
    parts: list[Part | PartialCall] = field(default_factory=list)
    part_at: dict[object, Part] = field(default_factory=dict)
    call_at: dict[int | None, PartialCall] = field(default_factory=dict)
    # The parts hold something that has to go back with the calls' results.
    has_state: bool = False
    # A reasoning block is open. Providers that hide reasoning send nothing until it closes.
    thinking: bool = False
    usage: dict[str, int] = field(default_factory=dict)
    reason: EndReason | None = None
    refused: bool = False
    # The provider's last frame has come.
    complete: bool = False

    @property
    def calls(self) -> list[PartialCall]:
        return [part for part in self.parts if isinstance(part, PartialCall)]

    def start_call(self, index: int | None, id: str, name: str) -> PartialCall:
        call = self.call_at[index] = PartialCall(id, name)
        self.parts.append(call)
        return call

    def part(self, key: object) -> Part:
        if key not in self.part_at:
            self.part_at[key] = Part()
            self.parts.append(self.part_at[key])
        return self.part_at[key]

    def count(self, **totals: int | None) -> None:
        """Keep the newest of each running total: input, output, cached, cache_read, cache_write.

        `cached` is a part of `input`. The last two come on top of it.
        """
        self.usage |= {name: int(total) for name, total in totals.items() if total is not None}

    def closing_events(self, source: str) -> tuple[list[ToolCall], End]:
        """Calls come last, since only the end reason shows that they are whole."""
        reason = "refusal" if self.refused else self.reason
        calls, state = [], None
        if reason not in ("length", "refusal"):
            calls = list(_untangled(self.calls))
            # Some compatible servers say "stop" after a call.
            reason = "tool_calls" if calls else "stop"
        if calls and self.has_state:
            state = {"source": source, "parts": list(self._state())}
        read, written, uncached, cached, output = (
            self.usage.get(name, 0)
            for name in ("cache_read", "cache_write", "input", "cached", "output")
        )
        return calls, End(reason, uncached + read + written, output, cached + read, state)

    def _state(self) -> Iterator[Json]:
        """A call stands as its number: the message that this goes back on has the rest."""
        number = 0
        for part in self.parts:
            if isinstance(part, PartialCall):
                yield {"call": number} | part.fields
                number += 1
            else:
                yield part.whole()


def _untangled(calls: list[PartialCall]) -> Iterator[ToolCall]:
    """Some servers stream several calls' arguments as one call's, which gives `{…}{…}`."""
    texts = ["".join(call.arguments).strip() for call in calls]
    further: list[tuple[str, str]] = []
    for number, call in enumerate(calls):
        own, *surplus = _objects(texts[number])
        for later in range(number + 1, len(calls)):
            if surplus and not texts[later]:
                texts[later] = surplus.pop(0)
        # Others open with `{}`, or close by repeating the call, which must not run twice.
        distinct = [text for text in dict.fromkeys([own, *surplus]) if text not in ("", "{}")]
        yield ToolCall(call.id or _new_id(), call.name, distinct[0] if distinct else "{}")
        further += [(call.name, text) for text in distinct[1:]]
    for name, text in further:
        yield ToolCall(_new_id(), name, text)


def _objects(text: str) -> list[str]:
    """The JSON objects that stand side by side in `text`, or else the text as it is."""
    found, rest = [], text
    while rest.startswith("{"):
        try:
            value, end = json.JSONDecoder().raw_decode(rest)
        except ValueError, RecursionError:
            break
        found.append(json.dumps(value, ensure_ascii=False))
        rest = rest[end:].lstrip()
    return found if len(found) > 1 and not rest else [text]


def _new_id() -> str:
    # Nine letters and digits are the one form that every provider takes.
    return uuid4().hex[:9]
