"""Reads square brackets: links, images, references and definitions."""

import re

import regex

from driplet.text.events import (
    NEW_LINE,
    REACH,
    Event,
    LinkTarget,
    Reference,
    TextEnd,
    text_of,
)
from driplet.text.links import (
    CITATION,
    DEFINITION_START,
    LABEL_END,
    LONGEST_NAME,
    NAME_AFTER_LABEL,
    TARGET,
    is_web,
    link_events,
    name_of,
    read_definition,
    read_target,
)
from driplet.text.pairing import Opener, Pairing
from driplet.text.scanner import Scanner

# Most brackets with no name after them are only brackets, so they hold back little text.
_SHORTCUT_REACH = 200
_NAME_REACH = 2 * LONGEST_NAME + 4
_NAME_END = regex.compile(r"(?r)[A-Za-z0-9](?:\[[^\[\]]*\])*")  # matched backwards
_NUMBER_END = re.compile(r"[\d)][*_~`]*[.,:!]?[*_~`]*\Z")
_HALF_TYPED_DEFINITION = re.compile(r""" *\[[^\]]*\]: ?(?:[h/<]\S*(?: ["'(].*)?)?""")


def open_bracket(scanner: Scanner, pairing: Pairing, marker: str) -> None:
    before = scanner.before
    opener = Opener(
        "[",
        len(marker),
        pairing.slot,
        scanner.position,
        scanner.character(len(marker)),
        # After a name it may be an index, as in handlers[i](event).
        after_name=bool(_NAME_END.match(before)),
        after_number=bool(_NUMBER_END.search(before, max(0, len(before) - 8))),
    )
    pairing.push(opener, *marker)
    scanner.index += len(marker)


def close_bracket(scanner: Scanner, pairing: Pairing) -> None:
    depth = pairing.depth_of("[")
    if depth >= 0 and (_link(scanner, pairing, depth) or _reference(scanner, pairing, depth)):
        return
    if depth >= 0:
        del pairing.openers[depth]
    pairing.add("]")
    scanner.index += 1


def label_depth(scanner: Scanner, pairing: Pairing, run: str) -> int:
    """How many openers a closing run cannot reach, because it stands in a link's label."""
    depth = pairing.depth_of("[")
    if depth < 0 or not any(opener.mark == run[0] for opener in pairing.openers[:depth]):
        return 0
    if run == "*" and scanner.character(1) == "]":
        return depth
    end = scanner.match(LABEL_END, LONGEST_NAME)
    return depth if end and not end.partial else 0


def define(scanner: Scanner, pairing: Pairing) -> bool:
    """Reads the definition that this line begins with, if it is one."""
    start = scanner.match(DEFINITION_START, _NAME_REACH)
    if not start or start.partial:
        return False
    ahead = scanner.ahead(REACH)
    if scanner.ending is TextEnd.PREVIEW and _HALF_TYPED_DEFINITION.fullmatch(ahead):
        scanner.index += len(ahead)
        return True
    found = read_definition(ahead)
    if not found or found[1] == REACH:
        return False
    definition, end = found
    # Under a line of prose, CommonMark takes it for more prose.
    follows_prose = scanner.position not in (0, scanner.definitions_end)
    if follows_prose and not is_web(definition.target.address):
        return False
    pairing.abandon(0)
    pairing.add(definition, NEW_LINE)
    scanner.index += end
    scanner.definitions_end = scanner.position
    return True


def _link(scanner: Scanner, pairing: Pairing, depth: int) -> bool:
    opener = pairing.openers[depth]
    if not (match := scanner.match(TARGET, REACH)):
        return False
    if match.partial:
        if opener.after_name and not match[0].startswith("](http"):
            return False
        target: LinkTarget | None = LinkTarget("")
    else:
        target = read_target(match, text_of(pairing.inside(depth)), after_name=opener.after_name)
    if not target:
        return False
    following = scanner.character(len(match[0]))
    label = pairing.take_label(depth)
    if _keeps_brackets(opener, label, following):
        label = ["!["[-opener.size :], *label, "]"]
    if opener.size == 1:  # only an image can be inside another link
        pairing.openers = [
            other for other in pairing.openers if other.mark != "[" or other.size > 1
        ]
    pairing.add(*link_events(label, target))
    scanner.index += len(match[0])
    return True


def _reference(scanner: Scanner, pairing: Pairing, depth: int) -> bool:
    opener = pairing.openers[depth]
    length = scanner.position - opener.position - opener.size
    source = scanner.before[-length:] if 0 < length <= LONGEST_NAME else ""
    # Citations stand side by side, as in [1][2], and are too common to wait for.
    is_citation = bool(CITATION.fullmatch(source))
    if opener.after_name and not is_citation:
        return False
    match = None if is_citation else scanner.match(NAME_AFTER_LABEL, _NAME_REACH)
    if match and not match.partial and scanner.character(len(match[0])) == "(":
        match = None  # those brackets are the label of the next link
    suffix = match[0][1:] if match else ""
    name = name_of(suffix[1:-1] or source)
    if not name or not length or (not suffix and depth < len(pairing.openers) - 1):
        return False
    following = scanner.character(1 + len(suffix))
    label = pairing.take_label(depth)
    reach = REACH if suffix else 0 if is_citation else _SHORTCUT_REACH
    kept = _keeps_brackets(opener, label, following)
    pairing.add(Reference(name, "!["[-opener.size :], tuple(label), suffix, kept, reach))
    scanner.index += 1 + len(suffix)
    return True


def _keeps_brackets(opener: Opener, label: list[Event], following: str) -> bool:
    """Whether the label is a citation or would run into its neighbour: $20[1] is not $201."""
    text = text_of(label)
    return bool(text) and (
        opener.after_name
        or bool(CITATION.fullmatch(text))
        or (opener.after_number and text[0].isdigit())
        or (text[-1].isdigit() and following.isdigit())
    )
