"""A new project's whole way to its first replies, and an update. `make test-deploy` runs this."""

import asyncio
import json
import socket
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from botocore.exceptions import ClientError
from starlette.applications import Starlette
from starlette.routing import Mount
from typer.testing import CliRunner

from driplet.cli.app import app
from driplet.cli.deployment import _OwnersServices
from driplet.local.demo_model import DemoModel
from driplet.local.simulators import SIMULATORS, combined_app, combined_settings
from driplet.local.stack import demo_settings
from tests.deploy.ministack import running_ministack
from tests.deploy.projects import SHOP_KEY, SHOP_REPLY, add_shop, run
from tests.world import all_words, shown, words

pytestmark = pytest.mark.deploy

STACK = "shop-staging"
OPENING, ENDING = words(60, "a"), words(20, "b")
SEND_KEY = "k" * 32
STAGING = f"""
[staging.deploy.parameters]
stack_name = "{STACK}"
capabilities = "CAPABILITY_IAM"
resolve_s3 = true
"""


def until(condition):
    """The limit only ends a run that has failed."""
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextmanager
def outside_world():
    """The platforms and a model. Asked to stream, it holds its ending until `go_on` is set."""
    go_on = threading.Event()

    async def script(request):
        yield f"{OPENING}\n\n"
        while "stream" in str(request["messages"][-1]) and not go_on.is_set():
            await asyncio.sleep(0.2)
            yield " "
        yield ENDING

    sims = {name: simulator(open_unknown_chats=True) for name, simulator in SIMULATORS.items()}
    routes = [Mount("/model", DemoModel(script).app), Mount("/", combined_app(sims))]
    config = uvicorn.Config(
        Starlette(routes=routes),
        log_level="error",
        timeout_keep_alive=600,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            settings = demo_settings(url) | combined_settings(sims, url)
            yield SimpleNamespace(sims=sims, settings=settings, go_on=go_on)
        finally:
            server.should_exit = True
            thread.join()


def say(aws, chat, text):
    """As platforms do, it delivers again after a 5xx, such as a start on a busy machine."""
    webhook = chat.say(text)

    def is_taken():
        with aws.api() as api:
            answer = api.post(webhook.path, headers=webhook.headers, content=webhook.body)
        if answer.status_code < 500:
            chat.acknowledge(webhook, answer.raise_for_status().status_code, answer.content)
        return answer.is_success

    until(is_taken)


def driplet(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def aws(tmp_path, monkeypatch):
    with running_ministack(tmp_path) as aws:
        for name, value in aws.environ.items():
            monkeypatch.setenv(name, value)

        async def to_api(request):
            aws.to_api(request)

        # Each command has an event loop of its own, so no connection may be kept.
        limits = httpx.Limits(max_keepalive_connections=0)
        http = httpx.AsyncClient(event_hooks={"request": [to_api]}, limits=limits, trust_env=False)
        monkeypatch.setattr(_OwnersServices, "http", lambda _: http)
        yield aws
    print((tmp_path / "aws.log").read_text()[-20_000:])


@pytest.fixture
def world():
    with outside_world() as world:
        yield world


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my shop"
    driplet("init", str(folder))
    add_shop(folder)
    with (folder / "samconfig.toml").open("a") as config:
        config.write(STAGING)
    run("make", "build-native", cwd=folder)
    monkeypatch.chdir(folder)
    return folder


def test_a_new_project_deploys_answers_on_every_channel_and_updates(aws, world, project):
    zurich = ("--region eu-central-2", "--parameter-overrides WebChat=true")
    refusal = aws.deploy(project, *zurich, fails=True)
    assert "has no Lambda Function URLs" in " ".join(refusal.split())

    aws.deploy(project, config_env="staging")
    aws.add_routes(STACK, project)
    set_up(aws, world, project)
    for sim in world.sims.values():
        streams_a_reply(aws, world, sim.open_chat())
    chat = world.sims["telegram"].open_chat()
    say(aws, chat, "/shop")
    until(lambda: shown(chat) == [SHOP_REPLY])
    assert "Warnings: 0. Failed: 0" in driplet("doctor", "--config-env=staging")
    the_webhooks_role_is_enforced(aws)
    the_worker_can_start_a_job(aws)
    a_delayed_job_sends_a_file(aws, world.sims["telegram"].open_chat())
    warm_up_calls_work_and_read_the_accounts_limit(aws)

    before = aws.resources(STACK)
    (project / "functions/shop/hours.txt").write_text("Open at ten")
    run("make", "build-native", cwd=project)
    aws.deploy(project, "--parameter-overrides LogDays=7", config_env="staging")
    aws.add_routes(STACK, project)
    after = aws.resources(STACK)
    assert [after[name] for name in ("Table", "Api")] == [before["Table"], before["Api"]]
    say(aws, chat, "/shop")
    until(lambda: shown(chat) == [SHOP_REPLY, SHOP_REPLY.replace("nine", "ten")])
    assert "No failed turns" in driplet("failed", "--config-env=staging")


def set_up(aws, world, project):
    settings = world.settings | {"SHOP_KEY": SHOP_KEY, "SEND_API_KEY": SEND_KEY}
    (project / ".env.staging").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    driplet("secrets", "set", "--from", ".env.staging", "--config-env=staging")
    with aws.api() as api:
        until(lambda: api.get("/health").is_success)
    for channel in ("telegram", "whatsapp", "messenger", "discord"):
        assert "Connected" in driplet("connect", channel, "--config-env=staging")
    driplet("connect", "instagram", "--config-env=staging")
    assert "calls the model with its own role" in driplet("doctor", "--config-env=staging")
    renewal = aws.client("lambda").invoke(FunctionName=aws.resources(STACK)["RenewalFunction"])
    assert "FunctionError" not in renewal, renewal["Payload"].read()


def streams_a_reply(aws, world, chat):
    world.go_on.clear()
    say(aws, chat, "stream it")
    until(lambda: "A0 a1" in f"{chat.draft} {shown(chat)}")
    world.go_on.set()
    until(lambda: all_words(chat) == f"{OPENING} {ENDING}".split())


def a_delayed_job_sends_a_file(aws, chat):
    say(aws, chat, "/shop")
    until(lambda: shown(chat) == [SHOP_REPLY])
    job = {"conversation": f"telegram:{chat.id}", "job": "hours", "delay": 5}
    asked = time.time()
    with aws.api() as api:
        answer = api.post("/send", json=job, headers={"authorization": f"Bearer {SEND_KEY}"})
    assert answer.status_code == 202, answer.text
    until(lambda: chat.messages[-1].attachments)
    assert chat.calls[-1].time >= asked + job["delay"]
    assert aws.client("s3").list_objects_v2(Bucket=aws.resources(STACK)["Bucket"])["KeyCount"] == 1


def warm_up_calls_work_and_read_the_accounts_limit(aws):
    ids, functions, table = aws.resources(STACK), aws.client("lambda"), aws.client("dynamodb")
    key = {"pk": {"S": "account"}, "sk": {"S": "concurrency"}}
    table.delete_item(TableName=ids["Table"], Key=key)
    for rule in ("WebhookFunctionWarm", "WorkerFunctionWarm"):
        [target] = aws.client("events").list_targets_by_rule(Rule=ids[rule])["Targets"]
        answer = functions.invoke(FunctionName=target["Arn"], Payload=target["Input"])
        assert "FunctionError" not in answer, answer["Payload"].read()
    limit = functions.get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"]
    assert table.get_item(TableName=ids["Table"], Key=key)["Item"]["unreserved"]["N"] == str(limit)


def keys_of(aws, function):
    found = aws.client("lambda").get_function(FunctionName=aws.resources(STACK)[function])
    role = aws.client("sts").assume_role(
        RoleArn=found["Configuration"]["Role"], RoleSessionName=function
    )["Credentials"]
    return role["AccessKeyId"], role["SecretAccessKey"], role["SessionToken"]


def the_worker_can_start_a_job(aws):
    job = {"conversation": "telegram:1", "entry": f"{1:017d}-{'0' * 32}"}
    aws.client("stepfunctions", keys_of(aws, "WorkerFunction")).start_execution(
        stateMachineArn=aws.resources(STACK)["StateMachine"], input=json.dumps(job)
    )


def the_webhooks_role_is_enforced(aws):
    ids, keys = aws.resources(STACK), keys_of(aws, "WebhookFunction")
    with pytest.raises(ClientError, match="AccessDenied"):
        key = {"pk": {"S": "telegram:1"}, "sk": {"S": "head"}}
        aws.client("dynamodb", keys).get_item(TableName=ids["Table"], Key=key)
    with pytest.raises(ClientError, match="AccessDenied"):
        aws.client("ssm", keys).get_parameters_by_path(Path=f"/driplet/{STACK}")
