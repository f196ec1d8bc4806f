"""Questions whose answers are known, and in which every word names its question."""

import re
from dataclasses import dataclass

CURSOR = "▌"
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
}
TOOL_KINDS = ("tool", "lookup", "blockingtool")
MODEL_KINDS = ("plain", "solo", "broken", "slow", *TOOL_KINDS)
BLOCKING_KINDS = ("block", "blockingtool")
EFFECT_KINDS = ("step", *TOOL_KINDS)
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

    def is_answered_in(self, text: str) -> bool:
        return f"{self.name}w" in text


def questions_in(text: str) -> list[Question]:
    found = re.findall(r"(c\d+t\d+)n(\d+)([a-z]+)", text)
    return [Question(name, kind, int(length)) for name, length, kind in found]


def written(word: str) -> str:
    """With the markup and sentence ends that make a reply worth formatting and cutting."""
    number = int(word.rpartition("w")[2]) + 1
    return f"**{word}** " if number % 7 == 0 else word + ("! " if number % 5 == 0 else " ")
