"""What every platform's set-up shares."""

import hmac
import inspect
from abc import ABC, abstractmethod
from pathlib import Path
from urllib.parse import urlsplit

import typer

from driplet.cli import aws_checks
from driplet.cli.deployment import Deployment
from driplet.cli.findings import Check
from driplet.cli.probes import expect
from driplet.cli.problem import Problem
from driplet.runtime.bot_file import load_bot

EMPTY_BODY = "{}"
# Discord's limit. Telegram's is higher.
_DESCRIPTION_CHARS = 100


class Setup(ABC):
    name: str

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.settings = deployment.services.settings
        self.http = deployment.services.http
        self.url = deployment.webhook(self.name)
        self.reconnect = f"run `driplet connect {self.name}`"

    @abstractmethod
    async def connect(self, app: Path, yes: bool) -> list[str]:
        """Prints what it does, and returns the steps that only the owner can take."""

    def checks(self) -> dict[str, Check]:
        return {"token": self.token, "webhook": self.webhook, "delivery": self.delivery}

    @abstractmethod
    async def token(self) -> str: ...

    @abstractmethod
    def signature(self) -> dict[str, str] | None:
        """The headers that the platform would send with `EMPTY_BODY`, if its secret is ours too."""

    async def webhook(self) -> str:
        await expect(self.deployment, 401, "POST", self.url, content=EMPTY_BODY)
        if (headers := self.signature()) is None:
            return "refuses an unsigned request"
        await expect(self.deployment, 200, "POST", self.url, content=EMPTY_BODY, headers=headers)
        return "takes a signed request, and refuses an unsigned one"

    async def delivery(self) -> str:
        """Whether the platform sends messages here. By default, the log has to show it."""
        return await self.arrivals()

    async def arrivals(self) -> str:
        return await aws_checks.arrivals(self.deployment, self.name)

    def require_ours(self, current: str) -> None:
        if current != self.url:
            where = f"to {_host(current)}, not to this stack" if current else "nowhere"
            raise Problem(f"messages are delivered {where}; {self.reconnect}")

    def confirm_move(self, current: str, yes: bool) -> None:
        """A bot has one webhook, so this would silence another deployment."""
        if current not in ("", self.url) and not yes:
            typer.confirm(f"This bot now talks to {_host(current)}. Move it?", abort=True)


def commands_of(path: Path) -> dict[str, str]:
    """Each command's name and description."""
    try:
        routes = load_bot(path).commands
    except Exception as error:
        raise Problem(f"cannot read the bot's commands (see --app): {error}") from None
    described = {
        name: (inspect.getdoc(route.handler) or f"/{name}").splitlines()[0][:_DESCRIPTION_CHARS]
        for name, route in routes.items()
    }
    return described | {"stop": "Stop the reply"}


def digest(secret: str, text: str) -> str:
    return hmac.digest(secret.encode(), text.encode(), "sha256").hex()


def _host(url: str) -> str:
    """Only the host: other frameworks put a secret in the path."""
    return urlsplit(url).hostname or "another address"
