"""The deployed product on a virtual clock, where only waiting takes time and runs repeat."""

import asyncio
import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Coroutine
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any, cast

import looptime

from benchmarks.bot import bot
from benchmarks.measures import Outcome, judge, own_delays
from benchmarks.race import check_alone
from benchmarks.replies import Reply, Script, varied_reply
from benchmarks.report import OUTCOME_COLUMNS, Report, outcome_cells, table
from benchmarks.scenarios import LATENCY, RICH, SCENARIOS, combined, play
from driplet.local.simulators import Chat
from tests.world import World


def run_virtually[T](coroutine: Coroutine[Any, Any, T]) -> T:
    logging.getLogger("driplet").setLevel(logging.ERROR)
    with asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(noop_cycles=2)) as runner:
        return runner.run(coroutine)


@dataclass
class Stage:
    # The tests' World, which has no annotations.
    world: Any
    script: Script

    @classmethod
    def open(cls, **settings: str) -> Stage:
        script = Script(lambda: world.clock())
        world: Any = cast(Any, World)(bot, script, latency=LATENCY, **settings)
        return cls(world, script)

    async def answer(self, chat: Chat, reply: Reply) -> Outcome:
        await self.world.ask(chat, self.script.question_for(reply))
        return judge(reply, chat)


def pacing(options: Namespace, report: Report) -> None:
    """the eight scenarios for Driplet alone, on a virtual clock"""
    seeds = range(options.seed, options.seed + options.rounds)
    with ProcessPoolExecutor() as pool:
        runs = {n: [pool.submit(_played, n, seed) for seed in seeds] for n in options.scenarios}
    results = {n: combined([o for run in runs[n] for o in run.result()]) for n in runs}
    rows = [(name, *outcome_cells(outcome)) for name, outcome in results.items()]
    table(f"On a virtual clock: mean of {len(seeds)} seeds", ("Scenario", *OUTCOME_COLUMNS), rows)
    check_alone(results, report, "Virtual clock: ")


def _played(name: str, seed: int) -> list[Outcome]:
    async def alone() -> list[Outcome]:
        stage = Stage.open(**RICH if SCENARIOS[name].refuses_rich else {})
        sim = stage.world.sims["telegram"]
        return await play(SCENARIOS[name], seed, sim, stage.script, stage.world.ask)

    return run_virtually(alone())


def trips(options: Namespace, report: Report) -> None:
    """DynamoDB round trips that a reader waits for, found by slowing the store"""
    fast, slow = 0.001, 0.011

    async def delays(place: str, seed: int, store_latency: float) -> tuple[float, ...]:
        stage, reply = Stage.open(), varied_reply(seed, 600)
        stage.world.store_latency = store_latency
        chat = stage.world.chat(place)
        await stage.answer(chat, reply)
        windows = own_delays(reply, chat.calls, LATENCY)
        return reply.asked_at - chat.said[0].time, *(end - start for start, end in windows)

    def count(place: str, seed: int) -> list[int]:
        both = (run_virtually(delays(place, seed, latency)) for latency in (fast, slow))
        return [round((late - early) / (slow - fast)) for early, late in zip(*both, strict=True)]

    paths, rows = (
        ("webhook to model request", "first token to call", "last token to final call"),
        [],
    )
    for name, place in (("private", "telegram"), ("group", "group")):
        counts = zip(*(count(place, options.seed + n) for n in range(5)), strict=True)
        rows.append((name, *(medians := [median(column) for column in counts])))
        for path, value in zip(paths[1:], medians[1:], strict=True):
            report.at_most(f"Round trips, {path}, {name}", value, 1)
    table("DynamoDB round trips in a row: median", ("Telegram", *paths), rows)


def load(options: Namespace, report: Report) -> None:
    """calls per turn with up to 200 conversations at once, on a virtual clock"""

    async def crowd(size: int) -> tuple[object, ...]:
        stage = Stage.open()
        world = stage.world
        # The same few replies at every size, so that only the load differs.
        turns = [
            (world.chat(place), varied_reply((options.seed, place), 1200))
            for place in ("telegram", "group", "whatsapp", "discord") * (size // 4)
        ]
        outcomes = await asyncio.gather(*(stage.answer(*turn) for turn in turns))
        reads = Counter(name in ("get_item", "query") for _, name, _ in world.store_calls)
        per_turn = (reads[True] / size, reads[False] / size, world.invocations / size)
        calls, lag = fmean(o.calls for o in outcomes), fmean(o.waits.lag for o in outcomes)
        return size, *per_turn, calls, lag, sum(not outcome.flaws for outcome in outcomes)

    columns = (
        "At once",
        "store reads",
        "store writes",
        "workers",
        "platform calls",
        "lag s",
        "clean",
    )
    table("Per turn, under load", columns, [run_virtually(crowd(size)) for size in (4, 40, 200)])
