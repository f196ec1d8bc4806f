"""What an API's module gives the client, and the parts that those modules share."""

import json
import math
import secrets
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import httpx
from httpx_sse import EventSource

from driplet.llm.answer import Answer, Json
from driplet.llm.plan import RequestPlan

# A multiple of 3, so that only the last piece has padding.
_PIECE_BYTES = 3 * 2**16


class WireFormat(Protocol):
    """One API's requests and frames. It does no network I/O of its own."""

    name: str

    async def encode(self, plan: RequestPlan) -> httpx.Request: ...

    def frames(self, body: AsyncIterator[bytes]) -> AsyncGenerator[Json]: ...

    def read(self, frame: Json, answer: Answer) -> str | None:
        """Update `answer` and return any new text. None means that the model made no progress."""

    def source(self, plan: RequestPlan) -> str:
        """Whose reasoning a provider state holds."""
        return f"{self.name} {plan.model}"


async def sse_frames(body: AsyncIterator[bytes]) -> AsyncGenerator[Json]:
    # SSE is UTF-8 whatever the server's own header says.
    headers = {"content-type": "text/event-stream; charset=utf-8-sig"}
    async for event in EventSource(httpx.Response(200, headers=headers, content=body)).aiter_sse():
        if event.data.startswith("[DONE]"):
            yield {"done": True}
        elif event.data and event.event != "ping":
            frame = event.json()
            yield {"error": frame} | frame if event.event == "error" else frame


@dataclass(frozen=True, repr=False)
class Base64:
    """A string in a body. It is encoded as it is sent, so that no whole copy of a file is made."""

    data: bytes
    prefix: str = ""


def post(base_url: str, path: str, headers: Mapping[str, str], body: Json) -> httpx.Request:
    url, gap, files = httpx.URL(base_url), secrets.token_hex(16), list[bytes]()

    def leave_gap(value: Base64) -> str:
        files.append(value.data)
        return value.prefix + gap

    # A lone surrogate in someone's message would have the whole request refused.
    text = json.dumps(body, ensure_ascii=False, default=leave_gap).encode(errors="replace")
    size = len(text) + sum(4 * math.ceil(len(data) / 3) - len(gap) for data in files)
    headers = {"content-length": str(size), **headers}
    return httpx.Request(
        "POST",
        url.copy_with(path=url.path.rstrip("/") + path),
        headers={"content-type": "application/json", "user-agent": "driplet", **headers},
        content=_filled_in(text.split(gap.encode()), files) if files else text,
    )


async def _filled_in(texts: list[bytes], files: list[bytes]) -> AsyncIterator[bytes]:
    for text, data in zip(texts, [*files, b""], strict=True):
        yield text
        for start in range(0, len(data), _PIECE_BYTES):
            yield b64encode(data[start : start + _PIECE_BYTES])


def merge(body: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """Merge object by object, so that adding a nested option never removes the output cap."""
    merged = dict(body)
    for name, value in extra.items():
        nested = isinstance(value, Mapping) and isinstance(body.get(name), Mapping)
        merged[name] = merge(body[name], value) if nested else value
    return {name: value for name, value in merged.items() if value is not None}
