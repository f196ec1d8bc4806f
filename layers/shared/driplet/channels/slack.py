"""Slack's Events API: mentions and direct messages in, live edits in the thread out."""

from __future__ import annotations

import html
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from driplet.channels import calls
from driplet.channels.base import Intake
from driplet.channels.downloads import FileHosts
from driplet.channels.inbound import Json, encodable, signed
from driplet.channels.registry import Http
from driplet.channels.slack_events import message_in
from driplet.channels.slack_lookups import Lookups
from driplet.chat.attachment import AttachmentUnreadable
from driplet.chat.errors import (
    MarkupRefused,
    MessageGone,
    Refused,
    RefusedByUser,
    SendError,
    Unavailable,
)
from driplet.chat.incoming import Address, Message
from driplet.chat.target import CallLimit, Capabilities, Outgoing

_WINDOW_SECONDS = 300
# Slack's reference says characters, but an edit is refused beyond this many bytes.
_MAX_BYTES = 4000
_LOOK_UP_SECONDS = 3.0
_FILE_HOSTS = ("files.slack.com",)
_REFERENCE_START = re.compile(r"<(?=[!@#]|[\w+.-]+:)")
# Stops Slack from turning a bare "@channel" into a mention.
_NO_PINGS = {"parse": "none", "link_names": False}

_BAD_TOKEN = re.compile(
    "invalid_auth|not_authed|token_expired|token_revoked|account_inactive|missing_scope"
    "|not_allowed_token_type"
)
# Slack says of these that part of the operation may have succeeded.
_UNKNOWN = re.compile("internal_error|fatal_error")
_NOT_NOW = re.compile("service_unavailable|request_timeout|team_added_to_org")
_USER_REFUSED = re.compile("not_in_channel|is_archived|user_disabled")
_GONE = re.compile("message_not_found|cant_update_message|edit_window_closed")
_CHAT_REFUSED = re.compile(
    r"\w*(channel|thread|archived|restricted|access|permission|disabled|inactive)\w*"
    "|cant_delete_message|cannot_reply_to_message|message_limit_exceeded"
)


class SlackChannel:
    def __init__(self, settings: Mapping[str, str], http: Http) -> None:
        self._http = http
        self._url = calls.base_url(settings, "SLACK_API_URL", "https://slack.com/api")
        self._headers = {"Authorization": f"Bearer {settings.get('SLACK_BOT_TOKEN', '')}"}
        self._secret = settings.get("SLACK_SIGNING_SECRET", "")
        self._lookups = Lookups(self._get)

    async def call(self, method: str, params: Mapping[str, Any] | None = None) -> Json:
        """Call a Web API method once and return its answer, or raise `SendError`."""
        url = self._url + calls.path(method)
        answer = await calls.request(
            self._http, "Slack", "POST", url, params or {}, headers=self._headers
        )
        if answer.json["ok"]:
            return answer.json
        raise _error(answer)

    async def _get(self, method: str, query: Mapping[str, str]) -> Json:
        """The methods that read take no JSON."""
        url = f"{self._url}{calls.path(method)}?{urlencode(query)}"
        answer = await calls.request(
            self._http, "Slack", "GET", url, headers=self._headers, timeout=_LOOK_UP_SECONDS
        )
        if answer.json["ok"]:
            return answer.json
        raise _error(answer)

    def verify(self, headers: Mapping[str, str], body: bytes) -> bool:
        sent_at = Json(headers.get("x-slack-request-timestamp")).integer
        if sent_at is None or abs(time.time() - sent_at) > _WINDOW_SECONDS:
            return False
        data = b"v0:%d:%b" % (sent_at, body)
        return signed(headers.get("x-slack-signature", ""), "v0=", self._secret, data)

    def handshake(self, query: Mapping[str, str]) -> str | None:
        return None

    async def parse(self, payload: Any) -> Intake:
        envelope = Json(payload)
        if envelope["type"].text == "url_verification":
            return Intake(response={"challenge": envelope["challenge"].text})
        message = message_in(envelope) if envelope["type"].text == "event_callback" else None
        return Intake([message] if message else [])

    def target(self, address: Address) -> SlackThread:
        return SlackThread(self, address.route)

    async def complete(self, message: Message, last_known: str) -> Message:
        return await self._lookups.complete(message, last_known)

    async def download(self, source: str, max_bytes: int) -> bytes:
        hosts = FileHosts(self._http, "Slack", _FILE_HOSTS, self._url, self._headers)
        answer = await hosts.fetch(source, max_bytes)
        is_page = answer.headers.get("content-type", "").startswith("text/html")
        if is_page and "content-disposition" not in answer.headers:
            raise AttachmentUnreadable("Slack gave its sign-in page: the app needs files:read")
        return answer.content or b""


class SlackThread:
    capabilities = Capabilities(
        streaming="edit",
        max_text_length=_MAX_BYTES,
        max_text_bytes=_MAX_BYTES,
        format="slack",
        answer_seconds=calls.ANSWER_SECONDS,
        limits=(
            CallLimit(1, 1, ("send",)),
            CallLimit(50, 60, ("edit",)),
            CallLimit(50, 60, ("delete",)),
        ),
    )

    def __init__(self, slack: SlackChannel, route: Mapping[str, Any]) -> None:
        self._slack = slack
        self._channel = route["channel"]
        self._thread = route["thread"]

    async def send(self, message: Outgoing) -> str:
        defaults = {
            "thread_ts": self._thread or None,
            "unfurl_links": False,
            "unfurl_media": False,
            "mrkdwn": message.format != "plain",
        }
        fields = calls.merged(defaults, message.options, self._content(message))
        return (await self._slack.call("chat.postMessage", fields))["ts"].id

    async def edit(self, message_id: str, message: Outgoing) -> None:
        await self._slack.call("chat.update", {"ts": message_id, **self._content(message)})

    async def delete(self, message_id: str) -> None:
        with suppress(MessageGone):
            await self._slack.call("chat.delete", {"channel": self._channel, "ts": message_id})

    async def ping(self) -> None:
        await self._slack.call("auth.test")

    def _content(self, message: Outgoing) -> dict[str, Any]:
        text = _inert(message.text) if message.format == "plain" else message.text
        return {"channel": self._channel, "text": text, **_NO_PINGS}


def _inert(text: str) -> str:
    """Plain text that cannot ping. Where escapes would not fit, `<@U1>` becomes `[@U1>`."""
    escaped = html.escape(text, quote=False)
    fits = len(encodable(escaped).encode()) <= _MAX_BYTES
    return escaped if fits else _REFERENCE_START.sub("[", text)


def _error(answer: calls.Response) -> SendError:
    code = answer.json["error"].text
    if answer.status == 429 or answer.status >= 500 or not re.fullmatch("[a-z_]{1,80}", code):
        return answer.unexpected()
    if code in ("ratelimited", "rate_limited"):
        return answer.rate_limited()
    if _BAD_TOKEN.fullmatch(code):
        return calls.bad_token("Slack", f"SLACK_BOT_TOKEN ({code})")
    if _UNKNOWN.fullmatch(code) or _NOT_NOW.fullmatch(code):
        return Unavailable(f"Slack error {code}", maybe_sent=bool(_UNKNOWN.fullmatch(code)))
    lasting = ((_GONE, MessageGone), (_USER_REFUSED, RefusedByUser), (_CHAT_REFUSED, Refused))
    for codes, error in lasting:
        if codes.fullmatch(code):
            return error(f"Slack error {code}")
    return MarkupRefused(f"Slack error {code}")
