"""What stands between a Meta token and a working bot: permissions, expiry and subscriptions.

An account starts as a new one does, with nothing subscribed. A message reaches a webhook only if
the app names that webhook and the account is subscribed to the app: see `destination`.
"""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from .chat import fresh_id
from .records import Json, Refusal

DAY = 24 * 3600
_PAGE_FIELDS = {"feed", "messages", "message_echoes", "messaging_postbacks", "messaging_referrals"}
_PAGE_FIELDS |= {"messaging_handovers", "standby"}
_FIELDS = {
    "whatsapp_business_account": {"messages", "account_update", "smb_message_echoes"},
    "page": _PAGE_FIELDS,
    "instagram": {"comments", "messages", "messaging_postbacks", "messaging_referral"}
    | {"messaging_handover", "standby"},
}
_NO_SUCH_FIELD = "Unsupported get request. The object does not support this operation"


@dataclass(eq=False)
class MetaAccount:
    """A Facebook Page, and the app that its token is for."""

    id: str
    app_id: str
    app_secret: str
    # Each token, and when it expires. 0 is never.
    tokens: dict[str, float]
    clock: Callable[[], float]
    error: Callable[..., Refusal]
    # Fetches a callback URL with these parameters. Without it, any https URL passes the handshake.
    fetch: Callable[[str, Json], Awaitable[str]] | None = None
    # The app's webhooks, by object.
    webhooks: dict[str, Json] = field(default_factory=dict)
    # None while the account is not subscribed to the app.
    fields: list[str] | None = None
    token_type: str = "PAGE"
    scopes: set[str] = field(default_factory=lambda: {"pages_messaging", "pages_manage_metadata"})
    subject: str = "page"
    sending_scope: str = "pages_messaging"

    def destination(self, name: str = "messages") -> str | None:
        """Where Meta would deliver an event of this field."""
        webhook = self.webhooks.get(self.subject)
        if not (webhook and webhook["active"] and name in webhook["fields"] and self._takes(name)):
            return None
        return str(webhook["callback_url"])

    def _takes(self, name: str) -> bool:
        return name in (self.fields or ())

    def knows(self, token: str) -> bool:
        return token in self.tokens or token.startswith(f"{self.app_id}|")

    def authenticate(self, token: str, proof: str | None) -> None:
        if token not in self.tokens:
            raise self.error(401, 190, "Invalid OAuth access token")
        if 0 < self.tokens[token] <= self.clock():
            raise self.error(401, 190, "Error validating access token: Session has expired", 463)
        if proof and proof != hmac.digest(self.app_secret.encode(), token.encode(), "sha256").hex():
            raise self.error(400, 100, "Invalid appsecret_proof provided in the API argument")

    def require(self, scope: str) -> None:
        if scope not in self.scopes:
            raise self.error(403, 200, f"Requires {scope} permission to manage the object")

    def allow_sending(self) -> None:
        self.require(self.sending_scope)

    def me(self) -> Json:
        if self.token_type == "PAGE" and "pages_read_engagement" not in self.scopes:
            raise self.error(400, 100, "This endpoint requires 'pages_read_engagement'")
        return {"id": self.id, "name": "Driplet"}

    async def answer(self, method: str, path: list[str], token: str, given: Json) -> Json:
        if path in (["debug_token"], [self.app_id, "subscriptions"]):
            if token != f"{self.app_id}|{self.app_secret}":
                raise self.error(400, 190, "Invalid OAuth access token signature.")
            if path == ["debug_token"]:
                return {"data": self._describe(given.get("input_token", ""))}
            return await self._set_webhook(given) if method == "POST" else self._list_webhooks()
        self.authenticate(token, given.get("appsecret_proof"))
        if path == ["app"]:
            return {"id": self.app_id, "name": "Driplet"}
        return self._answer_for_account(method, path, given)

    def _answer_for_account(self, method: str, path: list[str], given: Json) -> Json:
        if path not in (["me", "subscribed_apps"], [self.id, "subscribed_apps"]):
            raise self.error(400, 100, _NO_SUCH_FIELD, 33)
        self.require("pages_manage_metadata")
        return self._subscribed_apps(method, given, _PAGE_FIELDS)

    def _subscribed_apps(self, method: str, given: Json, known: set[str]) -> Json:
        if method == "POST":  # It replaces the fields.
            self.fields = self._chosen(given.get("subscribed_fields"), known)
            return {"success": True}
        app = {"id": self.app_id, "subscribed_fields": self.fields}
        return {"data": [] if self.fields is None else [app]}

    def _chosen(self, names: Any, known: set[str]) -> list[str]:
        chosen = names.split(",") if isinstance(names, str) else list(names or ())
        if not chosen or set(chosen) - known:
            raise self.error(400, 100, f"Param fields must be one of {sorted(known)}")
        return chosen

    def _describe(self, token: str) -> Json:
        if token not in self.tokens:
            return {"is_valid": False, "scopes": []}
        return {
            "app_id": self.app_id,
            "type": self.token_type,
            "is_valid": not 0 < self.tokens[token] <= self.clock(),
            "expires_at": int(self.tokens[token]),
            "scopes": sorted(self.scopes),
            "granular_scopes": [{"scope": scope} | self._targets() for scope in self.scopes],
        } | ({"profile_id": self.id} if self.token_type == "PAGE" else {})

    def _targets(self) -> Json:
        return {"target_ids": [self.id]}

    def _list_webhooks(self) -> Json:
        def listed(subject: str, webhook: Json) -> Json:
            fields = [{"name": name, "version": "v26.0"} for name in webhook["fields"]]
            return webhook | {"object": subject, "fields": fields}

        return {"data": [listed(*entry) for entry in self.webhooks.items()]}

    async def _set_webhook(self, given: Json) -> Json:
        subject, url = given.get("object", ""), given.get("callback_url", "")
        fields = self._chosen(given.get("fields"), _FIELDS.get(subject, set()))
        challenge = str(fresh_id())
        query = {"hub.mode": "subscribe", "hub.challenge": challenge}
        query["hub.verify_token"] = given.get("verify_token", "")
        if not url.startswith("https://") or (
            self.fetch and await self.fetch(url, query) != challenge
        ):
            raise self.error(400, 2200, "Callback verification failed")
        self.webhooks[subject] = {"callback_url": url, "fields": fields, "active": True}
        return {"success": True}


