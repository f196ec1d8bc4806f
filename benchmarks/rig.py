"""Driplet on the real clock. moto and each function instance have a process of their own.

This process holds the simulators and the model, so their log is not held up by either.
"""

import asyncio
import secrets
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from benchmarks.children import HERE, CannotRun, Child, listen
from benchmarks.replies import Reply, Script, steady_reply
from benchmarks.scenarios import LATENCY
from driplet.local.demo_model import DemoModel
from driplet.local.lambdas import http_api_event
from driplet.local.simulators import SIMULATORS, Chat, Webhook, combined_app, combined_settings

LONGEST_REPLY = 180.0


@dataclass(frozen=True)
class Invocation:
    result: Any
    started: float
    ended: float
    cpu: float
    megabytes: float
    # When each began and ended.
    aws_calls: Sequence[tuple[float, float]]
    # Since the instance started.
    lifetime_cpu: float = 0.0

    def waited_for_aws(self, start: float, end: float) -> float:
        """The time in this window with a call in flight. One that outlasts it held nothing up."""
        waited = 0.0
        for began, ended in sorted(self.aws_calls):
            if start < ended <= end:
                waited, start = waited + ended - max(began, start), ended
        return waited


@dataclass(frozen=True)
class Answer:
    webhook: Invocation
    # The invocation that finished the turn.
    worker: Invocation
    conversation: str


@dataclass
class Function:
    """Starts an instance when none is idle, as Lambda does."""

    rig: Rig
    module: str
    environ: Mapping[str, str]
    folder: Path = HERE.parent / "functions"
    python: Sequence[str] = (sys.executable,)
    idle: list[Child] = field(default_factory=list)

    async def __call__(self, event: Any) -> Invocation:
        command = [*self.python, HERE / "instance.py", self.module]
        child = self.idle.pop() if self.idle else self.rig.start(command, self.environ, self.folder)
        invocation = Invocation(**await child.ask(event=event))
        self.idle.append(child)
        return invocation

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()


class Rig:
    def __init__(self, url: str, exit: ExitStack) -> None:
        self.url = url
        self.sims = {name: simulator(latency=LATENCY) for name, simulator in SIMULATORS.items()}
        self.script = Script(time.time)
        self.settings = combined_settings(self.sims, f"{url}/platforms") | {
            "LLM_PROVIDER": "openai",
            "LLM_MODEL": "demo",
            "LLM_API_KEY": "simulated",
            "LLM_BASE_URL": f"{url}/model/v1",
            "WEB_TOKEN_SECRET": secrets.token_urlsafe(32),
        }
        self.environ = {"DRIPLET_APP": str(HERE / "bot.py"), "MAX_TURNS_PER_USER": "10000"}
        self.webhook = Function(self, "webhook", self.environ)
        self.worker = Function(self, "worker", self.environ)
        self.app = Starlette(
            routes=[
                Route("/task", self._task, methods=["POST"]),
                Mount("/platforms", combined_app(self.sims)),
                Mount("/model", DemoModel(self.script).app),
            ]
        )
        self._exit = exit
        self._asked: dict[Chat, tuple[Function, asyncio.Future[tuple[Invocation, str]]]] = {}

    def start(
        self, command: Sequence[object], environ: Mapping[str, str] = {}, cwd: Path = HERE.parent
    ) -> Child:
        child = Child(command, environ, cwd)
        self._exit.callback(child.close)
        return child

    def serve(self, app: ASGIApp) -> str:
        path = f"/{secrets.token_hex(4)}"
        self.app.mount(path, app)
        return self.url + path

    async def deliver(
        self, chat: Chat, hook: Webhook, webhook: Function | None = None
    ) -> Invocation:
        event = http_api_event("POST", hook.path, hook.headers, hook.body)
        invocation = await (webhook or self.webhook)(event)
        status, body = invocation.result["statusCode"], invocation.result["body"]
        if status != 200:
            raise CannotRun(f"The webhook answered {status}: {body}")
        chat.acknowledge(hook, status, body)
        return invocation

    async def ask(
        self,
        chat: Chat,
        question: str | Reply,
        worker: Function | None = None,
        webhook: Function | None = None,
        send: Callable[[str], Webhook] | None = None,
    ) -> Answer:
        """Returns when the turn has ended. `send` takes the place of `chat.say`."""
        text = question if isinstance(question, str) else self.script.question_for(question)
        ended = asyncio.get_running_loop().create_future()
        self._asked[chat] = (worker or self.worker, ended)
        try:
            async with asyncio.timeout(LONGEST_REPLY):
                hook = (send or chat.say)(text)
                return Answer(await self.deliver(chat, hook, webhook), *await ended)
        except TimeoutError:
            raise CannotRun(f"{chat} had no answer after {LONGEST_REPLY:g} s.") from None
        finally:
            del self._asked[chat]

    async def warm(self, instances: int = 1, worker: Function | None = None) -> None:
        """Leaves up to this many instances that have each streamed a reply."""
        reply = steady_reply("warm", 400, 400 / instances)
        chats = [self.sims["telegram"].open_chat() for _ in range(instances)]
        await asyncio.gather(*(self.ask(chat, reply, worker) for chat in chats))

    async def _task(self, request: Request) -> Response:
        event = await request.json()
        conversation = event["conversation"]
        worker, ended = next(v for chat, v in self._asked.items() if _is_of(chat, conversation))
        try:
            invocation = await worker(event)
        except CannotRun as error:
            ended.set_exception(error)
            return JSONResponse({"wait": 0})
        if not invocation.result["wait"]:
            ended.set_result((invocation, conversation))
        return JSONResponse(invocation.result)


def _is_of(chat: Chat, conversation: str) -> bool:
    names = [chat.id, chat.topic] if chat.topic else [chat.id]
    return all(str(name) in conversation for name in names)


@asynccontextmanager
async def open_rig() -> AsyncIterator[Rig]:
    listener, url = listen()
    with listener, ExitStack() as exit:
        rig = Rig(url, exit)
        config = uvicorn.Config(
            rig.app, log_level="critical", timeout_keep_alive=60, timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            aws = rig.start([sys.executable, "-m", "benchmarks.aws_server", f"{url}/task"])
            rig.environ |= (await aws.ask(parameters=rig.settings))["environ"]
            await rig.warm()
            yield rig
        finally:
            exit.close()
            server.should_exit = True
            await serving
