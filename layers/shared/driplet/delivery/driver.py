"""Carries out the state machine's actions, one at a time. Nothing else calls a target.

It lives on one event loop. A handler may run on another, and reaches it by `post` and `ask`.
"""

import asyncio
import inspect
import logging
import math
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, Protocol

from driplet.chat.errors import RateLimited, Refused, SendError, may_have_landed
from driplet.chat.parts import Retraction, Shortfall, Status
from driplet.chat.target import Outgoing, StreamTarget
from driplet.delivery.actions import FindReport, Review, TargetCall, Wait
from driplet.delivery.budget import Budget
from driplet.delivery.hooks import Hooks, Stage
from driplet.delivery.ladder import Remedy
from driplet.delivery.ledger import Stamp
from driplet.delivery.progress import Preview
from driplet.delivery.results import StreamResult, result_of
from driplet.delivery.state import Delivery
from driplet.text import Document

logger = logging.getLogger(__name__)


# Text waits behind these calls, which are not worth much waiting.
_SHORT_DEADLINES = {"typing": 2.0, "remove_buttons": 2.0, "ping": 10.0, "dismiss": 10.0}
# Added to each wait, because one too small for floating point to add to the clock never ends.
_TICK = 1e-5
_MOST_UNREAD_PARTS = 256
# Bytes a second.
_SLOWEST_UPLOAD = 500_000


class Safekeeping(Protocol):
    """What lets another worker take over."""

    async def confirm(self) -> None:
        """Raise unless this worker may still speak for the conversation."""

    async def save_records(self) -> None: ...

    async def save_previews(self, previews: Sequence[Preview]) -> None: ...

    async def expect_echo(self, text: str) -> None:
        """Let the webhook know this text for the bot's own."""

    async def find_report(self, tag: str) -> str | None:
        """The id of the message with this tag, if the platform has reported it."""


class TurnOver(RuntimeError):
    def __init__(self) -> None:
        super().__init__("this turn is over: await every reply before the handler returns")


