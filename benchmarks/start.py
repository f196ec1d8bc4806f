"""How soon a program that has only the plain package makes its first call."""

import asyncio
import shutil
import sys
from argparse import Namespace
from pathlib import Path
from statistics import median

import uvicorn

from benchmarks.children import CACHE, HERE, CannotRun, listen, run
from benchmarks.report import Report, table
from driplet.local.simulators import TelegramSimulator

_ROUNDS = 7
_AIOGRAM = "import aiogram"
# To the platform's answer, so it includes asyncio, httpx, the certificates and the Markdown code.
_DRIPLET = """
import asyncio
from driplet import Telegram, stream_text
target = Telegram(sys.argv[1], api_url=sys.argv[2]).chat(sys.argv[3])
asyncio.run(stream_text(target, ["Hello **there**"]))
"""
_TIMED = """
import sys, time
started = time.perf_counter(), time.process_time()
{}
print(time.perf_counter() - started[0], time.process_time() - started[1])
"""


async def start(options: Namespace, report: Report) -> None:
    """`import driplet` to a first Telegram message, from the wheel, beside importing aiogram"""
    python, sim = _install(), TelegramSimulator()
    token, (listener, url) = sim.credentials["TELEGRAM_BOT_TOKEN"], listen()
    server = uvicorn.Server(uvicorn.Config(sim.app, log_level="critical"))
    serving = asyncio.create_task(server.serve([listener]))
    taken: dict[str, list[list[float]]] = {_AIOGRAM: [], _DRIPLET: []}
    try:
        for _ in range(1 + _ROUNDS):
            chat = sim.open_chat()
            for code, times in taken.items():
                command = (python, "-I", "-c", _TIMED.format(code), token, url, chat.id)
                times.append(list(map(float, (await asyncio.to_thread(run, *command)).split())))
            if [message.text for message in chat.messages] != ["Hello there"]:
                raise AssertionError("the message did not arrive")
    finally:
        server.should_exit = True
        await serving
    # The first round only fills the disk cache.
    theirs, ours = ([*map(median, zip(*times[1:], strict=True))] for times in taken.values())
    shares = [our / their for our, their in zip(ours, theirs, strict=True)]
    rows = [(_AIOGRAM, *theirs), ("import driplet, and a message sent", *ours), ("x", *shares)]
    table(f"Library start: median of {_ROUNDS}", ("", "seconds", "CPU seconds"), rows)
    report.at_most("Library start, against importing aiogram", shares[0], 0.25, "x")


def _install() -> Path:
    """A fresh environment with the wheel and aiogram, both with bytecode."""
    folder, uv = CACHE / "start", Path(sys.executable).with_name("uv")
    if not uv.exists():
        raise CannotRun("The library's start needs uv beside Python, as `make bench` has it.")
    shutil.rmtree(folder, ignore_errors=True)
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(uv, "build", "-q", "--wheel", "--out-dir", folder, HERE.parent)
    python, (wheel,) = folder / "bin/python", folder.glob("*.whl")
    run(uv, "pip", "install", "-q", "--compile-bytecode", "--python", python, wheel, "aiogram")
    if list(folder.glob("lib/*/site-packages/boto3")):
        raise AssertionError("the plain package brought boto3")
    return python
