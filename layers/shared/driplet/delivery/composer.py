"""A reply's body and status, and which part of them is a finished message. No I/O."""

from collections import deque

from driplet.chat.parts import Notice, Status
from driplet.text import (
    MAX_REPLY_CHARS,
    Document,
    Feed,
    Layout,
    find_chunk_end,
    find_split_point,
    parse,
)


class Composer:
    def __init__(self, *, markdown: bool, monospace: bool, too_long: str) -> None:
        # The newest ones, up to the size of a reply.
        self.statuses: deque[str] = deque()
        # Grows with every change to what the user should see.
        self.version = 0
        self.closed = False
        self.has_body = False
        self._markdown = markdown
        self._monospace = monospace
        self._too_long = too_long
        self._feed = Feed(markdown, monospace=monospace)
        self._as_previewed: Document | None = None
        self._tokens: list[str] = []
        self._notices: list[str] = []
        self._kept_lines: list[str] = []
        # The status's lines, passing ones too.
        self._lines: list[str] = []
        self._body_size = self._lines_size = self._statuses_size = self._size_for_a_chunk = 0

    @property
    def body(self) -> str:
        return "".join(self._tokens)

    @property
    def kept_status(self) -> str:
        return "\n".join(self._kept_lines)

    @property
    def footer(self) -> str:
        """What goes under the body: any notices, then the status."""
        return "\n\n".join(filter(None, [*self._notices, "\n".join(self._lines)]))

    def emptied(self) -> Composer:
        """A new one that reads text in the same way."""
        return Composer(markdown=self._markdown, monospace=self._monospace, too_long=self._too_long)

    def push(self, fragment: str | Status) -> None:
        """Past the size limit, this closes the reply with a notice."""
        if isinstance(fragment, str):
            self._add_token(fragment)
        elif not fragment.text.strip():
            return
        elif isinstance(fragment, Notice):
            self._notices.append(fragment.text)
        else:
            self._set_status(fragment)
        self.version += fragment != ""

    def push_delivered(self, text: str) -> None:
        """Count text that an earlier worker sent as part of the body, without showing it again."""
        self._tokens.append(f"{text}\n\n")

    def has_reached(self, length: int) -> bool:
        """Whether the body, as a reader sees it, has this many characters."""
        return self._body_size >= length and len(self.visible(length)) >= length

    def visible(self, at_least: int) -> str:
        """The start of the text that is not yet taken, as a reader sees it."""
        return self._feed.pending(at_least).text

    def close(self, *, cut_short: bool = False) -> None:
        """Markup that was cut short stays as a preview shows it, unless that hides any word."""
        unfinished = (cut_short or self._notices) and not self.closed
        previewed = self._feed.pending() if unfinished else None
        self.closed = True
        self._feed.close()
        self._drop_passing_lines()
        if previewed is not None:
            final = self._feed.pending()
            if previewed.text != final.text and _letters(previewed) == _letters(final):
                self._feed.take(len(final.text))
                self._as_previewed = previewed

    def status(self) -> Document:
        """Parsed apart from the body, so that an open code fence cannot swallow it."""
        text = self.footer
        return (parse(text) if self._markdown and text else Document(text)).strip()

    def preview(self, layout: Layout, *, whole_words: bool, hopeful: bool = False) -> Document:
        """With `hopeful`, text that is only likely to stay as it is counts as settled."""
        body = self._feed.likely(2 * layout.max_length) if hopeful else self._ahead(layout)
        return Document.join([(body.whole_words() if whole_words else body).strip(), self.status()])

    def take_overflow(self, layout: Layout, cursor: str = "") -> Document | None:
        """A full message, if the text goes on past one and no later token can alter it."""
        body = self._ahead(layout)
        end = find_split_point(body, layout, cursor) if body.text else 0
        if end < len(body.text):
            return self._feed.take(end) if end <= body.settled else None
        return None

    def make_room_for_status(self, layout: Layout, cursor: str) -> Document | None:
        """The body's finished words, if only the status does not fit after them."""
        body, status = self._ahead(layout), self.status()
        if status.blank or layout.fits(Document.join([body.strip(), status]), cursor):
            return None
        end = len(body.slice(0, body.settled).whole_words().text)
        worth_a_message = 2 * end > layout.max_length and layout.fits(body, cursor)
        return self._feed.take(end) if worth_a_message else None

    def take_chunk(self, layout: Layout, min_chars: int, max_chars: int) -> Document | None:
        if self._body_size < self._size_for_a_chunk and not self.closed:
            return None
        body = self._ahead(layout)
        # Markup hardly ever makes text longer, so parsing can wait for the missing characters.
        self._size_for_a_chunk = self._body_size + min_chars - len(body.text)
        end = find_chunk_end(body, layout, min_chars, max_chars, closed=self.closed)
        # The last chunk stays, because the status goes with it.
        if end is None or (self.closed and body.slice(end).blank):
            return None
        return self._feed.take(end)

    def take_rest(self) -> Document:
        """Everything left of a closed reply, status included."""
        rest = self._as_previewed or self._feed.take(len(self._feed.pending().text))
        return Document.join([rest.strip(), self.status()])

    def _ahead(self, layout: Layout) -> Document:
        return self._feed.pending(2 * layout.max_length)

    def _add_token(self, token: str) -> None:
        if not token:
            return
        self._drop_passing_lines()
        fitting = token[: MAX_REPLY_CHARS - self._body_size - self._lines_size]
        self._tokens.append(fitting)
        self._feed.append(fitting)
        self._body_size += len(fitting)
        self.has_body = self.has_body or not token.isspace()
        if len(fitting) < len(token):
            self._close_as_too_long()

    def _set_status(self, status: Status) -> None:
        if status.merge == "replace":
            self._lines, self._kept_lines, self._lines_size = [], [], 0
        if self._body_size + self._lines_size + len(status.text) > MAX_REPLY_CHARS:
            self._close_as_too_long()
            return
        self._lines.append(status.text)
        self._lines_size += len(status.text)
        if status.keep:
            self._kept_lines.append(status.text)
        self.statuses.append(status.text)
        self._statuses_size += len(status.text)
        while self._statuses_size > MAX_REPLY_CHARS:
            self._statuses_size -= len(self.statuses.popleft())

    def _drop_passing_lines(self) -> None:
        if len(self._lines) != len(self._kept_lines):
            self._lines = self._kept_lines[:]
            self._lines_size = sum(map(len, self._lines))

    def _close_as_too_long(self) -> None:
        self._notices.append(self._too_long)
        self.close()


def _letters(document: Document) -> str:
    return "".join(filter(str.isalnum, document.text))
