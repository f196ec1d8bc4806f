"""Buttons as a platform carries them."""

from dataclasses import dataclass

# Tells Driplet's buttons from a menu's, and from those that an author made with `send_options`.
ID_PREFIX = "drip:"


@dataclass(frozen=True)
class Button:
    # In an `Outgoing`, at most 32 ASCII characters, however long the author's own id is.
    id: str
    label: str
