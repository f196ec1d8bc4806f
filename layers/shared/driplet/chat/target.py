"""What the engine needs from a place that text goes to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from driplet.chat.buttons import Button
from driplet.chat.file import File, FileLimit, FileRef

if TYPE_CHECKING:  # The webhook imports this module and must not load the Markdown code.
    from driplet.text import Format, Unit

Call = Literal["send", "edit", "delete", "draft", "typing", "start", "append", "stop"]


@dataclass(frozen=True)
class CallLimit:
    """At most `calls` calls of these kinds in any `seconds`."""

    calls: int
    seconds: float
    kinds: tuple[Call, ...] = ("send", "edit")
    # Counts only calls that add at least this many characters.
    min_added: int = 0
    # "bot" counts the calls to all the chats of one `Capabilities.account` together.
    scope: Literal["chat", "bot"] = "chat"

    @property
    def is_brisk(self) -> bool:
        """Whether the window is so short that a slot is never far away, and none need be held."""
        return self.seconds <= 10


@dataclass(frozen=True)
class NativeStream:
    """What a platform's own streams take. Edits have to be possible too, to fall back on."""

    # A kind of Markdown.
    format: Format
    max_bytes: int
    # A stream is closed after this long, before the platform does that.
    seconds: float
    # The default of the stream option.
    throttle: float


@dataclass(frozen=True)
class Capabilities:
    """A target's abilities and limits, as data."""

    streaming: Literal["draft", "edit", "none"] = "none"
    max_text_length: int = 4096
    max_text_bytes: int | None = None
    # What `max_text_length` counts.
    length_unit: Unit = "codepoints"
    format: Format = "plain"
    limits: tuple[CallLimit, ...] = ()
    # The number or workspace that bot-wide limits are counted for, if a bot can have several.
    account: str = ""
    # The defaults of the stream options with the same names.
    throttle: float | None = None
    typing_interval: float = 8.0
    max_chunks: int | None = None
    # An unchanged draft is sent again after this long, before the platform drops it.
    draft_refresh: float = 20.0
    # The platform charges for each message.
    billed: bool = False
    # It allows few calls for each user in a day, so chunks grow and typing is shown less often.
    rationed: bool = False
    # The target draws its own, so the `cursor` option is left out.
    own_cursor: bool = False
    # Messages allowed per turn. The last one gets all the rest, however long, as does any later
    # one; the target then has to attach it as a file.
    max_messages: int | None = None
    # Used once `format` is refused, before plain text is tried.
    fallback: Capabilities | None = None
    # A call with no answer after this long has an unknown outcome.
    answer_seconds: float = 30.0
    # The platform reports each message that it took, with its `Outgoing.tag`, to the webhook.
    reports_sends: bool = False
    # A turn's first send only fills the message with this id, which an edit can do just as well.
    placeholder_id: str | None = None
    # A user's reply names the message that it quotes, without its text.
    quotes_by_id: bool = False
    # The files that it takes.
    files: tuple[FileLimit, ...] = ()
    # More buttons than this, or a longer label in UTF-16 units, become a numbered list.
    max_buttons: int = 0
    max_label_length: int = 0
    # The bot may write for this many seconds after the user last did, and then only a template.
    reply_window: float | None = None
    takes_templates: bool = False
    # The platform echoes the bot's own messages just as it does those of staff.
    echoes_unmarked: bool = False
    # For a target that has the methods of `Streams`.
    native: NativeStream | None = None


