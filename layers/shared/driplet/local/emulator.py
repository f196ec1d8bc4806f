"""`make invoke`: what `sam build` made, under Lambda's runtime emulator, with no Docker."""

import asyncio
import json
import os
import platform
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import httpx

from driplet.local.aws import REGION
from driplet.local.demo_model import DemoModel
from driplet.local.dotenv import is_reserved, read_settings, setting_names
from driplet.local.events import SETTINGS_FILE, Event, function_settings, signed_now, stored_job
from driplet.local.lambdas import LocalFunction
from driplet.local.logs import printable
from driplet.local.project import read_template
from driplet.local.server import BUILT_IN_BOT, local_settings
from driplet.local.stack import Stack
from driplet.runtime.services import Services
from driplet.runtime.settings import SettingError, is_secret

# The Makefile sets these up.
BUILD = Path(".aws-sam/native")
PYTHON = Path(".venv-lambda/bin/python")
_SAM = Path(".venv-sam")
_LOG = BUILD / "invoke.log"
_PATIENCE = 60.0
# What the webhook reads of an HTTP API's event.
_HTTP_FIELDS: dict[str, type] = {
    **dict.fromkeys(("version", "rawPath", "body"), str),
    **{f"requestContext.http.{name}": str for name in ("method", "path", "sourceIp")},
    "headers": dict,
}


class InvokeFailed(Exception):
    pass


class EmulatedFunction(LocalFunction):
    """One instance in a process of its own, which sees only the built code and layer."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._properties = read_template(BUILD)["Resources"][name]["Properties"]
        super().__init__(BUILD / name, self._properties["Timeout"])
        # Overlapping calls crash the emulator.
        self._one_at_a_time = threading.Lock()
        self.failure = ""

    def warm(self, instances: int = 1) -> None:
        """The emulator loads the function at its first invocation."""

    @contextmanager
    def running(self, settings: Mapping[str, str]) -> Iterator[None]:
        self._port, runtime_port = free_ports(2)
        command = [
            _emulator(),
            *("--runtime-interface-emulator-address", f"127.0.0.1:{self._port}"),
            *("--runtime-api-address", f"127.0.0.1:{runtime_port}"),
            *(str(PYTHON.absolute()), "-m", "awslambdaric", self._properties["Handler"]),
        ]
        environ = built_environ(settings) | {"AWS_LAMBDA_FUNCTION_TIMEOUT": str(self._timeout)}
        with serving(command, self._file, environ, self._port):
            yield

    def __call__(self, event: Any) -> Any:
        url = f"http://127.0.0.1:{self._port}/2015-03-31/functions/function/invocations"
        with self._one_at_a_time:
            answer = httpx.post(url, json=event, timeout=_PATIENCE, trust_env=False).text
        # The emulator reports a timeout as plain text, and an exception as JSON.
        if not answer.startswith("{") or "errorType" in json.loads(answer):
            self.failure = f"{self._name} failed: {answer}"
            raise InvokeFailed(self.failure)
        return json.loads(answer)


def built_environ(settings: Mapping[str, str]) -> dict[str, str]:
    return {
        **settings,
        "PATH": f"{PYTHON.absolute().parent}{os.pathsep}{os.defpath}",
        "PYTHONPATH": str(BUILD.absolute() / "Layer/python"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
    }


@contextmanager
def serving(
    command: list[str], cwd: Path, environ: Mapping[str, str], port: int, log: Path = _LOG
) -> Iterator[None]:
    """Runs a server, from when it listens."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, cwd=cwd, env=environ, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while not is_listening(port):
            if process.poll() is not None:
                raise InvokeFailed(f"{command[0]} stopped at once; see {log}")
            time.sleep(0.02)
        yield
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _emulator() -> str:
    architecture = "x86_64" if platform.machine() == "x86_64" else "arm64"
    found = list(_SAM.glob(f"lib/*/site-packages/samcli/local/rapid/aws-lambda-rie-{architecture}"))
    if sys.platform != "linux" or not found:
        raise InvokeFailed("the emulator needs Linux and `make invoke`; elsewhere use `sam local`")
    return str(found[0].absolute())


