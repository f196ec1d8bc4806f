"""What models really write must reach the reader with its meaning, however it is fragmented."""

import subprocess
import sys

import pytest

from driplet.text import Feed, Layout, parse, split_document
from tests.text.invariants import FORMATS, check_cutting, check_streaming

U = "https://example.org/a"

CITATIONS = [
    (f"It costs $20[1]({U}).", "It costs $20[1].", [("link", "[1]")]),
    (f"$20.[1]({U})[2]({U})", "$20.[1][2]", [("link", "[1]"), ("link", "[2]")]),
    (f"**$5**[123]({U})", "$5[123]", [("bold", "$5"), ("link", "[123]")]),
    (f"$20 [1]({U})", "$20 [1]", [("link", "[1]")]),
    (f"5[km]({U})", "5[km]", [("link", "[km]")]),
    (f"[v1]({U})2", "[v1]2", [("link", "[v1]")]),
    (f"$20<sup>[1]({U})</sup>", "$20[1]", [("link", "[1]")]),
    (f"[1]: {U}\n\n$20[1]", "$20[1]", [("link", "[1]")]),
    (f"In [2024]({U})", "In 2024", [("link", "2024")]),
]
CODE = "# set up\n- name: x\ny = a *b* c"
CODE_BLOCKS = [
    ("Run:\n\n    # set up\n    - name: x\n    y = a *b* c", f"Run:\n\n{CODE}", [("pre", CODE)]),
    ("\t> a\n\n\t\t&amp;\n\nb", "> a\n\n\t&amp;\n\nb", [("pre", "> a\n\n\t&amp;")]),
    ("- a\n\n      # b", "• a\n\n# b", [("marker", "• "), ("pre", "# b")]),
    ("- a\nb\n\n    - c", "• a\nb\n\n  ◦ c", [("marker", "• "), ("marker", "  ◦ ")]),
    ("a:\n    # b\n    - c", "a:\n    # b\n    - c", []),
    ("a\n\n    ```sh\n    ls\n    ```", "a\n\nls", [("pre", "ls")]),
    (
        "Run this: ```bash\nls\n```\nThat is **all**.",
        "Run this:\nls\nThat is all.",
        [("pre", "ls"), ("bold", "all")],
    ),
    ("Run: ```\nls```\n*b*", "Run:\nls\nb", [("pre", "ls"), ("italic", "b")]),
    ("a | b ```sh\nls\n``` or *c*", "a | b\nls\nor c", [("pre", "ls"), ("italic", "c")]),
    ("Use ```a```\n*b*", "Use a\nb", [("code", "a"), ("italic", "b")]),
    ("Your code:\n```482913\n```", "Your code:\n482913", [("pre", "482913")]),
    ("```sudo reboot\n\n```\nOK", "sudo reboot\nOK", [("pre", "sudo reboot")]),
    ("Begin with ```python\n", "Begin with ```python", []),
]
REFERENCES = [
    (f"See [the guide][1].\n\n[1]: {U}", "See the guide.", [("link", "the guide")]),
    (f"See [it][A b].\n[a  B]: <{U}>\nOK", "See it.\nOK", [("link", "it")]),
    (f"[map]: {U}\n\n[Map] or [map][]", "Map or map", [("link", "Map"), ("link", "map")]),
    (f"[map] is new.\n\n[map]:\n  {U}\n  'Town'", 'map "Town" is new.', [("link", "map")]),
    ("[a][b]\n\n[b]: /c", "a (/c)", []),
    (f"a\n\n[map]: {U}", "a\n\nmap", [("link", "map")]),
    (f"True [1].\n\n[1]: {U}", f"True [1].\n\n[1]: {U}", []),
    ("a\n\n[//]: # (to do)\n\nb", "a\n\nb", []),
    (f"[a][b]\n```\n[b]: {U}\n```", f"[a][b]\n[b]: {U}", [("pre", f"[b]: {U}")]),
]
HTML = [
    ("Open daily.<br>Closed <b>Sunday</b>.", "Open daily.\nClosed Sunday.", [("bold", "Sunday")]),
    ("a<BR/><br />b<br>\nc<br>", "a\n\nb\nc", []),
    ("<em>a <del>b</del></em> <u>c</u>", "a b c", [("italic", "a b"), ("strike", "b")]),
    (f"<a href='{U}'>a</a> <code>*b*&lt;</code>", "a *b*<", [("link", "a"), ("code", "*b*<")]),
    ("$19<small>.99</small>, 1<u>2</u>3", "$19.99, 123", []),
    ("$19<small>**99**</small>", "$19<small>99</small>", [("bold", "99")]),
    ("10<sup>-2</sup> H<sub>2</sub>O", "10⁻² H₂O", []),
    ("Tom &amp; Jerry &#8364;5 &#42;a&#42; `&lt;`", "Tom & Jerry €5 *a* &lt;", [("code", "&lt;")]),
    ("<ann@example.org> <tel:+15550100>", "ann@example.org tel:+15550100", []),
]
MATHS = [
    (source, text, [])
    for source, text in [
        (r"A $\rightarrow$ B takes $\approx 5$ min", "A → B takes ≈ 5 min"),
        (r"\(\pi r^2 \ne a_1\) and $x$ or $2x + 1$", "πr² ≠ a₁ and x or 2x + 1"),
        (r"$5 \times 10^{-3}\,\text{m}$, $90^\circ$C, H$_2$O", "5 × 10⁻³ m, 90°C, H₂O"),
        (r"$\frac{a+b}{2}$, $1\frac{1}{2}$, $\frac{a}{b}c$", "(a+b)/2, 1½, (a/b)c"),
        (r"25$^\circ$C, 10$^2$, 101$_2$", "25°C, 10², 101₂"),
        (r"$\sqrt{x+1}$, $\sqrt{2}x$, $1/\frac{a}{b}$", "√(x+1), √(2)x, 1/(a/b)"),
        (r"$\$1{,}200 \le 5\%$, $x \in \mathbb{R}$", "$1,200 ≤ 5%, x ∈ ℝ"),
        ("So:\n$$\nE = mc^2\n$$\n\\[ a \\to b \\]", "So:\nE = mc²\na → b"),
    ]
]
MARKERS = [
    ("Hours\n=====\na", "Hours\na", [("heading", "Hours")]),
    ("Why *us*?\n---", "Why us?", [("heading", "Why us?"), ("italic", "us")]),
    ("We close.\n---\na", "We close.\n———\na", [("rule", "———")]),
    ("## Hours ##\n## Press #", "Hours\nPress #", [("heading", "Hours"), ("heading", "Press #")]),
    ("**Note: **close it", "Note: close it", [("bold", "Note:")]),
    ("**A: **1, **B **2", "A: 1, B 2", [("bold", "A:"), ("bold", "B")]),
    ("** Note:** a", "Note: a", [("bold", "Note:")]),
    ("**A **b** c**", "A b c", [("bold", "A b c")]),
    ("**5* hotel**", "5* hotel", [("bold", "5* hotel")]),
    ("__Note__ ****a****", "Note a", [("bold", "Note"), ("bold", "a")]),
    ("a long *time* ago", "a long time ago", [("italic", "time")]),
    ("a\\\nb \\[1\\] 5\\% \\<c", "a\nb [1] 5% <c", []),
    (f"{U}**bold**", f"{U} bold", [("bold", "bold")]),
    (f"{U}.*See it*", f"{U}. See it", [("italic", "See it")]),
    (f"{U}`b` **{U}**c <{U}>d", f"{U} b {U} c {U} d", [("code", "b"), ("bold", U)]),
    (
        "1. - a\n   -\n2. > 5",
        "1. \n   ◦ a\n   ◦ \n2. > 5",
        [("marker", m) for m in ("1. ", "   ◦ ", "   ◦ ", "2. ")],
    ),
    (
        "共3个*重要*事项，请在*3天*内",
        "共3个重要事项，请在3天内",
        [("italic", "重要"), ("italic", "3天")],
    ),
    ("*5元*3个*", "5元*3个", [("italic", "5元*3个")]),
    ("*5%* or 9%**off**", "5% or 9%off", [("italic", "5%"), ("bold", "off")]),
    ("**SSN: ***-**-1234**", "SSN: ***-**-1234", [("bold", "SSN: ***-**-1234")]),
    ("Press **#**.", "Press #.", [("bold", "#")]),
    ("**1**-**2**/**-3**", "1-2/-3", [("bold", "1"), ("bold", "2"), ("bold", "-3")]),
    (r"Call \(555\) 123-4567, \(555\) times", "Call (555) 123-4567, 555 times", []),
    (r"\[0-9\]+ and \[a-z\] or \[A-Za-z_\]", "[0-9]+ and [a-z] or [A-Za-z_]", []),
    ("- + adds", "• + adds", [("marker", "• ")]),
    ("**Note* a", "*Note a", [("italic", "Note")]),
]
LITERAL = [
    (source, source, [])
    for source in [
        "$5 or $6, $5-$6, 5$ or 6$, $Id$ and s/\\(a\\)/b/",
        r"$\int_0^\infty x$, $2^10$, $my_var$, $2\frac{1}{7}$, $\unknown$, $\sqrt[3]{8}$, 2$5$",
        "10<sup>q</sup>, the <br> tag, <b> and </b>, <i>a, <std::map>",
        "Rated $ or $$ or $$$, at $5-10$, $5.00$ or A$5,B$",
        r"$\frac{3}{7}$x and 1$\frac{3}{7}$",
        "Tax is 10%*500 = 50, plus 5%*(200+100) = 15.",
        "20%*$50 = $10 and 30%*$50 = $15",
        "5€*3 + 2*(1+1)",
        "总价：5元*3个=15元，8元*2个=16元",
        "30厘米*20厘米*10厘米",
        "3개*2=6, 4개*2=8",
        "长*2+宽*2",
        "90°*2 + 5元*(1+2) + 8元*(3+4)",
        "Rooms cost 10$-20$ a night.",
        "5$+2$=7$",
        "$19<small>99</small> and <small>2</small>50",
        "SSN: ***-**-1234",
        "Phone: ***-***-5678",
        "Dial *#*#4636#*#*",
        "Date: __/__/____",
        "**/**/2024 at 192.168.*.* or 10.0.***.***",
        "Phone: (___) ___-____",
        "<br>",
        "-",
        "char *p = a, b* c; int **argv, x** y; void *p; a* b",
        "Pass **options and **more to src/*, with _private and __init__",
        "_a(_b.__dict__)",
        "__parse_* and {**(a or b), **c} and f(**A, **B)",
        r"""[0-9](\.[0-9]+) and <a href="url">text</a>""",
        r"""Match '\(|\)', "\(a|b\)", (\()([^)]+)(\)), .*\([1-7]\) or [\]]""",
        "Card ****1234****, ****doe@e.org or john****",
        "[Ann]: hello\n[Total]: 20.50\n[a][b] and [^1] and [a+b](c+d)",
        "ls \\\n-l C:\\dir\\\nnext",
        f"{U}?a=1&copy=2&b=$x$&c=a*b* {U}/**id** {U}/{'x' * 200}-_a_-",
    ]
]
CASES = [*CITATIONS, *CODE_BLOCKS, *REFERENCES, *HTML, *MATHS, *MARKERS, *LITERAL]


