"""Single calls to Discord, and what its refusals mean."""

import asyncio
from collections.abc import Mapping
from typing import Any

from driplet.channels import calls
from driplet.channels.inbound import Json
from driplet.channels.registry import Http
from driplet.chat.errors import (
    MarkupRefused,
    MessageGone,
    RateLimited,
    Refused,
    RefusedByUser,
    SendError,
)

API_URL = "https://discord.com/api/v10"
HEADERS = {"User-Agent": "DiscordBot (driplet, 1)"}
# How long an interaction's token works.
TOKEN_SECONDS = 15 * 60

_UNKNOWN_MESSAGE, _UNKNOWN_WEBHOOK, _TOO_MANY_FOLLOW_UPS = 10008, 10015, 40094
# The doing of the user or their server.
_UNWANTED = {
    10003: "the channel is gone",
    50007: "the user takes no direct messages",
    50278: "the user shares no server with the bot",
    50083: "the thread is archived",
    160005: "the thread is locked",
    200000: "AutoMod blocked the message",
}
_BARRED = {
    50001: "the bot is not in this server, or cannot see the channel",
    50013: "the bot lacks a permission in this channel",
    30015: "the interaction has no room for more messages or files",
}
_FILE_TOO_LARGE = 40005


class FollowUpsUsed(Refused):
    """The interaction may have no more messages."""


class UnknownWebhook(Refused):
    """Discord has not registered an answer to the interaction, or not yet."""


class DiscordApi:
    """For one target, whose bucket it remembers."""

    def __init__(self, http: Http, url: str) -> None:
        self._http = http
        self._url = url
        self._bucket_refills_at = 0.0

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        upload: calls.Upload | None = None,
        *,
        bot_token: str = "",
    ) -> Json:
        now = asyncio.get_running_loop().time
        # Refused calls count toward a ban of the address, which Lambda shares with others.
        if (wait := self._bucket_refills_at - now()) > 0.001:
            raise RateLimited(wait)
        answer = await calls.request(
            self._http,
            "Discord",
            method,
            self._url + path,
            {"payload_json": body} if upload else body,
            headers=HEADERS | ({"Authorization": f"Bot {bot_token}"} if bot_token else {}),
            upload=upload,
        )
        if answer.headers.get("x-ratelimit-remaining") == "0":
            reset = Json(answer.headers.get("x-ratelimit-reset-after")).number
            self._bucket_refills_at = now() + reset
        is_new_message = method == "POST" and body is not None
        if answer.ok and (answer.json["id"].id or not is_new_message):
            return answer.json
        if answer.status == 401 and bot_token:
            raise calls.bad_token("Discord", "DISCORD_BOT_TOKEN")
        raise _error(answer)


def _error(answer: calls.Response) -> SendError:
    if answer.status == 429:
        return answer.rate_limited(answer.json["retry_after"].number)
    code = answer.json["code"].integer
    if code is None or answer.status >= 500:
        return answer.unexpected()
    reason = f"Discord error {code} (HTTP {answer.status})"
    if code == _UNKNOWN_MESSAGE:
        return MessageGone(reason)
    if code == _UNKNOWN_WEBHOOK:
        return UnknownWebhook(reason)
    if code == _TOO_MANY_FOLLOW_UPS:
        return FollowUpsUsed(reason)
    if code in _UNWANTED:
        return RefusedByUser(f"{reason}: {_UNWANTED[code]}")
    if code in _BARRED:
        return Refused(f"{reason}: {_BARRED[code]}")
    if code == _FILE_TOO_LARGE:
        return MarkupRefused(f"{reason}: the file is too large")
    if answer.status == 400:
        return MarkupRefused(reason)
    # A 401 is final too: the token is this interaction's own, and nobody can renew it.
    return Refused(reason)
