"""`driplet dev` and `driplet chat`, run from a folder with no project."""

import os
import signal
import socket
import subprocess
import sys
import threading

import pytest
import uvicorn
from typer.testing import CliRunner

from driplet.cli.app import app
from driplet.local.demo_model import NOTICE
from driplet.local.simulators import TelegramSimulator
from tests.local.held import PATIENCE, eventually

PING_BOT = """
import asyncio
from driplet import Bot

bot = Bot()

@bot.when("ping")
async def ping(ctx):
    await ctx.reply("pong")
    await asyncio.sleep(0.5)
    await ctx.reply("again")
"""


@pytest.fixture
def driplet(tmp_path):
    started = []

    def start(*arguments):
        command = [sys.executable, "-c", "from driplet.cli import main; main()", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environ = {"PATH": os.environ["PATH"], "PYTHONUTF8": "1"}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=environ, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def telegram():
    sim = TelegramSimulator()
    server = uvicorn.Server(uvicorn.Config(sim.app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield sim, f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.mark.slow
def test_dev_polls_with_only_a_token_and_finishes_its_reply_on_sigterm(driplet, telegram, tmp_path):
    sim, url = telegram
    token = sim.credentials["TELEGRAM_BOT_TOKEN"]
    (tmp_path / ".env").write_text(f"TELEGRAM_BOT_TOKEN={token}\nTELEGRAM_API_URL={url}\n")
    sim.queue((chat := sim.open_chat()).say("hello"))
    process = driplet("dev", "--port=0", "--aws-port=0", "--poll")
    eventually(lambda: chat.draft or chat.messages)
    process.send_signal(signal.SIGTERM)
    out, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0
    assert chat.messages[-1].shown.endswith(NOTICE[-12:-1])
    assert all(
        part in out for part in ("http://127.0.0.1:", "built-in", "@driplet_bot", "whatsapp")
    )
    assert "Turn ended" in log
    assert not any(noise in out + log for noise in (token, "Traceback", "{"))


def test_dev_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TELEGRAM_BOT_TOKEN", raising=False)
    monkeypatch.setattr(signal, "signal", lambda *handling: None)
    result = CliRunner().invoke(app, ["dev", "--poll"])
    assert result.exit_code == 1
    assert result.output.startswith("Error: --poll needs TELEGRAM_BOT_TOKEN")


def test_chat_starts_its_own_stack_and_simulates_even_a_real_channel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("SLACK_BOT_TOKEN=xoxb-1\n")
    (tmp_path / "mine.py").write_text(PING_BOT)
    result = CliRunner().invoke(app, ["chat", "ping", "--channel=slack", "--app=mine.py"])
    assert (result.exit_code, result.output) == (0, "pong\n\nagain\n")
