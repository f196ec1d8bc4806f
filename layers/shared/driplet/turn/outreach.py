"""Turns that a turn starts: timers, messages to other conversations, and what a pause held up."""

from collections.abc import Iterator
from dataclasses import astuple, replace
from functools import partial

from driplet.chat.incoming import Event, Message, Outreach
from driplet.chat.outreach_checks import MAX_SEND_CHARS
from driplet.chat.parts import Extras
from driplet.delivery.driver import Driver
from driplet.delivery.fingerprints import as_text, digest, without_fresh_values
from driplet.delivery.names import Names
from driplet.turn.journal import Journal
from driplet.turn.offers import call_asked_about
from driplet.turn.store import Memory, Surroundings

MAX_PER_TURN = 1_000
_MOST_HELD = 200


class Starter:
    """Its ids are the same when a handler runs again, and an id is scheduled only once."""

    def __init__(
        self, message: Message, driver: Driver, names: Names, surroundings: Surroundings
    ) -> None:
        self._message = message
        self._driver = driver
        self._names = names
        self._surroundings = surroundings
        self._started = 0

    async def later(self, conversation: str, job: str, seconds: float, data: object) -> None:
        timer = Outreach(conversation, self._id(conversation, job, data), job, data)
        if conversation == self._message.conversation:
            timer = replace(timer, sender=self._message.sender)
            await self._driver.ask(partial(self._surroundings.schedule, timer, seconds))
        else:
            await self._driver.ask(partial(self._surroundings.send, timer, seconds))

    async def send(self, conversation: str, text: str, extras: Extras, as_staff: bool) -> None:
        id = self._id(conversation, text, extras.buttons, [file.name for file in extras.files])
        outreach = Outreach(conversation, id, text=text, extras=extras, as_staff=as_staff)
        await self._driver.ask(partial(self._surroundings.send, outreach, 0))

    def _id(self, target: str, *facts: object) -> str:
        self._started += 1
        if self._started > MAX_PER_TURN:
            raise ValueError(f"one turn can start {MAX_PER_TURN:,} others; let a job do the rest")
        name = self._names.take(digest(target, without_fresh_values(as_text(facts))))
        return f"{self._driver.delivery.writer.turn_id}/{name}"


async def hold_for_pause(
    event: Event, turn: str, journal: Journal, before: Memory, surroundings: Surroundings
) -> Memory:
    """What the bot had to say by itself goes out once the pause is over, however that ends."""
    until = before.paused_until if journal.paused_until is None else journal.paused_until
    now, was_cut_short = surroundings.clock(), until < before.paused_until
    for id in before.held if was_cut_short else ():
        await surroundings.hasten(id)
    held = list(before.held) if now < _all_due_at(before) and not was_cut_short else []
    is_over = now >= until and not held
    for each in _withheld(event, turn, journal) if isinstance(event, Outreach) else ():
        if each.id not in held:  # One that is held again, as the pause grew, keeps its place.
            place = held.index(event.id) if event.id in held else len(held)
            held[place : place + 1] = [each.id]
        # A second apart, because timers that are due together run in any order.
        due = now if is_over else until + held.index(each.id)
        await surroundings.schedule(each, max(0.0, due - now))
    if is_over:
        return replace(before, paused_until=0.0, held=())
    return replace(before, paused_until=until, held=tuple(held[-_MOST_HELD:]))


def is_behind_held(event: Event, memory: Memory, now: float) -> bool:
    """Whether what a pause has held is still going out, and must not be overtaken by this."""
    all_are_listed = len(memory.held) < _MOST_HELD
    is_new = isinstance(event, Outreach) and all_are_listed and event.id not in memory.held
    return is_new and now < _all_due_at(memory)


def _all_due_at(memory: Memory) -> float:
    return memory.paused_until + len(memory.held)


def _withheld(event: Outreach, turn: str, journal: Journal) -> Iterator[Outreach]:
    for name, reply in journal.progress.replies.items():
        ending = reply.ending
        if ending and reply.withheld and not (reply.sent or ending.cancelled or ending.shortfall):
            if call := call_asked_about(ending, journal):
                id, sender = f"{turn}/{name}", event.message.sender
                yield Outreach(
                    event.conversation, id, "", astuple(call), ending.body, sender=sender
                )
                continue
            text = "\n\n".join(filter(None, (ending.body, ending.status)))
            starts = range(0, len(text) or 1, MAX_SEND_CHARS)
            for start in starts:
                is_last = start == starts[-1]
                yield Outreach(
                    event.conversation,
                    f"{turn}/{name}/{start}",
                    text=text[start : start + MAX_SEND_CHARS],
                    extras=ending.extras if is_last else Extras(format=ending.extras.format),
                )
