"""Which waiting messages make up the next turn. No I/O."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from driplet.bot.router import Bot
from driplet.chat.incoming import Event, Message
from driplet.store.inbox import MAX_TEXT_CHARS, Waiting

MAX_MERGED = 20
MAX_PHOTOS = 10


def is_plain(event: Event) -> TypeGuard[Message]:
    return isinstance(event, Message) and event.mergeable and event.command is None


def next_turn(inbox: Sequence[Waiting], bot: Bot) -> list[Waiting]:
    """The oldest event, with the plain messages that its sender followed it with."""
    turn = list(inbox[:1])
    if not (turn and is_plain(first := turn[0].event)):
        return turn
    together = [first]
    for waiting in inbox[1:]:
        message = waiting.event
        if not isinstance(message, Message) or message.sender != first.sender:
            continue
        together.append(message)
        if not (
            is_plain(message)
            and (message.kind == "unreadable") == (first.kind == "unreadable")
            and _request(bot, message) == _request(bot, first)
            and sum(len(m.text) for m in together) <= MAX_TEXT_CHARS
            and sum(len(m.photos) for m in together) <= MAX_PHOTOS
        ):
            break
        turn.append(waiting)
    return turn


def _request(bot: Bot, message: Message) -> object:
    """A turn has one handler and one match, so a message with another would go unanswered."""
    route, match = bot.route(message)
    return match and (route, match.groups())


def merged(events: Sequence[Event]) -> Event:
    """One message that says what they all say, to be answered where the last was sent."""
    messages = [event for event in events if isinstance(event, Message)]
    if len(messages) < 2:
        return events[0]
    photos = tuple(photo for message in messages for photo in message.photos)
    return replace(
        messages[-1],
        text="\n".join(message.text for message in messages if message.text),
        quoted="\n".join(dict.fromkeys(message.quoted for message in messages if message.quoted)),
        photos=photos,
        kind="photo" if photos else messages[-1].kind,
    )
