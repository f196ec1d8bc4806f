import pytest
from aiogram.types import InputRichMessage, MessageEntity
from markdown_it import MarkdownIt

from driplet.text import Document, Layout, parse, split_document
from tests.text.invariants import FORMATS

SAMPLE = (
    "## Menu\n**Soup** and ***pie***, ~~no~~ `a*b` [map](https://e.org/?a&b)\n> hot\n```sh\nls\n```"
)
RICH = Layout("telegram_rich", 32768)


def write(format, source, cursor=""):
    return Layout(format, 4096).write(parse(source), cursor)


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("markdown", SAMPLE),
        ("discord", SAMPLE),
        ("plain", "Menu\nSoup and pie, ~no~ a*b map (https://e.org/?a&b)\n> hot\nls"),
        ("source", "Menu\nSoup and pie, no a*b map\nhot\nls"),
        (
            "whatsapp",
            "*Menu*\n*Soup* and *_pie_*, ~no~ `a*b` map (https://e.org/?a&b)\n> hot\n```\nls\n```",
        ),
        (
            "slack",
            "*Menu*\n*Soup* and *_pie_*, ~no~ `a*b` <https://e.org/?a&amp;b|map>"
            "\n> hot\n```\nls\n```",
        ),
    ],
)
def test_each_format_has_its_own_markup(format, expected):
    assert write(format, SAMPLE).text == expected


def entities(source):
    written = write("telegram", source, " ▌")
    parsed = [MessageEntity.model_validate(entity) for entity in written.entities]
    return [(e.type, e.extract_from(written.text), e.url or e.language) for e in parsed]


def test_telegram_entities_count_utf16_and_leave_out_the_cursor():
    assert entities("🌲 **a🌲** [b](https://e.org)\n```go\n\tc") == [
        ("bold", "a🌲", None),
        ("text_link", "b", "https://e.org"),
        ("pre", "    c", "go"),
    ]


def test_telegram_entities_nest_only_as_telegram_allows():
    assert entities("> > **a `b` c** [`d`](https://e.org)") == [
        ("blockquote", "a b c d", None),
        ("bold", "a ", None),
        ("code", "b", None),
        ("bold", " c", None),
        ("text_link", "d", "https://e.org"),
    ]


@pytest.mark.parametrize(
    ("source", "expected"), [("**a**", "**a**▌"), ("`a`", "`a`▌"), ("```\na", "```\na\n```\n▌")]
)
def test_the_cursor_is_outside_markup(source, expected):
    assert write("discord", source, "▌").text == expected


@pytest.mark.parametrize(
    "text",
    [
        "*a* __b__ `c` ~~d~~ [e](f) <b> &amp; C:\\_x \\",
        "# a\n> b\n- c\n1. d\n===\n+ e\n```",
        "<https://e.org/a_b_c> and ![x](y)",
    ],
)
def test_literal_text_stays_literal_in_commonmark(text):
    tokens = (
        MarkdownIt()
        .enable("strikethrough")
        .parse(Layout("markdown", 999).write(Document(text)).text)
    )
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert "".join(child.content or "\n" for child in tokens[1].children) == text


def test_commonmark_gets_bold_that_it_can_read_beside_cjk():
    assert "<strong>注意</strong>：请" in MarkdownIt().render(
        write("markdown", "**注意：**请").text
    )


def test_commonmark_lists_nest_from_the_start_of_each_message():
    document = parse("- a\n  - b\n    - c\n      - [x] d\n    - e")
    tail = document.slice(document.text.index("    ◦ c"))
    assert Layout("markdown", 99).write(tail).text == "- c\n  - [x] d\n- e"


def test_discord_escapes_text_but_not_urls():
    text = "2*3 __a__ b_c ||d|| <@1> https://e.org/_a_b\n-# e"
    expected = "2\\*3 \\_\\_a\\_\\_ b_c \\|\\|d\\|\\| \\<@1> https://e.org/_a_b\n\\-# e"
    assert Layout("discord", 999).write(Document(text)).text == expected