def styled(document):
    return [(span.kind, document.text[span.start : span.end]) for span in document.spans]


def preview(source):
    feed = Feed()
    feed.append(source)
    return feed.pending()


@pytest.mark.parametrize(("source", "text", "spans"), CASES)
def test_the_reader_gets_what_was_meant(source, text, spans):
    document = parse(source)
    assert (document.text, styled(document)) == (text, spans)
    check_streaming(source, [1])
    for format in FORMATS:
        check_cutting(document, Layout(format, 400))


@pytest.mark.parametrize("format", FORMATS)
def test_a_citation_never_joins_a_price(format):
    source = f"It costs $20[1]({U}), or $3.[2]({U})."
    for end in range(len(source) + 1):
        written = Layout(format, 400).write(preview(source[:end])).text
        assert "201" not in written
        assert "3.2" not in written


@pytest.mark.parametrize(
    "source",
    [
        "| a | b |\n|-|-|\n| one<br>two | three<br />four |",
        "One<br>two <b>three</b> &amp; <a href='https://e.org'>four</a>",
        r"A $\rightarrow$ B \(\approx 5\)",
        "Hours\n=====\nRun ```sh\nls\n```",
        "See [the guide][g].",
    ],
)
def test_half_typed_markup_never_flashes(source):
    for end in range(len(source) + 1):
        assert not set(preview(source[:end]).text) & set("<>\\=`[];"), source[:end]


