"""A web reply's frames on their way to its reader, and to the table for any other."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from driplet.channels.web import Bubble, Frame, folded, snapshot_of
from driplet.delivery.budget import StoreUnavailable
from driplet.runtime.services import Services
from driplet.store.frames import FrameLog
from driplet.store.table import ConditionFailed

_SAVE_SECONDS = 0.5
# A running reply writes a batch at least this often, so one that stops writing has died.
_HEARTBEAT_SECONDS = 5.0
DEAD_SECONDS = 20.0
# A page that has queued a message joins it this soon after the reply before it. Its own instance
# gives it each token at once, and at half the cost of a worker whose frames it has to follow.
_REJOIN_SECONDS = 1.0


class Broadcast:
    def __init__(
        self,
        services: Services,
        conversation: str,
        key: str,
        *,
        has_hooks: bool,
        reader: Callable[[Frame], None] | None = None,
    ) -> None:
        self.key = key
        self.log = FrameLog(services.table, conversation, key)
        self.bubble = Bubble(self._publish, has_hooks=has_hooks)
        # Another instance took this one for dead, and goes on with the reply.
        self.superseded = False
        self._clock = services.clock
        self._reader = reader
        self._number = 0
        self._unsaved: list[Frame] = []
        self._ended = asyncio.Event()
        self._saving: asyncio.Task[None] | None = None

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    async def begin(self) -> bool:
        """False if another instance has been quicker."""
        try:
            await self.log.write(self._number, [])
        except ConditionFailed:
            return False
        self._number += 1
        return True

    async def take_over(self) -> bool:
        """Go on after the frames of an instance that has died or left. False if it is alive."""
        latest = await self.log.latest()
        if latest and latest.left_entry and self._reader is None:
            await asyncio.sleep(_REJOIN_SECONDS)
            latest = await self.log.latest()
        if latest and not latest.left_entry and self._clock() - latest.written_at <= DEAD_SECONDS:
            return False
        batches = await self.log.read()
        if batches and (latest is None or batches[-1].number != latest.number):
            return False  # Another has taken over between the two reads.
        shown = folded(frame for batch in batches for frame in batch.frames)
        self.bubble.show_again(shown)
        self._number = batches[-1].number + 1 if batches else 0
        if not await self.begin():
            return False
        if self._reader:
            self._reader(snapshot_of(shown))
        return True

    async def leave(self, entry: str) -> None:
        """Off the air: let any instance take over at once. If this fails, one can a bit later."""
        with suppress(ConditionFailed, StoreUnavailable):
            await self.log.write(self._number, [], entry)

    @asynccontextmanager
    async def on_air(self) -> AsyncIterator[None]:
        self._saving = asyncio.create_task(self._keep_saving())
        try:
            yield
        finally:
            self._saving.cancel()

    async def finish(self, *, stopped: bool = False, erased: bool = False) -> None:
        """Returns once the last frame is stored, so that no reader can be left without it."""
        if not self.ended:
            marks = {"stopped": stopped, "erased": erased}
            self._publish({**self.bubble.done(), **{name: True for name in marks if marks[name]}})
            self._ended.set()
        if self._saving is not None:
            await asyncio.shield(self._saving)

    def _publish(self, frame: Frame) -> None:
        if self._reader:
            self._reader(frame)
        self._unsaved.append(frame)

    async def _keep_saving(self) -> None:
        saved_at = self._clock()
        while (self._unsaved or not self.ended) and not self.superseded:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _SAVE_SECONDS)
            if self._unsaved or self._clock() - saved_at >= _HEARTBEAT_SECONDS:
                batch, self._unsaved = folded(self._unsaved), []
                await self._save(batch)
                self._number, saved_at = self._number + 1, self._clock()

    async def _save(self, batch: list[Frame]) -> None:
        while True:
            try:
                return await self.log.write(self._number, batch)
            except StoreUnavailable:
                # The same batch again: a reader may already have seen a write that timed out.
                await asyncio.sleep(_SAVE_SECONDS)
            except ConditionFailed:
                self.superseded = True
                return None
