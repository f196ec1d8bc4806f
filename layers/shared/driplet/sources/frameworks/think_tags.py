"""Drops the blocks such as `<think>…</think>` with which some models open their answer."""

import regex

_NAMESPACE = r"(?:[a-z][\w.-]{0,31}:)?"
_OPENER = regex.compile(rf"\s{{0,64}}<{_NAMESPACE}(think|thinking|thought|reasoning)>", regex.I)
_LONGEST_CLOSER = 64


class LeadingBlocks:
    """Takes a text's pieces until `feed` returns some of the answer."""

    def __init__(self) -> None:
        self._held = ""
        self._closer: regex.Pattern[str] | None = None
        self._after_block = False

    def feed(self, piece: str) -> str:
        text, self._held = self._held + piece, ""
        while True:
            if self._closer:
                if not (closer := self._closer.search(text)):
                    self._held = text[-_LONGEST_CLOSER:]
                    return ""
                text, self._closer, self._after_block = text[closer.end() :], None, True
            text = text.lstrip() if self._after_block else text
            if not (opener := _OPENER.match(text, partial=True)):
                return text
            if opener.partial:
                self._held = text
                return ""
            self._closer = regex.compile(f"</{_NAMESPACE}{opener[1]}>", regex.I)
            text = text[opener.end() :]

    def flush(self) -> str:
        """What only looked like the start of a tag."""
        return "" if self._closer or self._held.isspace() else self._held
