"""The start of a line: which quotes and list items it continues, and which it opens."""

import re
from typing import NamedTuple

BULLETS = "•◦"
UNCHECKED, CHECKED = "☐", "☑"
CODE_INDENT = _TAB = 4
_DEEPEST = 8  # deeper markers stay as text

# Not ">= 3", ">5 items" or Python's ">>> " prompt.
_QUOTE = re.compile(r"[ \t]*(?!>>> )>(?![=\d]) ?")
_ITEM = re.compile(
    r"(?![ \t]*([-*])(?:[ \t]*\1){2,}[ \t]*$)"  # a rule
    r"(?![ \t]*\* \*(?: |/\d))"  # a cron schedule
    r"(?P<indent>[ \t]*)(?:[-*+•]|(?P<number>[0-9]{1,9}[.)]))(?P<gap>[ \t]+)(?=\S)"
    r"(?P<box>\[[ xX]\][ \t]+(?=\S))?"
)
_EMPTY_ITEM = re.compile(r"(?P<indent>[ \t]*)[-*+](?P<gap>[ \t]*)\Z(?P<number>)(?P<box>)")
# After a number these are a comparison or a sign, as in "1. > 5 kg".
_BEFORE_AMOUNT = re.compile(r"[-+*>][ \t]*[$€£¥]?\d(?!\d*[.)] )")


class Container(NamedTuple):
    marker: str = ""  # an item's, as it is shown, with its indentation
    hang: int = 0  # how far the item's later lines are shown indented
    least_indent: int = 0  # of a source line that belongs to the item
    indent: int = 0  # of the item's text in the source

    @property
    def is_quote(self) -> bool:
        return not self.marker


class Prefix(NamedTuple):
    kept: int
    opened: tuple[Container, ...]
    indent: int  # of the body in the source, inside its containers
    indentation: str  # to show before the body
    rest: str  # the body with its own indentation
    body: str

    @property
    def after_marker(self) -> bool:
        return bool(self.opened and self.opened[-1].marker)


def indent_of(line: str) -> int:
    length = len(line) - len(line.lstrip(" \t"))
    return length and len(line[:length].expandtabs(_TAB))


def dedent(line: str, columns: int) -> str:
    index = 0
    while columns > 0 and line[index : index + 1] in (" ", "\t"):
        columns -= _TAB if line[index] == "\t" else 1
        index += 1
    return " " * -columns + line[index:]


def continued(line: str, containers: tuple[Container, ...], *, lenient: bool) -> tuple[int, str]:
    """How many containers the line continues, and its rest.

    Models often fail to indent the code inside an item, which `lenient` forgives.
    """
    for kept, container in enumerate(containers):
        if container.is_quote:
            if not (quote := _QUOTE.match(line)):
                return kept, line
            line = line[quote.end() :]
            continue
        if indent_of(line) < container.least_indent and line.strip() and not lenient:
            return kept, line
        line = dedent(line, container.indent)
    return len(containers), line


def read_prefix(
    line: str, containers: tuple[Container, ...], *, in_prose: bool, is_last: bool
) -> Prefix:
    if not containers and line[:1].isalpha():  # most lines
        return Prefix(0, (), 0, "", line, line)
    kept, line = continued(line, containers, lenient=False)
    hang = containers[kept - 1].hang if kept else 0
    opened: list[Container] = []
    has_sibling = kept < len(containers) and not containers[kept].is_quote
    # Models indent a list too far under its parent, and do not mean it as code.
    any_indent = hang > 0 and (in_prose or has_sibling)
    # A lone sign that ends a reply is its answer, as to "Which operator subtracts?"
    may_be_empty = has_sibling or not (in_prose or is_last)
    while kept + len(opened) < _DEEPEST and not line[:1].isalpha():
        if indent_of(line) >= CODE_INDENT and (opened or not any_indent):
            break
        if opened and _is_content(line, opened[-1].marker):
            break
        if match := _QUOTE.match(line):
            container, line = Container(), line[match.end() :]
        elif match := _ITEM.match(line) or (_EMPTY_ITEM.match(line) if may_be_empty else None):
            container, line = _item(match, hang)
        else:
            break
        opened.append(container)
        hang, may_be_empty = container.hang, False
    body = line.lstrip(" \t")
    own = line[: len(line) - len(body)]
    # One space is a tokenizer's. More is meant, as in code that has no fence.
    own = "" if own == " " else own
    indentation = "" if opened and opened[-1].marker else " " * hang + own
    return Prefix(kept, tuple(opened), indent_of(line), indentation, line, body)


def _is_content(line: str, marker: str) -> bool:
    """Whether a sign straight after an item's marker is its subject, as in "- + adds"."""
    return bool(marker) and (not marker.lstrip()[0].isdigit() or bool(_BEFORE_AMOUNT.match(line)))


def _item(match: re.Match[str], hang: int) -> tuple[Container, str]:
    """The item, and the rest of its line."""
    number, box = match["number"], match["box"]
    check = box and (UNCHECKED if box[1] == " " else CHECKED)
    symbols = [number, check] if number and check else [number or check or BULLETS[hang > 0]]
    marker = " " * hang + " ".join(symbols) + " "
    indent = indent_of(match["indent"])
    marker_end, text_indent = (
        len(match.string[:end].expandtabs(_TAB)) for end in match.span("gap")
    )
    rest = match.string[match.end() :]
    if not rest:
        text_indent = marker_end + 1
    elif text_indent - marker_end > CODE_INDENT and not box:  # the item begins with indented code
        rest, text_indent = " " * (text_indent - marker_end - 1) + rest, marker_end + 1
    return Container(marker, hang + len(symbols[0]) + 1, indent + 2, text_indent), rest
