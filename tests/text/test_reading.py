import pytest
from markdown_it import MarkdownIt

from driplet.text import parse


def styled(document):
    return [(span.kind, document.text[span.start : span.end]) for span in document.spans]


@pytest.mark.parametrize(
    "source",
    [
        "Set max_depth to 2 (v1.4)!",
        "It costs $5, or $10 with tax. Set $HOME and $PATH.",
        "~5 minutes, or ~10 from ~/work",
        "List<int> in a <div class='a'>, AT&T &c; a < b > c",
        "2*3*4 and 2 * 3 * 4 and (a+b)*(c+d)*e and x**2 + y**2 and 2**8**2 and 长*宽*高",
        "__init__.py calls __main__ and self.__dict__ with _private and snake_case_name",
        "f(*args, **kwargs) and g(*args, **kwargs)",
        "*.py,*.js and src/**/test/**/*.ts and /*a*/",
        r"C:\Users\_me\.git\*.txt and C:\*.log and \\server\share\#1 and %TEMP%\_x",
        r"$a_1 * b_{2}^* + \{c\}$ and \(x_i *y* z\) and \[ \frac{a}{b} \\ \_ \]",
        "$$\na_1\n- b *c* d\n+ e\n$$",
        "handlers[i](event) and grid[0][1] and [1] and [sic](really)",
        "https://example.org/_a_/b?q=_c_&r=*d*",
        ">= 3 items\n>5 is fine\n>>> print(1)",
        "#1 fan\n#hashtag\n-5 degrees",
        "a | b is a pipe\n| not a table",
        "The password is ****, or *******.",
        "**never closed, `nor this, [nor this",
        "def f():\n    return 1",
        "*_test.go and test_*.py and **/node_modules/** and *-dev or lib*-dev",
        """Use "*" or "*", '_' or '_', and -_- or *_* or >_<""",
        "٥*٣*٢ and ٥**٢ or ٣**٢ and длина*ширина*высота and qté*coût*2",
        r"C:\Program Files\_x and HKLM\*\shell and ^\$\d+ and ¯\_(ツ)_/¯",
        r"$2\|x\|$ is twice the norm",
        "* * * * * /usr/bin/job\n* */5 * * * job",
    ],
)
def test_what_only_looks_like_markup_stays_as_written(source):
    document = parse(source)
    assert (document.text, document.spans) == (source, ())


@pytest.mark.parametrize(
    ("source", "text", "spans"),
    [
        ("**注意：**请关门", "注意：请关门", [("bold", "注意：")]),
        ("これは**「重要」**です", "これは「重要」です", [("bold", "「重要」")]),
        ("**한국어(예)**는", "한국어(예)는", [("bold", "한국어(예)")]),
        ("و**كلمة**", "وكلمة", [("bold", "كلمة")]),
        ("**Note:**text", "Note:text", [("bold", "Note:")]),
        ("**/start** or **2*3**", "/start or 2*3", [("bold", "/start"), ("bold", "2*3")]),
        ("**pass *args**", "pass *args", [("bold", "pass *args")]),
        ("**Use **kwargs here**", "Use **kwargs here", [("bold", "Use **kwargs here")]),
        ("**kwargs** or *args*", "kwargs or args", [("bold", "kwargs"), ("italic", "args")]),
        ("**50%**off", "50%off", [("bold", "50%")]),
        ("$A, [b](https://e.org), ${C}", "$A, b, ${C}", [("link", "b")]),
        ("[![ci](https://e.org/a)](https://e.org/b)", "ci (https://e.org/b)", [("link", "ci")]),
        ("**$5** or **$6**", "$5 or $6", [("bold", "$5"), ("bold", "$6")]),
        ("**Wait** ~~no~~", "Wait no", [("bold", "Wait"), ("strike", "no")]),
        ("## Title\ntext", "Title\ntext", [("heading", "Title")]),
        ("a\n\n* * *\n\nb", "a\n\n———\n\nb", [("rule", "———")]),
        ("> a\n>\n> b\n\nc", "a\n\nb\n\nc", [("quote", "a\n\nb")]),
        ("```py\n  a\n\n\n*b*\n```", "  a\n\n\n*b*", [("pre", "  a\n\n\n*b*")]),
        ("````md\n```\na\n```\n````", "```\na\n```", [("pre", "```\na\n```")]),
        ("```py app.py\na\n```", "app.py\na", [("pre", "a")]),
        ("1. a\n   ```\n    b\n   ```", "1. a\n b", [("marker", "1. "), ("pre", " b")]),
        ("- a\n\t```\n\t\tb\n\t```", "• a\n\tb", [("marker", "• "), ("pre", "\tb")]),
        ("> ```\n> a\n- b", "a\n• b", [("quote", "a"), ("pre", "a"), ("marker", "• ")]),
        ("a\r\nb  \rc", "a\nb\nc", []),
        ("\ud83c\udf32 \ud83c \0", "🌲 \ufffd \ufffd", []),
    ],
)
def test_markup_becomes_spans(source, text, spans):
    document = parse(source)
    assert (document.text, styled(document)) == (text, spans)


