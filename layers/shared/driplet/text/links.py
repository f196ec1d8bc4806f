"""The syntax of links, which targets can hide behind a label, and how a link is shown."""

import re
from collections.abc import Sequence

import regex

from driplet.text.document import target_suffix
from driplet.text.escapes import unescape
from driplet.text.events import CLOSE, Definition, Event, LinkTarget, Open, has_link, text_of
from driplet.text.scanner import compiled

LONGEST_NAME = 100
# With its label this fits the smallest message of any platform, Instagram's 1,000 bytes.
_LONGEST_TARGET_BYTES = 800

_PLAIN = r"\\[()]|[^ \t\n()<>]"
_NESTED = rf"(?:{_PLAIN}|\((?:{_PLAIN}|\((?:{_PLAIN})*+\))*+\))*+"
_ADDRESS = rf"(?:<(?P<bracketed>(?:\\.|[^<>\n\\])*+)>|(?P<bare>{_NESTED}))"
_TITLE = r"""(?P<title>"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\((?:\\.|[^()\\])*+\))"""
_GAP = r"[ \t\n]"
_NAME = rf"(?:\\.|[^\[\]\\]){{0,{LONGEST_NAME}}}+"

TARGET = rf"\]\({_GAP}*+{_ADDRESS}(?:{_GAP}++{_TITLE})?{_GAP}*+\)"
NAME_AFTER_LABEL = rf"\]\[(?P<name>{_NAME})\]"
LABEL_END = r"[^\[\]\n]*+\][(\[]"
DEFINITION_START = rf" *+\[(?!\^){_NAME}\]:"
AUTOLINK = (
    r"<((?i:[a-z][a-z\d+.-]{1,31}://|mailto:|tel:)[^\s<>]++"
    r"|[\w.-]++:\d{2,5}+/[^\s<>]*+|[\w.+-]++@[\w-]++(?:\.[\w-]++)++)>"
)
CITATION = re.compile(r"\^?\d{1,2}(?:[,–-] ?\d{1,3})*")

_DEFINITION = rf" *+\[(?P<name>{_NAME})\]:{_GAP}*+{_ADDRESS}(?:{_GAP}++{_TITLE})?[ \t]*+(?:\n|\Z)"
_WHOLE_NAME = re.compile(rf"(?!\^)(?=\s*\S){_NAME}")
_WORDS = re.compile(r"[^\W\d_]{3}[^-+=/]*")
_LIKE_ADDRESS = re.compile(r"[:/#.%]|\\[()]")
# Stricter, as "[Ann]: Hello." and "[Total]: 20.50" are likelier than a definition.
_SURELY_ADDRESS = re.compile(r"[/#]|mailto:|tel:|.*://|.*\w\.[a-z]{2}")
_WINDOWS_PATH = re.compile(r"[A-Za-z]:\\|\\\\\w")
_WEB_ADDRESS = re.compile(
    r"https?://(?:[^\W_][\w-]{0,62}\.)+[^\W\d_][a-z\d-]{1,62}"
    r"(?::(?P<port>[1-9][0-9]{0,4}))?(?:[/?#][^|\\`<> ]*)?",
    re.I,
)


def is_linkable(address: str) -> bool:
    """Whether every platform accepts it. Telegram refuses a whole message for one bad target."""
    match = _WEB_ADDRESS.fullmatch(address)
    return (
        match is not None
        and int(match["port"] or 0) < 2**16
        and address.isprintable()
        and len(address.encode()) <= _LONGEST_TARGET_BYTES
    )


def is_web(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def read_target(match: regex.Match[str], label: str, *, after_name: bool) -> LinkTarget | None:
    """The target that TARGET matched, unless this is code such as `handlers[i](event)`."""
    target, bare = _target(match), match["bare"]
    if after_name:
        return target if is_web(target.address) else None
    if bare == "":
        return target if _WORDS.fullmatch(label) else None
    if "[" in (bare or "") and not is_web(target.address):
        return None  # a regular expression, as in [0-9](\.[0-9]+)
    if bare is None or _LIKE_ADDRESS.search(bare):
        return target
    # Neither [sic](really) nor [a+b](c+d) is a link.
    return target if _WORDS.fullmatch(label) and not bare.isalpha() else None


def read_definition(text: str) -> tuple[Definition, int] | None:
    """The definition that the text begins with, and where its line ends."""
    match = compiled(_DEFINITION).match(text)
    if not match or not (name := name_of(match["name"])):
        return None
    if match["bare"] is not None and not _SURELY_ADDRESS.match(match["bare"]):
        return None
    label = unescape(match["name"].strip())
    return Definition(name, label, _target(match), match[0].strip()), match.end()


def name_of(label: str) -> str:
    """What a reference and its definition have in common, or "" if the label can be no name."""
    return " ".join(label.split()).casefold() if _WHOLE_NAME.fullmatch(label) else ""


def link_events(label: Sequence[Event], target: LinkTarget) -> list[Event]:
    text, address = text_of(label), target.address
    title = f' "{target.title}"' if target.title else ""
    if text.strip() and text != address and is_linkable(address) and not has_link(label):
        return [Open("link", address), *label, CLOSE, title]
    shown = target_suffix(text, address) if text.strip() and address else address
    return [*label, shown, title]


def _target(match: regex.Match[str]) -> LinkTarget:
    address = match["bracketed"] or match["bare"] or ""
    if not _WINDOWS_PATH.match(address):
        address = unescape(address)
    if is_web(address):
        address = address.replace(" ", "%20")
    return LinkTarget(address, unescape((match["title"] or "")[1:-1]))
