"""Holds a conversation's lease, and answers its inbox one turn at a time."""

import asyncio
import logging
import math
import random
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from driplet.bot.router import Bot
from driplet.chat.errors import Refused
from driplet.chat.incoming import Event, Handover, Outreach, UnknownConversation
from driplet.chat.target import Capabilities, Outgoing, StreamTarget
from driplet.delivery.budget import InMemoryLedgerStore, LedgerStore, StoreUnavailable
from driplet.delivery.racing import first_of
from driplet.runtime.bot_rates import with_set_rate
from driplet.runtime.broadcast import DEAD_SECONDS, Broadcast
from driplet.runtime.merging import MAX_MERGED, merged, next_turn, quiet_seconds
from driplet.runtime.services import TIMER, Services
from driplet.runtime.settings import SettingError
from driplet.runtime.surroundings import Deployed
from driplet.runtime.telemetry import logging_turn
from driplet.store.archive import FailedTurn
from driplet.store.contacts import Contacts
from driplet.store.inbox import MESSAGE_LIFETIME, InboxFull, Waiting, arrival_of, key_of
from driplet.store.lease import Busy, Lease, acquire
from driplet.store.ledgers import TableLedgerStore
from driplet.store.table import ConditionFailed, Item, NewerFormat
from driplet.store.turn_store import TurnStore, read_memory_item
from driplet.turn.plan import Assignment, Plan
from driplet.turn.run import MAX_ATTEMPTS, Turn
from driplet.turn.store import LeaseLost

logger = logging.getLogger(__name__)

# How often the head is read. It bounds the time from a stop request to the model's closing.
WATCH_SECONDS = 0.4
# Time for a platform to answer the last call.
_HANDOVER_SECONDS = 75.0
_LONGEST_DEBOUNCE = 15.0
# With `give_up`, a turn that was started this often is the one that kills workers.
_ATTEMPTS_BEFORE_GIVING_UP = 5
# A lease also runs out while the table is down. Its holder gets this long to renew it.
_RENEWAL_GRACE = 3.0
# The holder answers the whole inbox. The other executions only stand by in case its own is ended,
# so one that is far back looks again when its turn is most likely over.
_SECONDS_PER_PLACE = 20.0


@dataclass(frozen=True)
class Job:
    conversation: str
    # The event that this execution was started for. It keeps coming back until that is answered.
    # It names the lease's holder, so each further execution for an event puts "<mark>:" before it.
    entry: str
    seconds_left: float
    # The state machine has run out of retries.
    give_up: bool = False


async def run_job(services: Services, bot: Bot, job: Job) -> int:
    """Returns the seconds to wait before running it again, or 0 if it is done."""
    entry, is_timer = job.entry.rpartition(":")[2], job.entry.startswith(TIMER)
    is_web, age = job.conversation.startswith("web:"), services.clock() - arrival_of(entry)
    if is_timer and age < 0:
        return _whole(-age)
    if is_web and not is_timer and 0 <= age < DEAD_SECONDS:  # The chat function is answering it.
        return _whole(DEAD_SECONDS - age)
    try:
        if is_timer:
            await services.inbox.release(job.conversation, key_of(entry))
        async with services.slot() as slot:
            lease = await take_lease(services, job.conversation, job.entry)
            if isinstance(lease, Busy):
                if (place := lease.place_of(entry)) is None:
                    return 0
                if is_web and is_timer:  # The chat function stops at its own message.
                    return _whole(_patience(age))
                in_line = (place - 1) * _SECONDS_PER_PLACE * (not is_web)
                return _whole(max(lease.until - services.clock(), _patience(age), in_line))
            if not await slot.is_granted():
                logger.info("Waiting for other replies to end")
                await lease.release()
                return _whole(random.uniform(0, _patience(age)))
            runner = Runner(services, bot, lease, job.seconds_left, give_up=job.give_up)
            # A web instance that waits for its turn must be able to take the lease at once.
            return await runner.answer_inbox(keep_others_out=not is_web)
    except (StoreUnavailable, InboxFull) as error:
        logger.warning("Waiting for the table: %s", error)
        return _whole(_patience(age))
    except LeaseLost as lost:
        logger.warning("Stopped: %s", lost)
        return 1


