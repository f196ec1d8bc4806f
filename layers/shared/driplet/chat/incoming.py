"""What comes in from a chat."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Message:
    """Something that takes a turn in a conversation. Every field can be stored as JSON."""

    channel: str
    # The same on each redelivery, and unique within the conversation.
    id: str
    # "<channel>:<chat>", then ":<topic or thread>" if there is one.
    conversation: str
    # Messages with the same value share one call budget and one pause. Starts with "<channel>:".
    chat: str
    sender: str
    # Without the bot's own mention. For a photo, its caption.
    text: str = field(default="", repr=False)
    sender_name: str = field(default="", repr=False)
    # "unreadable" is a voice note, sticker or the like. "undelivered" is no user's message but
    # the platform's report that one of ours failed after it was accepted.
    kind: Literal["text", "photo", "unreadable", "undelivered"] = "text"
    # For "/Play@bot a song": "play" and "a song".
    command: str | None = None
    argument: str = field(default="", repr=False)
    in_group: bool = False
    # Unix seconds by the platform's clock, or 0 if it gives none.
    sent_at: float = 0.0
    # The text of the message that this one replies to.
    quoted: str = field(default="", repr=False)
    # The platform's ids of the photos, for `Channel.download`.
    photos: tuple[str, ...] = ()
    # False where each message needs an answer of its own.
    mergeable: bool = True
    # For "undelivered": our message's id, the platform's code, and the seconds after which
    # sending it again may work (None if it never will).
    failed_id: str = ""
    failure: str = ""
    retry_after: float | None = None
    # Whatever else the channel needs to answer. It may hold a credential.
    route: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class StopPress:
    """A press of a platform's stop button. A typed /stop is an ordinary `Message`."""

    conversation: str
    stream_id: int
    # None where only the person who asked can see the button.
    sender: str | None = None


@dataclass(frozen=True)
class Photo:
    media_type: str
    data: bytes = field(repr=False)


class PhotoUnreadable(Exception):
    """The photo is too large, of an unknown type, or gone."""
