"""Why one attempt failed, read from any provider's error.

A provider's words may quote a key or a prompt. They are searched, and never repeated.
"""

import json
import re
from collections.abc import Iterator
from typing import Literal

import httpx

# "down" passes with time, and "fumble" is the model's bad luck. The others are the request's fault.
Kind = Literal["down", "fumble", "context", "policy", "other"]

_PASSING = (
    r"overload|rate_?limit|throttl|unavailable|server_?error|internal|api_error|timeout"
    r"|modelStreamError|\b(429|5\d\d)\b"
)
_CONTEXT_FULL = (
    r"context_length_exceeded|exceed_context_size|request_too_large"
    r"|(exceed|maximum|greater than|longer than).{0,40}context (length|window|size|limit)"
    r"|maximum (model|prompt) length"
    r"|context (length|window|size).{0,30}(exceed|overflow|only \d)"
    r"|(prompt|input).{0,30} too long|too many input tokens|input token.{0,40}exceed"
    r"|reduce the length of the (messages|prompt)|exceeded model token limit|`inputs` tokens"
)
_POLICY = r"content_filter|content_policy|(bio|cyber)_policy|ResponsibleAIPolicy"
_IMAGES = r"image|\bvision|multi-?modal|\bpdf|file input"
_OUT_OF_CREDIT = r"insufficient_quota|credit balance|insufficient (balance|credits)"
# The first that matches is added to the error.
_HINTS = {
    _OUT_OF_CREDIT: "the account is out of credit",
    r"API.key.{0,20}(not valid|invalid|expired)|valid API key": "check LLM_API_KEY",
    r"v1/responses": "set LLM_API to responses",
    r"enable-auto-tool-choice": "start vLLM with --enable-auto-tool-choice",
    r"--jinja": "start llama.cpp with --jinja",
    r"support.{0,20} tool|tool.{0,30}not supported": "the model takes no tools",
    r"inference profile": "name the model by its inference profile",
    r"use case details": "fill in Anthropic's use case form in the Bedrock console",
    r"aws-marketplace": "subscribe to the model in AWS Marketplace",
    r"signature|reasoning_content": "the model's reasoning was refused or missed",
}
_STATUS_HINTS = {
    401: "check LLM_API_KEY",
    402: "the account is out of credit",
    403: "check that the key or role may use LLM_MODEL",
    404: "check LLM_MODEL and LLM_BASE_URL",
}
# Where validators and gateways quote the request or the answer.
_QUOTES = ("input", "failed_generation", "flagged_input")
_IDENTIFIER = r"[A-Za-z_]{1,64}|\d{3,4}"
_PATH = r"[A-Za-z_]{1,40}(?:\[\d{1,6}\]|\.\d{1,6}|\.[A-Za-z_]{1,40}){0,8}"
# Anthropic has no `param`, but opens its message with the field's path.
_LEADING_PATH = rf"(?=messages|system|tools|tool_choice|max_tokens|model|thinking)({_PATH}): "


class Failure(Exception):
    """`wait` is the pause before the next attempt; None leaves it to the backoff."""

    def __init__(
        self,
        what: str,
        kind: Kind = "other",
        *,
        status: int | None = None,
        wait: float | None = None,
        words: str = "",
    ) -> None:
        super().__init__(what)
        self.kind = kind
        self.status = status
        self.wait = wait
        self._words = words

    @property
    def may_be_images(self) -> bool:
        """Servers have too many ways to refuse one. Any other cause shows again without them."""
        if self.status in (400, 415, 422):
            return self.kind == "other"
        # llama.cpp says it with a 500, and OpenRouter with a 404.
        return self.status == 413 or (self.status in (None, 404, 500) and self.says(_IMAGES))

    def says(self, pattern: str) -> bool:
        return _matches(pattern, self._words)


def http_failure(response: httpx.Response, body: bytes) -> Failure:
    try:
        error = json.loads(body)
    except ValueError, RecursionError:
        error = body.decode(errors="replace")
    aws_type = response.headers.get("x-amzn-errortype", "").partition(":")[0]
    wait = _retry_after(response.headers)
    return _failure([{"type": aws_type}, error], response.status_code, wait)


def stream_failure(error: object) -> Failure:
    """The failure for an error that came inside an HTTP 200."""
    return _failure(error, None, None)


def _failure(error: object, status: int | None, wait: float | None) -> Failure:
    fields = list(_fields(error))
    words = "\n".join(value for _, value in fields)
    named = dict.fromkeys(_label(*one) for one in fields)
    labels = " ".join([label for label in named if label not in ("", str(status))][:6])
    what = f"{f'HTTP {status}' if status else 'error in the stream'} {labels}".strip()
    hints = (hint for pattern, hint in _HINTS.items() if _matches(pattern, words))
    if hint := next(hints, _STATUS_HINTS.get(status or 0)):
        what += f" ({hint})"
    if wait is not None:
        what += f" (retry after {wait:g} s)"
    return Failure(what, _kind(status, labels, words), status=status, wait=wait, words=words)


def _kind(status: int | None, labels: str, words: str) -> Kind:
    if status == 401 or _matches(_OUT_OF_CREDIT, words):
        return "other"
    if status in (408, 429):
        return "down"
    if _matches(_POLICY, labels):
        return "policy"
    if status == 413 or _matches(_CONTEXT_FULL, words):
        return "context"
    if status == 424 or _matches("tool_use_failed|output_parse_failed", labels):
        return "fumble"
    if status is None:
        return "down" if _matches(_PASSING, labels) else "other"
    return "down" if status >= 500 and status != 501 else "other"


def _fields(error: object, name: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each value and its name. Every provider nests them differently, Gemini inside a list."""
    if depth > 8 or name in _QUOTES or error is None:
        return
    if isinstance(error, dict):
        for inner_name, inner in error.items():
            yield from _fields(inner, inner_name, depth + 1)
    elif isinstance(error, list) and name == "loc":
        yield "param", ".".join(map(str, error))
    elif isinstance(error, list):
        for inner in error:
            yield from _fields(inner, name, depth + 1)
    else:
        yield name, str(error)


def _label(name: str, value: str) -> str:
    """Anything but an identifier might be a key or a prompt."""
    if name in ("type", "code", "status", "reason") and value != "error":
        return value if re.fullmatch(_IDENTIFIER, value) else ""
    if name in ("param", "field") and re.fullmatch(_PATH, value):
        return f"param={value}"
    if name == "message" and (path := re.match(_LEADING_PATH, value)):
        return f"param={path[1]}"
    return ""


def _retry_after(headers: httpx.Headers) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if headers.get(name, "").replace(".", "", 1).isdecimal():
            return float(headers[name]) / per_second
    return None


def _matches(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE | re.MULTILINE) is not None
