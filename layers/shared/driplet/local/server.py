"""The dev server: the stack, checked at start, with the playground and the guard in front."""

import logging
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from starlette.types import ASGIApp

from driplet.channels.registry import missing_settings, open_channel, switched_on
from driplet.llm import open_model
from driplet.local.demo_model import DemoModel
from driplet.local.dotenv import read_settings
from driplet.local.guard import Guard
from driplet.local.logs import readable_logs, short_path
from driplet.local.mistakes import silent_mistakes
from driplet.local.playground import WEB_USER, Playground
from driplet.local.stack import Stack, simulated_channels
from driplet.runtime.bot_code import entry_file
from driplet.runtime.settings import SettingError, Settings

BUILT_IN_BOT = Path(__file__).with_name("builtin") / "bot.py"
# A message in the playground is a turn on every channel shown, so the deployed caps come too soon.
_CAPS = {"MAX_TURNS_PER_USER": "5000", "MAX_TURNS_PER_DAY": "40000"}


def find_app(given: Path | None) -> Path:
    usual = entry_file(Path("functions/bot.py"))
    return entry_file(given) if given else usual if usual.exists() else BUILT_IN_BOT


def bot_name(app: Path) -> str:
    path = app.resolve()
    if path == BUILT_IN_BOT.resolve():
        return "the built-in AI responder"
    return short_path(path)


def local_settings() -> Settings:
    return Settings(os.environ, read_settings(Path(".env")))


@contextmanager
def dev_server(
    app: Path,
    settings: Mapping[str, str],
    *,
    port: int = 0,
    aws_port: int = 0,
    model: DemoModel | None = None,
) -> Iterator[Stack]:
    """Raises `SettingError` for anything that the user has to put right first."""
    _require_free({"--port": port, "--aws-port": aws_port})
    playground = Playground(app, bot_name(app))

    def front(stack: Stack, inner: ASGIApp) -> ASGIApp:
        return Guard(playground.before(stack, inner), stack.settings, stack.sims)

    stack = Stack(
        app, _open_to_simulators(settings), port=port, aws_port=aws_port, model=model, front=front
    )
    with ExitStack() as exit:
        # Each function would log what is raised here once.
        with readable_logs(logging.CRITICAL):
            exit.enter_context(stack)
            bot_problem = playground.bot.problem()
        found = [*_setting_problems(stack.settings), bot_problem]
        if problems := list(filter(None, found)):
            raise SettingError("\n".join(problems))
        exit.enter_context(playground.reading_logs())
        yield stack


def _open_to_simulators(given: Mapping[str, str]) -> Settings:
    settings = Settings(given, _CAPS)
    if allowed := settings.items_of("ALLOWED_USERS"):
        allowed += [f"web:{WEB_USER}", *(f"{name}:*" for name in simulated_channels(settings))]
    return Settings({"ALLOWED_USERS": ",".join(allowed)}, settings)


def _require_free(ports: Mapping[str, int]) -> None:
    with ExitStack() as held:
        for option, port in ports.items():
            try:
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            except OSError as error:
                cause = os.strerror(error.errno or 0).lower()
                raise SettingError(f"port {port}: {cause}; choose another with {option}") from None


def _setting_problems(settings: Settings) -> Iterator[str]:
    yield from settings.problems()
    yield from silent_mistakes(settings)
    if "TELEGRAM_BOT_TOKEN" in settings and "TELEGRAM_WEBHOOK_SECRET" not in settings:
        yield "To answer that Telegram bot from this machine, add --poll, which needs no secret"
    for name in switched_on(settings):
        try:
            if not missing_settings(name, settings):
                open_channel(name, settings, httpx.AsyncClient)
        except ValueError as error:
            yield str(error)
    try:
        open_model(settings, httpx.AsyncClient)
    except ValueError as error:
        yield f"{error}, or remove every LLM_ setting to use the demo model"
