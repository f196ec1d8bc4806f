"""What an API's module gives the client, and the parts that those modules share."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any, Protocol

import httpx
from httpx_sse import EventSource

from driplet.llm.answer import Answer, Json
from driplet.llm.plan import RequestPlan


class WireFormat(Protocol):
    """One API's requests and frames. It does no network I/O of its own."""

    name: str

    async def encode(self, plan: RequestPlan) -> httpx.Request: ...

    def frames(self, body: AsyncIterator[bytes]) -> AsyncGenerator[Json, None]: ...

    def read(self, frame: Json, answer: Answer) -> str | None:
        """Update `answer` and return any new text. None means that the model made no progress."""

    def source(self, plan: RequestPlan) -> str:
        """Whose reasoning a provider state holds."""
        return f"{self.name} {plan.model}"


async def sse_frames(body: AsyncIterator[bytes]) -> AsyncGenerator[Json, None]:
    # SSE is UTF-8 whatever the server's own header says.
    headers = {"content-type": "text/event-stream; charset=utf-8-sig"}
    async for event in EventSource(httpx.Response(200, headers=headers, content=body)).aiter_sse():
        if event.data.startswith("[DONE]"):
            yield {"done": True}
        elif event.data and event.event != "ping":
            frame = event.json()
            yield {"error": frame} | frame if event.event == "error" else frame


def post(base_url: str, path: str, headers: Mapping[str, str], body: Json) -> httpx.Request:
    url = httpx.URL(base_url)
    return httpx.Request(
        "POST",
        url.copy_with(path=url.path.rstrip("/") + path),
        headers={"content-type": "application/json", "user-agent": "driplet", **headers},
        # A lone surrogate in someone's message would have the whole request refused.
        content=json.dumps(body, ensure_ascii=False).encode(errors="replace"),
    )


def merge(body: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """Merge object by object, so that adding a nested option never removes the output cap."""
    merged = dict(body)
    for name, value in extra.items():
        nested = isinstance(value, Mapping) and isinstance(body.get(name), Mapping)
        merged[name] = merge(body[name], value) if nested else value
    return {name: value for name, value in merged.items() if value is not None}
