"""What WhatsApp, Messenger and Instagram share: signatures, the Graph API and its error codes."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from driplet.channels import calls
from driplet.channels.base import Incoming, Intake
from driplet.channels.inbound import Json, same_secret, signed
from driplet.channels.registry import Http
from driplet.chat.errors import MarkupRefused, Refused, RefusedByUser, SendError, Unavailable

GRAPH_VERSION = "v26.0"
REPLY_WINDOW = 24 * 3600

# Meta sends no Retry-After, so these are the seconds to wait for each throttling code.
WAITS = {
    131056: 6.0,  # one WhatsApp user
    130429: 2.0,  # one WhatsApp number
    613: 10.0,
    # Quotas of the app, account or Page. They can last an hour, and refused calls count too.
    **dict.fromkeys((4, 17, 32, 80002, 80006, 80007), 300.0),
}
# These have been seen after a message was delivered.
_UNKNOWN = {1, 2, 1200, 131000}
_NOT_NOW = {131016, 131057, 133004}
# "Temporary", but also what every call to a user who has blocked the Page can get.
_TEMPORARY_OR_BLOCKED = 2
USER_REFUSED = {551, 131026, 131050, 1545041, 2018108}
_BAD_TOKEN = {0, 102, 190}
_BAD_PARAMETER = {100, 131008, 131009, 131053}
_NOT_ON_ALLOW_LIST = 131030
# By subcode, or else by code.
MEANINGS = {
    **dict.fromkeys((131047, 2018278, 2534022), "outside the 24-hour window"),
    **dict.fromkeys(USER_REFUSED, "the user cannot be reached"),
    **dict.fromkeys((33, 2018001, 2534014), "no such user, number or file"),
    **dict.fromkeys((3, 10, 200, 131005), "the app lacks a permission"),
    **dict.fromkeys((368, 131031, 131048), "the account is restricted"),
    _NOT_ON_ALLOW_LIST: "the user is not on the test number's allow list",
    131042: "the account has a payment problem",
    133010: "the number is not registered; run `driplet connect whatsapp`",
    2534041: "access to messages is switched off in the Instagram app",
    **dict.fromkeys((2018300, 2534037), "another app has the thread"),
    131049: "Meta's cap on marketing messages to this user is reached",
    131050: "the user has opted out of marketing messages",
    130403: "the business has blocked this user",
    132000: "the template takes another number of parameters",
    132001: "no approved template has this name and language",
    132012: "a parameter does not fit the template",
    **dict.fromkeys((132015, 132016), "Meta has paused or disabled the template"),
    1893061: "Meta has withdrawn this message tag",
}


class _MaybeBlocked(Unavailable):
    pass


class NotOnAllowList(Refused):
    """Meta's test number writes only to the numbers on a list, each exactly as it was entered."""


def is_facebook_token(token: str) -> bool:
    """As a Page's is, and one from Instagram Login is not."""
    return token.startswith("EAA")


