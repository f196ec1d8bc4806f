"""What `@bot.after_turn` is told."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from driplet.chat.incoming import Message
from driplet.chat.parts import Usage
from driplet.turn.journal import Outcome
from driplet.turn.transcript import Exchange, Line


@dataclass(frozen=True)
class ToolCallReport:
    name: str
    # As the model wrote them, in JSON.
    arguments: str
    result: str
    is_error: bool


@dataclass(frozen=True)
class TurnReport:
    # As in the logs and in `driplet failed`.
    id: str
    message: Message
    # {"role", "content"}: what the user sent, then all that they were shown.
    messages: list[dict[str, str]]
    tool_calls: list[ToolCallReport]
    usage: Usage
    outcome: Outcome
    # The reason in the failure record, if there is one.
    failure: str


AfterTurn = Callable[[TurnReport], Awaitable[None] | None]


def as_messages(lines: Sequence[Line]) -> list[dict[str, str]]:
    return [
        {"role": "user" if line.role == "user" else "assistant", "content": line.text}
        for line in lines
        if line.role != "tool"
    ]


def report_on(exchange: Exchange, message: Message, failure: str) -> TurnReport:
    calls = [
        ToolCallReport(line.tool_use.tool, line.tool_use.arguments, line.text, line.is_error)
        for line in exchange.lines
        if line.tool_use
    ]
    messages = as_messages(exchange.lines)
    return TurnReport(
        exchange.turn, message, messages, calls, exchange.usage, exchange.outcome, failure
    )
