"""The few HTML tags that models use as Markdown. Any other, like `List<int>`, is text."""

import re

import regex

from driplet.text.document import Kind
from driplet.text.escapes import decode_entities
from driplet.text.events import CLOSE, NEW_LINE, Event, Open
from driplet.text.latex import scripted

# No platform shares a way to underline or highlight, so the last four only lose their tags.
STYLE_TAGS: dict[str, Kind | None] = {
    **dict.fromkeys(("b", "strong"), "bold"),
    **dict.fromkeys(("i", "em"), "italic"),
    **dict.fromkeys(("s", "del", "strike"), "strike"),
    **dict.fromkeys(("u", "ins", "mark", "small"), None),
}
_HREF = r"""(?P<href>(?:https?://|mailto:|tel:)[^"'<>]++)"""
_PAIRED = "|".join([*STYLE_TAGS, "sup"])

TAG = (
    r"(?i)<(?:(?P<br>/?br ?/?)>"
    # A superscript link is a citation, whose brackets set it apart.
    rf"|(?P<opens>{'|'.join(STYLE_TAGS)}|sup(?=>\[))>"
    rf"""|(?P<opens>a) href=(?:"{_HREF}"|'{_HREF}')(?: [^<>]*+)?>"""
    rf"|/(?P<closes>a|{_PAIRED})>"
    r"|(?P<whole>code|kbd|sup|sub)>(?P<content>[^<\n`]++)</(?P=whole)>)"
)
# The space that a line break takes with it, unless the sentence is about the tag.
_AFTER_BREAK = re.compile(r" (?P<named>tag|element)|[ \t]*+\n?+")
BREAK_REACH = 8
ONLY_BREAK = re.compile(r"\s*<br ?/?>\s*", re.I)


def whole_element(match: regex.Match[str]) -> list[Event]:
    """For an element whose content is not Markdown."""
    name, content = match["whole"].lower(), decode_entities(match["content"])
    if name in ("code", "kbd"):
        return [Open("code"), content, CLOSE]
    # Without its tags, 10<sup>q</sup> would be another number.
    return [scripted(content, "^" if name == "sup" else "_") or match[0]]


def parts_numbers(tag: regex.Match[str], before: str, after: str) -> bool:
    """Whether only this tag keeps two numbers apart: `$19<small>99</small>` is not $1999."""
    is_small = (tag["opens"] or tag["closes"]).lower() == "small"
    return is_small and after.lstrip("*_~")[:1].isdigit() and before.rstrip("*_~")[-1:].isdigit()


def line_break(tag: str, text: str) -> tuple[int, Event]:
    """How much of the text that begins with this `<br>` it uses up, and what that shows as."""
    after = _AFTER_BREAK.match(text, len(tag))
    assert after
    if after["named"]:
        return len(tag), tag
    return after.end(), "\n" if after.end() < len(text) else NEW_LINE
