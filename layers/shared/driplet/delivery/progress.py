"""How far a turn's replies have got, and what each message shows. No I/O.

It changes only by the records below, so a new worker gets it back by applying the stored ones.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from driplet.chat.buttons import Button
from driplet.chat.file import FileRef
from driplet.chat.parts import Extras, Shortfall
from driplet.delivery.options import Strategy
from driplet.delivery.stored_errors import StoredError
from driplet.delivery.tracked_state import Changes
from driplet.text import Document


@dataclass(frozen=True)
class Piece:
    """Finished text in the outbox. It has passed the hooks, and may need several messages."""

    reply: str
    document: Document
    max_length: int
    # The live message that it ends; None for a new message.
    message_id: str | None = None
    # Delete that message. Where that is impossible, `document` is what it keeps.
    remove: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    verbatim: bool = False
    in_stream: bool = True
    # The message most likely has this text already, so a refusal costs nothing.
    optional: bool = False
    # How much of `document` has gone out.
    offset: int = 0
    # They go under its last message.
    buttons: Sequence[Button] = ()
    # Either is sent in place of `document`, in one message.
    file: FileRef | None = None
    template: Mapping[str, Any] | None = None
    # It only takes the buttons off `message_id`.
    removes_buttons: bool = False


@dataclass(frozen=True)
class SourceRead:
    # Before and after it was read, since reading may change what a source holds.
    fingerprints: Sequence[str]
    error: StoredError | None = None
    state_changes: Changes = field(default_factory=dict)


@dataclass(frozen=True)
class Script:
    """What the handler did to a reply, so that a rerun can tell whether it does the same."""

    sources: Sequence[SourceRead] = ()
    # A digest of the text that it added itself. Empty if the reply ended before the handler was
    # through with it, and then the script stands for any.
    own_text: str = ""
    # The names of the replies and steps that its sources made, which a rerun skips with them.
    nested: Sequence[str] = ()


@dataclass(frozen=True)
class Ending:
    """The source is through, and all of its text is in the outbox."""

    body: str
    # The notices, then the status.
    footer: str
    status: str
    statuses: Sequence[str]
    strategy: Strategy
    script: Script = Script()
    cancelled: bool = False
    stopped_by_user: bool = False
    shortfall: Shortfall | None = None
    hook_error: StoredError | None = None
    # False if the user got other text than `body` and `status`, as when a hook changed it.
    as_written: bool = True
    extras: Extras = field(default_factory=Extras)
    opened_at: float = 0.0


@dataclass(frozen=True)
class Opened:
    """A live message was sent."""

    reply: str
    message_id: str
    options: Mapping[str, Any]
    native: bool = False


@dataclass(frozen=True)
class StreamClosed:
    """A native stream has become an ordinary message, which can be edited."""

    message_id: str


@dataclass(frozen=True)
class Queued:
    piece: Piece


@dataclass(frozen=True)
class Delivered:
    """The oldest piece has gone out up to `end`. `text` is empty if that left no message."""

    message_id: str | None
    text: str
    end: int


@dataclass(frozen=True)
class Redirected:
    """The oldest piece goes into another message, or into a new one."""

    message_id: str | None


@dataclass(frozen=True)
class Withdrawn:
    """None of the reply's queued pieces is to be sent."""

    reply: str


@dataclass(frozen=True)
class Reopened:
    """The reply starts over, in the messages that it has sent."""

    reply: str


@dataclass(frozen=True)
class Ended:
    reply: str
    ending: Ending


@dataclass(frozen=True)
class Sending:
    """Whether the oldest piece is on its way as a new message, in case the worker dies now."""

    in_flight: bool


@dataclass(frozen=True)
class Unconfirmed:
    """A new message may or may not have arrived."""

    at: float


@dataclass(frozen=True)
class GivenUp:
    """No more copies of the unconfirmed message are sent."""


@dataclass(frozen=True)
class Doubted:
    """An edit of this message may still land, later than its final text."""

    message_id: str


@dataclass(frozen=True)
class ChatRefused:
    """The chat takes nothing more."""

    reason: str
    by_user: bool


@dataclass(frozen=True)
class Silenced:
    """While a person answers, no new message is sent. A live one still gets its final text."""

    on: bool


DeliveryRecord = (
    Opened
    | StreamClosed
    | Queued
    | Delivered
    | Redirected
    | Withdrawn
    | Reopened
    | Ended
    | Sending
    | Unconfirmed
    | GivenUp
    | Doubted
    | ChatRefused
    | Silenced
)


@dataclass(frozen=True)
class Preview:
    """The unfinished text that a reply shows, without its status.

    Each replaces the last, so they are stored apart from the records.
    """

    reply: str
    # The `ReplyProgress.revision` that it follows. After any other, it is out of date.
    revision: int
    document: Document
    # It went as a new message, whose id may never have been stored.
    opens_message: bool = False


@dataclass(frozen=True)
class Sent:
    message_id: str | None
    # As it was written for the platform.
    text: str
    document: Document
    verbatim: bool = False
    buttons: Sequence[Button] = ()
    template: Mapping[str, Any] | None = None
    # For a file's message, whose text is the file's name.
    file: FileRef | None = None


@dataclass
class ReplyProgress:
    sent: list[Sent] = field(default_factory=list)
    # Messages that hold no final text yet, oldest first. The first one shows the preview.
    open_ids: list[str] = field(default_factory=list)
    preview: Preview | None = None
    revision: int = 0
    ending: Ending | None = None
    sent_files: list[Sent] = field(default_factory=list)
    # Some of it was not sent, because the bot was silenced.
    withheld: bool = False

    @property
    def buttons(self) -> Sequence[Button]:
        """Those that the chat shows. A numbered list has none."""
        return self.sent[-1].buttons if self.sent else ()

    @property
    def files(self) -> list[FileRef]:
        return [sent.file for sent in self.sent_files if sent.file]


