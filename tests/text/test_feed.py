import pytest

from driplet.text import Document, Feed, parse
from tests.text.invariants import check_streaming


def feed_of(*fragments, markdown=True):
    feed = Feed(markdown)
    for fragment in fragments:
        feed.append(fragment)
    return feed


@pytest.mark.parametrize(
    ("source", "preview"),
    [
        ("Try *", "Try"),
        ("Try **co", "Try co"),
        ("Try **cold*", "Try cold"),
        ("Run `ls", "Run ls"),
        ("See [the ma", "See the ma"),
        ("See [map](https://exa", "See map"),
        ("a\n##", "a"),
        ("a\n- [x", "a"),
        ("a\n``", "a"),
        ("a\n```pyth", "a"),
        ("```\ncode\n``", "code"),
        ("| a | b |\n|--", "a | b\n--+--"),
        ("42", "42"),
        ("Pass *args and **kwargs to", "Pass *args and **kwargs to"),
    ],
)
def test_a_preview_hides_half_typed_markers(source, preview):
    assert feed_of(source).pending().strip().text == preview


def test_no_prefix_of_an_answer_shows_a_marker():
    source = (
        "## Plan\n\nTry **cold** or ***icy*** water, ~~not~~ `hot`, _ever_.\n\n> A [map](https://e.org)"
        "\n\n- [x] one\n  * two\n\n---\n\n```sh\nls\n```\nSee <https://e.org> or ![it](https://e.org/a)."
    )
    for end in range(len(source)):
        assert not set(feed_of(source[:end]).pending().text) & set("#*~`_[]()>-"), source[:end]


def test_a_preview_styles_what_is_still_open():
    assert feed_of("Try **co").pending().spans == (("bold", 4, 6, ""),)


def test_fragments_are_concatenated_exactly():
    assert (
        feed_of("10", "0", "0 ", "bye ", "bye \ud83c", "\udf32").pending().text == "1000 bye bye 🌲"
    )


def test_without_markdown_text_is_shown_as_it_is():
    feed = feed_of("# **a**\r\n", "  b", markdown=False)
    feed.close()
    assert feed.pending() == Document("# **a**\r\n  b")


@pytest.mark.parametrize("last", ["e", "👩", "👩\u200d", "🇩", "क्"])
def test_a_grapheme_that_may_grow_is_not_settled(last):
    assert feed_of("Yes. " + last).pending().settled == 5


def test_unsettled_text_cannot_be_taken():
    with pytest.raises(ValueError, match="Cannot take 9 characters: 4 are settled"):
        feed_of("Yes. **maybe").take(9)


def test_a_closed_feed_refuses_text():
    feed = feed_of("a")
    feed.close()
    with pytest.raises(ValueError, match="closed"):
        feed.append("b")


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        ("*", "word "),
        ("`", "word "),
        ("[", "word "),
        ("[a](", "x"),
        ("$$", "x"),
        ("```", "x"),
        ("| a", " |"),
        ("|a|b|\n|-|-|\n", "|1|2|\n"),
        ("e", "\u0301"),
        ("", "*"),
        ("", "> "),
    ],
)
def test_nothing_holds_text_back_without_limit(start, unit):
    source = start + unit * (12_000 // len(unit))
    assert feed_of(source).pending().settled > 12_000 - 6500
    check_streaming(source, [997, 1003])


@pytest.mark.parametrize("start", ["**", "Pass **options ", "Pass **kwargs ", "*", "__", "~~"])
def test_a_lone_marker_stays_as_written_in_a_long_paragraph(start):
    source = start + "word " * 1000
    document = parse(source + "**end**")
    assert document == Document(source + "end", (("bold", len(source), len(source) + 3, ""),))


def test_a_readme_with_its_own_code_is_one_block_however_it_arrives():
    readme = "# Tool\n```sh\nls\n```\n*end*"
    source = f"```markdown\n{readme}\n```\nafter"
    assert parse(source) == Document(readme + "\nafter", (("pre", 0, len(readme), "markdown"),))
    check_streaming(source, [1])


def test_a_limit_bounds_what_is_returned():
    feed = feed_of("**a** b " * 10_000)
    assert 100 <= len(feed.pending(100).text) < 1000
    assert feed.pending(100) is feed.pending(100)
    assert len(feed.pending().text) > 39_000
