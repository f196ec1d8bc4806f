"""Buttons: as an author gives them, as a platform carries them, and as a numbered list."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from driplet.chat.wording import lines

# Tells Driplet's buttons from a menu's, and from those that an author made with `send_options`.
ID_PREFIX = "drip:"
MAX_BUTTONS, MAX_ID_CHARS, MAX_LABEL_CHARS = 100, 1_000, 200


@dataclass(frozen=True)
class Button:
    # In a turn, at most 32 ASCII characters, however long the author's own id is.
    id: str
    label: str


def check_buttons(name: str, buttons: object) -> None:
    if not isinstance(buttons, Mapping):
        raise TypeError(f'{name} must be a dict of ids and labels, such as {{"yes": "Yes"}}')
    if len(buttons) > MAX_BUTTONS:
        raise ValueError(f"a reply takes {MAX_BUTTONS} buttons, not {len(buttons)}")
    for id, label in buttons.items():
        if not (isinstance(id, str) and 0 < len(id) <= MAX_ID_CHARS):
            raise ValueError(f"a button's id must be a str of 1 to {MAX_ID_CHARS:,} characters")
        is_line = isinstance(label, str) and label.strip() and label.splitlines() == [label]
        if not is_line or len(label) > MAX_LABEL_CHARS:
            raise ValueError(
                f"a button's label must be a line of 1 to {MAX_LABEL_CHARS} characters"
            )
    if len({label.strip() for label in buttons.values()}) < len(buttons):
        raise ValueError("two buttons have the same label, so nobody could tell them apart")


def short_id(offer: str, position: int) -> str:
    return f"{ID_PREFIX}{offer}.{position}"


def offer_of(short: str) -> str:
    return short.removeprefix(ID_PREFIX).partition(".")[0]


def number_in(text: str) -> int | None:
    """The number that a text is, as in "2", "2." or "2)"."""
    digits = text.strip().rstrip(".)")
    return int(digits) if digits.isdecimal() else None


def takes_numbers(labels: Iterable[str]) -> bool:
    """Not if a label is a number itself, as "10" could then mean either."""
    return all(number_in(label) is None for label in labels)


def as_list(labels: Collection[str]) -> str:
    if not takes_numbers(labels):
        return lines(f"• {label}" for label in labels)
    return lines(f"{number}. {label}" for number, label in enumerate(labels, 1))
