"""Discord's two targets: the reply to an interaction, and a channel that the bot writes to."""

import asyncio
import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from driplet.channels.calls import ANSWER_SECONDS, Upload, path
from driplet.channels.discord_api import TOKEN_SECONDS, DiscordApi, FollowUpsUsed, UnknownWebhook
from driplet.channels.discord_bodies import (
    EPHEMERAL,
    MAX_LENGTH,
    NO_PINGS,
    body_of,
    fits,
    rows_of,
    upload_of,
)
from driplet.channels.inbound import Json
from driplet.chat.errors import MessageGone, NeverAcknowledged, Refused
from driplet.chat.file import FileLimit
from driplet.chat.incoming import Address
from driplet.chat.target import CallLimit, Capabilities, Outgoing

_MAX_FILE_BYTES = 10 * 2**20
_CAPABILITIES = Capabilities(
    streaming="edit",
    max_text_length=MAX_LENGTH,
    length_unit="utf16",
    format="discord",
    limits=(CallLimit(5, 5, ("send", "edit", "delete")),),
    answer_seconds=ANSWER_SECONDS,
    files=(FileLimit(_MAX_FILE_BYTES),),
    max_buttons=25,
    max_label_length=80,
)
# The worker can be ahead of the deferral, which Discord has taken 10 s to register.
_DEFERRAL_WAITS = (0.25, 0.5, 1, 2, 4, 4)
_DEFERRAL_SECONDS = 60
# Discord waits 3 s for the webhook's answer, which may still be on its way as the turn starts.
_DOUBTFUL_SECONDS = 2.5
# Where a user installed the app and the server did not.
_CAPPED_FOLLOW_UPS = 5
# A command's placeholder, or the message whose button was tapped.
_ORIGINAL = "@original"
# Starts the id of a message past the cap, which is a file on the original.
_FILE_ID = "file:"
_NONCE_CHARS = 25


class DiscordReply:
    def __init__(self, api: DiscordApi, address: Address) -> None:
        self._api = api
        self._address = address
        self._route = route = address.route
        self._deferral_waits = list(_DEFERRAL_WAITS)
        self._has_placeholder = "tapped" not in route
        self.capabilities = replace(
            _CAPABILITIES,
            max_messages=_CAPPED_FOLLOW_UPS + self._has_placeholder if route["capped"] else None,
            placeholder_id=_ORIGINAL if self._has_placeholder else None,
            files=(FileLimit(route.get("max_file_bytes") or _MAX_FILE_BYTES),),
        )

    async def send(self, message: Outgoing) -> str:
        body, upload = body_of(message, self._address.conversation)
        if message.position == 0 and self._has_placeholder:
            with suppress(MessageGone):
                await self._call("PATCH", _ORIGINAL, body, upload)
                return _ORIGINAL
        if self._route.get("ephemeral"):  # Others do not see the answer to what they did not see.
            body["flags"] |= EPHEMERAL
        cap = self.capabilities.max_messages
        if cap is None or message.position < cap:
            with suppress(FollowUpsUsed):
                return (await self._call("POST", None, body, upload))["id"].id
        # A tapped message may hold the files of an earlier turn, which must keep their names.
        turn = "" if self._has_placeholder else f"{self._route['received']}-"
        file_id = f"{_FILE_ID}{turn}{message.position}"
        await self.edit(file_id, message)
        return file_id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        # A file is uploaded once, when its text is final.
        if not message_id.startswith(_FILE_ID):
            if message.final or fits(message.text):
                message = replace(message, options=message.sent_with)
                await self._call("PATCH", message_id, *body_of(message, self._address.conversation))
        elif message.final:
            try:
                await self._attach(message, f"reply-{message_id.removeprefix(_FILE_ID)}.md")
            except MessageGone:
                raise Refused("Discord allows no more messages, and the first is gone") from None

    async def _attach(self, message: Outgoing, name_for_text: str) -> None:
        upload = upload_of(message, name_for_text)
        # An upload removes every file that it does not list. A retry replaces its own.
        kept = [
            {"id": file["id"].id}
            for file in (await self._call("GET", _ORIGINAL))["attachments"]
            if file["filename"].text != upload.name
            or (message.file and file["size"].integer != len(upload.data))
        ]
        body = {**NO_PINGS, "attachments": [*kept, {"id": 0, "filename": upload.name}]}
        if message.buttons:
            body["components"] = rows_of(message.buttons)
        await self._call("PATCH", _ORIGINAL, body, upload)

    async def remove_buttons(self, message_id: str) -> None:
        if message_id == self._route.get("tapped"):
            rows = json.loads(self._route["lasting_rows"])
            with suppress(MessageGone):
                await self._call("PATCH", _ORIGINAL, {**NO_PINGS, "components": rows})

    async def delete(self, message_id: str) -> None:
        if not message_id.startswith(_FILE_ID):
            with suppress(MessageGone):
                await self._call("DELETE", message_id)

    async def ping(self) -> None:
        await self._call("GET", _ORIGINAL)

    async def check_acknowledged(self, age: float) -> None:
        """A late turn's webhook may have been late too, or failed without withdrawing it."""
        if age <= _DOUBTFUL_SECONDS:
            return
        if self._token_age > TOKEN_SECONDS:
            raise NeverAcknowledged("Discord has stopped waiting for the reply")
        try:
            await self.ping()
        except NeverAcknowledged:
            raise
        except MessageGone, Refused:
            pass  # The reply will meet the same, and knows what to do about it.

    async def dismiss(self) -> None:
        if self._has_placeholder:
            await self.delete(_ORIGINAL)

    @property
    def _token_age(self) -> float:
        return time.time() - float(self._route["received"])

    async def _call(
        self,
        method: str,
        message_id: str | None,
        body: Mapping[str, Any] | None = None,
        upload: Upload | None = None,
    ) -> Json:
        age = self._token_age
        if age > TOKEN_SECONDS:
            raise Refused("Discord accepts a reply for only 15 minutes")
        where = path("webhooks", self._route["application"], self._route["token"])
        if message_id is not None:
            where += path("messages", message_id)
        while True:
            try:
                answer = await self._api.call(method, where, body, upload)
            except UnknownWebhook as unknown:
                if not (age < _DEFERRAL_SECONDS and self._deferral_waits):
                    raise NeverAcknowledged(str(unknown)) from None
                await asyncio.sleep(self._deferral_waits.pop(0))
            else:
                self._deferral_waits.clear()
                return answer


