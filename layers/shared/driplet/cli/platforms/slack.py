"""Slack. A bot's token can neither read nor change the app's settings, so the owner pastes them."""

import time
from pathlib import Path

import yaml

from driplet.channels import calls
from driplet.channels.slack_api import SlackApi
from driplet.cli.console import say
from driplet.cli.findings import Caution
from driplet.cli.platforms.base import EMPTY_BODY, Setup, digest
from driplet.cli.problem import Problem

_EVENTS = ("app_mention", "message.im", "agent_session_stopped")
_NEEDED = ("app_mentions:read", "chat:write")
# Each with what is lost without it.
_WANTED = {
    "im:history": "read direct messages",
    "files:read": "read files",
    "files:write": "send files",
    "users:read": "read people's names",
    "channels:history": "read threads in public channels",
    "groups:history": "read threads in private channels",
    "mpim:history": "read threads in group messages",
    "assistant:write": "show a stop button",
}


class SlackSetup(Setup):
    name = "slack"

    async def connect(self, app: Path, yes: bool) -> list[str]:
        name = self.deployment.name[:35]
        events = {"request_url": self.url, "bot_events": list(_EVENTS)}
        manifest = {
            "display_information": {"name": name},
            "features": {
                "bot_user": {"display_name": name.lower()},
                # Only an app that is declared an agent gets Slack's stop button.
                "agent_view": {"agent_description": name},
                "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            },
            "oauth_config": {"scopes": {"bot": [*_NEEDED, *_WANTED]}},
            # In Socket Mode no event goes to the URL, and a rotating token lasts 12 hours.
            "settings": {
                "event_subscriptions": events,
                "interactivity": {"is_enabled": True, "request_url": self.url},
                "socket_mode_enabled": False,
                "token_rotation_enabled": False,
            },
        }
        say("The app's manifest:\n")
        say(yaml.safe_dump(manifest, sort_keys=False).rstrip())
        return [
            "At https://api.slack.com/apps open your app, then App Manifest. Paste this, and save.",
            "Verify the request URL when Slack offers to.",
            "Under Install App, reinstall it, so that the token gains the scopes.",
            "In each channel where it should answer, /invite the bot.",
        ]

    async def token(self) -> str:
        token = self.settings["SLACK_BOT_TOKEN"]
        if token.startswith("xoxe."):
            raise Problem("SLACK_BOT_TOKEN lasts 12 hours; use an app without token rotation")
        me = await SlackApi(self.settings, self.http).call("auth.test")
        if not me["bot_id"]:
            raise Problem("SLACK_BOT_TOKEN is a person's; store the Bot User OAuth Token, xoxb-…")
        scopes = await self._scopes(token)
        mend = f"{self.reconnect}, and reinstall the app"
        if absent := [scope for scope in _NEEDED if scope not in scopes]:
            raise Problem(f"it lacks {', '.join(absent)}; {mend}")
        if lost := [f"{use} ({scope})" for scope, use in _WANTED.items() if scope not in scopes]:
            raise Caution(f"it cannot {', '.join(lost)}; {mend}")
        return f"accepted in {me['team'].text}, with every scope"

    def signature(self) -> dict[str, str]:
        now = str(int(time.time()))
        signed = digest(self.settings["SLACK_SIGNING_SECRET"], f"v0:{now}:{EMPTY_BODY}")
        return {"x-slack-request-timestamp": now, "x-slack-signature": f"v0={signed}"}

    async def _scopes(self, token: str) -> list[str]:
        """Slack tells them only in a header."""
        url = calls.base_url(self.settings, "SLACK_API_URL", "https://slack.com/api") + "/auth.test"
        headers = {"Authorization": f"Bearer {token}"}
        answer = await calls.request(self.http, "Slack", "POST", url, {}, headers=headers)
        return answer.headers.get("x-oauth-scopes", "").replace(",", " ").split()
