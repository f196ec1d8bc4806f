"""The part of the transcript that a model is given. No I/O.

A provider's cache needs each prompt to begin as the last one did. So the history grows at its end
until it passes its size, and then loses its older half at once.
"""

from collections.abc import Sequence
from itertools import accumulate

from driplet.turn.transcript import Exchange, Line, in_words, shortened

# The transcript keeps the whole result. Later turns rarely need more than this of it.
_MAX_OLD_RESULT_CHARS = 4_000


def lines_for_model(exchange: Exchange) -> list[Line]:
    lines = (
        in_words(each) for each in exchange.lines if exchange.in_history and each.role != "notice"
    )
    return [shortened(line, _MAX_OLD_RESULT_CHARS) if line.tool_use else line for line in lines]


def size_of(exchange: Exchange) -> int:
    return sum(map(_size, lines_for_model(exchange)))


def newest_within(exchanges: Sequence[Exchange], max_chars: int) -> list[Exchange]:
    """The newest ones that fit, oldest first."""
    sizes = accumulate(map(size_of, reversed(exchanges)))
    return list(exchanges[len(exchanges) - sum(size <= max_chars for size in sizes) :])


def window(exchanges: Sequence[Exchange], max_chars: int) -> list[Exchange]:
    """All of them, or else the newer half. One long answer must not wipe out its own question."""
    if sum(map(size_of, exchanges)) <= max_chars:
        return list(exchanges)
    return newest_within(exchanges, max_chars // 2) or list(exchanges[-1:])


def fitted(exchanges: Sequence[Exchange], max_chars: int) -> list[Line]:
    """Their lines. Where a single exchange is too long by itself, its text is shortened."""
    lines = [line for exchange in exchanges for line in lines_for_model(exchange)]
    if sum(map(_size, lines)) <= max_chars:
        return lines
    spoken = [line for line in lines if not line.tool_use]
    most = max_chars // 2 // len(spoken)
    return [shortened(line, most) for line in spoken] if most else []


def _size(line: Line) -> int:
    return len(line.text) + (len(line.tool_use.arguments) if line.tool_use else 0)
