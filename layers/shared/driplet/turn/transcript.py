"""What was said and done in a conversation, turn by turn. No I/O."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from driplet.chat.buttons import Button, as_list, short_id
from driplet.chat.file import FileRef
from driplet.chat.incoming import Message
from driplet.chat.parts import Usage
from driplet.chat.wording import forward, lines, note, one_line, quotation
from driplet.delivery.progress import Progress, Sent
from driplet.text import Document, Layout
from driplet.turn.journal import TURNED_DOWN, Journal, Outcome, StepStarted, ToolResult, ToolUse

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
    # "staff" is a person who answered in the bot's place.
    role: Literal["user", "assistant", "tool", "notice", "staff"]
    # For a tool, its result.
    text: str
    tool_use: ToolUse | None = None
    is_error: bool = False
    # What the bot sent with it. The buttons are as the chat shows them, with short ids.
    files: Sequence[FileRef] = ()
    buttons: Sequence[Button] = ()
    # The text is not Markdown.
    verbatim: bool = False
    # For a tap, the button's short id.
    tapped: str = ""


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
    # The ids of the user's messages, or of the staff's.
    asked: Sequence[str] = ()
    # False if it has what the model wrote, which a hook may have kept from the user.
    as_shown: bool = True

    @property
    def key(self) -> str:
        """Sorts in the order of the conversation."""
        return f"{round(self.began * 1000):014d}#{self.turn}"


def as_question(message: Message) -> str:
    """The message as a model reads it: with what it quotes, and in a group with its sender."""
    files = [note(file.kind, file.name) for file in message.attachments]
    marks = " ".join(filter(None, (_MISSING.get(message.kind), *files)))
    said = [message.text, message.speech]
    words = lines(reversed(said) if message.speech_first else said)
    if message.forwarded_from:
        words = forward(message.forwarded_from, words)
    text = " ".join(filter(None, (marks, words)))
    if message.in_group and (text or message.sender_name):
        text = f"{one_line(message.sender_name) or 'Someone'}: {text}"
    quoted = quotation(message.quoted[:_MAX_QUOTED_CHARS])
    return "\n\n".join(filter(None, (quoted, message.details, text)))


def lines_of(asked: Message | None, journal: Journal, *, keep_partial: bool) -> list[Line]:
    """`asked` is None for a turn that the bot started."""
    answer: list[Line] = []
    for entry in journal.timeline:
        if isinstance(entry, StepStarted):
            finished = journal.finished.get(entry.name)
            result = ToolResult(*finished.value) if finished else ToolResult(UNKNOWN_OUTCOME, True)
            answer.append(Line("tool", result.text, entry.tool_use, result.is_error))
        else:
            shown = _shown(journal.progress, entry, keep_partial)
            answer += (line for line in shown if line.text or line.files or line.buttons)
    tapped = short_id(journal.tapped.offer.id, journal.tapped.position) if journal.tapped else ""
    question = [Line("user", as_question(journal.known(asked)), tapped=tapped)] if asked else []
    return [*question, *answer] if journal.keeps_question else []


def belongs_in_history(said: Sequence[Line], journal: Journal, outcome: Outcome) -> bool:
    """Not a question that got no answer, or a refusal: it could make every later request fail."""
    endings = [reply.ending for reply in journal.progress.replies.values() if reply.ending]
    shortfalls = {ending.shortfall.kind for ending in endings if ending.shortfall}
    roles = {line.role for line in said}
    if "tool" in roles or outcome == "paused":
        return True
    if outcome == "capped" or "refusal" in shortfalls or journal.handled == TURNED_DOWN:
        return False
    cut_short = shortfalls or outcome == "stopped" or any(each.cancelled for each in endings)
    return "assistant" in roles or not cut_short


def _shown(progress: Progress, name: str, keep_partial: bool) -> Iterator[Line]:
    reply = progress.replies[name]
    if (ending := reply.ending) is None:
        return
    unwanted = ending.cancelled and not keep_partial
    extras: dict[str, Any] = {"files": tuple(reply.files), "buttons": tuple(reply.buttons)}
    is_out = not (progress.refusal or progress.queued(name) or reply.withheld)
    if not reply.sent:
        yield Line("assistant", "", **extras)
    elif ending.as_written and is_out:
        listed = "" if reply.buttons else as_list(ending.extras.buttons.values())
        text = "\n\n".join(filter(None, (ending.body.strip(), ending.status, listed)))
        verbatim = reply.sent[0].verbatim
        yield Line("notice" if unwanted else "assistant", text, verbatim=verbatim, **extras)
        yield Line("notice", ending.footer.removesuffix(ending.status).strip())
    else:
        text = _MARKDOWN.write(Document.join(sent.document for sent in reply.sent)).text
        said_nothing = not (ending.body.strip() or ending.status)
        yield Line("notice" if unwanted or said_nothing else "assistant", text, **extras)


def in_words(line: Line) -> Line:
    """As a model reads it, which knows only the user's and its own role, and only text."""
    if not (line.files or line.buttons or line.role == "staff"):
        return line
    speaker = note("a colleague answered in your place") if line.role == "staff" else ""
    sent = [note("file sent", file.name) for file in line.files]
    offered = [note("buttons", *(each.label for each in line.buttons))] if line.buttons else []
    return Line("assistant", lines([speaker, line.text, *sent, *offered]))


def shortened(line: Line, most: int) -> Line:
    """With its middle left out, if its text is longer than `most`."""
    if len(line.text) <= most:
        return line
    half = max(0, most - 1) // 2
    return replace(line, text=f"{line.text[:half]}…{line.text[len(line.text) - half :]}")
