"""What comes in from a chat."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from driplet.chat.attachment import Attachment
from driplet.chat.buttons import Button
from driplet.chat.parts import Extras
from driplet.chat.wording import note


@dataclass(frozen=True)
class Address:
    """All that a channel needs to write to a conversation. The fields are those of `Message`."""

    channel: str
    conversation: str
    chat: str
    in_group: bool = False
    route: Mapping[str, Any] = field(default_factory=dict, repr=False)
    # The bot speaks first. The route is that of the user's last message, which may be weeks old.
    unprompted: bool = False


@dataclass(frozen=True)
class Message:
    """What a user sent."""

    channel: str
    # The same on each redelivery, and unique within the conversation.
    id: str
    # "<channel>:<chat>", then ":<topic or thread>" if there is one.
    conversation: str
    # Messages with the same value share one call budget and one pause. Starts with "<channel>:".
    chat: str
    sender: str
    # Without the bot's own mention. For a file, its caption.
    text: str = field(default="", repr=False)
    sender_name: str = field(default="", repr=False)
    # With attachments it is "photo" if all are photos, else "file". "unreadable" is of a type that
    # bots cannot look into, and "withheld" is one whose content the platform failed to pass on.
    kind: Literal["text", "photo", "file", "unreadable", "withheld"] = "text"
    # For "/Play@bot a song": "play" and "a song".
    command: str | None = None
    argument: str = field(default="", repr=False)
    in_group: bool = False
    # Unix seconds by the platform's clock, or 0 if it gives none.
    sent_at: float = 0.0
    # The text of the message that this one replies to.
    quoted: str = field(default="", repr=False)
    # Its own files, then those of the message that it replies to.
    attachments: tuple[Attachment, ...] = ()
    # False where each message needs an answer of its own.
    mergeable: bool = True
    # Whatever else the channel needs to answer. It may hold a credential.
    route: Mapping[str, Any] = field(default_factory=dict, repr=False)
    # The sender's language, such as "pt-BR", where the platform gives one.
    locale: str = ""
    # What else it shows, in words: a place, a contact, an order, the ad, the thread so far.
    details: str = field(default="", repr=False)
    # Who wrote the text, if the sender only forwarded it.
    forwarded_from: str = field(default="", repr=False)
    # The words in its voice notes, once they have been transcribed.
    speech: str = field(default="", repr=False)
    # In merged messages, those were sent before the text.
    speech_first: bool = False
    # The message that it replies to. Some platforms give only this, and not its text.
    quoted_id: str = ""
    # It was posted under earlier messages, which the bot may not have been sent.
    in_thread: bool = False
    # The ids of the earlier messages that were merged into this one.
    merged_ids: tuple[str, ...] = ()
    # Shared by messages that were sent as one.
    album: str = ""
    # False in a group if it is for the bot only as a piece of an album or a paste that is.
    addressed: bool = True
    # For a thread or a member's own conversation: the route to `chat` itself.
    room_route: Mapping[str, Any] | None = field(default=None, repr=False)
    # For a tap: the button's id, and the message that it is under, where the platform says.
    button: str = field(default="", repr=False)
    button_message_id: str = ""
    # The platform's own JSON for it. It may hold a credential.
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def photos(self) -> tuple[str, ...]:
        """The platform's ids of the photos."""
        return tuple(" ".join(each.sources) for each in self.attachments if each.kind == "photo")

    @property
    def has_words(self) -> bool:
        """Whether there is something to answer without opening a file."""
        return bool(self.text.strip() or self.details or self.speech)

    @property
    def address(self) -> Address:
        return Address(self.channel, self.conversation, self.chat, self.in_group, self.route)


@dataclass(frozen=True)
class Undelivered:
    """The platform accepted one of our messages, and now reports that it failed."""

    address: Address
    id: str
    message_id: str
    # The platform's code.
    cause: str
    # The seconds after which sending it again may work; None if it never will.
    retry_after: float | None = None
    by_user: bool = False
    # False if it may come from another tool that sends from the same account.
    surely_ours: bool = False


