"""A fault aimed at one reply. It strikes that reply or misses, and never reaches the next."""

import asyncio
from dataclasses import replace
from typing import Literal

from driplet.local.playground.pane import Pane
from driplet.local.simulators import Call, Fault, Outage, RateLimit
from driplet.local.stack import Stack
from driplet.store.inbox import head_key

FaultName = Literal["rate-limit", "outage", "crash"]
FAULTS: dict[FaultName, Fault] = {"rate-limit": RateLimit(3), "outage": Outage(4)}
_LOOK_SECONDS = 0.02


class Strike:
    def __init__(self, stack: Stack, pane: Pane, name: FaultName, *, after_text: bool) -> None:
        """With `after_text`, it lets the reply begin first."""
        self.outcome: Literal["waiting", "struck", "missed"] = "waiting"
        self._stack = stack
        self._pane = pane
        self._entry = next(iter(pane.waiting), None)
        self._after_text = after_text
        self._first_call = len(pane.chat.calls)
        # A copy, so that the calls which met this one can be told from any other's.
        self._fault = replace(FAULTS[name]) if name in FAULTS else None
        if self._fault:
            stack.sims[pane.chat.sim.name].inject(self._fault, pane.chat, when=self._suits)
        self._watching = asyncio.create_task(self._watch(name))

    async def _watch(self, name: FaultName) -> None:
        while not (self._has_met_a_call() if self._fault else self._kill_worker()):
            if not self._is_running():
                self.outcome = "missed"
                return self._pane.mark("missed", name)
            await asyncio.sleep(_LOOK_SECONDS)
        self.outcome = "struck"
        return None

    def _suits(self, call: Call) -> bool:
        """A refused typing call would change nothing, so it cannot start the fault."""
        return self._is_due() and (_has_text(call) or self._has_met_a_call())

    def _kill_worker(self) -> bool:
        holder = self._stack.insides.peek(head_key(self._pane.conversation), "holder")
        if not (self._is_due() and holder and self._stack.worker.kill_running(entry=holder)):
            return False
        self._pane.mark("crash", "worker killed")
        return True

    def _is_running(self) -> bool:
        return self._entry in self._pane.waiting

    def _is_due(self) -> bool:
        return self._is_running() and (not self._after_text or self._reply_has_begun())

    def _reply_has_begun(self) -> bool:
        calls, asked_at = self._pane.chat.calls, self._pane.chat.last_heard
        return any(call.time >= asked_at and _has_text(call) and call.text for call in calls)

    def _has_met_a_call(self) -> bool:
        return any(call.fault is self._fault for call in self._pane.chat.calls[self._first_call :])


def _has_text(call: Call) -> bool:
    return call.kind not in ("typing", "other")
