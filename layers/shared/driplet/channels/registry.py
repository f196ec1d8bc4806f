"""Every platform, and the settings it needs. A module is imported only when it is used."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from driplet.channels.base import Channel

if TYPE_CHECKING:
    import httpx

# Gives the process's one client. A function, so a webhook that makes no call never loads httpx.
Http = Callable[[], "httpx.AsyncClient"]


class Platform(NamedTuple):
    # "module:class" under driplet.channels.
    factory: str
    # The first one switches the channel on.
    required: tuple[str, ...]
    # Whether it sends a webhook again after a failure.
    redelivers: bool = True


_META = ("META_APP_SECRET", "META_VERIFY_TOKEN")
PLATFORMS = {
    "telegram": Platform(
        "telegram:TelegramChannel", ("TELEGRAM_BOT_TOKEN", "TELEGRAM_WEBHOOK_SECRET")
    ),
    "whatsapp": Platform("whatsapp:WhatsAppChannel", ("WHATSAPP_ACCESS_TOKEN", *_META)),
    "messenger": Platform("messenger:MessengerChannel", ("MESSENGER_ACCESS_TOKEN", *_META)),
    "instagram": Platform("messenger:InstagramChannel", ("INSTAGRAM_ACCESS_TOKEN", *_META)),
    "discord": Platform("discord:DiscordChannel", ("DISCORD_PUBLIC_KEY",), redelivers=False),
    "slack": Platform("slack:SlackChannel", ("SLACK_BOT_TOKEN", "SLACK_SIGNING_SECRET")),
}


def switched_on(settings: Mapping[str, str]) -> list[str]:
    return [name for name, platform in PLATFORMS.items() if settings.get(platform.required[0])]


def missing_settings(name: str, settings: Mapping[str, str]) -> list[str]:
    return [setting for setting in PLATFORMS[name].required if not settings.get(setting)]


def open_channel(name: str, settings: Mapping[str, str], http: Http) -> Channel:
    module, _, factory = PLATFORMS[name].factory.partition(":")
    channel: Channel = getattr(import_module(f"driplet.channels.{module}"), factory)(settings, http)
    return channel
