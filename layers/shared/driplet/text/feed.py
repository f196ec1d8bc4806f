"""The incremental reader: fragments go in, and settled text is taken out."""

import sys
from collections import deque
from dataclasses import replace

from driplet.text.blocks import Blocks
from driplet.text.builder import Builder
from driplet.text.characters import LONGEST_GRAPHEME, grapheme_start, sendable
from driplet.text.document import Document
from driplet.text.events import TextEnd
from driplet.text.references import References

MAX_REPLY_CHARS = 250_000
_STEP = 2048  # characters parsed between two looks at the limit
# Ends a sentence, with no space that would break off a link.
_MORE_PROSE = "x。x"


class Feed:
    def __init__(self, markdown: bool = True, *, monospace: bool = True) -> None:
        """Without `monospace` nothing can be aligned, so every table is written as records."""
        self._out = Builder()
        self._blocks = Blocks(References(self._out), monospace=monospace) if markdown else None
        self._fragments: deque[str] = deque()
        self._offset = 0  # into the first fragment
        self._half = ""  # the start of what may be a surrogate pair or a CRLF
        self._closed = self._finished = False
        self._settled = 0
        self._cache: tuple[int | None, Document] | None = None

    def append(self, fragment: str) -> None:
        if self._closed:
            raise ValueError("This feed is closed, so no more text can be appended.")
        if fragment:
            self._fragments.append(fragment)
            self._cache = None

    def close(self) -> None:
        self._closed = True
        self._cache = None

    def pending(self, limit: int | None = None) -> Document:
        """The text not yet taken, fit for a preview: all, or at least `limit` characters of it."""
        if self._cache is None or self._cache[0] != limit:
            length = sys.maxsize if limit is None else limit + 2 * LONGEST_GRAPHEME
            self._cache = limit, self._read(length)
        return self._cache[1]

    def likely(self, limit: int | None = None) -> Document:
        """As `pending`, with all that counts as settled which more prose would settle.

        Only a rare turn of the text alters that part, such as a line of `=` under it.
        """
        pending = self.pending(limit)
        if not self._blocks or self._fragments or self._finished:
            return pending
        probe = self._blocks.fork()
        probe.read(_MORE_PROSE)
        text, _ = probe.out.builder.head(len(pending.text))
        differing = (n for n in range(pending.settled, len(text)) if text[n] != pending.text[n])
        return replace(pending, settled=next(differing, len(text)))

    def take(self, length: int) -> Document:
        """Removes and returns the first characters of the pending text, which must be settled."""
        if length > self._settled:
            self.pending(length)
        if not 0 <= length <= self._settled:
            raise ValueError(f"Cannot take {length} characters: {self._settled} are settled.")
        taken = Document(*self._out.head(length))
        self._out.drop(length)
        self._settled -= length
        self._cache = None
        return taken

    def _read(self, length: int) -> Document:
        out = self._out
        while self._fragments and out.length <= length:
            self._parse(self._next_step(), TextEnd.GROWING)
        if self._closed and not self._fragments and not self._finished:
            self._parse("", TextEnd.FINAL)
            self._finished = True
        certain = min(out.length, length)
        complete = self._finished and out.length <= length
        if self._blocks and not self._finished and out.length <= length:
            preview = self._blocks.fork()
            preview.read("", TextEnd.PREVIEW)
            out = preview.out.builder
        text, spans = out.head(length)
        # The last grapheme may yet gain an accent or a joiner.
        settled = certain if complete else grapheme_start(text, certain - 1)
        self._settled = max(self._settled, settled)
        return Document(text, spans, self._settled)

    def _next_step(self) -> str:
        pieces, room = [], _STEP
        while self._fragments and room:
            pieces.append(self._fragments[0][self._offset : self._offset + room])
            room -= len(pieces[-1])
            self._offset += len(pieces[-1])
            if self._offset == len(self._fragments[0]):
                self._fragments.popleft()
                self._offset = 0
        return "".join(pieces)

    def _parse(self, text: str, ending: TextEnd) -> None:
        text, self._half = self._half + text, ""
        if ending is TextEnd.GROWING and (text[-1] == "\r" or "\ud800" <= text[-1] < "\udc00"):
            text, self._half = text[:-1], text[-1]
        # Some providers split an emoji between two JSON strings.
        text = sendable(text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace"))
        if self._blocks:
            self._blocks.read(text.replace("\r\n", "\n").replace("\r", "\n"), ending)
        else:
            self._out.play([text])


def parse(markdown: str) -> Document:
    feed = Feed()
    feed.append(markdown)
    feed.close()
    return feed.pending()
