"""What installing an app grants, on Slack and Discord."""

from collections.abc import Collection
from urllib.parse import parse_qs, urlsplit

# Slack delivers an event only to an app that has its scope.
_SLACK_EVENTS = {
    "app_mention": "app_mentions:read",
    "message.im": "im:history",
    "agent_session_stopped": "assistant:write",
}
SLACK_SCOPES = frozenset(
    {"chat:write", "files:read", "files:write", "users:read", *_SLACK_EVENTS.values()}
    | {f"{kind}:history" for kind in ("channels", "groups", "mpim")}
)


def slack_delivers(event: str, scopes: Collection[str]) -> bool:
    return _SLACK_EVENTS[event] in scopes


def discord_allows_direct_messages(invitation: str) -> bool:
    """A person can write only to a bot that is a member of one of their servers."""
    scopes = parse_qs(urlsplit(invitation).query).get("scope", [""])[0].split()
    return "bot" in scopes
