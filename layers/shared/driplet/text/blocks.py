"""Reads Markdown line by line as it grows, and hands each line to the block that it belongs to.

A line waits until its start shows what it is, and the rest of it then flows straight through.
"""

import re
from copy import copy

from driplet.text.code_blocks import FENCE, CodeBlock, read_info, split_tail
from driplet.text.containers import CODE_INDENT, Container, Prefix, continued, read_prefix
from driplet.text.document import RULE
from driplet.text.events import BLANK_LINE, CLOSE, NEW_LINE, REACH, Event, Open, TextEnd
from driplet.text.formulas import BLOCK_ENDS, FormulaBlock
from driplet.text.paragraph import Paragraph
from driplet.text.references import References
from driplet.text.tables import ParsedTable
from driplet.text.tags import ONLY_BREAK

_ONLY_MARKERS = re.compile(r"[-*_+•=#>\d.)\[\]xX\s$\\`~]*")
_HALF_TYPED = re.compile(r"[-*_+=#>\[\] \t`~|:\\]*|[ \t>]*(?:[-*+]|\d+[.)]) +\[[ xX]?\]? *")
_HEADING = re.compile(r"(#{1,6})[ \t]+(?=\S)")
_CLOSING_HASHES = re.compile(r"(?<![ \t])[ \t]++(#++)[ \t]*+\Z")
_RULE = re.compile(r"([-*_])(?:[ \t]*\1){2,}[ \t]*")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
# A header without a leading pipe must show one early, or no line of prose could ever settle.
_BEFORE_PIPE = r"[^|.!?。]{0,24}"
_HEADER = re.compile(_BEFORE_PIPE + r"\|(?!.*```\w*\s*$)")
_UNCLEAR = re.compile(rf"```|~~~|#{{1,6}}[ \t]|{_BEFORE_PIPE}(?:\||\Z)")
_MAY_START_BLOCK = re.compile(r"```|~~~|\$\$|\\?\[|#{1,6}[ \t]|\s|\Z")
_DELIMITER_ROW = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")


