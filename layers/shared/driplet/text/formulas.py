"""Where a formula stands among prices and shell variables, and how it is shown."""

import re
from typing import NamedTuple

from driplet.text.events import NEW_LINE, Event, TextEnd
from driplet.text.latex import plain_form

LONGEST_FORMULA = 300
BLOCK_ENDS = {"$$": "$$", "\\[": "\\]"}

# A dollar sign before a digit is a price, unless maths or the closing one soon follows.
FORMULA = (
    r"\$\$[^$`]++\$\$|\\\([^`]*?\\\)|\\\[[^`]*?\\\]|\$\d(?:[\w.,+-]| [-+<>] ){0,24}+\$"
    r"|\$(?:(?=[^\s\d$*`])|\d[^$\n`*\\^=]{0,12}+(?=[\\^=]))(?:\\\$|[^$\n`*]|\*[^$\n`*])++\$"
)
# Before more digits, these are the escaped brackets of a telephone number.
AREA_CODE = r"\\\((\+?\d{2,5})\\\)(?=[ -]?\d\d)"
_LATEX = re.compile(r"\\[A-Za-z]{2}|\\[%,]|\^")
# Ranges and amounts of money, and the $$ that rates a restaurant.
_PRICE = re.compile(r"\$[\d,]+(?:\.\d\d|[-–][\d,.]+)\$|\$\$\W[^=\\^]*")
_NAME = re.compile(r"(?<![\\A-Za-z])(?:[A-Za-z]{3}|[A-Z][a-z])")
_MATHS = re.compile(r"[-+(\[|\w][-+=<>/()\[\]|,.:!'\w\s{}]*(?<![-+=<>/(\[,:])")
_REGULAR_EXPRESSION = re.compile(r"\[\^|\[\w-\w\]|\A[)\]]|\A[^\w\\]*\Z")
_BRACKETED_TEXT = re.compile(r"\d+|(?:[^\W_]{2}|\w-\w)[\w ,.'-]*")


def closes_formula(formula: str, following: str) -> bool:
    """In "$HOME or $PATH", and in "$HOME or ${PATH}", the second dollar sign closes nothing."""
    if formula[0] != "$" or formula.startswith("$$"):
        return True
    if formula[-2].isspace():
        return formula[1] == "\\" and not following.isalnum()
    if following.isascii() and following.isalpha():
        return formula[1] == "_" or bool(_LATEX.search(formula))  # as in $\mu$m and H$_2$O
    return not following.isdigit()


def shown_formula(formula: str, previous: str, following: str) -> str:
    """Its plain form, or the formula as written if it has none or may be something else."""
    size = 1 if formula[0] == "$" != formula[1] else 2
    latex = formula[size:-size].strip()
    if formula.startswith("\\[") and _BRACKETED_TEXT.fullmatch(latex):
        return f"[{latex}]"
    if _REGULAR_EXPRESSION.search(latex) or _PRICE.fullmatch(formula):
        return formula
    if not _LATEX.search(latex) and _may_be_code(latex, previous):
        return formula
    plain = plain_form(latex)
    return plain if plain and not _merges(previous, plain, following) else formula


def _may_be_code(latex: str, previous: str) -> bool:
    r"""Such as $Id$, ${HOME}$, A$5,B$, 10$-20$ and s/\(a\)/b/."""
    after_word = previous.isascii() and previous.isalnum() and not latex.startswith("_")
    in_word = after_word or previous in "/\\^${|\"'"
    return in_word or bool(_NAME.search(latex)) or not _MATHS.fullmatch(latex.removeprefix("_"))


def _merges(previous: str, plain: str, following: str) -> bool:
    """Whether the text on either side would seem a part of the formula's number or fraction."""
    if previous.isdigit() and plain[0].isdecimal():
        return True
    touches = following.isascii() and following.isalnum()
    return touches and (following.isdigit() or "/" in plain or "√" in plain)


def is_half_typed(start: str) -> bool:
    """Whether a preview should hide this start of what may become a formula."""
    return len(start) < 80 and bool(re.match(r"\$\$|\\[(\[]|\$[^\\^]{0,12}[\\^]", start))


class FormulaBlock(NamedTuple):
    """A formula whose delimiters have lines of their own. It waits while it may be converted."""

    end: str
    held: tuple[str, ...]

    def with_line(self, line: str, *, whole: bool) -> tuple[FormulaBlock | None, list[Event]]:
        """The block, unless this line ends it, and what can now be shown."""
        lines = (*self.held, line)
        source = "\n".join(lines).rstrip()
        may_convert = bool(self.held) and whole and len(source) <= LONGEST_FORMULA
        if self.end not in line and may_convert:
            return self._replace(held=lines), []
        if self.end not in line:
            return self._replace(held=()), _as_lines(lines)
        if may_convert and source.endswith(self.end):
            lines = (plain,) if (plain := plain_form(source[2:-2])) else lines
        return None, _as_lines(lines)

    def finish(self, ending: TextEnd) -> list[Event]:
        return _as_lines(self.held) if ending is TextEnd.FINAL else []


def _as_lines(lines: tuple[str, ...]) -> list[Event]:
    return [event for line in lines for event in (NEW_LINE, line)]
