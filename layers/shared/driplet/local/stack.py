"""The whole product in one process: the deployed handlers, with stand-ins for all else."""

import asyncio
import os
import runpy
import secrets
import socket
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from driplet.channels.registry import PLATFORMS, switched_on
from driplet.local.aws import LocalAws
from driplet.local.aws_insides import AwsInsides
from driplet.local.clock import CannotSkip, LocalClock
from driplet.local.demo_model import DemoModel
from driplet.local.lambdas import LocalFunction, http_api_event
from driplet.local.project import project_root
from driplet.local.simulators import SIMULATORS, Chat, Webhook, combined_app, combined_settings
from driplet.runtime.settings import SettingError, Settings

_DRAIN_SECONDS = 10.0
_GATEWAY_SECONDS = 30.0
# They refuse a signature, or close a window, by their own clocks.
_KEEP_TIME = ("slack", "whatsapp", "messenger", "instagram")
_MODEL_SETTINGS = ("LLM_PROVIDER", "LLM_MODEL", "LLM_API_KEY", "LLM_BASE_URL")


class Stack:
    """Use with `with`. While it runs, it owns the process's environment, as a function would.

    A channel with no credentials in `settings` gets its simulator, and no model means the demo.
    `front` may wrap the server's app, to add routes or guards.
    """

    def __init__(
        self,
        app: Path,
        settings: Mapping[str, str] = {},
        *,
        port: int = 0,
        aws_port: int = 0,
        latency: float = 0.0,
        model: DemoModel | None = None,
        front: Callable[[Stack, ASGIApp], ASGIApp] = lambda stack, app: app,
    ) -> None:
        self.project = project_root()
        self.model = model or DemoModel()
        self.webhook = LocalFunction(self.project / "functions/webhook.py", timeout=10)
        self.worker = LocalFunction(self.project / "functions/worker.py", timeout=900)
        self._given = Settings(settings)
        self.sims = {
            name: SIMULATORS[name](latency=latency, open_unknown_chats=True)
            for name in simulated_channels(self._given)
        }
        self.clock = LocalClock()
        # For the playground. All functions share one interpreter, so webhooks that are sent side by
        # side are each slower, and Discord's would miss its deadline.
        self.one_webhook_at_a_time = asyncio.Lock()
        self._app = app
        self._port, self._aws_port = port, aws_port
        self._front = front
        self._gateway_threads = ThreadPoolExecutor(32)
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as exit:
            listener = exit.enter_context(_listen(self._port))
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self.settings = self._complete_settings()
            exit.callback(_replace_environment, dict(os.environ))
            _replace_environment({k: v for k, v in os.environ.items() if not _is_wiring(k)})
            exit.callback(self.clock.reset)
            self.aws = LocalAws(self.project, self.worker, self._aws_port)
            exit.callback(self.aws.stop)
            self.insides = AwsInsides(self.aws.state_machine)
            os.environ.update({**self.settings, **self.aws.environ})
            self.webhook.warm()
            self.worker.warm()
            self._serve(listener, exit)
            exit.callback(self._stop_workers)
            http = httpx.Client(base_url=self.url, trust_env=False, timeout=_GATEWAY_SECONDS)
            self._http = exit.enter_context(http)
            self._exit = exit.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def deliver(self, chat: Chat, webhook: Webhook) -> httpx.Response:
        """Post a simulator's webhook, as its platform would. Not from the server's own loop."""
        response = self._http.post(webhook.path, headers=webhook.headers, content=webhook.body)
        chat.acknowledge(webhook, response.status_code, response.content)
        return response

    async def pass_time(self, seconds: float, is_busy: Callable[[], bool] = bool) -> None:
        """Each timer on the way fires at its own time. Call it on the server's loop."""
        if real := [name for name in switched_on(self._given) if name in _KEEP_TIME]:
            raise CannotSkip(f"{real[0]} is real, and its clock would be left behind")

        def is_working() -> bool:
            is_reporting = any(sim.busy for sim in self.sims.values())
            return is_busy() or is_reporting or bool(self._web_replies) or not self.webhook.drain(0)

        await self.clock.skip(seconds, self.insides, is_working)

    def _complete_settings(self) -> Settings:
        given = {name: value for name, value in self._given.items() if not _is_wiring(name)}
        provider = given.get("LLM_PROVIDER", "").lower()
        if provider == "bedrock":
            raise SettingError(
                "LLM_PROVIDER=bedrock needs AWS, which `driplet dev` never calls. Use "
                "LLM_PROVIDER=openai with Bedrock's OpenAI-compatible URL and a Bedrock API key."
            )
        self.uses_demo_model = provider == "demo" or not given.keys() & _MODEL_SETTINGS
        simulated = combined_settings(self.sims, f"{self.url}/platforms")
        return Settings(
            {"DRIPLET_APP": str(self._app.resolve())},
            demo_settings(self.url) if self.uses_demo_model else {},
            simulated,
            given,
            {"WEB_TOKEN_SECRET": secrets.token_urlsafe(32), "POWERTOOLS_METRICS_DISABLED": "true"},
        )

    def _serve(self, listener: socket.socket, exit: ExitStack) -> None:
        chat = runpy.run_path(str(self.project / "functions/chat.py"))["app"]
        self._web_replies = chat.state.running
        routes = [
            Route("/webhooks/{channel}", self._gateway, methods=["GET", "POST"]),
            Route("/health", self._gateway),
            Route("/send", self._gateway, methods=["POST"]),
            Mount("/platforms", combined_app(self.sims)),
            Mount("/model", self.model.app),
            Mount("/", chat),
        ]
        app = Starlette(routes=routes, lifespan=chat.router.lifespan_context)
        config = uvicorn.Config(
            self._front(self, app),
            log_level="warning",
            timeout_keep_alive=60,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        exit.callback(thread.join)
        exit.callback(setattr, server, "should_exit", True)

    async def _gateway(self, request: Request) -> Response:
        event = http_api_event(
            request.method,
            request.url.path,
            request.headers,
            await request.body(),
            request.url.query,
        )
        loop = asyncio.get_running_loop()
        answer = await loop.run_in_executor(self._gateway_threads, self.webhook, event)
        return Response(answer["body"], answer["statusCode"], answer["headers"])

    def _stop_workers(self) -> None:
        deadline = time.monotonic() + _DRAIN_SECONDS
        # Before the server stops, as it also serves their readers and the demo model.
        while self._web_replies and time.monotonic() < deadline:
            time.sleep(0.05)
        finished = self.worker.drain(deadline - time.monotonic())
        self.aws.detach_worker()
        if not finished:
            self.worker.kill_running()


def demo_settings(url: str) -> dict[str, str]:
    return dict(zip(_MODEL_SETTINGS, ("openai", "demo", "none", f"{url}/model/v1"), strict=True))


def simulated_channels(settings: Mapping[str, str]) -> list[str]:
    """Meta's channels share a secret, and a real one must never get a simulator's."""
    real = {setting for name in switched_on(settings) for setting in PLATFORMS[name].required}
    return [name for name in SIMULATORS if real.isdisjoint(PLATFORMS[name].required)]


def _listen(port: int) -> socket.socket:
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_wiring(name: str) -> bool:
    return name.startswith(("AWS_", "DRIPLET_"))


def _replace_environment(environ: Mapping[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environ)
