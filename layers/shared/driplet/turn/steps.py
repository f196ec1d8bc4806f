"""Runs a side effect once, however often its handler runs."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

from driplet.delivery.driver import Driver
from driplet.delivery.fingerprints import digest, facts_as_text
from driplet.delivery.names import Names
from driplet.delivery.stored_errors import revive, store_error
from driplet.turn.journal import Journal, Record, StepFinished, StepStarted
from driplet.turn.state import MAX_RESULT_CHARS, MAX_STATE_CHARS, NotStorable, as_json


class Interrupted(Exception):
    """The worker died while this step ran, so it may or may not have had its effect."""


async def call_without_blocking(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A plain function runs in a thread."""
    call = partial(function, *args, **kwargs)
    result = call() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(call)
    return await result if inspect.isawaitable(result) else result


class Steps:
    def __init__(
        self, journal: Journal, driver: Driver, names: Names, state: dict[str, Any]
    ) -> None:
        self._journal = journal
        self._driver = driver
        self._names = names
        self._state = state
        self._redact = driver.delivery.writer.redact

    async def call(
        self,
        label: str,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        repeatable: bool,
    ) -> Any:
        """It is the same step only with the same label and arguments."""
        # Blanked first, so that a secret's rotation does not make it another step.
        origin = digest("step", label, self._redact(facts_as_text(args, sorted(kwargs.items()))))
        name = self._names.take(origin, self._names.unclaimed(origin))
        self._names.note_done(name)
        work = partial(call_without_blocking, function, *args, **kwargs)
        return await self.run(StepStarted(name, repeatable), work, f"the step {label!r}")

    async def run(
        self,
        step: StepStarted,
        work: Callable[[], Awaitable[Any]],
        description: str,
        *,
        save: bool = True,
    ) -> Any:
        """Without `save`, its result is stored with whatever is stored next."""
        finished = self._journal.finished.get(step.name)
        if finished is not None:
            return self._replay(finished)
        if step.name in self._journal.started and not step.repeatable:
            raise Interrupted(f"{description} was running when its worker stopped")
        await self.record(step, save=not step.repeatable)
        before, nested = self._snapshot(), list[str]()
        value = error = None
        try:
            with self._names.collecting(nested):
                result = await work()
            value = json.loads(as_json(result, f"the result of {description}", MAX_RESULT_CHARS))
        except Exception as raised:
            error = raised
        after = self._snapshot()
        finished = StepFinished(
            step.name,
            value,
            None if error is None else store_error(error, self._redact),
            tuple(nested),
            {key: now for key, now in after.items() if key not in before or before[key] != now},
            tuple(before.keys() - after.keys()),
        )
        # Shielded, or a stop that comes now would lose the result of an effect that is done.
        await asyncio.shield(self.record(finished, save=save))
        if error is not None:
            raise error
        return deepcopy(value)

    async def record(self, record: Record, *, save: bool = False) -> None:
        async def on_driver_loop() -> None:
            self._journal.record(record)
            if save:
                await self._journal.flush()

        await self._driver.ask(on_driver_loop)

    def _replay(self, finished: StepFinished) -> Any:
        self._names.claim(*finished.nested)
        self._state.update(deepcopy(dict(finished.state_set)))
        for key in finished.state_removed:
            self._state.pop(key, None)
        if finished.error is not None:
            raise revive(finished.error)
        return deepcopy(finished.value)

    def _snapshot(self) -> dict[str, Any]:
        snapshot: dict[str, Any] = {}
        with suppress(NotStorable):  # The end of the turn reports it.
            snapshot = json.loads(as_json(self._state, "ctx.state", MAX_STATE_CHARS))
        return snapshot