async def take_lease(services: Services, conversation: str, holder: str) -> Lease | Busy:
    lease = await acquire(services.table, conversation, holder, even_if_held=False)
    if isinstance(lease, Busy) and lease.has_work and lease.until <= services.clock():
        await asyncio.sleep(_RENEWAL_GRACE)
        return await acquire(services.table, conversation, holder)
    return lease


class Runner:
    def __init__(
        self,
        services: Services,
        bot: Bot,
        lease: Lease,
        seconds_left: float,
        *,
        give_up: bool = False,
    ) -> None:
        self._services = services
        self._bot = bot
        self._lease = lease
        self._give_up = give_up
        now = services.clock()
        self._deadline = now + seconds_left - min(_HANDOVER_SECONDS, seconds_left / 5)
        # A later turn is better off with a new invocation's whole time.
        self._last_start = now + seconds_left / 5

    async def answer_inbox(self, *, keep_others_out: bool) -> int:
        lease, clock = self._lease, self._services.clock
        while lease.entries or not await lease.release_if_idle():
            if clock() > self._last_start:
                await lease.release()
                return 1
            try:
                wait = await self.answer_next()
            except StoreUnavailable, SettingError, NewerFormat:
                raise  # Mending the deployment mends these, and then nothing is lost.
            except Exception as error:
                if not self._give_up:
                    raise
                logger.exception("This turn keeps breaking the worker")
                reason = f"the worker could not process it ({type(error).__name__})"
                await self._discard(lease.turn or lease.entries[:1], reason)
                continue
            if wait:
                await lease.release(wake_at=clock() + wait if keep_others_out else 0.0)
                return _whole(wait)
        return 0

    async def answer_next(self, own: Broadcast | None = None) -> float:
        """Run the oldest turn. Returns the seconds until it should run again, or 0 if it ended.

        `own` is for the web message whose reader this process holds.
        """
        table, lease = self._services.table, self._lease
        waiting, memory = await asyncio.gather(self._gather_turn(), read_memory_item(table, lease))
        if not waiting:
            return 0.0
        event, key = merged([each.event for each in waiting]), key_of(waiting[0].entry)
        if isinstance(event, Outreach):
            contact = await lease.insist(partial(Contacts(table).find, lease.conversation))
            if contact is None:
                await self._discard([waiting[0].entry], str(UnknownConversation()))
                return 0.0
            if contact.address.conversation != lease.conversation:
                await self._forward(
                    waiting[0], replace(event, conversation=contact.address.conversation)
                )
                return 0.0
            event = replace(event, contact=contact)
        plan, broadcast = self._bot.plan(event), own if own and own.key == key else None
        async with AsyncExitStack() as stack:
            stack.enter_context(logging_turn(key))
            if event.address.channel == "web" and broadcast is None:
                has_hooks = bool(plan.before_send)
                broadcast = Broadcast(
                    self._services, self._lease.conversation, key, has_hooks=has_hooks
                )
                if not await self._lease.insist(broadcast.take_over):
                    return DEAD_SECONDS
                await stack.enter_async_context(broadcast.on_air())
            try:
                return await self._run_turn(waiting, event, plan, broadcast, memory)
            except ConditionFailed:  # The webhook has withdrawn the message.
                await self._lease.reload_inbox()
                return 0.0

    async def _run_turn(
        self,
        waiting: Sequence[Waiting],
        event: Event,
        plan: Plan,
        broadcast: Broadcast | None,
        memory: Item,
    ) -> float:
        services, lease, address = self._services, self._lease, event.address
        key, *others = (key_of(each.entry) for each in waiting)
        if others:
            logger.info("Messages merged", extra={"merged": others})
        target: StreamTarget
        ledger: LedgerStore
        if isinstance(event, Handover):  # From a command, it has no route.
            target, ledger = _Nowhere(), InMemoryLedgerStore()
        elif broadcast is None:
            target = services.channel(address.channel).target(address)
            limits = with_set_rate(target.capabilities.limits, address.channel, services.settings)
            vars(target).update(capabilities=replace(target.capabilities, limits=limits))
            account, behind = target.capabilities.account, len(lease.entries) - len(waiting)
            ledger = TableLedgerStore(services.table, address.chat, account, behind)
        else:
            target, ledger = broadcast.bubble, InMemoryLedgerStore()
        days = services.settings.number("HISTORY_DAYS")
        turn = await Turn.open(
            Assignment(key, event, arrival_of(waiting[0].entry), plan, target),
            TurnStore(services.table, lease, waiting, ledger, days, memory, lambda: services.files),
            Deployed(services, lease, key, address.channel, broadcast),
        )
        self._obey_stops(turn, waiting[-1])
        max_attempts = _ATTEMPTS_BEFORE_GIVING_UP if self._give_up else MAX_ATTEMPTS
        return await first_of(
            turn.run(self._deadline, max_attempts), self._watch(turn, waiting[-1])
        )

    async def _watch(self, turn: Turn, asked: Waiting) -> NoReturn:
        """Raises if the lease is lost."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            await self._lease.check()
            self._obey_stops(turn, asked)

    def _obey_stops(self, turn: Turn, asked: Waiting) -> None:
        for stop in self._lease.stops:
            if stop.applies_to(asked) and stop.by_staff:
                turn.make_way(stop.name)
            elif stop.applies_to(asked):
                turn.stop(stop.name, stop.stream_id)

    async def _gather_turn(self) -> list[Waiting]:
        lease, clock, bot = self._lease, self._services.clock, self._bot
        if lease.turn:
            return await self._load(lease.turn)
        # Alone, a message that breaks the worker cannot take another with it.
        most = 1 if self._give_up else MAX_MERGED
        patience_ends = clock() + _LONGEST_DEBOUNCE
        while waiting := next_turn(await self._load(lease.entries[:most]), bot):
            quiet = quiet_seconds(waiting, bot)
            quiet_at = min(arrival_of(waiting[-1].entry) + quiet, patience_ends)
            if not quiet or quiet_at <= clock():
                break
            await asyncio.sleep(quiet_at - clock() + 0.001)
            await lease.check()
            await lease.reload_inbox()
        return waiting

    async def _load(self, entries: Sequence[str]) -> list[Waiting]:
        """The events, if all are still to be answered. Otherwise the others are cleared away."""
        lease, inbox = self._lease, self._services.inbox
        found = await lease.insist(partial(inbox.load, lease.conversation, entries))
        stale = sorted(set(entries) - {each.entry for each in found})
        if not stale:
            return found
        expired = [
            e for e in stale if self._services.clock() - arrival_of(e) >= MESSAGE_LIFETIME - 1
        ]
        if expired:
            await self._discard(lease.turn or expired, "no worker ran for as long as it was stored")
            return []
        # A crash came between marking messages as answered and ending their turn, or a
        # redelivery raced with that. The marks are written last, so the turn is complete.
        if lease.turn:
            await lease.insist(partial(inbox.mark_answered, lease.conversation, lease.turn))
        await lease.end_turn(lease.turn or stale)
        return []

    async def _forward(self, waiting: Waiting, moved: Outreach) -> None:
        """Its turn is taken in the conversation that this one has become."""
        services, lease = self._services, self._lease
        await services.schedule(moved, 0)
        marks = services.inbox.answered_items([waiting], keep_text=False)
        await lease.insist(partial(services.table.put_all, marks))
        await lease.end_turn([waiting.entry])

    async def _discard(self, entries: Sequence[str], reason: str) -> None:
        """End a turn that cannot be run, with a failure record."""
        services, lease = self._services, self._lease
        key, arrived_at = key_of(entries[0]), arrival_of(entries[0])
        failed = FailedTurn(lease.conversation, key, entries, reason, arrived_at)
        await lease.insist(partial(services.table.put, services.archive.failure_item(failed)))
        services.emit({"TurnsFailed": 1}, lease.conversation.partition(":")[0])
        await lease.insist(partial(services.inbox.mark_answered, lease.conversation, entries))
        await lease.end_turn(entries)


class _Nowhere:
    capabilities = Capabilities()

    async def send(self, message: Outgoing) -> None:
        raise Refused("a handover sends nothing")


def _patience(age: float) -> float:
    """Seconds between an execution's looks. Its history can hold about 2,700 of them."""
    return min(max(age / 4, 2.0), 15.0 if age < 3600 else 600.0)


def _whole(seconds: float) -> int:
    return max(1, math.ceil(seconds))
