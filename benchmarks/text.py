"""CPU time of driplet.text: `python -m benchmarks.text`. Exits with 1 if a budget is missed."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from driplet.delivery.composer import Composer
from driplet.text import Document, Layout, parse, split_document

CURSOR = " ▌"
LAYOUTS = [
    Layout("telegram", 4096),
    Layout("telegram_rich", 32768),
    Layout("discord", 2000, unit="utf16"),
    Layout("slack", 4000),
    Layout("whatsapp", 4096),
    Layout("plain", 1000, max_bytes=1000),
]
SENTENCE = "A worn chain **skips under load**, so measure it with a `gauge` every few weeks. "
ANSWER = (
    f"## Chain care\n\n{SENTENCE * 3}See [the guide](https://example.org/chain).\n\n"
    "1. Wipe the chain with a *dry* rag.\n2. Oil each link.\n   - Wait a minute.\n\n"
    "| Part | Km |\n|---|---|\n| Chain | 3000 |\n| Cassette | 9000 |\n\n"
    "```python\ndef worn(stretch):\n    return stretch > 0.5\n```\n\n> Never oil the brakes.\n\n"
)
# Each is what comes first, and what then repeats.
REPLIES = {
    "mixed Markdown": ("", ANSWER),
    "one paragraph": ("", SENTENCE),
    "one code block": ("```python\n", "    total = total + price * count\n"),
}
HOSTILE = {
    "brackets": ("", "["),
    "link starts": ("", "[a]("),
    "links": ("", "[a](http://a.bc)"),
    "references": ("", "[a][b] "),
    "definitions": ("", "[a]: http://a.bc\n"),
    "addresses": ("", "http://a.bc "),
    "one address": ("http://a.bc/", "_a*"),
    "at signs": ("", "a@a."),
    "tags": ("", "<b>a"),
    "tag starts": ("", "<a href='"),
    "entities": ("", "&amp;"),
    "formulas": ("", "$x^2$ "),
    "nested formulas": ("", "$" + "\\sqrt{" * 40 + "}" * 40 + "$ "),
    "underlines": ("", "a\n===\n"),
    "indented code": ("", "    a\n"),
    "stars": ("", "*"),
    "unmatched stars": ("", "*a "),
    "italics": ("", "*a* "),
    "backticks": ("", "`a``b"),
    "backslashes": ("", "\\("),
    "dollars": ("", "$a "),
    "deep quotes": ("", "> "),
    "deep quotes, many lines": ("", ">" * 30 + "a\n\n"),
    "list items": ("", "- a\n"),
    "table rows": ("|a|b|\n|-|-|\n", "|1|2|\n"),
    "table records": (f"|{'a' * 40}|{'b' * 40}|\n|-|-|\n", "|1|2|\n"),
    "pipes": ("", "|"),
    "dots": ("", "a. "),
    "short lines": ("", "a\n"),
    "spaces": ("a", " "),
    "one word": ("", "a"),
    "one grapheme": ("e", "\u0301"),
    "joined emoji": ("", "👩\u200d"),
    "flags": ("", "🇩🇪"),
}
COLD_START = """
import time
start = time.process_time()
import driplet.text
imported = time.process_time()
driplet.text.parse("Hello, **you**")
parsed = time.process_time()
driplet.text.parse(r"$\\to$")
print(imported - start, parsed - imported, time.process_time() - parsed)
"""


def text_of(shape: tuple[str, str], length: int) -> str:
    return (shape[0] + shape[1] * length)[:length]


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def new_composer() -> Composer:
    return Composer(markdown=True, monospace=True, too_long="")


def update(composer: Composer, layout: Layout) -> None:
    """What a live stream does on each tick: finish the full messages, then write a preview."""
    while (full := composer.take_overflow(layout, CURSOR)) is not None:
        layout.write(full.strip())
    layout.write(composer.preview(layout, whole_words=False), CURSOR)


def write_all(document: Document, layout: Layout) -> None:
    for part in split_document(document, layout):
        layout.write(part)


def stream(text: str, layout: Layout, step: int) -> None:
    composer = new_composer()
    for start in range(0, len(text), step):
        composer.push(text[start : start + step])
        update(composer, layout)
    composer.close()
    write_all(composer.take_rest(), layout)


def finish(text: str, layout: Layout) -> None:
    """What a reply does that is whole before its first message."""
    write_all(parse(text), layout)


def update_seconds(format: str) -> float:
    """The median update while a message's source grows from 3,600 to 4,400 characters."""
    composer, layout, text = new_composer(), Layout(format, 8192), text_of(("", ANSWER), 4400)
    composer.push(text[:3600])
    update(composer, layout)
    times = []
    for start in range(3600, 4400, 20):
        composer.push(text[start : start + 20])
        times.append(seconds(partial(update, composer, layout)))
    return statistics.median(times)


def cold_starts() -> list[list[bytes]]:
    """With cached bytecode, as in the layer: the first run only writes it."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", COLD_START]
        return [subprocess.check_output(command, env=env).split() for _ in range(6)][1:]


def report(name: str, value: float, unit: str, budget: float) -> bool:
    print(f"{name:68} {value:7.2f} {unit:2} {'' if value <= budget else f'over {budget}'}")
    return value <= budget


def main() -> int:
    runs = cold_starts()
    imported, first, symbol = (
        statistics.median(map(float, each)) * 1000 for each in zip(*runs, strict=True)
    )
    passed = [report("import", imported, "ms", 100), report("first parse", first, "ms", 1)]
    passed.append(report("first LaTeX symbol", symbol, "ms", 100))
    for layout in LAYOUTS:
        cost = update_seconds(layout.format) * 1000
        passed.append(report(f"update at 4,000 characters, {layout.format}", cost, "ms", 5))
    for name, shape in REPLIES.items():
        for pace, play in (("streamed", partial(stream, step=200)), ("finished", finish)):
            works = [partial(play, text_of(shape, n), LAYOUTS[0]) for n in (20_000, 200_000)]
            pairs = [[seconds(work) for work in works] for _ in range(5)]
            short, long = map(min, zip(*pairs, strict=True))
            label = f"200,000 / 20,000, {name}, {pace} ({long * 1000:.0f} ms)"
            passed.append(report(label, long / short, "x", 12))
    plays = {"in one token": partial(stream, step=100_000), "finished": finish}
    for name, shape in HOSTILE.items():
        text = text_of(shape, 100_000)
        cost, slowest = max(
            (seconds(partial(play, text, layout)), f"{layout.format}, {pace}")
            for layout in LAYOUTS
            for pace, play in plays.items()
        )
        passed.append(report(f"100,000 of {name} ({slowest})", cost, "s", 2))
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
