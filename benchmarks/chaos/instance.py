"""One instance of a function, in a process of its own. Its `driplet` is the one under test."""

import asyncio
import os
import runpy
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import driplet
from benchmarks.chaos.output import Stamped, delivering

_TIMEOUT_SECONDS = 900


def serve(pipe: Connection, file: Path, environ: dict[str, str], log: Path, disabled: str) -> None:
    """Answers each (label, event) with any number of ("part", …), then "end" or "error"."""
    if not Path(driplet.__file__).is_relative_to(file.parents[1]):
        raise RuntimeError(f"{driplet.__file__} is not of the same checkout as {file}")
    os.environ.clear()
    os.environ.update(environ)
    # Unbuffered, so that all that was printed before a kill is kept.
    lines = log.open("ab", buffering=0)
    sys.stdout = Stamped(lambda line: lines.write(line.encode()), time.time)
    if disabled:
        from benchmarks.chaos.sabotage import disable

        disable(disabled)
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    function = runpy.run_path(str(file))
    while True:
        label, event = pipe.recv()
        delivering.set(label)
        try:
            if "app" in function:  # As in Lambda, nothing runs once the response is over.
                pipe.send(("end", loop.run_until_complete(_stream(function["app"], event, pipe))))
            else:
                pipe.send(("end", function["handler"](event, _context())))
        except Exception as error:
            pipe.send(("error", repr(error)))


def _context() -> Any:
    deadline = time.time() + _TIMEOUT_SECONDS
    return SimpleNamespace(get_remaining_time_in_millis=lambda: (deadline - time.time()) * 1000)


async def _stream(app: Any, scope: dict[str, Any], pipe: Connection) -> None:
    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": scope.pop("body")})

    async def send(message: dict[str, Any]) -> None:
        pipe.send(("part", message.get("status") or message["body"]))

    await app(scope, incoming.get, send)
