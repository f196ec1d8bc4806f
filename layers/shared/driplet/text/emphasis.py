"""Whether a run of `*`, `_` or `~` is markup.

CommonMark's rules read `2*3*4` and `__init__` as emphasis, and `**注意：**请` as none. These differ
there. `before` is the text that precedes the run and `after` the rest of its word.
"""

import re
from unicodedata import category

from driplet.text.addresses import JOINERS

LONGEST_RUN = 6

# Digits, and the letters of scripts that put spaces around emphasis: Latin, Greek and Cyrillic.
_OPERAND_END = re.compile(r"[\dA-Za-z\u00c0-\u024f\u0370-\u052f\u1e00-\u1fff²³)\]]")
# A number with a unit in any script, and the start of what it may be multiplied by.
_QUANTITY_END = re.compile(r"\d ?[^\W\d_]{1,4}\Z")
_FACTOR = re.compile(r"[(（$€£¥￥₩₹]?\d")
_AFTER_FACTOR = re.compile(r"\*\d[^*]*[^\W\d_]\Z")
# __init__ and __FILE__, but not __Note__.
_IDENTIFIER_THEN_DUNDER = re.compile(r"(?![A-Z][a-z]+__)[^\W_]+(?:_[^\W_]+)*__(?!\w)", re.A)
_GLOB = re.compile(r"[,;)/=]|\.[^.]|-[a-z]|_(?:\*|\w+\.\w)")
_DEEP_GLOB = re.compile(r"/\*|/[\w./-]+/\*")
_GLOB_END = re.compile(r"\.[a-z{*]")
_STARRED_PARAMETER = re.compile(r"(?:kw)?args\b(?!\W?\*)")
# A marker that is quoted or is part of a face, as in "*" and -_-.
_FRAMES = frozenset(['""', "''", "“”", "‘’", "«»", "「」", "--", "**", "><", "()"])
# A type of C before the star of a pointer. Those that are also English words need more proof.
_C_TYPE = re.compile(r"\b(?:(char|int|const|unsigned|bool|FILE|\w+_t)|void|float|double|long) \Z")
_POINTER = re.compile(r"[A-Za-z_]\w*\b(?!\W?\*)", re.A)
_SURE_POINTER = re.compile(r"\w+[;)(\[=]|[b-z]\b|ptr\b", re.A)
# The start of a masked number, a blank to fill in or a dial code. **#** and **-** are bold.
_MASK = re.compile(
    r"(?:\d+[-/.])*[*_]+[-/.#][*_]+[-/.#][\d*_]|(?:\d+[-/.])+\*+[-/.]\*"
    r"|[*_]{3}[-/.][*_]{3}|__+[/:]__"
)
_MASK_CHARACTERS = "0123456789*_-/.#"
_AFTER_LONG_RUN = re.compile(r"[A-Z][a-z]|[a-z]+[*_]")
_PART_OF_ADDRESS = re.compile(r"[a-z\d][\w-]*\*\*|[\w-]+\*\*[/?&]")
_ADDRESS_GOES_ON = re.compile(r"/|\W?[A-Za-z0-9]")


def can_open(run: str, before: str, after: str, *, in_address: bool) -> bool:
    previous, following = before[-1:] or " ", after[:1] or " "
    if following.isspace() or previous == "\\" or previous + following in _FRAMES:
        return False
    if len(run) > 3 and not (previous.isspace() and _AFTER_LONG_RUN.match(after)):
        return False  # a mask, as in ****1234
    if in_address:
        return following.isalnum() and _follows_address(run, before, after)
    if run[0] == "~":
        return len(run) == 2
    if run[0] == "_":
        dunder = len(run) == 2 and _IDENTIFIER_THEN_DUNDER.match(after)
        glob = previous == "*" and _GLOB.match(run + after)
        return not (dunder or glob or previous.isalnum() or previous in "/.^})]")
    if len(run) < 3 and (_STARRED_PARAMETER.match(after) or _is_pointer(before, after)):
        return False
    if len(run) == 1:
        is_unit = previous in "%％‰°℃" or category(previous) == "Sc"
        multiplies = is_unit or _OPERAND_END.match(previous) or _multiplies_quantity(before, after)
        return not (multiplies or previous in "/.^{" or _GLOB.match(after))
    if _OPERAND_END.match(previous):
        # un**believ**able, but neither x**2 nor a**b
        letters = before[-2:] + after[:2]
        return not (following.isascii() or following.isdigit()) or (
            len(letters) == 4 and letters.isalpha()
        )
    return not (_DEEP_GLOB.match(after) or previous == following == "/")


