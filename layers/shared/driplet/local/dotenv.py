"""Reads settings as people write them: in a .env file, or at a prompt."""

import io
import re
import unicodedata
from pathlib import Path

from dotenv.parser import parse_stream

from driplet.local.project import project_root
from driplet.runtime.settings import SettingError, is_secret

_CURLY_QUOTES = tuple("“”„‘’")
_QUOTES = "\"'`«»" + "".join(_CURLY_QUOTES)


def read_settings(path: Path) -> dict[str, str]:
    """Names in capitals, and values as written: `$` expands nothing. No file means no settings.

    An error names the line and never quotes it, as it may hold a secret.
    """
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError:
        raise SettingError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise SettingError(f"{path} cannot be read: {error.strerror}") from None
    settings = {}
    for name, value, original, failed in parse_stream(io.StringIO(text)):
        if name is None and not failed:
            continue
        # A binding starts at the blank lines before it.
        blank = original.string.removesuffix(original.string.lstrip())
        place = f"{path}, line {original.line + blank.count(chr(10))}"
        if name is None or value is None or not re.fullmatch(r"\w+", name, re.ASCII):
            raise SettingError(f"{place}: write NAME=value, and close any quotes")
        if _trimmed(value).startswith(_CURLY_QUOTES):
            raise SettingError(f"{place}: the value has curly quotes; use straight ones or none")
        settings[name.upper()] = _visible(place, _trimmed(value))
    return settings


def setting_names() -> list[str]:
    """Of every setting that Driplet itself reads."""
    return list(read_settings(project_root() / ".env.example"))


def is_reserved(name: str) -> bool:
    """Whether the stack supplies it."""
    return name.startswith(("AWS_", "DRIPLET_", "POWERTOOLS_"))


def typed_value(name: str, text: str) -> str:
    """A value that was pasted at a prompt, maybe with its quotes or its whole line of a file."""
    value = _trimmed(text)
    if line := re.fullmatch(rf"(?is)(?:export\s+)?{name}\s*[=:]\s*(.*)", value):
        value = _trimmed(line[1])
    # A setting's name has an underscore, which tells it from base64 with its padding.
    elif re.match(r"(export\s+)?[A-Z]+(_[A-Z0-9]+)+\s*=\s*[^=\s]", value):
        raise SettingError(f"{name}: that is another setting's line; give only the value")
    if quoted := re.fullmatch(f"(?s)[{_QUOTES}](.*)[{_QUOTES}][,;]?", value):
        value = _trimmed(quoted[1])
    elif is_secret(name) and value != value.strip(_QUOTES):
        raise SettingError(f"{name}: the value has a quote at only one end")
    return _visible(name, value)


def _trimmed(text: str) -> str:
    """Copying from a web page or a chat adds characters that nobody can see."""
    blank = (char for char in set(text) if char.isspace() or unicodedata.category(char) == "Cf")
    return text.strip("".join(blank))


def _visible(place: str, value: str) -> str:
    """Amid ASCII, an invisible character is an accident. Other scripts and emoji use some."""
    odd = [char for char in value if not char.isascii() or _is_invisible(char)]
    if odd and all(map(_is_invisible, odd)):
        raise SettingError(f"{place}: the value has the invisible U+{ord(odd[0]):04X}; retype it")
    return value


def _is_invisible(char: str) -> bool:
    return char not in " \t\r\n" and unicodedata.category(char) in ("Cc", "Cf", "Zs", "Zl", "Zp")
