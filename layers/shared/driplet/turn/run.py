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

from driplet.chat.incoming import Message, Outreach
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
from driplet.turn.access import open_replies
from driplet.turn.ending import TurnEnd
from driplet.turn.handling import Handling
from driplet.turn.journal import Deferred, Handled, Journal, Obeyed
from driplet.turn.plan import Assignment
from driplet.turn.store import Memory, Store, Surroundings
from driplet.turn.supervision import Supervisor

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
        plan, target, event = assignment.plan, assignment.target, assignment.event
        address = event.address
        self.journal = journal
        self._assignment = assignment
        self._store = store
        self._surroundings = surroundings
        self._clock = surroundings.clock
        self._idle_stops: set[str] = set()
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
        self._handling = Handling(
            assignment, journal, self._driver, self.supervisor, store, surroundings, memory
        )
        self._is_from_staff = isinstance(event, Outreach) and event.as_staff
        if self._handling.starts_silent and journal.paused_until != 0 and not self._is_from_staff:
            self._delivery.silence(True)

    def make_way(self, request: str) -> None:
        """A person has answered, so the bot sends nothing more."""
        if not (self._handling.taken_over or self._is_from_staff):
            self._handling.taken_over = True
            self._driver.post(self._delivery.silence, True)
            # A handler that is meant for pauses may have a message to pass on to that person.
            if self._assignment.plan.while_paused:
                self._driver.stop(None)
            else:
                self.stop(request)

    def stop(self, request: str, stream_id: int | None = None) -> None:
        """Obey a user's request, once: stop the stream that it names, or else whatever runs."""
        journal, delivery = self.journal, self._delivery
        if request in journal.obeyed or request in self._idle_stops:
            return
        if self._driver.stop(stream_id):
            journal.record(Obeyed(request))
            self.supervisor.wind_down()
            return
        if not isinstance(self._assignment.event, Message):
            if stream_id is None:
                self._idle_stops.add(request)
            return  # The user did not ask for it, so a stop can end only what they see streaming.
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
                ).run(self._handling.memory)
                self._measure()
            return wait
        finally:
            self._surroundings.emit(self._metrics)

    async def _advance(self, max_attempts: int) -> float:
        journal, driver, plan = self.journal, self._driver, self._assignment.plan
        if not journal.attempts and (wait := await self._handling.turn_down_if_failed()):
            return wait
        if journal.handled is None and journal.progress.refusal is None:
            journal.record(await self._handling.run(max_attempts))
        else:
            await driver.budget.refresh()
        handled = journal.handled or Handled("refused")
        if isinstance(self._assignment.event, Message | Outreach):
            notice = "" if handled.outcome in ("stopped", "paused") else plan.texts.cut_off
            driver.post(self._delivery.close, notice, self._clock())
        # Whoever asked for nothing is owed no apology.
        asked = isinstance(self._assignment.event, Message)
        tells = asked and (plan.tells_user or handled.outcome != "failed")
        if handled.notice and tells and not journal.progress.refusal:
            await self._say(handled.notice)
        await driver.ask(driver.settle)
        return self._defer() if journal.progress.outbox else 0.0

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
            reason = f"the handler was still running after the {limit}"
            self.journal.record(self._handling.failed(reason))
        else:
            logger.info("Handing the turn over before the function's deadline")
        return 1.0

    def _achievements(self) -> int:
        revisions = sum(reply.revision for reply in self.journal.progress.replies.values())
        return revisions + len(self.journal.finished)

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
        for name, reply in progress.replies.items():
            sent += (
                SentMessage(each.message_id, each.text, each.verbatim, buttons=each.buttons)
                for each in reply.sent
            )
            reopened = progress.unfinished_text(name)
            sent += (SentMessage(id, text.text) for id, text in reopened if id and text)
            sent += [SentMessage(None, "", files=reply.files)] if reply.files else []
        draft = target.restore(sent)
        # A stream's text in the outbox is what its draft showed, and is about to replace it.
        if draft and not any(piece.in_stream for piece in progress.outbox):
            is_source = self._assignment.target.capabilities.format == "source"
            # Unless a stream is known to be unfinished, a name with no origin stands for any.
            unfinished = (name for name, each in progress.replies.items() if not each.ending)
            name = next(unfinished, f"draft{len(progress.replies)}")
            document = Document(draft) if is_source else parse(draft)
            progress.show(Preview(name, progress.replies[name].revision, document))

    def _measure(self) -> None:
        arrived_at, first_text_at = self._assignment.arrived_at, self._driver.first_text_at
        if isinstance(self._assignment.event, Message) and self._assignment.event.addressed:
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
