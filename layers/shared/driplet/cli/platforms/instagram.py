"""Instagram, with a token from Instagram Login or that of a linked Facebook Page."""

from pathlib import Path

from driplet.channels.messenger import InstagramChannel
from driplet.channels.meta import is_facebook_token
from driplet.cli import aws_checks
from driplet.cli.deployment import Deployment
from driplet.cli.findings import Caution, Check
from driplet.cli.platforms.base import Setup, digest
from driplet.cli.platforms.messenger import MessengerSetup
from driplet.cli.platforms.meta import Grant, GraphRefusal, MetaSetup
from driplet.cli.problem import Problem

# Echoes come under `messages`, and unlike Messenger's, two of the names have no s.
_FIELDS = ("messages", "messaging_postbacks", "messaging_referral", "messaging_handover", "standby")
_ALLOW_ACCESS = (
    "In the Instagram app, under Settings > Messages and story replies > Message controls, turn on "
    "'Allow access to messages'."
)
_STORE_SECRET = (
    "copy the Instagram app secret from Instagram > API setup, and run "
    "`driplet secrets set INSTAGRAM_APP_SECRET`"
)


def instagram_setup(deployment: Deployment) -> Setup:
    by_page = is_facebook_token(deployment.services.settings[InstagramChannel.token_setting])
    return LinkedPageSetup(deployment) if by_page else LoginSetup(deployment)


class LinkedPageSetup(MessengerSetup):
    name = "instagram"
    channel = InstagramChannel
    fields = _FIELDS
    scopes = ("instagram_basic", "instagram_manage_messages")
    dashboard = "Messenger > Instagram Settings"
    last_steps = (
        _ALLOW_ACCESS,
        "Pass App Review for instagram_manage_messages, and publish the app. Until then, only "
        "people with a role in the app are answered.",
    )

    @property
    def page_fields(self) -> tuple[str, ...]:
        """A Page has no fields for Instagram. Any one of its own installs the app."""
        return ("messages",)

    async def grant(self) -> Grant:
        if InstagramChannel.url_setting not in self.settings:
            raise Problem("a Page's token needs INSTAGRAM_API_URL=https://graph.facebook.com")
        return await super().grant()

    def require_page_fields(self, subscribed: list[str]) -> None:
        if not subscribed:
            raise Problem(f"the Page is not subscribed to the app; {self.reconnect}")


class LoginSetup(MetaSetup):
    """This token can neither be described, nor reach the app's webhook settings."""

    name = "instagram"
    channel = InstagramChannel
    fields = _FIELDS
    dashboard = "Instagram > API setup > Configure webhooks"

    def checks(self) -> dict[str, Check]:
        own = {"secret": self.app_secret, "account": self.account, "renewal": self.renewal}
        return super().checks() | own

    async def connect(self, app: Path, yes: bool) -> list[str]:
        await self.add_fields("me", await self._subscribed(), *self.fields)
        await self.await_handshake()
        steps = [self.webhook_by_hand(), _ALLOW_ACCESS]
        try:
            await self.app_secret()
        except (Problem, Caution) as doubt:
            steps.insert(0, f"Check the secret: {doubt}.")
        return [*steps, "Publish the app: Instagram sends no webhook to one that is not live."]

    async def token(self) -> str:
        me = await self.graph("me")
        try:
            await self.graph("me", "conversations", platform="instagram", limit="1")
        except GraphRefusal as refusal:
            raise Problem(
                f"{refusal}. The token needs instagram_business_manage_messages. {_ALLOW_ACCESS}"
            ) from None
        return f"may read the messages of the account {me['id'].id}"

    async def app_secret(self) -> str:
        """A proof made with the secret tells something only if a false one is refused."""
        if not await self._takes_proof(self.secret):
            raise Problem(f"Instagram Login signs with a secret of its own; {_STORE_SECRET}")
        if not await self._takes_proof("not the secret"):
            return "Instagram confirms it"
        if InstagramChannel.secret_setting not in self.settings:
            raise Problem(f"Instagram Login signs with a secret of its own; {_STORE_SECRET}")
        if self.secret == self.settings["META_APP_SECRET"]:
            raise Caution(f"it equals META_APP_SECRET; if that is the Meta app's, {_STORE_SECRET}")
        return "it is set, though Instagram does not say whether it is right"

    async def account(self) -> str:
        self.require_fields("the account", await self._subscribed())
        return "subscribed to the app"

    async def renewal(self) -> str:
        aws_checks.function_name(self.deployment, "RenewalFunction")
        return "the stack has the function that renews the token"

    async def _subscribed(self) -> list[str]:
        apps = (await self.graph("me", "subscribed_apps"))["data"]
        return [name.text for app in apps for name in app["subscribed_fields"]]

    async def _takes_proof(self, secret: str) -> bool:
        proof = digest(secret, self.settings[InstagramChannel.token_setting])
        try:
            await self.graph("me", appsecret_proof=proof)
        except GraphRefusal as refusal:
            if "appsecret_proof" not in str(refusal):
                raise
            return False
        return True
