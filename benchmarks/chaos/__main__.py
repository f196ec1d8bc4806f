"""The real functions in separate processes, against moto and the simulators, under faults."""

import argparse
import asyncio
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from pprint import pformat

from benchmarks.chaos.chat_user import ChatUser
from benchmarks.chaos.checker import ALLOWED, VIOLATIONS
from benchmarks.chaos.deployment import Deployment
from benchmarks.chaos.faults import GROUPS, Plan
from benchmarks.chaos.questions import KINDS
from benchmarks.chaos.run import PLACES, Run, Verdict
from benchmarks.chaos.sabotage import SAFEGUARDS

_OWN_LAYER = Path(__file__).parents[2] / "layers/shared"


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--conversations", type=int, default=100)
    add("--turns", type=int, default=10, help="questions in each conversation")
    add("--at-once", type=int, default=25, help="conversations that ask at a time")
    add("--faults", nargs="*", choices=GROUPS, default=GROUPS)
    add("--intensity", type=float, default=1.0, help="multiplies the chance of each fault")
    add("--questions", nargs="+", choices=KINDS, default=list(KINDS))
    add("--places", nargs="+", choices=PLACES, default=PLACES)
    add("--ending", type=float, default=600, help="seconds to wait after the last question")
    add("--layer", type=Path, default=_OWN_LAYER, help="another checkout's layers/shared to test")
    add("--disable", choices=SAFEGUARDS, default="", help="a safeguard to take away")
    options = parser.parse_args()
    options.layer = options.layer.resolve()
    if not (options.layer / "../../functions/worker.py").is_file():
        parser.error(f"{options.layer} is not the layers/shared folder of a checkout")
    return options


async def chaos(options: argparse.Namespace, folder: Path) -> bool:
    plan, started = Plan(options.seed, options.faults, options.intensity), time.time()
    deployment = Deployment(options.layer, plan, folder / "functions.log", options.disable)
    run = Run(deployment, plan, options.conversations, options.places)
    async with deployment.running():
        noting = asyncio.create_task(run.note_stalls())
        await run.converse(options.turns, options.questions, options.at_once)
        print(f"All is asked, after {time.time() - started:.0f} s", file=sys.stderr)
        ended = await run.settle(deployment.is_working, options.ending)
        noting.cancel()
        verdict = run.judge(deployment.owner(), deployment.model.ended_at, ended)
    write_details(run, verdict, folder)
    found = verdict.found
    print_table("Injected", sorted(verdict.injected.items()))
    print_table("Allowed", [(kind, found[kind]) for kind in ALLOWED])
    print_table("Violations", [(kind, found[kind]) for kind in VIOLATIONS])
    turns, seconds = options.conversations * options.turns, int(time.time() - started)
    stalled = int(sum(end - start for start, end in run.stalls))
    print_table("Run", [("questions", turns), ("seconds", seconds), ("of them stalled", stalled)])
    return not verdict.violations


def write_details(run: Run, verdict: Verdict, folder: Path) -> None:
    for history, finding in verdict.violations:
        print(f"{history.name}: {finding.kind}: {finding.about[-60:]!r}", file=sys.stderr)
    for user in run.users:
        calls = [
            f"{c.time:.3f} {c.kind} {c.message_id} {c.status} {c.fault or ''} {c.text!r}"
            for c in (user.chat.calls if isinstance(user, ChatUser) else ())
        ]
        details = [pformat(user.history, width=200), *calls]
        (folder / f"c{user.number}.txt").write_text("\n".join(details), "utf-8")


def print_table(title: str, rows: Iterable[tuple[str, int]]) -> None:
    print(title, *(f"  {name:38}{count:7}" for name, count in rows), sep="\n")


def main() -> int:
    options, folder = read_options(), Path(tempfile.mkdtemp(prefix="driplet-chaos-"))
    print(f"The functions' log and each conversation's history go to {folder}", file=sys.stderr)
    return int(not asyncio.run(chaos(options, folder)))


if __name__ == "__main__":
    sys.exit(main())
