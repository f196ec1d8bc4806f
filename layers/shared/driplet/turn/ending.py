"""Ends a turn whose outbox is empty: its outcome, its transcript, and what follows from them."""

import inspect
import logging
from dataclasses import dataclass, replace
from functools import partial

from driplet.chat.incoming import (
    Contact,
    Handover,
    Message,
    Moved,
    Outreach,
    Rewrite,
    Undelivered,
    message_of,
)
from driplet.delivery.driver import Driver
from driplet.delivery.retries import MAX_COPIES
from driplet.delivery.rewrites import REWRITE_DELAYS, doubted_texts
from driplet.turn.journal import Handled, Journal, Offer, Outcome
from driplet.turn.offers import offers_left
from driplet.turn.outreach import hold_for_pause
from driplet.turn.plan import Assignment
from driplet.turn.report import AfterTurn, TurnReport, report_on
from driplet.turn.store import Filing, Memory, Store, Surroundings
from driplet.turn.transcript import Exchange, Line, belongs_in_history, lines_of

logger = logging.getLogger(__name__)

_METRICS = {
    "answered": "TurnsAnswered",
    "stopped": "TurnsAnswered",
    "refused": "TurnsRefused",
    "capped": "TurnsCapped",
}


def outcome_of(journal: Journal) -> tuple[Outcome, str]:
    """With the reason for a failure record. Only the user's own refusal raises no alarm."""
    progress, handled = journal.progress, journal.handled or Handled("failed")
    if refusal := progress.refusal:
        return "refused" if refusal.by_user else "failed", f"the platform refused: {refusal.reason}"
    if handled.failure:
        return handled.outcome, handled.failure
    for reply in progress.replies.values():
        shortfall = reply.ending and reply.ending.shortfall
        if shortfall and shortfall.kind == "error":
            return "failed", f"the model failed: {shortfall.cause}"
    if progress.given_up:
        return "failed", f"a message was sent {MAX_COPIES} times, and none is known to have arrived"
    if progress.lost_files:
        return "failed", "the platform refused a file, or its bytes were no longer stored"
    return handled.outcome, ""


