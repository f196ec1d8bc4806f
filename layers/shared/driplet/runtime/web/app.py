"""The chat function's routes."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from driplet.bot.router import Bot
from driplet.channels.inbound import with_command
from driplet.chat.incoming import Message
from driplet.delivery.budget import StoreUnavailable
from driplet.runtime.admission import is_allowed
from driplet.runtime.bodies import refusal
from driplet.runtime.bot_file import start_bot
from driplet.runtime.services import Services, start_services
from driplet.runtime.web import guests
from driplet.runtime.web.access import (
    ListedOrigins,
    User,
    conversation_of,
    signed_in_user,
    token_secret,
)
from driplet.runtime.web.event_stream import event_stream
from driplet.runtime.web.history import History
from driplet.runtime.web.reply import WebReply, follow
from driplet.runtime.web.requests import (
    NAME,
    conversation_name,
    locale_of,
    read_cursors,
    read_posted,
    wants_drawing,
)
from driplet.runtime.web.script import widget_script
from driplet.runtime.web.slots import HeldSlots, NoSlot, start_taking_slot
from driplet.store.frames import FrameLog
from driplet.store.inbox import InboxFull, Stop, event_key

_DRAIN_SECONDS = 10.0
_PRIVATE = {"cache-control": "no-store"}
# A file may be a page or an SVG, which no browser must open as one.
_INERT = {
    "content-disposition": "attachment",
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
}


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
    app.add_middleware(HeldSlots)
    app.add_middleware(ListedOrigins, services)

    def keep_running(task: asyncio.Task[None]) -> None:
        running.add(task)
        task.add_done_callback(running.discard)

    async def user_of(request: Request) -> User:
        await services.refresh_settings()
        return signed_in_user(services.settings, request.headers.get("authorization", ""))

    async def find(request: Request, reply_id: str) -> tuple[str, str, str]:
        """The reply's conversation and key, and its entry if nobody is answering it."""
        user = await user_of(request)
        if parts := re.fullmatch(rf"({NAME})\.([0-9a-f]{{32}})", reply_id):
            conversation = conversation_of(user.id, parts[1])
            if latest := await FrameLog(services.table, conversation, parts[2]).latest():
                return conversation, parts[2], latest.left_entry
        raise HTTPException(404, "you have no reply with this id; replies are kept for a day")

    async def admit(request: Request, user: User, message: Message) -> None:
        if not is_allowed(services.settings, message):
            raise HTTPException(403, "this chat is not open to you")
        log = FrameLog(services.table, message.conversation, event_key(message))
        if user.is_guest and not await log.latest():  # A repeat was counted the first time.
            texts = current_bot().translations.choose(message.locale)
            await guests.count_message(services, request, texts)

    @app.post("/chat")
    async def chat(request: Request) -> Response:
        user, posted = await user_of(request), await read_posted(request)
        conversation = conversation_of(user.id, posted.name)
        message = Message(
            "web", posted.id, conversation, conversation, user.id, posted.text, user.name,
            locale=locale_of(request),
            button=posted.button,
            mergeable=False,  # Each message gets an answer of its own.
        )  # fmt: skip
        try:
            await admit(request, user, message)
        except HTTPException as refused:
            if refused.status_code != 429 or with_command(message).command != "stop":
                raise
            frames = await guests.stop_past_cap(services, message)
            return event_stream(request, f"{posted.name}.{event_key(message)}", frames)
        reply = WebReply(services, current_bot(), with_command(message), waits=posted.waits)
        keep_running(await reply.start(await start_taking_slot(services, request)))
        return event_stream(request, f"{posted.name}.{reply.key}", reply.frames())

    @app.get("/chat/history")
    async def history(request: Request) -> Response:
        user = await user_of(request)
        name = conversation_name(request.query_params.get("conversation") or None)
        history = History(services, conversation_of(user.id, name), name, wants_drawing(request))
        return JSONResponse(await history.page(*read_cursors(request)), headers=_PRIVATE)

    @app.post("/chat/guest")
    async def guest() -> Response:
        await services.refresh_settings()
        secret = token_secret(services.settings)
        if not guests.takes_guests(services.settings):
            raise HTTPException(403, "this chat takes no guests; WEB_GUEST_TURNS_PER_DAY is 0")
        return JSONResponse({"token": guests.new_token(secret)}, headers=_PRIVATE)

    @app.get("/chat/{reply_id}/events")
    async def events(request: Request, reply_id: str) -> Response:
        conversation, key, left_entry = await find(request, reply_id)
        if not await (await start_taking_slot(services, request)).is_granted():
            raise NoSlot
        for waiting in await services.inbox.load(conversation, [left_entry] if left_entry else []):
            if isinstance(waiting.event, Message):
                reply = WebReply(services, current_bot(), waiting.event)
                keep_running(await reply.resume(left_entry))
                return event_stream(request, reply_id, reply.frames())
        apology = current_bot().translations.choose(locale_of(request)).error
        log = FrameLog(services.table, conversation, key)
        return event_stream(request, reply_id, follow(services, apology, log))

    @app.post("/chat/{reply_id}/stop")
    async def stop(request: Request, reply_id: str) -> Response:
        conversation, key, _ = await find(request, reply_id)
        await services.inbox.add_stop(conversation, Stop(sender=None, key=key))
        return JSONResponse({"ok": True})

    @app.get("/chat/files/{name}/{key}")
    async def file(request: Request, name: str, key: str) -> Response:
        conversation = conversation_of((await user_of(request)).id, conversation_name(name))
        is_key = re.fullmatch("[0-9a-f]{32}", key)
        if not (data := is_key and await services.files.get(conversation, key)):
            raise HTTPException(404, "you have no such file; files are kept for three days")
        return Response(data, media_type="application/octet-stream", headers=_PRIVATE | _INERT)

    @app.get("/widget.js")
    async def widget() -> Response:
        headers = {"cache-control": "public, max-age=3600"}
        return Response(widget_script(), media_type="text/javascript", headers=headers)

    @app.get("/health")
    async def health() -> Response:
        return JSONResponse({"ok": True})

    @app.exception_handler(HTTPException)
    @app.exception_handler(InboxFull)
    @app.exception_handler(NoSlot)
    @app.exception_handler(StoreUnavailable)
    async def refuse(request: Request, error: Exception) -> Response:
        if not isinstance(error, HTTPException):
            full = isinstance(error, InboxFull)
            return refusal(429, str(error)) if full else refusal(503, "busy; please try again")
        response = refusal(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    return app
