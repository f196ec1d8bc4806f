"""Single calls to Slack's Web API, and what its errors mean."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from driplet.channels import calls
from driplet.channels.downloads import FileHosts
from driplet.channels.inbound import Json
from driplet.channels.registry import Http
from driplet.chat.errors import (
    MarkupRefused,
    MessageGone,
    RateLimited,
    Refused,
    RefusedByUser,
    SendError,
    Unavailable,
)

# For calls that a reply can do without.
_BRIEF_SECONDS = 3.0
# The webhook makes this call too, and Slack gives it three seconds.
_SESSION_SECONDS = 1.5
_BAD_TOKEN = re.compile(
    "invalid_auth|not_authed|token_expired|token_revoked|account_inactive|missing_scope"
    "|not_allowed_token_type"
)
# Slack says of these that part of the operation may have succeeded.
_UNKNOWN = re.compile("internal_error|fatal_error")
_NOT_NOW = re.compile(
    "service_unavailable|request_timeout|team_added_to_org|streaming_state_conflict"
)
_USER_REFUSED = re.compile("not_in_channel|is_archived|user_disabled")
_GONE = re.compile(
    "message_not_found|cant_update_message|edit_window_closed"
    "|message_not_in_streaming_state|stopped_by_user"
)
_CHAT_REFUSED = re.compile(
    r"\w*(channel|thread|archived|restricted|access|permission|disabled|inactive)\w*"
    "|cant_delete_message|cannot_reply_to_message|message_limit_exceeded"
)


class SlackApi:
    def __init__(self, settings: Mapping[str, str], http: Http) -> None:
        self._http = http
        self._url = calls.base_url(settings, "SLACK_API_URL", "https://slack.com/api")
        self._headers = {"Authorization": f"Bearer {settings.get('SLACK_BOT_TOKEN', '')}"}
        self.file_hosts = FileHosts(http, "Slack", ("files.slack.com",), self._url, self._headers)

    async def call(
        self,
        method: str,
        fields: Mapping[str, Any] | None = None,
        *,
        form: bool = False,
        timeout: float = calls.DEADLINE,
    ) -> Json:
        """Call a method once and return its answer, or raise `SendError`."""
        url, headers = self._url + calls.path(method), self._headers
        answer = await calls.request(
            self._http,
            "Slack",
            "POST",
            url,
            fields or {},
            headers=headers,
            form=form,
            timeout=timeout,
        )
        return _checked(answer, method)

    async def get(self, method: str, query: Mapping[str, str]) -> Json:
        """The methods that read take no JSON."""
        url = f"{self._url}{calls.path(method)}?{urlencode(query)}"
        answer = await calls.request(
            self._http, "Slack", "GET", url, headers=self._headers, timeout=_BRIEF_SECONDS
        )
        return _checked(answer, method)

    async def set_session(self, channel: str, thread: str | None, status: str) -> None:
        """A thread's stop button shows while it is "processing". Only an agent app has one."""
        fields = {"channel_id": channel, "thread_ts": thread, "status": status}
        with suppress(SendError):
            await self.call("agents.sessions.setStatus", fields, timeout=_SESSION_SECONDS)


def _checked(answer: calls.Response, method: str) -> Json:
    if answer.json["ok"]:
        return answer.json
    raise _error(answer, method)


def _error(answer: calls.Response, method: str) -> SendError:
    code = answer.json["error"].text
    if answer.status == 429 or code in ("ratelimited", "rate_limited"):
        # Each method has a limit of its own.
        return RateLimited(answer.rate_limited().retry_after, only_this_kind=True)
    if answer.status >= 500 or not re.fullmatch("[a-z_]{1,80}", code):
        return answer.unexpected()
    # Waiting for this scope would hold up the conversation's text too.
    if code == "missing_scope" and method.startswith("files."):
        return Refused("Slack takes no file without the scope files:write")
    if _BAD_TOKEN.fullmatch(code):
        return calls.bad_token("Slack", f"SLACK_BOT_TOKEN ({code})")
    if _UNKNOWN.fullmatch(code) or _NOT_NOW.fullmatch(code):
        return Unavailable(f"Slack error {code}", maybe_sent=bool(_UNKNOWN.fullmatch(code)))
    lasting = ((_GONE, MessageGone), (_USER_REFUSED, RefusedByUser), (_CHAT_REFUSED, Refused))
    for codes, error in lasting:
        if codes.fullmatch(code):
            return error(f"Slack error {code}")
    return MarkupRefused(f"Slack error {code}")
