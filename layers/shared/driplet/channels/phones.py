"""WhatsApp knows some people by another number than the one that they would write down."""

import re

# From WhatsApp's form to the written one.
_DIFFERENCES = {
    r"521(\d{10})": r"52\1",  # Mexico dropped the 1 for mobiles
    r"549(\d{10})": r"54\1",  # Argentina dials the 9 only from abroad
    r"55(\d\d)([6-9]\d{7})": r"55\g<1>9\2",  # Brazil added a 9 that older accounts lack
}


def as_written(number: str) -> str:
    """Only the digits, and the same ones for either form of a number."""
    digits = re.sub(r"\D", "", number)
    for pattern, written in _DIFFERENCES.items():
        if match := re.fullmatch(pattern, digits):
            return match.expand(written)
    return digits
