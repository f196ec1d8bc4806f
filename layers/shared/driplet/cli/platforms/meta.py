"""What Meta's platforms share.

A message arrives only if two subscriptions hold: the app names a webhook and its fields, and the
account (a Page, a WhatsApp Business Account or an Instagram one) is subscribed to the app.
"""

import time
from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import typer

from driplet.channels import calls
from driplet.channels.inbound import Json
from driplet.channels.meta import GRAPH_VERSION, MetaChannel
from driplet.cli.console import say
from driplet.cli.findings import Caution, Check
from driplet.cli.platforms.base import EMPTY_BODY, Setup, digest
from driplet.cli.probes import expect
from driplet.cli.problem import Problem

_BAD_TOKEN = 190


class GraphRefusal(Problem):
    """In Meta's own words, which name the permission or the switch."""

    def __init__(self, error: Json) -> None:
        self.code = error["code"].integer
        super().__init__(f"Meta says: {error['message'].text[:300].rstrip('.')}")


@dataclass(frozen=True, repr=False)
class Grant:
    """A token's app, and what `debug_token` tells of the token."""

    app_id: str
    app_token: str
    details: Json

    def lacks(self, scopes: Collection[str]) -> list[str]:
        held = {scope.text for scope in self.details["scopes"]}
        return [scope for scope in scopes if scope not in held]


class MetaSetup(Setup):
    """The webhook's side, and calls to the Graph API."""

    channel: type[MetaChannel]
    # Of the webhook. Only `messages` is needed for an answer.
    fields: tuple[str, ...]
    dashboard: str

    @property
    def secret(self) -> str:
        return self.settings.get(self.channel.secret_setting) or self.settings["META_APP_SECRET"]

    def signature(self) -> dict[str, str]:
        return {"x-hub-signature-256": f"sha256={digest(self.secret, EMPTY_BODY)}"}

    async def graph(
        self, *path: str, token: str = "", body: Mapping[str, Any] | None = None, **query: str
    ) -> Json:
        """A POST if there is a body, else a GET. By default, with the channel's token."""
        channel = self.channel
        base = calls.base_url(self.settings, channel.url_setting, channel.default_url)
        url = f"{base}{calls.path(GRAPH_VERSION, *path)}?{urlencode(query)}"
        headers = {"Authorization": f"Bearer {token or self.settings[channel.token_setting]}"}
        method = "GET" if body is None else "POST"
        answer = await calls.request(self.http, channel.title, method, url, body, headers=headers)
        if answer.ok and answer.json.keys and not answer.json["error"]:
            return answer.json
        if not answer.json["error"] or answer.status >= 500:
            raise answer.unexpected()
        refusal = GraphRefusal(answer.json["error"])
        if refusal.code == _BAD_TOKEN and not token:
            raise Problem(f"{refusal}; run `driplet secrets set {channel.token_setting}`")
        raise refusal

    async def await_handshake(self) -> None:
        """Meta tries it once, so the function must have read the verify token by then."""
        query = {"hub.mode": "subscribe", "hub.challenge": "1"}
        query["hub.verify_token"] = self.settings["META_VERIFY_TOKEN"]
        await expect(self.deployment, 200, "GET", self.url, params=query)

    def webhook_by_hand(self) -> str:
        say(f"Callback URL: {self.url}")
        # Not through `say`, which would blank it.
        typer.echo(f"Verify token: {self.settings['META_VERIFY_TOKEN']}")
        return (
            f"At https://developers.facebook.com/apps open your app, then {self.dashboard}. Enter "
            f"the URL and token above, save, and subscribe to {', '.join(self.fields)}."
        )

    def require_fields(self, subscriber: str, subscribed: Collection[str]) -> None:
        if absent := [name for name in self.fields if name not in subscribed]:
            kind = Problem if "messages" in absent else Caution
            raise kind(f"{subscriber} is not subscribed to {', '.join(absent)}; {self.reconnect}")

    async def add_fields(self, account: str, current: Collection[str], *wanted: str) -> None:
        """The call replaces the fields, and another channel or tool may need the ones it has."""
        fields = ",".join(dict.fromkeys([*current, *wanted]))
        await self.graph(account, "subscribed_apps", body={"subscribed_fields": fields})
        say(f"Subscribed the account to: {', '.join(wanted)}")


