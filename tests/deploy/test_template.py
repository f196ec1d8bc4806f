import json
import re

import pytest

from driplet.channels.registry import PLATFORMS
from driplet.cli.platforms.whatsapp import ACCOUNTS_SETTING
from driplet.local.dotenv import read_settings
from driplet.runtime.settings import is_secret
from driplet.store.table import Table
from tests.deploy.template import FUNCTIONS, ROOT, SOURCE, Resolved

FULL = Resolved({"WebChat": "true", "AlarmEmail": "ops@example.com"})
PACKAGE = ROOT / "layers/shared/driplet"


def test_every_setting_that_the_code_reads_is_wired_or_documented():
    source = "".join(
        path.read_text("utf-8")
        for part in ("runtime", "channels", "llm", "bot", "store")
        for path in (PACKAGE / part).rglob("*.py")
        if path.name != "__init__.py"
    )
    read = set(re.findall(r'"([A-Z]+(?:_[A-Z]+)+)"', source)) - {
        "ALL_NEW",
        "ALL_OLD",
        "AWS_LAMBDA_FUNCTION_NAME",
        "DRIPLET_APP",
    }
    read.add(ACCOUNTS_SETTING)  # Only the commands read it.
    wired = {name for name, value in FULL.variables("WebhookFunction").items() if value}
    assert wired == {
        "DRIPLET_TABLE",
        "DRIPLET_BUCKET",
        "DRIPLET_WORKER",
        "DRIPLET_READS",
        "DRIPLET_STATE_MACHINE",
        "DRIPLET_SECRETS_PATH",
        "POWERTOOLS_SERVICE_NAME",
    }
    assert read - wired == set(read_settings(ROOT / ".env.example"))
    manual = (ROOT / "docs/deploy.md").read_text("utf-8").partition("\n## Settings")[2]
    rows = re.findall(r"^\| (`.*?) \|", manual.partition("\n## ")[0], re.MULTILINE)
    assert read - wired == set(re.findall(r"`(\w+)`", " ".join(rows)))


@pytest.mark.parametrize("function", FUNCTIONS.values())
def test_no_function_is_given_a_secret(function):
    assert not any(value for name, value in FULL.variables(function).items() if is_secret(name))
    assert not any(is_secret(name.upper()) for name in SOURCE["Parameters"])


@pytest.mark.parametrize("function", FUNCTIONS.values())
def test_only_the_bot_may_call_bedrock_and_only_its_model(function):
    call = "bedrock:InvokeModelWithResponseStream"
    assert call not in FULL.actions(function)
    assert FULL.variables(function)["LLM_PROVIDER"] == ""

    stack = Resolved({"WebChat": "true", "BedrockModel": "maker.model-v1:0"})
    models = "arn:aws:bedrock:us-east-1::foundation-model/"
    assert stack.variables(function)["LLM_PROVIDER"] == "bedrock"
    assert stack.allows(function, call, models + "maker.model-v1:0") == ("Webhook" not in function)
    assert not stack.allows(function, call, models + "maker.dearer")


def test_no_function_can_read_another_stacks_secrets():
    paths = "arn:aws:ssm:us-east-1:123456789012:parameter/driplet"
    for function in FUNCTIONS.values():
        for path in (paths, f"{paths}/shop2", f"{paths}/other"):
            assert not FULL.allows(function, "ssm:GetParametersByPath", path)


def test_the_web_chat_is_off_until_asked_for_and_then_streams():
    assert "ChatFunction" not in Resolved().resources
    assert FULL.properties("ChatFunction")["FunctionUrlConfig"]["InvokeMode"] == "RESPONSE_STREAM"
    assert FULL.variables("ChatFunction")["AWS_LWA_INVOKE_MODE"] == "response_stream"


def test_items_expire_by_the_attribute_that_the_store_writes_and_history_outlives_the_stack():
    attribute = FULL.properties("Table")["TimeToLiveSpecification"]["AttributeName"]
    assert Table("t", None, lambda: 100).item(("a", "b"), 5)[attribute] == 105
    table = FULL.resources["Table"]
    assert table["DeletionPolicy"].startswith("Retain")
    assert table["UpdateReplacePolicy"] == "Retain"


def test_the_state_machine_gets_its_substitutions_and_outwaits_the_worker():
    machine = FULL.properties("StateMachine")
    text = (ROOT / machine["DefinitionUri"]).read_text()
    assert set(re.findall(r"\$\{(\w+)\}", text)) == set(machine["DefinitionSubstitutions"])
    tasks = [state for state in json.loads(text)["States"].values() if state["Type"] == "Task"]
    assert min(t["TimeoutSeconds"] for t in tasks) > FULL.properties("WorkerFunction")["Timeout"]


def test_each_channel_has_its_url_among_the_outputs():
    urls = " ".join(str(output["Value"]) for output in SOURCE["Outputs"].values())
    assert re.findall(r"/webhooks/(\w+)", urls) == list(PLATFORMS)


def test_each_alarm_notifies_the_topic_and_has_a_line_in_the_runbook():
    alarms = FULL.of_type("AWS::CloudWatch::Alarm")
    assert {tuple(alarm["AlarmActions"]) for alarm in alarms} == {("Alarms",)}
    runbook = (ROOT / "docs/operations.md").read_text("utf-8").partition("\n## Alarms")[2]
    lines = re.findall(r"^\| `(\w+)` \|", runbook.partition("\n## ")[0], re.MULTILINE)
    assert lines == [alarm["AlarmName"].removeprefix("shop-") for alarm in alarms]
