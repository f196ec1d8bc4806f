"""What `sam build` and the wheel hold. `make test-slow` builds first."""

import json
import os
import shutil
import subprocess
import sys
import time
import zipfile

import httpx
import jwt
import pytest

from driplet.local import emulator
from driplet.local.demo_model import NOTICE
from driplet.local.events import function_settings
from driplet.local.server import BUILT_IN_BOT
from driplet.local.stack import Stack
from tests.deploy.template import ROOT

pytestmark = pytest.mark.slow

UV = shutil.which("uv", path=os.path.dirname(sys.executable))
# A make that runs the tests must not pass its options on.
ENVIRON = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=ENVIRON, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_layer_is_for_arm64_and_holds_nothing_local():
    layer = ROOT / ".aws-sam/build/Layer/python"
    assert not {"cli", "local", "project", "testing.py"} & set(os.listdir(layer / "driplet"))
    assert not {"moto", "typer", "pytest"} & set(os.listdir(layer))
    machines = {path.read_bytes()[18] for path in layer.rglob("*.so")}
    assert machines == {183}  # ELF's number for AArch64.


def test_every_module_is_compiled_when_the_build_has_lambdas_python():
    version = run(ROOT / emulator.PYTHON, "-V", cwd=ROOT)
    modules = list((ROOT / ".aws-sam/build").rglob("*.py"))
    compiled = [m for m in modules if (m.parent / f"__pycache__/{m.stem}.cpython-313.pyc").exists()]
    assert modules
    assert (compiled == modules) == version.startswith("Python 3.13")


def test_the_built_chat_function_streams_when_its_script_starts_it(monkeypatch):
    monkeypatch.chdir(ROOT)
    [port], secret = emulator.free_ports(1), "s" * 32
    token = jwt.encode({"sub": "visitor", "exp": time.time() + 600}, jwt.Key.load(secret, "HS256"))
    with Stack(BUILT_IN_BOT) as stack:
        settings = function_settings(stack.url, stack.aws.url, stack.aws.name)
        settings |= {"AWS_LWA_PORT": str(port), "WEB_TOKEN_SECRET": secret}
        environ = emulator.built_environ(settings)
        with emulator.serving(["./chat.sh"], emulator.BUILD / "ChatFunction", environ, port):
            lines = httpx.post(
                f"http://127.0.0.1:{port}/chat",
                json={"text": "hello"},
                headers={"authorization": f"Bearer {token}"},
                trust_env=False,
                timeout=60,
            ).text.splitlines()
    frames = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    assert len(frames) > 10
    assert frames[-1]["fullText"].endswith(NOTICE)


def install(requirement, folder):
    run(UV, "venv", "-q", "--python", sys.executable, "venv", cwd=folder)
    run(UV, "pip", "install", "-q", "--python", "venv/bin/python", requirement, cwd=folder)
    return folder / "venv/bin/driplet"


def reply_under(*dev, driplet, cwd):
    """Starts the dev server, and returns what `driplet chat` then shows."""
    port, aws_port = emulator.free_ports(2)
    command = [part.format(f"--port={port}", f"--aws-port={aws_port}") for part in map(str, dev)]
    with emulator.serving(command, cwd, ENVIRON, port, cwd / "dev.log"):
        httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, timeout=120)
        shown = run(driplet, "chat", "hello", f"--port={port}", cwd=cwd)
        assert "Message accepted" in (cwd / "dev.log").read_text()
    return " ".join(shown.split())


def test_the_wheel_makes_a_project_that_sets_itself_up_streams_and_builds(tmp_path):
    run(UV, "build", "-q", "--wheel", "-o", tmp_path, cwd=ROOT)
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert [name for name in names if name.endswith("/turn.py")] == ["driplet/runtime/turn.py"]

    driplet = install(f"{wheel}[local]", tmp_path)
    assert "a few letters at a time" in reply_under(
        driplet, "dev", "{0}", "{1}", driplet=driplet, cwd=tmp_path
    )

    project = tmp_path / "my bot"
    run(driplet, "init", project, cwd=tmp_path)
    (project / "functions/requirements.txt").write_text("six\n")
    with (project / "functions/bot.py").open("a") as bot:
        bot.write("import six\n")
    assert "a few letters at a time" in reply_under(
        "make", "dev", "ARGS={} {}", driplet=driplet, cwd=project
    )

    run(ROOT / ".venv-sam/bin/sam", "build", cwd=project)
    built = project / ".aws-sam/build"
    assert (built / "Layer/python/driplet/runtime/turn.py").exists()
    assert sorted(p.parent.name for p in built.glob("*/six.py")) == [
        "ChatFunction",
        "WorkerFunction",
    ]


def test_a_git_url_makes_a_project_that_streams(tmp_path):
    driplet = install(f"driplet[local] @ git+{ROOT.as_uri()}", tmp_path)
    run(driplet, "init", "bot", cwd=tmp_path)
    shown = reply_under(driplet, "dev", "{0}", "{1}", driplet=driplet, cwd=tmp_path / "bot")
    assert "a few letters at a time" in shown
