"""Questions whose answers are known, and in which every word names its question."""

import re
from dataclasses import dataclass
from random import Random

CURSOR, DAMAGE = "▌", "<damaged>"
# Each kind, and how often it is asked. The model answers those in `MODEL_KINDS`.
KINDS = {
    "plain": 6,  # may be merged with its neighbours
    "solo": 10,  # a command, so it has a turn to itself
    "broken": 2,  # the model breaks off after the last word
    "slow": 2,  # the model slows down, and the user stops it
    "tool": 3,  # a tool with a side effect
    "lookup": 1,  # a repeatable tool
    "blockingtool": 1,  # a plain function that sleeps, with a side effect
    "parts": 4,  # three messages from a handler
    "step": 3,  # a step with a side effect, between two messages
    "block": 1,  # `time.sleep` between two messages
    "raise": 1,  # the handler raises after its message
    "buttons": 3,  # the answer goes on after a tap, with a side effect
    "confirm": 3,  # a tool with a side effect, which needs a Yes
    "timer": 2,  # a job answers, with a side effect, after `ctx.later`
    "job": 1,  # the same, after `POST /send` with a delay
    "send": 1,  # the answer itself is posted to `/send`
    "files": 3,  # the last words are files
}
TOOL_KINDS = ("tool", "lookup", "blockingtool", "confirm")
TAP_KINDS = ("buttons", "confirm")
TIMER_KINDS = ("timer", "job")
POSTED_KINDS = ("job", "send")
MODEL_KINDS = ("plain", "solo", "broken", "slow", *TOOL_KINDS)
BLOCKING_KINDS = ("block", "blockingtool")
EFFECT_KINDS = ("step", "buttons", *TIMER_KINDS, *TOOL_KINDS)
WORDS_BEFORE_A_TAP = 6
FILES = 3
WORD = re.compile(r"(c\d+t\d+)w\d+")


@dataclass(frozen=True)
class Question:
    name: str
    kind: str
    length: int

    @property
    def text(self) -> str:
        command = "solo" if self.kind in MODEL_KINDS else self.kind
        code = f"{self.name}n{self.length}{self.kind}"
        return code if self.kind == "plain" else f"/{command} {code}"

    @property
    def words(self) -> list[str]:
        return [f"{self.name}w{number}" for number in range(self.length)]

    @property
    def delay(self) -> int:
        """A timer's seconds. Some outlast the user's patience, and fall among later questions."""
        return self.length % 30 + 1

    def is_answered_in(self, text: str) -> bool:
        return f"{self.name}w" in text


def questions_in(text: str) -> list[Question]:
    found = re.findall(r"(c\d+t\d+)n(\d+)([a-z]+)", text)
    return [Question(name, kind, int(length)) for name, length, kind in found]


def content_of(word: str) -> bytes:
    """The file that stands for this word."""
    return f"%PDF-1.7 {word}\n".encode() + Random(word).randbytes(20_000)


def word_in(file: bytes) -> str:
    word = WORD.search(file[:50].decode("latin-1"))
    return word[0] if word and file == content_of(word[0]) else DAMAGE


def written(word: str) -> str:
    """With the markup and sentence ends that make a reply worth formatting and cutting."""
    number = int(word.rpartition("w")[2]) + 1
    return f"**{word}** " if number % 7 == 0 else word + ("! " if number % 5 == 0 else " ")