@dataclass(frozen=True)
class Outgoing:
    """One message or preview, written in the target's format and within its limits."""

    text: str
    format: Format = "plain"
    # Telegram's `entities`, for the "telegram" format.
    entities: tuple[Mapping[str, Any], ...] = ()
    # Telegram's `rich_message`, for the "telegram_rich" format.
    rich: Mapping[str, Any] | None = None
    # False for a preview.
    final: bool = True
    # The status that `text` ends with, if any.
    status: str = ""
    # The author asked for `format="plain"`. Only a target that renders Markdown itself cares.
    verbatim: bool = False
    # Names the stream in a stop request, and serves as a draft's id. From 1 to 2**31 - 1.
    stream_id: int = 1
    # How many messages this turn had sent before.
    position: int = 0
    can_stop: bool = False
    keep_on_stop: bool | None = None
    # `send_options` for a stream's first message, `draft_options` for a draft.
    options: Mapping[str, Any] = field(default_factory=dict)
    # For an edit: the `options` that the message was sent with, which some platforms would undo.
    sent_with: Mapping[str, Any] = field(default_factory=dict)
    # The same for each copy of a new message, and for no other message of the conversation.
    tag: str = ""
    # Under a final text, whether that is sent or edited in.
    buttons: tuple[Button, ...] = ()
    # A file is a new message of its own, with no text and no buttons.
    file: File | None = None
    # The platform's own JSON for an approved template, which is sent in place of `text`.
    template: Mapping[str, Any] | None = None
    # For a native stream: how much of `text` it has already. There, `text` leaves out `status`.
    streamed: int = 0

    def looks_like(self, other: Outgoing) -> bool:
        visible = attrgetter("text", "entities", "rich", "buttons")
        return bool(visible(self) == visible(other))


@dataclass(frozen=True)
class SentMessage:
    id: str | None
    text: str
    verbatim: bool = False
    buttons: Sequence[Button] = ()
    # A reply's files follow its text, in an entry with neither id nor text.
    files: Sequence[FileRef] = ()


class StreamTarget(Protocol):
    """A chat. Failures are raised as the errors of `driplet.chat.errors`.

    A target does more by also having the method of any protocol below.
    """

    @property
    def capabilities(self) -> Capabilities: ...

    async def send(self, message: Outgoing) -> str | None:
        """Post a new message and return its id, which only `edit` and `delete` need."""


class Edits(Protocol):
    async def edit(self, message_id: str, message: Outgoing) -> None: ...


class Deletes(Protocol):
    async def delete(self, message_id: str) -> None: ...


class RemovesButtons(Protocol):
    async def remove_buttons(self, message_id: str) -> None:
        """Called first in the turn of a tap on this message. Its text stays."""


class Drafts(Protocol):
    async def draft(self, message: Outgoing) -> None:
        """Show a preview that is no message, and that the next message replaces."""


class Streams(Protocol):
    """`MessageGone` means that the stream is closed, although its message may still be edited."""

    async def start_stream(self, message: Outgoing) -> str: ...

    async def append_stream(self, message_id: str, message: Outgoing) -> None: ...

    async def stop_stream(self, message_id: str, message: Outgoing | None = None) -> None:
        """Without a message, the stream ends with the text that it has."""


class ShowsTyping(Protocol):
    async def typing(self) -> None: ...


class Pings(Protocol):
    async def ping(self) -> None:
        """Make a harmless call. A send of unknown outcome is repeated only once this answers."""


class Dismisses(Protocol):
    async def dismiss(self) -> None:
        """The turn has ended with no message, so any placeholder can go."""


@runtime_checkable
class NeedsAcknowledging(Protocol):
    """Its platform tells the user of a failure if the webhook's answer is late."""

    async def check_acknowledged(self, age: float) -> None:
        """Raise `NeverAcknowledged` if it did, or another `SendError` if that is not known yet.

        `age` is the seconds since the user's message.
        """


class KeepsDrafts(Protocol):
    """Stores what it shows by itself, so its drafts need not be stored for it."""

    def restore(self, messages: Sequence[SentMessage]) -> str:
        """Go on after these messages of the turn. Returns the text of the draft under them."""


_OPTIONAL = (
    Edits,
    Deletes,
    RemovesButtons,
    Drafts,
    Streams,
    ShowsTyping,
    Pings,
    Dismisses,
    KeepsDrafts,
)


def optional_methods(target: StreamTarget) -> frozenset[str]:
    """The names of those that this target has."""
    names = (name for protocol in _OPTIONAL for name in vars(protocol) if name[0] != "_")
    return frozenset(name for name in names if callable(getattr(target, name, None)))
