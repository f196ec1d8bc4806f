"""Where an address that stands bare in the text begins and ends."""

import re
from collections.abc import Iterator

import regex

LONGEST_ADDRESS = 2000
JOINERS = "/=?&#_-"  # after one of these an address usually goes on

# These scripts put no space after an address, so there they end one that was in Latin letters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}]"
_ADDRESS = regex.compile(
    r"(?<![A-Za-z0-9])(?:https?://|(?<![./@-])www\.(?=[\w-]+\.\w))(?=[\w\[])"
    rf"(?:[!#-;=?-_a-~]|(?<![A-Za-z0-9]){_UNSPACED}|(?!{_UNSPACED})[\p{{L}}\p{{M}}\p{{N}}])++"
    r"|(?<![A-Za-z0-9_.+/:*~-])[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}+@"
    r"(?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}+(?![A-Za-z0-9_-]|:\S)"
)
_BRACKET = re.compile(r"[][()]")
_REST_OF_ADDRESS = re.compile(r"(?:(?!\*\*|~~)[!-(*-=?-\\^_a-~])*")


def find_addresses(text: str) -> Iterator[tuple[int, int]]:
    """Each web or e-mail address, without the punctuation of the sentence around it."""
    if "://" not in text and "www." not in text and "@" not in text:
        return
    position = 0
    while match := _ADDRESS.search(text, position):
        address = _balanced(match[0]).rstrip(".,:;!?'")
        if address.count("*") == 1:
            address = address.removesuffix("*")  # it points to a footnote
        position = match.start() + len(address)
        yield match.start(), position


def is_in_address(text: str, index: int) -> bool:
    """Whether a web address runs up to this place."""
    scheme_end = text.rfind("://", max(0, index - LONGEST_ADDRESS), index)
    return scheme_end >= 0 and _REST_OF_ADDRESS.fullmatch(text, scheme_end, index) is not None


def _balanced(address: str) -> str:
    """Up to the first bracket that closes one from outside."""
    depth = 0
    for bracket in _BRACKET.finditer(address):
        depth += 1 if bracket[0] in "([" else -1
        if depth < 0:
            return address[: bracket.start()]
    return address
