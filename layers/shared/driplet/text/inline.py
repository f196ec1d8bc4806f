"""Reads the inside of a paragraph as it grows: emphasis, code, links, tags, formulas and escapes.

Every decision looks a bounded distance ahead, and waits until that text has come. So the outcome
does not depend on fragment edges, nothing is read twice, and little is ever undecided.
"""

import re
from copy import copy

import regex

from driplet.text import brackets, emphasis, formulas, tags
from driplet.text.escapes import ENTITY, decode_entities, is_escape
from driplet.text.events import CLOSE, NEW_LINE, REACH, Event, LinkTarget, Open, TextEnd
from driplet.text.links import AUTOLINK, link_events
from driplet.text.pairing import Opener, Pairing
from driplet.text.scanner import Scanner, Undecided

_MARKERS = r"[*_~`\\\[\]$]|!(?=\[|\Z)|<(?![ =])|&(?! )"
_SPECIAL = re.compile(_MARKERS)
_SPECIAL_OR_DEFINITION = re.compile(rf"{_MARKERS}|\n(?= *\[)|^ +\[", re.M)
_BACKTICKS = re.compile("`+")
_HALF_TYPED = re.compile(r"\\|&#?[a-z\d]*")


class Inline:
    def __init__(self, *, may_define: bool = False) -> None:
        """With `may_define`, each line's indentation must come in one piece with its start."""
        self._may_define = may_define
        self._scanner = Scanner()
        self._pairing = Pairing()

    def fork(self) -> Inline:
        fork = copy(self)
        fork._scanner, fork._pairing = copy(self._scanner), self._pairing.fork()
        return fork

    @property
    def may_be_in_code(self) -> bool:
        return len(_BACKTICKS.findall(self._scanner.rest)) % 2 == 1

    def read(self, more: str, ending: TextEnd = TextEnd.GROWING) -> list[Event]:
        """The events that this text makes certain."""
        scanner = self._scanner
        scanner.extend(more, ending)
        text = scanner.text
        specials = _SPECIAL_OR_DEFINITION if self._may_define else _SPECIAL
        while scanner.index < len(text):
            special = specials.search(text, scanner.index)
            start = special.start() if special else len(text)
            if start > scanner.index:
                self._emit(start - scanner.index, text[scanner.index : start])
            self._pairing.expire(scanner.position)
            try:
                if special:
                    self._read_special()
            except Undecided:
                break
        if ending is not TextEnd.GROWING:
            self._pairing.expire(scanner.position)
            self._pairing.finish(ending)
        return self._pairing.release()

    def _emit(self, consumed: int, *events: Event) -> None:
        self._pairing.add(*events)
        self._scanner.index += consumed

    def _read_special(self) -> None:
        """Consumes one token. If that raises Undecided, nothing has changed."""
        scanner = self._scanner
        word, before = scanner.word(), scanner.before
        char = word[0]
        starts_line = char in " [" and before[-1:] in "\n"
        if self._may_define and starts_line and brackets.define(scanner, self._pairing):
            return
        if char in "*_~`":
            self._read_run(word, before)
        elif char == "[" or word.startswith("!["):
            brackets.open_bracket(scanner, self._pairing, word[: word.index("[") + 1])
        elif char == "]":
            brackets.close_bracket(scanner, self._pairing)
        elif char == "<":
            self._read_angle_bracket()
        elif scanner.ending is TextEnd.PREVIEW and _HALF_TYPED.fullmatch(word):
            self._emit(len(word))
        elif entity := ENTITY.match(word):
            self._emit(len(entity[0]), decode_entities(entity[0]))
        elif char in "$\\" and self._read_formula(before):
            return
        elif char == "\\" and is_escape(before, word[1:]):
            self._emit(*((1,) if word[1] == "\n" else (2, word[1])))
        else:
            # A definition may vanish, and the line break before it must then go too.
            self._emit(1, NEW_LINE if char == "\n" else char)

    def _read_run(self, word: str, before: str) -> None:
        run = word[: len(word) - len(word.lstrip(word[0]))]
        if len(run) > emphasis.LONGEST_RUN or before.endswith(run[0] * emphasis.LONGEST_RUN):
            self._emit(len(run), run)
        elif run[0] == "`":
            self._read_code(run)
        elif run[0] != "~" and emphasis.is_mask(run, before, word[len(run) :]):
            self._emit(len(run), run)
        else:
            self._read_emphasis(run, before, word[len(run) :])

    def _read_code(self, run: str) -> None:
        scanner = self._scanner
        text, start = scanner.text, scanner.index + len(run)
        runs = _BACKTICKS.finditer(text, start, start + REACH)
        closer = next((other for other in runs if other[0] == run), None)
        open_ended = len(text) < start + REACH
        if open_ended and (not closer or closer.end() == len(text)):
            scanner.wait()
        if closer:
            code, end = text[start : closer.start()], closer.end()
        elif scanner.ending is TextEnd.PREVIEW and open_ended:
            code, end = text[start:].rstrip("`"), len(text)
        else:
            self._emit(len(run), run)
            return
        code = code.replace("\n", " ")
        if code.strip() and code[0] == code[-1] == " ":
            code = code[1:-1]
        self._emit(end - scanner.index, Open("code"), code, CLOSE)

    def _read_emphasis(self, run: str, before: str, after: str) -> None:
        scanner, pairing, mark = self._scanner, self._pairing, run[0]
        in_address = scanner.in_address
        closes = emphasis.can_close(run, before, after, in_address=in_address)
        closes = closes and not (run == "*" and emphasis.is_product(before, after))
        least_depth = brackets.label_depth(scanner, pairing, run) if closes else 0
        # "** Note:** text" has its space on the wrong side.
        is_early = run + after == "** " and before[-1:] in "\n" and scanner.character(3).isupper()
        left = len(run)
        while closes and left and (used := pairing.close_emphasis(mark, left, least_depth)):
            left -= used
        scanner.index += len(run) - left
        if not left or (not after and scanner.ending is TextEnd.PREVIEW):
            self._emit(left)
            return
        rest, whole = run[:left], left == len(run)
        if not whole:  # what is left of the run begins a new word
            before, in_address = "", False
        opens = emphasis.can_open(rest, before, after, in_address=in_address)
        if whole and not in_address and self._nearly_closes(run, before, after, closes):
            pairing.offer_stand_in(left)
        if opens or (is_early and whole):
            # In the middle of a line, **options is more likely Python.
            runs_on = before[-1:] in "\n" or not after[0].islower()
            opener = Opener(mark, left, pairing.slot, scanner.position, after[0], runs_on)
            pairing.push(opener, *rest)
            scanner.index += left
        else:
            self._emit(left, *rest)

    def _nearly_closes(self, run: str, before: str, after: str, closes: bool) -> bool:
        """Whether only its size, or a space before it, keeps the run from ending the last style."""
        openers = self._pairing.openers
        if not openers or openers[-1].mark != run[0]:
            return False
        opener = openers[-1]
        length = self._scanner.position - opener.position - opener.size
        if closes:
            return length < len(before) and emphasis.is_one_word(before[-length:], after)
        return opener.size == 2 and emphasis.is_late_closer(run, before, opener.first)

    def _read_formula(self, before: str) -> bool:
        scanner = self._scanner
        match = not scanner.in_address and scanner.match(formulas.FORMULA, formulas.LONGEST_FORMULA)
        if not match:
            return False
        source = match[0]
        if match.partial:
            hidden = formulas.is_half_typed(source)
            self._emit(len(source) if hidden else 0)
            return hidden
        if (code := scanner.match(formulas.AREA_CODE, len(source) + 3)) and not code.partial:
            self._emit(len(source), f"({code[1]})")
            return True
        following = scanner.character(len(source))
        if not formulas.closes_formula(source, following):
            return False
        self._emit(len(source), formulas.shown_formula(source, before[-1:] or " ", following))
        return True

    def _read_angle_bracket(self) -> None:
        scanner = self._scanner
        tag = scanner.match(tags.TAG, REACH)
        if tag and not tag.partial:
            self._read_tag(tag)
        elif (link := scanner.match(AUTOLINK, REACH)) and not link.partial:
            following = scanner.character(len(link[0]))
            # Only the brackets would part the address from a word that touches it.
            touches = following == "<" or (following.isascii() and following.isalnum())
            self._emit(len(link[0]), link[1], " " * touches)
        elif tag:
            self._emit(len(tag[0]))
        else:
            self._emit(1, "" if link and link[0].startswith("<h") else "<")

    def _read_tag(self, tag: regex.Match[str]) -> None:
        scanner, pairing, source = self._scanner, self._pairing, tag[0]
        if tag["whole"]:
            self._emit(len(source), *tags.whole_element(tag))
        elif tag["br"]:
            self._emit(*tags.line_break(source, scanner.ahead(len(source) + tags.BREAK_REACH)))
        elif tags.parts_numbers(tag, scanner.before, scanner.word()[len(source) :]):
            self._emit(len(source), source)
        elif tag["opens"] and not scanner.character(len(source)).isspace():
            name, href = tag["opens"].lower(), decode_entities(tag["href"] or "")
            style = tags.STYLE_TAGS.get(name)
            opener = Opener(name, 1, pairing.slot, scanner.position, style=style, href=href)
            pairing.push(opener, source)
            scanner.index += len(source)
        elif tag["closes"] and (depth := pairing.depth_of(tag["closes"].lower())) >= 0:
            if href := pairing.openers[depth].href:
                pairing.add(*link_events(pairing.take_label(depth), LinkTarget(href)))
            else:
                pairing.close_tag(depth)
            scanner.index += len(source)
        else:
            self._emit(len(source), source)


def has_markup(text: str) -> bool:
    """If not, reading the text would give it back as it is."""
    return _SPECIAL.search(text) is not None
