"""Markdown becomes a Document, one cutter divides it, and a Layout writes each part. No I/O.

Reading: feed → blocks (lines) → paragraph → inline (within a line) → references → builder.
Writing: layout → markup with one of the dialects, or telegram.
"""

from driplet.text.appending import write_lasting_start
from driplet.text.cutting import (
    find_chunk_end,
    find_split_point,
    fitting_end,
    split_document,
    split_message,
)
from driplet.text.document import Document, Span
from driplet.text.feed import MAX_REPLY_CHARS, Feed, parse
from driplet.text.layout import Format, Layout, Unit, Written

__all__ = [
    "MAX_REPLY_CHARS",
    "Document",
    "Feed",
    "Format",
    "Layout",
    "Span",
    "Unit",
    "Written",
    "find_chunk_end",
    "find_split_point",
    "fitting_end",
    "parse",
    "split_document",
    "split_message",
    "write_lasting_start",
]
