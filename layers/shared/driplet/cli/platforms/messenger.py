"""Messenger, with a Facebook Page's token."""

from driplet.channels.messenger import MessengerChannel
from driplet.channels.meta import MetaChannel
from driplet.cli.findings import Caution
from driplet.cli.platforms.meta import FacebookAppSetup, Grant
from driplet.cli.problem import Problem

_MANAGE = "pages_manage_metadata"


class MessengerSetup(FacebookAppSetup):
    name = "messenger"
    channel: type[MetaChannel] = MessengerChannel
    # An echo shows that a message whose call got no answer did arrive, so it is not sent twice.
    # It also shows that staff have answered. The last two follow a thread that another app has.
    fields: tuple[str, ...] = (
        "messages",
        "message_echoes",
        "messaging_postbacks",
        "messaging_referrals",
        "messaging_handovers",
        "standby",
    )
    scopes: tuple[str, ...] = ("pages_messaging",)
    dashboard = "Messenger > Messenger API Settings"
    last_steps: tuple[str, ...] = (
        "Pass App Review for pages_messaging, and publish the app. Until then, only people with a "
        "role in the app are answered.",
    )

    @property
    def page_fields(self) -> tuple[str, ...]:
        return self.fields

    def require_kind(self, grant: Grant) -> None:
        if (kind := grant.details["type"].text) != "PAGE":
            raise Problem(
                f"{self.channel.token_setting} is a {kind} token, not a Page's; "
                f"generate one for the Page under {self.dashboard}"
            )

    async def subscribe_account(self, grant: Grant, yes: bool) -> list[str]:
        if grant.lacks([_MANAGE]):
            return [
                f"Under {self.dashboard}, subscribe the Page to {', '.join(self.page_fields)}. "
                f"A token with {_MANAGE} would let this command do it."
            ]
        await self.add_fields(_page(grant), await self.subscribed(grant), *self.page_fields)
        return []

    async def account(self) -> str:
        if (grant := await self.grant()).lacks([_MANAGE]):
            try:
                return await self.arrivals()
            except Caution as caution:
                raise Caution(f"{caution}, or give the token {_MANAGE}") from None
        self.require_page_fields(await self.subscribed(grant))
        return "the Page is subscribed to the app"

    def require_page_fields(self, subscribed: list[str]) -> None:
        self.require_fields("the Page", subscribed)

    async def subscribed(self, grant: Grant) -> list[str]:
        apps = (await self.graph(_page(grant), "subscribed_apps"))["data"]
        ours = (app for app in apps if app["id"].id == grant.app_id)
        return [name.text for app in ours for name in app["subscribed_fields"]]


def _page(grant: Grant) -> str:
    return grant.details["profile_id"].id or "me"
