"""The product that `make chaos` harms, as a `World` on the virtual clock."""

import asyncio
import json
import logging
import traceback
from contextlib import contextmanager, redirect_stdout, suppress

import httpx
from botocore.exceptions import ClientError

from benchmarks.chaos.bot import bot
from benchmarks.chaos.evidence import Owner, failure_items
from benchmarks.chaos.faults import AwsFaults
from benchmarks.chaos.model import TraceableModel
from benchmarks.chaos.output import Output, Stamped
from benchmarks.chaos.questions import BLOCKING_KINDS, KINDS
from benchmarks.chaos.run import PLACES, Run
from benchmarks.chaos.users import SEND_KEY
from driplet.local.simulators import transport
from driplet.runtime import telemetry
from driplet.runtime.web.app import create_app
from tests.web.site import ChatFunction, bearer, web_world
from tests.world import RESOURCES, Instance, dynamodb, throttled

# A sleeping thread takes real time.
VIRTUAL_KINDS = [kind for kind in KINDS if kind not in BLOCKING_KINDS]


async def chaos(plan, patch, conversations, turns, kinds=VIRTUAL_KINDS, places=PLACES):
    product = VirtualProduct(plan, patch)
    run = Run(product, plan, conversations, places)
    with product.printing() as lines:
        await run.converse(turns, kinds, at_once=conversations)
        ended = await run.settle(product.is_working, 600)
    for execution in product.world.executions.values():
        if not execution.cancel() and execution.exception():
            traceback.print_exception(execution.exception())
            ended = False
    failures = failure_items(dynamodb(), product.world.table_name)
    owner = Owner(Output(lines), failures, {"Resources": RESOURCES})
    return run.judge(owner, product.model.ended_at, ended)


class VirtualProduct:
    def __init__(self, plan, patch):
        self.model = TraceableModel(plan.seed, lambda: self.clock())
        self.world = world = web_world(bot, self.model, SEND_API_KEY=SEND_KEY)
        self.clock, self.sims = world.clock, world.sims
        self.aws_faults = AwsFaults(plan)
        self.conversations = set()
        # The conversation of each web instance at work, and the future that kills it.
        self._pages = {}
        self._for_fetching = ChatFunction(world)
        self._thaws_at = {}
        step = Instance.step

        async def faulty_step(instance, kind, detail):
            if (frozen_for := self._thaws_at.get(instance, 0) - self.clock()) > 0:
                await asyncio.sleep(frozen_for)
            await step(instance, kind, detail)
            if kind == "store":
                self._meet_table_fault(*detail)
            elif kind == "bucket" and self.aws_faults.fault_for("s3", ""):
                raise throttled()

        def emit(instance, amounts, channel):
            if amounts and not instance.dead:
                telemetry.emit_metrics("chaos", amounts, channel)

        def start(conversation, *details, **options):
            if self.aws_faults.fault_for("states", json.dumps(conversation)):
                raise throttled()
            self.conversations.add(conversation)
            start_execution(conversation, *details, **options)

        start_execution, world.start = world.start, start
        patch(Instance, "step", faulty_step)
        patch(Instance, "emit", emit)

    @contextmanager
    def printing(self):
        lines = []
        stdout = Stamped(lines.append, self.clock)
        handler = logging.getLogger("driplet").handlers[0]
        before = handler.setStream(stdout)
        try:
            with redirect_stdout(stdout):
                yield lines
        finally:
            handler.setStream(before)

    async def deliver(self, chat, webhook):
        return (await self.world.deliver(chat, webhook)).status_code

    async def post_send(self, body):
        headers = {"authorization": f"Bearer {SEND_KEY}"}
        return (await self.world.http.post("/send", json=body, headers=headers)).status_code

    async def fetch_web(self, user, path):
        answer = await self._for_fetching.http.get(path, headers=bearer(user))
        return answer.status_code, answer.content

    async def call_web(self, user, path, body=None):
        instance = Instance(self.world)
        app = create_app(instance, lambda: bot)
        http = httpx.AsyncClient(transport=transport(app))
        method, url = "GET" if body is None else "POST", f"http://127.0.0.1{path}"
        request = http.stream(method, url, json=body, headers=bearer(user), timeout=None)
        async with request as response:
            yield response.status_code
            lines, killed = response.aiter_lines(), asyncio.get_running_loop().create_future()
            try:
                while True:
                    line = asyncio.ensure_future(anext(lines, None))
                    await asyncio.wait([line, killed], return_when=asyncio.FIRST_COMPLETED)
                    if killed.done():
                        for task in (line, *app.state.running):
                            task.cancel()
                        raise ConnectionError
                    if line.result() is None:
                        return
                    if line.result().startswith("data: "):
                        self._pages[instance] = (user, killed)
                        yield json.loads(line.result().removeprefix("data: "))
            finally:
                self._pages.pop(instance, None)

    def kill(self, key_end):
        for instance in (instances := self._serving(key_end)):
            if instance in self._pages:
                instance.dead = True
                self._pages.pop(instance)[1].set_result(None)
            else:
                self.world.kill(instance)
        return bool(instances)

    async def freeze(self, key_end, seconds):
        """An instance stops at its next call, which is the first that anyone could notice."""
        if instances := self._serving(key_end):
            self._thaws_at |= dict.fromkeys(instances, self.clock() + seconds)
            await asyncio.sleep(seconds)
        return bool(instances)

    async def is_working(self):
        return not all(task.done() for task in self.world.executions.values())

    def _serving(self, key_end):
        keys = {worker: worker.conversation for worker in self.world.workers}
        keys |= {instance: user for instance, (user, _) in self._pages.items()}
        return [instance for instance, key in keys.items() if key.endswith(key_end)]

    def _meet_table_fault(self, operation, params):
        fault = self.aws_faults.fault_for("dynamodb", json.dumps(params, default=repr))
        if fault == "lost":
            with suppress(ClientError):
                getattr(dynamodb(), operation)(**params)
        if fault:
            raise throttled()
