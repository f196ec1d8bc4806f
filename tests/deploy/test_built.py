"""What `sam build` and the wheel hold. `make test-slow` builds first."""

import json
import os
import re
import shlex
import shutil
import sys
import time

import httpx
import jwt
import pytest

from driplet.cli.scaffold import write_project
from driplet.cli.wheel import Wheel
from driplet.local import emulator
from driplet.local.demo_model import NOTICE
from driplet.local.events import function_settings
from driplet.local.server import BUILT_IN_BOT
from driplet.local.stack import Stack
from tests.deploy.projects import SHOP_REPLY, UV, add_shop, environ, run, share_tools
from tests.deploy.template import ROOT

pytestmark = pytest.mark.slow


def test_the_layer_is_for_arm64_and_holds_nothing_local():
    layer = ROOT / ".aws-sam/build/Layer/python"
    assert not {"cli", "local", "project", "testing"} & set(os.listdir(layer / "driplet"))
    assert not {"moto", "typer", "pytest"} & set(os.listdir(layer))
    machines = {path.read_bytes()[18] for path in layer.rglob("*.so")}
    assert machines == {183}  # ELF's number for AArch64.


def test_every_module_is_compiled_when_the_build_has_lambdas_python():
    version = run(ROOT / emulator.PYTHON, "-V", cwd=ROOT)
    modules = list((ROOT / ".aws-sam/build").rglob("*.py"))
    compiled = [m for m in modules if (m.parent / f"__pycache__/{m.stem}.cpython-314.pyc").exists()]
    assert modules
    assert (compiled == modules) == version.startswith("Python 3.14")


def test_the_built_chat_function_streams_when_its_script_starts_it(monkeypatch):
    monkeypatch.chdir(ROOT)
    [port], secret = emulator.free_ports(1), "s" * 32
    token = jwt.encode({"sub": "visitor", "exp": time.time() + 600}, jwt.Key.load(secret, "HS256"))
    with Stack(BUILT_IN_BOT) as stack:
        settings = function_settings(stack.url, stack.aws.url, stack.aws.name)
        settings |= {"AWS_LWA_PORT": str(port), "WEB_TOKEN_SECRET": secret}
        given = emulator.built_environ(settings)
        with emulator.serving(["./chat.sh"], emulator.BUILD / "ChatFunction", given, port):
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


def reply_under(*dev, driplet, cwd, text="hello"):
    """Starts the dev server, and returns what `driplet chat` then shows."""
    port, aws_port = emulator.free_ports(2)
    command = [part.format(f"--port={port}", f"--aws-port={aws_port}") for part in map(str, dev)]
    with emulator.serving(command, cwd, environ(), port, cwd / "dev.log"):
        httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False, timeout=120)
        shown = run(driplet, "chat", text, f"--port={port}", cwd=cwd)
        assert "Message accepted" in (cwd / "dev.log").read_text()
    return " ".join(shown.split())


def install_plain_then_as_advised(requirement, folder):
    """Returns the command."""
    run(UV, "venv", "-q", "--python", sys.executable, "venv", cwd=folder)
    run(UV, "pip", "install", "-q", "--python", "venv/bin/python", requirement, cwd=folder)
    installed = run(UV, "pip", "freeze", "--python", "venv/bin/python", cwd=folder)
    assert not re.search("boto|fastapi|uvicorn|powertools", installed)
    run("venv/bin/python", "-c", "from driplet import *; import driplet.testing", cwd=folder)

    driplet = folder / "venv/bin/driplet"
    assert run(driplet, "--version", cwd=folder).startswith("driplet ")
    uv, *advice = shlex.split(run(driplet, "init", "bot", cwd=folder, fails=True).splitlines()[-1])
    assert uv == "uv"
    run(UV, *advice, cwd=folder)
    return driplet


def test_the_wheel_makes_a_project_whose_modules_work_in_dev_tests_and_invoke(tmp_path):
    run(UV, "build", "-q", "--wheel", "-o", tmp_path, cwd=ROOT)
    [wheel] = tmp_path.glob("*.whl")
    driplet = install_plain_then_as_advised(wheel, tmp_path)
    assert "a few letters at a time" in reply_under(
        driplet, "dev", "{0}", "{1}", driplet=driplet, cwd=tmp_path
    )

    project = tmp_path / "my bot"
    run(driplet, "init", project, cwd=tmp_path)
    [carried] = project.glob("layers/shared/*.whl")
    assert Wheel.read(carried).under("driplet/") == Wheel.read(wheel).under("driplet/")
    shutil.rmtree(tmp_path / "venv")
    add_shop(project)

    assert " passed" in run("make", "test", cwd=project)
    own = project / ".venv/bin/driplet"
    assert SHOP_REPLY in reply_under(
        "make", "dev", "ARGS={} {}", driplet=own, cwd=project, text="/shop"
    )
    run(own, "events", "/shop", "--aws-port", str(*emulator.free_ports(1)), cwd=project)
    assert SHOP_REPLY in run("make", "invoke", "EVENT=events/telegram.json", cwd=project)
    assert "updated" not in run(own, "upgrade", cwd=project)


def test_a_git_url_makes_a_project_that_streams(tmp_path):
    driplet = install_plain_then_as_advised(f"driplet @ git+{ROOT.as_uri()}", tmp_path)
    run(driplet, "init", "bot", cwd=tmp_path)
    shown = reply_under(driplet, "dev", "{0}", "{1}", driplet=driplet, cwd=tmp_path / "bot")
    assert "a few letters at a time" in shown


def test_a_build_has_one_version_of_each_package_as_lambda_needs_it(tmp_path):
    write_project(tmp_path)
    share_tools(tmp_path)
    wanted, script = tmp_path / "functions/requirements.txt", tmp_path / "functions/chat.sh"
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    # A Python that is not Lambda's, which must not decide the markers.
    build = ("make", "build", "BUILD_PYTHON=python3.15")
    only_there = 'python_version == "3.14" and platform_machine == "aarch64"'
    wanted.write_text(f"httpx<0.29\r\ntomli-w; {only_there}\r\n", "utf-8-sig")
    run(*build, cwd=tmp_path, umask=0o077)

    built = tmp_path / ".aws-sam/build"
    [httpx_home] = built.rglob("httpx-*.dist-info")
    assert str(httpx_home.relative_to(built)).startswith("Layer/python/httpx-0.28.")
    homes = sorted(path.parent.name for path in built.rglob("tomli_w"))
    assert homes == ["ChatFunction", "WorkerFunction"]
    assert {path.stat().st_mode & 0o777 for path in built.glob("*/**/*")} == {0o644, 0o755}
    assert (built / "ChatFunction/chat.sh").stat().st_mode & 0o001
    assert b"\r" not in (built / "ChatFunction/chat.sh").read_bytes()

    wanted.write_text("httpx<0.20\n")
    refusal = run(*build, cwd=tmp_path, fails=True)
    assert "cannot be installed together" in refusal
    assert "httpx<0.20" in refusal