@pytest.mark.parametrize("cell", ["~~10~~ 8", "<del>10</del> 8"])
def test_a_struck_price_in_a_narrow_table_stays_struck(cell):
    source = f"| Item | Price |\n|-|-|\n| Tea | {cell} |"
    assert Layout("whatsapp", 400).write(parse(source)).text == "Item: *Tea*\nPrice: ~10~ 8"
    check_streaming(source, [1])


def test_a_half_typed_definition_is_neither_shown_nor_followed():
    assert preview("See [it][1].\n\n[1]: https://example.or").text == "See it."
    assert not preview("See [it][1].\n\n[1]: https://example.or").spans


@pytest.mark.parametrize("words", [500, 3000])
@pytest.mark.parametrize("start", ["", "So "])
def test_bold_may_be_of_any_length(start, words):
    bold = "Very" + " long" * words
    source = f"{start}**{bold}** end"
    document = parse(source)
    assert (document.text, styled(document)) == (f"{start}{bold} end", [("bold", bold)])
    check_streaming(source, [997])


def test_a_reference_far_from_its_definition_can_still_be_followed():
    source = "See [it][a].\n\n" + "More words.\n\n" * 300 + f"[a]: {U}"
    assert parse(source).text == source
    assert preview(source).settled > 3000
    check_streaming(source, [101])


