"""Reading a request, and writing an answer."""

import json
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any

from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartParser
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from .chat import Call
from .records import Attachment, Json, Refusal


class _InMemory(MultiPartParser):
    """A file on disk is read in a thread, which a virtual clock does not wait for."""

    spool_max_size = 0  # No limit


async def read_payload(request: Request, decode: Callable[[bytes, str], Any]) -> Json:
    payload: Json = dict(request.query_params)
    content_type = request.headers.get("content-type", "")
    if content_type.startswith("multipart/form-data"):
        form = await _InMemory(request.headers, request.stream()).parse()
        for name, value in form.multi_items():
            if isinstance(value, UploadFile):
                data, media_type = await value.read(), value.content_type or ""
                payload[name] = Attachment(value.filename or name, data, media_type)
            else:
                payload[name] = value
        await form.close()
    elif not content_type.startswith("application/json"):
        payload |= await request.form()
    elif body := await request.body():
        fields = decode(body, "body")
        payload |= fields if isinstance(fields, dict) else {"body": fields}
    return payload


def proxy_error(status: int) -> Refusal:
    return Refusal(status, f"<html><h1>{status} {HTTPStatus(status).phrase}</h1></html>")


def error_response(call: Call, error: Refusal) -> Response:
    if isinstance(error.body, str):
        call.response = error.body
        return HTMLResponse(error.body, error.status)
    return json_response(call, error.body, error.status, error.headers)


def json_response(
    call: Call, body: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    call.response = body
    return Response(json.dumps(body), status, headers, "application/json")


def bearer(request: Request, scheme: str = "Bearer") -> str | None:
    given, _, token = request.headers.get("authorization", "").partition(" ")
    return token if given == scheme else None