class MetaChannel(ABC):
    # Each platform sets these.
    title: str
    token_setting: str
    # The payload's "object". One app secret signs for all three platforms.
    subject: str
    url_setting = "META_API_URL"
    default_url = "https://graph.facebook.com"
    secret_setting = "META_APP_SECRET"

    def __init__(self, settings: Mapping[str, str], http: Http) -> None:
        self._http = http
        self._url = calls.base_url(settings, self.url_setting, self.default_url)
        self._token = settings.get(self.token_setting, "")
        self._headers = {"Authorization": f"Bearer {self._token}"}
        self._secret = settings.get(self.secret_setting) or settings.get("META_APP_SECRET", "")
        self._verify_token = settings.get("META_VERIFY_TOKEN", "")

    def verify(self, headers: Mapping[str, str], body: bytes) -> bool:
        return signed(headers.get("x-hub-signature-256", ""), "sha256=", self._secret, body)

    def handshake(self, query: Mapping[str, str]) -> str | None:
        known = same_secret(query.get("hub.verify_token", ""), self._verify_token)
        return (
            query.get("hub.challenge") if known and query.get("hub.mode") == "subscribe" else None
        )

    async def parse(self, payload: Any) -> Intake:
        batch = Json(payload)
        if batch["object"].text != self.subject:
            return Intake()
        timed = [pair for entry in batch["entry"] for pair in self._read(entry)]
        timed.sort(key=lambda pair: pair[0]["timestamp"].number)
        return Intake([event for _, event in timed if event])

    @abstractmethod
    def _read(self, entry: Json) -> Iterable[tuple[Json, Incoming | None]]:
        """Each event, after the item that it was read from."""

    async def call(
        self, *path: str, body: Mapping[str, Any] | None = None, upload: calls.Upload | None = None
    ) -> Json:
        """Call the Graph API once: a POST if there is a body, else a GET."""
        url = self._url + calls.path(GRAPH_VERSION, *path)
        method = "GET" if body is None else "POST"
        answer = await calls.request(
            self._http, self.title, method, url, body, headers=self._headers, upload=upload
        )
        if answer.ok and answer.json.keys and not answer.json["error"]:
            return answer.json
        raise self._error(answer)

    async def upload(self, *path: str, body: Mapping[str, Any], file: calls.Upload) -> str:
        """Returns the file's id. The user sees nothing yet, so no failure here may have sent it."""
        try:
            answer = await self.call(*path, body=body, upload=file)
        except Unavailable as error:
            raise Unavailable(str(error), maybe_sent=False) from None
        except MarkupRefused as error:
            raise MarkupRefused(f"{error}: the file's content or type was refused") from None
        if not (file_id := (answer["id"] or answer["attachment_id"]).id):
            raise Unavailable(f"{self.title} gave the file no id", maybe_sent=False)
        return file_id

    async def ping(self, typing: Callable[[], Awaitable[None]] | None) -> None:
        """If only calls to this user fail, waiting for the platform to recover would never end."""
        if typing is not None:
            with suppress(_MaybeBlocked):
                return await typing()
        # A token that may only send messages is refused here, which still shows that Meta is up.
        with suppress(Refused):
            await self.call("me")
        return None

    def _error(self, answer: calls.Response) -> SendError:
        # The HTTP status says little: throttles come as 400 and as 403.
        error = answer.json["error"]
        code, subcode = error["code"].integer, error["error_subcode"].integer
        if code is None:
            return answer.unexpected()
        if code in WAITS:
            return answer.rate_limited(_seconds_to_regain_access(answer) or WAITS[code])
        if code in _BAD_TOKEN:
            return calls.bad_token(self.title, self.token_setting)
        reason = f"{self.title} error {code}" + (f"/{subcode}" if subcode else "")
        if meaning := MEANINGS.get(subcode or code) or MEANINGS.get(code):
            if code == _NOT_ON_ALLOW_LIST:
                return NotOnAllowList(f"{reason}: {meaning}")
            kind = RefusedByUser if USER_REFUSED & {code, subcode} else Refused
            return kind(f"{reason}: {meaning}")
        if code == _TEMPORARY_OR_BLOCKED:
            return _MaybeBlocked(reason)
        if code in _UNKNOWN or code in _NOT_NOW or error["is_transient"]:
            return Unavailable(reason, maybe_sent=code not in _NOT_NOW)
        if answer.status == 429 or answer.status >= 500:
            return answer.unexpected()
        return MarkupRefused(reason) if code in _BAD_PARAMETER else Refused(reason)


def _seconds_to_regain_access(answer: calls.Response) -> float:
    usage = calls.read_json(answer.headers.get("x-business-use-case-usage", ""))
    quotas = (quota for account in usage.keys for quota in usage[account])
    return 60 * max((q["estimated_time_to_regain_access"].number for q in quotas), default=0)
