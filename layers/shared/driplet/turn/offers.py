"""Buttons across turns: which were offered, and whether a message chooses one of them.

A platform passes on any id that a client sends, so only the stored offer says what a tap means.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from driplet.chat.buttons import (
    ID_PREFIX,
    MAX_LABEL_CHARS,
    number_in,
    offer_of,
    short_id,
    takes_numbers,
)
from driplet.chat.incoming import Message
from driplet.delivery.progress import Ended, Ending, Piece, Queued
from driplet.delivery.writer import Writer
from driplet.text import Document
from driplet.turn.journal import ConfirmationSettled, Journal, Offer, Tapped, ToolUse
from driplet.turn.store import CONFIRMATION_LIFETIME, Memory, Store

YES, NO = f"{ID_PREFIX}yes", f"{ID_PREFIX}no"
_DOUBLE_TAP_SECONDS = 60.0
# In a group, each member may have one.
_MOST_OPEN_CONFIRMATIONS = 100
_REMOVAL = "tap~0"

# Why a tap does not count. But for the first, these are the names of `Texts`.
Objection = Literal["double_tap", "stale_button", "not_your_button"]


async def recognise(
    message: Message, arrived_at: float, memory: Memory, journal: Journal, store: Store
) -> Objection | None:
    """Journals what the message chooses, and what that does to its sender's open confirmation."""
    if journal.tapped or journal.settled:
        return None
    is_tap, open_id = message.button.startswith(ID_PREFIX), memory.confirming.get(message.sender)
    offer_id = offer_of(message.button) if is_tap else memory.listed * _may_be_choice(message)
    offer = await store.read_offer(offer_id) if offer_id.isalnum() else None
    was_unseen = offer and not is_tap and arrived_at < offer.at
    position = _position(offer, message) if offer and not was_unseen else None
    objection: Objection | None = "stale_button"
    if offer and position is not None:
        objection = _objection(offer, position, message, arrived_at, open_id)
        if objection is None:
            journal.record(Tapped(offer, position))
    if objection and is_tap:
        return objection
    is_answer = offer is not None and objection is None and offer.id == open_id
    asked = offer if is_answer else await store.read_offer(open_id) if open_id else None
    if asked and asked.call and message.addressed:
        if arrived_at - asked.at > CONFIRMATION_LIFETIME:
            journal.record(ConfirmationSettled(asked.call, "expired"))
        else:
            answer: Literal["yes", "no"] = "yes" if journal.known(message).button == YES else "no"
            journal.record(ConfirmationSettled(asked.call, answer if is_answer else "other"))
    return None


def remove_used_buttons(message: Message, journal: Journal, writer: Writer) -> None:
    can = message.button_message_id and "remove_buttons" in writer.methods
    if can and journal.tapped and _REMOVAL not in journal.progress.replies:
        piece = Piece(_REMOVAL, Document(), 1, message.button_message_id, removes_buttons=True)
        journal.record(Queued(piece))
        journal.record(Ended(_REMOVAL, Ending("", "", "", (), "buffer")))


def offers_left(
    message: Message,
    arrived_at: float,
    journal: Journal,
    writer: Writer,
    memory: Memory,
    now: float,
) -> tuple[list[Offer], Memory]:
    """The offers to store after this turn, and the memory that goes with them."""
    offers, confirming = [], dict(memory.confirming)
    settled, was_heeded = journal.settled, journal.verdict == "admitted"
    if journal.tapped and was_heeded:
        offer, position = journal.tapped.offer, journal.tapped.position
        offer = replace(offer, at=arrived_at, used_by=message.id, chosen=position)
        may_retry = journal.handled and journal.handled.failed_harmlessly
        offers.append(replace(offer, reopened_at=now if may_retry else None))
    if settled and (was_heeded or settled.answer != "yes"):
        confirming.pop(message.sender, None)
    # A typed number answers a list only while that is the last thing that the bot said.
    listed = "" if offers or journal.progress.new_messages else memory.listed
    for offer, is_list in _made(message, journal, writer):
        offers.append(offer)
        listed = offer.id if is_list else listed
        if offer.call:
            confirming[offer.asker] = offer.id
    newest = dict(list(confirming.items())[-_MOST_OPEN_CONFIRMATIONS:])
    return offers, replace(memory, listed=listed, confirming=newest)


def _made(message: Message, journal: Journal, writer: Writer) -> Iterator[tuple[Offer, bool]]:
    """Each with whether it became a list, and is the last thing that the turn said."""
    for name, reply in journal.progress.replies.items():
        ending, is_out = reply.ending, not (reply.withheld or writer.outside_window)
        if ending and ending.extras.buttons and reply.sent and is_out:
            ids = tuple(sent.message_id for sent in reply.sent if sent.message_id)
            offer = Offer(
                writer.offer_id(name), ending.extras.buttons, ending.opened_at, message_ids=ids
            )
            if call := call_asked_about(ending, journal):
                offer = replace(offer, call=call, asker=message.sender)
            yield offer, not reply.buttons and name == journal.progress.last_to_speak


def call_asked_about(ending: Ending, journal: Journal) -> ToolUse | None:
    """A handler that ran again may have wanted another call than an earlier question shows."""
    wanted = journal.wanted
    is_its_question = wanted and YES in ending.extras.buttons and ending.body == wanted.question
    return wanted.call if wanted and is_its_question else None


def _may_be_choice(message: Message) -> bool:
    is_own_text = message.kind == "text" and not (message.forwarded_from or message.button)
    is_plain = is_own_text and message.addressed and message.command is None
    return is_plain and len(message.text) <= MAX_LABEL_CHARS


def _position(offer: Offer, message: Message) -> int | None:
    positions = range(len(offer.buttons))
    if message.button:
        return next((n for n in positions if short_id(offer.id, n) == message.button), None)
    if (message.quoted or message.quoted_id) and message.quoted_id not in offer.message_ids:
        return None
    labels = [label.strip().casefold() for label in offer.buttons.values()]
    if (number := number_in(message.text)) is None:
        typed = message.text.strip().casefold()
        return labels.index(typed) if typed in labels else None
    numbers = [n + 1 for n in positions] if takes_numbers(labels) else [*map(number_in, labels)]
    return numbers.index(number) if number in numbers else None


def _objection(
    offer: Offer, position: int, message: Message, arrived_at: float, open_id: str | None
) -> Objection | None:
    if offer.call and offer.asker != message.sender:
        return "not_your_button"
    # `driplet failed --retry` lengthens the id. Its question is closed, so no tool runs again.
    if offer.used_by and message.id.startswith(f"{offer.used_by}/"):
        return None
    if offer.used_by and not (offer.reopened_at and arrived_at > offer.reopened_at):
        is_double = position == offer.chosen and arrived_at - offer.at < _DOUBLE_TAP_SECONDS
        return "double_tap" if is_double else "stale_button"
    return "stale_button" if offer.call and offer.id != open_id else None
