"""One turn, from wherever its journal left off: run the handler, empty the outbox, and end.

The worker, the web chat and `BotTester` all run it, each on a store of its own.
"""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

from driplet.chat.incoming import Handover, Message, Outreach, message_of
from driplet.chat.target import KeepsDrafts, SentMessage, optional_methods
from driplet.delivery.budget import Budget
from driplet.delivery.driver import Driver
from driplet.delivery.hooks import Hooks
from driplet.delivery.options import StreamOptions
from driplet.delivery.progress import Preview
from driplet.delivery.racing import first_of
from driplet.delivery.retries import RETRIES
from driplet.delivery.state import Delivery
from driplet.delivery.tracked_state import TrackedState
from driplet.delivery.writer import Writer
from driplet.text import Document, parse
from driplet.turn.access import TurnAccess, open_replies
from driplet.turn.completion import complete
from driplet.turn.ending import TurnEnd
from driplet.turn.journal import Attempted, Deferred, Handled, Journal, Judged, Obeyed, PausedUntil
from driplet.turn.offers import Objection, recognise, remove_used_buttons
from driplet.turn.plan import Assignment, Handler
from driplet.turn.store import Memory, Store, Surroundings
from driplet.turn.supervision import Supervisor
from driplet.turn.upkeep import keep_up

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 8
# Counted from the message's arrival, so that the turns which queued in an outage end with it.
OUTBOX_LIFETIME = 24 * 3600.0
_LEAST_OUTBOX_SECONDS = 600.0
# A reply that begins this close to the end of a platform's window may not make it.
_WINDOW_MARGIN = 60.0


