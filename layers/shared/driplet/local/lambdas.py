"""Runs a Lambda handler as Lambda does: one invocation per instance, instances kept warm."""

import asyncio
import base64
import runpy
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

# runpy swaps an entry of sys.modules while it runs.
_loading = threading.Lock()


@dataclass(frozen=True)
class LambdaContext:
    deadline: float

    def get_remaining_time_in_millis(self) -> int:
        return int((self.deadline - time.time()) * 1000)


class _Instance:
    """Has a thread of its own, because a handler keeps its event loop between invocations."""

    def __init__(self, file: Path) -> None:
        self.thread = ThreadPoolExecutor(1)
        self.handler = self.thread.submit(self._load, file).result()

    @staticmethod
    def _load(file: Path) -> Any:
        asyncio.set_event_loop(asyncio.new_event_loop())
        with _loading:
            return runpy.run_path(str(file))["handler"]


class LocalFunction:
    def __init__(self, file: Path, timeout: float) -> None:
        self._file = file
        self._timeout = timeout
        self._idle: list[_Instance] = []
        # With the event that each is handling.
        self._busy: dict[_Instance, Any] = {}
        self._changed = threading.Condition()

    def warm(self, instances: int = 1) -> None:
        self._idle += [_Instance(self._file) for _ in range(instances)]

    def __call__(self, event: Any) -> Any:
        with self._changed:
            instance = self._idle.pop() if self._idle else None
        instance = instance or _Instance(self._file)
        with self._changed:
            self._busy[instance] = event
        try:
            context = LambdaContext(time.time() + self._timeout)
            return instance.thread.submit(instance.handler, event, context).result()
        finally:
            with self._changed:
                del self._busy[instance]
                self._idle.append(instance)
                self._changed.notify_all()

    def drain(self, seconds: float) -> bool:
        """Wait until no invocation is running."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._busy, seconds)

    def kill_running(self, entry: str | None = None) -> int:
        """Stop a worker's invocations dead, or only that for `entry`. Returns how many."""
        with self._changed:
            loops = [
                instance.handler.runner.get_loop()
                for instance, event in self._busy.items()
                if entry in (None, event.get("entry"))
            ]
        for loop in loops:
            loop.call_soon_threadsafe(_cancel_all)
        return len(loops)


def _cancel_all() -> None:
    for task in asyncio.all_tasks():
        task.cancel()


def http_api_event(
    method: str, path: str, headers: Mapping[str, str], body: bytes, query: str = ""
) -> dict[str, Any]:
    """The event that an HTTP API gives its function."""
    return {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": query,
        "queryStringParameters": dict(parse_qsl(query)),
        "headers": {name.lower(): value for name, value in headers.items()},
        "requestContext": {
            "stage": "$default",
            "http": {
                "method": method,
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": "127.0.0.1",
            },
        },
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }
