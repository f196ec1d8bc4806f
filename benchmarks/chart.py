"""The race as an SVG: a bar of first + lag + tail for each library in each scenario."""

from collections.abc import Mapping
from html import escape

from benchmarks.measures import Outcome

_PARTS = {"first": "#0b4f8a", "lag": "#3d95d6", "tail": "#e69f00"}
_WIDTH, _BARS_AT, _ROW = 760, 230, 17
# A longer bar is cut short, so that one very slow library does not flatten the rest.
_MOST_SECONDS, _PIXELS_PER_SECOND = 13, 34


def draw(results: Mapping[str, Mapping[str, Outcome]]) -> str:
    shapes = [
        _text(12, 14, "Seconds that a reader waits, with each peer at its best settings", bold=True)
    ]
    for number, (part, colour) in enumerate(_PARTS.items()):
        x = 480 + 70 * number
        shapes += [_box(x, 14, 12, colour), _text(x + 17, 14, part)]
    y = 44
    for scenario, by_library in results.items():
        shapes.append(_text(12, y, scenario, bold=True))
        for number, (library, outcome) in enumerate(by_library.items()):
            shapes += [_text(104, y, library, bold=number == 0), *_bar(y, outcome)]
            y += _ROW
        y += 10
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {y}" width="{_WIDTH}" '
        'font-family="sans-serif" font-size="12" fill="#1b1f24">\n'
        "<title>Seconds that a reader waits, by scenario and library</title>\n"
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _bar(y: int, outcome: Outcome) -> list[str]:
    if outcome.flaws:
        return [_text(_BARS_AT, y, f"not clean: {', '.join(outcome.flaws)}")]
    shapes, x = [], float(_BARS_AT)
    scale = _PIXELS_PER_SECOND * min(1, _MOST_SECONDS / outcome.waits.wait)
    for part, colour in _PARTS.items():
        width = getattr(outcome.waits, part) * scale
        shapes.append(_box(x, y, width, colour))
        x += width
    cut = " (cut)" if outcome.waits.wait > _MOST_SECONDS else ""
    return [*shapes, _text(x + 5, y, f"{outcome.waits.wait:.2f}{cut}")]


def _box(x: float, y: int, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="12" fill="{colour}"/>'


def _text(x: float, y: int, text: str, *, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y + 10}"{weight}>{escape(text)}</text>'
