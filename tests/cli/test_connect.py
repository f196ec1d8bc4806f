import re
from pathlib import Path

import pytest
import yaml

from driplet.channels.telegram import ALLOWED_UPDATES
from driplet.local.simulators.installs import (
    SLACK_SCOPES,
    discord_allows_direct_messages,
    slack_delivers,
)
from tests.cli.conftest import API


@pytest.fixture(autouse=True)
def deployed(owner):
    owner.deploy()


def test_telegram_gets_the_webhook_secret_updates_and_commands_but_only_with_consent(owner, stack):
    account = stack.sims["telegram"].account
    account.webhook_url = "https://old.invalid/a-secret-path"
    owner.store("TELEGRAM", TELEGRAM_WEBHOOK_SECRET="stored-secret")
    code, output = owner.run("connect", "telegram", typed="n\n")
    assert (code, account.webhook_url) == (1, "https://old.invalid/a-secret-path")
    assert "old.invalid" in output and "a-secret-path" not in output

    assert owner.run("connect", "Telegram", typed="y\n")[0] == 0
    assert account.webhook_url == f"{API}/webhooks/telegram"
    assert (account.webhook_secret, account.allowed_updates) == ("stored-secret", ALLOWED_UPDATES)
    menu = {item["command"]: item["description"] for item in account.commands}
    assert menu.keys() == {"start", "reset", "play", "stop"}
    assert menu["play"] == "Play a song"


def test_discord_gets_the_endpoint_and_slash_commands(owner, stack):
    sim = stack.sims["discord"]
    owner.store("DISCORD_PUBLIC", "DISCORD_API")
    assert "rejected the token" in owner.run("connect", "discord", typed="wrong\n")[1]
    code, output = owner.run("connect", "discord", typed=f"{sim.bot_token}\n")
    assert (code, sim.endpoint_url) == (0, f"{API}/webhooks/discord")
    required = {c["name"]: [option["required"] for option in c["options"]] for c in sim.commands}
    assert required == {"ask": [True, False], "play": [False], "start": [], "reset": [], "stop": []}
    assert sim.bot_token not in output
    assert discord_allows_direct_messages(re.search(r"1\. .*(https://\S+)", output)[1])
    assert "driplet secrets set DISCORD_BOT_TOKEN" in output

    owner.store("DISCORD")
    code, output = owner.run("connect", "discord")
    assert (code, "DISCORD_BOT_TOKEN" in output) == (0, False)

    owner.store(DISCORD_PUBLIC_KEY="0" * 64)
    assert "not the key of" in owner.run("connect", "discord", typed=f"{sim.bot_token}\n")[1]


def test_slack_owners_get_a_manifest(owner):
    owner.store("SLACK")
    manifest = yaml.safe_load(owner.run("connect", "slack")[1].split("\n\n")[1])
    assert manifest["settings"]["event_subscriptions"]["request_url"] == f"{API}/webhooks/slack"
    scopes = manifest["oauth_config"]["scopes"]["bot"]
    assert set(scopes) == SLACK_SCOPES
    events = manifest["settings"]["event_subscriptions"]["bot_events"]
    assert [slack_delivers(event, scopes) for event in events] == [True] * 3
    assert manifest["settings"]["interactivity"]["request_url"] == f"{API}/webhooks/slack"


def test_what_is_missing_or_wrong_is_named(owner):
    assert "secrets set TELEGRAM_BOT_TOKEN" in owner.run("connect", "telegram")[1]
    assert "there is no stack other" in owner.run("connect", "telegram", "--stack", "other")[1]
    owner.store("TELEGRAM", TELEGRAM_BOT_TOKEN="1:revoked-token")
    code, output = owner.run("connect", "telegram")
    assert (code, output) == (1, "Error: Telegram rejected the token: check TELEGRAM_BOT_TOKEN\n")
    Path("functions/bot.py").unlink()
    assert "see --app" in owner.run("connect", "telegram")[1]
    Path("samconfig.toml").unlink()
    assert "--stack" in owner.run("connect", "telegram")[1]
