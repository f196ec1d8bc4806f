"""Who may use the bot. Anyone can message one, and its owner pays."""

from driplet.chat.incoming import Message
from driplet.runtime.settings import Settings


def user_of(message: Message) -> str:
    """As ALLOWED_USERS names them."""
    return f"{message.channel}:{message.sender}"


def is_allowed(settings: Settings, message: Message) -> bool:
    listed = (name.partition(":") for name in settings.items_of("ALLOWED_USERS"))
    allowed = {f"{channel.lower()}:{sender}" for channel, _, sender in listed}
    return not allowed or bool(allowed & {user_of(message), f"{message.channel}:*"})
