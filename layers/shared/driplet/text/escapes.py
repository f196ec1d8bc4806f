"""Backslash escapes and HTML entities: when they stand for one character."""

import html
import re
from html.entities import html5

ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")

_ESCAPED = re.compile(rf"\\([!-/:-@\[-`{{-~])|{ENTITY.pattern}")
_IN_PATH = re.compile(r"(?:\b[A-Za-z]:(?:\\[^\s*]*)?|[%¯]|(?<!\w)\.|\\|\\[^\W_][^\s*]*)\Z")
_IN_SPACED_PATH = re.compile(r"\b[A-Za-z]:(?:\\[^\s\\*]+(?: [A-Z(\d][^\s\\*]*){0,3})+\Z")
_PATH_GOES_ON = re.compile(r"\\[A-Za-z]")


def is_escape(before: str, after: str) -> bool:
    """Whether a backslash only shields the next character. In paths and LaTeX it is content.

    `before` is the text that precedes the backslash and `after` the rest of its word.
    """
    previous, following = before[-1:] or " ", after[:1] or " "
    if following in ".)%":
        return previous.isdigit() and "\\" not in before.split()[-1] and "\\(" not in before
    if following == "\n":
        # After a space it continues a shell command.
        shields = not previous.isspace() and "/" not in before.split()[-1]
    elif following in "]!":
        shields = previous.isalnum() or after[:2] == "!["
    elif following == "[":
        shields = after[1:2].isalnum()
    else:
        shields = following in "*_`~#|<>+-$&"
    if not shields or _PATH_GOES_ON.search(after):
        return False
    return not (_IN_PATH.search(before) or _IN_SPACED_PATH.search(before))


def decode_entities(text: str) -> str:
    """Unlike html.unescape, this needs the semicolon, so `?a=1&copy=2` stays."""
    return ENTITY.sub(lambda match: _decoded(match[0]), text)


def unescape(text: str) -> str:
    """By CommonMark's own rule, for a link's target and title."""
    return _ESCAPED.sub(lambda match: match[1] or _decoded(match[0]), text)


def _decoded(entity: str) -> str:
    decoded = html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:])
    return decoded or entity
