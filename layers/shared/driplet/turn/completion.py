"""Finds what a webhook left out of a message: the text that it quotes, names, the thread."""

from contextlib import aclosing
from dataclasses import replace

from driplet.chat.incoming import Message
from driplet.turn.journal import Journal, Learned
from driplet.turn.store import Store, Surroundings

_MOST_EXCHANGES_SEARCHED = 200
_UNKNOWN_QUOTE = "[an earlier message that is not on record]"
_FOUND_LATER = ("text", "sender_name", "quoted", "details")


async def complete(
    message: Message, journal: Journal, store: Store, surroundings: Surroundings
) -> None:
    """What it finds is journalled, so that a handler which runs again gets the same message."""
    if journal.learned:
        return
    last_known = await _newest_id(store) if message.in_thread else ""
    whole = await surroundings.complete(message, last_known)
    if message.quoted_id and not message.quoted:
        whole = replace(whole, quoted=await _text_of(message.quoted_id, store))
    found = {name: getattr(whole, name) for name in _FOUND_LATER}
    if news := {name: value for name, value in found.items() if value != getattr(message, name)}:
        journal.record(Learned(news))


async def _newest_id(store: Store) -> str:
    async with aclosing(store.read_transcript()) as exchanges:
        async for exchange in exchanges:
            if exchange.asked:
                return exchange.asked[-1]
    return ""


async def _text_of(message_id: str, store: Store) -> str:
    left = _MOST_EXCHANGES_SEARCHED
    async with aclosing(store.read_transcript()) as exchanges:
        async for exchange in exchanges:
            if message_id in exchange.asked:
                by_people = (line for line in exchange.lines if line.role in ("user", "staff"))
                return next((line.text for line in by_people), "")
            for sent in exchange.sent:
                if sent.message_id == message_id:
                    return sent.text
            if not (left := left - 1):
                break
    return _UNKNOWN_QUOTE