@pytest.mark.parametrize("format", ["discord", "slack", "whatsapp"])
def test_a_fence_inside_code_does_not_end_the_block(format):
    assert write(format, "````\n```\na\n`````x\n````").text.count("```") == 2


@pytest.mark.parametrize("format", ["slack", "whatsapp"])
def test_without_escapes_lookalike_markup_is_set_as_code(format):
    assert write(format, "2**10, x**2").text == "`2**10`, x**2"
    assert write(format, "*args, **b**").text == "`*args`, *b*"
    assert write(format, "2**10\nx**2 or 5*").text == "2**10\n`x**2` or 5*"
    assert write(format, "__init__.py, 2*3*4, ~5 or ~6").text == "`__init__.py`, 2*3*4, ~5 or ~6"


@pytest.mark.parametrize("wrap", ["{}", "`{}`", "```\n{}\n```", "# {}", "|{}|\n|-|\n|a|"])
def test_nothing_pings_on_slack(wrap):
    text = write("slack", wrap.format("<!channel> <@U1>"), "<!here>").text
    assert "<" not in text
    assert "&lt;!channel&gt; &lt;@U1&gt;" in text


@pytest.mark.parametrize("format", FORMATS)
def test_any_string_can_be_written_and_encoded(format):
    assert Layout(format, 99).write(Document("a\ud83d\0"), "\udc00").text == "a" + "\ufffd" * 3


def test_rich_messages_have_the_shape_that_aiogram_knows():
    rich = RICH.write(parse(SAMPLE + "\n---\n|a|b|\n|-|-|\n|1||"), " ▌").rich
    assert InputRichMessage.model_validate(rich).model_dump(exclude_none=True) == rich
    kinds = ["heading", "paragraph", "blockquote", "pre", "divider", "table", "paragraph"]
    assert [block["type"] for block in rich["blocks"]] == kinds


def test_rich_messages_bring_no_html_or_image_to_life():
    rich = RICH.write(parse("<img src='https://e.org/a'> ![b](https://e.org/b)")).rich
    link = {"type": "url", "text": "b", "url": "https://e.org/b"}
    assert rich == {
        "blocks": [{"type": "paragraph", "text": ["<img src='https://e.org/a'> ", link]}]
    }


@pytest.mark.parametrize("value", ["x", "too wide for a grid on a narrow phone"])
def test_rich_tables_are_native_and_within_the_block_limit(value):
    document = parse("|n|v|\n|-|-|\n" + f"|1|{value}|\n" * 600)
    tables = [
        RICH.write(part).rich["blocks"][0]["cells"] for part in split_document(document, RICH)
    ]
    assert len(tables) == 2
    assert all(len(rows) < 500 for rows in tables)
    assert sum(row[1]["text"] == value for rows in tables for row in rows) == 600


def test_a_rich_message_holds_five_hundred_headings_and_no_more():
    assert RICH.fits(parse("# *a*\n" * 500))
    assert not RICH.fits(parse("# *a*\n" * 501))


def test_a_table_with_too_many_columns_is_written_as_text():
    rich = RICH.write(parse("|h" * 21 + "\n" + "|-" * 21 + "\n" + "|v" * 21)).rich
    assert [block["type"] for block in rich["blocks"]] == ["paragraph"]


def test_limits_count_in_their_own_unit_with_the_cursor():
    trees = Document(" 🌲🌲 ")
    assert Layout("plain", 2).fits(trees)
    assert not Layout("plain", 2).fits(trees, "▌")
    assert not Layout("plain", 3, unit="utf16").fits(trees)
    assert not Layout("plain", 9, max_bytes=7).fits(trees)
    assert not Layout("telegram", 10**6).fits(Document("🌲" * 8193))


def test_plain_text_keeps_what_is_struck_out_apart():
    assert Layout("plain", 99).write(parse("**Now** ~~$20~~ $15")).text == "Now ~$20~ $15"
