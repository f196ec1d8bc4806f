"""Telegram, whose API can do all of it."""

import time
from pathlib import Path
from typing import Any

from driplet.channels.telegram import ALLOWED_UPDATES, TelegramChannel
from driplet.cli.console import say
from driplet.cli.platforms.base import Setup, commands_of
from driplet.cli.problem import Problem

# Telegram reports its last error for ever.
_RECENT_SECONDS = 900
_PRIVACY = "hear mentions in groups, turn off /setprivacy at @BotFather"


class TelegramSetup(Setup):
    name = "telegram"

    async def connect(self, app: Path, yes: bool) -> list[str]:
        commands, me = commands_of(app), await self._call("getMe")
        self.confirm_move((await self._call("getWebhookInfo"))["url"], yes)
        secret = self.settings["TELEGRAM_WEBHOOK_SECRET"]
        webhook = {"url": self.url, "secret_token": secret, "allowed_updates": ALLOWED_UPDATES}
        await self._call("setWebhook", webhook)
        say(f"Webhook: {self.url}")
        menu = [{"command": name, "description": text} for name, text in commands.items()]
        await self._call("setMyCommands", {"commands": menu})
        say(f"Commands: /{' /'.join(commands)}")
        say(f"Connected. Say hello at https://t.me/{me['username']}")
        return [] if me.get("can_read_all_group_messages") else [f"To {_PRIVACY}."]

    async def token(self) -> str:
        me = await self._call("getMe")
        hint = "" if me.get("can_read_all_group_messages") else f"; to {_PRIVACY}"
        return f"@{me['username']}{hint}"

    def signature(self) -> dict[str, str]:
        return {"x-telegram-bot-api-secret-token": self.settings["TELEGRAM_WEBHOOK_SECRET"]}

    async def delivery(self) -> str:
        info = await self._call("getWebhookInfo")
        self.require_ours(info["url"])
        if absent := set(ALLOWED_UPDATES) - set(info.get("allowed_updates", ())):
            raise Problem(
                f"Telegram is not asked for {', '.join(sorted(absent))}; {self.reconnect}"
            )
        state = f"{info['pending_update_count']} updates waiting"
        if error := info.get("last_error_message"):
            age = time.time() - info["last_error_date"]
            state += f"; last error, {age / 60:.0f} minutes ago: {error}"
            if age < _RECENT_SECONDS:
                mend = self.reconnect if "401" in error else "run the Errors query"
                raise Problem(f"{state}; {mend}")
        return state

    async def _call(self, *request: Any) -> Any:
        return await TelegramChannel(self.settings, self.http).call(*request)
