"""A turn's first part: whether a handler is to run for its event, and running it."""

import asyncio
from dataclasses import dataclass, replace

from driplet.chat.errors import NeverAcknowledged, RateLimited, SendError
from driplet.chat.incoming import Handover, Message, Outreach, message_of
from driplet.chat.target import NeedsAcknowledging
from driplet.delivery.driver import Driver
from driplet.turn.access import TurnAccess
from driplet.turn.completion import complete
from driplet.turn.journal import TURNED_DOWN, Attempted, Handled, Journal, Judged, PausedUntil
from driplet.turn.offers import Objection, recognise, remove_used_buttons
from driplet.turn.outreach import is_behind_held
from driplet.turn.plan import Assignment, Handler
from driplet.turn.store import Memory, Store, Surroundings
from driplet.turn.supervision import Supervisor
from driplet.turn.upkeep import keep_up


@dataclass
class Handling:
    assignment: Assignment
    journal: Journal
    driver: Driver
    supervisor: Supervisor
    store: Store
    surroundings: Surroundings
    memory: Memory
    # A person has answered since this turn's event arrived.
    taken_over: bool = False

    def __post_init__(self) -> None:
        # As it was when the turn began, so that a handler which runs again is not cut out.
        began = next(iter(self.journal.attempts), self.surroundings.clock())
        self.paused = self.memory.paused_until > began
        self.starts_silent = self.paused or is_behind_held(self.assignment.event, self.memory)

    async def turn_down_if_failed(self) -> float:
        """A user who saw their message fail will send it again, so it must not run after all.

        Returns the seconds to wait if the platform cannot say yet, or else 0.
        """
        event, target, clock = (
            self.assignment.event,
            self.assignment.target,
            self.surroundings.clock,
        )
        if not (isinstance(event, Message) and isinstance(target, NeedsAcknowledging)):
            return 0.0
        try:
            await target.check_acknowledged(clock() - event.sent_at)
        except NeverAcknowledged:
            self.journal.record(Attempted(clock()))
            self.journal.record(TURNED_DOWN)
        except SendError as error:
            told = error.retry_after if isinstance(error, RateLimited) else 0.0
            return max(told, (clock() - self.assignment.arrived_at) / 4, 1.0)
        return 0.0

    async def run(self, max_attempts: int) -> Handled:
        journal, event = self.journal, self.assignment.event
        attempts, message = len(journal.attempts), message_of(event)
        journal.record(Attempted(self.surroundings.clock()))
        *_, objection = await asyncio.gather(
            journal.flush(), self.driver.budget.refresh(), self._admit()
        )
        if attempts >= max_attempts:
            return self.failed("the function kept stopping before the turn was done")
        if isinstance(event, Handover):
            self._pause(event.seconds)
            return Handled("paused")
        if message is None:
            return await keep_up(event, journal, self.driver, self.store)
        if objection:
            return Handled("ignored", notice=getattr(self.assignment.plan.texts, objection, ""))
        if self._is_left_to_person:
            await complete(message, self.journal, self.store, self.surroundings)
            return Handled("paused" if message.addressed else "ignored")
        if (handler := self._handler) is None:
            return Handled("ignored")
        return await self._capped(message) or await self._call(handler, message)

    def failed(self, reason: str) -> Handled:
        apology = self.assignment.plan.texts.apology(self.journal.tools_with_effect)
        return Handled("failed", reason, apology)

    @property
    def _handler(self) -> Handler | None:
        plan = self.assignment.plan
        return plan.tap_handler if self.journal.tapped else plan.handler

    @property
    def _is_left_to_person(self) -> bool:
        runs_anyway = self.assignment.plan.while_paused and not self.journal.tapped
        return (self.paused or self.taken_over) and not runs_anyway

    async def _admit(self) -> Objection | None:
        """Only a turn that does work counts against the caps."""
        event, journal, at = self.assignment.event, self.journal, self.assignment.arrived_at
        if isinstance(event, Message):
            if objection := await recognise(event, at, self.memory, journal, self.store):
                return objection
            if self._handler and journal.verdict is None and not self._is_left_to_person:
                journal.record(Judged(await self.surroundings.admit(event)))
                if journal.verdict == "daily_cap":
                    self.driver.count("DailyCapReached", 1)
        elif isinstance(event, Outreach) and event.job and journal.verdict is None:
            admitted = await self.surroundings.admit_job()
            journal.record(Judged("admitted" if admitted else "job_cap"))
        return None

    async def _capped(self, message: Message) -> Handled | None:
        match self.journal.verdict:
            case "job_cap":
                return Handled("failed", "this conversation has had as many jobs as one day allows")
            case "user_cap" | "daily_cap" as cap:
                tell = await self.surroundings.may_tell_of_cap(message)
                return Handled("capped", notice=getattr(self.assignment.plan.texts, cap) * tell)
            case "not_allowed":
                return Handled("capped")
        return None

    async def _call(self, handler: Handler, message: Message) -> Handled:
        journal, driver, event = self.journal, self.driver, self.assignment.event
        if isinstance(event, Message):
            remove_used_buttons(message, journal, driver.delivery.writer)
            driver.read_mail()
            await complete(message, journal, self.store, self.surroundings)
        elif isinstance(event, Outreach) and event.as_staff:
            self._pause(None)
        access = TurnAccess(message, journal, driver, self.store, self.surroundings, self.memory)
        access.paused = self.paused or self.taken_over
        access.unprompted = isinstance(event, Outreach)
        handled = await self.supervisor.run(handler, access)
        was_cut = self.taken_over and handled.outcome == "stopped"
        return replace(handled, outcome="paused") if was_cut else handled

    def _pause(self, seconds: float | None) -> None:
        start = self.assignment.arrived_at
        if seconds is None:  # A person's message never shortens a pause.
            until = max(self.memory.paused_until, start + self.surroundings.pause_seconds)
        else:
            until = seconds and start + seconds
        self.journal.record(PausedUntil(until))
