"""A connection to an MCP server that outlives the turn, and keeps its secrets out of logs."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

_CONNECT_SECONDS = 4.0
# A server that takes connections and never answers must not hold the session for ever.
_HANDSHAKE_SECONDS = 30.0
# Blanking a shorter header would garble ordinary text, and hide nothing.
_SHORTEST_SECRET = 8

# These log URLs, headers and whole messages. Only our own calls are silenced.
_LOGGERS = (
    "httpx2",
    *(f"httpcore2.{name}" for name in ("connection", "http11", "http2", "proxy", "socks")),
    *("client", "mcp.client.client", "mcp.client.streamable_http", "mcp.shared.jsonrpc_dispatcher"),
)
_calling = ContextVar("calling_mcp", default=False)
for _name in _LOGGERS:
    logging.getLogger(_name).addFilter(lambda _record: not _calling.get())


@contextmanager
def unlogged() -> Iterator[None]:
    token = _calling.set(True)
    try:
        yield
    finally:
        _calling.reset(token)


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    headers: Mapping[str, str]

    def blank(self, text: str) -> str:
        """A server may quote a header, or the token that follows its "Bearer"."""
        tokens = (value.rpartition(" ")[2] for value in self.headers.values())
        for secret in sorted([self.url, *tokens], key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[secret]")
        return text


class Session:
    """The SDK's client must be closed by the task that opened it, so it has a task of its own.

    That task ends with `close`, with a failure, or when its event loop does.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # The SDK's errors do not tell it, and it is what tells a wrong key from an outage.
        self.last_status = 0
        self._loop = asyncio.get_running_loop()
        self._opened: asyncio.Future[Client] = self._loop.create_future()
        self._failure: Exception = ConnectionError()
        # A context of its own, or it would keep the first turn's alive.
        self._task = self._loop.create_task(self._hold(), context=Context())

    @property
    def is_over(self) -> bool:
        return self._task.done() or bool(self._task.cancelling()) or self._loop.is_closed()

    async def client(self) -> Client:
        either: list[asyncio.Future[Any]] = [self._opened, self._task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._task.done():
            raise self._failure
        return self._opened.result()

    def close(self) -> None:
        self._task.cancel()

    async def _hold(self) -> None:
        _calling.set(True)
        try:
            async with (
                httpx2.AsyncClient(
                    headers=dict(self.endpoint.headers),
                    timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                    limits=httpx2.Limits(max_connections=None, keepalive_expiry=50),
                    event_hooks={"response": [self._note_status]},
                ) as http,
                asyncio.timeout(_HANDSHAKE_SECONDS) as handshake,
                # Results are not validated: by then the tool has had its effect.
                Client(
                    streamable_http_client(
                        self.endpoint.url, http_client=http, keep_open_on_network_error=True
                    ),
                    cache=None,
                    validate_tool_results=False,
                ) as client,
            ):
                handshake.reschedule(None)
                self._opened.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            self._failure = error

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.last_status = response.status_code


def root_cause(error: BaseException) -> BaseException:
    """What the SDK's task groups and wrappers hold: the network's error, if there was one."""
    if isinstance(error, BaseExceptionGroup):
        return root_cause(error.exceptions[0])
    return error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error


def never_left(error: BaseException) -> bool:
    return isinstance(root_cause(error), httpx2.ConnectError | httpx2.ConnectTimeout)
