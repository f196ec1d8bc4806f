"""What the responder asks the model. It grows only at its end, as caches and signatures need."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from driplet.agent.files import Files
from driplet.agent.tool_calls import cut
from driplet.llm import ChatMessage, ToolCall
from driplet.turn.journal import ModelRound, ToolResult, ToolUse
from driplet.turn.transcript import Line

logger = logging.getLogger(__name__)

MAX_CONTEXT_CHARS = 100_000
_SHORTEST_RESULT = 300
# Some providers refuse a user's message straight after a tool's result.
_NO_ANSWER = "(I was interrupted here, and gave no answer.)"
_GO_ON_FROM_RESULT = "[Not from the user: answer their last message now, in the light of that.]"


@dataclass
class Prompt:
    history: Sequence[Line]
    question: str
    files: Files = field(default_factory=Files)
    # This turn's tool calls and results.
    rounds: list[ChatMessage] = field(default_factory=list)

    def earlier_turns(self) -> list[ChatMessage]:
        return list(_as_chat(self.history))

    def this_turn(self) -> list[ChatMessage]:
        text = "\n\n".join(filter(None, (self.question, self.files.in_words)))
        images = tuple(image for _, image in self.files.images)
        pdfs = tuple(pdf for _, pdf in self.files.pdfs)
        return [ChatMessage("user", text, images, pdfs=pdfs), *self.rounds]

    def add_round(self, asked: ModelRound, results: Sequence[ToolResult]) -> None:
        calls = tuple(map(_as_call, asked.calls))
        state = asked.provider_state
        self.rounds.append(ChatMessage("assistant", asked.text, (), calls, provider_state=state))
        for call, result in zip(calls, results, strict=True):
            self.rounds.append(ChatMessage("tool", result.text, (), (), call.id, result.is_error))

    def add_settled(self, asked: ModelRound, results: Sequence[ToolResult]) -> None:
        """Providers demand signed reasoning with each call since the user last spoke."""
        self.add_round(asked, results)
        self.rounds.append(ChatMessage("user", _GO_ON_FROM_RESULT))

    def halve_results(self) -> bool:
        """For a model that cannot take them all. False if none is long enough to matter."""
        longest = max((len(each.text) for each in self.rounds if each.role == "tool"), default=0)
        self.rounds = [
            replace(each, text=cut(each.text, longest // 2)) if each.role == "tool" else each
            for each in self.rounds
        ]
        return longest > _SHORTEST_RESULT


def with_context(question: str, retrieved: str) -> str:
    if len(retrieved) > MAX_CONTEXT_CHARS:
        logger.warning("The text from `context` is cut at %d characters", MAX_CONTEXT_CHARS)
    notes = retrieved[:MAX_CONTEXT_CHARS]
    return f"{question}\n\n<context>\n{notes}\n</context>" if notes.strip() else question


def _as_call(use: ToolUse) -> ToolCall:
    return ToolCall(use.call_id, use.tool, use.arguments)


def _as_chat(lines: Sequence[Line]) -> Iterator[ChatMessage]:
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line.tool_use is None:
            yield ChatMessage("user" if line.role == "user" else "assistant", line.text)
            continue
        yield ChatMessage("assistant", tool_calls=(_as_call(line.tool_use),))
        yield ChatMessage("tool", line.text, (), (), line.tool_use.call_id, line.is_error)
        if following is None or following.role == "user":
            yield ChatMessage("assistant", _NO_ANSWER)
