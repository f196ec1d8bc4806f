"""Who may use the bot. Anyone can message one, and its owner pays."""

import re

from driplet.channels.phones import as_written
from driplet.chat.incoming import Message
from driplet.runtime.settings import Settings

_PHONE = re.compile(r"[+(]*[0-9][0-9().-]*")


def user_of(message: Message) -> str:
    """As ALLOWED_USERS names them."""
    return f"{message.channel}:{message.sender}"


def is_allowed(settings: Settings, message: Message) -> bool:
    listed = [entry.partition(":") for entry in settings.items_of("ALLOWED_USERS")]
    users = {user for channel, _, user in listed if channel.lower() == message.channel}
    if not listed or users & {message.sender, "*"}:
        return True
    # WhatsApp's sender is a business-scoped id, which no owner knows in advance.
    phones = {as_written(user) for user in users if _PHONE.fullmatch(user)}
    return as_written(message.route.get("phone", "")) in phones
