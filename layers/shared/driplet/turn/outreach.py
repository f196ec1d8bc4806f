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
        self.started = 0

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
        self.started += 1
        if self.started > MAX_PER_TURN:
            raise ValueError(f"one turn can start {MAX_PER_TURN:,} others; let a job do the rest")
        name = self._names.take(digest(target, without_fresh_values(as_text(facts))))
        return f"{self._driver.delivery.writer.turn_id}/{name}"


async def hold_for_pause(
    event: Event, turn: str, journal: Journal, before: Memory, surroundings: Surroundings
) -> Memory:
    """What the bot had to say by itself goes out once the pause is over, however that ends.

    It waits in a queue. Only the first may speak, and its turn then hastens the next.
    """
    until = before.paused_until if journal.paused_until is None else journal.paused_until
    wait, held = max(0.0, until - surroundings.clock()), list(before.held)
    withheld = list(_withheld(event, turn, journal)) if isinstance(event, Outreach) else []
    # One that is held again, as the pause grew, keeps its place.
    place = held.index(event.id) if event.id in held else len(held)
    held[place : place + 1] = [each.id for each in withheld if each.id not in held]
    for each in withheld:
        # A second apart, because timers that are due together run in any order.
        await surroundings.schedule(each, wait + held.index(each.id))
    if not wait or until < before.paused_until:
        while held and not await surroundings.hasten(held[0]):
            del held[0]
    return replace(before, paused_until=until if wait else 0.0, held=tuple(held[:_MOST_HELD]))


def is_behind_held(event: Event, memory: Memory) -> bool:
    """Whether something that a pause has held is to go out before this."""
    return isinstance(event, Outreach) and bool(memory.held) and event.id != memory.held[0]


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
