"""Gets one answer in any wire format. Whether and when to ask again is decided only here."""

import asyncio
import logging
import random
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace

import httpx

from driplet.llm.base import End, Event, Request, Retract, Text
from driplet.llm.errors import (
    AICutOffError,
    AIError,
    AITimeoutError,
    ContextFullError,
    ImagesRefusedError,
)
from driplet.llm.failures import Failure, http_failure
from driplet.llm.plan import SMALLEST_CAP, Lessons, RequestPlan
from driplet.llm.reader import ResponseReader, read_complaint
from driplet.llm.reasoning import AnswerWatch
from driplet.llm.wire import WireFormat

logger = logging.getLogger(__name__)

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 8.0
# An attempt that the model had begun on is paid for, so only this many are made.
PAID_ATTEMPTS = 3
CONNECT_TIMEOUT = 5.0

_DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)


class Client:
    def __init__(
        self,
        wires: Sequence[WireFormat],
        model: str,
        effort: str,
        http: Callable[[], httpx.AsyncClient],
    ) -> None:
        """A second wire is for a server that refuses the first."""
        self._wires = wires
        self._model = model
        self._effort = effort
        self._http = http
        self._lessons: defaultdict[str, Lessons] = defaultdict(Lessons)

    @property
    def refused(self) -> list[str]:
        """What the configured model has refused so far, and is no longer sent."""
        lessons = self._lessons[self._model]
        cap = [f"more than {lessons.highest_cap} tokens"] if lessons.highest_cap else []
        return sorted(lessons.refuted) + cap

    async def stream(self, request: Request) -> AsyncGenerator[Event]:
        model = request.model or self._model
        lessons = self._lessons[model]
        plan, retries = (
            RequestPlan(request, model, self._effort, lessons),
            _Retries(request.patience),
        )
        # The end of an attempt that was all reasoning.
        wasted: End | None = None
        while True:
            takes_first = len(self._wires) == 1 or plan.assumes("chat completions")
            wire = self._wires[0 if takes_first else 1]
            watch, reader = AnswerWatch(hold=lessons.starts_in_reasoning), None
            try:
                async with asyncio.timeout(request.timeout):
                    reader = ResponseReader(wire, await self._send(wire, plan, retries.count))
                async with aclosing(_texts(reader, watch, request.timeout)) as texts:
                    async for text in texts:
                        yield text
            except TimeoutError:
                silence = f"no progress for {request.timeout:g} s"
                raise AITimeoutError(f"{wire.name}: {silence}") from None
            except Failure as failure:
                if failure.kind == "policy":
                    yield End("refusal")
                    return
                if watch.answered:
                    raise AICutOffError(f"{wire.name}: {failure}") from None
                paid = bool(reader and (reader.answer.parts or watch.saw_text))
                if not plan.mend(failure):
                    error = _error(failure, request, f"{wire.name}: {failure}{retries}")
                    if type(error) is not AIError or not await retries.wait(failure, paid=paid):
                        raise error from None
            else:
                plan.succeeded()
                calls, end = reader.answer.closing_events(wire.source(plan))
                if end.reason != "length" or watch.answered:
                    lessons.starts_in_reasoning = watch.started_in_reasoning
                    if held := watch.release():
                        yield Text(held)
                    for call in calls:
                        yield call
                    yield _with_counts_of(wasted, end)
                    return
                if wasted:
                    raise _no_room(wire, plan, end)
                logger.warning("The model used its %d tokens before answering", plan.max_tokens)
                wasted = end
                plan.make_room()
            if watch.passed_text:
                yield Retract()

    async def _send(self, wire: WireFormat, plan: RequestPlan, retries: int) -> httpx.Response:
        outgoing = await wire.encode(plan)
        outgoing.extensions["timeout"] = httpx.Timeout(None, connect=CONNECT_TIMEOUT).as_dict()
        try:
            # A redirect would take the key to another host.
            response = await self._http().send(outgoing, stream=True, follow_redirects=False)
        except httpx.RequestError as error:
            # After a Lambda thaws, its pooled connections may be dead though the server is well.
            stale = isinstance(error, _DROPPED) and retries < 2
            raise Failure(type(error).__name__, "down", wait=0 if stale else None) from None
        if response.is_success:
            return response
        raise http_failure(response, await read_complaint(response))


class _Retries:
    """Waits out passing trouble, for `patience` seconds from the first sign of it."""

    def __init__(self, patience: float) -> None:
        self.count = 0
        self._paid = 0
        self._patience = patience
        self._since: float | None = None

    def __str__(self) -> str:
        return f", after {self.count + 1} attempts" if self.count else ""

    async def wait(self, failure: Failure, *, paid: bool) -> bool:
        """False, at once, if another attempt would be of no use."""
        now = asyncio.get_running_loop().time()
        self._since = now if self._since is None else self._since
        self._paid += paid or failure.kind == "fumble"
        pause = min(FIRST_BACKOFF * 2**self.count, LONGEST_BACKOFF) * random.uniform(0.75, 1)
        # A server that always says "retry at once" would otherwise be hammered.
        if failure.wait is not None:
            pause = failure.wait if self.count < 2 else max(pause, failure.wait)
        too_late = now + pause > self._since + self._patience
        if failure.kind not in ("down", "fumble") or self._paid == PAID_ATTEMPTS or too_late:
            return False
        self.count += 1
        await asyncio.sleep(pause)
        return True


async def _texts(
    reader: ResponseReader, watch: AnswerWatch, timeout: float
) -> AsyncGenerator[Text]:
    try:
        while text := await reader.next_text(timeout):
            if text := watch.feed(text):
                yield Text(text)
    finally:
        await reader.release()
    if not reader.answer.reason:
        raise reader.why_unfinished()


def _error(failure: Failure, request: Request, what: str) -> AIError:
    if failure.may_be_images and any(
        message.images or message.pdfs for message in request.messages
    ):
        return ImagesRefusedError(what)
    if failure.kind == "context":
        return ContextFullError(f"{what} (the request is too long for the model)")
    return AIError(what)


def _no_room(wire: WireFormat, plan: RequestPlan, end: End) -> AIError:
    what = f"{wire.name}: finish reason length before any answer, twice"
    # It stopped far short of the cap, so the limit that it met was the context's.
    if end.output_tokens < plan.max_tokens // 2 and end.input_tokens > SMALLEST_CAP:
        return ContextFullError(f"{what} (the context leaves no room for one)")
    advice = f"reasoning used {plan.max_tokens} tokens; lower LLM_EFFORT or raise LLM_MAX_TOKENS"
    return AIError(f"{what} ({advice})")


def _with_counts_of(wasted: End | None, end: End) -> End:
    if not wasted:
        return end
    return replace(
        end,
        input_tokens=end.input_tokens + wasted.input_tokens,
        output_tokens=end.output_tokens + wasted.output_tokens,
        cached_tokens=end.cached_tokens + wasted.cached_tokens,
    )