@dataclass(frozen=True)
class TurnEnd:
    assignment: Assignment
    journal: Journal
    driver: Driver
    store: Store
    surroundings: Surroundings

    async def run(self, memory: Memory) -> None:
        """`memory` is as this worker found it."""
        journal, event, plan = self.journal, self.assignment.event, self.assignment.plan
        outcome, failure = outcome_of(journal)
        if not journal.progress.new_messages and isinstance(event, Message):
            await self.driver.dismiss()
        await self.driver.close_lost_stream()
        await self.surroundings.delivered(outcome, erased=journal.forgot)
        await self._schedule_rewrite()
        exchange = self._exchange(outcome, failure)
        has_news = outcome != "ignored" and journal.verdict != "not_allowed"
        remember, message = plan.remember or bool(journal.tapped), message_of(event)
        remembered = has_news and remember and (exchange.lines or exchange.sent)
        offers, memory = await self._left_behind(memory)
        if outcome == "failed":  # First, since a crash may count it twice but must not lose it.
            self.surroundings.emit({"TurnsFailed": 1})
        await self.store.file(
            Filing(
                exchange.began,
                exchange if remembered else None,
                memory,
                self._contact(),
                offers,
                failure,
                keep_messages=bool(failure) and remember,
                room=self._room(),
            )
        )
        self._count(outcome)
        details = {"outcome": outcome, "reason": failure or None}
        logger.log(logging.WARNING if failure else logging.INFO, "Turn ended", extra=details)
        if has_news and message:  # Last, so that no rerun can repeat it.
            await self._tell_hooks(report_on(exchange, journal.known(message), failure))

    def _exchange(self, outcome: Outcome, failure: str) -> Exchange:
        journal, event, plan = self.journal, self.assignment.event, self.assignment.plan
        lines: list[Line] = []
        ids = (*event.merged_ids, event.id) if isinstance(event, Message) else ()
        if isinstance(event, Handover) and event.text:
            lines, ids = [Line("staff", event.text)], (event.id,)
        if isinstance(event, Message | Outreach):
            asked = event if isinstance(event, Message) else None
            lines = lines_of(asked, journal, keep_partial=plan.keep_partial)
        if isinstance(event, Outreach) and event.as_staff:
            lines = [replace(line, role="staff") for line in lines]
        if failure and not isinstance(event, Message):
            lines.append(Line("notice", f"({failure})"))
        replies = journal.progress.replies.values()
        sent = [each for reply in replies for each in (*reply.sent, *reply.sent_files)]
        platform = self.driver.target.capabilities
        may_be_named = (platform.reports_sends or platform.quotes_by_id) and not journal.forgot
        return Exchange(
            self.assignment.id,
            journal.attempts[0],
            outcome,
            lines,
            belongs_in_history(lines, journal, outcome),
            journal.usage,
            sent if may_be_named else (),
            journal.handled.resends if journal.handled else 0,
            ids,
        )

    async def _left_behind(self, memory: Memory) -> tuple[list[Offer], Memory]:
        journal, assignment = self.journal, self.assignment
        memory = replace(
            await hold_for_pause(
                assignment.event, assignment.id, journal, memory, self.surroundings
            ),
            state=(journal.handled and journal.handled.state) or memory.state,
            history_from="" if journal.forgot else journal.history_from or memory.history_from,
        )
        if isinstance(assignment.event, Handover) and assignment.event.text:
            return [], replace(memory, listed="")  # A number now answers the person.
        if (message := message_of(assignment.event)) is None:
            return [], memory
        writer, now = self.driver.delivery.writer, self.surroundings.clock()
        return offers_left(message, assignment.arrived_at, journal, writer, memory, now)

    def _contact(self) -> Contact | None:
        event, now = self.assignment.event, self.assignment.arrived_at
        if isinstance(event, Message) and event.addressed and self.journal.verdict != "not_allowed":
            return Contact(
                event.address, event.sender, event.locale, min(event.sent_at or now, now)
            )
        if isinstance(event, Moved):
            return Contact(event.address, "", "", now)
        return event.contact if isinstance(event, Outreach) else None  # To keep it from expiring.

    def _room(self) -> Contact | None:
        event, contact = self.assignment.event, self._contact()
        if not (isinstance(event, Message) and event.room_route and contact):
            return None
        key = ":".join(event.conversation.split(":")[:2])
        if key == event.conversation:
            return None
        room = replace(event.address, conversation=key, route=event.room_route)
        return replace(contact, address=room)

    async def _schedule_rewrite(self) -> None:
        event, later_id = self.assignment.event, f"rewrite/{self.assignment.id}"
        if isinstance(event, Rewrite):
            rewrite = replace(event, id=later_id)
        else:
            texts = doubted_texts(self.journal.progress)
            rewrite = Rewrite(event.address, later_id, texts, REWRITE_DELAYS)
        if rewrite.texts and rewrite.again_after and not self.journal.progress.refusal:
            delay, *later = rewrite.again_after
            try:
                await self.surroundings.schedule(replace(rewrite, again_after=tuple(later)), delay)
            except Exception:  # A precaution must not hold up the conversation.
                logger.exception("Could not schedule a rewrite of the final text")

    async def _tell_hooks(self, report: TurnReport) -> None:
        for hook in self.assignment.plan.after_turn:
            try:
                await self.surroundings.bot_loop.run_hook(partial(_call, hook, report))
            except Exception:
                logger.exception("An after_turn hook failed")

    def _count(self, outcome: Outcome) -> None:
        count = self.driver.count
        if outcome in _METRICS:
            count(_METRICS[outcome], 1)
        if isinstance(self.assignment.event, Undelivered) and outcome != "ignored":
            count("UndeliveredMessages", 1)
        if self.driver.target.capabilities.billed:
            count("BillableMessages", self.journal.progress.new_messages)


async def _call(hook: AfterTurn, report: TurnReport) -> None:
    if inspect.isawaitable(outcome := hook(report)):
        await outcome
