"""WhatsApp: the business account's subscription, and its numbers."""

from pathlib import Path

import typer

from driplet.channels.inbound import Json
from driplet.channels.whatsapp import WhatsAppChannel
from driplet.cli.console import say
from driplet.cli.findings import Caution
from driplet.cli.platforms.meta import FacebookAppSetup, Grant
from driplet.cli.problem import Problem

ACCOUNTS_SETTING = "WHATSAPP_ACCOUNT_IDS"
_MANAGE = "whatsapp_business_management"
_NUMBER_FIELDS = "display_phone_number,status,platform_type,webhook_configuration"
_UNREGISTERED = ("PENDING", "DISCONNECTED")
_DEAD = ("BANNED", "DELETED", "MIGRATED", "UNVERIFIED")


class WhatsAppSetup(FacebookAppSetup):
    name = "whatsapp"
    channel = WhatsAppChannel
    # The second tells of replies from the Business app, on a number that is in both.
    fields = ("messages", "smb_message_echoes")
    scopes = ("whatsapp_business_messaging",)
    dashboard = "WhatsApp > Configuration"
    last_steps = (
        "On Meta's test number, add each tester under WhatsApp > API Setup > To.",
        "For the public, publish the app, and add a payment method in WhatsApp Manager.",
    )

    async def connect(self, app: Path, yes: bool) -> list[str]:
        self._accounts(await self.grant())  # Before the app's webhook is moved.
        return await super().connect(app, yes)

    async def subscribe_account(self, grant: Grant, yes: bool) -> list[str]:
        steps = []
        for account in self._accounts(grant):
            self.confirm_move((await self._app(grant, account))["override_callback_uri"].text, yes)
            # With no override in the body, this also removes one.
            await self.graph(account, "subscribed_apps", body={})
            say("Subscribed the business account to the app")
            numbers = await self._numbers(account)
            if not numbers:
                steps.append("Add a phone number under WhatsApp > API Setup, and connect again.")
            for number in numbers:
                if _is_unregistered(number) and not yes and await self._register(number):
                    continue
                if fault := self._fault(number):
                    steps.append(f"{fault}.")
        return steps

    async def account(self) -> str:
        grant, working, faults = await self.grant(), [], []
        try:
            accounts = self._accounts(grant)
        except Problem as unseen:
            # A message that has arrived settles it as well.
            try:
                return await self.arrivals()
            except Caution:
                raise unseen from None
        for account in accounts:
            if not (app := await self._app(grant, account)):
                raise Problem(
                    f"the business account is not subscribed to the app; {self.reconnect}"
                )
            self.require_ours(app["override_callback_uri"].text or self.url)
            for number in await self._numbers(account):
                if fault := self._fault(number):
                    faults.append(fault)
                else:
                    working.append(number["display_phone_number"].text)
        if not working:
            raise Problem(". ".join(faults) or "it has no phone number; add one under API Setup")
        if faults:
            raise Caution(". ".join(faults))
        return f"subscribed to the app, with {', '.join(working)}"

    def _accounts(self, grant: Grant) -> list[str]:
        """Never a guess among several: the bot would answer on every number of the wrong one."""
        if grant.lacks([_MANAGE]):
            raise Problem(f"the token needs {_MANAGE} to see or make the subscription")
        granted = [
            target.id
            for scope in grant.details["granular_scopes"]
            for target in scope["target_ids"]
            if scope["scope"].text == _MANAGE
        ]
        if accounts := self.settings.items_of(ACCOUNTS_SETTING) or granted * (len(granted) == 1):
            return accounts
        raise Problem(
            f"the token names {', '.join(granted) or 'no business account'}. Copy the WhatsApp "
            "Business Account ID from WhatsApp > API Setup, and run "
            f"`driplet secrets set {ACCOUNTS_SETTING}`"
        )

    async def _app(self, grant: Grant, account: str) -> Json:
        apps = (await self.graph(account, "subscribed_apps"))["data"]
        ours = (app for app in apps if app["whatsapp_business_api_data"]["id"].id == grant.app_id)
        return next(ours, Json())

    async def _numbers(self, account: str) -> list[Json]:
        return list((await self.graph(account, "phone_numbers", fields=_NUMBER_FIELDS))["data"])

    async def _register(self, number: Json) -> bool:
        shown = number["display_phone_number"].text
        question = f"To register {shown}, give its 6-digit PIN, or a new one (Enter skips)"
        if pin := typer.prompt(question, "", show_default=False, hide_input=True).strip():
            body = {"messaging_product": "whatsapp", "pin": pin}
            await self.graph(number["id"].id, "register", body=body)
            say(f"Registered {shown}")
        return bool(pin)

    def _fault(self, number: Json) -> str | None:
        shown, status = number["display_phone_number"].text, number["status"].text
        if status in _DEAD:
            return f"{shown} is {status.lower()}; see WhatsApp Manager"
        if _is_unregistered(number):
            return f"{shown} is not registered; {self.reconnect}, and give a PIN"
        if number["webhook_configuration"]["phone_number"].text not in ("", self.url):
            return f"{shown} has a webhook of its own; clear its override_callback_uri"
        return None


def _is_unregistered(number: Json) -> bool:
    status = number["status"].text
    elsewhere = number["platform_type"].text != "CLOUD_API"
    return status not in _DEAD and (elsewhere or status in _UNREGISTERED)
