"""Tells a model's answer from the reasoning that some write in tags before it."""

import re
from collections.abc import Sequence

from driplet.chat.parts import Retraction

DEFAULT_THINK_TAGS = ("think", "thinking", "thought", "reasoning")

_NAMESPACE = r"[a-z][a-z0-9_.-]{0,31}"
_UNFINISHED_NAMESPACE = re.compile(f"<{_NAMESPACE}", re.IGNORECASE)
_TAG_START = re.compile(f"<(?:{_NAMESPACE}:)?", re.IGNORECASE)
_LONGEST_PREFIX = len("</:") + 32
_UNFINISHED_CLOSER = re.compile(r"<(/[^<>\s]{0,80})?\Z")
# After their reasoning, some models put the answer in one of these.
_ANSWER_TAGS = ("<final>", "<answer>")
_ANSWER_OPENER = re.compile("|".join(_ANSWER_TAGS))
# A closing tag after one of these is being talked about.
_BEFORE_A_MENTION = " \"'“‘(*"


class ThinkFilter:
    """Holds back only reasoning, leading white space and what may still become a tag."""

    def __init__(self, names: Sequence[str] = DEFAULT_THINK_TAGS) -> None:
        for name in names:
            if not re.fullmatch(r"[^<>/\s]+", name):
                raise ValueError(f"A think tag is a bare name such as 'think', not {name!r}")
        self._shown_chars = 0
        self.saw_reasoning = False
        self.lacked_opener = False
        self._endings = [f"{name.lower()}>" for name in names]
        self._longest_tag = _LONGEST_PREFIX + max(map(len, self._endings), default=0)
        tag = f"(?:{_NAMESPACE}:)?({'|'.join(map(re.escape, names))})>"
        self._opener = re.compile(f"<{tag}", re.IGNORECASE)
        self._lone_closer = _LoneCloser(tag, self._longest_tag)
        # While a block is open: the tag that ends it, and its text so far.
        self._closer: re.Pattern[str] | None = None
        self._block: list[str] = []
        self._answer_closer = ""
        self._answering = not names
        self._indent: list[str] = []
        self._held = ""
        # In the answer, with no tag begun. Nearly every token then needs no look.
        self._is_clear = False

    @property
    def has_shown(self) -> bool:
        return self._shown_chars > 0

    def feed(self, text: str) -> list[str | Retraction]:
        """If only the closing tag comes, a `Retraction` takes back all that was given before."""
        if self._is_clear and text and "<" not in text and "`" not in text:
            self._shown_chars += len(text)
            self._lone_closer.passed = text
            return [text]
        shown = self._sift(text)
        self._is_clear = self._answering and "<" not in self._held + self._lone_closer.passed
        return shown

    def _sift(self, text: str) -> list[str | Retraction]:
        text, self._held = self._held + text, ""
        if not self._answering:
            text = self._skip_blocks(text)
        if self._answering and self._endings and not self.saw_reasoning:
            text, self._held, rest = self._lone_closer.split(text)
            if rest is not None:
                self._lone_closer.passed = ""
                retract = [Retraction(self._shown_chars)] * self.has_shown
                self.saw_reasoning = self.lacked_opener = True
                self._shown_chars, self._answering = 0, False
                return [*retract, *self._sift(rest)]
        elif self._answer_closer:
            text = text.replace(self._answer_closer, "")
            if unfinished := _UNFINISHED_CLOSER.search(text):
                text, self._held = text[: unfinished.start()], unfinished[0]
        self._shown_chars += len(text)
        return [text] if text else []

    def finish(self, *, whole: bool) -> str:
        """Give up what is held back, unless it is reasoning. `whole`: the model ended it itself."""
        text = self.unclosed_answer(whole=whole) if self._closer else self._held
        if text and not (self._answering or self.saw_reasoning):
            text = "".join(self._indent) + text
        self._held, self._block = "", []
        self._shown_chars += len(text)
        self._answering |= bool(text)
        return text

    def unclosed_answer(self, *, whole: bool) -> str:
        """The answer inside a block that has not closed, if it holds one."""
        block = "".join(self._block) + self._held if self._closer else ""
        # Only the last counts, and only now: reasoning may well talk of the tag.
        if openers := list(_ANSWER_OPENER.finditer(block)):
            answer, closed, _ = block[openers[-1].end() :].partition(f"</{openers[-1][0][1:]}")
            return answer.strip() if closed or not answer.startswith(" ") else ""
        # "<think> is the tag that…" is a sentence about the tag.
        return block if whole and re.match(r"<[^>]+>(,? [a-z]|[,:] )", block) else ""

    def _skip_blocks(self, text: str) -> str:
        at = 0
        while True:
            if self._closer:
                closer = self._closer.search(text, at)
                if not closer:
                    kept = max(at, len(text) - self._longest_tag)
                    self._block.append(text[at:kept])
                    self._held = text[kept:]
                    return ""
                self._closer, self._block, at = None, [], closer.end()
            while at < len(text) and text[at].isspace():
                self._indent.append(text[at])
                at += 1
            opener = self._opener.match(text, at)
            if not opener:
                break
            name = re.escape(opener[1])
            self._closer = re.compile(f"</(?:{_NAMESPACE}:)?{name}>", re.IGNORECASE)
            self.saw_reasoning, self._block, at = True, [opener[0]], opener.end()
        text = text[at:]
        if self.saw_reasoning and (wrapper := _ANSWER_OPENER.match(text)):
            self._answer_closer, text = f"</{wrapper[0][1:]}", text[wrapper.end() :].lstrip()
        if self._may_open(text):
            self._held = text
            return ""
        self._answering = True
        return text if self.saw_reasoning else "".join(self._indent) + text

    def _may_open(self, text: str) -> bool:
        if not text or _UNFINISHED_NAMESPACE.fullmatch(text):
            return True
        start = _TAG_START.match(text)
        return start is not None and any(
            ending.startswith(rest.lower())
            for ending in self._endings
            for rest in (text[1:], text[start.end() :])
        )


class _LoneCloser:
    """Finds a closing tag that nothing opened, outside code and not in a sentence about it."""

    def __init__(self, tag: str, longest_tag: int) -> None:
        self._marks = re.compile(f"`|</?{tag}", re.IGNORECASE)
        self._longest_tag = longest_tag
        # The end of what has been shown, where a tag may have begun.
        self.passed = ""
        self._in_code = False
        self._opened = False

    def split(self, text: str) -> tuple[str, str, str | None]:
        """What can be shown, what has to wait, and what follows the tag if it was found."""
        start, text = len(self.passed), self.passed + text
        unfinished = _UNFINISHED_CLOSER.search(text, start)
        end = unfinished.start() if unfinished else len(text)
        for mark in self._marks.finditer(text, 0, end):
            if mark.end() <= start:
                continue
            if mark[0] == "`":
                self._in_code = not self._in_code
            elif not mark[0].startswith("</"):
                self._opened = True
            elif not (self._in_code or self._opened):
                before, after = text[: mark.start()][-1:], text[mark.end() :]
                if not before or before not in _BEFORE_A_MENTION or after.startswith("\n\n"):
                    return "", "", after
                if after in ("", "\n"):
                    end = mark.start()
                    break
        self.passed = text[:end][-self._longest_tag :]
        return text[start:end], text[end:], None
