import logging
import time

import pytest

from driplet.channels.registry import PLATFORMS
from driplet.channels.telegram import ALLOWED_UPDATES
from driplet.runtime.telemetry import _Formatter
from tests.cli.accounts import findings
from tests.cli.conftest import API

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def account(stack):
    account = stack.sims["telegram"].account
    account.webhook_url, account.webhook_error = f"{API}/webhooks/telegram", None
    account.allowed_updates = ALLOWED_UPDATES
    return account


def failures(owner):
    return findings(owner)[1]


def test_a_sound_stack_passes_and_no_secret_is_shown(owner, stack):
    owner.deploy(WebChat="true")
    owner.store("", WEB_ALLOWED_ORIGINS="https://example.com")
    for name in ("whatsapp", "messenger", "instagram", "discord"):
        owner.run("connect", name)
    code, output = owner.run("doctor")
    assert code == 0, output
    assert "ok    worker: loads the bot, and calls the model with its own role" in output
    assert all(f"ok    {name} webhook" in output for name in PLATFORMS)
    assert not any(secret in output for secret in stack.settings.secrets())


def test_an_empty_stack_is_told_what_to_set(owner):
    owner.deploy(WebChat="true")
    found = failures(owner)
    assert found.keys() == {"model", "web chat"}
    assert "LLM_PROVIDER" in found["model"]


@pytest.mark.parametrize(
    ("change", "check", "advice"),
    [
        ({"SLACK_BOT_TOKEN": "xoxb-revoked"}, "slack token", "SLACK_BOT_TOKEN"),
        ({"SLACK_SIGNING_SECRET": "rotated"}, "slack webhook", "refuses the stored secret"),
        ({"LLM_BASE_URL": f"{API}/wrong"}, "model", "LLM_BASE_URL"),
        ({"LLM_PROVIDER": "bedrock"}, "model", "BedrockModel"),
        ({"WHATSAPP_ACCESS_TOKEN": "a-token"}, "settings", "META_APP_SECRET"),
        ({"ALLOWED_USERS": "12345"}, "settings", "telegram:12345"),
        ({"DISCORD_PUBLIC_KEY": "short"}, "discord token", "64 hex digits"),
    ],
)
def test_each_fault_fails_its_own_check_with_advice(owner, change, check, advice):
    owner.deploy()
    owner.store("LLM", "SLACK", **change)
    found = failures(owner)
    assert list(found) == [check]
    assert advice in found[check]


def test_telegrams_own_view_of_the_webhook_is_reported(owner, account):
    owner.deploy()
    owner.store("LLM", "TELEGRAM")
    account.webhook_error = "Wrong response from the webhook: 401 Unauthorized"
    assert (
        "401 Unauthorized; run `driplet connect telegram`" in failures(owner)["telegram delivery"]
    )
    account.allowed_updates = ["message", "business_message"]
    assert "stopped_message_generation" in failures(owner)["telegram delivery"]
    account.webhook_url = ""
    assert "nowhere" in failures(owner)["telegram delivery"]


def test_a_raised_alarm_is_named(owner, stack):
    topic, watch = owner.deploy()["AlarmTopic"], stack.aws.client("cloudwatch")
    owner.store("LLM", "SLACK")
    watch.put_metric_alarm(
        AlarmName="shop-DailyCap", AlarmActions=[topic], EvaluationPeriods=1,
        ComparisonOperator="GreaterThanThreshold",
    )  # fmt: skip
    watch.set_alarm_state(AlarmName="shop-DailyCap", StateValue="ALARM", StateReason="a test")
    found = failures(owner)
    watch.delete_alarms(AlarmNames=["shop-DailyCap"])
    assert "shop-DailyCap raised" in found["alarms"]


def test_slacks_scopes_fail_or_warn_by_what_is_lost(owner, stack):
    owner.deploy()
    owner.store("LLM", "SLACK")
    lost = ("files:read", "users:read", "channels:history", "groups:history", "mpim:history")
    stack.sims["slack"].missing_scopes = lost
    warned, failed = findings(owner)
    assert failed == {}
    assert all(scope in warned["slack token"] for scope in lost)
    stack.sims["slack"].missing_scopes = ("chat:write",)
    assert "lacks chat:write" in failures(owner)["slack token"]


def test_a_delivery_that_no_api_shows_is_proven_only_by_the_log(owner, stack, monkeypatch):
    owner.deploy()
    owner.store("LLM", "SLACK", "DISCORD_PUBLIC", "DISCORD_API")
    logs, group = stack.aws.client("logs"), {"logGroupName": f"/driplet/{owner.name}"}
    record = logging.makeLogRecord({"msg": "Message accepted", "channel": "slack"})
    event = {"timestamp": int(time.time() - 60) * 1000, "message": _Formatter().format(record)}
    logs.create_log_stream(**group, logStreamName="webhook")
    logs.put_log_events(**group, logStreamName="webhook", logEvents=[event])
    warned, failed = findings(owner)
    assert (list(warned), failed) == (["discord delivery"], {})

    monkeypatch.setenv("DISCORD_BOT_TOKEN", stack.sims["discord"].bot_token)
    assert "nowhere" in failures(owner)["discord delivery"]
    owner.run("connect", "discord")
    assert findings(owner) == ({}, {})
    owner.store(DISCORD_BOT_TOKEN="wrong")
    assert "rejected the token" in failures(owner)["discord token"]


@pytest.mark.parametrize(
    ("unreserved", "reserved", "fails", "advice"),
    [
        (10, {}, False, "Service Quotas"),
        (1, {}, True, "too few"),
        (1000, {"WorkerFunction": 0}, True, "WorkerFunction is switched off"),
    ],
)
def test_too_little_concurrency_is_named(owner, unreserved, reserved, fails, advice):
    owner.deploy()
    owner.store("LLM", "TELEGRAM")
    owner.functions.unreserved, owner.functions.reserved = unreserved, reserved
    assert advice in findings(owner)[fails]["concurrency"]


def test_the_app_option_names_the_bot_whose_model_is_tried(owner):
    owner.deploy()
    owner.store("LLM", "TELEGRAM")
    assert "elsewhere.py did not load" in owner.run("doctor", "--app", "elsewhere.py")[1]


def test_voice_notes_are_said_to_need_a_model_without_failing(owner):
    owner.deploy()
    owner.store("LLM", "TELEGRAM")
    code, output = owner.run("doctor")
    assert code == 0 and "voice notes need STT_MODEL" in output
    owner.store(STT_MODEL="a-model")
    assert "voice notes" not in owner.run("doctor")[1]
