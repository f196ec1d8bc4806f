"""One visitor's chats, with the faults aimed at them and the failures that they met."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from driplet.local.playground.drawing import Json
from driplet.local.playground.failures import Failures
from driplet.local.playground.pane import NotDone, Pane
from driplet.local.playground.strikes import FaultName, Strike
from driplet.local.stack import Stack
from driplet.local.views import VIEWS
from driplet.runtime.services import Services
from driplet.store.inbox import MESSAGES, head_key

# Sent when a fault is asked for while no reply is running.
SAMPLE = "Show me a list, some code and a table"
_KEPT_FAILURES = 20


@dataclass(frozen=True)
class _Aimed:
    name: FaultName
    # By view.
    strikes: dict[str, Strike]

    def report(self) -> Json:
        outcomes = {view: strike.outcome for view, strike in self.strikes.items()}
        return {"name": self.name, "outcomes": outcomes}


class Room:
    def __init__(
        self, stack: Stack, services: Services, failures: Failures, web_conversation: str
    ) -> None:
        self.panes: dict[str, Pane] = {}
        self._web_conversation = web_conversation
        self._stack = stack
        self._services = services
        self._all_failures = failures
        self._failures_read = len(failures.found)
        self._failures: list[Json] = []
        self._aimed: list[_Aimed] = []
        self._aiming = asyncio.Lock()
        self._samples: set[str] = set()

    def pane(self, name: str) -> Pane:
        view = VIEWS.get(name)
        if view is None or view.platform not in self._stack.sims:
            raise NotDone(f"{name} has no simulator running")
        if name not in self.panes:
            chat = self._stack.sims[view.platform].open_chat(**view.chat)
            self.panes[name] = Pane(self._stack, self._services, chat)
        return self.panes[name]

    def forget_faults(self) -> None:
        """Once their replies are over, they are old news."""
        if not self._running():
            self._aimed.clear()

    async def send_sample_if_idle(self, views: Collection[str]) -> None:
        panes = list(map(self.pane, views))
        async with self._aiming:  # Faults that are asked for together share one sample.
            if not any(pane.busy for pane in panes):
                self.forget_faults()
                await asyncio.gather(*(pane.say(SAMPLE) for pane in panes))
                self._samples = {entry for pane in panes for entry in pane.waiting}

    async def aim(self, fault: FaultName, views: Iterable[str] = ()) -> None:
        """At every running reply. Any of `views` that has none is reported as missed."""
        strikes = {}
        for name in dict.fromkeys([*views, *self._running()]):
            pane = self.pane(name)
            async with pane.delivering:  # A message on its way is stored first.
                is_sample = not self._samples.isdisjoint(pane.waiting[:1])
                strikes[name] = Strike(self._stack, pane, fault, after_text=is_sample)
        if strikes:
            others = [each for each in self._aimed if each.name != fault]
            self._aimed = [*others, _Aimed(fault, strikes)]

    def web(self) -> Json:
        """The version changes when a turn begins or ends, even one that the bot starts."""
        insides, conversation = self._stack.insides, self._web_conversation
        waiting = insides.peek(head_key(conversation), "inbox")
        version = min(waiting) if waiting else str(insides.count_items(conversation))
        return {"conversation": conversation, "busy": bool(waiting), "version": version}

    def faults(self) -> list[Json]:
        return [each.report() for each in self._aimed]

    def failures(self) -> list[Json]:
        news = self._all_failures.found[self._failures_read :]
        self._failures_read += len(news)
        views = {pane.conversation: name for name, pane in self.panes.items()}
        for turn, failure in news:
            for conversation, view in {**views, self._web_conversation: "web"}.items():
                if self._stack.insides.peek((conversation, MESSAGES + turn), "entry"):
                    self._failures.append(failure | {"view": view})
        return self._failures[-_KEPT_FAILURES:]

    def _running(self) -> list[str]:
        return [name for name, pane in self.panes.items() if pane.busy]
