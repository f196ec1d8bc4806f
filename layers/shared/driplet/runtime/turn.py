"""One turn, from wherever its journal left off: run the handler, empty the outbox, and end.

Its notes in the journal:
    began      when the first attempt did
    attempts   how often the handler was started
    rested     the last attempt that stopped with no call in flight
    errors     how often the handler raised
    obeyed     the stop requests that have stopped their stream
    verdict    whether the turn was admitted
    outcome    how the handler's part ended; once set, the handler never runs again
    failure    the reason for the failure record
    deferred   when the outbox was first left to the state machine
    stuck      since when nothing in it has gone out
    resends    for a report of an undelivered message, the number of this copy
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from driplet.bot.context import Context
from driplet.bot.router import Bot
from driplet.chat.errors import Refused
from driplet.chat.target import StreamTarget
from driplet.delivery.budget import Budget, MemoryShelf, Shelf
from driplet.delivery.journal import Entry, Journal
from driplet.delivery.line import Line
from driplet.delivery.options import supports
from driplet.delivery.outbox import RETRIES, Outbox, being_cancelled
from driplet.delivery.speaker import Speaker
from driplet.runtime.admission import admit, user_of
from driplet.runtime.backend import DeployedBackend
from driplet.runtime.merging import merged
from driplet.runtime.records import file_turn, take_report
from driplet.runtime.services import Services
from driplet.runtime.telemetry import logging_turn
from driplet.store.inbox import Waiting, key_of
from driplet.store.lease import Lease
from driplet.store.ledgers import TableShelf
from driplet.store.table import DAY
from driplet.store.usage import Usage

logger = logging.getLogger(__name__)

MAX_HANDLER_ERRORS = 3
OUTBOX_LIFETIME = DAY
_OUTCOME_METRICS = {
    "answered": "TurnsAnswered",
    "failed": "TurnsFailed",
    "refused": "TurnsRefused",
    "capped": "TurnsCapped",
    "reported": "UndeliveredMessages",
}


class Turn:
    def __init__(
        self,
        services: Services,
        bot: Bot,
        lease: Lease,
        messages: Sequence[Waiting],
        entries: Sequence[Entry],
        own_target: StreamTarget | None,
    ) -> None:
        """`own_target` is one that only this process can reach, in place of the channel's."""
        self._services = services
        self._bot = bot
        self._lease = lease
        self._messages = messages
        self._id = key_of(messages[0].entry)
        self._message = message = merged([waiting.message for waiting in messages])
        store = partial(lease.write_journal, [waiting.entry for waiting in messages])
        self._journal = Journal(entries, store)
        self._notes, self._note = self._journal.notes, self._journal.note
        self._metrics: defaultdict[str, float] = defaultdict(float)
        target = own_target or services.channel(message.channel).target(message)
        shelf: Shelf = MemoryShelf() if own_target else TableShelf(services.table, message.chat)
        budget = Budget(target.capabilities.limits, shelf, services.clock)
        hooks = bot.hooks_for(message)
        self._line = Line(
            target, budget, self._id, self._journal, hooks, bot.texts, self._count, lease.guard
        )
        self._line.on_stream_start = self.obey_stops
        # Once the state machine does the waiting, each wake-up makes one try.
        retries = 0 if "deferred" in self._notes else RETRIES
        self._speaker = Speaker(self._line, Outbox(self._line, retries=retries))

    async def run(self, max_attempts: int) -> float:
        """Returns the seconds until it should run again, or 0 if it has ended."""
        with logging_turn(self._id):
            try:
                return await self._advance(max_attempts)
            finally:
                self._services.emit(self._metrics, self._message.channel)

    def obey_stops(self) -> None:
        for stop in self._lease.stops:
            obeyed = self._notes.get("obeyed", [])
            name = f"{stop.stream_id}{stop.key}{stop.entry}"
            fresh = name not in obeyed and stop.applies_to(self._messages[-1])
            if fresh and self._speaker.stop(stop.stream_id):
                self._note("obeyed", [*obeyed, name])

    async def hand_over(self, running: "asyncio.Task[float]") -> None:
        """Stop `run` between two calls, so that none has an unknown outcome."""
        async with self._line.lock:
            running.cancel()
            await asyncio.wait([running])
        if self._lease.turn:
            await self._rest()

    async def _advance(self, max_attempts: int) -> float:
        self._note("began", self._notes.get("began", self._services.clock()))
        if self._may_repeat():
            self._count("RepeatedSends", 1)
        with suppress(Refused):  # It is in the journal.
            if self._is_handled():
                await self._line.budget.refresh()
            else:
                await self._handle(max_attempts)
            if not self._is_handled():
                await self._rest()
                return float(self._notes["errors"])
            await self._speaker.close()
            await self._speaker.outbox.drain()
        if self._journal.outbox and (wait := self._defer()):
            await self._rest()
            return wait
        await self._line.save()
        await self._end()
        return 0.0

    def _is_handled(self) -> bool:
        return "outcome" in self._notes or self._journal.refusal is not None

    def _may_repeat(self) -> bool:
        """Whether the last worker died where it may have been sending a new message."""
        journal = self._journal
        if self._notes.get("rested") == self._notes.get("attempts"):
            return False
        if journal.outbox:
            return journal.outbox[0].message_id is None
        has_live_message = any(record.open_ids for record in journal.streams.values())
        edits = self._line.capabilities.streaming == "edit"
        return edits and not has_live_message and not self._is_handled()

    async def _rest(self) -> None:
        self._note("rested", self._notes.get("attempts"))
        await self._line.save()

    async def _handle(self, max_attempts: int) -> None:
        attempts = self._notes.get("attempts", 0)
        self._note("attempts", attempts + 1)
        await asyncio.gather(self._journal.flush(), self._line.budget.refresh(), self._admit())
        if attempts >= max_attempts:
            await self._fail("the function kept stopping before the turn was done")
        elif self._message.kind == "undelivered":
            await take_report(self._services, self._lease, self._line, self._message)
            self._note("outcome", "reported")
        elif self._notes["verdict"] == "admitted":
            await self._run_handler()
        else:
            await self._turn_away(self._notes["verdict"])

    async def _admit(self) -> None:
        if "verdict" not in self._notes and self._message.kind != "undelivered":
            self._note("verdict", await admit(self._services, self._lease, self._message))

    async def _turn_away(self, verdict: str) -> None:
        user = user_of(self._message)
        logger.info("Turn not admitted", extra={"verdict": verdict, "user": user})
        if verdict == "daily_cap":
            self._count("DailyCapReached", 1)
        claim = partial(Usage(self._services.table).claim_notice, user, self._id)
        if verdict != "not_allowed" and await self._lease.insist(claim):
            await self._say(getattr(self._bot.texts, verdict))
        self._note("outcome", "capped")

    async def _run_handler(self) -> None:
        backend = DeployedBackend(self._services, self._lease, self._message)
        try:
            await self._bot.handle(Context(self._bot, self._message, self._speaker, backend))
        except (Exception, asyncio.CancelledError, SystemExit) as error:
            if being_cancelled():
                raise
            if self._journal.refusal is not None:
                return
            logger.exception("The handler failed")
            await self._speaker.settle()
            self._note("errors", self._notes.get("errors", 0) + 1)
            recurs = self._speaker.would_recur(error)
            if recurs or self._notes["errors"] >= MAX_HANDLER_ERRORS:
                await self._fail(f"the handler raised {type(error).__name__}", cut_off=recurs)
        else:
            await self._speaker.settle()
            self._note("outcome", "answered")

    async def _fail(self, reason: str, *, cut_off: bool = False) -> None:
        self._note("failure", reason)
        texts = self._bot.texts
        shown = cut_off and any(record.messages for record in self._journal.streams.values())
        await self._say(f"{texts.cut_off}\n\n{texts.error}" if shown else texts.error)
        self._note("outcome", "failed")

    async def _say(self, text: str) -> None:
        try:
            with self._line.names.under("own"):
                await self._speaker.say(text)
        except Exception:  # A hook raised, or the chat is gone. The turn must end all the same.
            logger.exception("Could not tell the user")

    def _defer(self) -> float:
        """The seconds to leave the outbox alone, or 0 if it is time to give it up."""
        now = self._services.clock()
        if "deferred" not in self._notes:
            self._note("deferred", now)
            self._count("DeferredSends", 1)
        if "stuck" not in self._notes or self._line.first_text_at is not None:
            self._note("stuck", now)
        self._metrics["OutboxAge"] = age = now - self._notes["deferred"]
        if age >= OUTBOX_LIFETIME:
            self._note("failure", "the platform could not be reached for 24 hours")
            self._note("outcome", "failed")
            return 0.0
        backoff = min(max((now - self._notes["stuck"]) / 4, 3.0), 300.0)
        wait: float = min(max(self._speaker.outbox.wait(), backoff), OUTBOX_LIFETIME - age + 1)
        logger.info("The rest of the reply waits in the outbox", extra={"wait": wait})
        return wait

    async def _end(self) -> None:
        journal, line = self._journal, self._line
        refusal = None if journal.refusal is None else f"the platform refused: {journal.refusal}"
        failure = refusal or self._notes.get("failure")
        outcome = "refused" if refusal else self._notes["outcome"]
        if not journal.new_messages and not refusal and supports(line.target, "dismiss"):
            with suppress(Exception):  # Only a placeholder is at stake.
                await line.target.dismiss()  # type: ignore[attr-defined]
        await file_turn(self._services, self._lease, journal, self._messages, failure)
        self._count(_OUTCOME_METRICS[outcome], 1)
        if line.capabilities.billed:
            self._count("BillableMessages", journal.new_messages)
        arrived_at = self._messages[0].arrived_at
        self._metrics["ReplyTime"] = self._services.clock() - arrived_at
        if line.first_text_at and self._notes["attempts"] == 1 and "deferred" not in self._notes:
            self._metrics["TimeToFirstText"] = line.first_text_at - arrived_at
        merged_turns = [key_of(waiting.entry) for waiting in self._messages[1:]]
        details = {"outcome": outcome, "reason": failure, "merged": merged_turns or None}
        logger.log(logging.WARNING if failure else logging.INFO, "Turn ended", extra=details)

    def _count(self, metric: str, amount: float) -> None:
        self._metrics[metric] += amount
