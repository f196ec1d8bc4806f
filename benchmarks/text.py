"""CPU time of driplet.text: `python -m benchmarks.text`. Exits with 1 if a budget is missed."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from driplet.text import Feed, Layout, find_split_point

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


def update(feed: Feed, layout: Layout, closed: bool = False) -> None:
    """What a live stream does on each tick: finish the full messages, then write a preview."""
    while True:
        pending = feed.pending(2 * layout.max_length)
        if layout.fits(pending, " ▌"):
            break
        cut = find_split_point(pending.slice(0, pending.settled), layout, " ▌")
        if cut == pending.settled and not closed and len(pending.text) < 2 * layout.max_length:
            break
        layout.write(feed.take(cut).strip())
    layout.write(pending.strip(), " ▌")


def stream(text: str, layout: Layout, step: int) -> None:
    feed = Feed()
    for start in range(0, len(text), step):
        feed.append(text[start : start + step])
        update(feed, layout)
    feed.close()
    update(feed, layout, closed=True)


def update_seconds(format: str) -> float:
    """The median update while a message's source grows from 3,600 to 4,400 characters."""
    feed, layout, text = Feed(), Layout(format, 8192), text_of(("", ANSWER), 4400)
    feed.append(text[:3600])
    feed.pending()
    times = []
    for start in range(3600, 4400, 20):
        feed.append(text[start : start + 20])
        times.append(seconds(partial(update, feed, layout)))
    return statistics.median(times)


def cold_starts() -> list[list[bytes]]:
    """With cached bytecode, as in the layer: the first run only writes it."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        command = [sys.executable, "-c", COLD_START]
        return [subprocess.check_output(command, env=env).split() for _ in range(6)][1:]


def report(name: str, value: float, unit: str, budget: float) -> bool:
    print(f"{name:58} {value:7.2f} {unit:2} {'' if value <= budget else f'over {budget}'}")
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
        for pace, step in (("streamed", 200), ("at once", 200_000)):
            works = [
                partial(stream, text_of(shape, n), LAYOUTS[0], step) for n in (20_000, 200_000)
            ]
            pairs = [[seconds(work) for work in works] for _ in range(5)]
            short, long = map(min, zip(*pairs, strict=True))
            label = f"200,000 / 20,000, {name}, {pace} ({long * 1000:.0f} ms)"
            passed.append(report(label, long / short, "x", 12))
    for name, shape in HOSTILE.items():
        text = text_of(shape, 100_000)
        cost, format = max(
            (seconds(partial(stream, text, x, len(text))), x.format) for x in LAYOUTS
        )
        passed.append(report(f"100,000 of {name} (slowest: {format})", cost, "s", 2))
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
