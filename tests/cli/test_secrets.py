from pathlib import Path

import pytest

from driplet.runtime.services import Services
from tests.deploy.template import Resolved

TOKEN = "123456:the-telegram-token"


def seen_by_functions(owner):
    """Through the path that the template gives them."""
    variables = Resolved({"AWS::StackName": owner.name}).variables("WorkerFunction")
    services = Services(variables)
    services.read_secrets()
    return {name: value for name, value in services.settings.items() if not variables.get(name)}


def from_file(owner, text, *more):
    Path(".env").write_text(text)
    return owner.run("secrets", "set", "--from", ".env", *more)


def test_a_file_reaches_the_functions_encrypted_with_a_made_up_webhook_secret(owner, stack):
    text = f"TELEGRAM_BOT_TOKEN={TOKEN}\nLLM_MODEL=\nAWS_SECRET_ACCESS_KEY=mine\nSHOP_KEY=a$b\n"
    code, output = from_file(owner, text)
    settings = seen_by_functions(owner)
    secret = settings.pop("TELEGRAM_WEBHOOK_SECRET")
    assert (code, settings) == (0, {"TELEGRAM_BOT_TOKEN": TOKEN, "SHOP_KEY": "a$b"})
    assert len(secret) > 40
    stored = stack.aws.client("ssm").get_parameters_by_path(Path=f"/driplet/{owner.name}")
    assert {item["Type"] for item in stored["Parameters"]} == {"SecureString"}

    output += from_file(owner, text)[1] + owner.run("secrets", "list")[1]
    assert seen_by_functions(owner)["TELEGRAM_WEBHOOK_SECRET"] == secret
    assert not any(value in output for value in (TOKEN, secret, "a$b", "mine"))
    assert owner.run("secrets", "get", "telegram_webhook_secret") == (0, f"{secret}\n")


def test_the_interview_asks_for_the_model_and_each_chosen_channel(owner):
    answers = ["anthropic", "a-model", "a-key", "", "fax", "WhatsApp, web", "access", "app", ""]
    assert owner.run("secrets", "set", typed="\n".join(answers) + "\n")[0] == 0
    settings = seen_by_functions(owner)
    assert settings.pop("META_VERIFY_TOKEN") != settings.pop("WEB_TOKEN_SECRET")
    assert settings == {
        "LLM_PROVIDER": "anthropic",
        "LLM_MODEL": "a-model",
        "LLM_API_KEY": "a-key",
        "WHATSAPP_ACCESS_TOKEN": "access",
        "META_APP_SECRET": "app",
    }


def test_one_setting_can_be_changed_rotated_and_removed(owner):
    owner.store(WEB_TOKEN_SECRET="old", LLM_MODEL="old", HISTORY_DAYS="5")
    owner.run("secrets", "set", "llm_model", typed=" new \n")
    owner.run("secrets", "set", "--generate", "WEB_TOKEN_SECRET")
    owner.run("secrets", "unset", "HISTORY_DAYS")
    settings = seen_by_functions(owner)
    assert len(settings.pop("WEB_TOKEN_SECRET")) > 40
    assert settings == {"LLM_MODEL": "new"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("LLM_PROVIDER=demo", "LLM_PROVIDER must be one of"),
        ("LLM_API=completions", "one of responses, chat"),
        ("LLM_EFFORT=hard", "LLM_EFFORT must be one of"),
        ("TELEGRAM_BOT_TOKEN=bot123:abc", "@BotFather's token"),
        ("TELEGRAM_WEBHOOK_SECRET=a b", "letters, digits"),
        ("DISCORD_PUBLIC_KEY=abc", "64 hex digits"),
        ("MAX_TURNS_PER_DAY=10,000", "plain digits"),
        ("SHOP_KEY=" + "é" * 2049, "4096 bytes"),
        ("ALLOWED_USERS=telegram:1, 12345", "has '12345'"),
        ("WEB_ALLOWED_ORIGINS=shop.example", "https://shop.example"),
        ("WEB_ALLOWED_ORIGINS=https://*.shop.example", "no path or *"),
        ("WEB_ALLOWED_ORIGINS=https://shop.example/help", "no path or *"),
        ("WEB_TOKEN_SECRET=hunter2", "32 or more"),
        ("LOG_ERROR_TEXT=1", "true or false"),
        ("LLM_BASE_URL=models.example/v1", "https://"),
        ("just words", "line 2"),
    ],
    ids=lambda value: value[:20],
)
def test_one_bad_value_stores_nothing(owner, line, cause):
    code, output = from_file(owner, f"LLM_MODEL=fine\n{line}\n")
    assert (code, seen_by_functions(owner)) == (1, {})
    assert cause in output


def test_likely_mistakes_are_pointed_out(owner):
    text = "TELEGRAM_TOKEN=x\nLLM_BASE_URL=http://localhost:11434/v1\nSLACK_BOT_TOKEN=xoxb-1\n"
    output = from_file(owner, text)[1]
    assert "did you mean TELEGRAM_BOT_TOKEN" in output
    assert "Lambda cannot reach" in output
    assert "SLACK_SIGNING_SECRET is not set" in output


def test_a_value_on_the_command_line_is_refused_and_not_repeated(owner):
    code, output = owner.run("secrets", "set", "LLM_API_KEY=sk-private")
    assert code == 1
    assert "sk-private" not in output


def test_a_pasted_line_is_stored_as_its_value(owner):
    owner.run("secrets", "set", "TELEGRAM_BOT_TOKEN", typed=f'TELEGRAM_BOT_TOKEN="{TOKEN}"\u200b\n')
    assert seen_by_functions(owner)["TELEGRAM_BOT_TOKEN"] == TOKEN


def test_the_interview_asks_for_instagrams_own_secret(owner):
    answers = ["", "", "", "", "instagram", "access", "metas", "instagrams"]
    assert owner.run("secrets", "set", typed="\n".join(answers) + "\n")[0] == 0
    assert seen_by_functions(owner)["INSTAGRAM_APP_SECRET"] == "instagrams"
