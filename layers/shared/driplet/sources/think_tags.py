"""Finds the think blocks with which some models open their answer."""

import re
from collections.abc import Iterable

DEFAULT_THINK_TAGS = ("think", "thinking", "thought", "reasoning")

_NAMESPACE = r"[a-z][a-z0-9_.-]{0,31}"
_UNFINISHED_NAMESPACE = re.compile(f"<{_NAMESPACE}", re.IGNORECASE)
_TAG_START = re.compile(f"<(?:{_NAMESPACE}:)?", re.IGNORECASE)
_LONGEST_PREFIX = len("</:") + 32


class LeadingBlocks:
    """Holds back only leading white space and what may still become an opening tag."""

    def __init__(self, tags: Iterable[str] = DEFAULT_THINK_TAGS) -> None:
        names = [tags] if isinstance(tags, str) else list(tags)
        for name in names:
            if not re.fullmatch(r"[^<>/\s]+", name):
                raise ValueError(f"A think tag is a bare name such as 'think', not {name!r}")
        self._endings = [f"{name.lower()}>" for name in names]
        self._longest_tag = _LONGEST_PREFIX + max(map(len, self._endings), default=0)
        any_name = "|".join(map(re.escape, names))
        self._opener = re.compile(f"<(?:{_NAMESPACE}:)?({any_name})>", re.IGNORECASE)
        self._closer: re.Pattern[str] | None = None
        self.answering = not names
        self._saw_block = False
        self._indent: list[str] = []
        self._held = ""

    def feed(self, text: str) -> str:
        """Return the part of the answer that this piece of text reveals."""
        if self.answering:
            return text
        text, at = self._held + text, 0
        while True:
            if self._closer:
                closer = self._closer.search(text, at)
                if not closer:
                    self._held = text[at:][-self._longest_tag :]
                    return ""
                self._closer, at = None, closer.end()
            while at < len(text) and text[at].isspace():
                self._indent.append(text[at])
                at += 1
            opener = self._opener.match(text, at)
            if not opener:
                break
            name = re.escape(opener[1])
            self._closer = re.compile(f"</(?:{_NAMESPACE}:)?{name}>", re.IGNORECASE)
            self._saw_block, at = True, opener.end()
        self._held = text[at:]
        if self._may_open(self._held):
            return ""
        self.answering = True
        return self.flush()

    def flush(self) -> str:
        """Give up what is held back, unless it is reasoning."""
        if self._closer or not self._held:
            return ""
        text = ("" if self._saw_block else "".join(self._indent)) + self._held
        self._held, self.answering = "", True
        return text

    def _may_open(self, text: str) -> bool:
        if not text or _UNFINISHED_NAMESPACE.fullmatch(text):
            return True
        start = _TAG_START.match(text)
        return start is not None and any(
            ending.startswith(rest.lower())
            for ending in self._endings
            for rest in (text[1:], text[start.end() :])
        )
