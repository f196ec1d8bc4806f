"""The one place where a channel touches the network.

Tokens travel in URLs and headers, and httpx repeats those in its logs and exceptions. Neither gets
out of `request`.
"""

import asyncio
import io
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from driplet.channels.inbound import Json, encodable
from driplet.channels.registry import Http
from driplet.chat.errors import RateLimited, Refused, SendError, Unavailable
from driplet.chat.file import File

# Giving up sooner would only turn a slow answer into an unknown outcome.
DEADLINE = 60.0
# For `Capabilities.answer_seconds`: a target's call may be more than one request.
ANSWER_SECONDS = DEADLINE + 10
# Shorter than the deadline, so that a host that cannot be reached is known to have got nothing.
_CONNECT_SECONDS = 4.0
# An upload gets time on top of the deadline, as if it went at this speed.
_UPLOAD_BYTES_PER_SECOND = 10**6
_DEFAULT_WAIT = 5.0
_MAX_ANSWER_BYTES = 16 * 2**20

# Only the task that is inside `request` is silenced, so the app's own requests are still logged.
_calling = ContextVar("calling", default=False)
for _name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.http2"):
    logging.getLogger(_name).addFilter(lambda _record: not _calling.get())


@dataclass(frozen=True, repr=False)
class Response:
    platform: str
    status: int
    headers: Mapping[str, str]
    # None if it was longer than allowed.
    content: bytes | None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def may_have_worked(self) -> bool:
        """A 503 turns a request away. Any other 5xx can come after its effect."""
        return self.status >= 500 and self.status != 503

    @cached_property
    def json(self) -> Json:
        return read_json(self.content or b"")

    def rate_limited(self, seconds: float = 0.0) -> RateLimited:
        """The wait that the body gave, else the one in the header, else a guess."""
        waits = (seconds, Json(self.headers.get("retry-after")).number, _DEFAULT_WAIT)
        return RateLimited(next(wait for wait in waits if wait > 0))

    def unexpected(self) -> SendError:
        """The error for a 5xx, or an answer that is not in the platform's own form."""
        if self.status == 429:
            return self.rate_limited()
        reason = f"{self.platform} gave an unexpected answer (HTTP {self.status})"
        return Unavailable(reason, maybe_sent=self.ok or self.may_have_worked)


@dataclass(frozen=True, repr=False)
class Upload:
    """A file in a multipart form, under the name `field`."""

    field: str
    name: str
    data: bytes
    media_type: str

    @classmethod
    def of(cls, field: str, file: File) -> Upload:
        return cls(field, file.name, file.data, file.media_type)


async def request(
    http: Http,
    platform: str,
    method: str,
    url: str,
    body: Mapping[str, Any] | None = None,
    *,
    headers: Mapping[str, str] | None = None,
    form: bool = False,
    upload: Upload | None = None,
    timeout: float = DEADLINE,
    max_bytes: int = _MAX_ANSWER_BYTES,
) -> Response:
    """Make one call, within `timeout` in all. Raises `Unavailable` if no answer comes.

    The body goes as JSON. With `form` or an `upload` it is a form, in which each field that is not
    a string is JSON.
    """
    import httpx

    parts: dict[str, Any] = {"headers": dict(headers or {})}
    if form or upload:
        parts["data"] = {name: _as_field(value) for name, value in (body or {}).items()}
    elif body is not None:
        parts["content"] = _as_field(body).encode()
        parts["headers"]["Content-Type"] = "application/json; charset=utf-8"
    # It shares the bytes, and hands them out in small pieces, so TLS never copies them whole.
    unsent = io.BytesIO(upload.data if upload else b"")
    if upload:
        parts["files"] = {upload.field: (upload.name, unsent, upload.media_type)}
        timeout += len(upload.data) / _UPLOAD_BYTES_PER_SECOND
    waits = httpx.Timeout(None, connect=_CONNECT_SECONDS, pool=_CONNECT_SECONDS)

    silenced = _calling.set(True)
    try:
        async with (
            asyncio.timeout(timeout),
            # A redirect could take the token to another host.
            http().stream(method, url, timeout=waits, follow_redirects=False, **parts) as response,
        ):
            content = io.BytesIO()  # It hands over its bytes with no copy.
            async for piece in response.aiter_bytes():
                content.write(piece)
                if content.tell() > max_bytes:
                    break
    except httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError:
        failure = Unavailable(f"{platform}'s token or API URL is malformed", maybe_sent=False)
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError) as error:
        reason = f"{platform} could not be reached ({type(error).__name__})"
        failure = Unavailable(reason, maybe_sent=False)
    except (httpx.HTTPError, OSError) as error:
        # A request that broke off in the middle of its file had no effect.
        reason = f"{platform} did not answer ({type(error).__name__})"
        failure = Unavailable(reason, maybe_sent=not unsent.read(1))
    else:
        kept = content.getvalue() if content.tell() <= max_bytes else None
        return Response(platform, response.status_code, response.headers, kept)
    finally:
        _calling.reset(silenced)
    # Raised out here because `from None` would still keep httpx's error as `__context__`.
    raise failure


def _as_field(value: object) -> str:
    return encodable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def bad_token(platform: str, setting: str) -> Unavailable:
    """Not `Refused`: the reply can still go out once the operator has mended the token."""
    return Unavailable(f"{platform} rejected the token: check {setting}", maybe_sent=False)


def read_json(text: str | bytes) -> Json:
    with suppress(ValueError, RecursionError):
        return Json(json.loads(text))
    return Json()


def base_url(settings: Mapping[str, str], setting: str, default: str) -> str:
    return (settings.get(setting) or default).rstrip("/")


def path(*segments: str) -> str:
    """Join ids into a URL path in which each stays one segment."""
    if any(segment in ("", ".", "..") for segment in segments):
        raise Refused("an id is empty or only dots")
    return "".join("/" + quote(segment, safe=":@") for segment in segments)


def utf16_length(text: str) -> int:
    return len(encodable(text).encode("utf-16-le")) // 2


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Merge fields at every depth. Later layers win, and a None leaves the field out."""
    fields: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, Mapping):
                earlier = fields.get(name)
                value = merged(earlier if isinstance(earlier, dict) else {}, value)
            fields[name] = value
    return {name: value for name, value in fields.items() if value is not None}
