"""Writes a growing document for a message that can only be added to."""

import re

from driplet.text.document import STYLES, Document
from driplet.text.layout import Layout

_ONLY_WHOLE = STYLES | {"code", "link", "rule"}
# In the last word, these may turn out to belong to an address, a mention or an escape.
_UNDECIDED = re.compile(r"[!-/:-@\[-`{-~]|(?<![a-z])(?:h|ht|htt|https?)\Z")
_PAUSE = re.compile(r"(?<=[^\W\d_])[.,;:?]\Z")


def write_lasting_start(document: Document, layout: Layout) -> str:
    """The start of its Markdown that more text will most likely leave as it is.

    It shows no marker that still waits for its partner, except for a code block's fence.
    """
    settled = document.slice(0, document.settled)
    end = len(settled.whole_words().text)
    if not _UNDECIDED.search(_PAUSE.sub("", settled.text[end:])):
        end = len(settled.text)
    unclosed = (s.start for s in document.spans if s.kind in _ONLY_WHOLE and s.start < end <= s.end)
    start = document.slice(0, next(unclosed, end)).strip()
    written = layout.write(start).text
    in_code = any(span.kind == "pre" and span.end == len(start.text) for span in start.spans)
    return written.rpartition("\n")[0] if in_code else written
