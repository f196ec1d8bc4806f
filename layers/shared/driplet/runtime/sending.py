"""`POST /send` and `driplet send`: a turn that someone outside the chat asks for."""

import json
import logging
import secrets
from collections.abc import Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from driplet.channels.inbound import same_secret
from driplet.chat.incoming import Outreach, UnknownConversation, UnknownJob
from driplet.chat.outreach_checks import (
    JOB_NAME,
    checked_conversation,
    checked_data,
    checked_seconds,
    checked_text,
)
from driplet.delivery.options import StreamOptions, of_type
from driplet.runtime.bodies import read_body, refusal
from driplet.runtime.services import RECHECK_SECONDS, Services
from driplet.runtime.telemetry import logging_turn
from driplet.store.contacts import Contacts
from driplet.store.inbox import event_key

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 256 * 1024
MAX_PER_MINUTE = 60
SHORTEST_KEY = 32
_MAX_ID_CHARS = 200
_OPTIONS = ("buttons", "template", "format")
_FIELDS = {"text": ("text", "as_staff", *_OPTIONS), "job": ("job", "data")}


def read_request(fields: object) -> tuple[Outreach, float]:
    """With its delay. Raises `ValueError` or `TypeError`, whose text names the cause."""
    if not isinstance(fields, Mapping) or ("text" in fields) == ("job" in fields):
        raise ValueError('send a JSON object with "conversation", and either "text" or "job"')
    known = ("conversation", "id", "delay", *_FIELDS["text" if "text" in fields else "job"])
    if unknown := fields.keys() - known:
        raise ValueError(f"{min(unknown)[:40]!a} is none of this request's fields: {known}")
    id = fields.get("id", secrets.token_hex(16))
    if not (isinstance(id, str) and id.isprintable() and 0 < len(id) <= _MAX_ID_CHARS):
        raise ValueError(f'"id" must be 1 to {_MAX_ID_CHARS} printable characters')
    text, job = checked_text(fields.get("text", "")), fields.get("job", "")
    if not (text.strip() or (isinstance(job, str) and JOB_NAME.fullmatch(job))):
        raise ValueError('"text" is blank' if "text" in fields else '"job" is no job\'s name')
    of_type(bool)('"as_staff"', as_staff := fields.get("as_staff", False))
    options = StreamOptions().changed({name: fields[name] for name in _OPTIONS if name in fields})
    outreach = Outreach(
        checked_conversation(fields.get("conversation")),
        f"send/{id}",
        job,
        checked_data(fields.get("data")),
        text,
        options.extras,
        as_staff=as_staff,
    )
    return outreach, checked_seconds('"delay"', fields.get("delay", 0))


async def check_known(services: Services, outreach: Outreach) -> None:
    if not await Contacts(services.table).exists(outreach.conversation):
        raise UnknownConversation
    # A deploy replaces this instance too, so a job that was known once stays so.
    if outreach.job and outreach.job not in services.known_jobs:
        services.known_jobs = await services.ask_for_jobs()
        if outreach.job not in services.known_jobs:
            raise UnknownJob(outreach.job, services.known_jobs)


async def answer_send(services: Services, request: Request) -> Response:
    if not _has_key(services, request):
        await services.refresh_settings(RECHECK_SECONDS)
        if not _has_key(services, request):
            return _turn_away(services)
    if (body := await read_body(request, MAX_BODY_BYTES)) is None:
        return refusal(413, f"the body is over {MAX_BODY_BYTES} bytes")
    try:
        outreach, delay = read_request(_parsed(body))
        await check_known(services, outreach)
    except (ValueError, TypeError) as error:
        return refusal(400, str(error))
    except (UnknownConversation, UnknownJob) as error:
        return refusal(404, str(error))
    if not await Contacts(services.table).count_send(outreach.conversation, MAX_PER_MINUTE):
        response = refusal(429, f"a conversation takes {MAX_PER_MINUTE} of these a minute")
        response.headers["retry-after"] = "60"
        return response
    with logging_turn(turn := event_key(outreach)):
        await services.schedule(outreach, delay)
        logger.info("Send accepted")
    return JSONResponse({"turn": turn}, 202)


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError, RecursionError:
        raise ValueError("the body is not JSON, or is nested too deeply") from None


def _has_key(services: Services, request: Request) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    key = services.settings.get("SEND_API_KEY", "")
    return (
        same_secret(given.strip(), key) and scheme.lower() == "bearer" and len(key) >= SHORTEST_KEY
    )


def _turn_away(services: Services) -> Response:
    if not (key := services.settings.get("SEND_API_KEY")):
        return refusal(404, "/send is off, because SEND_API_KEY is not set")
    if len(key) < SHORTEST_KEY:
        logger.error("/send refuses every request: SEND_API_KEY needs %d characters", SHORTEST_KEY)
    services.emit({"RefusedSignatures": 1}, "send")
    wanted = f"SEND_API_KEY, which must have {SHORTEST_KEY} characters or more"
    response = refusal(401, f"send `Authorization: Bearer <key>` with {wanted}")
    response.headers["www-authenticate"] = "Bearer"
    return response