class FacebookAppSetup(MetaSetup):
    """For a token of a Meta app, whose webhook the API can set and show."""

    scopes: tuple[str, ...]
    last_steps: tuple[str, ...]
    _grant: Grant | None = None

    @abstractmethod
    async def subscribe_account(self, grant: Grant, yes: bool) -> list[str]:
        """Returns the steps that are left."""

    @abstractmethod
    async def account(self) -> str:
        """The check of the account's subscription."""

    def checks(self) -> dict[str, Check]:
        return super().checks() | {"account": self.account}

    async def grant(self) -> Grant:
        """Raises unless the token is valid and may send, and the secret is its app's."""
        if self._grant:
            return self._grant
        app, setting = await self.graph("app"), self.channel.token_setting
        app_token = f"{app['id'].id}|{self.secret}"
        try:
            described = await self.graph(
                "debug_token", token=app_token, input_token=self.settings[setting]
            )
        except GraphRefusal as refusal:
            if refusal.code != _BAD_TOKEN:
                raise
            own = self.channel.secret_setting
            raise Problem(
                f"{own if own in self.settings else 'META_APP_SECRET'} is not the secret of the "
                f"token's app, {app['name'].text}; copy it from App settings > Basic"
            ) from None
        grant = Grant(app["id"].id, app_token, described["data"])
        self.require_kind(grant)
        if absent := grant.lacks(self.scopes):
            raise Problem(f"{setting} lacks {', '.join(absent)}; make a token that has it")
        self._grant = grant
        return grant

    def require_kind(self, grant: Grant) -> None:
        """Raises if this kind of token cannot send."""

    async def connect(self, app: Path, yes: bool) -> list[str]:
        grant = await self.grant()
        current = await self._app_webhook(grant)
        self.confirm_move(current["callback_url"].text, yes)
        await self.await_handshake()
        webhook = {
            "object": self.channel.subject,
            "callback_url": self.url,
            "verify_token": self.settings["META_VERIFY_TOKEN"],
            "fields": ",".join(dict.fromkeys([*_field_names(current), *self.fields])),
        }
        steps = []
        try:
            await self.graph(grant.app_id, "subscriptions", token=grant.app_token, body=webhook)
            say(f"Webhook: {self.url}")
        except GraphRefusal as refusal:
            say(f"The webhook was not set. {refusal}.")
            steps.append(self.webhook_by_hand())
        steps += await self.subscribe_account(grant, yes)
        if not steps:
            say("Connected.")
        return [*steps, *self.last_steps]

    async def token(self) -> str:
        if expires := (await self.grant()).details["expires_at"].number:
            hours = (expires - time.time()) / 3600
            raise Caution(f"it expires in {hours:.0f} hours; store one that never does")
        return "may send, never expires, and belongs with the app secret"

    async def delivery(self) -> str:
        webhook = await self._app_webhook(await self.grant())
        self.require_ours(webhook["callback_url"].text)
        if not webhook["active"]:
            raise Problem(f"Meta has switched the webhook off; {self.reconnect}")
        self.require_fields("the app", _field_names(webhook))
        return f"the app sends {', '.join(self.fields)} here"

    async def _app_webhook(self, grant: Grant) -> Json:
        listed = await self.graph(grant.app_id, "subscriptions", token=grant.app_token)
        ours = (item for item in listed["data"] if item["object"].text == self.channel.subject)
        return next(ours, Json())


def _field_names(webhook: Json) -> list[str]:
    return [field["name"].text for field in webhook["fields"]]
