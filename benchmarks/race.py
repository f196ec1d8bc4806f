"""Driplet beside the other libraries, on the real clock and the same simulator."""

import asyncio
import math
import os
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import partial
from itertools import batched, product
from statistics import quantiles

from benchmarks.chart import draw
from benchmarks.children import CACHE, HERE
from benchmarks.measures import Outcome
from benchmarks.peers import DEFAULTS, Peer, install_peers, start_peer
from benchmarks.replies import steady_reply
from benchmarks.report import OUTCOME_COLUMNS, Report, outcome_cells, table
from benchmarks.rig import Function, Rig, open_rig
from benchmarks.scenarios import RICH, SCENARIOS, Ask, combined, play
from driplet.local.simulators import Simulator

US = ("Driplet", DEFAULTS)
# The scenarios of a lane run in turn, and every entrant plays a lane at the same time.
_LANES = [
    ("long", "short", "group"),
    ("pause10", "longgroup"),
    ("topics", "longtopics"),
    ("norich",),
]
# With less, tokens come late and the race measures the machine.
_CORES_PER_LANE = 2
_STAGGER = 0.5
_MOST_AT_ONCE = 7
# A longer reply can fill its socket while a library waits, which is no fault of the machine's.
_BUFFERED_CHARS = 2000
# The most that Driplet may take, as a share of the best clean peer's figure at any settings.
_SHARES = {
    "wait": {"short": 0.5, "group": 0.5, "long": 0.5, "longgroup": 0.5, "topics": 0.5},
    "lag": {"group": 0.5, "longgroup": 1},
}

# A library and its settings.
Entrant = tuple[str, str]
# By scenario. An entrant that a scenario is not for is left out of it.
Results = Mapping[str, Mapping[Entrant, Outcome]]


