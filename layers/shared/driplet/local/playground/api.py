"""The playground's routes. A room is one visitor's set of chats, under a name of their choosing."""

import asyncio
import json
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import jwt
from fastapi import Body, FastAPI, Request, Response
from fastapi.responses import FileResponse, StreamingResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from driplet.local.playground.pane import Json, NotDelivered, Pane
from driplet.local.simulators import Outage, RateLimit
from driplet.local.stack import Stack
from driplet.local.views import VIEWS
from driplet.runtime import telemetry
from driplet.runtime.bodies import read_body, refusal
from driplet.runtime.bot_file import BotFile, BotNotLoaded
from driplet.runtime.services import Services

WEB_USER = "playground"
_STATIC = Path(__file__).with_name("static")
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; frame-ancestors 'none'",
    "cache-control": "no-store",
}
FAULTS = {"rate-limit": RateLimit(3), "outage": Outage(4)}
_FRAME_SECONDS = 0.04
_BOT_CHECK_SECONDS = 0.5
_TOKEN_SECONDS = 3600
# More than a bot reads, so that its notice can be tried too.
_MAX_UPLOAD_BYTES = 50 * 2**20


class Playground:
    def __init__(self, bot_file: Path, bot_name: str) -> None:
        self._bot_file = bot_file
        self._bot_name = bot_name
        self._rooms: defaultdict[str, dict[str, Pane]] = defaultdict(dict)
        self._loading = threading.Lock()
        self._closed = False

    def before(self, stack: Stack, inner: ASGIApp) -> ASGIApp:
        """The stack's app, with the playground's routes added."""
        self._stack = stack
        self._bot = BotFile(self._bot_file.resolve())
        own = self._routes()

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            path = scope.get("path", "")
            await (own if path == "/" or path.startswith("/playground/") else inner)(
                scope, receive, send
            )

        return app

    def close(self) -> None:
        """Ends the pages' event streams, which would hold up the server's exit."""
        self._closed = True

    def check_bot(self) -> tuple[object, str | None]:
        """The bot as its file is now, and what is wrong with that file."""
        with self._loading:
            bot, error = self._bot(), self._bot.error
        return bot, self._explain(error) if error else None

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, BotNotLoaded):
            return str(error)
        report = traceback.TracebackException.from_exception(error)
        del report.stack[:2]  # The loader's own frames.
        return telemetry.redact(
            f"{self._bot_name} did not load.\n{''.join(report.format())}".strip()
        )

    def _routes(self) -> FastAPI:
        app = FastAPI(openapi_url=None)
        app.mount("/playground/static", StaticFiles(directory=_STATIC))

        @app.get("/")
        async def page() -> Response:
            return FileResponse(_STATIC / "index.html", headers=_PAGE_HEADERS)

        @app.get("/playground/setup")
        async def setup() -> Json:
            stack = self._stack
            model = None if stack.uses_demo_model else stack.settings["LLM_MODEL"]
            views = {
                name: asdict(view) | {"available": name == "web" or view.platform in stack.sims}
                for name, view in VIEWS.items()
            }
            return {"bot": self._bot_name, "model": model, "views": views}

        @app.post("/playground/token")
        async def token() -> Json:
            claims = {"sub": WEB_USER, "exp": int(time.time()) + _TOKEN_SECONDS}
            key = jwt.Key.load(self._stack.settings["WEB_TOKEN_SECRET"], "HS256")
            return {"token": jwt.encode(claims, key)}

        @app.get("/playground/rooms/{room}/events")
        async def events(room: str) -> Response:
            lines = (f"data: {json.dumps(event)}\n\n" async for event in self._changes(room))
            return StreamingResponse(lines, media_type="text/event-stream")

        @app.post("/playground/rooms/{room}/{view}/say", status_code=204)
        async def say(room: str, view: str, text: Annotated[str, Body(embed=True)]) -> None:
            if not text.strip():
                raise NotDelivered("the message is blank")
            await self._pane(room, view).say(text)

        @app.post("/playground/rooms/{room}/{view}/attach", status_code=204)
        async def attach(room: str, view: str, name: str, request: Request, text: str = "") -> None:
            if (data := await read_body(request, _MAX_UPLOAD_BYTES)) is None:
                raise NotDelivered(f"the file is over {_MAX_UPLOAD_BYTES // 2**20} MiB")
            await self._pane(room, view).attach(data, name, text)

        @app.post("/playground/rooms/{room}/{view}/stop", status_code=204)
        async def stop(room: str, view: str) -> None:
            await self._pane(room, view).stop()

        @app.post("/playground/rooms/{room}/{fault}")
        async def strike(room: str, fault: Literal["rate-limit", "outage", "crash"]) -> Json:
            busy = [pane for pane in self._rooms[room].values() if pane.busy]
            struck = self._stack.worker.kill_running() if fault == "crash" else len(busy)
            for pane in busy:
                if fault != "crash":
                    self._stack.sims[pane.chat.sim.name].inject(FAULTS[fault], pane.chat)
                elif struck:
                    pane.mark("crash", "worker killed")
            return {"struck": struck}

        @app.exception_handler(NotDelivered)
        async def refuse(request: Request, error: Exception) -> Response:
            return refusal(409, str(error))

        return app

    @cached_property
    def _services(self) -> Services:
        return Services()

    def _pane(self, room: str, name: str) -> Pane:
        panes, view = self._rooms[room], VIEWS.get(name)
        if view is None or view.platform not in self._stack.sims:
            raise NotDelivered(f"{name} has no simulator running")
        if name not in panes:
            chat = self._stack.sims[view.platform].open_chat(view.group)
            panes[name] = Pane(self._stack, self._services, chat)
        return panes[name]

    async def _changes(self, room: str) -> AsyncIterator[Json]:
        """The state of the bot and of each pane, at once and whenever it changes."""
        sent: dict[str, object] = {}
        checked_at = 0.0
        while not self._closed:
            if time.time() - checked_at > _BOT_CHECK_SECONDS:
                bot, problem = await asyncio.to_thread(self.check_bot)
                checked_at = time.time()
                if sent.get("bot") is not bot:
                    sent["bot"] = bot
                    yield {"type": "bot", "problem": problem}
            for name, pane in list(self._rooms[room].items()):
                if sent.get(name) != (version := pane.version()):
                    sent[name] = version
                    yield {"type": "pane", "name": name, **pane.view()}
            await asyncio.sleep(_FRAME_SECONDS)