class Turn:
    @classmethod
    async def open(cls, assignment: Assignment, store: Store, surroundings: Surroundings) -> Self:
        (records, previews), memory = await asyncio.gather(
            store.read_journal(), store.read_memory()
        )
        journal = Journal(records, store.write_journal)
        for preview in previews:
            journal.progress.show(preview)
        outbox = journal.progress.outbox
        for position, piece in enumerate(list(outbox)):
            if piece.file:
                outbox[position] = replace(piece, file=await store.read_file(piece.file))
        return cls(assignment, store, surroundings, journal, memory)

    def __init__(
        self,
        assignment: Assignment,
        store: Store,
        surroundings: Surroundings,
        journal: Journal,
        memory: Memory,
    ) -> None:
        plan, target, address = assignment.plan, assignment.target, assignment.event.address
        self.journal = journal
        self._assignment = assignment
        self._store = store
        self._surroundings = surroundings
        self._clock = surroundings.clock
        self._memory = memory
        self._message = message_of(assignment.event)
        self._taken_over = False
        self._metrics: defaultdict[str, float] = defaultdict(float)
        writer = Writer(
            target.capabilities,
            optional_methods(target),
            journal.progress,
            assignment.id,
            durable=True,
            texts=plan.texts,
            has_hooks=bool(plan.before_send),
            redact=surroundings.redact,
            outside_window=self._is_outside_window(),
        )
        # Once the state machine does the waiting, each wake-up makes one try.
        self._delivery = Delivery(writer, journal.record, 0 if journal.deferred else RETRIES)
        run_hook = surroundings.bot_loop.run_hook
        self._driver = Driver(
            target,
            self._delivery,
            Budget(target.capabilities.limits, store.ledger, self._clock),
            Hooks(
                plan.before_send, plan.after_send, address.channel, address.conversation, run_hook
            ),
            _Safekeeping(store, journal),
            self._count,
        )
        self.supervisor = Supervisor(self._driver)
        if "restore" in writer.methods and journal.attempts:
            self._restore(cast(KeepsDrafts, target))
        self._delivery.take_over(self._clock())
        if journal.obeyed:
            self.supervisor.wind_down()
        # As it was when the turn began, so that a handler which runs again is not cut out.
        self._paused = memory.paused_until > next(iter(journal.attempts), self._clock())
        if self._paused and journal.paused_until != 0:
            self._delivery.silence(True)

    def make_way(self, request: str) -> None:
        """A person has answered, so nothing more is sent. Only a job goes on with its work."""
        if not self._taken_over:
            self._taken_over = True
            self._driver.post(self._delivery.silence, True)
            if isinstance(self._assignment.event, Message):
                self.stop(request)
            else:
                self._driver.stop(None)

    def stop(self, request: str, stream_id: int | None = None) -> None:
        """Obey a user's request, once: stop the stream that it names, or else whatever runs."""
        journal, delivery = self.journal, self._delivery
        if request in journal.obeyed:
            return
        if self._driver.stop(stream_id):
            journal.record(Obeyed(request))
            self.supervisor.wind_down()
            return
        unfinished = (name for name, each in journal.progress.replies.items() if not each.ending)
        if stream_id is None or stream_id in map(delivery.writer.stream_id, unfinished):
            self.supervisor.stop()

    async def run(self, deadline: float = math.inf, max_attempts: int = MAX_ATTEMPTS) -> float:
        """Returns the seconds until it should run again, or 0 if it has ended."""
        try:
            handing_over = self._hand_over_at(deadline)
            wait = await first_of(self._advance(max_attempts), self._driver.run(), handing_over)
            await asyncio.gather(self.journal.flush(), self._driver.budget.save())
            if not wait:
                await TurnEnd(
                    self._assignment, self.journal, self._driver, self._store, self._surroundings
                ).run(self._memory)
                self._measure()
            return wait
        finally:
            self._surroundings.emit(self._metrics)

    async def _advance(self, max_attempts: int) -> float:
        journal, driver, plan = self.journal, self._driver, self._assignment.plan
        if journal.handled is None and journal.progress.refusal is None:
            journal.record(await self._handle(max_attempts))
        else:
            await driver.budget.refresh()
        handled = journal.handled or Handled("refused")
        if self._message is not None:
            notice = "" if handled.outcome in ("stopped", "paused") else plan.texts.cut_off
            driver.post(self._delivery.close, notice, self._clock())
        # Whoever asked for nothing is owed no apology.
        asked = isinstance(self._assignment.event, Message)
        tells = asked and (plan.tells_user or handled.outcome != "failed")
        if handled.notice and tells and not journal.progress.refusal:
            await self._say(handled.notice)
        await driver.ask(driver.settle)
        return self._defer() if journal.progress.outbox else 0.0

    async def _handle(self, max_attempts: int) -> Handled:
        journal, event, message = self.journal, self._assignment.event, self._message
        attempts, texts = len(journal.attempts), self._assignment.plan.texts
        journal.record(Attempted(self._clock()))
        *_, objection = await asyncio.gather(
            journal.flush(), self._driver.budget.refresh(), self._admit()
        )
        if attempts >= max_attempts:
            return self._failed("the function kept stopping before the turn was done")
        if isinstance(event, Handover):
            return self._hand_to_person(event)
        if message is None:
            return await keep_up(event, journal, self._driver, self._store)
        if objection:
            return Handled("ignored", notice=getattr(texts, objection, ""))
        if self._is_left_to_person:
            await complete(message, journal, self._store, self._surroundings)
            return Handled("paused" if message.addressed else "ignored")
        if (handler := self._handler) is None:
            return Handled("ignored")
        if journal.verdict == "job_cap":
            return Handled("failed", "this conversation has had as many jobs as one day allows")
        if journal.verdict in ("user_cap", "daily_cap"):
            tell = await self._surroundings.may_tell_of_cap(message)
            return Handled("capped", notice=getattr(texts, journal.verdict) if tell else "")
        if journal.verdict == "not_allowed":
            return Handled("capped")
        if isinstance(event, Message):
            remove_used_buttons(message, journal, self._delivery.writer)
            self._driver.read_mail()
            await complete(message, journal, self._store, self._surroundings)
        access = TurnAccess(
            message, journal, self._driver, self._store, self._surroundings, self._memory
        )
        handled = await self.supervisor.run(handler, access)
        was_cut = self._taken_over and handled.outcome == "stopped"
        return replace(handled, outcome="paused") if was_cut else handled

    @property
    def _handler(self) -> Handler | None:
        plan = self._assignment.plan
        return plan.tap_handler if self.journal.tapped else plan.handler

    @property
    def _is_left_to_person(self) -> bool:
        runs_anyway = self._assignment.plan.while_paused and not self.journal.tapped
        return (self._paused or self._taken_over) and not runs_anyway

    async def _admit(self) -> Objection | None:
        """Only a turn that does work counts against the caps."""
        event, journal, arrived_at = (
            self._assignment.event,
            self.journal,
            self._assignment.arrived_at,
        )
        if isinstance(event, Message):
            if objection := await recognise(event, arrived_at, self._memory, journal, self._store):
                return objection
            if self._handler and journal.verdict is None and not self._is_left_to_person:
                journal.record(Judged(await self._surroundings.admit(event)))
                if journal.verdict == "daily_cap":
                    self._count("DailyCapReached", 1)
        elif isinstance(event, Outreach) and event.job and journal.verdict is None:
            admitted = await self._surroundings.admit_job()
            journal.record(Judged("admitted" if admitted else "job_cap"))
        return None

    def _hand_to_person(self, event: Handover) -> Handled:
        start = self._assignment.arrived_at
        if event.seconds is None:  # A person's message never shortens a pause.
            until = max(self._memory.paused_until, start + self._surroundings.pause_seconds)
        else:
            until = event.seconds and start + event.seconds
        self.journal.record(PausedUntil(until))
        return Handled("paused")

    def _is_outside_window(self) -> bool:
        event, window = self._assignment.event, self._assignment.target.capabilities.reply_window
        if not (isinstance(event, Outreach) and event.contact and window):
            return False
        began = next(iter(self.journal.attempts), self._clock())
        return began - event.contact.heard_at > window - _WINDOW_MARGIN

    async def _hand_over_at(self, deadline: float) -> float:
        """Stops between two calls, so that none has an unknown outcome.

        Another run helps only a handler that was still finishing replies or steps.
        """
        seconds = deadline - self._clock()
        await asyncio.sleep(seconds / 2)
        halfway = self._achievements()
        await asyncio.sleep(deadline - self._clock())
        await self._driver.halt()
        if self.journal.handled is None and self._achievements() == halfway:
            limit = f"{seconds:.0f} s that the function's timeout leaves it"
            self.journal.record(self._failed(f"the handler was still running after the {limit}"))
        else:
            logger.info("Handing the turn over before the function's deadline")
        return 1.0

    def _achievements(self) -> int:
        revisions = sum(reply.revision for reply in self.journal.progress.replies.values())
        return revisions + len(self.journal.finished)

    def _failed(self, reason: str) -> Handled:
        apology = self._assignment.plan.texts.apology(self.journal.tools_with_effect)
        return Handled("failed", reason, apology)

    async def _say(self, text: str) -> None:
        replies, _ = open_replies(self.journal, self._driver, TrackedState())
        try:
            await replies.say(text, StreamOptions())
        except Exception:  # A hook raised, or the chat is gone. The turn must end all the same.
            logger.exception("Could not tell the user")

    def _defer(self) -> float:
        """The seconds to leave the outbox alone, or 0 if it is time to give it up."""
        journal, now = self.journal, self._clock()
        if journal.deferred is None:
            self._count("DeferredSends", 1)
        deferred = journal.deferred or Deferred(now, now)
        if self._driver.first_text_at is not None:
            deferred = replace(deferred, stuck_since=now)
        if deferred != journal.deferred:
            journal.record(deferred)
        self._metrics["OutboxAge"] = now - deferred.first_at
        expires = self._assignment.arrived_at + OUTBOX_LIFETIME
        left = max(expires, deferred.first_at + _LEAST_OUTBOX_SECONDS) - now
        if left <= 0 and journal.handled is not None:
            reason = "the platform could not be reached for 24 hours"
            journal.record(replace(journal.handled, outcome="failed", failure=reason))
            return 0.0
        backoff = min(max((now - deferred.stuck_since) / 4, 3.0), 300.0)
        for_outbox = self._delivery.outbox_wait(now, self._driver.budget.ledger)
        wait = min(max(for_outbox, backoff), left + 1)
        logger.info("The rest of the reply waits in the outbox", extra={"wait": wait})
        return wait

    def _restore(self, target: KeepsDrafts) -> None:
        progress = self.journal.progress
        sent: list[SentMessage] = []
        for reply in progress.replies.values():
            sent += (SentMessage(each.message_id, each.text, each.verbatim) for each in reply.sent)
            if reply.buttons:
                sent[-1] = replace(sent[-1], buttons=reply.buttons)
            sent += [SentMessage(None, "", files=reply.files)] if reply.files else []
        if draft := target.restore(sent):
            is_source = self._assignment.target.capabilities.format == "source"
            # A name with no origin, since nobody knows which stream it was.
            name = f"draft{len(progress.replies)}"
            progress.show(Preview(name, 0, Document(draft) if is_source else parse(draft)))

    def _measure(self) -> None:
        arrived_at, first_text_at = self._assignment.arrived_at, self._driver.first_text_at
        if isinstance(self._assignment.event, Message):
            self._metrics["ReplyTime"] = self._clock() - arrived_at
            if first_text_at and len(self.journal.attempts) == 1 and not self.journal.deferred:
                self._metrics["TimeToFirstText"] = first_text_at - arrived_at

    def _count(self, metric: str, amount: float) -> None:
        self._metrics[metric] += amount


@dataclass(frozen=True)
class _Safekeeping:
    store: Store
    journal: Journal

    async def confirm(self) -> None:
        await self.store.confirm()

    async def save_records(self) -> None:
        await self.journal.flush()

    async def save_previews(self, previews: Sequence[Preview]) -> None:
        await self.store.write_previews(previews)

    async def expect_echo(self, text: str) -> None:
        await self.store.expect_echo(text)

    async def find_report(self, tag: str) -> str | None:
        return await self.store.find_report(tag)