def test_waiting_for_an_underline_holds_back_no_sentence():
    assert preview("It costs 20. ").settled == len("It costs 20")


def test_a_citation_holds_nothing_back():
    assert preview("True [1][2]. And so on").settled == len("True [1][2]. And so o")


@pytest.mark.parametrize(
    ("format", "source", "expected"),
    [
        ("slack", f"See {U}?b&c.", f"See <{U}?b&amp;c>."),
        ("slack", f"**{U}/** ({U}_(b))", f"*<{U}/>* (<{U}_(b)>)"),
        ("slack", f"请访问{U}，了解", f"请访问<{U}>，了解"),
        ("slack", "www.e.org a@e.org", "<https://www.e.org|www.e.org> <mailto:a@e.org|a@e.org>"),
        ("slack", f"`{U}` [a@e.org]({U})", f"`{U}` <{U}|a@e.org>"),
        ("slack", f"[{U}]({U}b)", f"<{U}> (<{U}b>)"),
        ("slack", f"**{U}**/b", f"<{U}/b>"),
        ("whatsapp", f"**{U}/**", f"{U}/"),
        ("whatsapp", f"*Pay at {U}.*", f"_Pay at_ {U}."),
        ("discord", f"{U}，了解 {U}?b=*c*", f"<{U}>，了解 <{U}?b=*c*>"),
        ("discord", f"$20[1]({U})", rf"$20\[[1]({U})\]"),
        ("markdown", f"{U}/_b_", f"<{U}/_b_>"),
        ("markdown", f"[b](<{U} c)>)", f"[b]({U}%20c%29)"),
    ],
)
def test_an_address_is_followed_whole_and_alone(format, source, expected):
    assert Layout(format, 400).write(parse(source)).text == expected


def test_slack_links_no_part_of_an_address_that_had_to_be_cut():
    layout = Layout("slack", 40)
    parts = split_document(parse(U + "b" * 60), layout)
    assert "".join(layout.write(part).text for part in parts) == U + "b" * 60


def test_only_a_latex_symbol_loads_the_tables():
    program = r"""
import sys
from driplet.text import parse
assert parse("$x^2$ or $5").text == "x² or $5" and "pylatexenc" not in sys.modules
assert parse(r"$\to$").text == "→"
"""
    subprocess.run([sys.executable, "-c", program], check=True)
