"""Which waiting messages make up the next turn. No I/O."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeGuard

from driplet.bot.router import Bot
from driplet.channels.inbound import as_quoted, with_content
from driplet.chat.attachment import MAX_FILES
from driplet.chat.incoming import Event, Handover, Message, Outreach
from driplet.chat.wording import forward, lines
from driplet.runtime.pastes import PIECE_SECONDS, is_long
from driplet.store.event_shapes import MAX_TEXT_CHARS
from driplet.store.inbox import Waiting, arrival_of

MAX_MERGED = 20


def quiet_seconds(turn: Sequence[Waiting], bot: Bot) -> float:
    """How long to wait for more after the last of these arrived."""
    last = turn[-1].event
    is_piece = isinstance(last, Message) and last.mergeable and _may_go_on(last)
    return max(bot.debounce * _is_plain(turn[0].event), PIECE_SECONDS * is_piece)


def next_turn(inbox: Sequence[Waiting], bot: Bot) -> list[Waiting]:
    """The oldest event, with its other pieces and the plain messages that its sender added."""
    turn = list(inbox[:1])
    if not (turn and isinstance(first := turn[0].event, Message) and first.mergeable):
        return turn
    together = [first]
    for waiting in inbox[1:]:
        message = waiting.event
        if isinstance(message, Handover | Outreach):  # What follows them may be answered otherwise.
            break
        if not isinstance(message, Message) or message.sender != first.sender:
            continue
        gap = arrival_of(waiting.entry) - arrival_of(turn[-1].entry)
        belongs = _is_next_piece(together[-1], message, gap) or _asks_alike(together, message, bot)
        together.append(message)
        if not (belongs and _is_plain(message) and _fit_one_message(together)):
            break
        turn.append(waiting)
    return turn


def _fit_one_message(messages: Sequence[Message]) -> bool:
    """It has one text and one stretch of speech."""
    return (
        sum(len(each.text) + len(each.details) for each in messages) <= MAX_TEXT_CHARS
        and len({file for each in messages for file in each.attachments}) <= MAX_FILES
        and len(_ways_of_saying(messages)) <= 2
    )


def _ways_of_saying(messages: Sequence[Message]) -> list[str]:
    """Such as ["speech", "text"] for voice notes that were followed by typed words."""
    ways: list[str] = []
    for message in messages:
        speaks = any(file.kind == "voice" and not file.quoted for file in message.attachments)
        ways += ["text"] * bool(message.text) + ["speech"] * speaks
    return [way for way, _ in groupby(ways)]


def _is_plain(event: Event) -> TypeGuard[Message]:
    return isinstance(event, Message) and event.mergeable and event.command is None


def _may_go_on(message: Message) -> bool:
    return bool(message.album or message.forwarded_from) or is_long(message)


def _is_next_piece(before: Message, message: Message, gap: float) -> bool:
    if before.album:
        # WhatsApp's albums have no id, so two captions mean two requests.
        return before.album == message.album and not (before.text and message.text)
    return is_long(before) and message.kind == "text" and gap <= PIECE_SECONDS


def _asks_alike(together: Sequence[Message], message: Message, bot: Bot) -> bool:
    """A turn has one handler and one match, so a message with another would go unanswered."""
    first = next((each for each in together if each.text), together[0])
    is_addressed = message.addressed and any(each.addressed for each in together)
    # A quote stands above all of the merged text.
    quotes_alike = _quote(message) in (("", ""), _quote(together[0]))
    is_same_request = _is_plain(first) and _request(bot, message) == _request(bot, first)
    return is_addressed and quotes_alike and is_same_request


def _quote(message: Message) -> tuple[str, str]:
    return message.quoted, message.quoted_id


def _request(bot: Bot, message: Message) -> object:
    route, match = bot.route(message)
    lacks_content = message.kind if message.kind in ("unreadable", "withheld") else None
    return lacks_content, match and (route, match.groups())


def merged(events: Sequence[Event]) -> Event:
    """One message that says what they all say, to be answered where the last was sent."""
    messages = [event for event in events if isinstance(event, Message)]
    if len(messages) < 2:
        return events[0]
    if len({message.forwarded_from for message in messages}) > 1:
        messages = list(map(_with_forward_set_apart, messages))
    first, rest = messages[0], lines(message.text for message in messages[1:])
    whole = replace(
        messages[-1],
        text=lines([first.text, rest]),
        merged_ids=tuple(message.id for message in messages[:-1]),
        command=first.command,
        argument=lines([first.argument, rest]) if first.command else "",
        quoted=lines(dict.fromkeys(message.quoted for message in messages)),
        quoted_id=next((each.quoted_id for each in messages if each.quoted_id), ""),
        speech_first=_ways_of_saying(messages)[:1] == ["speech"],
        addressed=any(message.addressed for message in messages),
    )
    files = dict.fromkeys(file for message in messages for file in message.attachments)
    details = lines(message.details for message in messages)
    return with_content(whole, list(files), details) if files or details or whole.text else whole


def _with_forward_set_apart(message: Message) -> Message:
    if not message.forwarded_from:
        return message
    details = lines([forward(message.forwarded_from, message.text), message.details])
    files = tuple(as_quoted(message.attachments))
    return replace(message, text="", forwarded_from="", details=details, attachments=files)
