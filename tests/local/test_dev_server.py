"""The dev server over real sockets, with Slack set up as a real channel."""

import io
import logging
import socket
from pathlib import Path

import httpx
import pytest
import typer
from httpx_sse import connect_sse
from rich.console import Console
from typer.testing import CliRunner

from driplet.cli.chat import chat
from driplet.local.logs import readable_logs
from driplet.local.server import BUILT_IN_BOT, dev_server, find_app
from driplet.local.stack import simulated_channels
from driplet.local.terminal import NotDone, offers, open_session
from driplet.local.views import VIEWS
from driplet.runtime.settings import SettingError, Settings
from tests.local.held import PATIENCE, held_server

SITE = "http://localhost:3000"
SLACK_TOKEN = "xoxb-a-token-of-the-user"
HANDLERS = """
@bot.command("boom")
async def boom(ctx):
    raise ValueError("no bikes")
"""
PRIVATE = [
    "/",
    "/send",
    "/playground/setup",
    "/webhooks/telegram",
    "/chat/a/events",
    "/platforms/telegram/bot1/getMe",
    "/model/v1/models",
]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    settings = {
        "SLACK_BOT_TOKEN": SLACK_TOKEN,
        "SLACK_SIGNING_SECRET": "a-secret-of-the-user",
        "WEB_ALLOWED_ORIGINS": SITE,
        "ALLOWED_USERS": "slack:U1",
    }
    with held_server(tmp_path_factory.mktemp("app"), HANDLERS, **settings) as stack:
        yield stack


@pytest.fixture
def http(stack):
    with httpx.Client(base_url=stack.url, trust_env=False, timeout=PATIENCE) as http:
        yield http


def guarded(response):
    return response.status_code == 403 and "verify token" not in response.text


def converse(url, view, text, console):
    with open_session(url, view, console) as session:
        session.ask(text)


def run_chat(stack, *arguments, typed=None):
    app = typer.Typer()
    app.command()(chat)
    return CliRunner().invoke(app, [*arguments, "--port", str(httpx.URL(stack.url).port)], typed)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "localhost.other.example:8080"},
        {"origin": "https://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"x-forwarded-for": "192.0.2.1"},
    ],
    ids=str,
)
def test_other_origins_and_host_names_are_refused(http, headers):
    assert [path for path in PRIVATE if not guarded(http.get(path, headers=headers))] == []


@pytest.mark.parametrize(
    "headers", [{"host": "other.example"}, {"origin": "https://other.example"}]
)
def test_no_web_page_reaches_the_table(http, stack, headers):
    assert http.post(stack.aws.url, headers=headers).status_code == 403


def test_its_own_page_is_let_in(http, stack):
    assert [
        path for path in PRIVATE if guarded(http.get(path, headers={"origin": stack.url}))
    ] == []


@pytest.mark.parametrize(
    ("headers", "open_paths"),
    [
        ({"host": "host.docker.internal:8080"}, PRIVATE[-2:]),
        ({"origin": SITE}, ["/chat/a/events"]),
        ({"sec-fetch-site": "cross-site"}, ["/"]),
    ],
    ids=["sam local", "a listed site", "a link or an image"],
)
def test_some_callers_reach_only_what_they_need(http, headers, open_paths):
    assert [path for path in PRIVATE if not guarded(http.get(path, headers=headers))] == open_paths


def test_a_real_channel_may_come_through_a_tunnel_to_have_its_signature_checked(http):
    tunnel = {"host": "tunnel.example", "x-forwarded-for": "192.0.2.1"}
    assert http.post("/webhooks/slack", json={}, headers=tunnel).status_code == 401


def test_a_real_channel_has_no_simulated_chat(http, stack):
    assert [view for view in VIEWS if not offers(stack.url, view)] == ["slack"]
    answer = http.post("/playground/rooms/a/slack/say", json={"text": "hello"})
    assert (answer.status_code, answer.json()) == (409, {"error": "slack has no simulator running"})


def test_one_real_meta_channel_ends_the_simulators_that_share_its_secret():
    assert simulated_channels({"WHATSAPP_ACCESS_TOKEN": "a"}) == ["telegram", "discord", "slack"]


def test_web_frames_arrive_while_the_model_is_still_held(http, stack):
    stack.model.released = False
    headers = {"authorization": f"Bearer {http.post('/playground/token').json()['token']}"}
    with connect_sse(http, "POST", "/chat", json={"text": "One.| Two."}, headers=headers) as events:
        frames = (event.json() for event in events.iter_sse() if event.data)
        assert next(frames)["type"] == "start"
        assert next(frames) == {"type": "token", "text": "One."}
        stack.model.released = True
        assert list(frames)[-1] == {"type": "done", "fullText": "One. Two."}


@pytest.mark.parametrize("channel", [view for view in VIEWS if view != "slack"])
def test_chat_prints_only_the_final_text_to_a_pipe(stack, channel):
    asked = len(stack.model.requests)
    result = run_chat(stack, "Some **bold** words.", "--channel", channel)
    assert (result.exit_code, result.stdout) == (0, "Some bold words.\n")
    assert len(stack.model.requests) == asked + 1


