from decimal import Decimal
from random import Random

import pytest

from driplet.text import Document, Layout, Span, parse
from tests.text.invariants import FORMATS


def markdown(document):
    return Layout("markdown", 4096).write(document).text


def test_a_slice_clips_spans_and_settled():
    document = Document("abcdef", (Span("bold", 1, 4),), settled=3)
    assert document.slice(2, 5) == Document("cde", (Span("bold", 0, 2),), settled=1)


def test_strip_keeps_only_the_indentation_of_code_and_items():
    assert Document(" \n a \n").strip() == Document("a")
    assert parse("```\na\n\n  b\n```").slice(1).strip().text == "  b"
    assert parse("- a\n  - b").slice(3).strip().text == "  ◦ b"


@pytest.mark.parametrize("text", ["", " \n", "\u200b\u2060", "\u3164", "\u2800", "\ufeff\x07"])
def test_invisible_text_is_blank(text):
    assert Document(text).blank
    assert not Document(text + ".").blank


def test_join_skips_blank_documents():
    joined = Document.join([Document("a", settled=0), Document(" "), parse("**b**")])
    assert joined == Document("a\n\nb", (Span("bold", 3, 4),), settled=0)


def test_the_stored_form_is_stable():
    document = parse("**a** [b](https://example.org)")
    stored = {"text": "a b", "spans": [["bold", 0, 1], ["link", 2, 3, "https://example.org"]]}
    assert document.to_json() == stored
    stored["spans"][0][2] = Decimal(1)
    assert markdown(Document.from_json(stored)) == markdown(document)


def test_shown_links_keep_the_styles_around_and_inside_them():
    shown = parse("**see [*a*](https://e.org)** `b`").with_links_shown()
    assert markdown(shown) == "**see *a* (https://e.org)** `b`"


@pytest.mark.parametrize(
    ("text", "whole"), [("my pass", "my "), ("done ", "done "), ("你好，秘", "你好，"), ("one", "")]
)
def test_whole_words_drops_what_may_be_half_written(text, whole):
    assert Document(text).whole_words().text == whole


@pytest.mark.parametrize(
    ("new_text", "expected"),
    [
        ("The code is XXX, keep it safe", "The **code** is `XXX`, keep it *safe*"),
        ("Hi! The code is 1234, keep it safe!", "Hi! The **code** is `1234`, keep it *safe*\\!"),
        ("The code is safe", "The **code** is *safe*"),
        ("Withheld", "Withheld"),
    ],
)
def test_styles_survive_around_a_rewrite(new_text, expected):
    document = parse("The **code** is `1234`, keep it *safe*")
    assert markdown(document.rewritten(new_text)) == expected


@pytest.mark.parametrize("format", FORMATS)
def test_what_a_rewrite_removed_survives_nowhere(format):
    document = parse(
        "[hunter2](https://e.org/hunter2)\n\n```hunter2\nhunter2\n```\n|hunter2|b|\n|-|-|\n|1|hunter2|"
    )
    censored = document.rewritten(document.text.replace("hunter2", "***"))
    assert "hunter2" not in repr((censored.to_json(), Layout(format, 4096).write(censored)))


def test_a_rewrite_keeps_an_innocent_language():
    document = parse("```python\nkey = 1234\n```")
    assert markdown(document.rewritten("key = X")) == "```python\nkey = X\n```"


@pytest.mark.parametrize("seed", range(5))
def test_a_slice_far_into_a_document_has_each_span_that_it_touches(seed):
    random = Random(seed)
    blocks = [
        "> **a *b* [c `d`](https://example.org)** e",
        "|a|b|\n|-|-|\n" + "|*1*|2|\n" * 30,
        "- f",
    ]
    document = parse("\n\n".join(random.choices(blocks, k=30)))
    for _ in range(100):
        start, end = sorted(random.sample(range(len(document.text) + 1), 2))
        assert document.slice(start, end).spans == tuple(
            Span(kind, max(left, start) - start, min(right, end) - start, data)
            for kind, left, right, data in document.spans
            if left < end and right > start
        )
