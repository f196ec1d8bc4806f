"""Discord. Its API needs the bot's token, which the deployed bot needs only to speak first."""

import os
from pathlib import Path
from typing import Any

import typer

from driplet.channels import calls
from driplet.channels.discord_api import API_URL, HEADERS
from driplet.channels.inbound import Json
from driplet.cli.console import say
from driplet.cli.findings import Caution
from driplet.cli.platforms.base import Setup, commands_of
from driplet.cli.problem import Problem

_STRING_OPTION, _ATTACHMENT_OPTION = 3, 11
# Without `bot`, the application is no member of the server, and nobody can write to it directly.
_INVITATION = "https://discord.com/oauth2/authorize?client_id={}&scope=bot+applications.commands"
# For the messages that it starts: view a channel, send, attach files, and send in threads.
_INVITATION += f"&permissions={1 << 10 | 1 << 11 | 1 << 15 | 1 << 38}"
_TOKEN = "DISCORD_BOT_TOKEN"
_STORE_TOKEN = f"send reminders and other messages of its own, run `driplet secrets set {_TOKEN}`"


class DiscordSetup(Setup):
    name = "discord"

    async def connect(self, app: Path, yes: bool) -> list[str]:
        commands = {"ask": "Ask the bot", **commands_of(app)}
        token = self._known_token() or typer.prompt(
            "The bot's token (used now, and not stored)", hide_input=True
        )
        application = await self._application(token)
        self.confirm_move(application["interactions_endpoint_url"].text, yes)
        await self._call(token, "PATCH", "@me", {"interactions_endpoint_url": self.url})
        say(f"Webhook: {self.url}")
        menu = [_slash_command(name, text) for name, text in commands.items()]
        await self._call(token, "PUT", f"{application['id'].id}/commands", menu)
        say(f"Commands: /{' /'.join(commands)}")
        say("Connected.")
        steps = [f"Add it to a server at {_INVITATION.format(application['id'].id)}"]
        if application["bot_require_code_grant"]:
            steps.insert(0, "On the application's Bot page, turn off 'Requires OAuth2 Code Grant'.")
        return steps if self.settings.get(_TOKEN) else [*steps, f"To let it {_STORE_TOKEN}."]

    async def token(self) -> str:
        self.deployment.services.channel(self.name)
        if not (token := self.settings.get(_TOKEN)):
            return f"DISCORD_PUBLIC_KEY is well formed; to let the bot {_STORE_TOKEN}"
        await self._application(token)
        return "the bot's token belongs with DISCORD_PUBLIC_KEY"

    def _known_token(self) -> str | None:
        return self.settings.get(_TOKEN) or os.environ.get(_TOKEN)

    def signature(self) -> None:
        return None

    async def delivery(self) -> str:
        if not (token := self._known_token()):
            try:
                return await self.arrivals()
            except Caution as caution:
                raise Caution(f"{caution}, or set {_TOKEN} to ask Discord") from None
        application = await self._application(token)
        self.require_ours(application["interactions_endpoint_url"].text)
        commands = await self._call(token, "GET", f"{application['id'].id}/commands")
        if not (names := [command["name"].text for command in commands]):
            raise Problem(f"the application has no commands; {self.reconnect}")
        return f"/{' /'.join(names)} come here"

    async def _application(self, token: str) -> Json:
        application = await self._call(token, "GET", "@me")
        if application["verify_key"].text != self.settings["DISCORD_PUBLIC_KEY"].lower():
            raise Problem("DISCORD_PUBLIC_KEY is not the key of this token's application")
        return application

    async def _call(self, token: str, method: str, path: str, body: Any = None) -> Json:
        url = f"{calls.base_url(self.settings, 'DISCORD_API_URL', API_URL)}/applications/{path}"
        headers = HEADERS | {"Authorization": f"Bot {token.strip()}"}
        answer = await calls.request(self.http, "Discord", method, url, body, headers=headers)
        if answer.status == 401:
            raise Problem("Discord rejected the token; copy it from the application's Bot page")
        if not answer.ok:
            details = (answer.content or b"")[:400].decode(errors="replace")
            raise Problem(f"Discord answered {answer.status}: {details}")
        return answer.json


def _slash_command(name: str, description: str) -> dict[str, Any]:
    prompt = {"type": _STRING_OPTION, "name": "prompt", "description": "Your text"}
    options = [] if name in ("start", "stop", "reset") else [prompt | {"required": name == "ask"}]
    file = {"type": _ATTACHMENT_OPTION, "name": "file", "description": "A photo or document"}
    options += [file | {"required": False}] if name == "ask" else []
    return {"name": name, "description": description, "options": options}
