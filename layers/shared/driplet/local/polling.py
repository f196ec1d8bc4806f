"""Fetches a real Telegram bot's updates, so that a laptop needs no public address."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx

from driplet.channels.telegram import ALLOWED_UPDATES, TelegramChannel
from driplet.chat.errors import RateLimited, Refused, SendError, Unavailable
from driplet.runtime.settings import SettingError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 25
_TAP_SECONDS = 5.0
_LONGEST_PAUSE = 30.0
# The webhook function would refuse these updates however often they came.
_HOPELESS = (400, 413)


class Poller:
    """`telegram` calls Telegram, and `stack` has the dev server as its base URL."""

    def __init__(
        self, settings: Mapping[str, str], telegram: httpx.AsyncClient, stack: httpx.AsyncClient
    ) -> None:
        self._call = TelegramChannel(settings, lambda: telegram).call
        self._stack = stack
        self._headers = {"x-telegram-bot-api-secret-token": settings["TELEGRAM_WEBHOOK_SECRET"]}

    async def connect(self, *, remove_webhook: bool) -> str:
        """Returns the bot's user name."""
        try:
            name: str = (await self._call("getMe"))["username"]
            if url := (await self._call("getWebhookInfo"))["url"]:
                if not remove_webhook:
                    raise SettingError(
                        f"@{name} has a webhook at {httpx.URL(url).host}, so Telegram allows no "
                        "polling. Use a second bot, or add --remove-webhook, which takes this "
                        "one's messages away from that address until you register it again."
                    )
                await self._call("deleteWebhook")
        except SendError as error:
            raise SettingError(f"cannot poll Telegram: {error}") from None
        return name

    async def run(self) -> None:
        """Until cancelled. An offset confirms the updates before it: only stored ones."""
        asked = {"timeout": _POLL_SECONDS, "allowed_updates": ALLOWED_UPDATES, "offset": 0}
        pause = 1.0
        while True:
            try:
                for update in await self._call("getUpdates", asked, timeout=_POLL_SECONDS + 10):
                    await self._store(update)
                    asked["offset"] = update["update_id"] + 1
                pause = 1.0
            except Refused as error:
                raise SettingError(f"cannot poll Telegram: {error}") from None
            except (SendError, httpx.TransportError) as error:
                wait = error.retry_after if isinstance(error, RateLimited) else pause
                logger.warning("Polling goes on in %g s: %s", wait, error)
                await asyncio.sleep(wait)
                pause = min(2 * pause, _LONGEST_PAUSE)

    async def _store(self, update: Any) -> None:
        answer = await self._stack.post("/webhooks/telegram", json=update, headers=self._headers)
        if answer.status_code in _HOPELESS:
            logger.warning("Skipped an update: %s", answer.text)
        elif not answer.is_success:
            raise Unavailable(f"the webhook function answered {answer.status_code}")
        elif method := (fields := answer.json()).pop("method", None):
            # Telegram would have made this call for a webhook. It only ends a button's spinner.
            with suppress(SendError):
                await self._call(method, fields, timeout=_TAP_SECONDS)
