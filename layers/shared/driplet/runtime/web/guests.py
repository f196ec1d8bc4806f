"""Visitors who are not signed in. Their tokens cost nothing, so no cap depends on one."""

import hmac
import json
import secrets
import time
from collections.abc import AsyncIterator
from ipaddress import IPv4Address, ip_address, ip_network

import jwt
from fastapi import HTTPException, Request

from driplet.channels.web import Frame
from driplet.chat.incoming import Message
from driplet.chat.texts import Texts
from driplet.runtime.services import Services
from driplet.runtime.settings import Settings
from driplet.store.inbox import Stop, head_key, waiting_entries
from driplet.store.table import DAY
from driplet.store.usage import TurnCounts

# The `kid` in a guest's token.
GUEST_KEY_ID = "driplet-guest"
_LIFETIME = 30 * DAY
# A household gets up to this much of IPv6, and can write from any address in it.
_IPV6_PREFIX = 56


def takes_guests(settings: Settings) -> bool:
    return settings.number("WEB_GUEST_TURNS_PER_DAY") > 0


def guest_secret(secret: str) -> str:
    """Not the site's own, so that nothing which trusts that one will take a guest's token."""
    return _digest(secret, "guest tokens")


def new_token(secret: str) -> str:
    claims = {"sub": f"guest:{secrets.token_hex(16)}", "exp": int(time.time()) + _LIFETIME}
    key = jwt.Key.load(guest_secret(secret), "HS256")
    return jwt.encode(claims, key, headers={"kid": GUEST_KEY_ID})


async def count_message(services: Services, request: Request, texts: Texts) -> None:
    """Past a cap it is refused here, before anything is stored or started for it."""
    settings, counts = services.settings, TurnCounts(services.table)
    # Keyed, because there are few enough addresses to reverse a plain hash.
    origin = _digest(settings.require("WEB_TOKEN_SECRET"), f"address {_network_of(request)}")
    # The address comes first, so that one visitor cannot use up everyone's day.
    if not await counts.add(f"guests at {origin}", settings.number("WEB_GUEST_TURNS_PER_ADDRESS")):
        raise HTTPException(429, texts.user_cap or Texts().user_cap)
    if not await counts.add("guests", settings.number("WEB_GUEST_TURNS_PER_DAY")):
        raise HTTPException(429, texts.daily_cap or Texts().daily_cap)


async def stop_past_cap(services: Services, message: Message) -> AsyncIterator[Frame]:
    """Obey a /stop that gets no item of its own. However often it comes, it is the same stop."""
    if entries := waiting_entries(await services.table.get(head_key(message.conversation))):
        just_after = f"{entries[-1]}~"
        await services.inbox.add_stop(message.conversation, Stop(message.sender, entry=just_after))

    async def frames() -> AsyncIterator[Frame]:
        yield {"type": "done", "fullText": ""}

    return frames()


def _network_of(request: Request) -> str:
    """Lambda Web Adapter overwrites this header, whereas X-Forwarded-For is the caller's to set."""
    try:
        context = json.loads(request.headers["x-amzn-request-context"])
        address = ip_address(context["http"]["sourceIp"])
    except KeyError, TypeError, ValueError:
        return "unknown"  # As under `driplet dev`. All such callers share one count.
    if isinstance(address, IPv4Address):
        return str(address)
    return str(address.ipv4_mapped or ip_network((address, _IPV6_PREFIX), strict=False))


def _digest(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(), purpose.encode(), "sha256").hexdigest()
