"""The deployed product on a virtual clock: real runtime, moto's table, strict simulators.

Only the sockets and Step Functions' own engine are replaced; the definition is the real one.
"""

import asyncio
import json
import secrets
import time
from collections import Counter
from functools import cache
from types import SimpleNamespace

import boto3
import httpx
from botocore.config import Config
from botocore.exceptions import ClientError
from moto.core.botocore_stubber import BotocoreStubber
from starlette.applications import Starlette
from starlette.routing import Mount

from driplet import Bot
from driplet.local.aws import create_table, make_table_strict
from driplet.local.demo_model import DemoModel
from driplet.local.project import project_root, read_template
from driplet.local.simulators import SIMULATORS, combined_app, combined_settings, transport
from driplet.runtime.runner import Job, run_job
from driplet.runtime.services import Services
from driplet.runtime.webhook import create_app
from driplet.store.files import FileBucket
from driplet.store.inbox import key_of
from driplet.store.table import Table
from driplet.store.transcripts import Transcripts
from driplet.turn.bot_loop import BotLoop
from tests.quick_moto import call_directly
from tests.state_machine import Execution, StateError

RESOURCES = read_template(project_root())["Resources"]
DEFINITION = json.loads(
    (project_root() / RESOURCES["StateMachine"]["Properties"]["DefinitionUri"]).read_text()
)
WRITES = ("put_item", "update_item", "batch_write_item")


@cache
def dynamodb():
    """moto in this thread, with no socket and no patching of other clients."""
    make_table_strict()
    return _in_thread("dynamodb")


@cache
def s3():
    client = _in_thread("s3")
    client.create_bucket(Bucket="files")
    return client


def _in_thread(service):
    config = Config(parameter_validation=False, retries={"total_max_attempts": 1})
    client = boto3.Session("a", "b", region_name="us-east-1").client(
        service, config=config, endpoint_url=f"https://{service}.us-east-1.amazonaws.com"
    )
    stubber = BotocoreStubber()
    stubber.enabled = True
    client.meta.events.register("before-send", stubber)
    return client


def throttled():
    return ClientError({"Error": {"Code": "ThrottlingException"}}, "Call")


def words(count, prefix="w"):
    """Unique words, in sentences of ten."""
    return " ".join(
        f"{prefix.upper() if n % 10 == 0 else prefix}{n}{'.' * (n % 10 == 9)}" for n in range(count)
    )


async def paced(text, per_second=50, size=4, delay=0.0):
    await asyncio.sleep(delay)
    for start in range(0, len(text), size):
        await asyncio.sleep(1 / per_second)
        yield text[start : start + size]


def shown(chat):
    return [message.shown for message in chat.messages]


def all_words(chat):
    return " ".join(shown(chat)).split()


class Instance(Services):
    """One function instance."""

    def __init__(self, world):
        super().__init__(world.settings, world.clock)
        self.world = world
        self.dead = False
        self.table = Table(world.table_name, self._call_table, world.clock)
        self.files = FileBucket("files", self._call_bucket)
        self.account_limit = SimpleNamespace(get=world.account_limit)
        self.bot_loop = BotLoop(threaded=False)
        self._http = httpx.AsyncClient(transport=_Network(self))

    def http(self):
        return self._http

    async def step(self, kind, detail):
        """Before and after each call: where a test can kill or fail this instance."""
        self.world.on_step(self, kind, detail)
        if self.dead:
            await asyncio.Event().wait()

    async def _call_table(self, operation, params):
        await self.step("store", (operation, params))
        await asyncio.sleep(self.world.store_latency)
        self.world.store_calls.append((self.clock(), operation, params))
        answer = self.world.call_table(operation, params)
        await self.step("stored", (operation, params))
        return answer

    async def _call_bucket(self, operation, params):
        await self.step("bucket", (operation, params))
        return getattr(s3(), operation)(**params)

    async def ask_for_jobs(self):
        return list(self.world.bot.jobs)

    async def start_job(self, conversation, entry, suffix=""):
        await self.step("start", entry)
        self.world.start(conversation, entry, *[suffix] * bool(suffix))

    async def stop_job(self, entry):
        await self.step("stop", entry)
        self.world.stopped.add(entry)

    def emit(self, amounts, channel):
        if not self.dead:
            self.world.metrics.update(amounts)


class _Network(httpx.AsyncBaseTransport):
    def __init__(self, instance):
        self.instance = instance

    async def handle_async_request(self, request):
        await self.instance.step("call", request)
        response = await self.instance.world.network.handle_async_request(request)
        await self.instance.step("called", request)
        return response


