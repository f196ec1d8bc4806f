"""A script for the demo model, which gives each question its known answer."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Callable
from random import Random
from typing import Any

from benchmarks.chaos.questions import (
    MODEL_KINDS,
    TOOL_KINDS,
    WORD,
    WORDS_BEFORE_A_TAP,
    Question,
    questions_in,
    written,
)
from driplet.testing import ToolCall

Json = dict[str, Any]
_WORDS_BEFORE_A_TOOL = WORDS_BEFORE_A_TAP - 1
_WORDS_BEFORE_SLOWING = 20


class TraceableModel:
    def __init__(self, seed: int, clock: Callable[[], float]) -> None:
        self._seed, self._clock = seed, clock
        self._asked: set[str] = set()
        # When each answer was first given to its end.
        self.ended_at: dict[str, float] = {}

    async def __call__(self, request: Json) -> AsyncIterator[str | ToolCall]:
        messages = request["messages"]
        questions, since = _open_questions(messages)
        last = questions[-1]
        words = [word for question in questions for word in question.words]
        said = {word[0] for message in since for word in WORD.finditer(str(message.get("content")))}
        start = max((n + 1 for n, word in enumerate(words) if word in said), default=0)
        has_called = any(last.name in str(message.get("tool_calls")) for message in since)
        calls_tool = last.kind in TOOL_KINDS and not has_called
        is_new = last.name not in self._asked
        self._asked.add(last.name)
        if is_new and Random(f"{self._seed}:{last.name}").random() < 0.05:
            raise RuntimeError("overloaded")
        for number in range(start, _WORDS_BEFORE_A_TOOL if calls_tool else len(words)):
            yield written(words[number])
            if last.kind == "slow" and number >= _WORDS_BEFORE_SLOWING:
                await asyncio.sleep(1)
            elif number % 5 == 4:
                await asyncio.sleep(0.5)
        if last.kind == "broken":
            raise RuntimeError("broke off")
        if calls_tool:
            asks = {"word": words[_WORDS_BEFORE_A_TOOL]} if last.kind == "confirm" else {}
            arguments = json.dumps({"name": last.name, **asks})
            yield ToolCall(f"call_{secrets.token_hex(8)}", last.kind, arguments)
        else:
            self.ended_at.setdefault(last.name, self._clock())


def _open_questions(messages: list[Json]) -> tuple[list[Question], list[Json]]:
    """What the user asked last, and the messages since then."""
    for place in reversed(range(len(messages))):
        # A command that got no reply is joined to the user's next message.
        asked = [
            q for q in questions_in(str(messages[place].get("content"))) if q.kind in MODEL_KINDS
        ]
        if asked and messages[place]["role"] == "user":
            return asked, messages[place + 1 :]
    raise ValueError("the request holds no question")
