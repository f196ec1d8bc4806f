"""A Lambda function as a pool of processes, which can be killed or frozen."""

import asyncio
import multiprocessing
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.chaos.instance import serve
from benchmarks.chaos.output import delivering

_spawning = multiprocessing.get_context("forkserver")


def use_layer(layer: Path) -> None:
    """New processes import `driplet` from there. This one keeps the one that it has."""
    sys.path.insert(0, str(layer))
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    functions = ("worker", "webhook", "web.app")
    preload = [
        "benchmarks.chaos.instance",
        "httpcore",
        *(f"driplet.runtime.{f}" for f in functions),
    ]
    _spawning.set_forkserver_preload(preload)


class Instance:
    def __init__(self, *arguments: Any) -> None:
        self.pipe, theirs = _spawning.Pipe()
        self.process = _spawning.Process(target=serve, args=(theirs, *arguments), daemon=True)
        self.process.start()
        theirs.close()
        self.harmed = False

    def send_signal(self, number: signal.Signals) -> None:
        self.harmed = True
        if self.process.pid and self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    async def receive(self) -> tuple[str, Any]:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.pipe, readable.set)
        try:
            await readable.wait()
            return self.pipe.recv()
        except EOFError, OSError:
            raise ConnectionError("the instance died") from None
        finally:
            loop.remove_reader(self.pipe)


class Function:
    def __init__(self, file: Path, environ: dict[str, str], log: Path, disabled: str) -> None:
        self._arguments = (file, environ, log, disabled)
        self._idle: list[Instance] = []
        # The conversation of each running instance, once it may be harmed.
        self._busy: dict[Instance, str] = {}

    async def invoke(self, event: Any, conversation: str = "") -> Any:
        (answer,) = [answer async for answer in self.stream(event, conversation)]
        return answer

    async def stream(
        self, event: Any, conversation: str, spared_parts: int = 0
    ) -> AsyncIterator[Any]:
        """No harm comes to the instance until it has sent `spared_parts` of its answer."""
        instance = self._idle.pop() if self._idle else Instance(*self._arguments)
        kind, parts = "part", 0
        try:
            instance.pipe.send((delivering.get(), event))
            while kind == "part":
                self._busy[instance] = conversation if parts >= spared_parts else ""
                kind, value = await instance.receive()
                parts += 1
                if kind == "error":
                    raise ConnectionError(value)
                if value is not None:
                    yield value
        finally:
            self._busy.pop(instance, None)
            # One that was harmed just as it ended must not be given another conversation.
            if kind == "part" or instance.harmed:
                instance.process.kill()
            else:
                self._idle.append(instance)

    def harm(self, key_end: str, number: signal.Signals) -> list[Instance]:
        instances = [instance for instance, key in self._busy.items() if key.endswith(key_end)]
        for instance in instances:
            instance.send_signal(number)
        return instances

    def close(self) -> None:
        for instance in [*self._idle, *self._busy]:
            instance.process.kill()
