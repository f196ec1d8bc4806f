"""Who may use the web chat, and from which sites."""

import hashlib
from dataclasses import dataclass

import jwt
from fastapi import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from driplet.runtime.services import Services
from driplet.runtime.settings import Settings
from driplet.runtime.web.guests import GUEST_KEY_ID, guest_secret, takes_guests

# Any user holds a token to try guesses against, and the secret opens every conversation.
SHORTEST_SECRET = 32


@dataclass(frozen=True)
class User:
    id: str
    name: str
    is_guest: bool


def token_secret(settings: Settings) -> str:
    if len(secret := settings.get("WEB_TOKEN_SECRET", "")) < SHORTEST_SECRET:
        raise _unauthorized("the web chat is closed, because WEB_TOKEN_SECRET is unset or short")
    return secret


def signed_in_user(settings: Settings, authorization: str) -> User:
    secret = token_secret(settings)
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer":
        raise _unauthorized("send the header `Authorization: Bearer <token>`")
    try:
        is_guest = jwt.get_unverified_header(token.strip()).get("kid") == GUEST_KEY_ID
        if is_guest and not takes_guests(settings):
            raise _unauthorized("this chat takes no guests")
        claims = jwt.decode(
            token.strip(),
            jwt.Key.load(guest_secret(secret) if is_guest else secret, "HS256"),
            algorithms=["HS256"],
            # Many libraries add `iat`, and the backend's clock may be ahead of this one.
            options={"require": ["sub", "exp"], "verify_iat": False},
        )
    except jwt.ExpiredSignatureError:
        raise _unauthorized("the token has expired") from None
    except jwt.PyJWTError as error:
        wanted = "a signed HS256 JWT with `sub` and `exp`, and no `aud`"
        raise _unauthorized(f"the token must be {wanted}: {str(error)!a}") from None
    if not 0 < len(claims["sub"]) <= 256 or not claims["sub"].isprintable():
        raise _unauthorized("the token's `sub` must be 1 to 256 printable characters")
    return User(claims["sub"], str(claims.get("name") or "")[:256], is_guest)


def conversation_of(user: str, name: str) -> str:
    """The user is part of the key, so no name or reply id can reach anyone else's."""
    return f"web:{hashlib.sha256(user.encode()).hexdigest()[:32]}:{name}"


class ListedOrigins(CORSMiddleware):
    """Reads WEB_ALLOWED_ORIGINS on each request, as it can change without a deploy."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        super().__init__(
            app, allow_methods=["GET", "POST"], allow_headers=["authorization", "last-event-id"]
        )
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A preflight reaches no route, and a browser that it turns away sends nothing else.
        if scope["type"] == "http" and scope["method"] == "OPTIONS":
            await self._services.refresh_settings()
        await super().__call__(scope, receive, send)

    def is_allowed_origin(self, origin: str) -> bool:
        return is_listed(self._services.settings, origin)


def is_listed(settings: Settings, origin: str) -> bool:
    listed = settings.items_of("WEB_ALLOWED_ORIGINS")
    return origin.lower() in (entry.rstrip("/").lower() for entry in listed)


def _unauthorized(cause: str) -> HTTPException:
    return HTTPException(401, cause, {"www-authenticate": "Bearer"})
