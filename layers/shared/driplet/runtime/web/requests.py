"""Reads what a page asks for, and refuses it with the cause."""

import json
import re
import secrets
from dataclasses import dataclass

from fastapi import HTTPException, Request

from driplet.chat.buttons import ID_PREFIX
from driplet.runtime.bodies import read_body
from driplet.runtime.web.history import CURSOR

MAX_TEXT_CHARS = 8_000
_MAX_BODY_BYTES = 16 * MAX_TEXT_CHARS
NAME = r"[A-Za-z0-9_-]{1,64}"
# Any other id would be trusted as one that the platform vouches for.
_BUTTON = rf"{re.escape(ID_PREFIX)}[!-~]{{1,64}}"


@dataclass(frozen=True)
class Posted:
    id: str
    name: str
    text: str
    button: str
    waits: bool


async def read_posted(request: Request) -> Posted:
    too_long = HTTPException(413, f"a message can have at most {MAX_TEXT_CHARS} characters")
    if (body := await read_body(request, _MAX_BODY_BYTES)) is None:
        raise too_long
    try:
        fields = json.loads(body)
    except ValueError, RecursionError:
        raise HTTPException(400, "the body is not JSON") from None
    fields = fields if isinstance(fields, dict) else {}
    button = _matching(
        "button", fields.get("button"), _BUTTON, "the id of one of a reply's buttons"
    )
    text = "" if button else fields.get("text")
    if not isinstance(text, str) or not (button or text.strip()):
        raise HTTPException(400, '"text" must be a string that is not blank')
    if len(text) > MAX_TEXT_CHARS:
        raise too_long
    if not isinstance(waits := fields.get("wait", True), bool):
        raise HTTPException(400, '"wait" must be true or false')
    return Posted(
        _name("id", fields.get("id")) or secrets.token_hex(16),
        conversation_name(fields.get("conversation")),
        text.encode(errors="replace").decode(),
        button,
        waits,
    )


def conversation_name(given: object) -> str:
    return _name("conversation", given) or "main"


def read_cursors(request: Request) -> tuple[str, str]:
    before, after = (
        _matching(field, request.query_params.get(field) or None, CURSOR, "as a page gave it")
        for field in ("before", "after")
    )
    if before and after:
        raise HTTPException(400, 'give "before" or "after", not both')
    return before, after


def wants_drawing(request: Request) -> bool:
    return request.query_params.get("draw") == "1"


def locale_of(request: Request) -> str:
    """The browser's first language."""
    match = re.match(r"[A-Za-z0-9-]{2,35}", request.headers.get("accept-language", ""))
    return match[0] if match else ""


def _name(field: str, given: object) -> str:
    return _matching(field, given, NAME, "1 to 64 letters, digits, _ or -")


def _matching(field: str, given: object, pattern: str, wanted: str) -> str:
    if given is None or (isinstance(given, str) and re.fullmatch(pattern, given)):
        return given or ""
    raise HTTPException(400, f'"{field}" must be {wanted}')