@dataclass(eq=False)
class WhatsAppAccount(MetaAccount):
    """A WhatsApp Business Account, with a system user's token."""

    token_type: str = "SYSTEM_USER"
    scopes: set[str] = field(
        default_factory=lambda: {"whatsapp_business_messaging", "whatsapp_business_management"}
    )
    subject: str = "whatsapp_business_account"
    sending_scope: str = "whatsapp_business_messaging"
    # A token that covers all of a business's accounts lists none.
    token_lists_accounts: bool = True
    number_id: str = "100000000000001"
    registered: bool = True
    # Take the place of the app's webhook, for the account and for the number.
    account_override: str | None = None
    number_override: str | None = None
    # A test number's recipients: each as it was entered, and WhatsApp's id for it.
    allow_list: dict[str, str] | None = None

    def destination(self, name: str = "messages") -> str | None:
        url = super().destination(name)
        return url and (self.number_override or self.account_override or url)

    def _takes(self, name: str) -> bool:
        return self.fields is not None and self.registered

    def allow_sending(self) -> None:
        super().allow_sending()
        if not self.registered:
            raise self.error(400, 133010, "Account not registered")

    def recipient(self, phone: str) -> str:
        if self.allow_list is None:
            return phone
        if (listed := self.allow_list.get(phone.removeprefix("+"))) is None:
            raise self.error(400, 131030, "Recipient phone number not in allowed list")
        return listed

    def _targets(self) -> Json:
        return super()._targets() if self.token_lists_accounts else {}

    def _answer_for_account(self, method: str, path: list[str], given: Json) -> Json:
        self.require("whatsapp_business_management")
        if (method, path) == ("POST", [self.id, "subscribed_apps"]):
            self.fields, self.account_override = [], given.get("override_callback_uri")
        elif (method, path) == ("POST", [self.number_id, "register"]):
            pin = str(given.get("pin"))
            if given.get("messaging_product") != "whatsapp" or not (
                pin.isdigit() and len(pin) == 6
            ):
                raise self.error(400, 100, "Param pin must be 6 characters long.")
            self.registered = True
        elif path == [self.id, "subscribed_apps"]:
            app: Json = {"whatsapp_business_api_data": {"id": self.app_id, "name": "Driplet"}}
            if self.account_override:
                app["override_callback_uri"] = self.account_override
            return {"data": [] if self.fields is None else [app]}
        elif path == [self.id, "phone_numbers"]:
            asked = ["id", *given.get("fields", "display_phone_number").split(",")]
            return {"data": [{name: v for name, v in self._number().items() if name in asked}]}
        else:
            raise self.error(400, 100, _NO_SUCH_FIELD, 33)
        return {"success": True}

    def _number(self) -> Json:
        override = {"phone_number": self.number_override} if self.number_override else {}
        return {
            "id": self.number_id,
            "display_phone_number": "+1 555-000-0001",
            "status": "CONNECTED" if self.registered else "PENDING",
            "platform_type": "CLOUD_API" if self.registered else "NOT_APPLICABLE",
            "webhook_configuration": override,
        }


