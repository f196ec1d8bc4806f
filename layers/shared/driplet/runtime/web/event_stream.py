"""Frames as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from driplet.channels.web import Frame
from driplet.runtime.web.requests import wants_drawing
from driplet.runtime.web.views import View

_COMMENT_SECONDS = 5.0


def event_stream(request: Request, reply_id: str, frames: AsyncIterator[Frame]) -> Response:
    view = View(reply_id.partition(".")[0], draws=wants_drawing(request))

    async def lines() -> AsyncIterator[str]:
        yield _data({"type": "start", "id": reply_id})
        while True:
            following = asyncio.ensure_future(anext(frames, None))
            try:
                while not (await asyncio.wait([following], timeout=_COMMENT_SECONDS))[0]:
                    yield ": waiting\n\n"
            finally:
                following.cancel()
            if (frame := following.result()) is None:
                return
            yield _data(view.of(frame))

    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(lines(), headers=headers, media_type="text/event-stream")


def _data(frame: Frame) -> str:
    # ASCII only, because some readers break lines at U+2028.
    return f"data: {json.dumps(frame, separators=(',', ':'))}\n\n"