class Progress:
    def __init__(self) -> None:
        self.replies: defaultdict[str, ReplyProgress] = defaultdict(ReplyProgress)
        self.outbox: deque[Piece] = deque()
        self.new_messages = 0
        # The reply whose text stands lowest in the chat.
        self.last_to_speak = ""
        self.refusal: ChatRefused | None = None
        # The copies of the next new message that may already have arrived.
        self.unconfirmed: list[Unconfirmed] = []
        self.sending = False
        self.given_up = 0
        self.lost_files = 0
        self.silenced = False
        self.doubted: set[str] = set()
        # The messages that may still be native streams.
        self.streaming: set[str] = set()
        # By message id.
        self.sent_with: dict[str, Mapping[str, Any]] = {}
        self._showing: dict[str, Document] = {}

    def queued(self, reply: str) -> list[Piece]:
        return [piece for piece in self.outbox if piece.reply == reply]

    def finished_text(self, reply: str) -> list[Document]:
        queued = [piece.document.slice(piece.offset).strip() for piece in self.queued(reply)]
        return [sent.document for sent in self.replies[reply].sent] + queued

    def unfinished_text(self, reply: str) -> list[tuple[str | None, Document | None]]:
        """Each open message's id and text, if that is known. A draft has no id."""
        open_ids, preview = self.replies[reply].open_ids, self.replies[reply].preview
        if open_ids:
            return [(message_id, self._showing.get(message_id)) for message_id in open_ids]
        return [(None, preview.document)] if preview else []

    def all_text(self, reply: str) -> list[Document]:
        unfinished = [text for _, text in self.unfinished_text(reply) if text and not text.blank]
        return self.finished_text(reply) + unfinished

    def show(self, preview: Preview) -> None:
        reply = self.replies[preview.reply]
        if preview.revision == reply.revision and reply.ending is None:
            reply.preview = preview
            if reply.open_ids:
                self._showing[reply.open_ids[0]] = preview.document

    def apply(self, record: DeliveryRecord) -> None:
        match record:
            case Opened(name, message_id, options, native):
                self.replies[name].open_ids.append(message_id)
                self.last_to_speak = name
                self._count_new(message_id, options)
                if native:
                    self.streaming.add(message_id)
                if preview := self.replies[name].preview:
                    self.show(preview)
            case StreamClosed(message_id):
                self.streaming.discard(message_id)
            case Queued(piece):
                reply = self._revised(piece.reply)
                if piece.message_id in reply.open_ids:
                    reply.open_ids.remove(piece.message_id)
                if piece.optional and piece.message_id:
                    self.sent_with[piece.message_id] = piece.options
                self.outbox.append(piece)
            case Delivered():
                self._deliver(record)
            case Redirected(message_id):
                self.outbox[0] = replace(self.outbox[0], message_id=message_id)
                if message_id is not None:
                    self._count_new(message_id, self.outbox[0].options)
                    self.last_to_speak = self.outbox[0].reply
            case Withdrawn(name):
                pieces = self.queued(name)
                if self.unconfirmed and pieces and pieces[0] is self.outbox[0]:
                    self._count_new(None, {})  # Or its report would vouch for the next message.
                self.replies[name].open_ids[:0] = [p.message_id for p in pieces if p.message_id]
                self.outbox = deque(piece for piece in self.outbox if piece.reply != name)
            case Reopened(name):
                reply = self._revised(name)
                reply.open_ids[:0] = [sent.message_id for sent in reply.sent if sent.message_id]
                reply.sent = []
            case Ended(name, ending):
                self._revised(name).ending = ending
            case Sending(in_flight):
                self.sending = in_flight
            case Unconfirmed():
                self.sending = False
                self.unconfirmed.append(record)
            case GivenUp():
                self.given_up += 1
            case Doubted(message_id):
                self.doubted.add(message_id)
            case ChatRefused():
                self.refusal = record
                self.outbox.clear()
            case Silenced(on):
                self.silenced = on
        if self.silenced:
            self._withhold_new_messages()

    def _withhold_new_messages(self) -> None:
        for piece in self.outbox:
            self.replies[piece.reply].withheld |= piece.message_id is None
        self.outbox = deque(piece for piece in self.outbox if piece.message_id is not None)

    def _revised(self, name: str) -> ReplyProgress:
        reply = self.replies[name]
        reply.revision, reply.preview = reply.revision + 1, None
        return reply

    def _count_new(self, message_id: str | None, options: Mapping[str, Any]) -> None:
        self.new_messages += 1
        self.unconfirmed, self.sending = [], False
        if message_id is not None:
            self.sent_with[message_id] = options

    def _deliver(self, delivered: Delivered) -> None:
        piece, message_id = self.outbox[0], delivered.message_id
        reply, is_through = self.replies[piece.reply], delivered.end >= len(piece.document.text)
        if piece.file and delivered.text:
            reply.sent_files.append(
                Sent(message_id, delivered.text, piece.document, file=piece.file)
            )
            self._count_new(message_id, {})
        elif piece.file:
            self.lost_files += 1
        elif delivered.text:
            document = piece.document.slice(piece.offset, delivered.end).strip()
            buttons = piece.buttons if is_through else ()
            sent = Sent(
                message_id, delivered.text, document, piece.verbatim, buttons, piece.template
            )
            reply.sent.append(sent)
            if piece.message_id is None:
                self._count_new(message_id, piece.options)
                self.last_to_speak = piece.reply
            if message_id is not None:
                self._showing[message_id] = document
            piece = replace(piece, message_id=None, options={})
        self.outbox[0] = replace(piece, offset=delivered.end)
        if is_through:
            self.outbox.popleft()
