"""The doctor asks the deployed worker, which may lack what the owner's machine has."""

import io
import json
from types import SimpleNamespace

import httpx
import pytest

from driplet.cli import aws_checks
from driplet.cli.problem import Problem
from driplet.runtime.bot_file import BotFile
from driplet.runtime.self_check import check_self
from driplet.runtime.services import Services

BOT = "from driplet import Bot\nbot = Bot()"


async def verdict(answer, **fields):
    def invoke(**_):
        return {"Payload": io.BytesIO(json.dumps(answer).encode()), **fields}

    detail = {"StackResourceDetail": {"PhysicalResourceId": "worker"}}
    aws = SimpleNamespace(invoke=invoke, describe_stack_resource=lambda **_: detail)
    deployment = SimpleNamespace(name="shop", client=lambda _: aws, parameter=lambda _: "a.model")
    with pytest.raises(Problem) as problem:
        await aws_checks.worker(deployment)
    return str(problem.value)


def bot_file(folder, source):
    (folder / "bot.py").write_text(source)
    return BotFile(folder / "bot.py", watch=False)


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (403, "not authorized to perform: aws-marketplace:Subscribe", "subscribe to the model"),
        (404, "Model use case details have not been submitted", "fill in Anthropic's use case"),
        (403, "not authorized to perform: bedrock:InvokeModel", "role may use LLM_MODEL"),
    ],
)
async def test_bedrocks_refusal_of_the_role_is_named(tmp_path, monkeypatch, status, message, cause):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    services = Services({"LLM_PROVIDER": "bedrock", "LLM_MODEL": "maker.model"})
    refuse = httpx.MockTransport(lambda _: httpx.Response(status, json={"message": message}))
    services.http = lambda: httpx.AsyncClient(transport=refuse)
    told = await verdict(await check_self(services, bot_file(tmp_path, BOT)))
    assert told.startswith("it cannot call the model") and cause in told
    assert "Bedrock console" in told


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_packed", "No module named 'not_packed'"),
        ("raise ValueError('a-password')", "ValueError; run the Errors query"),
    ],
)
async def test_a_bot_that_does_not_load_there_is_named(tmp_path, source, cause):
    answer = await check_self(Services({}), bot_file(tmp_path, source))
    assert await verdict(answer) == f"it cannot load the bot: {cause}"


async def test_a_worker_that_cannot_start_is_named():
    assert "Runtime.Exit" in await verdict({"errorType": "Runtime.Exit"}, FunctionError="Unhandled")
