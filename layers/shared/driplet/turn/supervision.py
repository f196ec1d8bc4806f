"""Runs a handler until it returns, raises or is stopped, and says how its part ended."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from driplet.chat.errors import OutsideWindow, Refused
from driplet.chat.storable import MAX_STATE_CHARS, NotStorable, as_json
from driplet.delivery.driver import Driver
from driplet.delivery.racing import first_of
from driplet.turn.access import TurnAccess
from driplet.turn.journal import Handled, Outcome

logger = logging.getLogger(__name__)

# After the user has stopped its stream, a handler may go on: for this long with no reply or step
# in progress, and for this long in all.
_IDLE_AFTER_STOP = 5.0
_LONGEST_AFTER_STOP = 30.0
_LOOK_SECONDS = 0.25


class Supervisor:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._stream_stopped = asyncio.Event()
        self._turn_stopped = asyncio.Event()
        # What the handler raised.
        self.error: BaseException | None = None

    def wind_down(self) -> None:
        self._stream_stopped.set()

    def stop(self) -> None:
        self._turn_stopped.set()
        self._stream_stopped.set()

    async def run(
        self, handler: Callable[[TurnAccess], Awaitable[object]], turn: TurnAccess
    ) -> Handled:
        if self._turn_stopped.is_set():
            return Handled("stopped")
        bot_loop = turn.surroundings.bot_loop
        try:
            handled = await first_of(
                bot_loop.run_handler(self._call(handler, turn)), self._until_stopped(turn)
            )
        finally:
            turn.replies.closed = True
        return handled or _cut_short("stopped", turn)

    async def _call(
        self, handler: Callable[[TurnAccess], Awaitable[object]], turn: TurnAccess
    ) -> Handled | None:
        try:
            await handler(turn)
            await turn.replies.join()
            stopped = self._stream_stopped.is_set()
            return Handled("stopped" if stopped else "answered", state=_state_of(turn))
        except (Exception, asyncio.CancelledError, SystemExit) as error:
            task = asyncio.current_task()
            if (task is not None and task.cancelling()) or self._driver.closed:
                return None
            self.error = error
            if isinstance(error, Refused) and turn.journal.progress.refusal:
                return _cut_short("refused", turn)
            if isinstance(error, OutsideWindow):
                return Handled(
                    "failed", f"not sent: {error}", state=_cut_short("failed", turn).state
                )
            logger.exception("The handler failed")
            await turn.replies.join()
            reason = f"the handler raised {type(error).__name__}"
            if type(error).__module__.startswith("driplet."):  # Its text quotes no user.
                reason += f": {error}"
            harmless = not _may_have_acted(turn)
            return Handled("failed", reason, _apology(turn, error), failed_harmlessly=harmless)

    async def _until_stopped(self, turn: TurnAccess) -> None:
        await self._stream_stopped.wait()
        idle = spent = 0.0
        while idle < _IDLE_AFTER_STOP and spent < _LONGEST_AFTER_STOP:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._turn_stopped.wait(), _LOOK_SECONDS)
                break
            idle += 0 if self._driver.busy or turn.steps.running else _LOOK_SECONDS
            spent += _LOOK_SECONDS
        self._driver.stop(None)


def _cut_short(outcome: Outcome, turn: TurnAccess) -> Handled:
    """That is no fault of the handler's, so its state is saved as it stands."""
    with suppress(NotStorable, RuntimeError):  # The handler may still be changing it.
        return Handled(outcome, state=_state_of(turn))
    return Handled(outcome)


def _may_have_acted(turn: TurnAccess) -> bool:
    """What an earlier attempt has sent or scheduled is not on record."""
    has_step = any(not step.repeatable for step in list(turn.journal.started.values()))
    has_tool = bool(turn.replies.agent_tools)
    return has_step or has_tool or turn.starter.started > 0 or len(turn.journal.attempts) > 1


def _state_of(turn: TurnAccess) -> str:
    return as_json(turn.state, "ctx.state", MAX_STATE_CHARS)


def _apology(turn: TurnAccess, error: BaseException) -> str:
    cut_off = turn.texts.cut_off if turn.replies.cut_short_by(error) else ""
    tools = dict.fromkeys([*turn.journal.tools_with_effect, *turn.replies.agent_tools])
    apology = turn.texts.apology(list(tools))
    return "\n\n".join(filter(None, (cut_off, apology)))
