"""Reads one response: its silences, its size and its closing, whatever the wire format."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

import httpx

from driplet.llm.answer import Answer
from driplet.llm.failures import Failure, stream_failure
from driplet.llm.wire import WireFormat

# How long what follows the end reason may take: first the token counts, then the body's end.
TAIL_TIMEOUT = 2.0
# The timeout is this many times as long while the provider says that the model is thinking.
THINKING_TIMEOUTS = 3
MAX_FRAME_BYTES = 4 * 2**20
MAX_COMPLAINT_BYTES = 2**16

# What reading a frame of the wrong shape raises.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)

# The event loop keeps only weak references to its tasks.
_draining: set[asyncio.Task[None]] = set()


class ResponseReader:
    """Reads one successful response."""

    def __init__(self, wire: WireFormat, response: httpx.Response) -> None:
        self.answer = Answer()
        self._saw_frame = False
        self._opening = b""
        self._wire = wire
        self._response = response
        self._unframed_bytes = 0
        self._frames = wire.frames(self._body())

    async def next_text(self, timeout: float) -> str:
        """The next piece of text, or "" at the end. The caller's own time is not on the clock."""
        try:
            return await self._read(timeout)
        except TimeoutError, Failure:
            # After the end reason, only the token counts can be lost.
            if self.answer.reason:
                return ""
            raise

    def why_unfinished(self) -> Failure:
        if self._saw_frame:
            return Failure("the stream ended with no end reason", "fumble")
        # Some gateways send an error as plain JSON, with status 200.
        with suppress(*_MALFORMED):
            return stream_failure(json.loads(self._opening)["error"])
        what = "the stream ended with no events (check LLM_BASE_URL)"
        return Failure(what, "other" if self._opening.strip() else "fumble")

    async def _read(self, timeout: float) -> str:
        def deadline() -> float:
            allowed = timeout * (THINKING_TIMEOUTS if self.answer.thinking else 1)
            if self.answer.reason:
                allowed = min(timeout, TAIL_TIMEOUT)
            return asyncio.get_running_loop().time() + allowed

        try:
            async with asyncio.timeout_at(deadline()) as silence:
                async for frame in self._frames:
                    self._saw_frame, self._unframed_bytes = True, 0
                    text = self._wire.read(frame, self.answer)
                    if not isinstance(text, str | None):
                        raise TypeError
                    if text or self.answer.complete:
                        return text or ""
                    if text is not None:
                        silence.reschedule(deadline())
        except httpx.RequestError as error:
            raise Failure(type(error).__name__, "down") from None
        except _MALFORMED:
            raise Failure("unreadable stream") from None
        return ""

    async def _body(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.aiter_bytes():
            if self._unframed_bytes > MAX_FRAME_BYTES:
                raise Failure(f"an event of over {MAX_FRAME_BYTES} bytes")
            self._unframed_bytes += len(chunk)
            if not self._saw_frame and len(self._opening) < MAX_COMPLAINT_BYTES:
                self._opening += chunk
            yield chunk

    async def release(self) -> None:
        """Only a body read to its end frees the connection for reuse; nobody waits for that."""
        if self.answer.complete:
            task = asyncio.create_task(self._drain())
            _draining.add(task)
            task.add_done_callback(_draining.discard)
        else:
            await self._close()

    async def _drain(self) -> None:
        try:
            with suppress(TimeoutError, Failure, httpx.RequestError, *_MALFORMED):
                async with asyncio.timeout(TAIL_TIMEOUT):
                    async for _ in self._frames:
                        pass
        finally:
            await self._close()

    async def _close(self) -> None:
        await self._response.aclose()
        await self._frames.aclose()


async def read_complaint(response: httpx.Response) -> bytes:
    """As much of an error's body as comes soon. The status alone is enough to act on."""
    complaint = bytearray()
    async with aclosing(response):
        with suppress(TimeoutError, httpx.RequestError):
            async with asyncio.timeout(TAIL_TIMEOUT):
                async for chunk in response.aiter_bytes():
                    complaint += chunk
                    if len(complaint) > MAX_COMPLAINT_BYTES:
                        break
    return bytes(complaint)