@dataclass(frozen=True)
class Moved:
    """The conversation goes on at this address, as when a group becomes a supergroup."""

    address: Address
    id: str
    old_conversation: str


@dataclass(frozen=True)
class FinalText:
    message_id: str
    # As `Document.to_json` gives it, because the webhook must not load the Markdown code.
    document: Mapping[str, Any] = field(repr=False)
    sent_with: Mapping[str, Any]
    verbatim: bool
    buttons: Sequence[Button] = ()


@dataclass(frozen=True)
class Rewrite:
    """Driplet's own reminder to write final texts again, since an older edit may land late."""

    address: Address
    id: str
    texts: tuple[FinalText, ...]
    # The seconds from this rewrite to each later one.
    again_after: tuple[float, ...] = ()


@dataclass(frozen=True)
class Handover:
    """A person answers in the bot's place, so the bot keeps silent for a while."""

    address: Address
    id: str
    # What they wrote from the platform's own app. A file is put into words.
    text: str = field(default="", repr=False)
    # None for as long as the settings say. With 0, the bot takes the conversation back.
    seconds: float | None = None
    # From a platform with `echoes_unmarked`: the echo's own text, which is "" for a file.
    echo_of: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Contact:
    """How to reach a conversation later: its address, and who last wrote there."""

    address: Address
    sender: str
    locale: str
    heard_at: float


@dataclass(frozen=True)
class Outreach:
    """A turn that the bot starts: a job's, or with no job one that sends `text`."""

    conversation: str
    id: str
    job: str = ""
    # With no job: the tool call that `text` asks the user to confirm, if it does.
    data: Any = field(default=None, repr=False)
    text: str = field(default="", repr=False)
    extras: Extras = field(default_factory=Extras, repr=False)
    # Whose turn set the timer. Empty for whoever last wrote.
    sender: str = ""
    # A person wrote the text, so it goes out in a pause, and pauses the bot as their reply does.
    as_staff: bool = False
    # Looked up when its turn begins, since a route can change while a timer runs.
    contact: Contact | None = None

    @property
    def address(self) -> Address:
        if self.contact is None:
            return Address(
                self.conversation.partition(":")[0], self.conversation, self.conversation
            )
        return replace(self.contact.address, unprompted=True)

    @property
    def message(self) -> Message:
        """What a job's handler and its model get in place of a user's message."""
        to, contact = self.address, self.contact or Contact(self.address, "", "", 0.0)
        data = "" if self.data is None else json.dumps(self.data, ensure_ascii=False)
        return Message(
            to.channel,
            self.id,
            to.conversation,
            to.chat,
            self.sender or contact.sender,
            in_group=to.in_group,
            route=to.route,
            locale=contact.locale,
            details=note("the user has not written; you speak first, for the job", self.job, data),
        )


class UnknownConversation(LookupError):
    def __init__(self) -> None:
        super().__init__(
            "nobody has written to the bot in that conversation, or it has been forgotten;"
            " its key is ctx.message.conversation, such as telegram:12345"
        )


class UnknownJob(LookupError):
    def __init__(self, job: str, known: Iterable[str]) -> None:
        super().__init__(f"the bot has no job {job!r}; it has: {', '.join(known) or 'none'}")


# Whatever waits in the inbox, and takes a turn in its conversation.
Event = Message | Undelivered | Moved | Rewrite | Handover | Outreach


def message_of(event: Event) -> Message | None:
    """None for an event that no handler takes part in."""
    if isinstance(event, Outreach):
        return event.message
    return event if isinstance(event, Message) else None


@dataclass(frozen=True)
class StopPress:
    """A press of a platform's stop button. A typed /stop is an ordinary `Message`."""

    conversation: str
    stream_id: int
    # None where only the person who asked can see the button.
    sender: str | None = None


@dataclass(frozen=True)
class SendReport:
    """The platform took the message that had this `Outgoing.tag`."""

    conversation: str
    tag: str
    message_id: str