def test_chat_sends_a_file_with_its_caption(stack, tmp_path):
    (file := tmp_path / "día 1.txt").write_text("Bells cost 4.")
    result = run_chat(stack, "Price?", "--channel", "instagram", "--file", str(file))
    asked = stack.model.requests[-1].body["messages"][-1]["content"]
    assert result.exit_code == 0 and "Price?" in result.stdout
    assert asked.endswith("[contents of the file: día 1.txt]\n> Bells cost 4.")


def test_a_terminal_sees_the_draft_before_the_reply_is_finished(stack):
    class Terminal(io.StringIO):
        def write(self, text):
            stack.model.released |= "First part." in text and "draft" in text
            return super().write(text)

    stack.model.released = False
    console = Console(file=Terminal(), force_terminal=True, _environ={"TERM": "xterm"})
    converse(stack.url, "telegram", "First part.| Second part.", console)
    assert "First part. Second part." in console.file.getvalue()


def test_a_reply_cannot_steer_the_terminal(stack):
    console = Console(file=io.StringIO(), force_terminal=True, _environ={"TERM": "xterm"})
    converse(stack.url, "web", "[red]a[/red] \x1b]0;title\x07 \x9b31m :smile:", console)
    shown = console.file.getvalue()
    assert "[red]a[/red]" in shown and ":smile:" in shown
    assert not any(escape in shown for escape in ("\x1b]", "\x07", "\x9b"))


def test_a_turn_without_a_reply_is_an_error(stack):
    result = run_chat(stack, "/unknown", "--channel", "telegram-group")
    assert (result.exit_code, result.output) == (1, "Error: the turn ended without a reply\n")
    with pytest.raises(NotDone, match="at most 8000 characters"):
        converse(stack.url, "web", "a" * 8001, Console(file=io.StringIO()))


def test_chat_names_a_handlers_exception_and_its_line(stack):
    result = run_chat(stack, "/boom")
    line = Path(stack.settings["DRIPLET_APP"]).read_text().count("\n")
    assert result.stderr.count("ValueError: no bikes") == 1
    assert f"bot.py, line {line}, in boom" in result.stderr


def test_each_line_of_input_is_a_message(stack):
    result = run_chat(stack, typed="One.\n\n:) Two.\n")
    assert (result.exit_code, result.stdout) == (0, "One.\n\n:) Two.\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (":tpa 1", "there is no :tpa"),
        (":tap 1", "no buttons are showing"),
        (":wait 2 months", "as in 90s"),
        (":wait 400d", "at most 366 days"),
        (":wait 1h", "slack is real"),
        (":staff Hello", "staff cannot answer"),
        (":file missing.txt", "cannot be read"),
    ],
)
def test_a_mistake_ends_a_script_with_its_cause(stack, line, cause):
    result = run_chat(stack, typed=f"{line}\nNever sent.\n")
    assert result.exit_code == 1
    assert cause in result.output and "Never sent." not in result.output


def test_an_error_on_several_channels_is_logged_once(capsys):
    with readable_logs(logging.INFO):
        for _ in range(3):
            try:
                Settings({}).require("BIKES")
            except SettingError:
                logging.getLogger("driplet.a").exception("The handler failed")
    assert capsys.readouterr().err.count("Traceback") == 1


def test_an_unknown_channel_gets_the_list(stack):
    result = run_chat(stack, "hello", "--channel", "pigeon")
    assert result.exit_code == 2
    assert "telegram-group" in result.stderr


def test_every_problem_is_named_once_at_start(tmp_path):
    (app := tmp_path / "mine.py").write_text("import driplet\nbot = Bott()\n")
    settings = {"SLACK_BOT_TOKEN": "xoxb-1", "LLM_PROVIDER": "openai", "HISTORY_DAYS": "a"}
    settings |= {"DISCORD_PUBLIC_KEY": "not hex", "TELEGRAM_BOT_TOKEN": "1:a"}
    settings |= {"ALLOWED_USERS": "12345", "WEB_ALLOWED_ORIGINS": "*"}
    with pytest.raises(SettingError) as raised, dev_server(app, settings):
        pass
    for cause in (
        "SLACK_SIGNING",
        "DISCORD_PUBLIC",
        "LLM_MODEL",
        "HISTORY_DAYS",
        "ALLOWED_USERS",
        "WEB_ALLOWED_ORIGINS",
        "--poll",
        "line 2",
        "Bott'",
    ):
        assert str(raised.value).count(cause) == 1


def test_logs_are_lines_without_secrets(stack, capsys):
    with readable_logs(logging.INFO):
        logging.getLogger("driplet.a").warning("Sent %s", SLACK_TOKEN, extra={"channel": "slack"})
    assert "WARNING: Sent [secret]  channel=slack\n" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["port", "aws_port"])
def test_a_busy_port_is_named_with_its_option(option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        server = dev_server(BUILT_IN_BOT, {}, **{option: port})
        cause = f"port {port}: .*in use.* --{option.replace('_', '-')}$"
        with pytest.raises(SettingError, match=cause), server:
            pass


def test_the_app_is_the_given_one_then_the_projects_then_the_built_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_app(None) == BUILT_IN_BOT
    (tmp_path / "functions").mkdir()
    (tmp_path / "functions/bot.py").touch()
    assert find_app(None).resolve() == tmp_path / "functions/bot.py"
    assert find_app(tmp_path / "mine.py") == tmp_path / "mine.py"
