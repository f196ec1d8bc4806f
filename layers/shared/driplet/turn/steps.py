"""Runs a side effect once, however often its handler runs."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable
from copy import deepcopy
from functools import partial
from typing import Any

from driplet.chat.storable import MAX_STEP_RESULT_CHARS, as_json
from driplet.delivery.driver import Driver
from driplet.delivery.fingerprints import (
    as_text,
    digest,
    facts_of_function,
    facts_of_owner,
    without_fresh_values,
)
from driplet.delivery.names import Names
from driplet.delivery.stored_errors import revive, store_error
from driplet.delivery.tracked_state import TrackedState
from driplet.turn.journal import Journal, Record, StepFinished, StepStarted


class Interrupted(Exception):
    """The worker died, and this step may or may not have had its effect."""


async def call_without_blocking(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A plain function runs in a thread."""
    call = partial(function, *args, **kwargs)

    def in_thread() -> Any:
        try:
            return call()
        except StopIteration as error:  # A future cannot hold it, and would never end.
            raise RuntimeError("the function raised StopIteration") from error

    is_async = inspect.iscoroutinefunction(function)
    result = call() if is_async else await asyncio.to_thread(in_thread)
    return await result if inspect.isawaitable(result) else result


class Steps:
    def __init__(self, journal: Journal, driver: Driver, names: Names, state: TrackedState) -> None:
        self.running = 0
        self._journal = journal
        self._driver = driver
        self._names = names
        self._state = state
        self._redact = driver.delivery.writer.redact
        self._ranks = {name: rank for rank, name in enumerate(journal.finished)}

    async def call(
        self,
        label: str,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        repeatable: bool,
    ) -> Any:
        """It is the same step only with the same label, function and arguments."""
        # Blanked first, so that a secret's rotation does not make it another step.
        facts = self._redact(as_text([facts_of_function(function), args, sorted(kwargs.items())]))
        kind = digest(label, without_fresh_values(facts))
        origin, description = (
            f"{kind}.{digest(facts, facts_of_owner(function))}",
            f"the step {label!r}",
        )
        same = self._names.unclaimed(origin)
        if not (same or repeatable) and (alike := self._names.unclaimed_alike(f"{kind}.")):
            self._names.claim(alike[0])
            raise Interrupted(
                f"{description} has run with another id or time in its arguments;"
                " make those in a step of their own"
            )
        name = self._names.take(origin, same)
        self._names.note_done(name)
        work = partial(call_without_blocking, function, *args, **kwargs)
        return await self.run(StepStarted(name, repeatable), work, description)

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
        before, nested = self._state.snapshot(), list[str]()
        value = error = None
        self.running += 1
        try:
            with self._names.collecting(nested):
                result = await work()
            value = json.loads(
                as_json(result, f"the result of {description}", MAX_STEP_RESULT_CHARS)
            )
        except Exception as raised:
            error = raised
        finally:
            self.running -= 1
        stored = None if error is None else store_error(error, self._redact)
        changes = self._state.changes_since(before)
        finished = StepFinished(step.name, value, stored, tuple(nested), changes)
        # Shielded, or a stop that comes now would lose the result of an effect that is done.
        # Its error comes back as a value, since asyncio logs one that is raised after a stop.
        storing = asyncio.gather(self.record(finished, save=save), return_exceptions=True)
        (unstored,) = await asyncio.shield(storing)
        if unstored is not None:
            raise unstored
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
        self._state.apply(finished.state_changes, self._ranks.get(finished.name))
        if finished.error is not None:
            raise revive(finished.error)
        return deepcopy(finished.value)
