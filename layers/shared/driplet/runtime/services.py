"""What a function instance keeps between invocations: settings, clients and connections."""

import asyncio
import json
import logging
import math
import os
import random
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from botocore.config import Config
from botocore.exceptions import ClientError

from driplet.channels.base import Channel
from driplet.channels.registry import missing_settings, open_channel
from driplet.chat.incoming import Event
from driplet.delivery.budget import Clock
from driplet.runtime import telemetry
from driplet.runtime.aws_session import new_session
from driplet.runtime.concurrency import AccountLimit, replies_at_once
from driplet.runtime.parameters import read_parameters, will_pass
from driplet.runtime.settings import SettingError, Settings
from driplet.store.archive import Archive
from driplet.store.files import FileBucket
from driplet.store.inbox import Inbox, InboxFull, key_of
from driplet.store.slots import Slot
from driplet.store.table import Table, Transport, threaded

if TYPE_CHECKING:
    import ssl

    import httpx

    from driplet.llm import Model
    from driplet.turn.bot_loop import BotLoop

logger = logging.getLogger(__name__)

# Starts the entry in a job's input if its event is held until it is due.
TIMER = "due:"
SECRETS_MAX_AGE = 120.0
# The age allowed when a request suggests that a setting was just stored. Anyone can send such a
# request, so it is not 0.
RECHECK_SECONDS = 5.0
# Within the webhook's timeout. Past it, the platform or the state machine tries again.
_FIRST_READ_SECONDS = 6.0
# Short, because callers know better whether a call is worth waiting for.
_AWS = Config(
    connect_timeout=2,
    read_timeout=4,
    retries={"mode": "standard", "total_max_attempts": 2},
    max_pool_connections=32,
    parameter_validation=False,
    tcp_keepalive=True,
)


