import re

import pytest

from driplet.channels.registry import PLATFORMS
from driplet.channels.telegram import ALLOWED_UPDATES
from tests.cli.conftest import API


@pytest.fixture(autouse=True)
def account(stack):
    account = stack.sims["telegram"].account
    account.webhook_url, account.webhook_error = f"{API}/webhooks/telegram", None
    account.allowed_updates = ALLOWED_UPDATES
    return account


def failures(owner):
    code, output = owner.run("doctor")
    found = dict(re.findall(r"FAIL  (.*?): (.*)", output))
    assert code == bool(found)
    return found


def test_a_sound_stack_passes_and_no_secret_is_shown(owner, stack):
    owner.deploy(WebChat="true")
    stack.sims["messenger"].account.scopes.add("pages_read_engagement")
    owner.store("", WEB_ALLOWED_ORIGINS="https://example.com")
    code, output = owner.run("doctor")
    assert code == 0, output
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
        ({"SLACK_SIGNING_SECRET": "rotated"}, "slack webhook", "wait 2 minutes"),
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
