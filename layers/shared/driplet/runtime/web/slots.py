"""An open stream keeps a function running, so it takes a slot, as a worker does."""

from contextlib import AsyncExitStack

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from driplet.runtime.services import Services
from driplet.store.slots import Slot

_HELD = "driplet.held"


class NoSlot(Exception):
    """As many replies are running as the account's concurrency allows."""


class HeldSlots:
    """Gives a request's slot back just before its last bytes, after which Lambda freezes."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_last(message: Message) -> None:
            if message["type"] == "http.response.body" and not message.get("more_body"):
                await held.aclose()
            await send(message)

        async with AsyncExitStack() as held:
            await self._app({**scope, _HELD: held}, receive, send_last)


async def start_taking_slot(services: Services, request: Request) -> Slot:
    held: AsyncExitStack = request.scope[_HELD]
    return await held.enter_async_context(services.slot())
