"""Discord. Its API needs the bot's token, which the deployed bot does not, so it is not stored."""

import os
from pathlib import Path
from typing import Any

import typer

from driplet.channels import calls
from driplet.channels.discord import API_URL, HEADERS
from driplet.channels.inbound import Json
from driplet.cli.console import say
from driplet.cli.findings import Caution
from driplet.cli.platforms.base import Setup, commands_of
from driplet.cli.problem import Problem

_STRING_OPTION, _ATTACHMENT_OPTION = 3, 11
# Without `bot`, the application is no member of the server, and nobody can write to it directly.
_INVITATION = "https://discord.com/oauth2/authorize?client_id={}&scope=bot+applications.commands"


class DiscordSetup(Setup):
    name = "discord"

    async def connect(self, app: Path, yes: bool) -> list[str]:
        commands = {"ask": "Ask the bot", **commands_of(app)}
        token = os.environ.get("DISCORD_BOT_TOKEN") or typer.prompt(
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
        return steps

    async def token(self) -> str:
        self.deployment.services.channel(self.name)
        return "DISCORD_PUBLIC_KEY is well formed"

    def signature(self) -> None:
        return None

    async def delivery(self) -> str:
        if not (token := os.environ.get("DISCORD_BOT_TOKEN")):
            try:
                return await self.arrivals()
            except Caution as caution:
                raise Caution(f"{caution}, or export DISCORD_BOT_TOKEN to ask Discord") from None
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
