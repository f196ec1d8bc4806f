"""Child processes that answer lines of JSON, and the ignored folder for what is installed."""

import asyncio
import itertools
import json
import os
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
CACHE = HERE / ".cache"
LOG = CACHE / "children.log"


class CannotRun(Exception):
    """Ends a section, with a sentence that says what it needs."""


def prepare_cache() -> None:
    CACHE.mkdir(exist_ok=True)
    (CACHE / ".gitignore").write_text("*\n")
    LOG.write_text("")


def program(name: str, needed_for: str) -> str:
    if path := shutil.which(name):
        return path
    raise CannotRun(f"{needed_for} needs {name}. Put it on PATH, or name its folder with --path.")


def run(*command: object, cwd: Path = HERE.parent) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise CannotRun(f"`{' '.join(words)}` failed:\n{(done.stdout + done.stderr)[-2000:]}")
    return done.stdout.strip()


def listen() -> tuple[socket.socket, str]:
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


class Child:
    """Each request gets an `id`, and its answer repeats it, so requests may overlap."""

    def __init__(
        self, command: Sequence[object], environ: Mapping[str, str] = {}, cwd: Path = HERE.parent
    ) -> None:
        self._command = [str(word) for word in command]
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        # None of the user's credentials or proxies: children talk only to loopback.
        environ = {**{name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}, **environ}
        pipe = subprocess.PIPE
        with LOG.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=log, env=environ, cwd=cwd
            )
        self._reading = asyncio.create_task(self._read())

    async def ask(self, **request: object) -> Any:
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps({"id": number, **request}).encode() + b"\n")
            self._process.stdin.flush()
        await asyncio.wait([answer, self._reading], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise CannotRun(f"`{' '.join(self._command)}` ended early. See {LOG}.")
        return answer.result()

    def close(self) -> None:
        self._reading.cancel()
        self._process.kill()
        self._process.wait()

    async def _read(self) -> None:
        lines = asyncio.StreamReader(limit=2**24)
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(lines), self._process.stdout
        )
        async for line in lines:
            answer = json.loads(line)
            self._waiting.pop(answer.pop("id")).set_result(answer)
