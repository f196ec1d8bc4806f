"""One request to the model, as the parts of a reply."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from driplet.agent.assistant import Assistant
from driplet.chat.parts import Part, Retraction, Shortfall, Usage
from driplet.llm import ChatMessage, End, Request, Retract, Text, ToolCall, hide_reasoning
from driplet.turn.access import TurnAccess
from driplet.turn.journal import ModelRound

_GO_ON = (
    "Your answer was interrupted. The user has already received the text above. "
    "Continue from exactly where it ends, without repeating any of it or mentioning this."
)


@dataclass
class Round:
    """What the model has said so far."""

    tokens: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    end: End = End("stop")  # noqa: RUF009

    @property
    def text(self) -> str:
        return "".join(self.tokens)

    async def ask(
        self, request: Request, turn: TurnAccess, assistant: Assistant, gap: str = ""
    ) -> AsyncGenerator[str | Retraction]:
        """`gap` goes before the first token."""
        events = turn.surroundings.model().stream(request)
        async with aclosing(hide_reasoning(events, assistant.think_tags)) as shown:
            async for event in shown:
                match event:
                    case Text(text):
                        yield text if self.tokens else gap + text
                        self.tokens.append(text)
                    case Retract() if self.tokens:
                        yield Retraction(len(gap + self.text))
                        self.tokens = []
                    case ToolCall():
                        self.calls.append(event)
                    case End():
                        self.end = event
                        counts = (event.input_tokens, event.output_tokens, event.cached_tokens)
                        turn.count_usage(Usage(*counts))


def going_on_from(delivered: str) -> Sequence[ChatMessage]:
    """What makes the model go on from text that a dead worker had sent for good."""
    return [ChatMessage("assistant", delivered), ChatMessage("user", _GO_ON)] if delivered else []


async def said_once(
    turn: TurnAccess, name: str, parts: AsyncGenerator[Part]
) -> AsyncGenerator[Part]:
    """For a handler that reads an answer by itself: a rerun gets the same words, not new ones."""
    if (earlier := turn.journal.rounds.get(name)) is not None:
        yield earlier.text
        return
    tokens, whole = [], True
    async with aclosing(parts):
        async for part in parts:
            tokens += [part] if isinstance(part, str) else []
            whole &= not isinstance(part, Shortfall)
            yield part
    if whole:
        await turn.steps.record(ModelRound(name, "".join(tokens), ()))