def _read_event(path: Path) -> Event:
    try:
        event = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InvokeFailed(f"{path}: {error}") from None
    if not isinstance(event, dict):
        raise InvokeFailed(f"{path} must hold a JSON object")
    if event.keys() & {"conversation", "entry"}:
        if not re.fullmatch(r"telegram:[0-9]+", str(event.get("conversation"))):
            raise InvokeFailed(f"{path}: conversation must be a private chat, as in telegram:12345")
        return event
    for field, kind in _HTTP_FIELDS.items():
        value: Any = event
        for name in field.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if not isinstance(value, kind):
            raise InvokeFailed(f"{path}: {field} is missing or wrong; see `driplet events`")
    return signed_now(event)


def _replies(
    stack: Stack, webhook: EmulatedFunction, worker: EmulatedFunction, event: Event
) -> list[str]:
    """The messages that the event leads to, once every job has ended."""
    seen = {chat: len(chat.messages) for sim in stack.sims.values() for chat in sim.chats}
    if "rawPath" in event:
        answer = webhook(event)
        if answer["statusCode"] != 200:
            raise InvokeFailed(f"the webhook answered {answer['statusCode']}: {answer['body']}")
    else:  # A job holds only ids, so a message has to be stored for it.
        worker(stored_job(stack.aws.url, stack.aws.name, "hello", event["conversation"]))
    jobs = stack.aws.client("stepfunctions")
    running = {"stateMachineArn": stack.aws.state_machine, "statusFilter": "RUNNING"}
    deadline = time.monotonic() + _PATIENCE
    while jobs.list_executions(**running)["executions"]:
        if worker.failure or time.monotonic() > deadline:
            raise InvokeFailed(worker.failure or f"no end after {_PATIENCE:g} seconds")
        time.sleep(0.1)
    if failures := asyncio.run(_failure_reasons()):
        raise InvokeFailed(f"the turn failed: {failures[0]}")
    chats = (chat for sim in stack.sims.values() for chat in sim.chats)
    return [message.shown for chat in chats for message in chat.messages[seen.get(chat, 0) :]]


async def _failure_reasons() -> list[str]:
    return [failure.reason async for failure in Services().archive.failures()]


def _bots_own_settings() -> dict[str, str]:
    """For `ctx.secret`, from where `driplet dev` takes them. Driplet's own stay simulated."""
    settings = local_settings()
    names = {*read_settings(Path(".env")), *filter(is_secret, settings)} - set(setting_names())
    return {name: settings[name] for name in names & settings.keys() if not is_reserved(name)}


def invoke(paths: list[Path]) -> None:
    events = {path: _read_event(path) for path in paths if path.name != SETTINGS_FILE}
    if not events:
        raise InvokeFailed("name at least one event, as in `make invoke EVENT=events/slack.json`")
    own = _bots_own_settings()
    webhook, worker = EmulatedFunction("WebhookFunction"), EmulatedFunction("WorkerFunction")
    # The stack's own bot is never asked: the built worker has the project's.
    stack = Stack(BUILT_IN_BOT, model=DemoModel(tokens_per_second=200))
    stack.webhook, stack.worker = webhook, worker
    with stack, ExitStack() as exit:
        for function in (webhook, worker):
            settings = own | function_settings(stack.url, stack.aws.url, stack.aws.name)
            exit.enter_context(function.running(settings))
        for path, event in events.items():
            print(f"── {path}", flush=True)
            if not (replies := _replies(stack, webhook, worker, event)):
                raise InvokeFailed("the bot sent no reply")
            print(*map(printable, replies), sep="\n\n", end="\n\n", flush=True)


if __name__ == "__main__":
    _LOG.unlink(missing_ok=True)
    try:
        invoke(list(map(Path, sys.argv[1:])))
    except (InvokeFailed, SettingError) as error:
        hint = f"\nThe functions' logs are in {_LOG}." if _LOG.exists() else ""
        sys.exit(printable(f"Error: {error}{hint}"))
