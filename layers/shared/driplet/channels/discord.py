"""Discord over HTTP interactions: slash commands in, edits of the deferred response out."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from driplet.channels import calls
from driplet.channels.base import Intake
from driplet.channels.discord_commands import message_in
from driplet.channels.downloads import FileHosts
from driplet.channels.inbound import Json, encodable
from driplet.channels.registry import Http
from driplet.chat.errors import (
    MarkupRefused,
    MessageGone,
    RateLimited,
    Refused,
    RefusedByUser,
    SendError,
)
from driplet.chat.incoming import Address, StopPress
from driplet.chat.target import CallLimit, Capabilities, Outgoing

_PING, _COMMAND, _COMPONENT, _AUTOCOMPLETE = 1, 2, 3, 4
_PONG, _DEFER, _ACKNOWLEDGE = {"type": 1}, {"type": 5}, {"type": 6}
_NO_CHOICES = {"type": 8, "data": {"choices": []}}
_SUPPRESS_EMBEDS, _EPHEMERAL = 4, 64
_NO_PINGS: dict[str, Any] = {"allowed_mentions": {"parse": []}}
_STOPPING, _UNWELCOME = (
    {"type": 4, "data": {"content": text, "flags": _EPHEMERAL, **_NO_PINGS}}
    for text in ("Stopping.", "This bot is private.")
)
_STOP_ID = "driplet:stop:"

_UNKNOWN_MESSAGE, _UNKNOWN_WEBHOOK, _TOO_MANY_FOLLOW_UPS = 10008, 10015, 40094
# The server's own doing: an archived or locked thread, and AutoMod.
_REFUSED_BY_SERVER = (50083, 160005, 200000)
_MAX_LENGTH = 2000
TOKEN_SECONDS = 15 * 60
# The worker can be ahead of the deferral, which Discord has taken 10 s to register.
_DEFERRAL_WAITS = (0.25, 0.5, 1, 2, 4, 4)
_DEFERRAL_SECONDS = 60
# The response and five follow-ups, where a user installed the app and the server did not.
_CAPPED_MESSAGES = 6
_ORIGINAL = "@original"
# Starts the id of a message past the cap, which is a file on the first message.
_FILE_ID = "file:"
_FILE_NAME = "reply.md"
_FILE_HOSTS = ("cdn.discordapp.com", "media.discordapp.net")
API_URL = "https://discord.com/api/v10"
HEADERS = {"User-Agent": "DiscordBot (driplet, 1)"}


class DiscordChannel:
    def __init__(self, settings: Mapping[str, str], http: Http) -> None:
        self._http = http
        self._url = calls.base_url(settings, "DISCORD_API_URL", API_URL)
        try:
            self._key = VerifyKey(bytes.fromhex(settings.get("DISCORD_PUBLIC_KEY", "")))
        except ValueError:
            raise ValueError("DISCORD_PUBLIC_KEY must be 64 hex digits") from None

    def verify(self, headers: Mapping[str, str], body: bytes) -> bool:
        try:
            signature = bytes.fromhex(headers.get("x-signature-ed25519", ""))
            self._key.verify(headers.get("x-signature-timestamp", "").encode() + body, signature)
        except (ValueError, BadSignatureError):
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
        conversation = f"discord:{channel}"
        if kind == _COMPONENT:
            before, _, stream = item["data"]["custom_id"].text.partition(_STOP_ID)
            stream_id = None if before else Json(stream).integer
            presses = [StopPress(conversation, stream_id, user["id"].id)] if stream_id else []
            return Intake(presses, _ACKNOWLEDGE)
        if kind == _COMMAND and (message := message_in(item, user, conversation)):
            # /stop takes no turn, so nothing would ever replace a "thinking" placeholder.
            return Intake([message], _STOPPING if message.command == "stop" else _DEFER, _UNWELCOME)
        return Intake()

    def target(self, address: Address) -> DiscordReply:
        return DiscordReply(self._http, self._url, address.route)

    async def download(self, source: str, max_bytes: int) -> bytes:
        hosts = FileHosts(self._http, "Discord", _FILE_HOSTS, self._url, HEADERS)
        return await hosts.read(source, max_bytes)


class _FollowUpsUsed(Refused):
    """The interaction may have no more messages."""


class DiscordReply:
    def __init__(self, http: Http, url: str, route: Mapping[str, Any]) -> None:
        self._http = http
        self._url = url
        self._route = route
        self._deferral_waits = list(_DEFERRAL_WAITS)
        self._bucket_refills_at = 0.0
        self.capabilities = Capabilities(
            streaming="edit",
            max_text_length=_MAX_LENGTH,
            length_unit="utf16",
            format="discord",
            limits=(CallLimit(5, 5, ("send", "edit", "delete")),),
            max_messages=_CAPPED_MESSAGES if route["capped"] else None,
            answer_seconds=calls.ANSWER_SECONDS,
            placeholder_id=_ORIGINAL,
        )

    async def send(self, message: Outgoing) -> str:
        if message.position == 0:
            with suppress(MessageGone):
                await self._call("PATCH", _ORIGINAL, *_content(message))
                return _ORIGINAL
        cap = self.capabilities.max_messages
        if cap is None or message.position < cap:
            with suppress(_FollowUpsUsed):
                return (await self._call("POST", None, *_content(message)))["id"].id
        file_id = f"{_FILE_ID}{message.position}"
        await self.edit(file_id, message)
        return file_id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        # A file is uploaded once, when its text is final.
        if not message_id.startswith(_FILE_ID):
            if message.final or _fits(message.text):
                message = replace(message, options=message.sent_with)
                await self._call("PATCH", message_id, *_content(message))
        elif message.final:
            try:
                await self._attach(f"reply-{message_id.removeprefix(_FILE_ID)}.md", message.text)
            except MessageGone:
                raise Refused("Discord allows no more messages, and the first is gone") from None

    async def _attach(self, name: str, text: str) -> None:
        # An upload removes every file that it does not list. A retry replaces its own.
        files = (await self._call("GET", _ORIGINAL))["attachments"]
        kept = [{"id": file["id"].id} for file in files if file["filename"].text != name]
        attachments = [*kept, {"id": 0, "filename": name}]
        await self._call(
            "PATCH", _ORIGINAL, {**_NO_PINGS, "attachments": attachments}, (name, text)
        )

    async def delete(self, message_id: str) -> None:
        if not message_id.startswith(_FILE_ID):
            with suppress(MessageGone):
                await self._call("DELETE", message_id)

    async def ping(self) -> None:
        await self._call("GET", _ORIGINAL)

    async def dismiss(self) -> None:
        await self.delete(_ORIGINAL)

    async def _call(
        self,
        method: str,
        message_id: str | None,
        body: Mapping[str, Any] | None = None,
        file: tuple[str, str] | None = None,
    ) -> Json:
        age = time.time() - float(self._route["received"])
        if age > TOKEN_SECONDS:
            raise Refused("Discord accepts a reply for only 15 minutes")
        url = self._url + calls.path("webhooks", self._route["application"], self._route["token"])
        if message_id is not None:
            url += calls.path("messages", message_id)
        upload = None
        if file:
            data = encodable(file[1]).encode()
            upload = calls.Upload("files[0]", file[0], data, "text/plain; charset=utf-8")
            body = {"payload_json": body}
        now = asyncio.get_running_loop().time
        while True:
            # Refused calls count toward a ban of the address, which Lambda shares with others.
            if (wait := self._bucket_refills_at - now()) > 0.001:
                raise RateLimited(wait)
            answer = await calls.request(
                self._http, "Discord", method, url, body, headers=HEADERS, upload=upload
            )
            if answer.headers.get("x-ratelimit-remaining") == "0":
                reset = Json(answer.headers.get("x-ratelimit-reset-after")).number
                self._bucket_refills_at = now() + reset
            if answer.ok and (method != "POST" or answer.json["id"].id):
                self._deferral_waits.clear()
                return answer.json
            unknown = answer.json["code"].integer == _UNKNOWN_WEBHOOK
            if not (unknown and age < _DEFERRAL_SECONDS and self._deferral_waits):
                raise _error(answer)
            await asyncio.sleep(self._deferral_waits.pop(0))


def _error(answer: calls.Response) -> SendError:
    if answer.status == 429:
        return answer.rate_limited(answer.json["retry_after"].number)
    code = answer.json["code"].integer
    if code is None or answer.status >= 500:
        return answer.unexpected()
    reason = f"Discord error {code} (HTTP {answer.status})"
    if code == _UNKNOWN_MESSAGE:
        return MessageGone(reason)
    if code == _TOO_MANY_FOLLOW_UPS:
        return _FollowUpsUsed(reason)
    if code in _REFUSED_BY_SERVER:
        return RefusedByUser(reason)
    if answer.status == 400:
        return MarkupRefused(reason)
    # A 401 is final too: the token is this interaction's own, and nobody can renew it.
    return Refused(reason)


def _fits(text: str) -> bool:
    return calls.utf16_length(text) <= _MAX_LENGTH


def _content(message: Outgoing) -> tuple[dict[str, Any], tuple[str, str] | None]:
    """The body of a send or an edit, and the file that holds a text too long for it."""
    body = {"flags": _SUPPRESS_EMBEDS, "components": [], **message.options, **_NO_PINGS}
    if message.can_stop and not message.final:
        stop = {
            "type": 2,
            "style": 4,
            "label": "Stop",
            "custom_id": f"{_STOP_ID}{message.stream_id}",
        }
        body["components"] = [*body["components"], {"type": 1, "components": [stop]}]
    if _fits(message.text):
        return body | {"content": message.text}, None
    if not message.final:
        return body | {"content": "…"}, None
    attachments = [{"id": 0, "filename": _FILE_NAME}]
    return body | {"content": "", "attachments": attachments}, (_FILE_NAME, message.text)
