"""What was said and done in a conversation, turn by turn. No I/O."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from driplet.chat.incoming import Message
from driplet.chat.parts import Usage
from driplet.chat.wording import forward, lines, note, one_line, quotation
from driplet.delivery.progress import Progress, Sent
from driplet.text import Document, Layout
from driplet.turn.journal import Journal, Outcome, StepStarted, ToolResult, ToolUse

UNKNOWN_OUTCOME = (
    "The tool was interrupted, so its outcome is unknown: it may have had its effect. "
    "Do not simply call it again. Check, or tell the user."
)
_MAX_QUOTED_CHARS = 2_000
_MISSING = {
    "unreadable": "[something that is not text]",
    "withheld": "[a message that did not arrive, and has to be sent again]",
}
_MARKDOWN = Layout("markdown", sys.maxsize)


@dataclass(frozen=True)
class Line:
    # A "notice" was shown to the user, or happened to the turn, but is kept from the model.
    role: Literal["user", "assistant", "tool", "notice"]
    # For a tool, its result.
    text: str
    tool_use: ToolUse | None = None
    is_error: bool = False


@dataclass(frozen=True)
class Exchange:
    """One turn in the transcript."""

    turn: str
    began: float
    outcome: Outcome
    lines: Sequence[Line]
    # False where repeating the question to a model would only do harm, as after a refusal.
    in_history: bool = True
    usage: Usage = Usage()  # noqa: RUF009
    # Where the platform may yet name one, as failed or as quoted: the messages.
    sent: Sequence[Sent] = ()
    resends: int = 0
    # The ids of the user's messages.
    asked: Sequence[str] = ()

    @property
    def key(self) -> str:
        """Sorts in the order of the conversation."""
        return f"{round(self.began * 1000):014d}#{self.turn}"


def as_question(message: Message) -> str:
    """The message as a model reads it: with what it quotes, and in a group with its sender."""
    files = [note(file.kind, file.name) for file in message.attachments]
    marks = " ".join(filter(None, (_MISSING.get(message.kind), *files)))
    words = lines([message.text, message.speech])
    if message.forwarded_from:
        words = forward(message.forwarded_from, words)
    text = " ".join(filter(None, (marks, words)))
    if message.in_group:
        text = f"{one_line(message.sender_name) or 'Someone'}: {text}"
    quoted = quotation(message.quoted[:_MAX_QUOTED_CHARS])
    return "\n\n".join(filter(None, (quoted, message.details, text)))


def lines_of(message: Message, journal: Journal, *, keep_partial: bool) -> list[Line]:
    message = replace(message, **journal.learned)
    answer: list[Line] = []
    for entry in journal.timeline:
        if isinstance(entry, StepStarted):
            finished = journal.finished.get(entry.name)
            result = ToolResult(*finished.value) if finished else ToolResult(UNKNOWN_OUTCOME, True)
            answer.append(Line("tool", result.text, entry.tool_use, result.is_error))
        else:
            answer += (line for line in _shown(journal.progress, entry, keep_partial) if line.text)
    return [Line("user", as_question(message)), *answer] if journal.keeps_question else []


def belongs_in_history(said: Sequence[Line], journal: Journal, outcome: Outcome) -> bool:
    """Not a question that got no answer, or a refusal: it could make every later request fail."""
    endings = [reply.ending for reply in journal.progress.replies.values() if reply.ending]
    shortfalls = {ending.shortfall.kind for ending in endings if ending.shortfall}
    roles = {line.role for line in said}
    if "tool" in roles:
        return True
    if outcome == "capped" or "refusal" in shortfalls:
        return False
    cut_short = shortfalls or outcome == "stopped" or any(each.cancelled for each in endings)
    return "assistant" in roles or not cut_short


def _shown(progress: Progress, name: str, keep_partial: bool) -> Iterator[Line]:
    reply = progress.replies[name]
    if (ending := reply.ending) is None:
        return
    unwanted = ending.cancelled and not keep_partial
    if ending.as_written and reply.sent and not (progress.refusal or progress.queued(name)):
        text = "\n\n".join(filter(None, (ending.body.strip(), ending.status)))
        yield Line("notice" if unwanted else "assistant", text)
        yield Line("notice", ending.footer.removesuffix(ending.status).strip())
    elif reply.sent:
        text = _MARKDOWN.write(Document.join(sent.document for sent in reply.sent)).text
        said_nothing = not (ending.body.strip() or ending.status)
        yield Line("notice" if unwanted or said_nothing else "assistant", text)


def shortened(line: Line, most: int) -> Line:
    """With its middle left out, if its text is longer than `most`."""
    if len(line.text) <= most:
        return line
    half = max(0, most - 1) // 2
    return replace(line, text=f"{line.text[:half]}…{line.text[len(line.text) - half :]}")
