"""Where the author's code runs.

Deployed, that is an event loop in a thread of its own. Code that blocks it, as `time.sleep` and
`requests` do, then holds up neither the lease, nor previews, nor a stop. The loop outlives the
turn, so that the author's own async clients keep their connections.
"""

import asyncio
import ctypes
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

logger = logging.getLogger(__name__)


# The chat's other calls wait for a hook.
HOOK_SECONDS = 10.0
# For cancelled code to run its `finally` blocks.
_CLEANUP_SECONDS = 2.0
_LOOK_SECONDS = 0.5
# For plain functions. Lambda's default would be five.
_THREADS = 64


class _Run[T]:
    """A coroutine on some loop, as seen from another."""

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> None:
        self.loop = loop
        self.task: asyncio.Task[T] | None = None
        self._ended: Future[None] = Future()
        self._ended.set_running_or_notify_cancel()
        self.ended = asyncio.wrap_future(self._ended)
        loop.call_soon_threadsafe(self._start, work)

    def cancel(self) -> None:
        self.loop.call_soon_threadsafe(lambda: self.task and self.task.cancel())

    def result(self) -> T:
        assert self.task is not None
        return self.task.result()

    def _start(self, work: Coroutine[Any, Any, T]) -> None:
        self.task = self.loop.create_task(work)
        self.task.add_done_callback(self._announce)

    def _announce(self, task: asyncio.Task[T]) -> None:
        _ = task.cancelled() or task.exception()  # Nobody may be left to ask for it.
        self._ended.set_result(None)


class BotLoop:
    def __init__(self, *, threaded: bool) -> None:
        """Without a thread it is the caller's own loop, which a test's virtual clock drives."""
        self._handlers = 0
        self._thread: threading.Thread | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        if threaded:
            self._start_thread()

    @property
    def thread(self) -> threading.Thread | None:
        return self._thread

    def call_outside_loop[T](self, function: Callable[[], T]) -> T:
        """On the bot's thread, where an import may open SQLite or call `asyncio.run`."""
        if self._loop is None:
            return function()
        outcome: Future[T] = Future()

        def call() -> None:
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)

        self._between_runs.append(call)
        self._loop.call_soon_threadsafe(self._loop.stop)
        return outcome.result()

    async def run_handler[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Cancelling this ends it, whatever the work is doing."""
        run = _Run(self._loop or asyncio.get_running_loop(), work)
        self._handlers += 1
        try:
            await asyncio.wait([run.ended])
            return run.result()
        finally:
            try:
                await self._end(run)
            finally:
                self._handlers -= 1

    async def run_hook(self, make: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Raises `TimeoutError` after `HOOK_SECONDS`. Time lost to a handler does not count."""
        run, left = _Run(self._loop or asyncio.get_running_loop(), make()), HOOK_SECONDS
        try:
            while not (await asyncio.wait([run.ended], timeout=_LOOK_SECONDS))[0]:
                if self._loop not in (None, run.loop):  # It was stuck behind a handler.
                    run.cancel()
                    return await self.run_hook(make)
                if asyncio.current_task(run.loop) in (None, run.task, asyncio.current_task()):
                    left -= _LOOK_SECONDS
                if left <= 0:
                    raise TimeoutError(f"a hook took over {HOOK_SECONDS:g} s")
            if run.task is not None and run.task.cancelled():
                raise RuntimeError("a hook raised CancelledError")
            return run.result()
        finally:
            await self._end(run)

    async def _end(self, run: _Run[Any]) -> None:
        if run.ended.done():
            return
        run.cancel()
        if self._loop in (None, run.loop):
            await asyncio.wait([run.ended], timeout=_CLEANUP_SECONDS)
        if self._loop is run.loop and not run.ended.done() and asyncio.current_task(run.loop):
            self._give_up_thread()

    def _give_up_thread(self) -> None:
        """No thread can be killed. This one is left, and raises as soon as its call returns."""
        logger.warning("The bot's code is blocking, so later turns get a new event loop")
        # With several turns on it, the code that blocks may be another's.
        if self._handlers <= 1 and self._thread is not None:
            thread_id, error = ctypes.c_ulong(self._thread.ident or 0), asyncio.CancelledError
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(error))
        self._start_thread()

    def _start_thread(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        self._between_runs: list[Callable[[], None]] = []
        work = (self._loop, self._between_runs)
        self._thread = threading.Thread(target=_serve, args=work, name="bot", daemon=True)
        self._thread.start()


def _serve(loop: asyncio.AbstractEventLoop, between_runs: list[Callable[[], None]]) -> None:
    while True:
        asyncio.set_event_loop(loop)
        while between_runs:
            between_runs.pop(0)()
        # These leave a loop even from a task, and other turns still need it.
        with suppress(SystemExit, KeyboardInterrupt, asyncio.CancelledError):
            loop.run_forever()