class Blocks:
    def __init__(self, out: References, *, monospace: bool) -> None:
        self.out = out
        self._monospace = monospace
        self._unread = ""
        self._mid_line = self._has_lines = self._is_last_line = False
        self._containers: tuple[Container, ...] = ()
        # The block being read is at most one of the following; a header may follow a paragraph.
        self._paragraph: Paragraph | None = None
        self._code: CodeBlock | None = None
        self._formula: FormulaBlock | None = None
        self._header: str | None = None
        self._table: ParsedTable | None = None

    def fork(self) -> Blocks:
        fork = copy(self)
        fork.out = self.out.fork()
        fork._paragraph = self._paragraph and self._paragraph.fork()
        fork._code, fork._table = copy(self._code), copy(self._table)
        return fork

    def read(self, more: str, ending: TextEnd = TextEnd.GROWING) -> None:
        *lines, last = (self._unread + more).split("\n")
        for line in lines:
            self._read(line, TextEnd.FINAL)
        self._is_last_line = ending is not TextEnd.GROWING
        self._has_lines = self._has_lines or bool(lines)
        if (
            ending is TextEnd.FINAL
            and not (self._has_lines or self._mid_line)
            and ONLY_BREAK.fullmatch(last)
        ):
            self.out.play([last])  # a reply that is only the tag is about the tag
            return
        self._unread = self._read(last, ending) if last else ""
        if ending is TextEnd.GROWING:
            return
        if ending is TextEnd.PREVIEW and self._header and self._header.lstrip().startswith("|"):
            self._start_table(self._header, ending)
        self._end_block(ending)
        self.out.release(ending)

    def _read(self, line: str, ending: TextEnd) -> str:
        """Reads a line, or what has come of it, and returns the part that has to wait."""
        if not self._mid_line:
            head = line[:REACH]
            whole = len(line) < REACH and ending is not TextEnd.GROWING
            if len(line) < REACH and ending is not TextEnd.FINAL and self._must_wait(line, ending):
                return line
            rest = self._start_line(head, whole, ending)
            if rest is None:
                return ""
            line = rest + line[REACH:]
        self._mid_line = ending is not TextEnd.FINAL
        if self._paragraph:
            return self._read_prose(self._paragraph, line, ending)
        self.out.play([line])
        return ""

    def _read_prose(self, paragraph: Paragraph, line: str, ending: TextEnd) -> str:
        text, tail = split_tail(line)
        self.out.play(paragraph.read(text, tail[:1]))
        if ending is TextEnd.GROWING:
            return tail
        code = CodeBlock.after_prose(tail, paragraph.last_character)
        if code and not paragraph.may_be_in_code:
            self._end_block()
            self._code = code
            return ""
        if tail := tail.rstrip(" \t"):
            self.out.play(paragraph.read(tail))
        if paragraph.is_heading and ending is TextEnd.FINAL:
            self._end_block()
        return ""

    def _must_wait(self, line: str, ending: TextEnd) -> bool:
        if self._code and self._code.fence:
            kept, _ = continued(line, self._containers, lenient=True)
            if kept == len(self._containers):
                return self._code.must_wait(line, ending)
        if ending is TextEnd.PREVIEW:
            return bool(_HALF_TYPED.fullmatch(line))
        if self._table or self._header or self._formula or _ONLY_MARKERS.fullmatch(line):
            return True
        return bool(_UNCLEAR.match(self._prefix(line).body))

    @property
    def _in_prose(self) -> bool:
        return bool(self._paragraph or self._header or self._table)

    def _prefix(self, line: str) -> Prefix:
        return read_prefix(
            line, self._containers, in_prose=self._in_prose, is_last=self._is_last_line
        )

    def _start_line(self, line: str, whole: bool, ending: TextEnd) -> str | None:
        """Acts on the start of a line. Returns its text, or None if the whole line is used up."""
        if (self._code and self._code.fence) or self._formula:
            kept, rest = continued(line, self._containers, lenient=True)
            if kept == len(self._containers) and self._code:
                return self._start_fenced_line(self._code, rest, whole)
            if kept == len(self._containers) and self._formula and rest.strip():
                self._formula, events = self._formula.with_line(rest, whole=whole)
                self.out.play(events)
                return ""
            self._end_block()
        prefix = self._prefix(line)
        in_prose = self._in_prose and not prefix.opened
        if self._paragraph and self._is_unindented_rest_of_item(prefix):
            return self._start_text_line() + prefix.indentation + prefix.body
        if prefix.kept < len(self._containers) or prefix.opened:
            self._end_block()
            self._enter(prefix)
        if self._is_indented_code(prefix, whole, in_prose):
            self._code = self._code or CodeBlock()
            return self._start_code_line(self._code, prefix.rest, whole)
        if not prefix.body.strip():
            self._end_block()
            self.out.play([] if prefix.after_marker else [BLANK_LINE])
            return None if whole else ""
        if whole and self._read_table_line(prefix.body, ending):
            return None
        if self._table or self._code:
            self._end_block()
        self._header_was_text()
        if whole and not prefix.body[0].isalnum() and self._read_whole_line(prefix):
            return None
        return self._start_prose(prefix, whole, is_lazy=in_prose)

    def _is_unindented_rest_of_item(self, prefix: Prefix) -> bool:
        left = self._containers[prefix.kept :]
        if not left or prefix.opened or self._header or any(each.is_quote for each in left):
            return False
        body = prefix.body
        return not (_MAY_START_BLOCK.match(body) or _RULE.fullmatch(body) or _HEADER.match(body))

    def _is_indented_code(self, prefix: Prefix, whole: bool, in_prose: bool) -> bool:
        if not prefix.body.strip():
            return bool(self._code)
        if prefix.indent < CODE_INDENT or in_prose:
            return False
        # Models indent a fence too far, above all in a list.
        fence = whole and not self._code and FENCE.fullmatch(prefix.body.rstrip())
        return not (fence and (fence[2] or self._containers))

    def _start_fenced_line(self, code: CodeBlock, line: str, whole: bool) -> str | None:
        if not (around := whole and code.around_closing_fence(line)):
            return self._start_code_line(code, line, whole)
        last_line, prose = around
        self.out.play([self._start_code_line(code, last_line, whole)])
        self._end_block()
        return self._start_text_line() + prose if prose else None

    def _start_code_line(self, code: CodeBlock, line: str, whole: bool) -> str:
        events, text = code.start_line(line, whole=whole)
        self.out.play(events)
        return text

    def _read_table_line(self, body: str, ending: TextEnd) -> bool:
        if self._header and _DELIMITER_ROW.fullmatch(body):
            self._start_table(self._header, TextEnd.FINAL)
        elif self._table and "|" in body and not _HEADING.match(body):
            self.out.play(self._table.add(body, ending))
        else:
            return False
        return True

    def _read_whole_line(self, prefix: Prefix) -> bool:
        """Reads the line if it is a fence, an underline, a rule or the start of a formula."""
        body, shallow = prefix.body.rstrip(), prefix.indent < CODE_INDENT
        above = self._paragraph if shallow and _UNDERLINE.fullmatch(body) else None
        underlined = above and above.takes_underline
        if fence := FENCE.fullmatch(body):
            self._end_block()
            self.out.play([NEW_LINE])
            self._code = CodeBlock(fence[1], read_info(fence[2])[0], prefix.indent, info=fence[2])
        elif body in BLOCK_ENDS:
            self._end_block()
            self._formula = FormulaBlock(BLOCK_ENDS[body], (body,))
        elif above and underlined and (title := above.as_title(body[0])):
            self._paragraph = None
            self.out.play(title)
        elif underlined or (shallow and _RULE.fullmatch(body)):
            self._end_block()
            self.out.play([NEW_LINE, Open("rule"), RULE, CLOSE])
        else:
            return False
        return True

    def _start_prose(self, prefix: Prefix, whole: bool, *, is_lazy: bool) -> str | None:
        body = prefix.body
        if prefix.indent < CODE_INDENT and (heading := _HEADING.match(body)):
            self._end_block()
            self._paragraph = Paragraph(is_heading=True)
            opening: list[Event] = [NEW_LINE, Open("heading", str(len(heading[1])))]
            self.out.play([Open("bold")] if prefix.after_marker else opening)
            text = body[heading.end() :]
            closing = _CLOSING_HASHES.search(text) if whole else None
            # The last sign of "## Press #" is a key.
            is_markup = closing and (len(closing[1]) > 1 or closing[1] == heading[1])
            return text[: closing.start()] if closing and is_markup else text
        if whole and _HEADER.match(body) and not prefix.after_marker:
            self._header = prefix.indentation + body
            return None
        start = self._start_text_line(after_marker=prefix.after_marker, is_lazy=is_lazy)
        return start + prefix.indentation + body

    def _start_text_line(self, *, after_marker: bool = False, is_lazy: bool = False) -> str:
        """Returns what parts the line from the paragraph so far."""
        if self._paragraph:
            return "\n"
        self._paragraph = Paragraph(after_marker=after_marker, is_lazy=is_lazy)
        self.out.play([] if after_marker else [NEW_LINE])
        return ""

    def _start_table(self, header: str, ending: TextEnd) -> None:
        self._header = None
        self._end_block()
        self._table = ParsedTable(header, ending, monospace=self._monospace)

    def _header_was_text(self) -> None:
        if self._header:
            line, self._header = self._header, None
            line = self._start_text_line() + line.rstrip(" \t")
            assert self._paragraph
            self.out.play(self._paragraph.read(line))

    def _enter(self, prefix: Prefix) -> None:
        self.out.play([CLOSE for left in self._containers[prefix.kept :] if left.is_quote])
        self._containers = self._containers[: prefix.kept] + prefix.opened
        for container in prefix.opened:
            if container.is_quote:
                self.out.play([NEW_LINE, Open("quote")])
            else:
                self.out.play([NEW_LINE, Open("marker"), container.marker, CLOSE])

    def _end_block(self, ending: TextEnd = TextEnd.FINAL) -> None:
        self._header_was_text()
        if self._paragraph:
            self.out.play(self._paragraph.finish(ending))
        if self._code:
            self.out.play(self._code.finish(ending))
        if self._formula:
            self.out.play(self._formula.finish(ending))
        if self._table:
            self.out.play(self._table.finish())
        self._paragraph = self._code = self._formula = self._table = None
