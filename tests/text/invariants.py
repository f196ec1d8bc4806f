"""What must hold for any input. Shared by the property tests and benchmarks/fuzz_text.py."""

import json
import re
from typing import get_args

import regex

from driplet.text import Document, Feed, Format, Layout, find_chunk_end, parse, split_document
from driplet.text.characters import LONGEST_GRAPHEME

FORMATS = get_args(Format)
MOST_UNSETTLED = 12_500  # behind a reference, an open style, and a line that has yet to end
PIECES = [
    *(
        "*",
        "**",
        "***",
        "_",
        "__",
        "~",
        "~~",
        "`",
        "``",
        "```",
        "~~~",
        "\\",
        "$",
        "$$",
        "\\(",
        "\\)",
    ),
    *("[", "]", "](", ")", "![", "!", "<", ">", "|", " | ", "\n|---|---|\n", "\n| a | b |", "<br>"),
    *("\n", "\n", "\n\n", "\r\n", " ", " ", "  ", "\t", "# ", "> ", "- ", "1. ", "[x] ", "---"),
    *("\n```py\n", "\n```\n", "\n- ", "\n> ", "\n  - ", "\n## ", "https://example.org/a", '"'),
    *("](https://example.org/b)", "word", "Two words. ", "a", "7", "C:", "注意：", "。", "&", "@"),
    *("    ", "\n    ", "\n===", "\n---", "[1]", "[a]", "[]", "\n[1]: https://example.org/c"),
    *("\n\n[a]: /d", ": ", " ```sh\n", "<b>", "</b>", "<a href='https://e.org'>", "</a>", "&amp;"),
    *("<sup>", "</sup>", "$x^2$", "\\to", "\\[", "\\]", "\n$$\n", "Note: ", "a@e.org", "char *"),
    *("👩‍🚀", "🇩🇪", "e\u0301", "\u0301", "\u200d", "क्षि", "\ud83d", "\ude00", "\0", "\u00a0"),
]


def check_spans(document):
    ends, previous = [len(document.text)], 0
    for span in document.spans:
        while len(ends) > 1 and ends[-1] <= span.start:
            ends.pop()
        assert previous <= span.start < span.end <= ends[-1], "spans are ordered and nest"
        ends.append(span.end)
        previous = span.start
    assert Document.from_json(json.loads(json.dumps(document.to_json()))) == document


def check_streaming(source, sizes):
    """However it is fragmented and taken, settled text is a part of the finished document."""
    final = parse(source)
    check_spans(final)
    boundaries = grapheme_boundaries(final.text)
    feed, read, taken, settled, step = Feed(), 0, 0, 0, 0
    while read < len(source):
        size = sizes[step % len(sizes)]
        feed.append(source[read : read + size])
        read, step = read + size, step + 1
        preview = feed.pending()
        check_spans(preview)
        assert taken + preview.settled >= settled, "settled never moves back"
        settled = taken + preview.settled
        assert preview.slice(0, preview.settled) == final.slice(taken, settled)
        assert settled in boundaries
        assert len(preview.text) - preview.settled <= MOST_UNSETTLED
        if (size + step) % 3 == 0:
            assert feed.take(preview.settled) == final.slice(taken, settled)
            taken = settled
    feed.close()
    assert feed.pending() == final.slice(taken)


def check_words_survive(source):
    """Only markup may vanish: letters of the source are in the text, a target or a language."""
    document = parse(source)
    shown = document.with_links_shown()
    check_spans(shown)
    if "```" in source or "~~~" in source:
        return  # a block's language is not shown
    if re.search(r"[$^]|\\[(\[]|<su[bp]>|\]:\s*<?#", source, re.I):
        return  # maths turns letters into symbols, and a comment is hidden
    kept = re.sub(r"</?[A-Za-z][^<>]*>|&#?\w+;|\[[xX]\]", "", source)
    if "]:" in source:
        kept = re.sub(r"\[[^\[\]]*\]", "", kept)  # a reference's name
    letters = set(re.findall(r"[^\W_]", kept))
    assert letters <= set(shown.text) | {char for char in letters if char > "\uffff"}


def check_cutting(document, layout):
    parts = split_document(document, layout)
    for part in parts:
        check_spans(part)
        assert layout.fits(part)
        check_written(layout.write(part), layout)
    sent = visible("".join(part.text for part in parts))
    spelt_out = [span for span in document.spans if span.kind == "link"]
    kept = {span.data for part in parts for span in part.spans}
    assert all(
        span.data in kept or visible(span.data) in sent
        for span in spelt_out
        if visible(document.text[span.start : span.end])
    )
    if not spelt_out:
        assert sent == visible(document.text)
    end = find_chunk_end(document, layout, 5, 40, closed=False)
    assert end is None or 0 < end < len(document.text)


def check_written(written, layout):
    units = written.text.encode("utf-16-le")
    length = len(units) // 2 if layout.unit == "utf16" else len(written.text)
    assert 0 < length <= layout.max_length
    assert len(written.text.encode()) <= (layout.max_bytes or 10**9)
    assert len(written.entities) <= 100
    ranges = [(e["offset"], e["offset"] + e["length"], e["type"]) for e in written.entities]
    for index, (start, end, kind) in enumerate(ranges):
        assert start < end <= len(units) // 2
        units[2 * start : 2 * end].decode("utf-16-le")  # raises if a pair is divided
        for other_start, other_end, other in ranges[:index]:
            if other_start < end and start < other_end:
                assert other_start <= start and end <= other_end, "entities nest"
                assert kind != other
                assert other == "blockquote" or not {kind, other} & {"code", "pre"}
    if layout.format == "slack":
        assert not re.search(r"<(?!https?://|mailto:)", written.text, re.I)
    if written.rich:
        assert all(rich_text(block).strip() for block in written.rich["blocks"])
        shown = set(rich_text(written.rich))
        assert {char for char in visible(written.text) if char.isalnum()} <= shown


def check_rewriting(document, new_text):
    rewritten = document.rewritten(new_text)
    assert rewritten.text == Document(new_text).text
    check_spans(rewritten)
    for format in FORMATS:
        check_cutting(rewritten, Layout(format, 200))


def rich_text(value):
    if isinstance(value, dict):
        inside = [value[key] for key in ("text", "blocks", "cells") if key in value]
        return rich_text(inside) or {"divider": "—"}.get(value.get("type"), "")
    return value if isinstance(value, str) else "".join(map(rich_text, value))


def visible(text):
    return regex.sub(r"[\s\p{Cc}\p{Default_Ignorable_Code_Point}\u2800]", "", text)


def grapheme_boundaries(text):
    """Where a cut may fall: between graphemes, or anywhere in an absurdly long one."""
    boundaries = {0}
    for match in regex.finditer(r"\X", text):
        boundaries.add(match.end())
        if len(match[0]) >= LONGEST_GRAPHEME:
            boundaries.update(range(*match.span()))
    return boundaries