class World:
    def __init__(self, bot=None, script=None, *, latency=0.04, sims={}, epoch=None, **settings):  # noqa: B006
        loop, epoch = asyncio.get_running_loop(), epoch or int(time.time())
        self.started = epoch + loop.time()
        self.clock = lambda: epoch + loop.time()
        self.bot = bot or Bot()
        if bot is None:
            self.bot.respond_with_ai(cursor=" ▌", can_stop=True)
        self.sims = {
            name: simulator(clock=self.clock, latency=latency, **sims.get(name, {}))
            for name, simulator in SIMULATORS.items()
        }
        self.model = DemoModel(script, clock=self.clock)
        routes = [Mount("/model", self.model.app), Mount("/", combined_app(self.sims))]
        self.network = transport(Starlette(routes=routes))
        self.settings = {
            **combined_settings(self.sims, "http://127.0.0.1"),
            "LLM_PROVIDER": "openai",
            "LLM_MODEL": "demo",
            "LLM_BASE_URL": "http://127.0.0.1/model/v1",
            **settings,
        }
        self.table_name = f"test-{secrets.token_hex(6)}"
        create_table(dynamodb(), RESOURCES, self.table_name)
        self.store_latency = 0.004
        self.lambda_timeout = 900
        self.concurrency = 1000
        self.on_step = lambda instance, kind, detail: None
        self.expected_errors = ()
        self.store_calls = []
        self._reads = {}
        self.metrics = Counter()
        self.executions = {}
        self.stopped = set()
        self.workers = {}
        self.invocations = 0
        self.lambda_seconds = 0.0
        self.services = Instance(self)
        self.http = httpx.AsyncClient(
            transport=transport(create_app(self.services)), base_url="http://127.0.0.1"
        )

    @property
    def now(self):
        return self.clock() - self.started

    async def account_limit(self):
        return self.concurrency

    def chat(self, name="telegram", **options):
        """`name` is a platform, or "group" for a Telegram group."""
        if name == "group":
            return self.sims["telegram"].open_chat(group=True, **options)
        return self.sims[name].open_chat(**options)

    async def deliver(self, chat, webhook):
        response = await self.http.post(webhook.path, headers=webhook.headers, content=webhook.body)
        chat.acknowledge(webhook, response.status_code, response.content)
        return response

    async def say(self, chat, text, **options):
        response = await self.deliver(chat, chat.say(text, **options))
        assert response.status_code == 200, response.text

    async def ask(self, chat, text, **options):
        await self.say(chat, text, **options)
        await self.settle()
        return shown(chat)

    async def settle(self):
        """Wait until every execution has ended."""
        while running := [task for task in self.executions.values() if not task.done()]:
            await asyncio.wait(running)
        for task in self.executions.values():
            assert task.cancelled() or task.result() is None

    def call_table(self, operation, params):
        """Most calls repeat a read of an item that has not changed, and moto is slow."""
        if operation != "get_item":
            self._reads.clear()
            return call_directly(operation, params)
        if (key := str(params)) not in self._reads:
            self._reads[key] = call_directly(operation, params)
        return self._reads[key]

    def items(self, prefix=""):
        found = call_directly("scan", {"TableName": self.table_name})["Items"]
        return [item for item in found if item["sk"]["S"].startswith(prefix)]

    async def transcript(self, conversation=None):
        """Of this conversation, or of the only one."""
        (conversation,) = (
            [conversation] if conversation else {i["pk"]["S"] for i in self.items("h")}
        )
        return await Transcripts(self.services.table, 1).whole(conversation)

    async def failures(self):
        return [failure async for failure in self.services.archive.failures()]

    def kill(self, instance=None):
        """Like SIGKILL: nothing that the worker does from now on has any effect."""
        for worker in [instance] if instance else list(self.workers):
            worker.dead = True
            self.workers[worker].set_exception(SystemError("killed"))
            del self.workers[worker]

    def start(self, conversation, entry, suffix=""):
        if (name := key_of(entry) + suffix) not in self.executions:
            execution = self._execute({"conversation": conversation, "entry": entry})
            self.executions[name] = asyncio.create_task(execution)

    async def _execute(self, data):
        await Execution(DEFINITION, self._invoke, self.clock).run(data)

    async def _invoke(self, event):
        """As Lambda runs the worker. An error that no outage explains fails the test."""
        if event["entry"] in self.stopped:  # Stopping an execution leaves a running worker alone.
            return {"wait": 0}
        if len(self.workers) >= self.concurrency:
            raise StateError("Lambda.TooManyRequestsException")
        job = Job(event["conversation"], event["entry"], self.lambda_timeout, "give_up" in event)
        instance, started = Instance(self), self.clock()
        instance.conversation = job.conversation
        self.invocations += 1
        killed = self.workers[instance] = asyncio.get_running_loop().create_future()
        running = asyncio.create_task(run_job(instance, self.bot, job))
        try:
            await asyncio.wait(
                [running, killed], timeout=job.seconds_left, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            instance.dead = True
            self.workers.pop(instance, None)
            self.lambda_seconds += self.clock() - started
            running.cancel()
        if killed.done():
            killed.exception()
            raise StateError("Runtime.ExitError")
        if not running.done() or running.cancelled():
            raise StateError("Sandbox.Timedout")
        if isinstance(running.exception(), self.expected_errors):
            raise StateError("WorkerFailed")
        return {"wait": running.result()}
