"""The webhook function: verify, store, start the job, and only then answer."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from mangum import Mangum

from driplet.channels.base import Channel, Incoming
from driplet.channels.inbound import payload_of
from driplet.channels.registry import PLATFORMS
from driplet.chat.incoming import Event, Handover, Message, SendReport, StopPress
from driplet.runtime.admission import is_allowed, user_of
from driplet.runtime.bodies import read_body, refusal
from driplet.runtime.pastes import may_be_for_bot
from driplet.runtime.services import RECHECK_SECONDS, Services, start_services
from driplet.runtime.settings import SettingError
from driplet.runtime.telemetry import logging_turn
from driplet.store.inbox import InboxFull, event_key

logger = logging.getLogger(__name__)

# `driplet doctor` looks for this in the log.
ACCEPTED = "Message accepted"
MAX_BODY_BYTES = 4 * 1024 * 1024
# A platform that never delivers again tells the user of a failure after this long.
_ONLY_CHANCE_SECONDS = 3.0
_ONLY_CHANCE_TRIES = 3


def webhook_handler(services: Services | None = None) -> Callable[[Any, Any], Any]:
    services = services or start_services()
    services.settings.require("DRIPLET_STATE_MACHINE")
    services.step_functions  # noqa: B018
    serve = Mangum(create_app(services), lifespan="off")
    # The schedule's call only has to keep the instance alive. No request can add a key to an event.
    return lambda event, context: None if "warm" in event else serve(event, context)


def create_app(services: Services) -> FastAPI:
    app = FastAPI(openapi_url=None)

    async def health(request: Request) -> Response:
        return JSONResponse({"ok": True})

    async def webhook(request: Request) -> Response:
        name = request.path_params["channel"]
        if name not in PLATFORMS:
            return refusal(404, f"the channels are {', '.join(PLATFORMS)}")
        return await or_refusal(name, partial(_answer, services, name, request))

    async def send(request: Request) -> Response:
        from driplet.runtime.sending import answer_send  # No platform should wait for it to load.

        return await or_refusal("send", partial(answer_send, services, request))

    async def or_refusal(name: str, answer: Callable[[], Awaitable[Response]]) -> Response:
        try:
            await services.refresh_settings()
            return await answer()
        except InboxFull as full:
            return refusal(429, str(full))
        except Exception:
            logger.exception("Could not take a %s webhook", name)
            services.emit({"WebhookErrors": 1}, name)
            return refusal(503, "not stored; please deliver it again")

    # Plain routes: there is nothing to validate or inject, and they cost less per request.
    app.add_route("/health", health)
    app.add_route("/webhooks/{channel}", webhook, methods=["GET", "POST"])
    app.add_route("/send", send, methods=["POST"])
    return app


async def _answer(services: Services, name: str, request: Request) -> Response:
    body = await read_body(request, MAX_BODY_BYTES)
    if body is None:
        return refusal(413, f"the body is over {MAX_BODY_BYTES} bytes")
    if (channel := _authentic(services, name, request, body)) is None:
        await services.refresh_settings(RECHECK_SECONDS)
        if (channel := _authentic(services, name, request, body)) is None:
            return _turn_away(services, name, request)
    if request.method != "POST":
        challenge = channel.handshake(request.query_params)
        return PlainTextResponse(challenge, headers={"x-content-type-options": "nosniff"})
    try:
        payload = payload_of(body)
    except ValueError, RecursionError:
        return refusal(400, "the body is not JSON, or is nested too deeply")
    intake = await channel.parse(payload)
    events = [event for event in intake.events if _is_welcome(services, event)]
    await _take_all(services, events, take if PLATFORMS[name].redelivers else _take_or_withdraw)
    response = intake.response if events or not intake.events else intake.response_if_unwelcome
    return JSONResponse(response or {"ok": True})


def _is_welcome(services: Services, event: Incoming) -> bool:
    if not isinstance(event, Message) or is_allowed(services.settings, event):
        return True
    if event.addressed:
        logger.info("Turn not admitted", extra={"verdict": "not_allowed", "user": user_of(event)})
        services.emit({"TurnsCapped": 1}, event.channel)
    return False


def _authentic(services: Services, name: str, request: Request, body: bytes) -> Channel | None:
    """The channel, if it is set up and the request holds its secret."""
    try:
        channel = services.channel(name)
    except SettingError:
        return None
    if request.method == "POST":
        return channel if channel.verify(request.headers, body) else None
    return None if channel.handshake(request.query_params) is None else channel


def _turn_away(services: Services, name: str, request: Request) -> Response:
    try:
        services.channel(name)
    except SettingError as error:
        logger.warning("Refused a request: %s", error)
    if request.method != "POST":
        return refusal(403, "the handshake's verify token is wrong")
    signed_by_meta = name == "instagram" and "x-hub-signature-256" in request.headers
    if signed_by_meta and "INSTAGRAM_APP_SECRET" not in services.settings:
        logger.warning("Refused a request: Instagram Login needs INSTAGRAM_APP_SECRET")
    services.emit({"RefusedSignatures": 1}, name)
    return refusal(401, "the signature is missing or wrong")


async def _take_all(
    services: Services,
    events: Sequence[Incoming],
    take_one: Callable[[Services, Incoming], Awaitable[None]],
) -> None:
    """In order within a conversation. One conversation's failure does not hold up another."""
    by_conversation = defaultdict(list)
    for event in events:
        place = event if isinstance(event, StopPress | SendReport) else event.address
        by_conversation[place.conversation].append(event)

    async def take_in_order(events: list[Incoming]) -> None:
        for event in events:
            await take_one(services, event)

    takes = map(take_in_order, by_conversation.values())
    for outcome in await asyncio.gather(*takes, return_exceptions=True):
        if outcome is not None:
            raise outcome


async def take(services: Services, event: Incoming) -> None:
    """Safe to repeat, so a redelivery completes whatever a crash left undone."""
    if isinstance(event, SendReport):
        await services.inbox.add_report(event)
    elif isinstance(event, StopPress) or (isinstance(event, Message) and event.command == "stop"):
        await services.inbox.request_stop(event)
    elif await _needs_turn(services, event) and (entry := await services.accept(event)):
        with logging_turn(event_key(event)):
            await services.start_job(event.address.conversation, entry)
        _log_accepted(event)


def _log_accepted(event: Event) -> None:
    with logging_turn(event_key(event)):
        logger.info(ACCEPTED, extra={"channel": event.address.channel})


async def _needs_turn(services: Services, event: Event) -> bool:
    if isinstance(event, Handover) and event.echo_of is not None:
        return not await services.inbox.is_own_echo(event.address.conversation, event.echo_of)
    if isinstance(event, Message):
        return await may_be_for_bot(event, services.inbox)
    return True


async def _take_or_withdraw(services: Services, event: Incoming) -> None:
    """A user who is told that it failed will ask again, so then it must not run after all."""
    try:
        async with asyncio.timeout(_ONLY_CHANCE_SECONDS):
            for _ in range(_ONLY_CHANCE_TRIES - 1):
                with suppress(Exception):
                    return await take(services, event)
            return await take(services, event)
    except Exception:
        if not isinstance(event, Message) or await services.inbox.withdraw(event):
            raise
        _log_accepted(event)  # A worker that was busy in the conversation has begun its turn.