async def race(options: Namespace, report: Report) -> None:
    """the eight scenarios, beside three other libraries at their defaults and tuned"""
    peers = install_peers()
    drafts_only = {peer.library for peer in peers if peer.is_drafts_only}
    played: dict[tuple[str, Entrant], list[Outcome]] = defaultdict(list)
    async with open_rig() as rig:
        usual = await _start(rig, peers, rig.worker, _MOST_AT_ONCE)
        # In processes of their own, as a library may remember that rich messages were refused.
        refused = await _start(rig, peers, Function(rig, "worker", rig.environ | RICH), 1)
        rig.script.replies.clear()

        seeds = range(options.seed, options.seed + options.rounds)

        async def run(lane: tuple[str, ...], entrant: Entrant, place: int) -> None:
            await asyncio.sleep(place * _STAGGER)
            scenarios = [SCENARIOS[name] for name in lane if name in options.scenarios]
            for seed, scenario in product(seeds, scenarios):
                if not (scenario.group and entrant[0] in drafts_only):
                    sim, ask = (refused if scenario.refuses_rich else usual)[entrant]
                    outcomes = await play(scenario, seed, sim, rig.script, ask)
                    played[scenario.name, entrant] += outcomes

        print("Racing, for about four minutes a seed on two cores", file=sys.stderr)
        started, cpu = time.monotonic(), time.process_time()
        at_once = max(1, (os.process_cpu_count() or 1) // _CORES_PER_LANE)
        for lanes in batched(_LANES, at_once, strict=False):
            runs = enumerate(product(lanes, usual))
            await asyncio.gather(*(run(*pair, place) for place, pair in runs))
        busy = (time.process_time() - cpu) / (time.monotonic() - started)
    results = {
        name: {who: combined(played[name, who]) for who in usual if played[name, who]}
        for name in options.scenarios
    }
    rows = [(n, *who, *outcome_cells(o)) for n, by in results.items() for who, o in by.items()]
    title = f"Beside other libraries: mean of {options.rounds} seeds"
    table(title, ("Scenario", "Library", "Settings", *OUTCOME_COLUMNS), rows)
    _print_summary(results)
    _print_contention(rig, busy)
    check_alone({name: by_entrant[US] for name, by_entrant in results.items()}, report)
    check_against_peers(results, report)
    chart = HERE.parent / "docs/performance.svg" if options.chart else CACHE / "performance.svg"
    chart.write_text(draw({name: at_their_best(by) for name, by in results.items()}))


async def _start(
    rig: Rig, peers: Sequence[Peer], worker: Function, instances: int
) -> dict[Entrant, tuple[Simulator, Ask]]:
    """Every entrant, warmed by a reply."""
    started = {(peer.library, peer.settings): start_peer(rig, peer) for peer in peers}
    await rig.warm(instances, worker)
    warming = (
        ask(sim.open_chat(), rig.script.question_for(steady_reply("warm", 400, 400)))
        for sim, ask in started.values()
    )
    await asyncio.gather(*warming)
    return {US: (rig.sims["telegram"], partial(rig.ask, worker=worker)), **started}


def best_peer(by_entrant: Mapping[Entrant, Outcome], measure: str) -> Entrant | None:
    clean = [who for who, outcome in by_entrant.items() if who != US and not outcome.flaws]
    return min(clean, key=lambda who: getattr(by_entrant[who].waits, measure), default=None)


def at_their_best(by_entrant: Mapping[Entrant, Outcome]) -> dict[str, Outcome]:
    """For each library, its clean outcome with the least wait, if it has one."""
    best: dict[str, Outcome] = {}
    for (library, _), outcome in by_entrant.items():
        both = (best.get(library, outcome), outcome)
        best[library] = min(both, key=lambda each: math.inf if each.flaws else each.waits.wait)
    return best


def _print_summary(results: Results) -> None:
    """The table in docs/performance.md."""

    def share(by_entrant: Mapping[Entrant, Outcome], measure: str) -> str:
        if not (best := best_peer(by_entrant, measure)):
            return "none is clean"
        ours, theirs = (getattr(by_entrant[who].waits, measure) for who in (US, best))
        return f"{ours / theirs:.2f}x"

    def described(outcome: Outcome) -> str:
        return "{:.2f} / {:.2f} / {:.2f}".format(*astuple(outcome.waits))

    rows = []
    for name, by in results.items():
        best = best_peer(by, "wait")
        theirs = f"{', '.join(best)}: {described(by[best])}" if best else ""
        defaults = {who: outcome for who, outcome in by.items() if who[1] == DEFAULTS}
        shares = (share(by, "wait"), share(by, "lag"), share(defaults, "wait"))
        rows.append((name, described(by[US]), theirs, *shares))
    columns = ("Driplet: first / lag / tail, s", "The peer with the least wait", "wait", "lag")
    table("Against the best clean peer", ("Scenario", *columns, "wait at defaults"), rows)


def _print_contention(rig: Rig, busy: float) -> None:
    late = [
        sent - reply.asked_at - due
        for reply in rig.script.replies
        if len(reply.markdown) < _BUFFERED_CHARS
        for sent, due in zip(reply.sent_at, reply.schedule, strict=False)
    ]
    worst = quantiles(late, n=100)[-1] * 1000 if late else math.nan
    print(f"\nContention: 99% of short replies' tokens left within {worst:.0f} ms of their time,")
    print(f"and the simulator and the model used {busy:.0%} of a core.")


def check_alone(ours: Mapping[str, Outcome], report: Report, label: str = "") -> None:
    report.at_most(f"{label}Scenarios not clean", sum(bool(o.flaws) for o in ours.values()), 0)
    report.at_most(f"{label}429s that we caused", sum(o.earned_429s for o in ours.values()), 0)
    for name, outcome in ours.items():
        scenario = SCENARIOS[name]
        if not (scenario.topics or scenario.pause):
            limit = 6 if scenario.group else 1.5
            report.at_most(f"{label}Longest freeze, {name}", outcome.waits.freeze, limit, " s")


def check_against_peers(results: Results, report: Report) -> None:
    for measure, shares in _SHARES.items():
        for name in (name for name in shares if name in results):
            if best := best_peer(results[name], measure):
                ours, theirs = (getattr(results[name][who].waits, measure) for who in (US, best))
                label = f"{measure}, {name}, against {', '.join(best)}"
                report.at_most(label, ours / theirs, shares[name], "x")
