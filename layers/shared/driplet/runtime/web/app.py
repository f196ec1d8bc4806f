"""The chat function's routes."""

import asyncio
import json
import re
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException

from driplet.bot.router import Bot
from driplet.channels.inbound import with_command
from driplet.channels.web import Frame
from driplet.chat.incoming import Message
from driplet.delivery.budget import StoreUnavailable
from driplet.runtime.bodies import read_body, refusal
from driplet.runtime.bot_file import start_bot
from driplet.runtime.services import Services, start_services
from driplet.runtime.web.access import ListedOrigins, conversation_of, signed_in_user
from driplet.runtime.web.reply import WebReply, follow
from driplet.store.frames import FrameLog
from driplet.store.inbox import InboxFull, Stop

MAX_TEXT_CHARS = 8_000
_MAX_BODY_BYTES = 16 * MAX_TEXT_CHARS
_COMMENT_SECONDS = 5.0
_DRAIN_SECONDS = 10.0
_NAME = r"[A-Za-z0-9_-]{1,64}"


def chat_app(bot_file: Path) -> FastAPI:
    services = start_services()
    return create_app(services, start_bot(services, bot_file))


def create_app(services: Services, current_bot: Callable[[], Bot]) -> FastAPI:
    running: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def drain(app: FastAPI) -> AsyncIterator[None]:
        yield
        if running:
            await asyncio.wait(running, timeout=_DRAIN_SECONDS)

    app = FastAPI(openapi_url=None, lifespan=drain)
    app.state.running = running
    app.add_middleware(ListedOrigins, services)

    async def user_of(request: Request) -> tuple[str, str]:
        await services.refresh_settings()
        return signed_in_user(services.settings, request.headers.get("authorization", ""))

    async def find(request: Request, reply_id: str) -> tuple[str, str, FrameLog]:
        user, _ = await user_of(request)
        if parts := re.fullmatch(rf"({_NAME})\.([0-9a-f]{{32}})", reply_id):
            conversation = conversation_of(user, parts[1])
            log = FrameLog(services.table, conversation, parts[2])
            if await log.last_written_at() is not None:
                return conversation, parts[2], log
        raise HTTPException(404, "you have no reply with this id; replies are kept for a day")

    @app.post("/chat")
    async def chat(request: Request) -> Response:
        user, user_name = await user_of(request)
        text, name = _read_message(await read_body(request, _MAX_BODY_BYTES))
        conversation = conversation_of(user, name)
        message = Message(
            "web", secrets.token_hex(16), conversation, conversation, user, text, user_name,
            locale=_locale(request),
            mergeable=False,  # Each request waits for an answer of its own.
        )  # fmt: skip
        reply = WebReply(services, current_bot(), with_command(message))
        task = await reply.start()
        running.add(task)
        task.add_done_callback(running.discard)
        return _event_stream(f"{name}.{reply.key}", reply.frames())

    @app.get("/chat/{reply_id}/events")
    async def events(request: Request, reply_id: str) -> Response:
        _, _, log = await find(request, reply_id)
        texts = current_bot().translations.choose(_locale(request))
        return _event_stream(reply_id, follow(services, texts.error, log))

    @app.post("/chat/{reply_id}/stop")
    async def stop(request: Request, reply_id: str) -> Response:
        conversation, key, _ = await find(request, reply_id)
        await services.inbox.add_stop(conversation, Stop(sender=None, key=key))
        return JSONResponse({"ok": True})

    @app.get("/widget.js")
    async def widget() -> Response:
        path = Path(__file__).with_name("widget.js")
        return FileResponse(path, headers={"cache-control": "public, max-age=3600"})

    @app.get("/health")
    async def health() -> Response:
        return JSONResponse({"ok": True})

    @app.exception_handler(HTTPException)
    @app.exception_handler(InboxFull)
    @app.exception_handler(StoreUnavailable)
    async def refuse(request: Request, error: Exception) -> Response:
        if not isinstance(error, HTTPException):
            full = isinstance(error, InboxFull)
            return refusal(429, str(error)) if full else refusal(503, "busy; please try again")
        response = refusal(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    return app


def _locale(request: Request) -> str:
    """The browser's first language."""
    match = re.match(r"[A-Za-z0-9-]{2,35}", request.headers.get("accept-language", ""))
    return match[0] if match else ""


def _read_message(body: bytes | None) -> tuple[str, str]:
    too_long = HTTPException(413, f"a message can have at most {MAX_TEXT_CHARS} characters")
    if body is None:
        raise too_long
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError):
        raise HTTPException(400, "the body is not JSON") from None
    text = fields.get("text") if isinstance(fields, dict) else None
    if not isinstance(text, str) or not text.strip():
        raise HTTPException(400, '"text" must be a string that is not blank')
    if len(text) > MAX_TEXT_CHARS:
        raise too_long
    name = fields.get("conversation")
    if name is not None and not (isinstance(name, str) and re.fullmatch(_NAME, name)):
        raise HTTPException(400, '"conversation" must be 1 to 64 letters, digits, _ or -')
    return text.encode(errors="replace").decode(), name or "main"


def _event_stream(reply_id: str, frames: AsyncIterator[Frame]) -> Response:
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
            yield _data(frame)

    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    return StreamingResponse(lines(), headers=headers, media_type="text/event-stream")


def _data(frame: Frame) -> str:
    # ASCII only, because some readers break lines at U+2028.
    return f"data: {json.dumps(frame, separators=(',', ':'))}\n\n"
