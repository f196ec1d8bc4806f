"""A stack as the commands see it: the local one, described by a CloudFormation stack in moto."""

import json
import os
from functools import cache
from types import SimpleNamespace

import httpx
import pytest
from typer.testing import CliRunner

from driplet.cli.app import app
from driplet.cli.deployment import Deployment, _OwnersServices
from driplet.local.demo_model import DemoModel
from driplet.local.dotenv import read_settings
from driplet.local.stack import Stack
from tests.cli.accounts import Lambda, describe_resources, start_afresh
from tests.deploy.template import ROOT, SOURCE

# Platforms take only https webhooks. Requests for this name go to the local stack.
API = "https://api.invalid"
_CLIENTS = {}
BOT = '''
import os
from driplet import Bot

bot = Bot()
bot.respond_with_ai()

@bot.command("play")
async def play(ctx):
    """Play a song

    More words that no menu shows.
    """

@bot.job("ready")
async def ready(ctx):
    await ctx.reply(f"Ready: {ctx.data}")

@bot.when("fragile")
async def fragile(ctx):
    async def source():
        if "MENDED" not in os.environ:
            raise RuntimeError
        yield f"Mended: {ctx.text}"

    await ctx.stream(source())
'''


async def script(request):
    yield "OK."


class ToLocalStack(httpx.AsyncHTTPTransport):
    def __init__(self, url):
        # Each command has an event loop of its own, so no connection may be kept.
        super().__init__(limits=httpx.Limits(max_keepalive_connections=0))
        self._url = httpx.URL(url)

    async def handle_async_request(self, request):
        assert request.url.host in ("api.invalid", "127.0.0.1")
        request.url = request.url.copy_with(scheme="http", netloc=self._url.netloc)
        return await super().handle_async_request(request)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    bot = tmp_path_factory.mktemp("bot") / "bot.py"
    bot.write_text(BOT)
    with Stack(bot, model=DemoModel(script)) as running:
        yield running


@pytest.fixture(scope="module")
def clients(stack):
    return cache(stack.aws.client)


@pytest.fixture
def owner(stack, clients, tmp_path, monkeypatch):
    """`owner.run(...)` runs a command in a project whose stack has no settings yet."""
    name = f"shop-{os.urandom(4).hex()}"
    (tmp_path / "samconfig.toml").write_text(f'[default.deploy.parameters]\nstack_name = "{name}"')
    (tmp_path / "functions").mkdir()
    (tmp_path / "functions/bot.py").write_text(BOT)
    monkeypatch.chdir(tmp_path)
    http = httpx.AsyncClient(transport=ToLocalStack(stack.url))
    monkeypatch.setattr(_OwnersServices, "http", lambda _: http)
    monkeypatch.setattr("driplet.cli.probes._PAUSE", 0)
    monkeypatch.delenv("DISCORD_BOT_TOKEN", raising=False)
    start_afresh(stack)
    functions, resources = Lambda(stack), set(SOURCE["Resources"])
    real_client = Deployment.client

    def client(deployment, service):
        if service == "lambda":
            return functions
        # Making a client takes longer than most commands.
        key = (stack, service, deployment.session.region_name)
        if key not in _CLIENTS:
            _CLIENTS[key] = real_client(deployment, service)
        if service == "cloudformation":
            describe_resources(_CLIENTS[key], resources)
        return _CLIENTS[key]

    monkeypatch.setattr(Deployment, "client", client)
    ssm = clients("ssm")

    def run(*arguments, typed=""):
        result = CliRunner().invoke(app, arguments, input=typed, catch_exceptions=False)
        return result.exit_code, result.output

    def deploy(**parameters):
        outputs = {
            "ApiUrl": API,
            "ChatUrl": f"{API}/",
            "TableName": stack.aws.name,
            "WorkerName": stack.aws.name,
            "BucketName": stack.aws.name,
            "StateMachineArn": stack.aws.state_machine,
            "AlarmTopic": stack.aws.client("sns").create_topic(Name=name)["TopicArn"],
        }
        assert outputs.keys() <= SOURCE["Outputs"].keys()
        template = {
            "Parameters": SOURCE["Parameters"],
            "Resources": {},
            "Outputs": {key: {"Value": value} for key, value in outputs.items()},
        }
        stack.aws.client("cloudformation").create_stack(
            StackName=name,
            TemplateBody=json.dumps(template),
            Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in parameters.items()],
        )
        clients("logs").create_log_group(logGroupName=f"/driplet/{name}")
        return outputs

    def store(*prefixes, **changes):
        """The local stack's own settings that start with any of `prefixes`."""
        known = read_settings(ROOT / ".env.example")
        ours = {k: v for k, v in stack.settings.items() if k in known and k.startswith(prefixes)}
        for key, value in (ours | changes).items():
            path = f"/driplet/{name}/{key}"
            ssm.put_parameter(Name=path, Value=value, Type="SecureString", Overwrite=True)

    return SimpleNamespace(
        name=name, run=run, deploy=deploy, store=store, functions=functions, resources=resources
    )
