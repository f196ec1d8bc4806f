"""Settings that a running function takes without complaint, and then does not do what was meant."""

import re
from collections.abc import Iterator

from driplet.runtime.settings import Settings
from driplet.runtime.web.access import SHORTEST_SECRET

# No platform names a sender by a handle, or by a phone number without its country code.
_USER = (
    r"(telegram|messenger|instagram|discord):(-?\d+|\*)|slack:([uw]\w+|\*)|web:.+"
    r"|whatsapp:([+(]*[1-9][\d().-]{6,}|[a-z]{2}\.[\w.]+|\*)"
)
_ENTRIES = {
    "ALLOWED_USERS": (_USER, "telegram:12345, whatsapp:+15550001111 or web:*"),
    "WEB_ALLOWED_ORIGINS": (r"[a-z-]+://[^/*]+/?", "https://shop.example, with no path or *"),
}


def silent_mistakes(settings: Settings) -> Iterator[str]:
    for name, (pattern, example) in _ENTRIES.items():
        for entry in settings.items_of(name):
            if not re.fullmatch(pattern, entry.lower()):
                yield f"{name} has {entry!r}, but its entries look like {example}"
    for name in ("TELEGRAM_RICH_MESSAGES", "LOG_ERROR_TEXT"):
        if settings.get(name, "false").lower() not in ("true", "false"):
            yield f"{name} must be true or false"
    if 0 < len(settings.get("WEB_TOKEN_SECRET", "")) < SHORTEST_SECRET:
        yield f"WEB_TOKEN_SECRET must be {SHORTEST_SECRET} or more random characters"
