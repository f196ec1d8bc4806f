"""`driplet connect`: tells a platform where the webhook is."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from driplet.channels.registry import PLATFORMS, missing_settings
from driplet.cli.console import BOT_PATH, BotPath, Profile, Region, StackName, Yes, deployed, say
from driplet.cli.problem import Problem

if TYPE_CHECKING:
    from driplet.channels.inbound import Json
    from driplet.runtime.services import Services

_META_PAGES = {
    "whatsapp": "WhatsApp > Configuration",
    "messenger": "Messenger > Messenger API Settings",
    "instagram": "Instagram > API setup",
}
# Discord's limit. Telegram's is higher.
_DESCRIPTION_CHARS = 100
_STRING_OPTION = 3


def connect(
    channel: Annotated[str, typer.Argument(help=f"One of: {', '.join(PLATFORMS)}.")],
    app: BotPath = BOT_PATH,
    yes: Yes = False,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """Register the webhook and the bot's commands, or print what to paste where."""
    if (channel := channel.lower()) not in PLATFORMS:
        raise typer.BadParameter(f"choose one of {', '.join(PLATFORMS)}", param_hint="CHANNEL")
    with deployed(stack, region, profile) as deployment:
        services, url = deployment.services, deployment.webhook(channel)
        if missing := missing_settings(channel, services.settings):
            raise Problem(f"first run `driplet secrets set {' '.join(missing)}`")
        if channel == "telegram":
            asyncio.run(_connect_telegram(services, url, _commands(app), yes))
        elif channel == "discord":
            asyncio.run(_connect_discord(services, url, _commands(app), yes))
        elif channel == "slack":
            _explain_slack(deployment.name, url)
        else:
            _explain_meta(channel, url, services.settings["META_VERIFY_TOKEN"])


def _commands(path: Path) -> dict[str, str]:
    """Each command's name and description."""
    from driplet.runtime.bot_file import load_bot

    try:
        routes = load_bot(path).commands
    except Exception as error:
        raise Problem(f"cannot read the bot's commands (see --app): {error}") from None
    described = {
        name: (inspect.getdoc(route.handler) or f"/{name}").splitlines()[0][:_DESCRIPTION_CHARS]
        for name, route in routes.items()
    }
    return described | {"stop": "Stop the reply"}


def _confirm_move(current: str, url: str, yes: bool) -> None:
    """A bot has one webhook, so this would silence another deployment."""
    from urllib.parse import urlsplit

    if current not in ("", url) and not yes:
        # Only the host: other frameworks put a secret in the path.
        typer.confirm(f"This bot now talks to {urlsplit(current).hostname}. Move it?", abort=True)


async def _connect_telegram(
    services: Services, url: str, commands: Mapping[str, str], yes: bool
) -> None:
    from driplet.channels.telegram import ALLOWED_UPDATES, Telegram

    call = Telegram(services.settings, services.http).call
    me = await call("getMe")
    _confirm_move((await call("getWebhookInfo"))["url"], url, yes)
    secret = services.settings["TELEGRAM_WEBHOOK_SECRET"]
    await call(
        "setWebhook", {"url": url, "secret_token": secret, "allowed_updates": ALLOWED_UPDATES}
    )
    say(f"Webhook: {url}")
    menu = [{"command": name, "description": text} for name, text in commands.items()]
    await call("setMyCommands", {"commands": menu})
    say(f"Commands: /{' /'.join(commands)}")
    say(f"Connected. Say hello at https://t.me/{me['username']}")


async def _connect_discord(
    services: Services, url: str, commands: Mapping[str, str], yes: bool
) -> None:
    from driplet.channels import calls
    from driplet.channels.discord import API_URL, HEADERS

    token = os.environ.get("DISCORD_BOT_TOKEN") or typer.prompt(
        "The bot's token (used now, and not stored)", hide_input=True
    )
    base = calls.base_url(services.settings, "DISCORD_API_URL", API_URL)
    headers = HEADERS | {"Authorization": f"Bot {token.strip()}"}

    async def call(method: str, path: str, body: Any = None) -> Json:
        target = f"{base}/applications/{path}"
        answer = await calls.request(
            services.http, "Discord", method, target, body, headers=headers
        )
        if answer.status == 401:
            raise Problem("Discord rejected the token; copy it from the application's Bot page")
        if not answer.ok:
            details = (answer.content or b"")[:400].decode(errors="replace")
            raise Problem(f"Discord answered {answer.status}: {details}; see `driplet doctor`")
        return answer.json

    application = await call("GET", "@me")
    if application["verify_key"].text != services.settings["DISCORD_PUBLIC_KEY"].lower():
        raise Problem("DISCORD_PUBLIC_KEY is not the key of this token's application")
    _confirm_move(application["interactions_endpoint_url"].text, url, yes)
    await call("PATCH", "@me", {"interactions_endpoint_url": url})
    say(f"Webhook: {url}")
    commands = {"ask": "Ask the bot", **commands}
    menu = [_slash_command(name, text) for name, text in commands.items()]
    await call("PUT", f"{application['id'].id}/commands", menu)
    say(f"Commands: /{' /'.join(commands)}")
    invitation = f"https://discord.com/oauth2/authorize?client_id={application['id'].id}"
    say(f"Connected. Add it to a server at {invitation}&scope=applications.commands")


def _slash_command(name: str, description: str) -> dict[str, Any]:
    prompt = {"type": _STRING_OPTION, "name": "prompt", "description": "Your text"}
    options = [] if name in ("start", "stop", "reset") else [prompt | {"required": name == "ask"}]
    return {"name": name, "description": description, "options": options}


def _explain_meta(channel: str, url: str, verify_token: str) -> None:
    say(f"At https://developers.facebook.com/apps open your app, then {_META_PAGES[channel]}.")
    say("In its webhook settings, enter:\n")
    say(f"  Callback URL   {url}")
    typer.echo(f"  Verify token   {verify_token}\n")
    say("Press 'Verify and save', and subscribe to the field `messages`.")
    if channel != "whatsapp":
        say("Then switch the subscription on for the Page or account that the token belongs to.")
    say("Meta sends the public's messages only once the app is live.")


def _explain_slack(name: str, url: str) -> None:
    import yaml

    events = {"request_url": url, "bot_events": ["app_mention", "message.im"]}
    manifest = {
        "display_information": {"name": name[:35]},
        "features": {
            "bot_user": {"display_name": name[:35].lower()},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        },
        "oauth_config": {"scopes": {"bot": ["app_mentions:read", "im:history", "chat:write"]}},
        "settings": {"event_subscriptions": events},
    }
    say("At https://api.slack.com/apps open your app, then App Manifest, and paste:\n")
    say(yaml.safe_dump(manifest, sort_keys=False))
    say("Save it, verify the URL when Slack offers to, and reinstall the app if it asks.")
