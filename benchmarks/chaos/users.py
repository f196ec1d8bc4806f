"""People who ask, wait, press stop and sometimes do not wait, while their bot is being harmed."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection
from functools import partial
from random import Random
from typing import Any, Literal, Protocol

from benchmarks.chaos.faults import AwsFaults, Plan
from benchmarks.chaos.history import Asked, History, Upset
from benchmarks.chaos.output import labelled
from benchmarks.chaos.questions import (
    EFFECT_KINDS,
    KINDS,
    POSTED_KINDS,
    TAP_KINDS,
    TIMER_KINDS,
    WORDS_BEFORE_A_TAP,
    Question,
    written,
)
from driplet.local.simulators import Chat, Simulator, Webhook

_PATIENCE = 20.0
_GLANCE_SECONDS = 0.25
# From accepting a connection to the simulator's handler. Only a busy machine makes them long.
_LOOP_PASSES_OF_A_CALL = 12
SEND_KEY = "the-key-that-only-the-chaos-run-knows"


class Product(Protocol):
    """The product as the outside meets it. A conversation is named by the end of its key."""

    clock: Callable[[], float]
    sims: dict[str, Simulator]
    aws_faults: AwsFaults
    # The keys of the conversations that have had an execution.
    conversations: set[str]

    async def deliver(self, chat: Chat, webhook: Webhook) -> int: ...

    def call_web(self, user: str, path: str, body: Any = None) -> AsyncIterator[Any]:
        """Yields the status, then each frame. Raises `ConnectionError` if the instance dies."""

    async def fetch_web(self, user: str, path: str) -> tuple[int, bytes]: ...

    async def post_send(self, body: dict[str, Any]) -> int: ...

    def kill(self, key_end: str) -> bool:
        """Returns whether any instance was at work on it."""

    async def freeze(self, key_end: str, seconds: float) -> bool: ...


class User(ABC):
    def __init__(self, product: Product, plan: Plan, number: int, place: str, key_end: str) -> None:
        self.product, self.plan, self.number, self.key_end = product, plan, number, key_end
        self.random = Random(f"{plan.seed}:{number}")
        self.history = History(f"{place} {key_end}")
        self.tasks: list[asyncio.Task[None]] = []
        self.redeliveries = self.double_taps = 0

    @abstractmethod
    async def ask(self, asked: Asked, is_last: bool) -> None:
        """Returns once the question is taken or turned down."""

    @abstractmethod
    async def stop(self, asked: Asked) -> bool:
        """Returns whether the stop was taken."""

    @abstractmethod
    def sees(self, word: str, *, in_previews: bool) -> bool: ...

    @abstractmethod
    def sees_buttons(self, question: Question) -> bool: ...

    @abstractmethod
    async def tap(self, asked: Asked, label: str, again_after: float | None) -> bool:
        """Returns whether a tap was taken."""

    async def post(self, asked: Asked, is_last: bool) -> None:
        """As the owner's own system does, which tries again under the same id."""
        question, product = asked.question, self.product
        key = next((key for key in product.conversations if key.endswith(self.key_end)), "x:x")
        body: dict[str, Any] = {"text": "".join(map(written, question.words)).strip()}
        if question.kind == "job":
            body = {"job": "answer", "data": question.text, "delay": question.delay}
        body |= {"conversation": key, "id": question.name}
        copies = 1 + self.plan.strikes("redeliveries", 0.3, self.random)
        self.redeliveries += copies - 1
        with labelled(question.name):
            while 202 not in (
                statuses := await asyncio.gather(*map(product.post_send, [body] * copies))
            ):
                if 404 in statuses:  # The user's first message was turned down.
                    asked.turned_down = True
                    return
                await asyncio.sleep(2)

    async def converse(self, turns: int, kinds: Collection[str]) -> None:
        # Dice of their own, so that a seed fixes the questions whatever the timing.
        random = Random(f"{self.plan.seed}:{self.number}:questions")
        for turn in range(turns):
            (kind,) = random.choices(list(kinds), [KINDS[kind] for kind in kinds])
            kind = "solo" if kind in POSTED_KINDS and not turn else kind
            length = 50 if kind == "slow" else random.randint(WORDS_BEFORE_A_TAP + 1, 60)
            question = Question(f"c{self.number}t{turn}", kind, length)
            self.history.asked.append(asked := Asked(question, self.product.clock()))
            await (self.post if kind in POSTED_KINDS else self.ask)(asked, turn == turns - 1)
            self._start_harm(question, "asked")
            if kind in TIMER_KINDS:
                self._start_harm(question, "due", after=question.delay)
            if kind in TAP_KINDS and not asked.turned_down:
                await self._choose(asked, Random(f"{self.plan.seed}:{question.name}:tap"))
            # A blocked handler is only at risk while another message waits behind it.
            hurries = random.random() < 0.2 or kind == "block"
            hurries |= kind in TAP_KINDS and not asked.tapped
            if kind == "slow":
                await self._read_and_stop(asked, after=random.uniform(0, 3))
            elif not (hurries or asked.turned_down):
                await self._wait_until(partial(self.sees, question.words[-1], in_previews=False))
            await asyncio.sleep(random.choice([0.1, 0.5, 1]))

    async def _choose(self, asked: Asked, random: Random) -> None:
        """Mostly Yes. Some say No, and some just ask the next question."""
        question, roll = asked.question, random.random()
        if not await self._wait_until(partial(self.sees_buttons, question)) or roll < 0.1:
            return
        label: Literal["Yes", "No"] = "No" if roll < 0.25 and question.kind == "confirm" else "Yes"
        twice = self.plan.strikes("redeliveries", 0.4, random)
        self.double_taps += twice
        at = self.product.clock()
        self._start_harm(question, "tapped")
        if await self.tap(asked, label, random.choice([0, 0.3, 5]) if twice else None):
            asked.tapped, asked.tapped_at = label, at

    async def _wait_until(self, has_come: Callable[[], bool]) -> bool:
        deadline = self.product.clock() + _PATIENCE
        while not has_come():
            if self.product.clock() > deadline:
                return False
            await asyncio.sleep(_GLANCE_SECONDS)
        return True

    async def _read_and_stop(self, asked: Asked, after: float) -> None:
        words = asked.question.words
        # Any sooner, and the stop would be for an earlier question too.
        if await self._wait_until(partial(self.sees, words[0], in_previews=True)):
            await asyncio.sleep(after)
            read = sum(self.sees(word, in_previews=False) for word in words)
            if await self.stop(asked):
                asked.stopped_at, asked.words_read = self.product.clock(), read

    def _start_harm(self, question: Question, moment: str, after: float = 0) -> None:
        random = Random(f"{self.plan.seed}:{question.name}:{moment}")
        if question.kind == "files":  # Towards the end of its text.
            after = question.length // 5 / 2 - 0.7
        after += random.uniform(0.1, 4 if question.kind == "slow" else 1.5)
        self.tasks.append(asyncio.create_task(self._harm(question, after, random)))

    async def _harm(self, question: Question, after: float, random: Random) -> None:
        product, at_risk = self.product, question.kind in (*EFFECT_KINDS, "slow", "files")
        await asyncio.sleep(after)
        start = product.clock()
        if self.plan.strikes("kills", 0.35 if at_risk else 0.15, random):
            kind, hit = "kills", product.kill(self.key_end)
            # The platforms share this loop, and may have yet to read the worker's last call.
            for _ in range(_LOOP_PASSES_OF_A_CALL):
                await asyncio.sleep(0)
        elif self.plan.strikes("freezes", 0.04, random):
            kind, hit = "freezes", await product.freeze(self.key_end, random.choice([5, 40]))
        elif hit := self.plan.strikes("store", 0.03, random):
            kind = "table outages"
            with product.aws_faults.outage("dynamodb", self.key_end):
                await asyncio.sleep(random.choice([5, 25]))
        if hit:
            self.history.upsets.append(Upset(kind, start, product.clock()))
