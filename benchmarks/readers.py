"""What reading a framework's events adds to streaming the same text as plain strings.

The events are the real packages' own objects. They are recorded first, from a model on loopback,
which leaves the SDK's parsing out of the timing. That runs in a child, in `.venv-frameworks`.
"""

import asyncio
import gc
import json
import sys
import time
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from random import Random
from statistics import median
from typing import Any

import looptime

from benchmarks.children import HERE, run
from benchmarks.replies import TOKEN_CHARS, markdown
from benchmarks.report import Report, table
from driplet import stream_text
from driplet.sources.reading import _fragments
from driplet.testing import MockChannel
from tests.sources.calls import CALLS
from tests.sources.model_server import ModelServer
from tests.sources.wire import Round

_CHARS = 200_000
_REPEATS = 3
_TIMED = (
    *("chat", "chat_helper", "responses", "anthropic_raw", "anthropic_helper", "google"),
    *("google_interactions", "pydantic_ai", "langchain", "langchain responses", "langgraph"),
    *("langgraph v2", "langgraph events", "openai_agents", "strands"),
)


def readers(options: Namespace, report: Report) -> None:
    """the CPU time that each framework's reader adds to a reply of 200,000 characters"""
    run("make", ".venv-frameworks/stamp")
    python = HERE.parent / ".venv-frameworks/bin/python"
    rows = json.loads(run(python, "-m", "benchmarks.readers", options.seed).splitlines()[-1])
    columns = ("Events of", "events", "plain ms", "added ms", "added %", "unpaced: added %")
    table(f"stream_text of {_CHARS:,} characters, CPU: median of {_REPEATS}", columns, rows)
    report.at_most("CPU that a reader adds, worst", max(row[4] for row in rows), 20, "%")
    report.at_most("The same with no time between tokens", max(row[5] for row in rows), 20, "%")


async def _record(name: str, tokens: tuple[str, ...]) -> list[Any]:
    events = []
    with ModelServer(Round(tokens)) as model:
        async with aclosing(_fragments(CALLS[name](model.url))) as fragments:
            async for event in fragments:
                # A helper's event holds all the text so far: gigabytes, over a whole reply.
                getattr(event, "__dict__", {}).pop("snapshot", None)
                events.append(event)
    return events


def _cpu(fragments: Sequence[object], text: str, pauses: int) -> float:
    """Milliseconds to stream by edits, with `pauses` of 0.2 s on a virtual clock."""

    async def source() -> AsyncIterator[object]:
        batches = pauses or 1
        for number in range(batches):
            await asyncio.sleep(0.2)
            size = len(fragments)
            for fragment in fragments[number * size // batches : (number + 1) * size // batches]:
                yield fragment

    with asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(noop_cycles=2)) as runner:
        started = time.process_time()
        result = runner.run(stream_text(MockChannel("edit"), source()))
        spent = time.process_time() - started
    if result.text != text:
        raise AssertionError("the reply is not the model's text")
    return spent * 1000


def _measure(name: str, text: str) -> tuple[object, ...]:
    tokens = tuple(text[at : at + TOKEN_CHARS] for at in range(0, len(text), TOKEN_CHARS))
    events = asyncio.run(_record(name, tokens))
    # A live stream's events are freed one by one, so no collection has to walk them.
    gc.collect()
    gc.freeze()
    paced, unpaced = (
        [(_cpu(tokens, text, pauses), _cpu(events, text, pauses)) for _ in range(_REPEATS)]
        for pauses in (len(tokens) // 10, 0)
    )
    gc.unfreeze()
    return (
        *(name, len(events), median(plain for plain, _ in paced)),
        median(read - plain for plain, read in paced),
        *(median(100 * (read / plain - 1) for plain, read in pairs) for pairs in (paced, unpaced)),
    )


if __name__ == "__main__":
    reply = markdown(Random(int(sys.argv[1])), _CHARS)[:_CHARS]
    print(json.dumps([_measure(name, reply) for name in _TIMED]))
