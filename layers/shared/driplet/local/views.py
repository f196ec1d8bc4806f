"""The kinds of chat that the playground and `driplet chat` can show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class View:
    platform: str
    title: str
    # How a reply arrives there, unless the bot asks for something else.
    manner: str
    # The arguments of its simulator's `open_chat`.
    chat: Mapping[str, Any] = field(default_factory=dict)
    has_staff: bool = False


VIEWS = {
    "telegram": View("telegram", "Telegram", "a live draft, then one message"),
    "telegram-group": View("telegram", "Telegram group", "one message, edited", {"group": True}),
    "telegram-business": View(
        "telegram", "Telegram business", "one message, edited", {"business": True}, has_staff=True
    ),
    "whatsapp": View("whatsapp", "WhatsApp", "short messages", has_staff=True),
    "messenger": View("messenger", "Messenger", "short messages", has_staff=True),
    "instagram": View("instagram", "Instagram", "short messages", has_staff=True),
    "discord": View("discord", "Discord", "one message, edited", {"group": True}),
    "slack": View("slack", "Slack", "a native stream in a thread", {"group": True}),
    "web": View("web", "Web", "every token, over SSE"),
}
