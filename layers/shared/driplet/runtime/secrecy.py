"""Which values are secret. A setting is, unless it is known to be harmless."""

import os
import re
from urllib.parse import unquote

# Groups: the password after a URL's user, and the one in its query. A port is no password, and
# neither crosses a quote, so that blanking one leaves JSON whole.
URL_PASSWORD = re.compile(
    r"""://[^\s/:@"\[]*:(?!\d+[/?#])((?:(?!://)[^\s"])+)@"""
    r"""|[?&;](?i:password|passwd|pwd)=((?:\\u|[^\s&"'\\])+)"""
)
_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|_PASS|_PIN|(?<!PUBLIC_)KEY)$")
_HARMLESS_NAME = re.compile(
    r"""
    # Marked by the bot's author
    (\w+_)?PUBLIC(_\w+)?
    # Driplet's own
    | (LLM|STT)_(PROVIDER|MODEL|API|EFFORT|BASE_URL|MAX_TOKENS)
    | (TELEGRAM|META|INSTAGRAM|DISCORD|SLACK)_API_URL | TELEGRAM_RICH_MESSAGES
    | WHATSAPP_ACCOUNT_IDS | MAX_REPLIES_AT_ONCE
    | WEB_ALLOWED_ORIGINS | ALLOWED_USERS | MAX_TURNS_PER_\w+ | HISTORY_DAYS | LOG_ERROR_TEXT
    | PAUSE_MINUTES | \w+_MESSAGES_PER_SECOND
    | WEB_GUEST_TURNS_PER_\w+
    | (DRIPLET|POWERTOOLS)_\w+
    # Lambda's own
    | (AWS|LAMBDA|LC|LD|)_\w* | PYTHON\w+ | PATH | PWD | HOME | LANG | TZ
    """,
    re.VERBOSE,
)
# Blanking these would garble ordinary text, and hide nothing.
_SHORTEST_SECRET = 6
_COMMON_VALUE = re.compile(
    r"(en|dis)abled|default|production|development|staging|localhost|warning|critical|verbose"
    r"|[-+]?\d{1,8}(\.\d{1,8})?",
    re.IGNORECASE,
)
# A developer's shell is full of other programs' variables, such as USER and TERM. It is read now,
# before `driplet dev` adds the bot's .env to it. In Lambda, the bot's template sets the variables.
_SHELL = {} if "AWS_LAMBDA_FUNCTION_NAME" in os.environ else dict(os.environ)


def is_secret(name: str) -> bool:
    """Whether the name alone says so."""
    return _SECRET_NAME.search(name) is not None


def secrets_in(name: str, value: str) -> list[str]:
    """The value, if it is secret, and the parts of it that an error may quote by themselves."""
    passwords = [match[1] or match[2] for match in URL_PASSWORD.finditer(value)]
    found = [*passwords, *map(unquote, passwords)]
    if is_secret(name):
        found += [value, *_generated_words(value)]
    elif not (_HARMLESS_NAME.fullmatch(name) or _COMMON_VALUE.fullmatch(value)):
        if _SHELL.get(name, "").strip() != value:
            found += [value, *_generated_words(value)]
        elif not os.path.isabs(value):
            found += _generated_words(value)
    return [secret for secret in dict.fromkeys(found) if len(secret) >= _SHORTEST_SECRET]


def _generated_words(value: str) -> list[str]:
    """What looks like a token, as in a webhook's path: long, with a digit or in mixed case."""
    words = re.findall(r"[\w-]{16,}", value, re.ASCII)
    return [word for word in words if re.search(r"\d|[a-z][A-Z]", word)]
