"""The steps of Markdown that is still growing, with work that grows no faster than it does."""

from driplet.text.document import Document
from driplet.text.feed import Feed
from driplet.text.steps import Step, steps_of

# An unfinished block is written anew each time. One longer than this waits until it has grown by
# a hundredth.
_SHORT_BLOCK = 4_000


class Sketch:
    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self._feed = Feed(monospace=False)
        self._source, self._growing = "", True
        self._finished: list[Step] = []
        self._steps: list[Step] = []
        self._unfinished = 0

    def steps(self, markdown: str, *, growing: bool = False) -> list[Step]:
        """`markdown` is all of the text so far. It is read again only if its start has changed."""
        if (markdown, growing) == (self._source, self._growing):
            return self._steps
        if not (self._growing and markdown.startswith(self._source)):
            self._begin()
        added = markdown[len(self._source) :]
        if growing and self._unfinished > max(_SHORT_BLOCK, 100 * len(added)):
            return self._steps
        self._source, self._growing = markdown, growing
        self._feed.append(added)
        if not growing:
            self._feed.close()
        elif end := _finished_length(self._feed.pending()):
            self._finished += steps_of(self._feed.take(end))
        rest = self._feed.pending()
        self._steps, self._unfinished = self._finished + steps_of(rest), len(rest.text)
        return self._steps


def _finished_length(document: Document) -> int:
    """Through the last blank line, if what follows it is no part of anything before it."""
    gap = document.text.rfind("\n\n", 0, max(0, document.settled - 1))
    end = gap + 2
    goes_on = document.text[end : end + 1].isspace() or any(
        span.start < end < span.end or (span.kind == "marker" and span.start == end)
        for span in document.spans
    )
    return 0 if gap < 0 or goes_on else end