class Services:
    """Use it on one event loop. Only `model` and the settings are also for the bot's loop."""

    def __init__(self, environ: Mapping[str, str] = os.environ, clock: Clock = time.time) -> None:
        self.clock = clock
        # The worker is told by its event, since a template cannot make the two name each other.
        self.state_machine = ""
        self.known_jobs: Collection[str] = ()
        self._environ = environ
        self._secrets_read_at = -math.inf
        self._per_thread = threading.local()
        self._model: Model | None = None
        self._adopt(Settings(environ))

    @cached_property
    def table(self) -> Table:
        name = self.settings.require("DRIPLET_TABLE")
        return Table(name, threaded(self.aws_client("dynamodb")), self.clock)

    @cached_property
    def inbox(self) -> Inbox:
        return Inbox(self.table)

    @cached_property
    def files(self) -> FileBucket:
        return FileBucket(self.settings.require("DRIPLET_BUCKET"), threaded(self.aws_client("s3")))

    @cached_property
    def step_functions(self) -> Transport:
        return threaded(self.aws_client("stepfunctions"))

    @property
    def archive(self) -> Archive:
        return Archive(self.table, lambda: self.files)

    @cached_property
    def bot_loop(self) -> BotLoop:
        from driplet.turn.bot_loop import BotLoop  # The webhook never loads it.

        return BotLoop(threaded=True)

    @cached_property
    def account_limit(self) -> AccountLimit:
        return AccountLimit(self.table, lambda: self._lambda)

    def slot(self) -> Slot:
        """For whatever keeps a function running for as long as a reply takes."""

        async def total() -> int:
            chosen = self.settings.number("MAX_REPLIES_AT_ONCE")
            return chosen or replies_at_once(await self.account_limit.get())

        return Slot(self.table, total)

    def aws_client(self, service: str) -> Any:
        return self._session.client(service, config=_AWS)

    def http(self) -> httpx.AsyncClient:
        """One for each thread, because its connections belong to that thread's event loop."""
        if not hasattr(self._per_thread, "http"):
            import httpx  # Slow to load, and most webhooks make no call.

            limits = httpx.Limits(max_connections=None, keepalive_expiry=50)
            self._per_thread.http = httpx.AsyncClient(limits=limits, verify=self._tls)
        client: httpx.AsyncClient = self._per_thread.http
        return client

    def channel(self, name: str) -> Channel:
        if name not in self._channels:
            if missing := missing_settings(name, self.settings):
                raise SettingError(f"{name} needs {' and '.join(missing)}")
            try:
                self._channels[name] = open_channel(name, self.settings, self.http)
            except ValueError as error:
                raise SettingError(str(error)) from None
        return self._channels[name]

    def model(self) -> Model:
        from driplet.llm import open_model  # The webhook never loads it.

        self._model = self._model or open_model(self.settings, self.http)
        return self._model

    def emit(self, amounts: Mapping[str, float], channel: str) -> None:
        if amounts:
            stack = self.settings.get("POWERTOOLS_SERVICE_NAME", "driplet")
            telemetry.emit_metrics(stack, amounts, channel)

    async def accept(self, event: Event) -> str | None:
        """Store an event, and return its entry unless it was answered."""
        try:
            return await self.inbox.accept(event)
        except InboxFull as full:
            # Their executions may all have ended. A new one an hour gets the inbox moving again.
            # Its entry is marked, or it would pass for one that lives, and take over its lease.
            hour = int(self.clock() // 3600)
            marked = f"{hour}:{full.oldest_entry}"
            await self.start_job(event.address.conversation, marked, f"-{hour}")
            raise

    async def schedule(self, event: Event, delay: float) -> None:
        """Have it take a turn after the delay. Scheduling the same one again does nothing."""
        # With no delay it joins the inbox at once, so that several keep their order.
        if entry := await (self.inbox.hold(event, delay) if delay else self.accept(event)):
            await self.start_job(event.address.conversation, TIMER + entry)

    async def ask_for_jobs(self) -> Collection[str]:
        """The names of the bot's jobs. Only the worker may load the bot."""

        def ask() -> Any:
            worker = self.settings.require("DRIPLET_WORKER")
            answer = self._lambda.invoke(FunctionName=worker, Payload=b'{"list_jobs": true}')
            return json.load(answer["Payload"]).get("jobs")

        if (jobs := await asyncio.to_thread(ask)) is None:
            raise SettingError("the worker cannot load the bot; run `driplet doctor`")
        return list(jobs)

    async def start_job(self, conversation: str, entry: str, suffix: str = "") -> None:
        """Starting it again does nothing, unless `suffix` makes its name another."""
        execution = {
            "stateMachineArn": self.state_machine or self.settings.require("DRIPLET_STATE_MACHINE"),
            "name": key_of(entry) + suffix,
            "input": json.dumps({"conversation": conversation, "entry": entry}),
        }
        try:
            await self.step_functions("start_execution", execution)
        except ClientError as error:
            if error.response["Error"]["Code"] != "ExecutionAlreadyExists":
                raise
            logger.info("The job was already started")

    async def stop_job(self, entry: str) -> None:
        machine = self.settings.require("DRIPLET_STATE_MACHINE")
        execution = f"{machine.replace(':stateMachine:', ':execution:')}:{key_of(entry)}"
        await self.step_functions("stop_execution", {"executionArn": execution})

    async def refresh_settings(self, max_age: float = SECRETS_MAX_AGE) -> None:
        """Pick up rotated secrets. If SSM fails, the last ones that were read stay in use."""
        if not self._secrets_are_stale(max_age):
            return None
        if self._secrets_read_at == -math.inf:
            return await self._wait_for_secrets()
        try:
            await asyncio.to_thread(self.read_secrets)
        except Exception:
            logger.exception("Could not refresh the secrets")
            self._secrets_read_at = self.clock()

    def read_secrets(self) -> None:
        if path := self.settings.get("DRIPLET_SECRETS_PATH"):
            stored = read_parameters(self._ssm, path, self.settings.items_of("DRIPLET_READS"))
            self._secrets_read_at = self.clock()
            if (settings := Settings(self._environ, stored)) != self.settings:
                self._adopt(settings)

    async def _wait_for_secrets(self) -> None:
        """Instances that start in a burst are throttled together, so each pauses at random."""
        deadline = self.clock() + _FIRST_READ_SECONDS
        while True:
            try:
                return await asyncio.to_thread(self.read_secrets)
            except Exception as error:
                if not will_pass(error) or self.clock() > deadline:
                    raise
            await asyncio.sleep(random.uniform(0.1, 1))

    def _secrets_are_stale(self, max_age: float) -> bool:
        age = self.clock() - self._secrets_read_at
        return "DRIPLET_SECRETS_PATH" in self.settings and age > max_age

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        import httpx

        return httpx.create_ssl_context()

    @cached_property
    def _session(self) -> Any:
        return new_session()

    @cached_property
    def _ssm(self) -> Any:
        return self.aws_client("ssm")

    @cached_property
    def _lambda(self) -> Any:
        return self.aws_client("lambda")

    def _adopt(self, settings: Settings) -> None:
        self.settings = settings
        self._channels: dict[str, Channel] = {}
        self._model = None
        telemetry.configure(settings)


@contextmanager
def starting_services() -> Iterator[Services]:
    """For a function's start. They are ready after the block, whose imports hide SSM's wait."""
    telemetry.start_logging()
    services = Services()
    with ThreadPoolExecutor(1) as thread:
        prepared = thread.submit(_prepare, services)
        yield services
    prepared.result()


def start_services() -> Services:
    with starting_services() as services:
        return services


def _prepare(services: Services) -> None:
    """Does the slow set-up once, and names what is missing."""
    services.table  # noqa: B018
    try:
        services.read_secrets()
    except Exception as error:
        if not will_pass(error):
            raise
        logger.warning("SSM is busy, so the first request will wait for the settings")
    for problem in services.settings.problems():
        logger.error(problem)