def can_close(run: str, before: str, after: str, *, in_address: bool) -> bool:
    previous, following = before[-1:] or " ", after[:1] or " "
    if len(run) > LONGEST_RUN or previous.isspace() or previous in "([{":
        return False
    if in_address and run in ("*", "_", "__") and _ADDRESS_GOES_ON.match(after):
        return False
    if run[0] == "_":
        return not following.isalnum()
    if run[0] == "~":
        return len(run) == 2
    if len(run) == 1 and previous in "/_-" and _GLOB_END.match(after):
        return False
    if not (following.isascii() and following.isalnum()):
        return True
    if not previous.isascii():
        return len(run) > 1 or category(previous) != "Sc"  # 5€*2 is a product
    return len(run) > 1 and (
        previous in ':.!?,)`%"' or (previous.isalnum() and following.isalpha())
    )


def is_mask(run: str, before: str, after: str) -> bool:
    """Whether the run is a part of something like ***-**-1234, __/__/____ or *#*#4636#*#*."""
    outside = before.rstrip(_MASK_CHARACTERS)
    # After a digit or a word it may end a style, as in **A**/**#1**.
    if before[-1:].isdigit() or (outside[-1:].isascii() and outside[-1:].isalpha()):
        return False
    return bool(_MASK.match(before[len(outside) :] + run + after))


def is_late_closer(run: str, before: str, content: str) -> bool:
    """Whether the run may end bold although a space precedes it, as in `**Note: **close it`.

    `content` is the start of what would be bold. In `**options and **more`, nothing is.
    """
    last, first = before[-2:-1], content[:1]
    if run != "**" or before[-1:] != " " or not first.isalnum():
        return False
    return last in ":.!?：" or (last.isalnum() and not (first.isascii() and first.islower()))


def is_one_word(content: str, after: str) -> bool:
    """Whether uneven runs around this may pair, as in `**Note*`. Around more they are code."""
    return content.isalpha() and after[:1] in " \n.,:;!?" and not after[1:2].isalnum()


def is_product(before: str, after: str) -> bool:
    """Whether one star is in a product such as 长*宽*高, 长*2+宽*2 or 5元*3, so ends no style."""
    if _multiplies_quantity(before, after) or (
        after[:1].isdigit() and _AFTER_FACTOR.search(before)
    ):
        return True
    return before[-2:-1] == "*" and before[-3:-2].isalpha() and after[:1].isalpha()


def _multiplies_quantity(before: str, after: str) -> bool:
    return bool(_FACTOR.match(after) and _QUANTITY_END.search(before[-6:]))


def _follows_address(run: str, before: str, after: str) -> bool:
    """Whether a run that touches an address is markup after it, and no part of it."""
    if run == "*":
        return before[-1] not in JOINERS and "=" not in before.split()[-1]
    inside = before[-1] in JOINERS and _PART_OF_ADDRESS.match(after)
    return run in ("**", "***", "~~") and not inside


def _is_pointer(before: str, after: str) -> bool:
    c_type = _C_TYPE.search(before, max(0, len(before) - 24))
    return bool(c_type and _POINTER.match(after) and (c_type[1] or _SURE_POINTER.match(after)))
