"""Draws a chat's messages: in frames for a terminal, and as bare text for a pipe."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.panel import Panel
from rich.segment import SegmentLines
from rich.text import Text

from driplet.local.logs import printable
from driplet.local.simulators.markup import Run

_STYLES = {
    "bold": "bold",
    "heading": "bold",
    "italic": "italic",
    "underline": "underline",
    "strike": "strike",
    "code": "cyan",
    "pre": "cyan",
    "quote": "dim",
    "spoiler": "reverse",
}
_WIDTH = 80


@dataclass(frozen=True)
class Bubble:
    """One of the bot's messages."""

    id: str
    runs: Sequence[Run]
    # Each file's name, and where it was saved.
    files: Sequence[tuple[str, str]] = ()
    buttons: tuple[str, ...] = ()
    # Each card's title and status.
    tasks: Sequence[tuple[str, str]] = ()
    note: str = field(default="", compare=False)


@dataclass(frozen=True)
class Screen:
    bubbles: Sequence[Bubble] = ()
    activity: str = ""
    # Whether a turn is running.
    busy: bool = False


def written(bubble: Bubble) -> Text:
    cards = (Text(printable(f"{title} ({status})"), "dim") for title, status in bubble.tasks)
    files = (Text(printable(f"{name}: {path}"), "underline") for name, path in bubble.files)
    numbered = (f"[{number}] {label}" for number, label in enumerate(bubble.buttons, 1))
    buttons = Text(printable("  ".join(numbered)), "bold blue")
    return Text("\n").join(filter(None, [*cards, _styled(bubble.runs), *files, buttons]))


def framed(bubbles: Sequence[Bubble], activity: str = "") -> RenderableType:
    panels = [
        Panel(
            written(bubble),
            subtitle=Text(bubble.note),
            subtitle_align="right",
            border_style="blue" if bubble.note == "draft" else "dim",
            width=_WIDTH,
        )
        for bubble in bubbles
    ]
    return Group(*panels, *([Text(printable(activity), "dim italic")] if activity else []))


def _styled(runs: Sequence[Run]) -> Text:
    text = Text()
    for run in runs:
        style = " ".join(_STYLES[name] for name in run["styles"] if name in _STYLES)
        text.append(printable(run["text"]), style)
        if (url := run.get("url")) and url != run["text"]:
            text.append(f" ({printable(url)})", "dim")
    return text


@dataclass(frozen=True)
class Tail:
    """The end of what is too tall for the terminal, where `Live` would show the start."""

    content: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = console.render_lines(self.content, options, pad=False)
        yield SegmentLines(lines[-max(1, console.height - 2) :], new_lines=True)
        # A line for the terminal's echo of ^C, which would wrap after a full-width one.
        yield Text()
