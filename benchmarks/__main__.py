"""Measures Driplet against simulated platforms. With no section named, runs them all."""

import argparse
import asyncio
import inspect
import os
import platform
import re
import sys
import time
from pathlib import Path

from benchmarks.children import CannotRun, prepare_cache
from benchmarks.cold import cold
from benchmarks.cost import cost
from benchmarks.crowd import LOADS, crowd
from benchmarks.files import files
from benchmarks.overhead import delay, memory, stop, webhook
from benchmarks.race import race
from benchmarks.readers import readers
from benchmarks.report import Report
from benchmarks.scenarios import SCENARIOS
from benchmarks.slack_race import slack
from benchmarks.start import start
from benchmarks.virtual import load, pacing, trips
from benchmarks.web_queue import queue
from benchmarks.wide import channels, history, library, tools, web

SECTIONS = {
    section.__name__: section
    for section in (
        *(race, slack, pacing, delay, trips, webhook, stop, memory, files, cold, cost),
        *(channels, web, queue, library, start, readers, tools, history, load, crowd),
    )
}


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {n:10}{s.__doc__}" for n, s in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION")
    add("--seed", type=int, default=1, help="varies the replies, token rates and stalls")
    add("--rounds", type=int, default=4, help="how many seeds `race` and `pacing` play")
    add("--scenarios", type=lambda names: names.split(","), default=list(SCENARIOS),
        help=f"for `race` and `pacing`, some of {','.join(SCENARIOS)}")  # fmt: skip
    add("--loads", type=lambda names: names.split(","), default=list(LOADS),
        help=f"for `crowd`, some of {','.join(LOADS)}")  # fmt: skip
    add("--chart", action="store_true", help="write the race to docs/performance.svg")
    add("--path", type=Path, help="a folder with python3.14, node and npm, searched before PATH")
    add("--build", type=Path, help="for `cold`, the output of an earlier `make build-native`")
    options = parser.parse_args()
    chosen = (options.sections, options.scenarios, options.loads)
    for given, known in zip(chosen, (SECTIONS, SCENARIOS, LOADS), strict=True):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{unknown[0]!r} is not one of {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if sys.platform != "linux":
        parser.error("the benchmarks need Linux, as Lambda does")
    return options


def main() -> int:
    options, report, skipped = read_options(), Report(), 0
    if options.path:
        os.environ["PATH"] = f"{options.path.resolve()}{os.pathsep}{os.environ['PATH']}"
    prepare_cache()
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{os.cpu_count()} cores of {names[0] if names else platform.machine()}, "
        f"load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}, seed {options.seed}"
    )
    for name in options.sections or SECTIONS:
        started = time.monotonic()
        try:
            if inspect.iscoroutine(running := SECTIONS[name](options, report)):
                asyncio.run(running)
        except CannotRun as reason:
            skipped += 1
            print(f"\n## {name} was not measured\n\n{reason}")
        print(f"({name} took {time.monotonic() - started:.0f} s)", file=sys.stderr)
    report.close()
    return int(skipped > 0)


if __name__ == "__main__":
    sys.exit(main())
