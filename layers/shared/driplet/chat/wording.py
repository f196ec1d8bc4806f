"""Puts into words what a message shows beside its sender's own text."""

from collections.abc import Iterable


def one_line(text: str) -> str:
    return " ".join(text.split())


def note(label: str, *facts: str) -> str:
    """Such as "[place: Town hall, 1 High Street]". Nothing in it can begin a line of its own."""
    known = ", ".join(filter(None, map(one_line, facts)))
    return f"[{one_line(label)}: {known}]" if known else f"[{one_line(label)}]"


def quotation(text: str) -> str:
    """Marks each line as somebody else's."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def lines(parts: Iterable[str]) -> str:
    return "\n".join(filter(None, parts))


def forward(author: str, text: str) -> str:
    return lines([note(f"forwarded from {author}"), quotation(text)])