class DiscordOutreach:
    """Messages that no interaction asked for, which only the bot's own token can send."""

    # Calls with an interaction's token do not count toward the bot's limit.
    capabilities = replace(
        _CAPABILITIES,
        limits=(*_CAPABILITIES.limits, CallLimit(50, 1, ("send", "edit", "delete"), scope="bot")),
    )

    def __init__(self, api: DiscordApi, address: Address, bot_token: str) -> None:
        self._api = api
        self._address = address
        self._bot_token = bot_token

    async def send(self, message: Outgoing) -> str:
        body, upload = body_of(message, self._address.conversation)
        if message.tag:  # For a few minutes, Discord answers a repeat with the first copy.
            digest = hashlib.sha256(f"{self._address.conversation} {message.tag}".encode())
            body |= {"nonce": digest.hexdigest()[:_NONCE_CHARS], "enforce_nonce": True}
        sent = await self._call("POST", ["messages"], body, upload)
        # That copy may have been a preview.
        shown = sent["content"].text, len(list(sent["components"]))
        if message.tag and shown != (body["content"].strip(), len(body["components"])):
            await self.edit(sent["id"].id, replace(message, sent_with=message.options))
        return sent["id"].id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        message = replace(message, options=message.sent_with)
        await self._call(
            "PATCH", ["messages", message_id], *body_of(message, self._address.conversation)
        )

    async def delete(self, message_id: str) -> None:
        with suppress(MessageGone):
            await self._call("DELETE", ["messages", message_id])

    async def typing(self) -> None:
        await self._call("POST", ["typing"])

    ping = typing

    async def _call(
        self,
        method: str,
        below: list[str],
        body: Mapping[str, Any] | None = None,
        upload: Upload | None = None,
    ) -> Json:
        if not self._bot_token:
            raise Refused("on Discord, a message that the bot starts needs DISCORD_BOT_TOKEN")
        where = path("channels", self._address.route["channel"], *below)
        return await self._api.call(method, where, body, upload, bot_token=self._bot_token)
