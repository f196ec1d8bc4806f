"""People who ask, wait, press stop and sometimes do not wait, while their bot is being harmed."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection
from random import Random
from typing import Any, Protocol

from benchmarks.chaos.faults import AwsFaults, Plan
from benchmarks.chaos.history import Asked, History, Upset
from benchmarks.chaos.questions import EFFECT_KINDS, KINDS, Question
from driplet.local.simulators import Chat, Simulator, Webhook

_PATIENCE = 20.0
_GLANCE_SECONDS = 0.25


class Product(Protocol):
    """The product as the outside meets it. A conversation is named by the end of its key."""

    clock: Callable[[], float]
    sims: dict[str, Simulator]
    aws_faults: AwsFaults

    async def deliver(self, chat: Chat, webhook: Webhook) -> int: ...

    def call_web(self, user: str, path: str, body: Any = None) -> AsyncIterator[Any]:
        """Yields the status, then each frame. Raises `ConnectionError` if the instance dies."""

    def kill(self, key_end: str) -> bool:
        """Returns whether any instance was at work on it."""

    async def freeze(self, key_end: str, seconds: float) -> bool: ...


class User(ABC):
    def __init__(self, product: Product, plan: Plan, number: int, place: str, key_end: str) -> None:
        self.product, self.plan, self.number, self.key_end = product, plan, number, key_end
        self.random = Random(f"{plan.seed}:{number}")
        self.history = History(f"{place} {key_end}")
        self.tasks: list[asyncio.Task[None]] = []

    @abstractmethod
    async def ask(self, asked: Asked, is_last: bool) -> None:
        """Returns once the question is taken or turned down."""

    @abstractmethod
    async def stop(self, asked: Asked) -> bool:
        """Returns whether the stop was taken."""

    @abstractmethod
    def sees(self, word: str, *, in_previews: bool) -> bool: ...

    async def converse(self, turns: int, kinds: Collection[str]) -> None:
        # Dice of their own, so that a seed fixes the questions whatever the timing.
        random = Random(f"{self.plan.seed}:{self.number}:questions")
        for turn in range(turns):
            (kind,) = random.choices(list(kinds), [KINDS[kind] for kind in kinds])
            length = 50 if kind == "slow" else random.randint(6, 60)
            question = Question(f"c{self.number}t{turn}", kind, length)
            self.history.asked.append(asked := Asked(question, self.product.clock()))
            await self.ask(asked, is_last=turn == turns - 1)
            self.tasks.append(asyncio.create_task(self._harm(question)))
            # A blocked handler is only at risk while another message waits behind it.
            hurries = random.random() < 0.2 or kind == "block"
            if kind == "slow":
                await self._read_and_stop(asked, after=random.uniform(0, 3))
            elif not (hurries or asked.turned_down):
                await self._wait_for(question.words[-1], in_previews=False)
            await asyncio.sleep(random.choice([0.1, 0.5, 1]))

    async def _wait_for(self, word: str, *, in_previews: bool) -> bool:
        deadline = self.product.clock() + _PATIENCE
        while not self.sees(word, in_previews=in_previews):
            if self.product.clock() > deadline:
                return False
            await asyncio.sleep(_GLANCE_SECONDS)
        return True

    async def _read_and_stop(self, asked: Asked, after: float) -> None:
        words = asked.question.words
        # Any sooner, and the stop would be for an earlier question too.
        if await self._wait_for(words[0], in_previews=True):
            await asyncio.sleep(after)
            read = sum(self.sees(word, in_previews=False) for word in words)
            if await self.stop(asked):
                asked.stopped_at, asked.words_read = self.product.clock(), read

    async def _harm(self, question: Question) -> None:
        product, random = self.product, Random(f"{self.plan.seed}:{question.name}:harm")
        at_risk = question.kind in (*EFFECT_KINDS, "slow")
        await asyncio.sleep(random.uniform(0.1, 4 if question.kind == "slow" else 1.5))
        start = product.clock()
        if self.plan.strikes("kills", 0.35 if at_risk else 0.15, random):
            kind, hit = "kills", product.kill(self.key_end)
        elif self.plan.strikes("freezes", 0.04, random):
            kind, hit = "freezes", await product.freeze(self.key_end, random.choice([5, 40]))
        elif hit := self.plan.strikes("store", 0.03, random):
            kind = "table outages"
            with product.aws_faults.outage("dynamodb", self.key_end):
                await asyncio.sleep(random.choice([5, 25]))
        if hit:
            self.history.upsets.append(Upset(kind, start, product.clock()))
