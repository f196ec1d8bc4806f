"""Settings: the environment first, then the stack's parameters in SSM."""

import re
from collections.abc import Iterator, Mapping

from driplet.channels.registry import missing_settings, switched_on
from driplet.runtime.secrecy import is_secret as is_secret
from driplet.runtime.secrecy import secrets_in

NUMBERS = {
    "LLM_MAX_TOKENS": 8192,
    "MAX_TURNS_PER_USER": 200,
    "MAX_TURNS_PER_DAY": 10_000,
    # With 0, the account's concurrency decides.
    "MAX_REPLIES_AT_ONCE": 0,
    "HISTORY_DAYS": 90,
    "TELEGRAM_MESSAGES_PER_SECOND": 30,
    "WHATSAPP_MESSAGES_PER_SECOND": 80,
    "PAUSE_MINUTES": 60,
    "WEB_GUEST_TURNS_PER_DAY": 0,
    "WEB_GUEST_TURNS_PER_ADDRESS": 30,
}
# The most messages a second that any platform grants.
_HIGHEST_RATE = 1000


class SettingError(Exception):
    """A setting is missing or wrong. The text names it, and never shows a secret."""


class Settings(Mapping[str, str]):
    """A blank value counts as unset, because a template cannot leave a variable out."""

    def __init__(self, *sources: Mapping[str, str]) -> None:
        """Earlier sources win."""
        self._values = {
            name: value.strip()
            for source in reversed(sources)
            for name, value in source.items()
            if value.strip()
        }

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def require(self, name: str) -> str:
        if name not in self:
            raise SettingError(f"{name} is not set")
        return self[name]

    def number(self, name: str) -> int:
        text = self.get(name, str(NUMBERS[name]))
        if not re.fullmatch(r"[0-9]{1,12}", text):
            raise SettingError(f"{name} must be a whole number in plain digits, not {text!r}")
        if name.endswith("_PER_SECOND") and not 1 <= int(text) <= _HIGHEST_RATE:
            raise SettingError(f"{name} must be from 1 to {_HIGHEST_RATE}, not {text}")
        return int(text)

    def items_of(self, name: str) -> list[str]:
        """A list, separated by commas or spaces."""
        return self.get(name, "").replace(",", " ").split()

    def secrets(self) -> list[str]:
        return [secret for name, value in self.items() for secret in secrets_in(name, value)]

    def problems(self) -> list[str]:
        """What is wrong with the channels and numbers, one sentence each."""
        problems = [
            f"{channel} refuses every request, because {setting} is not set"
            for channel in switched_on(self)
            for setting in missing_settings(channel, self)
        ]
        for name in NUMBERS:
            try:
                self.number(name)
            except SettingError as error:
                problems.append(str(error))
        return problems
