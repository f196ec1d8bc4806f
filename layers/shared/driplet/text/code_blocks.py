"""Code blocks: fenced, indented, or begun by a fence at the end of a line of prose."""

import re
from dataclasses import dataclass

from driplet.text.containers import CODE_INDENT, dedent, indent_of
from driplet.text.escapes import unescape
from driplet.text.events import CLOSE, NEW_LINE, Break, Event, Open, TextEnd

FENCE = re.compile(r"(`{3,}+(?!.*`)|~{3,}+(?!.*~~))\s*(.*)")
_INFO = re.compile(r"(?:([\w+#.-]{1,64})(?:\s+|$))?(.*)", re.S)

# The end of a line of prose, if it is space or may grow into a fence.
_LINE_TAIL = re.compile(r"[ \t]{0,8}(?:`{1,6}[\w+#-]{0,24}[ \t]{0,8})?\Z", re.A)
_LONGEST_TAIL = 46
_TRAILING_FENCE = re.compile(r"\s*(`{3,})([A-Za-z][\w+#-]*)?\s*")
_ONLY_FENCE = re.compile(r"[ \t>`~]*")
_FENCE_START = re.compile(r"[ \t>`~]*(?:(?:```|~~~).*)?")


def read_info(info: str) -> tuple[str, str]:
    """The language that follows a fence, and the words after that."""
    match = _INFO.match(unescape(info))
    assert match
    return match[1] or "", match[2]


def split_tail(line: str) -> tuple[str, str]:
    if "`" not in line and not line.endswith((" ", "\t")):
        return line, ""
    tail = _LINE_TAIL.search(line, max(0, len(line) - _LONGEST_TAIL))
    assert tail
    return line[: tail.start()], tail[0]


@dataclass
class CodeBlock:
    fence: str = ""  # none, if the block is indented
    language: str = ""
    indent: int = CODE_INDENT
    # The fence as written, if it ended a line of prose. The closing one may then share a line too.
    loose_opening: str = ""
    info: str = ""  # all that follows the opening fence, if that began a line
    breaks: int = 0  # that go before the next line; none until the first line
    _inner_fences: int = 0  # that are open in the Markdown which this block holds

    @staticmethod
    def after_prose(tail: str, previous: str) -> CodeBlock | None:
        """The block that this end of a line opens, as in "Run this: ```bash"."""
        fence = _TRAILING_FENCE.fullmatch(tail)
        if not fence or not (fence[2] or previous in (":", "：")):
            return None
        return CodeBlock(fence[1], fence[2] or "", 0, loose_opening=tail.rstrip())

    def must_wait(self, line: str, ending: TextEnd) -> bool:
        """Whether this start of a line may become a fence."""
        if ending is TextEnd.GROWING and self.loose_opening:
            return True
        may_nest = self._holds_markdown and ending is TextEnd.GROWING
        return bool((_FENCE_START if may_nest else _ONLY_FENCE).fullmatch(line))

    def around_closing_fence(self, line: str) -> tuple[str, str] | None:
        """The code before it and the prose after it, if this whole line has the closing fence."""
        content = line.strip(" \t")
        if content.startswith(self.fence) and not content.strip(self.fence[0]):
            if not self._inner_fences:
                return ("", "") if indent_of(line) < self.indent + CODE_INDENT else None
            self._inner_fences -= 1
        elif self._holds_markdown:
            # Models seldom lengthen the fence around a README that has code blocks of its own.
            inner = FENCE.fullmatch(content)
            self._inner_fences += bool(inner and inner[1] == self.fence and inner[2])
        elif self.loose_opening:
            code, fence, prose = line.partition(self.fence)
            if fence and prose[:1] in " .," and self.fence not in prose:
                return code, prose.strip()
        return None

    def start_line(self, line: str, *, whole: bool) -> tuple[list[Event], str]:
        """What precedes a line of the code, and its text."""
        if whole and not line.strip(" \t"):
            self.breaks += bool(self.breaks)
            return [], ""
        events: list[Event] = [Break(self.breaks)]
        if not self.breaks:
            # What follows the language, such as a file name, becomes a caption.
            events = [NEW_LINE, read_info(self.info)[1], NEW_LINE, Open("pre", self.language)]
        self.breaks = 1
        return events, dedent(line, self.indent)

    def finish(self, ending: TextEnd) -> list[Event]:
        if self.breaks:
            return [CLOSE] if self.fence else [CLOSE, Break(min(2, self.breaks))]
        if ending is not TextEnd.FINAL:
            return []
        if self.info:  # the code is on the fence's own line
            return [NEW_LINE, Open("pre"), self.info, CLOSE]
        # With no code after it, the sentence was about the fence.
        return [self.loose_opening]

    @property
    def _holds_markdown(self) -> bool:
        return self.language in ("md", "markdown")
