"""Plays a crowd against the real webhook, state machine, worker and store, on a virtual clock."""

import asyncio
import math
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random
from random import seed as seed_product
from typing import Any

from benchmarks.bot import bot
from benchmarks.crowd.table import MemoryTable
from benchmarks.scenarios import LATENCY
from driplet.local.simulators import Chat
from tests.world import World

# The model writes about 200 characters a second. Coarse steps keep a run cheap.
_STEP_SECONDS, _WORDS_PER_STEP = 0.25, 5
_WORD = re.compile(r"[Ww](\d+)x(\d+)")
_NO_CAPS = {"MAX_TURNS_PER_DAY": "1000000", "MAX_TURNS_PER_USER": "1000"}
_REDELIVERY_SECONDS = 60


@dataclass(frozen=True)
class Load:
    title: str
    platform: str
    askers: int
    # They ask at random times within this many seconds.
    within: float
    # How long the model writes each reply, on average.
    reply_seconds: float
    group: bool = False
    one_chat: bool = False
    evenly: bool = False
    # Lambda's limit, at the default of an established account.
    concurrency: int = 1000


@dataclass(frozen=True)
class Figures:
    # For each reply that ended up whole, once: the seconds from its question to its final text.
    done: Sequence[float]
    not_whole: int
    # Replies that were begun before that of an earlier question in their chat.
    out_of_order: int
    # Replies that showed some text while the model was still writing.
    shown_early: int
    refused_429s: int
    invocations: int
    failed_writes: int
    # The most capacity units that one partition key used in one second.
    hottest_writes: int
    hottest_reads: int


@dataclass
class _Question:
    number: int
    chat: Chat
    at: float
    thinking: float
    words: int
    begun_at: float = math.nan
    written_at: float = math.nan
    # When each lasting call showed a word of its reply.
    shown_at: list[float] = field(default_factory=list)


async def play(load: Load, seed: int = 1) -> Figures:
    async def script(request: dict[str, Any]) -> AsyncIterator[str]:
        question = questions[int(re.findall(r"question (\d+)", str(request["messages"]))[-1])]
        question.begun_at = world.clock()
        await asyncio.sleep(question.thinking)
        for start in range(0, question.words, _WORDS_PER_STEP):
            await asyncio.sleep(_STEP_SECONDS * bool(start))
            yield "".join(_word(question.number, start + n) for n in range(_WORDS_PER_STEP))
        question.written_at = world.clock()

    async def ask(question: _Question) -> None:
        await asyncio.sleep(question.at - world.clock())
        webhook = question.chat.say(f"question {question.number}", sender=f"U{question.number}")
        while True:
            async with one_at_a_time[question.chat]:
                if (await world.deliver(question.chat, webhook)).status_code == 200:
                    return
            await asyncio.sleep(random.uniform(0, _REDELIVERY_SECONDS))

    one_at_a_time = defaultdict[Chat, asyncio.Lock](asyncio.Lock)
    random = Random(seed)
    seed_product(seed)
    world: Any = World(bot, script, latency=LATENCY, **_NO_CAPS)  # type: ignore[no-untyped-call]
    table = MemoryTable(world.clock)
    world.call_table = lambda operation, params: getattr(table, operation)(**params)
    world.concurrency = load.concurrency
    questions = _questions(load, world, random)
    await asyncio.gather(*map(ask, questions))
    await world.settle()
    return _figures(questions, world, table)


def _word(reply: int, number: int) -> str:
    """Unique in the run, in sentences of ten."""
    return f"{'w' if number % 10 else 'W'}{reply:04}x{number}{'.' * (number % 10 == 9)} "


def _questions(load: Load, world: Any, random: Random) -> list[_Question]:
    numbers, sim = range(load.askers), world.sims[load.platform]
    shares = sorted(n / load.askers if load.evenly else random.random() for n in numbers)
    shared = sim.open_chat(group=True) if load.one_chat else None
    steps = load.reply_seconds / _STEP_SECONDS
    return [
        _Question(
            number,
            shared or sim.open_chat(group=load.group),
            at=world.clock() + share * load.within,
            thinking=random.uniform(0.2, 0.6),
            words=_WORDS_PER_STEP * max(1, round(steps * random.uniform(0.9, 1.1))),
        )
        for number, share in zip(numbers, shares, strict=True)
    ]


def _figures(questions: Sequence[_Question], world: Any, table: MemoryTable) -> Figures:
    calls = [call for sim in world.sims.values() for call in sim.calls]
    for call in calls:
        if call.took_effect and (found := _WORD.search(call.text)):
            questions[int(found[1])].shown_at.append(call.time)
    left = defaultdict(list)
    for chat in dict.fromkeys(question.chat for question in questions):
        for message in (m for topic in chat.room.topics.values() for m in topic.messages):
            for reply, number in _WORD.findall(message.shown):
                left[int(reply)].append(int(number))
    whole = [q for q in questions if left[q.number] == list(range(q.words))]
    neighbours = ((a, b) for a, b in pairwise(questions) if a.chat is b.chat)
    return Figures(
        done=[q.shown_at[-1] - q.at for q in whole],
        not_whole=len(questions) - len(whole),
        out_of_order=sum(later.begun_at < earlier.begun_at for earlier, later in neighbours),
        shown_early=sum(q.shown_at[0] < q.written_at for q in whole),
        refused_429s=sum(call.rate_limited for call in calls),
        invocations=world.invocations,
        failed_writes=table.failed_writes,
        hottest_writes=max(table.write_units.values()),
        hottest_reads=max(table.read_units.values()),
    )
