"""Whether a turn may run. Anyone can message a bot, and its owner pays."""

from typing import Literal

from driplet.chat.incoming import Message
from driplet.runtime.services import Services
from driplet.store.lease import Lease
from driplet.store.usage import Usage

Verdict = Literal["admitted", "not_allowed", "user_cap", "daily_cap"]


def user_of(message: Message) -> str:
    """As ALLOWED_USERS names them."""
    return f"{message.channel}:{message.sender}"


async def admit(services: Services, lease: Lease, message: Message) -> Verdict:
    settings, usage, user = services.settings, Usage(services.table), user_of(message)
    listed = (name.partition(":") for name in settings.items_of("ALLOWED_USERS"))
    allowed = {f"{channel.lower()}:{sender}" for channel, _, sender in listed}
    if allowed and not allowed & {user, f"{message.channel}:*"}:
        return "not_allowed"
    # The user's count comes first, so that one user cannot use up everyone's day.
    if await lease.insist(lambda: usage.count_turn(user)) > settings.number("MAX_TURNS_PER_USER"):
        return "user_cap"
    if await lease.insist(lambda: usage.count_turn("all")) > settings.number("MAX_TURNS_PER_DAY"):
        return "daily_cap"
    return "admitted"