@pytest.mark.parametrize(
    "source",
    [
        "*a* _b_ **c** __d e__ ~~f~~ `g`",
        "**a *b* c** and *a **b** c*",
        "***a** b* and **a *b*** and ***a* b**",
        "**bold\nover lines** and un**believ**able",
        '(**a**), **b**/**c**, "*d*" and **`e`**.',
        "`` a`b `` and `**c**` and `\\`",
        r"\*a\* \_b\_ \# \$5 1\. \`c\`",
        "[**a** b](https://example.org/a_(b)) and **[c](<https://example.org>)**",
        "[a [b] c](https://example.org) and [`d]`](https://example.org)",
    ],
)
def test_ordinary_inline_markdown_reads_as_in_commonmark(source):
    kinds = {"strong": "bold", "em": "italic", "s": "strike", "a": "link"}
    text, spans, starts = "", [], []
    for token in MarkdownIt().enable("strikethrough").parseInline(source)[0].children:
        if token.nesting > 0:
            starts.append(len(text))
        elif token.nesting < 0:
            spans.append((kinds[token.tag], starts.pop(), len(text)))
        elif token.type == "code_inline":
            spans.append(("code", len(text), len(text + token.content)))
        text += "\n" if token.type == "softbreak" else token.content
    document = parse(source)
    assert (document.text, sorted(span[:3] for span in document.spans)) == (text, sorted(spans))


def test_lists_keep_their_numbers_nesting_and_boxes():
    source = "7. a\n  - b\n\t\t* c\n7. d\n   more\n\n- [ ] wash\n- [x] dry"
    assert parse(source).text == "7. a\n   ◦ b\n     ◦ c\n7. d\n   more\n\n☐ wash\n☑ dry"


def test_nothing_vanishes_from_deep_nesting():
    source = "".join(f"{'  ' * depth}- item{depth};\n" for depth in range(150))
    text = parse(source).text
    assert all(f"item{depth};" in text for depth in range(150))


@pytest.mark.parametrize(
    "target",
    [
        "/docs/a.md",
        "#top",
        "javascript:alert(1)",
        "tg://user?id=1",
        "mailto:a@example.org",
        "http://localhost:3000",
        "https://example.org:99999",
        "https://",
        "https://example.org/" + "a" * 900,
    ],
)
def test_a_link_that_a_platform_would_refuse_is_text(target):
    document = parse(f"[here]({target}) **on**")
    assert (document.text, styled(document)) == (f"here ({target}) on", [("bold", "on")])


def test_images_are_links_and_titles_are_kept():
    document = parse('![cat](https://example.org/c.png "Tom") <https://example.org/b>')
    assert document.text == 'cat "Tom" https://example.org/b'
    assert document.spans == (("link", 0, 3, "https://example.org/c.png"),)


@pytest.mark.parametrize("edge", ["|", ""])
def test_a_narrow_table_is_an_aligned_grid(edge):
    rows = ["Tea | Op", ":-- | --:", "緑茶 | `a|b`", r"Mate | c\|d"]
    document = parse("\n".join(edge + row + edge for row in rows))
    assert document.text == "Tea  | Op\n-----+----\n緑茶 | a|b\nMate | c|d"
    assert ("pre", document.text) in styled(document)


@pytest.mark.parametrize(
    ("row", "cells"),
    [
        ("| `<br>` | <br> |", ["<br>", "<br>"]),
        ("| a<br> | c |", ["a", "c"]),
        ("| a<br>b | c |", ["a\nb", "c"]),
        (r"| $|x|$ | \(P(A|B)\) |", ["|x|", "P(A|B)"]),
        ("|($)|($)|", ["($)", "($)"]),
    ],
)
def test_cells_keep_the_tags_and_bars_that_are_their_content(row, cells):
    document = parse(f"|a|b|\n|-|-|\n{row}")
    assert [text for kind, text in styled(document) if kind == "cell"] == cells


def test_a_wide_table_is_a_record_for_each_row():
    note = "light enough to carry up the stairs"
    document = parse(
        f"| Bike | Note | Sold |\n|-|-|-|\n| Fold | {note} ||\n| Cargo || no | extra |"
    )
    assert document.text == f"Bike: Fold\nNote: {note}\nSold\n\nBike: Cargo\nSold: no\nextra"


def test_only_a_reference_with_a_name_turns_a_grid_into_records():
    assert parse("|a|b|\n|-|-|\n|[x]|c<br>|\n|1|2|").text == "a   | b\n----+--\n[x] | c\n1   | 2"
    document = parse("|a|b|\n|-|-|\n|1|[c][d]|\n\n[d]: https://example.org")
    assert document.with_links_shown().text == "a: 1\nb: c (https://example.org)"


def test_a_link_in_a_late_row_is_not_buried_in_the_grid():
    document = parse("|a|b|\n|-|-|\n" + "|1|2|\n" * 30 + "|3|[c](https://example.org)|")
    assert document.with_links_shown().text.endswith("2\n\na: 3\nb: c (https://example.org)")
