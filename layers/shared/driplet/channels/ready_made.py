"""Targets for `stream_text` in a bot of your own: the deployed channels, without their webhook."""

import re
from collections.abc import Mapping
from dataclasses import replace

import httpx

from driplet.channels.connections import client_of_this_loop
from driplet.channels.registry import PLATFORMS, open_channel
from driplet.chat.incoming import Address
from driplet.chat.target import StreamTarget

# A forum's General topic, which Telegram reports but does not accept back.
_GENERAL_TOPIC = 1


class _Account:
    """Holds no connection, so it may be made for each message, or shared between threads."""

    def __init__(
        self,
        platform: str,
        token: str,
        settings: Mapping[str, str],
        http: httpx.AsyncClient | None,
    ) -> None:
        token = _checked(token, "[!-~]+", "the token must be a str with no spaces in it")
        if not isinstance(http, httpx.AsyncClient | None):
            raise TypeError(f"http must be an httpx.AsyncClient, not {type(http).__name__}")
        settings = {PLATFORMS[platform].required[0]: token, **settings}
        self._channel = open_channel(platform, settings, lambda: http or client_of_this_loop())
        # Limits are for each bot. A hash, so that no key that is printed shows the token.
        self._bot = hash(token)

    def _target(self, address: Address) -> StreamTarget:
        target = self._channel.target(address)
        # Reports go to a webhook that is not ours, so nothing may wait for one.
        account = f"{self._bot}/{target.capabilities.account}"
        capabilities = replace(target.capabilities, reports_sends=False, account=account)
        vars(target).update(capabilities=capabilities, budget_key=(self._bot, address.chat))
        return target


class Telegram(_Account):
    def __init__(
        self,
        token: str,
        *,
        api_url: str | None = None,
        rich: bool = False,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        settings = {"TELEGRAM_API_URL": _url(api_url), "TELEGRAM_RICH_MESSAGES": str(bool(rich))}
        super().__init__("telegram", token, settings, http)

    def chat(
        self, id: int | str, *, topic: int | str | None = None, business: str | None = None
    ) -> StreamTarget:
        """`topic` is a `message_thread_id`, and `business` a `business_connection_id`."""
        number = int(_checked(id, r"-?[1-9]\d*", "a Telegram chat's id is a number, not a @name"))
        thread = int(_checked(topic, r"\d+", "a topic's id is a number")) if topic else None
        business = business and _checked(business, r"\S+", "`business` is a connection's id")
        route = {
            "chat": number,
            "topic": None if thread == _GENERAL_TOPIC else thread,
            "business": business,
        }
        chat = f"telegram:{business}/{number}" if business else f"telegram:{number}"
        return self._target(Address("telegram", chat, chat, number < 0, route))


class Slack(_Account):
    def __init__(
        self, token: str, *, api_url: str | None = None, http: httpx.AsyncClient | None = None
    ) -> None:
        super().__init__("slack", token, {"SLACK_API_URL": _url(api_url)}, http)

    def chat(
        self,
        id: str,
        *,
        thread: str | None = None,
        user: str | None = None,
        team: str | None = None,
    ) -> StreamTarget:
        """`thread` is the `ts` of the thread's first message.

        In a channel, a native stream needs the ids of the `user` who asked and of their `team`.
        """
        # Slack posts to a name or a user's id too, but then refuses each edit.
        id = _checked(id, "[CDG][A-Z0-9]+", "a Slack chat's id starts with C, D or G")
        thread = thread and _checked(thread, r"\d+\.\d+", "a thread is a `ts`, as a str")
        user = user and _checked(user, "[UW][A-Z0-9]+", "a Slack user's id starts with U or W")
        team = team and _checked(team, "[TE][A-Z0-9]+", "a Slack team's id starts with T or E")
        if bool(user) != bool(team):
            raise ValueError("give both `user` and `team`, or neither")
        route = {"channel": id, "thread": thread, "user": user, "team": team}
        chat = f"slack:/{id}"  # The token stands for the workspace.
        return self._target(Address("slack", chat, chat, id[0] != "D", route))


class WhatsApp(_Account):
    def __init__(
        self,
        token: str,
        phone_number_id: int | str,
        *,
        api_url: str | None = None,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        super().__init__("whatsapp", token, {"META_API_URL": _url(api_url)}, http)
        problem = "phone_number_id is Meta's id for your number: digits, and not the number itself"
        self._number = _checked(phone_number_id, r"\d+", problem)

    def chat(
        self, id: int | str, *, group: bool = False, answering: str | None = None
    ) -> StreamTarget:
        """With `answering`, the id of the user's message, that is marked read and typing shows."""
        from driplet.channels.whatsapp import address_of  # A Telegram bot need not load it.

        problem = "a WhatsApp chat's id is a phone number, a user's id, or with `group` a group's"
        party = _checked(id, r"\S+" if group else r"[A-Z]{2}\.[\w.]+|\+?\d[\d ()-]*", problem)
        if not group and "." not in party:
            party = re.sub(r"\D", "", party)
        answering = answering and _checked(answering, r"\S+", "`answering` is a message's id")
        return self._target(address_of(self._number, party, group=group, asked=answering))


def _url(api_url: str | None) -> str:
    problem = "api_url must start with https:// or http://"
    return "" if api_url is None else _checked(api_url, r"https?://\S+", problem)


def _checked(value: object, pattern: str, problem: str) -> str:
    """The error never quotes the value, which may be a token in the wrong place."""
    if not isinstance(value, int | str) or isinstance(value, bool):
        raise TypeError(f"{problem} (got {type(value).__name__})")
    if not re.fullmatch(pattern, text := str(value).strip(), re.ASCII):
        raise ValueError(problem)
    return text