@dataclass(eq=False)
class InstagramAccount(MetaAccount):
    """A professional account. Its token is from Instagram Login, unless `token_type` is PAGE."""

    token_type: str = "INSTAGRAM"
    scopes: set[str] = field(
        default_factory=lambda: {"instagram_business_basic", "instagram_business_manage_messages"}
    )
    subject: str = "instagram"
    sending_scope: str = "instagram_business_manage_messages"
    # The switch in the Instagram app.
    allows_message_access: bool = True
    # Instagram's documents do not say whether it checks `appsecret_proof`.
    checks_proofs: bool = True

    def _takes(self, name: str) -> bool:
        by_page = self.token_type == "PAGE" and bool(self.fields)
        return self.allows_message_access and (by_page or super()._takes(name))

    def authenticate(self, token: str, proof: str | None) -> None:
        super().authenticate(token, proof if self.checks_proofs else None)

    def allow_sending(self) -> None:
        super().allow_sending()
        if not self.allows_message_access:
            message = "The account owner has disabled access to instagram direct messages."
            raise self.error(403, 200, message, 2534041)

    async def answer(self, method: str, path: list[str], token: str, given: Json) -> Json:
        if self.token_type == "PAGE":
            return await super().answer(method, path, token, given)
        self.authenticate(token, given.get("appsecret_proof"))
        if path == ["me", "subscribed_apps"]:
            return self._subscribed_apps(method, given, _FIELDS["instagram"])
        if path == ["me", "conversations"]:
            self.allow_sending()
            return {"data": []}
        if path == ["refresh_access_token"] and given.get("grant_type") == "ig_refresh_token":
            return self._renew(token)
        raise self.error(400, 100, _NO_SUCH_FIELD, 33)

    def _renew(self, token: str) -> Json:
        self.require("instagram_business_basic")
        if self.tokens[token] - self.clock() > 59 * DAY:
            raise self.error(400, 10, "The token must be at least 24 hours old")
        self.tokens[renewed := f"IGAA-simulated-{fresh_id()}"] = self.clock() + 60 * DAY
        return {"access_token": renewed, "token_type": "bearer", "expires_in": 60 * DAY}
