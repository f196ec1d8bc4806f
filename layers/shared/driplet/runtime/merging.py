"""Which waiting messages make up the next turn. No I/O."""

from collections.abc import Sequence
from dataclasses import replace

from driplet.bot.router import Bot
from driplet.chat.incoming import Message
from driplet.store.inbox import MAX_TEXT_CHARS, Waiting

MAX_MERGED = 20
MAX_PHOTOS = 10


def is_plain(message: Message) -> bool:
    return message.mergeable and message.command is None


def next_turn(inbox: Sequence[Waiting], bot: Bot) -> list[Waiting]:
    """The oldest message, with the plain ones that its sender followed it with."""
    turn = list(inbox[:1])
    for waiting in inbox[1:]:
        first, message = turn[0].message, waiting.message
        if message.sender != first.sender:
            continue
        together = [*(earlier.message for earlier in turn), message]
        if not (
            all(map(is_plain, together))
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
    match, handler = bot.match(message.text)
    return handler, match and match.groups()


def merged(messages: Sequence[Message]) -> Message:
    """One message that says what they all say, to be answered where the last was sent."""
    photos = tuple(photo for message in messages for photo in message.photos)
    return replace(
        messages[-1],
        text="\n".join(message.text for message in messages if message.text),
        quoted="\n".join(dict.fromkeys(message.quoted for message in messages if message.quoted)),
        photos=photos,
        kind="photo" if photos else messages[-1].kind,
    )