@dataclass(eq=False)
class Driver:
    target: StreamTarget
    delivery: Delivery
    budget: Budget
    hooks: Hooks = field(default_factory=Hooks)
    safekeeping: Safekeeping | None = None
    count: Callable[[str, float], None] = lambda metric, amount: None

    def __post_init__(self) -> None:
        self.first_text_at: float | None = None
        self.closed = False
        self._loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()
        # Held from taking a slot until the outcome is stored.
        self._calling = asyncio.Lock()
        self._mail: deque[Callable[[], object]] = deque()
        self._mail_announced = False
        self._awaits_parts = False
        self._broken: Exception | None = None
        self._when_closed: dict[str, Callable[[], None]] = {}
        self._waiting: list[tuple[str | None, asyncio.Future[None]]] = []

    # From any thread

    def post(self, change: Callable[..., object], *arguments: object) -> None:
        """Have `change` called on the driver's loop, in order, without waiting for it."""
        self._mail.append(partial(change, *arguments))
        self._announce_mail()

    def post_part(self, name: str, part: str | Status | Shortfall | Retraction) -> None:
        """Waking the driver for each token would be most of a stream's work."""
        self._mail.append(partial(self.delivery.push, name, part))
        if self._awaits_parts or len(self._mail) >= _MOST_UNREAD_PARTS:
            self._announce_mail()

    def _announce_mail(self) -> None:
        if not (self._mail_announced or self.closed):
            self._mail_announced = True
            self._loop.call_soon_threadsafe(self.read_mail)

    async def ask[T](self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `work` on the driver's loop, after everything that was posted."""

        async def in_order() -> T:
            self.read_mail()
            if self.closed:
                raise TurnOver
            return await work()

        if self.closed:
            raise TurnOver
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(in_order(), self._loop))

    # On the driver's loop

    @property
    def busy(self) -> bool:
        """Whether a reply is streaming, or is being waited for."""
        return bool(self._waiting or self._when_closed)

    def read_mail(self) -> None:
        self._mail_announced = False
        try:
            while self._mail and not self.closed:
                self._mail.popleft()()
        except Exception as error:  # Raised here, only the event loop would hear of it.
            self._broken = error
        self._announce_closed_replies()
        self._wake.set()

    def watch(self, name: str, when_closed: Callable[[], None]) -> None:
        """Call back once this reply takes no more parts."""
        self._when_closed[name] = when_closed

    def stop(self, stream_id: int | None) -> bool:
        self.read_mail()
        stopped = self.delivery.stop(stream_id)
        self.read_mail()
        return stopped

    async def settle(self, name: str | None = None) -> None:
        """Wait until this reply, or every one, has gone out or is left to a later worker."""
        waiter = (name, self._loop.create_future())
        self._waiting.append(waiter)
        self._wake.set()
        try:
            await waiter[1]
        finally:
            self._waiting.remove(waiter)

    async def result(self, name: str) -> tuple[StreamResult | None, Exception | None]:
        """The settled reply's result, unless it never ended, and the error to raise for it."""
        await self.settle(name)
        progress, reply = self.delivery.progress, self.delivery.replies.pop(name, None)
        if progress.refusal:
            return None, self.delivery.refusal_error or Refused(progress.refusal.reason)
        return result_of(progress, name), (reply.send_error or reply.hook_error) if reply else None

    async def halt(self) -> None:
        """Make no further call. One in flight is seen through, so that its outcome is known."""
        await self._calling.acquire()

    async def dismiss(self) -> None:
        if "dismiss" in self.delivery.writer.methods:
            with suppress(Exception):  # Only a placeholder is at stake.
                await self._invoke("dismiss")

    async def close_lost_stream(self) -> None:
        """The ping before the next send does that, but a reply that is stopped may have none."""
        if self.delivery.writer.guarded_copies and self.target.capabilities.native:
            with suppress(Exception):  # The platform closes it in the end.
                await self._invoke("ping")

    async def run(self) -> NoReturn:
        try:
            while True:
                self.read_mail()
                if self._broken is not None:
                    raise self._broken
                self._wake.clear()
                await self._release_waiters()
                match self.delivery.next_action(self.budget.clock(), self.budget.ledger):
                    case Wait(seconds):
                        await self._wait(seconds)
                    case Review() as review:
                        await self._review(review)
                    case FindReport() as search:
                        keeper = self.safekeeping
                        found = await keeper.find_report(search.tag) if keeper else None
                        self.delivery.found_report(search, found, self.budget.clock())
                    case TargetCall() as call:
                        await self._call(call)
        finally:
            self.closed = True
            for _, waiter in self._waiting:
                waiter.cancel()

    def _announce_closed_replies(self) -> None:
        for name in [n for n in self._when_closed if not self.delivery.takes_parts(n)]:
            self._when_closed.pop(name)()

    async def _release_waiters(self) -> None:
        now, ledger = self.budget.clock(), self.budget.ledger
        settled = [
            (name, waiter)
            for name, waiter in self._waiting
            if not waiter.done() and self.delivery.is_settled(name, now, ledger)
        ]
        if not settled:
            return
        for name in self.delivery.replies:
            if not self.delivery.takes_parts(name):
                self.budget.release(self.delivery.writer.stream_id(name))
        await asyncio.gather(self._save_records(), self.budget.save())
        for _, waiter in settled:
            if not waiter.done():
                waiter.set_result(None)
        await asyncio.sleep(0)  # Whoever waited decides before any further try is made.

    async def _wait(self, seconds: float) -> None:
        if seconds <= 0:
            return
        if self.delivery.progress.outbox:
            until = self.budget.clock() + seconds
            await self._save_records()
            seconds = until - self.budget.clock()
        self._awaits_parts = self.delivery.awaits_parts(self.budget.clock())
        if not (self._awaits_parts and self._mail):  # Another thread may just have posted.
            with suppress(TimeoutError):
                async with asyncio.timeout(None if seconds == math.inf else seconds + _TICK):
                    await self._wake.wait()
        self._awaits_parts = False

    async def _review(self, review: Review) -> None:
        outcome: Document | Exception
        try:
            outcome = await self.hooks.review(review.document, review.stage, final=review.final)
        except Exception as error:
            outcome = error
            if not review.final:
                logger.exception("A before_send hook failed, so this preview is skipped")
        self.delivery.reviewed(review, outcome, self.budget.clock())

    async def _call(self, call: TargetCall) -> None:
        async with self._calling:
            # The text is stored before it is sent, so that a crash can repeat it but never
            # change it or take it back.
            slot, _ = await asyncio.gather(
                self.budget.take(
                    call.slot, call.rank, call.stream_id, call.added, call.finished_by
                ),
                self._save_before(call),
            )
            if not isinstance(slot, Stamp):
                now = self.budget.clock()
                self.delivery.postponed(call, now + slot, now)
                return
            if self.safekeeping:
                await self.safekeeping.confirm()
            if not self.delivery.still_wants(call):
                return
            new_id, succeeded = await self._attempt(call, slot)
            if call.method == "send" or call.piece:
                await self._save_records()
        if succeeded and call.method == "send" and not (call.piece and call.piece.file):
            stage: Stage | None = None if call.piece and not call.piece.in_stream else "message"
            await self.hooks.announce(call.document, stage, new_id, final=call.piece is not None)

    async def _attempt(self, call: TargetCall, slot: Stamp) -> tuple[str | None, bool]:
        """Returns a new message's id, and whether the call succeeded."""
        budget, started = self.budget, self.budget.clock()
        repeats = call.method == "send" and bool(self.delivery.progress.unconfirmed)
        self.count("PlatformCalls", 1)
        try:
            given = (each for each in (call.message_id, call.message) if each is not None)
            answer = await self._invoke(call.target_method, *given)
            if answer is None and call.previewing and call.method == "send":
                raise Refused("the target has edit(), so its send() must return a message id")
        except Exception as error:
            budget.answered(slot)
            if isinstance(error, RateLimited):
                self.count("RateLimits", 1)
                await budget.pause(error.retry_after, call.slot if error.only_this_kind else None)
            self._count_repeat(repeats and may_have_landed(error))
            _log_failure(call, error)
            remedy = self.delivery.failed(call, error, started, budget.clock(), budget.ledger)
            if remedy is Remedy.STEP_DOWN:
                self.count("StepDowns", 1)
            return None, False
        budget.answered(slot)
        self._count_repeat(repeats)
        if call.message and self.first_text_at is None:
            self.first_text_at = budget.clock()
        new_id = None if answer is None else str(answer)
        self.delivery.succeeded(call, new_id, started, budget.clock(), budget.ledger)
        return new_id, True

    async def _invoke(self, method: str, *arguments: object) -> object:
        seconds = _SHORT_DEADLINES.get(method, self.target.capabilities.answer_seconds)
        files = (each.file for each in arguments if isinstance(each, Outgoing) and each.file)
        seconds += sum(len(file.data) for file in files) / _SLOWEST_UPLOAD
        async with asyncio.timeout(seconds):
            answer = getattr(self.target, method)(*arguments)
            return await answer if inspect.isawaitable(answer) else answer

    def _count_repeat(self, repeated: bool) -> None:
        if repeated:
            self.count("RepeatedSends", 1)
            if self.target.capabilities.billed:
                self.count("BillableMessages", 1)

    async def _save_before(self, call: TargetCall) -> None:
        if self.safekeeping and call.message and self.target.capabilities.echoes_unmarked:
            await self.safekeeping.expect_echo(call.message.text)
        if call.previewing is None:
            await self._save_records()
        elif self.safekeeping and call.message and "restore" not in self.delivery.writer.methods:
            replies = self.delivery.progress.replies.values()
            await self.safekeeping.save_previews([r.preview for r in replies if r.preview])

    async def _save_records(self) -> None:
        if self.safekeeping:
            await self.safekeeping.save_records()


def _log_failure(call: TargetCall, error: Exception) -> None:
    if isinstance(error, SendError | TimeoutError):
        level = logging.INFO if call.previewing else logging.WARNING
        logger.log(level, "A call (%s) failed: %r", call.method, error)
    else:
        logger.error("The target's %s() raised", call.method, exc_info=error)
