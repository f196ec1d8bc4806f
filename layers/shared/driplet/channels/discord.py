"""Discord over HTTP interactions: slash commands in, edits of the deferred response out."""

from collections.abc import Mapping
from typing import Any

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from driplet.channels import calls
from driplet.channels.base import Intake
from driplet.channels.discord_api import API_URL, HEADERS, DiscordApi
from driplet.channels.discord_bodies import EPHEMERAL, NO_PINGS, STOP_ID
from driplet.channels.discord_chat import DiscordOutreach, DiscordReply
from driplet.channels.discord_commands import button_in, is_shared, message_in, tap_in
from driplet.channels.downloads import FileHosts
from driplet.channels.inbound import Json
from driplet.channels.registry import Http
from driplet.chat.incoming import Address, StopPress

_PING, _COMMAND, _COMPONENT, _AUTOCOMPLETE = 1, 2, 3, 4
_PONG, _DEFER, _ACKNOWLEDGE = {"type": 1}, {"type": 5}, {"type": 6}
_NO_CHOICES = {"type": 8, "data": {"choices": []}}
_STOPPING, _UNWELCOME = (
    {"type": 4, "data": {"content": text, "flags": EPHEMERAL, **NO_PINGS}}
    for text in ("Stopping.", "This bot is private.")
)
_FILE_HOSTS = ("cdn.discordapp.com", "media.discordapp.net")


class DiscordChannel:
    def __init__(self, settings: Mapping[str, str], http: Http) -> None:
        self._http = http
        self._url = calls.base_url(settings, "DISCORD_API_URL", API_URL)
        self._bot_token = settings.get("DISCORD_BOT_TOKEN", "")
        try:
            self._key = VerifyKey(bytes.fromhex(settings.get("DISCORD_PUBLIC_KEY", "")))
        except ValueError:
            raise ValueError("DISCORD_PUBLIC_KEY must be 64 hex digits") from None

    def verify(self, headers: Mapping[str, str], body: bytes) -> bool:
        try:
            signature = bytes.fromhex(headers.get("x-signature-ed25519", ""))
            self._key.verify(headers.get("x-signature-timestamp", "").encode() + body, signature)
        except ValueError, BadSignatureError:
            return False
        return True

    def handshake(self, query: Mapping[str, str]) -> str | None:
        return None

    async def parse(self, payload: Any) -> Intake:
        item = Json(payload)
        kind = item["type"].integer
        if kind == _PING:
            return Intake(response=_PONG)
        if kind == _AUTOCOMPLETE:
            return Intake(response=_NO_CHOICES)
        user = item["member"]["user"] or item["user"]
        channel = item["channel_id"].id or item["channel"]["id"].id
        if not (channel and user["id"].id) or user["bot"]:
            return Intake()
        button, owner = button_in(item)
        # Each asker has a conversation of their own, so that none waits for another's reply.
        asker = user["id"].id if owner is None else owner
        conversation = f"discord:{channel}" + (f":{asker}" if asker and is_shared(item) else "")
        if kind == _COMPONENT:
            before, _, stream = button.partition(STOP_ID)
            stream_id = None if before else Json(stream).integer
            if stream_id:
                return Intake([StopPress(conversation, stream_id, user["id"].id)], _ACKNOWLEDGE)
            # With no placeholder, a tap that the turn drops leaves nothing behind.
            tap = tap_in(item, user, conversation)
            return Intake([tap] if tap else [], _ACKNOWLEDGE, _UNWELCOME)
        if kind == _COMMAND and (message := message_in(item, user, conversation)):
            # /stop takes no turn, so nothing would ever replace a "thinking" placeholder.
            return Intake([message], _STOPPING if message.command == "stop" else _DEFER, _UNWELCOME)
        return Intake()

    def target(self, address: Address) -> DiscordReply | DiscordOutreach:
        api = DiscordApi(self._http, self._url)
        if address.unprompted:
            return DiscordOutreach(api, address, self._bot_token)
        return DiscordReply(api, address)

    async def download(self, source: str, max_bytes: int) -> bytes:
        hosts = FileHosts(self._http, "Discord", _FILE_HOSTS, self._url, HEADERS)
        return await hosts.read(source, max_bytes)
