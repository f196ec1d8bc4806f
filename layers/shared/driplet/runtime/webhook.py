"""The webhook function: verify, store, start the job, and only then answer."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Sequence

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from mangum import Mangum

from driplet.channels.base import Channel
from driplet.channels.registry import PLATFORMS
from driplet.chat.incoming import Message, StopPress
from driplet.runtime.bodies import read_body, refusal
from driplet.runtime.services import Services, start_services
from driplet.runtime.settings import SettingError
from driplet.runtime.telemetry import logging_turn
from driplet.store.inbox import InboxFull, message_key

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 * 1024 * 1024


def webhook_handler() -> Mangum:
    services = start_services()
    services.settings.require("DRIPLET_STATE_MACHINE")
    services.step_functions  # noqa: B018
    return Mangum(create_app(services), lifespan="off")


def create_app(services: Services) -> FastAPI:
    app = FastAPI(openapi_url=None)

    async def health(request: Request) -> Response:
        return JSONResponse({"ok": True})

    async def webhook(request: Request) -> Response:
        name = request.path_params["channel"]
        if name not in PLATFORMS:
            return refusal(404, f"the channels are {', '.join(PLATFORMS)}")
        try:
            await services.refresh_settings()
            return await _answer(services, name, request)
        except InboxFull as full:
            return refusal(429, str(full))
        except Exception:
            logger.exception("Could not take a %s webhook", name)
            services.emit({"WebhookErrors": 1}, name)
            return refusal(503, "not stored; please deliver it again")

    # Plain routes: there is nothing to validate or inject, and they cost less per request.
    app.add_route("/health", health)
    app.add_route("/webhooks/{channel}", webhook, methods=["GET", "POST"])
    return app


async def _answer(services: Services, name: str, request: Request) -> Response:
    body = await read_body(request, MAX_BODY_BYTES)
    if body is None:
        return refusal(413, f"the body is over {MAX_BODY_BYTES} bytes")
    channel = _configured(services, name)
    if request.method != "POST":
        challenge = channel and channel.handshake(request.query_params)
        if challenge is None:
            return refusal(403, "the handshake's verify token is wrong")
        return PlainTextResponse(challenge, headers={"x-content-type-options": "nosniff"})
    if channel is None or not channel.verify(request.headers, body):
        services.emit({"RefusedSignatures": 1}, name)
        return refusal(401, "the signature is missing or wrong")
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError):
        return refusal(400, "the body is not JSON, or is nested too deeply")
    intake = await channel.parse(payload)
    await _take_all(services, intake.events)
    return JSONResponse(intake.response or {"ok": True})


def _configured(services: Services, name: str) -> Channel | None:
    try:
        return services.channel(name)
    except SettingError as error:
        logger.warning("Refused a request: %s", error)
        return None


async def _take_all(services: Services, events: Sequence[Message | StopPress]) -> None:
    """In order within a conversation. One conversation's failure does not hold up another."""
    by_conversation = defaultdict(list)
    for event in events:
        by_conversation[event.conversation].append(event)

    async def take_in_order(events: list[Message | StopPress]) -> None:
        for event in events:
            await take(services, event)

    takes = map(take_in_order, by_conversation.values())
    for outcome in await asyncio.gather(*takes, return_exceptions=True):
        if outcome is not None:
            raise outcome


async def take(services: Services, event: Message | StopPress) -> None:
    """Safe to repeat, so a redelivery completes whatever a crash left undone."""
    if isinstance(event, StopPress) or event.command == "stop":
        await services.inbox.request_stop(event)
    elif entry := await services.inbox.accept(event):
        with logging_turn(message_key(event)):
            await services.start_job(event.conversation, entry)
            logger.info("Message accepted", extra={"channel": event.channel})
