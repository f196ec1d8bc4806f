"""Runs one web message's turn in this process, and lets any other process follow it."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress

from driplet.bot.router import Bot
from driplet.chat.incoming import Message
from driplet.delivery.budget import StoreUnavailable
from driplet.runtime.runner import MAX_ATTEMPTS, Runner
from driplet.runtime.services import Services
from driplet.runtime.telemetry import logging_turn
from driplet.runtime.web.bubble import Bubble, folded
from driplet.store.frames import Frame, FrameLog
from driplet.store.inbox import key_of, message_key
from driplet.store.lease import Busy, Lease, LeaseLost, acquire

logger = logging.getLogger(__name__)

# Just under the function's timeout.
REPLY_SECONDS = 890.0
_SAVE_SECONDS = 0.5
_POLL_SECONDS = 0.25
# A running reply writes a batch at least this often, so one that stops writing has died.
_HEARTBEAT_SECONDS = 5.0
_DEAD_SECONDS = 20.0


class WebReply:
    def __init__(self, services: Services, bot: Bot, message: Message) -> None:
        self.key = message_key(message)
        self._services = services
        self._bot = bot
        self._message = message
        self._log = FrameLog(services.table, message.conversation, self.key)
        self._live: asyncio.Queue[Frame | None] = asyncio.Queue()
        self._unsaved: list[Frame] = []
        self._ended = asyncio.Event()
        self._bubble = Bubble(self._publish, has_hooks=bool(bot.hooks_for(message).before))
        self._deadline = services.clock() + REPLY_SECONDS

    async def start(self) -> "asyncio.Task[None]":
        """Store the message. The task that answers it does not depend on any reader."""
        await self._log.write(0, [])
        entry = None
        if self._message.command == "stop":
            await self._services.inbox.request_stop(self._message)
        else:
            entry = await self._services.inbox.accept(self._message)
        return asyncio.create_task(self._run(entry))

    async def frames(self) -> AsyncIterator[Frame]:
        """Ends only when all is stored, because Lambda freezes once the response is over."""
        while (frame := await self._live.get()) is not None:
            yield frame

    async def _run(self, entry: str | None) -> None:
        saving = asyncio.create_task(self._keep_saving())
        try:
            with logging_turn(self.key):
                try:
                    answered = entry is None or await self._answer(entry)
                except (Exception, LeaseLost):
                    logger.exception("The web reply failed")
                    answered = False
            self._publish(self._bubble.done() if answered else error_frame(self._bot))
            self._ended.set()
            await asyncio.wait([saving], timeout=_DEAD_SECONDS)
        finally:
            saving.cancel()
            self._live.put_nowait(None)

    async def _answer(self, entry: str) -> bool:
        services, conversation = self._services, self._message.conversation
        while services.clock() < self._deadline:
            wait = _POLL_SECONDS
            with suppress(StoreUnavailable):
                lease = await acquire(services.table, conversation, entry)
                # Another instance took this one for dead, and gave its turn up.
                abandoned = entry not in lease.entries
                if not isinstance(lease, Busy):
                    wait = await self._take_turn(lease, entry) or wait
                if abandoned or entry not in lease.entries:
                    return not abandoned
            await asyncio.sleep(wait)
        return False

    async def _take_turn(self, lease: Lease, entry: str) -> float:
        """Only the instance that holds a reader can answer it, so other turns are left alone."""
        runner = Runner(self._services, self._bot, lease, self._deadline - self._services.clock())
        oldest, wait = (lease.turn or lease.entries)[0], 0.0
        if oldest == entry:
            wait = await runner.answer_next(MAX_ATTEMPTS, self._bubble)
        else:
            log = FrameLog(self._services.table, lease.conversation, key_of(oldest))
            written_at = await lease.insist(log.last_written_at)
            if written_at is None or _is_dead(self._services, written_at):
                await runner.answer_next(0, Bubble(lambda frame: None))
        if lease.entries or not await lease.release_if_idle():
            await lease.release()
        return wait

    def _publish(self, frame: Frame) -> None:
        self._live.put_nowait(frame)
        self._unsaved.append(frame)

    async def _keep_saving(self) -> None:
        clock, number = self._services.clock, 1
        saved_at = clock()
        while self._unsaved or not self._ended.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _SAVE_SECONDS)
            if self._unsaved or clock() - saved_at >= _HEARTBEAT_SECONDS:
                batch, self._unsaved = folded(self._unsaved), []
                # The same batch again: a reader may already have seen a write that timed out.
                while not await self._saved(number, batch):
                    await asyncio.sleep(_SAVE_SECONDS)
                number, saved_at = number + 1, clock()

    async def _saved(self, number: int, batch: list[Frame]) -> bool:
        try:
            await self._log.write(number, batch)
        except StoreUnavailable:
            return False
        return True


async def follow(services: Services, bot: Bot, log: FrameLog) -> AsyncIterator[Frame]:
    """A snapshot, then the rest, then a terminal frame even if the reply's instance died."""
    frames: list[Frame] = [{"type": "token", "fullText": ""}]
    number, written_at = 0, services.clock()
    while not _is_dead(services, written_at):
        with suppress(StoreUnavailable):
            for batch in await log.read(number):
                frames += batch.frames
                number, written_at = batch.number + 1, batch.written_at
            for frame in folded(frames):
                yield frame
                if frame["type"] != "token":
                    return
            frames = []
        await asyncio.sleep(_POLL_SECONDS)
    yield error_frame(bot)


def error_frame(bot: Bot) -> Frame:
    return {"type": "error", "message": bot.texts.error}


def _is_dead(services: Services, written_at: float) -> bool:
    return services.clock() - written_at > _DEAD_SECONDS
