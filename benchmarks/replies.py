"""Seeded Markdown replies in which every word is unique, and a model script that streams them."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any

TOKEN_CHARS = 4
WORD = re.compile(r"[A-Za-z]+")
_CHARS_PER_STALL = 1500


@dataclass
class Reply:
    markdown: str
    # For each token, the seconds from the request until it is due.
    schedule: list[float]
    # For each token, when it was really sent.
    sent_at: list[float] = field(default_factory=list)
    asked_at: float = 0.0
    request_chars: int = 0
    # When the reader hung up, if it did.
    dropped_at: float | None = None


def steady_reply(seed: object, chars: int, rate: float = 50, thinking: float = 0.4) -> Reply:
    text = markdown(Random(str(seed)), chars)
    return Reply(text, [thinking + n / rate for n in range(-(-len(text) // TOKEN_CHARS))])


def varied_reply(seed: object, chars: int, rate: float = 50) -> Reply:
    """Length and rate are within a fifth of those given, and the model stalls now and then."""
    random = Random(str(seed))
    chars, rate = round(chars * random.uniform(0.8, 1.2)), rate * random.uniform(0.8, 1.2)
    reply, stalled = steady_reply(seed, chars, rate, random.uniform(0.2, 0.6)), 0.0
    for number in range(1, len(reply.schedule)):
        if random.random() < TOKEN_CHARS / _CHARS_PER_STALL:
            stalled += random.uniform(0.3, 1.5)
        reply.schedule[number] += stalled
    return reply


def markdown(random: Random, chars: int) -> str:
    """Paragraphs with bold and code, headings, lists and code blocks. It ends in prose."""
    words = _unique_words(random)

    def sentence() -> str:
        parts = [next(words) for _ in range(random.randint(5, 12))]
        mark = random.choice(["**", "**", "`", ""])
        parts[2], parts[3] = mark + parts[2], parts[3] + mark
        return f"{parts[0].capitalize()} {' '.join(parts[1:])}."

    def block() -> str:
        match random.randrange(10):
            case 0:
                return f"## {next(words).capitalize()} {next(words)}\n\n{sentence()}"
            case 1 | 2:
                return "\n".join(f"- {sentence()}" for _ in range(3))
            case 3:
                lines = (f"{next(words)} = {next(words)}({next(words)})" for _ in range(4))
                return "\n".join(["```", *lines, "```"])
        return " ".join(sentence() for _ in range(random.randint(2, 4)))

    blocks = [sentence()]
    length = len(blocks[0])
    while length < chars - 280:
        blocks.append(block())
        length += len(blocks[-1]) + 2
    ending = [sentence()]
    while length + len(" ".join(ending)) < chars - 35:
        ending.append(sentence())
    return "\n\n".join([*blocks, " ".join(ending)])


def _unique_words(random: Random) -> Iterator[str]:
    """Only the last letter is an x, so that half a word is never another word."""
    used = set()
    while True:
        word = "".join(random.choices("abcdefghiklmnoprstuvwy", k=random.randint(3, 7))) + "x"
        if word not in used:
            used.add(word)
            yield word


class Script:
    """For `DemoModel`: answers each question with the reply that it was made for."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.replies: list[Reply] = []

    def question_for(self, reply: Reply) -> str:
        self.replies.append(reply)
        return f"question {len(self.replies) - 1}"

    async def __call__(self, request: dict[str, Any]) -> AsyncIterator[str]:
        asked = [message for message in request["messages"] if message["role"] == "user"]
        question = str(asked[-1])
        reply = self.replies[int(re.findall(r"question (\d+)", question)[-1])]
        reply.asked_at, reply.request_chars = self._clock(), len(question)
        try:
            for number, due in enumerate(reply.schedule):
                await asyncio.sleep(reply.asked_at + due - self._clock())
                reply.sent_at.append(self._clock())
                yield reply.markdown[number * TOKEN_CHARS : (number + 1) * TOKEN_CHARS]
        except asyncio.CancelledError, GeneratorExit:
            reply.dropped_at = self._clock()
            raise
