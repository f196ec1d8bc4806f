"""markdown-it-py judges what a reader should see of generated Markdown."""

import pytest
from markdown_it import MarkdownIt

from driplet.text import Layout, parse
from tests.text.generated import Author
from tests.text.invariants import check_streaming

JUDGE = MarkdownIt("commonmark").enable("strikethrough")
KINDS = {"strong": "bold", "em": "italic", "s": "strike", "a": "link", "blockquote": "quote"}
SOURCES = [source for seed in range(120) if len(source := Author(seed).document()) < 2000]


def judged(source):
    """Each visible character with its styles, and the text of each code block."""
    characters, blocks, styles = [], [], []

    def show(text, *own):
        characters.extend((c, {*styles, *own} - {None}) for c in text if not c.isspace())

    for block in JUDGE.parse(source):
        for token in block.children or [block]:
            if token.nesting < 0:
                styles.pop()
            elif token.type == "heading_open":
                styles.append(("heading", token.tag[1]))
            elif token.nesting > 0:
                kind = token.markup != "autolink" and KINDS.get(token.tag)
                styles.append((kind, token.attrs.get("href", "")) if kind else None)
            elif token.type in ("fence", "code_block"):
                show(token.content, ("pre", token.info))
                blocks.append(token.content.removesuffix("\n"))
            elif token.type == "code_inline":
                show(token.content, ("code", ""))
            else:
                show(token.content)
    return characters, blocks


def shown(document):
    styles = [set() for _ in document.text]
    for kind, start, end, data in document.spans:
        for index in range(start, end):
            styles[index].add((kind, data))
    characters = [
        (char, own)
        for char, own in zip(document.text, styles, strict=True)
        if not (char.isspace() or own & {("marker", ""), ("rule", "")})
    ]
    return characters, [document.text[a:b] for kind, a, b, _ in document.spans if kind == "pre"]


def test_the_reader_sees_what_a_viewer_shows():
    assert len(SOURCES) > 100
    for source in SOURCES:
        assert shown(parse(source)) == judged(source), source


def test_written_markdown_shows_what_its_source_showed():
    for source in SOURCES:
        written = Layout("markdown", 9999).write(parse(source)).text
        assert judged(written) == judged(source), source


@pytest.mark.parametrize("sizes", [[3, 11], [29]])
def test_fragments_change_nothing(sizes):
    for source in SOURCES[:15]:
        check_streaming(source, sizes)
