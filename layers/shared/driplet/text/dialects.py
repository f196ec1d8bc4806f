"""How each format that puts markers in the text writes a style, code, a link and plain text."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from driplet.text.shielding import MARKERS

_ZERO_WIDTH_SPACE, _HAIR_SPACE = "\u200b", "\u200a"
_BACKTICKS = re.compile("`+")
_LONE_UNDERSCORE = r"(?<![^\W_])_|_(?![^\W_])"
_ENTITY_START = r"&(?=#?\w+;)"
_DISCORD_SPECIAL = re.compile(
    rf"[*`]|\\(?![A-Za-z0-9])|{_LONE_UNDERSCORE}|~(?=~|\Z)|(?<![^~])~|\|(?=\|)|(?<=\|)\|"
    r"|\](?=\()|<(?=[@#:/]|\w+:|\Z)"
)
_MARKDOWN_SPECIAL = re.compile(
    rf"[*`\[\]~]|\\(?![A-Za-z0-9])|{_LONE_UNDERSCORE}|<(?! )|{_ENTITY_START}|!\Z"
)
_DISCORD_UNSAFE_IN_ADDRESS = re.compile(r"[*\\|\[\]]|[_~]\Z")
_SLACK_MENTION_START = re.compile(
    r"<(?=[@#][A-Z]|!(?:channel|everyone|group|here|subteam))"
    r"|(?<![^\W_])@(?=(?:channel|everyone|here)(?![^\W_]))"
)
_PARENTHESES = re.compile(r"(\([^()]*\))|[()]")


def _backslashed(special: re.Pattern[str]) -> Callable[[str], str]:
    return lambda text: special.sub(lambda match: "\\" + match[0], text)


def _autolink(special: re.Pattern[str], unsafe: re.Pattern[str]) -> Callable[[str, str], str]:
    """A backslash would become part of an address, so angle brackets protect it instead."""

    def write(address: str, following: str) -> str:
        if "://" not in address:
            return _backslashed(special)(address)
        runs_on = not (following.isascii() or following.isspace())
        return f"<{address}>" if runs_on or unsafe.search(address) else address

    return write


def _slack_address(address: str, following: str) -> str:
    """Slack is told to link nothing by itself, as that would also let text ping people."""
    scheme = "" if "://" in address else "https://" if address.startswith("www.") else "mailto:"
    shown = _slack_entities(address)
    target = scheme + shown.replace("|", "%7C")
    return f"<{shown}>" if target == shown else f"<{target}|{shown}>"


def _slack_entities(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def without_slack_mentions(text: str) -> str:
    """For places that have no escapes, and where Slack does not say whether a mention is live."""
    return _SLACK_MENTION_START.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _slack_markdown_text(text: str) -> str:
    """Slack looks for its own `<…>` references in Markdown too, and only an entity stops that."""
    escaped = _MARKDOWN_SPECIAL.sub(lambda m: "&lt;" if m[0] == "<" else "\\" + m[0], text)
    return without_slack_mentions(escaped)


def _longest_backticks(text: str) -> int:
    return max(map(len, _BACKTICKS.findall(text)), default=0)


def _without_fences(code: str) -> str:
    return re.sub("``(?=`)", "``" + _ZERO_WIDTH_SPACE, code)


def _commonmark_code(code: str) -> str:
    marker = "`" * (_longest_backticks(code) + 1)
    padded = "`" in code[0] + code[-1] or (code[0] == code[-1] == " " and code.strip())
    return f"{marker} {code} {marker}" if padded else marker + code + marker


def _commonmark_pre(code: str, language: str) -> str:
    fence = "`" * max(3, _longest_backticks(code) + 1)
    return f"{fence}{language}\n{code}\n{fence}"


def _simple_code(code: str) -> str:
    return code if "`" in code else f"`{code}`"


def _simple_pre(code: str, language: str) -> str:
    return f"```\n{_without_fences(code)}\n```"


def _commonmark_link(label: str, target: str) -> str:
    target = _PARENTHESES.sub(lambda match: match[1] or f"%{ord(match[0]):X}", target)
    return f"[{label}]({re.sub(_ENTITY_START, '&amp;', target)})"


def _discord_link(label: str, target: str) -> str:
    """A citation's brackets go outside its link, where they cannot be taken for the link's own."""
    if label.startswith("[") and label.endswith("]") and label[1:-1].strip():
        return rf"\[{_commonmark_link(label[1:-1], target)}\]"
    return _commonmark_link(label, target)


@dataclass(frozen=True)
class Dialect:
    styles: Mapping[str, str] = field(default_factory=dict)
    escape: Callable[[str], str] = str
    code: Callable[[str], str] = str
    pre: Callable[[str, str], str] = lambda code, language: code
    link: Callable[[str, str], str] | None = None  # None shows the target after the label
    # Given a bare address and the character after it. With None, the app finds it by itself.
    address: Callable[[str, str], str] | None = None
    deepest_heading: int = 0  # deeper ones are bold
    nested_quotes: bool = False
    escapes_blocks: bool = False
    commonmark: bool = False
    shields: bool = False  # has no escapes, so what it would take for markup is set as code
    word_gap: str = ""  # parts a marker from a letter, where it would not count beside one


_DOUBLED = {"bold": "**", "italic": "*", "strike": "~~"}
_MARKDOWN = Dialect(
    _DOUBLED,
    _backslashed(_MARKDOWN_SPECIAL),
    _commonmark_code,
    _commonmark_pre,
    _commonmark_link,
    _autolink(_MARKDOWN_SPECIAL, _MARKDOWN_SPECIAL),
    deepest_heading=6,
    nested_quotes=True,
    escapes_blocks=True,
    commonmark=True,
)

DIALECTS = {
    # A price that is struck out must not look like the one that holds.
    "plain": Dialect({"strike": "~"}, nested_quotes=True),
    "markdown": _MARKDOWN,
    "discord": Dialect(
        _DOUBLED,
        _backslashed(_DISCORD_SPECIAL),
        lambda code: _commonmark_code(_without_fences(code)),
        lambda code, language: f"```{language}\n{_without_fences(code)}\n```",
        _discord_link,
        _autolink(_DISCORD_SPECIAL, _DISCORD_UNSAFE_IN_ADDRESS),
        deepest_heading=3,
        escapes_blocks=True,
    ),
    "whatsapp": Dialect(
        MARKERS, str, _simple_code, _simple_pre, shields=True, word_gap=_HAIR_SPACE
    ),
    "slack": Dialect(
        MARKERS,
        _slack_entities,
        lambda code: _slack_entities(_simple_code(code)),
        lambda code, language: _slack_entities(_simple_pre(code, language)),
        lambda label, target: f"<{_slack_entities(target)}|{label}>",
        _slack_address,
        shields=True,
        word_gap=_ZERO_WIDTH_SPACE,
    ),
    "slack_markdown": replace(
        _MARKDOWN,
        escape=_slack_markdown_text,
        code=lambda code: _commonmark_code(without_slack_mentions(code)),
        pre=lambda code, language: _commonmark_pre(without_slack_mentions(code), language),
    ),
}
