"""The settings for a platform that allows this bot more, or fewer, messages than most."""

from dataclasses import replace

from driplet.chat.target import CallLimit
from driplet.runtime.settings import NUMBERS, Settings


def with_set_rate(
    limits: tuple[CallLimit, ...], channel: str, settings: Settings
) -> tuple[CallLimit, ...]:
    name = f"{channel.upper()}_MESSAGES_PER_SECOND"
    if name not in NUMBERS:
        return limits
    rate = settings.number(name)
    return tuple(replace(w, calls=rate) if w.scope == "bot" else w for w in limits)
