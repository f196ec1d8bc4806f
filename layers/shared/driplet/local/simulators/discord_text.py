"""How Discord reads a message's Markdown, mentions and buttons."""

import re
from typing import Any

from .markup import URL, Dialect, Marker
from .records import Choice, Json, Refusal

_MENTION = re.compile(r"<@!?(?P<users>\d+)>|<@&(?P<roles>\d+)>|@(?P<everyone>everyone|here)")


def _doubled(mark: str, style: str) -> Marker:
    mark = re.escape(mark)
    return Marker(rf"{mark}{mark}(?P<text>(?s:\\.|[^\\])+?){mark}{mark}(?!{mark})", style)


MARKDOWN = Dialect(
    Marker(r"\\(?P<text>[^\w\s]|_)", literal=True),
    Marker(r"```(?:[\w+.#-]+\n)?\n*(?P<text>(?s:.+?))\n*```", "pre", literal=True),
    Marker(r"`` ?(?P<text>(?s:.+?)) ?``(?!`)", "code", literal=True),
    Marker(r"`(?P<text>[^`]+)`", "code", literal=True),
    Marker(
        r"\[(?P<text>(?:\\.|[^\\\[\]])+)\]\(<?(?P<url>https?://(?:\([^\s()]*\)|[^\s()<>])+)>?\)"
    ),
    Marker(r"<(?P<url>(?P<text>https?://[^\s<>]+))>", literal=True),
    Marker(r"(?P<text><(?:@[!&]?|#)\d+>)", "mention", literal=True),
    URL,
    Marker(r"^>>> (?P<text>(?s:.*))", "quote"),
    Marker(r"^> (?P<text>.*)", "quote"),
    Marker(r"^#{1,3} +(?P<text>.+)", "heading"),
    Marker(r"^-# +(?P<text>.+)"),
    _doubled("*", "bold"),
    _doubled("_", "underline"),
    _doubled("~", "strike"),
    _doubled("|", "spoiler"),
    Marker(r"\*(?=[^\s])(?P<text>(?s:\*\*|\\.|[^*\\])+?)(?<!\s)\*(?!\*)", "italic"),
    Marker(r"\b_(?P<text>(?s:__|\\.|[^\\_])+?)_\b", "italic"),
)


def failure(status: int, code: int, message: str) -> Refusal:
    return Refusal(status, {"message": message, "code": code})


def invalid_form(name: str, why: str = "Invalid value.") -> Refusal:
    refusal = failure(400, 50035, "Invalid Form Body")
    refusal.body["errors"] = {name: {"_errors": [{"code": "BASE_TYPE_INVALID", "message": why}]}}
    return refusal


def pings(content: str, allowed: Json) -> list[str]:
    def passes(kind: str, mentioned: str) -> bool:
        return kind in allowed.get("parse", ()) or mentioned in map(str, allowed.get(kind, ()))

    return [
        match[0]
        for match in _MENTION.finditer(content)
        if passes(str(match.lastgroup), match[str(match.lastgroup)])
    ]


def read_buttons(components: list[Any]) -> tuple[list[Choice], str | None]:
    """The buttons that can be pressed, and apart from them the `custom_id` of a red "Stop"."""
    choices, stop, ids = [], None, set()
    for row in components:
        is_row = isinstance(row, dict) and row.get("type") == 1
        if not (is_row and 1 <= len(row.get("components", ())) <= 5 and len(components) <= 5):
            raise invalid_form("components")
        for button in row["components"]:
            match button:
                case {"type": 2, "style": 1 | 2 | 3 | 4, "custom_id": str(id), "label": str(label)}:
                    if not (1 <= len(id) <= 100 and 1 <= len(label) <= 80) or id in ids:
                        raise invalid_form("components")
                    ids.add(id)
                    if (label, button["style"]) == ("Stop", 4):
                        stop = id
                    elif not button.get("disabled"):
                        choices.append(Choice(label, id))
                case {"type": 2, "style": 5, "url": str()}:
                    pass
                case _:
                    raise invalid_form("components")
    return choices, stop
