"""Each platform's side of a deployment: what `connect` sets there, and what `doctor` checks."""

from collections.abc import Callable

from driplet.cli.deployment import Deployment
from driplet.cli.platforms.base import Setup
from driplet.cli.platforms.discord import DiscordSetup
from driplet.cli.platforms.instagram import instagram_setup
from driplet.cli.platforms.messenger import MessengerSetup
from driplet.cli.platforms.slack import SlackSetup
from driplet.cli.platforms.telegram import TelegramSetup
from driplet.cli.platforms.whatsapp import WhatsAppSetup

SETUPS: dict[str, Callable[[Deployment], Setup]] = {
    "telegram": TelegramSetup,
    "whatsapp": WhatsAppSetup,
    "messenger": MessengerSetup,
    "instagram": instagram_setup,
    "discord": DiscordSetup,
    "slack": SlackSetup,
}
