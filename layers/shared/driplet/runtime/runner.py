"""Holds a conversation's lease, and answers its inbox one turn at a time."""

import asyncio
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

from driplet.bot.router import Bot
from driplet.chat.target import StreamTarget
from driplet.runtime.merging import MAX_MERGED, is_plain, next_turn
from driplet.runtime.services import Services
from driplet.runtime.turn import Turn
from driplet.store.inbox import Waiting
from driplet.store.lease import Busy, Lease, LeaseLost, acquire

logger = logging.getLogger(__name__)

# How often the head is read. It bounds the time from a stop request to the model's closing.
WATCH_SECONDS = 0.4
_HANDOVER_SECONDS = 30.0
_LONGEST_DEBOUNCE = 15.0
# With `give_up`, a turn that was started this often is the one that kills workers.
_ATTEMPTS_BEFORE_GIVING_UP = 5
MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class Job:
    conversation: str
    # The message that this execution was started for. It keeps coming back until that is answered.
    entry: str
    seconds_left: float
    # The state machine has run out of retries.
    give_up: bool = False


async def run_job(services: Services, bot: Bot, job: Job) -> int:
    """Returns the seconds to wait before running it again, or 0 if it is done."""
    lease = await acquire(services.table, job.conversation, job.entry)
    if isinstance(lease, Busy):
        return _whole(lease.until - services.clock()) if job.entry in lease.entries else 0
    try:
        return await Runner(services, bot, lease, job.seconds_left).answer_inbox(job.give_up)
    except LeaseLost as lost:
        logger.warning("Stopped: %s", lost)
        return 1


class Runner:
    def __init__(self, services: Services, bot: Bot, lease: Lease, seconds_left: float) -> None:
        self._services = services
        self._bot = bot
        self._lease = lease
        now = services.clock()
        self._handover_at = now + seconds_left - min(_HANDOVER_SECONDS, seconds_left / 5)
        # A later turn is better off with a new invocation's whole time.
        self._last_start = now + seconds_left / 2

    async def answer_inbox(self, give_up: bool) -> int:
        lease = self._lease
        max_attempts = _ATTEMPTS_BEFORE_GIVING_UP if give_up else MAX_ATTEMPTS
        while lease.entries or not await lease.release_if_idle():
            if self._services.clock() > self._last_start:
                await lease.release()
                return 1
            if wait := await self.answer_next(max_attempts):
                await lease.release(wake_at=self._services.clock() + wait)
                return _whole(wait)
        return 0

    async def answer_next(
        self, max_attempts: int = MAX_ATTEMPTS, target: StreamTarget | None = None
    ) -> float:
        """Run the oldest turn. Returns the seconds until it should run again, or 0 if it ended."""
        messages = await self._gather_turn()
        if not messages:
            return 0.0
        entries = await self._lease.read_journal()
        turn = Turn(self._services, self._bot, self._lease, messages, entries, target)
        running = asyncio.create_task(turn.run(max_attempts))
        watching = asyncio.create_task(self._watch(turn))
        try:
            await asyncio.wait([running, watching], return_when=asyncio.FIRST_COMPLETED)
            if running.done():
                return running.result()
            watching.result()
            await turn.hand_over(running)
            logger.info("Handing the turn over before the function's deadline")
            return 1.0
        finally:
            running.cancel()
            watching.cancel()
            await asyncio.gather(running, watching, return_exceptions=True)

    async def _watch(self, turn: Turn) -> None:
        """Returns at the deadline, and raises if the lease is lost."""
        while self._services.clock() < self._handover_at:
            await asyncio.sleep(WATCH_SECONDS)
            await self._lease.check()
            turn.obey_stops()

    async def _gather_turn(self) -> list[Waiting]:
        lease, clock = self._lease, self._services.clock
        if lease.turn:
            return await self._load(lease.turn)
        patience_ends = clock() + _LONGEST_DEBOUNCE
        while messages := next_turn(await self._load(lease.entries[:MAX_MERGED]), self._bot):
            quiet_at = min(messages[-1].arrived_at + self._bot.debounce, patience_ends)
            if not (self._bot.debounce and is_plain(messages[0].message)) or quiet_at <= clock():
                break
            await asyncio.sleep(quiet_at - clock() + 0.001)
            await lease.check()
            await lease.reload_inbox()
        return messages

    async def _load(self, entries: Sequence[str]) -> list[Waiting]:
        """The messages, if all are still to be answered. Otherwise the others are cleared away."""
        lease = self._lease
        found = await lease.insist(lambda: self._services.inbox.load(lease.conversation, entries))
        if len(found) == len(entries):
            return found
        # A crash came between marking messages as answered and ending their turn, or a
        # redelivery raced with that. The marks are written last, so the turn is complete.
        stale = set(entries) - {waiting.entry for waiting in found}
        if lease.turn:
            marks = self._services.inbox.answered_items(found, keep_text=True)
            await lease.insist(lambda: self._services.table.put_all(marks))
        await lease.end_turn(lease.turn or list(stale))
        return []


def _whole(seconds: float) -> int:
    return max(1, math.ceil(seconds))
