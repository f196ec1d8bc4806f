"""Runs one web message's turn in this process, and lets any other process follow it.

The message also gets an execution, whose worker goes on with the turn if this process dies.
Lambda bills for each open response, so a reader may choose not to wait behind other messages. The
turn is then left for the instance that it joins later, or else for the worker.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress

from driplet.bot.router import Bot
from driplet.channels.web import Frame, folded, snapshot_of
from driplet.chat.incoming import Message
from driplet.delivery.budget import StoreUnavailable
from driplet.runtime.broadcast import Broadcast
from driplet.runtime.runner import Runner, take_lease
from driplet.runtime.services import Services
from driplet.runtime.telemetry import logging_turn
from driplet.runtime.web.slots import NoSlot
from driplet.store.frames import FrameLog
from driplet.store.inbox import event_key
from driplet.store.lease import Busy, Lease
from driplet.store.slots import Slot
from driplet.turn.store import LeaseLost

logger = logging.getLogger(__name__)

# Just under the function's timeout.
REPLY_SECONDS = 890.0
_POLL_SECONDS = 0.25
# Time for a dead instance's lease to run out, and for a worker to take over.
_FOLLOW_SECONDS = 90.0


class WebReply:
    def __init__(
        self, services: Services, bot: Bot, message: Message, *, waits: bool = True
    ) -> None:
        self.key = event_key(message)
        self._services = services
        self._bot = bot
        self._message = message
        self._waits = waits
        self._is_behind_others = self._is_answered = False
        self._live: asyncio.Queue[Frame | None] = asyncio.Queue()
        self._plan = bot.plan(message)
        self._broadcast = Broadcast(
            services,
            message.conversation,
            self.key,
            has_hooks=bool(self._plan.before_send),
            reader=self._live.put_nowait,
        )
        self._deadline = services.clock() + REPLY_SECONDS

    async def start(self, slot: Slot) -> asyncio.Task[None]:
        """Store the message. The task that answers it does not depend on any reader."""
        is_new, entry = await self._broadcast.begin(), None
        if self._message.command == "stop":
            await self._services.inbox.request_stop(self._message)
        else:  # A repeat too, since the first request may have failed halfway.
            self._is_behind_others = not await slot.is_granted()
            if self._is_behind_others and self._waits:
                if is_new:  # Or a repeat would wait for an instance that is not answering.
                    await self._broadcast.log.erase_beginning()
                raise NoSlot
            entry = await self._services.accept(self._message)
        is_ours = is_new or bool(entry and await self._broadcast.take_over())
        return asyncio.create_task(self._run(entry) if is_ours else self._only_follow(entry))

    async def resume(self, entry: str) -> asyncio.Task[None]:
        """Answer a stored message that another instance has left."""
        is_ours = await self._broadcast.take_over()
        return asyncio.create_task(self._run(entry) if is_ours else self._only_follow(None))

    async def frames(self) -> AsyncIterator[Frame]:
        """Ends only when all is stored, because Lambda freezes once the response is over."""
        while (frame := await self._live.get()) is not None:
            yield frame
        if self._is_behind_others:
            yield {"type": "queued"}
        elif not self._broadcast.ended:  # Another process goes on with it.
            async for frame in follow(self._services, self._plan.texts.error, self._broadcast.log):
                yield frame

    async def _run(self, entry: str | None) -> None:
        try:
            with logging_turn(self.key):
                async with self._broadcast.on_air():
                    if entry is None:
                        await self._broadcast.finish()
                    else:
                        await asyncio.gather(self._answer(entry), self._start_job(entry))
                if entry and self._is_behind_others:
                    await self._broadcast.leave(entry)
                elif entry and self._is_answered:
                    await self._stop_job(entry)
        finally:
            self._live.put_nowait(None)

    async def _only_follow(self, entry: str | None) -> None:
        if entry:
            await self._start_job(entry)
        self._live.put_nowait(None)

    async def _start_job(self, entry: str) -> None:
        try:
            await self._services.start_job(self._message.conversation, entry)
        except Exception:
            logger.exception("No worker will take over if this instance dies")

    async def _stop_job(self, entry: str) -> None:
        """Waking to find nothing to do would be a fifth of the reply's cost."""
        try:
            await self._services.stop_job(entry)
        except Exception as error:
            logger.warning("The execution will end by itself: %s", type(error).__name__)

    async def _answer(self, entry: str) -> None:
        services, broadcast = self._services, self._broadcast
        try:
            while services.clock() < self._deadline and not (
                broadcast.superseded or broadcast.ended or self._is_behind_others
            ):
                wait = _POLL_SECONDS
                with suppress(StoreUnavailable):
                    lease = await take_lease(services, self._message.conversation, f"web/{entry}")
                    self._is_behind_others = not self._waits and entry in lease.entries[1:]
                    if not isinstance(lease, Busy):
                        wait = await self._take_turn(lease, entry)
                    self._is_answered = entry not in lease.entries
                    if self._is_behind_others or self._is_answered:
                        return
                await asyncio.sleep(wait)
        except Exception, LeaseLost:
            logger.exception("This instance has stopped answering")

    async def _take_turn(self, lease: Lease, entry: str) -> float:
        """This message's, or that of one before it whose instance has died."""
        runner = Runner(self._services, self._bot, lease, self._deadline - self._services.clock())
        has_work = entry in lease.entries and not self._is_behind_others
        wait = await runner.answer_next(self._broadcast) if has_work else 0.0
        if lease.entries or not await lease.release_if_idle():
            await lease.release()
        return _POLL_SECONDS if wait else 0.0


async def follow(services: Services, apology: str, log: FrameLog) -> AsyncIterator[Frame]:
    """A snapshot, then the rest, then a terminal frame even if nobody finishes the reply."""
    frames: list[Frame] = [snapshot_of([])]
    number, written_at = 0, services.clock()
    while services.clock() - written_at < _FOLLOW_SECONDS:
        with suppress(StoreUnavailable):
            batches = await log.read(number)
            for batch in batches if batches and batches[-1].whole else batches[:-1]:
                frames += batch.frames
                number, written_at = batch.number + 1, batch.written_at
            if not number:  # The conversation was erased.
                break
            for frame in folded(frames):
                yield frame
                if frame["type"] != "token":
                    return
            frames = []
        await asyncio.sleep(_POLL_SECONDS)
    yield {"type": "error", "message": apology}
