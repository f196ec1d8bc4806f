"""One checkout's functions in real processes, among today's simulators and moto."""

import asyncio
import json
import secrets
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import jwt
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount, Route

from benchmarks.chaos.aws import FaultyAws
from benchmarks.chaos.evidence import Owner, failure_items
from benchmarks.chaos.faults import AwsFaults, Plan
from benchmarks.chaos.model import TraceableModel
from benchmarks.chaos.output import Output
from benchmarks.chaos.processes import Function, Instance, use_layer
from benchmarks.chaos.users import SEND_KEY
from benchmarks.children import listen
from driplet.local.aws import LocalAws
from driplet.local.demo_model import DemoModel
from driplet.local.lambdas import http_api_event
from driplet.local.project import read_template
from driplet.local.simulators import SIMULATORS, Chat, Webhook, combined_app, combined_settings

_LATENCY = 0.04
_WARM_WEBHOOKS = 4


class Deployment:
    def __init__(self, layer: Path, plan: Plan, log: Path, disabled: str = "") -> None:
        """`layer` is a checkout's layers/shared. Its functions and template are used too."""
        self.clock = time.time
        self.sims = {name: simulator(latency=_LATENCY) for name, simulator in SIMULATORS.items()}
        self.model = TraceableModel(plan.seed, self.clock)
        self.aws_faults = AwsFaults(plan)
        self.conversations: set[str] = set()
        self._project, self._log = layer.parents[1], log
        self._listener, url = listen()
        self._aws = LocalAws(self._project, self._run_task)
        self._step_functions = self._aws.client("stepfunctions")
        self._web_secret = secrets.token_urlsafe(32)
        environ = {
            **self._aws.environ,
            **combined_settings(self.sims, f"{url}/platforms"),
            "AWS_ENDPOINT_URL": f"{url}/aws",
            "AWS_ENDPOINT_URL_LAMBDA": self._aws.url,
            "SEND_API_KEY": SEND_KEY,
            "DRIPLET_APP": str(Path(__file__).with_name("bot.py")),
            "LLM_PROVIDER": "openai",
            "LLM_MODEL": "traceable",
            "LLM_BASE_URL": f"{url}/model/v1",
            "WEB_TOKEN_SECRET": self._web_secret,
        }
        use_layer(layer)
        self._webhook, self._worker, self._web = self._functions = [
            Function(self._project / f"functions/{name}.py", environ, log, disabled)
            for name in ("webhook", "worker", "chat")
        ]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        aws = Route(
            "/aws{rest:path}", FaultyAws(self.aws_faults).answer, methods=["GET", "POST", "PUT"]
        )
        app = Starlette(
            routes=[
                aws,
                Mount("/model", DemoModel(self.model).app),
                Mount("/platforms", combined_app(self.sims)),
            ]
        )
        options: Any = {"timeout_keep_alive": 600, "timeout_graceful_shutdown": 1}
        server = uvicorn.Server(
            uvicorn.Config(app, log_level="critical", lifespan="off", **options)
        )
        serving = asyncio.create_task(server.serve([self._listener]))
        try:
            # A cold start on a busy machine would miss Discord's deadline.
            health = http_api_event("GET", "/health", {}, b"")
            await asyncio.gather(*(self._webhook.invoke(health) for _ in range(_WARM_WEBHOOKS)))
            yield
        finally:
            self._aws.stop()
            for function in self._functions:
                function.close()
            server.should_exit = True
            await serving

    async def deliver(self, chat: Chat, webhook: Webhook) -> int:
        event = http_api_event("POST", webhook.path, webhook.headers, webhook.body)
        answer = await self._webhook.invoke(event)
        chat.acknowledge(webhook, answer["statusCode"], answer["body"])
        return answer["statusCode"]

    async def post_send(self, body: dict[str, Any]) -> int:
        headers = {"authorization": f"Bearer {SEND_KEY}"}
        event = http_api_event("POST", "/send", headers, json.dumps(body).encode())
        return (await self._webhook.invoke(event))["statusCode"]

    async def call_web(self, user: str, path: str, body: Any = None) -> AsyncIterator[Any]:
        # An instance is harmed only once the page has a reply's id to join again by.
        async for part in self._web.stream(
            self._web_request(user, path, body), user, spared_parts=2
        ):
            if isinstance(part, int):
                yield part
            elif part.startswith(b"data: "):
                yield json.loads(part.removeprefix(b"data: "))

    async def fetch_web(self, user: str, path: str) -> tuple[int, bytes]:
        status, *body = [part async for part in self._web.stream(self._web_request(user, path), "")]
        return status, b"".join(body)

    def _web_request(self, user: str, path: str, body: Any = None) -> dict[str, Any]:
        key = jwt.Key.load(self._web_secret, "HS256")
        token = jwt.encode({"sub": user, "exp": int(time.time()) + 900}, key)
        path, _, query = path.partition("?")
        return {
            "type": "http",
            "method": "GET" if body is None else "POST",
            "path": path,
            "query_string": query.encode(),
            "headers": [(b"authorization", f"Bearer {token}".encode())],
            "body": json.dumps(body).encode(),
        }

    def kill(self, key_end: str) -> bool:
        return bool(self._harm(key_end, signal.SIGKILL))

    async def freeze(self, key_end: str, seconds: float) -> bool:
        if frozen := self._harm(key_end, signal.SIGSTOP):
            await asyncio.sleep(seconds)
        for instance in frozen:
            instance.send_signal(signal.SIGCONT)
        return bool(frozen)

    async def is_working(self) -> bool:
        running = {"stateMachineArn": self._aws.state_machine, "statusFilter": "RUNNING"}
        found = await asyncio.to_thread(self._step_functions.list_executions, **running)
        return bool(found["executions"])

    def owner(self) -> Owner:
        failures = failure_items(self._aws.client("dynamodb"), self._aws.name)
        with self._log.open() as lines:
            return Owner(Output(lines), failures, read_template(self._project))

    def _harm(self, key_end: str, number: signal.Signals) -> list[Instance]:
        return [*self._worker.harm(key_end, number), *self._web.harm(key_end, number)]

    def _run_task(self, event: Any) -> Any:
        """Called by moto's state machine, on a thread of its own."""
        conversation = event.get("conversation", "")
        self._loop.call_soon_threadsafe(self.conversations.add, conversation)
        invoking = self._worker.invoke(event, conversation)
        return asyncio.run_coroutine_threadsafe(invoking, self._loop).result()
