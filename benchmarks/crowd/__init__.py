"""Many conversations at once: how long the last reply takes, and what the crowd costs."""

from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks.crowd.play import Figures, Load, play
from benchmarks.report import Report, table
from benchmarks.virtual import run_virtually

_SLACK = {
    "slack20": Load("Slack: 20 short replies at once", "slack", 20, 0, 0.5),
    "slack50": Load("Slack: 50 replies of 8 s at once", "slack", 50, 0, 8),
    "slack400": Load("Slack: 400 replies of 8 s in a minute", "slack", 400, 60, 8),
}
LOADS = {
    **_SLACK,
    # Direct messages stream by edits, and threads natively.
    **{
        f"{name}-threads": replace(load, title=f"{load.title}, in threads", group=True)
        for name, load in _SLACK.items()
    },
    "telegram": Load("Telegram: 1,000 replies of 6 s in a second", "telegram", 1000, 1, 6),
    "groups": Load("Telegram: 200 replies of 8 s in 200 groups", "telegram", 200, 5, 8, group=True),
    "whatsapp": Load("WhatsApp: 300 replies of 6 s in a second", "whatsapp", 300, 1, 6),
    "discord": Load(
        "Discord: 200 askers in one channel, one per 10 s, replies of 18 s",
        *("discord", 200, 2000, 18),
        one_chat=True,
        evenly=True,
    ),
    "group": Load("Telegram: 500 senders in one group", "telegram", 500, 10, 2, one_chat=True),
    **{
        f"hot-{name}": Load(
            f"{name.title()}: 1,000 turns a second for 2 s", name, 2000, 2, 1, concurrency=10_000
        )
        for name in ("telegram", "slack")
    },
}
# By load, the most that each measure may be.
_TARGETS: dict[str, dict[str, float]] = {
    "slack20": {"worst s": 2},
    "slack50": {"median s": 12, "worst s": 20},
    "slack400": {"median s": 15, "failed writes a turn": 5},
    "telegram": {"worst s": 55, "429s": 99, "invocations a turn": 2.5},
    "whatsapp": {"429s": 19},
    "group": {"invocations a turn": 3, "out of order": 0},
    # DynamoDB's limits for one partition.
    "hot-telegram": {"hottest key's writes": 1000, "hottest key's reads": 3000},
    "hot-slack": {"hottest key's writes": 1000, "hottest key's reads": 3000},
}


def crowd(options: Namespace, report: Report) -> None:
    """hundreds of replies at once, against each platform's limits, on a virtual clock"""
    with ProcessPoolExecutor() as pool:
        played = pool.map(partial(measure, seed=options.seed), [LOADS[n] for n in options.loads])
        results = dict(zip(options.loads, played, strict=True))
    rows = [(LOADS[name].title, *measures.values()) for name, measures in results.items()]
    table("A crowd", ("Load", *results[options.loads[0]]), rows)
    for name, measures in results.items():
        # The times leave out any reply that is not whole, so losing one must not pass for speed.
        targets = {"not whole": 0.0, **_TARGETS.get(name.removesuffix("-threads"), {})}
        for what, most in targets.items():
            report.at_most(f"{LOADS[name].title}: {what}", measures[what], most)


def measure(load: Load, seed: int) -> dict[str, float]:
    figures: Figures = run_virtually(play(load, seed))
    return {
        "median s": median(figures.done),
        "worst s": max(figures.done),
        "shown early": figures.shown_early,
        "not whole": figures.not_whole,
        "out of order": figures.out_of_order,
        "429s": figures.refused_429s,
        "invocations a turn": figures.invocations / load.askers,
        "failed writes a turn": figures.failed_writes / load.askers,
        "hottest key's writes": figures.hottest_writes,
        "hottest key's reads": figures.hottest_reads,
    }
