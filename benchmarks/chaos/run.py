"""One run: many users at once, then the verdict. It is the same on a real and a virtual clock."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from benchmarks.chaos.chat_user import ChatUser
from benchmarks.chaos.checker import UNFINISHED, VIOLATIONS, Finding, check
from benchmarks.chaos.evidence import Owner, complete
from benchmarks.chaos.faults import Plan
from benchmarks.chaos.history import History
from benchmarks.chaos.users import Product, User
from benchmarks.chaos.web_user import WebUser

PLACES = (
    "group",
    "whatsapp",
    "telegram",
    "messenger",
    "discord",
    "slack",
    "web",
    "instagram",
    "thread",
)
_PULSE_SECONDS = 0.25


@dataclass
class Verdict:
    injected: Counter[str] = field(default_factory=Counter)
    findings: list[tuple[History, Finding]] = field(default_factory=list)

    @property
    def found(self) -> Counter[str]:
        return Counter(finding.kind for _, finding in self.findings)

    @property
    def violations(self) -> list[tuple[History, Finding]]:
        return [(history, f) for history, f in self.findings if f.kind in VIOLATIONS]


class Run:
    def __init__(
        self, product: Product, plan: Plan, conversations: int, places: Sequence[str] = PLACES
    ) -> None:
        self._product = product
        self.users: list[User] = [
            WebUser(product, plan, n) if place == "web" else ChatUser(product, plan, n, place)
            for n, place in ((n, places[n % len(places)]) for n in range(conversations))
        ]
        self.stalls: list[tuple[float, float]] = []
        self._by_chat = {user.chat: user for user in self.users if isinstance(user, ChatUser)}
        for sim in product.sims.values():
            plan.unsettle(sim)
            sim.on_report = lambda chat, report: self._by_chat[chat].take_report(report)

    async def note_stalls(self) -> None:
        """Runs until it is cancelled. A virtual clock has none."""
        while True:
            due = self._product.clock() + _PULSE_SECONDS
            await asyncio.sleep(_PULSE_SECONDS)
            if (now := self._product.clock()) - due > _PULSE_SECONDS:
                self.stalls.append((due, now))

    async def converse(self, turns: int, kinds: Collection[str], at_once: int) -> None:
        seats = asyncio.Semaphore(at_once)

        async def converse(user: User) -> None:
            # Cold starts all at once would make the webhook miss Discord's deadline.
            await asyncio.sleep(min(user.number, at_once))
            async with seats:
                await user.converse(turns, kinds)

        await asyncio.gather(*map(converse, self.users))

    async def settle(self, is_working: Callable[[], Awaitable[bool]], seconds: float) -> bool:
        """Waits for the last word, for at most `seconds`. Returns whether it came."""
        tasks = [task for user in self.users for task in user.tasks]
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*tasks)
                while await is_working() or any(sim.busy for sim in self._product.sims.values()):
                    await asyncio.sleep(2)
                await asyncio.gather(*(u.reload() for u in self.users if isinstance(u, WebUser)))
                return True
        return False

    def judge(self, owner: Owner, model_ended_at: Mapping[str, float], ended: bool) -> Verdict:
        verdict = Verdict()
        if not ended:
            verdict.findings.append((History("the run"), Finding(UNFINISHED, "at its time limit")))
        for user in self.users:
            complete(user, owner, model_ended_at)
            history = user.history
            history.stalls = self.stalls
            verdict.findings += [(history, finding) for finding in check(history)]
            verdict.injected.update(upset.kind for upset in history.upsets)
            verdict.injected["stops"] += sum(a.stopped_at is not None for a in history.asked)
            verdict.injected["redeliveries"] += user.redeliveries
            verdict.injected["double taps"] += user.double_taps
        for chat in self._by_chat:
            verdict.injected.update(type(call.fault).__name__ for call in chat.calls if call.fault)
        verdict.injected += self._product.aws_faults.met
        return verdict
