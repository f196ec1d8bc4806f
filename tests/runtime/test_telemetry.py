import json
import subprocess
import sys
from urllib.parse import quote, urlencode

import pytest

from driplet.local.dotenv import read_settings
from driplet.local.project import project_root
from driplet.runtime import secrecy, telemetry
from driplet.runtime.secrecy import is_secret
from driplet.runtime.settings import Settings

DATABASE = "postgres://shop:tr0ub%40dor@db.internal:5432/orders"
HOOK = "https://hooks.example/services/T01/B02/q8ZkfjWmcuRtyalPxnebVo"


@pytest.fixture(autouse=True)
def no_other_secrets(monkeypatch):
    monkeypatch.setattr(telemetry, "_secrets", set())


def redacted(text, **settings):
    telemetry.configure(Settings(settings))
    return telemetry.redact(text)


def test_a_secret_that_holds_others_is_hidden_whole():
    parts = [f"inner-{number:02d}" for number in range(50)]
    whole = "/".join(parts)
    telemetry.configure(Settings({f"N{n}_TOKEN": s for n, s in enumerate([*parts, whole])}))
    assert telemetry.redact(f"a {whole} b {parts[3]}") == "a [secret] b [secret]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SHOP_KEY", "own-key"),
        ("DATABASE_URL", DATABASE),
        ("SLACK_WEBHOOK_URL", HOOK),
        ("MAGIC_WORD", "opensesame"),
        ("LLM_BACKUP_LOGIN", "opensesame"),
        ("CARD", "4111111111111111"),
        ("DOOR_PIN", "482913"),
        ("PUBLIC_API_TOKEN", "opensesame"),
        ("AWS_SESSION_TOKEN", "opensesame"),
    ],
)
def test_a_setting_is_secret_whatever_its_name(name, value):
    assert redacted(f"no: {value}.", **{name: value}) == "no: [secret]."


def test_trivial_public_and_wiring_values_stay():
    settings = {
        "SHOP_OPEN": "true",
        "SHOP_BETA": "Disabled",
        "STAGE": "production",
        "TIMEOUT_MS": "300000",
        "VAT": "0.1925",
        "PUBLIC_SHOP_URL": "https://shop.example",
        "DISCORD_PUBLIC_KEY": "0123456789abcdef0123",
        "LLM_MODEL": "some-model-2026-10-01",
        "AWS_REGION": "eu-west-1",
        "DRIPLET_TABLE": "driplet-Table-1A2B3C4D5E",
    }
    text = " ".join(settings.values())
    assert redacted(text, **settings) == text


def test_each_of_driplets_settings_is_secret_by_name_or_listed_as_harmless():
    names = read_settings(project_root() / ".env.example")
    hidden = {name for name in names if Settings({name: "some-value"}).secrets()}
    assert hidden == set(filter(is_secret, names))


@pytest.mark.parametrize(
    ("name", "value", "part"),
    [
        ("DATABASE_URL", DATABASE, "tr0ub@dor"),
        ("DATABASE_URL", DATABASE, "tr0ub%40dor"),
        ("LLM_BASE_URL", "https://me:swordfish@llm.example/v1", "swordfish"),
        ("SLACK_WEBHOOK_URL", HOOK, "q8ZkfjWmcuRtyalPxnebVo"),
        ("ACCOUNT", '{"id": 1, "key": "a1b2c3d4e5f6a7b8c9"}', "a1b2c3d4e5f6a7b8c9"),
    ],
)
def test_the_secret_part_of_a_value_is_hidden_by_itself(name, value, part):
    assert redacted(f"denied ({part})", **{name: value}) == "denied ([secret])"


@pytest.mark.parametrize(
    "spell", [json.dumps, repr, quote, lambda s: urlencode({"": s}), lambda s: json.dumps(repr(s))]
)
def test_a_secret_is_hidden_when_escaped(spell):
    secret = 'kept "é\\ a/b\nkept'
    assert "kept" not in redacted(spell(secret), LOGIN=secret)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://shop:{}@db/orders",
        "redis://:{}@cache:6379",
        "jdbc:mysql://db/orders?user=a&Password={}&ssl=1",
    ],
)
@pytest.mark.parametrize("password", ["x", "1234", "p@ss:w/rd#é"])
def test_a_password_in_any_url_is_hidden(url, password):
    text, blanked = (f'no "{url.format(word)}" for a@b.example' for word in (password, "[secret]"))
    assert telemetry.redact(text) == blanked
    assert json.loads(telemetry.redact(json.dumps(text))) == blanked


def test_a_url_without_a_password_stays():
    text = "https://a.example:8443/@ana ssh://git@a.example:22/x http://[::1]:80/?to=a@b.example"
    assert telemetry.redact(text) == text


def test_of_a_developers_shell_only_what_looks_like_a_credential_is_hidden(monkeypatch):
    shell = {"USER": "margarita", "VIRTUAL_ENV": "/home/bike-shop-bot-2027/.venv", "HOOK": HOOK}
    monkeypatch.setattr(secrecy, "_SHELL", shell | {"SHOP_KEY": "own-key"})
    text = redacted(" ".join([*shell.values(), "own-key"]), SHOP_KEY="own-key", **shell)
    assert text == " ".join([*shell.values(), "[secret]"]).replace(HOOK[-22:], "[secret]")


def test_in_lambda_every_variable_but_its_own_is_the_bots():
    environ = {
        "AWS_LAMBDA_FUNCTION_NAME": "driplet-Worker-a1B2c3D4e5F6",
        "PATH": "/var/lang/bin:/opt/bin",
        "LD_LIBRARY_PATH": "/var/lang/lib",
        "LAMBDA_TASK_ROOT": "/var/task",
        "_HANDLER": "worker.handler",
        "LANG": "en_US.UTF-8",
        "MAGIC_WORD": "opensesame",
    }
    code = "print([s for item in os.environ.items() for s in secrets_in(*item)])"
    program = f"import os; from driplet.runtime.secrecy import secrets_in; {code}"
    printed = subprocess.check_output([sys.executable, "-c", program], env=environ, text=True)
    assert printed == "['opensesame']\n"
