"""The HTTP client of the ready-made targets: one for each event loop, closed when that ends."""

import asyncio
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache

import httpx

_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=50)
_open: dict[asyncio.AbstractEventLoop, tuple[httpx.AsyncClient, AsyncGenerator[None]]] = {}


def client_of_this_loop() -> httpx.AsyncClient:
    loop = asyncio.get_running_loop()
    if loop not in _open:
        for other in list(_open):
            if other.is_closed():  # By hand, without `shutdown_asyncgens`.
                _open.pop(other, None)
        client = httpx.AsyncClient(limits=_LIMITS, verify=_tls())
        _open[loop] = client, (closer := _closed_with(loop, client))
        with suppress(StopIteration):
            closer.asend(None).send(None)
    return _open[loop][0]


async def _closed_with(
    loop: asyncio.AbstractEventLoop, client: httpx.AsyncClient
) -> AsyncGenerator[None]:
    """A loop has no shutdown hook, but it closes each generator that was started on it."""
    try:
        yield
    finally:
        _open.pop(loop, None)
        await client.aclose()


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates takes longer than a call, so loops share them."""
    return httpx.create_ssl_context()
