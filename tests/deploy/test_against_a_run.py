"""Holds the template against what the real handlers do: their AWS calls, metrics and logs."""

import asyncio
import contextlib
import inspect
import io
import json
import logging
import os
import re
import threading
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import httpx
import jwt
import pytest

from driplet.local.demo_model import DemoModel
from driplet.local.simulators import Blocked, DropConnection, RateLimit, RefuseDrafts
from driplet.local.stack import Stack
from driplet.runtime import telemetry
from driplet.runtime.services import Services
from driplet.runtime.settings import Settings
from driplet.runtime.web.access import conversation_of
from tests.deploy.template import FUNCTIONS, ROOT, Resolved, context_of_write
from tests.local.held import eventually

BOT = """
from driplet import Bot, File

bot = Bot()
bot.respond_with_ai()

@bot.job("invoice")
async def invoice(ctx):
    await ctx.send(ctx.data, "An answer.", files=[File(b"1", "a private question.txt")])

@bot.when("break")
async def broken(ctx):
    async def source():
        yield "So far"
        raise RuntimeError

    await ctx.stream(source())
"""
ARN = "arn:aws:{}:us-east-1:123456789012:{}"
ACTIONS = {"Invoke": "InvokeFunction"}
TURNS_A_DAY = 10
SEND_KEY = "k" * 32
ACCOUNT_SETTINGS = (
    SimpleNamespace(status_code=200),
    {"AccountLimit": {"UnreservedConcurrentExecutions": 1000}},
)
draft_refused = threading.Event()


async def script(request):
    if "refuse" in str(request["messages"][-1]):
        # A model that fails before its first token would be waited for.
        yield "An "
        raise RuntimeError("overloaded")
    yield "An answer. "
    await asyncio.to_thread(draft_refused.wait, 120)


class DeployedStack(Stack):
    """With the template's own variables for the secrets and the metrics."""

    def _complete_settings(self):
        given = Resolved().variables("WorkerFunction")
        wiring = {name: given[name] for name in ("DRIPLET_SECRETS_PATH", "POWERTOOLS_SERVICE_NAME")}
        metrics = {"POWERTOOLS_METRICS_DISABLED": "false"}
        return Settings(wiring, metrics, super()._complete_settings())


def record_calls(patch, calls):
    """Files each call under the handler that created the `Services` which made it."""
    create, make_client = Services.__init__, Services.aws_client

    def init(self):
        files = (Path(frame.filename) for frame in inspect.stack(0))
        self.function = next(FUNCTIONS[f.stem] for f in files if f.parent == ROOT / "functions")
        reads = Resolved({"WebChat": "true"}).variables(self.function).get("DRIPLET_READS", "")
        create(self, os.environ | {"DRIPLET_READS": reads, "MAX_REPLIES_AT_ONCE": ""})

    def aws_client(self, service):
        def note(params, model, **_):
            prefix = model.service_model.signing_name
            for resource in resources_of(prefix, params):
                call = (
                    f"{prefix}:{ACTIONS.get(model.name, model.name)}",
                    resource,
                    context_of_write(params),
                )
                calls[self.function].add(call)

        client = make_client(self, service)
        client.meta.events.register("provide-client-params", note)
        client.meta.events.register(
            "before-call.lambda.GetAccountSettings", lambda **_: ACCOUNT_SETTINGS
        )
        return client

    patch.setattr(Services, "__init__", init)
    patch.setattr(Services, "aws_client", aws_client)


def resources_of(service, params):
    if service == "dynamodb":
        [table] = params.get("RequestItems") or [params["TableName"]]
        return [ARN.format(service, f"table/{table}")]
    if service == "lambda":
        return ["WorkerFunction.Arn" if "FunctionName" in params else "*"]
    if service == "s3":
        return [f"Bucket.Arn/{params['Key']}"]
    if service == "ssm":
        paths = params.get("Names") or [params["Path"]]
        return [ARN.format(service, f"parameter{path}") for path in paths]
    return [params.get("stateMachineArn") or params["executionArn"]]


