"""Slack's Events API: mentions, direct messages and taps in, and the chat to answer in."""

import time
from collections.abc import Mapping
from typing import Any

from driplet.channels.base import Intake
from driplet.channels.inbound import Json, signed
from driplet.channels.registry import Http
from driplet.channels.slack_api import SlackApi
from driplet.channels.slack_chat import SlackChat
from driplet.channels.slack_events import message_in, stop_in, tap_in
from driplet.channels.slack_lookups import Lookups
from driplet.channels.slack_streams import SlackThread
from driplet.chat.attachment import AttachmentUnreadable
from driplet.chat.incoming import Address, Message

_WINDOW_SECONDS = 300


class SlackChannel:
    def __init__(self, settings: Mapping[str, str], http: Http) -> None:
        self._api = SlackApi(settings, http)
        self._secret = settings.get("SLACK_SIGNING_SECRET", "")
        self._lookups = Lookups(self._api.get)

    def verify(self, headers: Mapping[str, str], body: bytes) -> bool:
        sent_at = Json(headers.get("x-slack-request-timestamp")).integer
        if sent_at is None or abs(time.time() - sent_at) > _WINDOW_SECONDS:
            return False
        data = b"v0:%d:%b" % (sent_at, body)
        return signed(headers.get("x-slack-signature", ""), "v0=", self._secret, data)

    def handshake(self, query: Mapping[str, str]) -> str | None:
        return None

    async def parse(self, payload: Any) -> Intake:
        envelope, message = Json(payload), None
        match envelope["type"].text:
            case "url_verification":
                return Intake(response={"challenge": envelope["challenge"].text})
            case "block_actions":
                message = tap_in(envelope)
            case "event_callback" if message := stop_in(envelope):
                # Slack leaves the button showing, even if no reply is running any more.
                route = message.route
                await self._api.set_session(route["channel"], route["thread"], "active")
            case "event_callback":
                message = message_in(envelope)
        return Intake([message] if message else [])

    def target(self, address: Address) -> SlackChat:
        return (SlackThread if address.route["thread"] else SlackChat)(self._api, address)

    async def complete(self, message: Message, last_known: str) -> Message:
        return await self._lookups.complete(message, last_known)

    async def download(self, source: str, max_bytes: int) -> bytes:
        answer = await self._api.file_hosts.fetch(source, max_bytes)
        is_page = answer.headers.get("content-type", "").startswith("text/html")
        if is_page and "content-disposition" not in answer.headers:
            raise AttachmentUnreadable("Slack gave its sign-in page: the app needs files:read")
        return answer.content or b""
