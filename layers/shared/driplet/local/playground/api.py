"""The playground's routes. A room is one visitor's set of chats, under a name of their choosing."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import jwt
from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from driplet.chat.attachment import PHOTO_TYPES
from driplet.local.clock import CannotSkip, seconds_in
from driplet.local.playground.bot_check import BotCheck
from driplet.local.playground.drawing import Json
from driplet.local.playground.failures import Failures
from driplet.local.playground.pane import NotDone, Pane
from driplet.local.playground.room import Room
from driplet.local.playground.strikes import FaultName
from driplet.local.simulators import Chat, Webhook
from driplet.local.simulators.records import Attachment
from driplet.local.stack import Stack
from driplet.local.views import VIEWS
from driplet.runtime.bodies import read_body, refusal
from driplet.runtime.services import Services
from driplet.runtime.web.access import conversation_of

WEB_USER = "playground"
_STATIC = Path(__file__).with_name("static")
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "cache-control": "no-store",
}
_TOKEN_SECONDS = 3600
# More than a bot reads, so that its notice can be tried too.
_MAX_UPLOAD_BYTES = 50 * 2**20
_ROOM = "/playground/rooms/{room}"

Text = Annotated[str, Body(embed=True)]


class Playground:
    def __init__(self, bot_file: Path, bot_name: str) -> None:
        self.bot = BotCheck(bot_file, bot_name)
        self._rooms: dict[str, Room] = {}
        self._failures = Failures()
        # A reader that follows a reply would take a jump of the clock for its death.
        self._web_requests = 0
        # Tells a page that it is talking to a new server.
        self._run = secrets.token_hex(4)

    def before(self, stack: Stack, inner: ASGIApp) -> ASGIApp:
        """The stack's app, with the playground's routes added."""
        self._stack = stack
        for sim in stack.sims.values():
            sim.on_report = self._deliver_report
        own = FastAPI(openapi_url=None)
        own.mount("/playground/static", StaticFiles(directory=_STATIC))
        own.add_exception_handler(NotDone, _refuse)
        own.add_exception_handler(CannotSkip, _refuse)
        own.add_exception_handler(RequestValidationError, _refuse)
        self._add_page_routes(own)
        self._add_room_routes(own)
        self._add_pane_routes(own)

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            path = scope.get("path", "")
            is_own = path == "/" or path.startswith("/playground/")
            is_chat = path.startswith("/chat")
            self._web_requests += is_chat
            try:
                await (own if is_own else inner)(scope, receive, send)
            finally:
                self._web_requests -= is_chat

        return app

    @contextmanager
    def reading_logs(self) -> Iterator[None]:
        logger = logging.getLogger("driplet")
        logger.addHandler(self._failures)
        try:
            yield
        finally:
            logger.removeHandler(self._failures)

    def _add_page_routes(self, app: FastAPI) -> None:
        stack = self._stack

        @app.get("/")
        async def page() -> Response:
            return FileResponse(_STATIC / "index.html", headers=_PAGE_HEADERS)

        @app.get("/playground/setup")
        async def setup() -> Json:
            model = None if stack.uses_demo_model else stack.settings["LLM_MODEL"]
            views = {
                name: asdict(view) | {"available": name == "web" or view.platform in stack.sims}
                for name, view in VIEWS.items()
            }
            return {"bot": self.bot.name, "model": model, "views": views}

        @app.post("/playground/token")
        async def token() -> Json:
            claims = {"sub": WEB_USER, "exp": int(time.time()) + _TOKEN_SECONDS}
            key = jwt.Key.load(stack.settings["WEB_TOKEN_SECRET"], "HS256")
            return {"token": jwt.encode(claims, key)}

        @app.post("/playground/time", status_code=204)
        async def pass_time(span: Text) -> None:
            def is_in_use() -> bool:
                is_sending = any(pane.delivering.locked() for pane in self._panes())
                return is_sending or self._web_requests > 0

            await stack.pass_time(seconds_in(span), is_in_use)

    def _add_room_routes(self, app: FastAPI) -> None:
        @app.get(_ROOM)
        async def state(room: str, seen: str = "") -> Response:
            """Polled, because a browser has only six connections for all its tabs' streams.

            A pane is left out if `seen` has its version.
            """
            own, panes = self._room(room), {}
            bot = await self.bot.recent()
            for name, pane in own.panes.items():
                if (version := f"{hash((self._run, name, pane.version())):x}") not in seen:
                    panes[name] = pane.view() | {"version": version}
            state = {
                "run": self._run,
                "bot": bot,
                "ahead": self._stack.clock.ahead,
                "panes": panes,
                "web": own.web(),
                "faults": own.faults(),
                "failures": own.failures(),
            }
            headers = {"cache-control": "no-store"}
            return Response(json.dumps(state), headers=headers, media_type="application/json")

        @app.post(_ROOM + "/stop", status_code=204)
        async def stop_all(room: str) -> None:
            await asyncio.gather(*(pane.stop_all() for pane in self._room(room).panes.values()))

        @app.post(_ROOM + "/faults/{fault}", status_code=204)
        async def strike(
            room: str, fault: FaultName, views: Annotated[list[str], Body(embed=True)]
        ) -> None:
            own = self._room(room)
            await own.send_sample_if_idle(views)
            await own.aim(fault, views)
            if fault == "crash":  # Workers belong to no room.
                for other in [each for each in self._rooms.values() if each is not own]:
                    await other.aim(fault)

    def _add_pane_routes(self, app: FastAPI) -> None:
        def acting(room: str, view: str) -> Pane:
            self._room(room).forget_faults()
            return self._room(room).pane(view)

        @app.post(_ROOM + "/{view}/say", status_code=204)
        async def say(room: str, view: str, text: Text) -> None:
            await acting(room, view).say(_not_blank(text))

        @app.post(_ROOM + "/{view}/staff", status_code=204)
        async def staff(room: str, view: str, text: Text) -> None:
            await acting(room, view).answer_as_staff(_not_blank(text))

        @app.post(_ROOM + "/{view}/tap", status_code=204)
        async def tap(
            room: str, view: str, message: Text, number: Annotated[int, Body(ge=0)]
        ) -> None:
            await acting(room, view).tap(message, number)

        @app.post(_ROOM + "/{view}/attach", status_code=204)
        async def attach(room: str, view: str, name: str, request: Request, text: str = "") -> None:
            if (data := await read_body(request, _MAX_UPLOAD_BYTES)) is None:
                raise NotDone(f"the file is over {_MAX_UPLOAD_BYTES // 2**20} MiB")
            await acting(room, view).attach(data, name, text)

        @app.post(_ROOM + "/{view}/stop", status_code=204)
        async def stop(room: str, view: str) -> None:
            await self._room(room).pane(view).press_stop()

        @app.get(_ROOM + "/{view}/file")
        async def file(
            room: str, view: str, message: str, number: Annotated[int, Query(ge=0)]
        ) -> Response:
            found = self._room(room).pane(view).file(message, number)
            return _download(found) if found else refusal(404, "that file is gone")

    @cached_property
    def _services(self) -> Services:
        return Services()

    def _room(self, name: str) -> Room:
        if name not in self._rooms:
            web = conversation_of(WEB_USER, name)
            self._rooms[name] = Room(self._stack, self._services, self._failures, web)
        return self._rooms[name]

    def _panes(self) -> list[Pane]:
        return [pane for room in self._rooms.values() for pane in room.panes.values()]

    async def _deliver_report(self, chat: Chat, webhook: Webhook) -> None:
        for pane in self._panes():
            if pane.chat is chat:
                await pane.report(webhook)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refusal(400, "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors()))
    return refusal(409, str(error))


def _not_blank(text: str) -> str:
    if not text.strip():
        raise NotDone("the message is blank")
    return text


def _download(file: Attachment) -> Response:
    """Never as a page, whose scripts would have the playground's origin."""
    is_shown = file.media_type in PHOTO_TYPES or file.media_type == "audio/ogg"
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
        "x-content-type-options": "nosniff",
    }
    media_type = file.media_type if is_shown else "application/octet-stream"
    return Response(file.data, headers=headers, media_type=media_type)
