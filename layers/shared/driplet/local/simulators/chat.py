"""The user's side of a conversation: what they do and see, and the calls that reach it."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Protocol

from .markup import plain
from .records import Choice, Json, Kind, Message, Webhook
from .uploads import Uploads

# Shared by all simulators, so that two which feed one bot never repeat an id.
fresh_id = itertools.count(1_000_001).__next__


class Host(Protocol):
    """What a chat needs of its simulator."""

    name: ClassVar[str]
    has_topics: ClassVar[bool]
    chats: list[Chat]
    uploads: Uploads

    def clock(self) -> float: ...

    @property
    def users(self) -> Mapping[str, int]: ...

    def webhook(self, event: Json) -> Webhook: ...


@dataclass(frozen=True)
class Fault:
    # Where set, the key of this fault's error in a simulator's `refusals`.
    reason: ClassVar[str | None] = None

    @property
    def after_effect(self) -> bool:
        """Whether the call takes effect first, and only what follows goes wrong."""
        return False

    def suits(self, call: Call) -> bool:
        return True


@dataclass
class Call:
    """One API call, filled in as the platform handles it."""

    time: float  # when it was handled, which for a held call is after the wait
    method: str
    payload: Json = field(default_factory=dict)
    chat: Chat | None = None
    kind: Kind = "other"
    text: str = ""  # as shown, or as it would have been
    formatted: bool = False
    rich: bool = False
    message_id: int | str | None = None
    status: int = 200
    response: Any = None
    refusal: Literal["injected", "earned"] | None = None
    rate_limited: bool = False  # Meta throttles with a 400, so the status cannot tell
    lost: bool = False  # the connection dropped, with no answer
    fault: Fault | None = None
    reports: list[Webhook] = field(default_factory=list)  # of this send, for the bot's webhook

    @property
    def took_effect(self) -> bool:
        return self.refusal is None

    @property
    def injected(self) -> bool:
        return self.refusal == "injected"

    @property
    def earned(self) -> bool:
        return self.refusal == "earned"


@dataclass(eq=False)
class Room:
    """What the topics of one chat share: an id, limits and penalties."""

    id: Any
    group: bool
    number: int  # in order of opening
    topics: dict[int | str | None, Chat] = field(default_factory=dict)
    homes: dict[str, Chat] = field(default_factory=dict)  # by message id
    owner: int = field(default_factory=fresh_id)
    paused_until: float = -math.inf
    refusing: Fault | None = None


@dataclass(eq=False, repr=False)
class Chat(ABC):
    """One conversation: a private chat, a group, or one topic of either."""

    sim: Host
    room: Room
    topic: int | str | None

    def __post_init__(self) -> None:
        self.calls: list[Call] = []
        self.said: list[Message] = []
        self.staff_said: list[Message] = []
        self.unanswered_taps: set[str] = set()  # whose spinner still turns
        self.pings: list[str] = []
        self.last_heard = self.sim.clock()
        self.typing_until = self._draft_until = -math.inf
        self.typing_label = ""  # where the bot can say what it is doing
        self._draft: Message | None = None
        self._messages: dict[str, Message] = {}
        self.room.topics[self.topic] = self
        self.sim.chats.append(self)

    def __repr__(self) -> str:
        topic = "" if self.topic is None else f" topic {self.topic}"
        return f"<{self.sim.name} chat {self.id}{topic}>"

    @property
    def id(self) -> Any:
        return self.room.id

    @property
    def group(self) -> bool:
        return self.room.group

    # What the user does

    def open_topic(self, topic: int | str | None = None) -> Chat:
        """Another topic or thread of this chat, under the same limits."""
        if not self.sim.has_topics:
            raise ValueError(f"{self.sim.name} has no topics")
        return self.in_topic(topic or fresh_id())

    @abstractmethod
    def say(
        self,
        text: str,
        *,
        sender: str | None = None,
        mention: bool = True,
        reply_to: Message | int | str | None = None,
    ) -> Webhook:
        """`sender` is any name; without one it is the user who opened the chat."""

    @abstractmethod
    def send_file(self, data: bytes, name: str, caption: str = "") -> Webhook:
        """The name gives its media type."""

    @abstractmethod
    def send_voice(self, data: bytes = b"OggS") -> Webhook: ...

    @abstractmethod
    def send_content(self, content: Json) -> Webhook:
        """Any other message, such as a place or a forward, in the platform's own fields."""

    def send_photo(self, data: bytes, caption: str = "") -> Webhook:
        return self.send_file(data, "photo.jpg", caption)

    def send_album(self, photos: Sequence[bytes], caption: str = "") -> list[Webhook]:
        return [self.send_photo(data, "" if n else caption) for n, data in enumerate(photos)]

    def press_stop(self, sender: str | None = None) -> Webhook | None:
        """None when no button is showing."""
        return None

    def tap(
        self, button: Choice | str, message: Message | None = None, *, sender: str | None = None
    ) -> Webhook:
        """Taps the newest button with this label, or the one under `message`.

        A `Message` is a snapshot, so one that was kept makes a stale tap, or a second one.
        """
        for shown in [message] if message else reversed(self.messages):
            for choice in shown.choices:
                if button in (choice, choice.label):
                    return self._tap(shown, choice, sender)
        if message and isinstance(button, Choice):  # A changed client can send any data.
            return self._tap(message, button, sender)
        raise ValueError(f"{self} shows no button {button!r}")

    def _tap(self, message: Message, choice: Choice, sender: str | None) -> Webhook:
        raise ValueError(f"{self.sim.name} has no buttons")

    @property
    def has_staff(self) -> bool:
        """Whether a person can answer in the bot's place, from the platform's own app."""
        return False

    def answer_as_staff(self, text: str) -> Webhook:
        if not self.has_staff:
            raise ValueError(f"nobody can answer in the bot's place in {self}")
        return self._staff_message(text)

    def _staff_message(self, text: str) -> Webhook:
        raise NotImplementedError

    def acknowledge(self, webhook: Webhook, status: int, body: bytes | str | Json = b"") -> None:
        """Tells the platform what the webhook answered. It may answer a command or a tap."""
        return

    def delete(self, message_id: int | str) -> None:
        del self._messages[str(message_id)]
        del self.room.homes[str(message_id)]

    # What the user sees

    @property
    def messages(self) -> list[Message]:
        """The bot's lasting messages, oldest first. The user's own are in `said`."""
        return list(self._messages.values())

    @property
    def draft(self) -> Message | None:
        return self._draft if self.sim.clock() < self._draft_until else None

    @property
    def typing(self) -> bool:
        return self.sim.clock() < self.typing_until

    @property
    def can_stop(self) -> bool:
        return self.stoppable() is not None

    def view(self) -> Json:
        draft = self.draft
        return {
            "platform": self.sim.name,
            "id": self.id,
            "group": self.group,
            "topic": self.topic,
            "said": [message.view() for message in self.said],
            "staff_said": [message.view() for message in self.staff_said],
            "messages": [message.view() for message in self.messages],
            "draft": draft.view() if draft else None,
            "typing": self.typing,
            "can_stop": self.can_stop,
        }

    # What the platform does

    def in_topic(self, topic: int | str | None) -> Chat:
        return self.room.topics.get(topic) or replace(self, topic=topic)

    def user_number(self, sender: str | None) -> int:
        """A name is one user across groups. A private chat has only its owner."""
        return self.sim.users[sender] if sender and self.group else self.room.owner

    def hear(self, message_id: int | str, text: str, sender: str | None) -> None:
        now = self.last_heard = self.sim.clock()
        self.said.append(
            Message(text, plain(text), id=message_id, time=now, sender=sender or "User")
        )
        self.room.homes[str(message_id)] = self

    def hear_staff(self, message_id: int | str, text: str) -> None:
        now = self.sim.clock()
        self.staff_said.append(Message(text, plain(text), id=message_id, time=now, sender="Staff"))

    def find(self, message_id: object) -> Message | None:
        return self._messages.get(str(message_id))

    def quoted(self, target: Message | int | str) -> Message:
        if isinstance(target, Message):
            return target
        for message in (*self.messages, *self.said, *self.staff_said):
            if str(message.id) == str(target):
                return message
        raise ValueError(f"{self} has no message {target}")

    def stoppable(self) -> Message | None:
        showing = [self.draft, *reversed(self.messages)]
        return next((m for m in showing if m and m.stop_data is not None), None)

    def post(self, call: Call, message: Message, message_id: int | str) -> Message:
        self.room.homes[str(message_id)] = self
        self.typing_until = self._draft_until = -math.inf
        return self._store(call, replace(message, id=message_id, time=call.time))

    def rewrite(self, call: Call, old: Message, new: Message) -> Message:
        kept = replace(new, id=old.id, time=old.time, reply_to=old.reply_to, edited=True)
        return self._store(call, kept)

    def show_draft(self, draft: Message | None, seconds: float = 0) -> None:
        self._draft, self._draft_until = draft, self.sim.clock() + seconds

    def _store(self, call: Call, message: Message) -> Message:
        self._messages[str(message.id)] = message
        self.pings += message.pings
        call.message_id = message.id
        return message
