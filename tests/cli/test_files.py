import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from driplet import cli
from driplet.local import aws
from driplet.local.emulator import InvokeFailed, invoke
from tests.deploy.template import ROOT
from tests.local.held import eventually


@pytest.mark.slow
def test_new_events_are_answered_each_time_they_are_made(owner, stack, monkeypatch):
    monkeypatch.setattr(aws, "LOCAL_NAME", stack.aws.name)
    for _ in range(2):
        assert owner.run("events", "¿qué tal?", "--aws-port", stack.aws.url.split(":")[2])[0] == 0
        for path in Path("events").glob("*.json"):
            event = json.loads(path.read_text())
            if path.name == "worker.json":
                assert stack.worker(event) == {"wait": 0}
            elif path.name != "env.json":
                assert stack.webhook(event)["statusCode"] == 200
    chats = lambda: [chat for sim in stack.sims.values() for chat in sim.chats]  # noqa: E731
    eventually(lambda: sum(len(chat.messages) for chat in chats()) == 16)
    assert all(
        r.body["messages"][-1]["content"].endswith("¿qué tal?") for r in stack.model.requests
    )


@pytest.mark.parametrize(
    "text", ["", "[]", '{"update_id": 1}', '{"conversation": "slack:1"}', '{"entry": "1-a"}']
)
def test_the_emulator_names_a_file_that_is_no_event(tmp_path, text):
    (tmp_path / "odd.json").write_text(text)
    with pytest.raises(InvokeFailed, match=r"odd\.json"):
        invoke([tmp_path / "odd.json"])


@pytest.mark.parametrize(
    "field", ["version", "rawPath", "body", "headers", "requestContext", "sourceIp", "method"]
)
def test_the_emulator_names_a_missing_field_in_one_line(tmp_path, field):
    text = (ROOT / "events/slack.json").read_text().replace(f'"{field}"', '"other"')
    (tmp_path / "odd.json").write_text(text)
    with pytest.raises(InvokeFailed, match=rf"^\S*odd\.json: \S*{field}\S* is missing.*$"):
        invoke([tmp_path / "odd.json"])


def test_the_manual_is_at_hand_in_any_folder(owner):
    assert "deploy " in owner.run("docs")[1]
    assert owner.run("docs", "docs/deploy.md") == (0, (ROOT / "docs/deploy.md").read_text())
    assert owner.run("docs", "deploy.md#settings") == owner.run("docs", "deploy")
    assert owner.run("docs", "nothing")[0] == 2


def test_without_the_extra_the_advice_names_where_this_copy_came_from(monkeypatch):
    origin = {"url": "https://git.example/driplet", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    package = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(cli, "find_spec", lambda name: name != "moto")
    monkeypatch.setattr(cli.metadata, "distribution", lambda name: package)
    with pytest.raises(SystemExit) as stopped:
        cli.main()
    assert "install 'driplet[local] @ git+https://git.example/driplet@abc'" in str(stopped.value)


def test_help_loads_no_slow_library():
    code = "import sys, driplet.cli.app; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"boto3", "moto", "httpx", "fastapi"} & set(loaded.stdout.split())