def exercise(stack, output, logs):
    def say(text, fault=None, kind="send", platform="telegram", chat=None):
        chat = chat or stack.sims[platform].open_chat()
        if fault:
            chat.sim.inject(fault, chat, kind)
        stack.deliver(chat, chat.say(text))
        return chat

    def emitted(metric, times=1):
        eventually(lambda: output.getvalue().count(f'"{metric}":') >= times)

    for name, function in (("WebhookFunction", stack.webhook), ("WorkerFunction", stack.worker)):
        function(json.loads(Resolved().properties(name)["Events"]["Warm"]["Properties"]["Input"]))
    chat = first = say("a private question", RefuseDrafts(), "draft")
    doubted = say("a private question", DropConnection(), None, "discord")
    eventually(lambda: chat.messages and doubted.messages)
    draft_refused.set()
    say("a private question", DropConnection())
    say("a private question", Blocked())
    say("refuse")
    say("break")
    chat = say("a private question", platform="whatsapp")
    emitted("ReplyTime", 7)
    stack.deliver(chat, chat.status(chat.messages[0], "failed"))
    say("/reset", chat=chat)
    emitted("ReplyTime", 8)  # Or the stop may come first, and nothing is erased.
    say("/stop", chat=chat)

    # The web chat, too, has to ask Lambda for the limit.
    account = {"pk": {"S": "account"}, "sk": {"S": "concurrency"}}
    stack.aws.client("dynamodb").delete_item(TableName=stack.aws.name, Key=account)
    claims = {"sub": "visitor", "exp": time.time() + 600}
    key = jwt.Key.load(stack.settings["WEB_TOKEN_SECRET"], "HS256")
    headers = {"authorization": f"Bearer {jwt.encode(claims, key)}"}
    with httpx.Client(base_url=stack.url, headers=headers, trust_env=False, timeout=60) as http:
        frames = http.post("/chat", json={"text": "a private question"}).text
        reply = json.loads(frames.splitlines()[0].removeprefix("data: "))["id"]
        assert "An answer." in http.get(f"/chat/{reply}/events").text
        http.post(f"/chat/{reply}/stop").raise_for_status()
        emitted("ReplyTime", 9)
        emitted("UndeliveredMessages")
        say("the day's last turn", RateLimit(11))
        emitted("DeferredSends")
        say("one too many")
        emitted("DailyCapReached")
        http.post("/webhooks/telegram", content=b"{}")
        web = conversation_of("visitor", "main")
        for sender, receiver in ((web, web), (f"telegram:{first.id}",) * 2):
            job = {"conversation": sender, "job": "invoice", "data": receiver}
            authorised = {"authorization": f"Bearer {SEND_KEY}"}
            assert http.post("/send", json=job, headers=authorised).status_code == 202
        eventually(lambda: first.messages[-1].attachments)
        # The web has no webhook, and nor has what the two jobs sent.
        eventually(lambda: len(turns_without_a_webhook(records_in(logs))) >= 3)
    stack.aws.client("dynamodb").delete_table(TableName=stack.aws.name)
    say("a private question")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    app = tmp_path_factory.mktemp("bot") / "bot.py"
    app.write_text(BOT)
    calls, output = defaultdict(set), io.StringIO()
    stack = DeployedStack(
        app,
        {"MAX_TURNS_PER_DAY": str(TURNS_A_DAY), "SEND_API_KEY": SEND_KEY},
        model=DemoModel(script),
    )
    telemetry.start_logging()  # It keeps the stdout that it first sees.
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(output):
        record_calls(patch, calls)
        logs = io.StringIO()
        handler = logging.StreamHandler(logs)
        handler.setFormatter(telemetry._Formatter())
        patch.setattr(logging.getLogger("driplet"), "handlers", [handler])
        with stack:
            exercise(stack, output, logs)
    names = {
        "WebChat": "true",
        "Table.Arn": ARN.format("dynamodb", f"table/{stack.aws.name}"),
        "StateMachine": stack.aws.state_machine,
        "StateMachine.Name": stack.aws.name,
    }
    return SimpleNamespace(
        template=Resolved(names),
        calls=calls,
        records=records_in(output) + records_in(logs),
        secrets=stack.settings.secrets(),
    )


# One test, so that parallel workers do not each repeat the run.
@pytest.mark.slow
def test_the_template_matches_what_the_functions_do(run, subtests):
    for check in (policies, metrics, queries, privacy):
        with subtests.test(check.__name__):
            check(run)


def policies(run):
    for function in FUNCTIONS.values():
        assert [
            call for call in run.calls[function] if not run.template.allows(function, *call)
        ] == []
        unused = run.template.actions(function) - {action for action, *_ in run.calls[function]}
        # Lambda itself writes the logs, and S3 itself checks ListBucket. The web chat shares the
        # worker's policy, and in this run sends no file.
        files = {"s3:GetObject", "s3:PutObject"} if function == "ChatFunction" else set()
        assert unused - files - {"s3:ListBucket"} == {"logs:CreateLogStream", "logs:PutLogEvents"}


def metrics(run):
    emitted = {
        (group["Namespace"], metric["Name"], dimension, record[dimension])
        for record in run.records
        for group in record.get("_aws", {}).get("CloudWatchMetrics", ())
        for metric in group["Metrics"]
        for [dimension] in group["Dimensions"]
    }
    widgets = json.loads(run.template.properties("Dashboard")["DashboardBody"])["widgets"]
    charted = {tuple(row) for widget in widgets for row in widget["properties"].get("metrics", ())}
    watched = {
        (alarm["Namespace"], alarm["MetricName"], dimension["Name"], dimension["Value"])
        for alarm in run.template.of_type("AWS::CloudWatch::Alarm")
        for dimension in alarm["Dimensions"]
    }
    assert {row for row in charted if not row[0].startswith("AWS/")} == emitted
    assert {row for row in watched if not row[0].startswith("AWS/")} <= emitted
    assert {row[1] for row in emitted} == set(telemetry.METRIC_UNITS)


def queries(run):
    text = " ".join(q["QueryString"] for q in run.template.of_type("AWS::Logs::QueryDefinition"))
    lists = " ".join(re.findall(r"fields (.*)", text))
    named = {*re.findall(r"(\w+)\.0", text), *re.findall(r", (\w+)", lists), "level"}
    assert named <= {field for record in run.records for field in record}


def privacy(run):
    text = json.dumps(run.records)
    assert [item for item in ("private question", "An answer", *run.secrets) if item in text] == []
    assert len(turns_without_a_webhook(run.records)) == 3


def turns_without_a_webhook(records):
    turns = {
        message: {record["turn"] for record in records if record.get("message") == message}
        for message in ("Message accepted", "Send accepted", "Turn ended")
    }
    return turns["Turn ended"] - turns["Message accepted"] - turns["Send accepted"]


def records_in(stream):
    """Threads share the stream here, so a line can hold two records."""
    lines = stream.getvalue().replace("}{", "}\n{").splitlines()
    return [json.loads(line) for line in lines if line]
