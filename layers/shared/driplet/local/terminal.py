"""One message to the dev server, and its reply drawn in a terminal as the platform would."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
from httpx_sse import connect_sse
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.panel import Panel
from rich.segment import SegmentLines
from rich.text import Text

from driplet.local.logs import printable
from driplet.local.simulators.markup import Run, markdown_reader, plain
from driplet.local.views import VIEWS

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


class NoReply(Exception):
    pass


@dataclass(frozen=True)
class DrawnMessage:
    runs: Sequence[Run]
    note: str = ""


@dataclass(frozen=True)
class Screen:
    bubbles: Sequence[DrawnMessage] = ()
    activity: str = ""


def open_client(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, trust_env=False, timeout=httpx.Timeout(None, connect=2))


def offers(url: str, view: str) -> bool:
    """Whether a dev server is at `url`, and can show this kind of chat."""
    with open_client(url) as http, suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
        return bool(http.get("/playground/setup", timeout=2).json()["views"][view]["available"])
    return False


def converse(url: str, view: str, text: str, console: Console, file: Path | None = None) -> None:
    """Returns once the turn has ended. Only a terminal gets the previews."""
    screen = Screen(activity="sent")
    ask = _ask_web if view == "web" else partial(_ask_platform, file=file)
    live = Live(console=console, transient=True, refresh_per_second=20)
    try:
        if console.is_terminal:
            console.print(Text(f"{VIEWS[view].title}: {VIEWS[view].manner}", "dim"))
            live.start()
        with open_client(url) as http:
            for screen in ask(http, view, text):
                live.update(_Tail(_framed(screen)))
    except httpx.HTTPError:
        raise NoReply("the dev server went away before the reply ended") from None
    finally:
        live.stop()
        if console.is_terminal:
            console.print(_framed(Screen(screen.bubbles)))
        elif screen.bubbles:
            print(
                "\n\n".join(_styled(each.runs).plain for each in screen.bubbles), file=console.file
            )
    if not screen.bubbles:
        raise NoReply("the turn ended without a reply")


def _ask_platform(http: httpx.Client, view: str, text: str, file: Path | None) -> Iterator[Screen]:
    room = f"/playground/rooms/{secrets.token_hex(8)}"
    if file is None:
        _accepted(http.post(f"{room}/{view}/say", json={"text": text}))
    else:
        about = {"name": file.name, "text": text}
        _accepted(http.post(f"{room}/{view}/attach", params=about, content=file.read_bytes()))
    stopping = _on_interrupt(lambda: http.post(f"{room}/{view}/stop"))
    with stopping, connect_sse(http, "GET", f"{room}/events") as events:
        for pane in (event.json() for event in events.iter_sse()):
            if pane["type"] != "pane":
                continue
            bubbles = [
                DrawnMessage(
                    message["runs"], " ".join(message["files"]) or "edited" * message["edited"]
                )
                for message in pane["messages"]
                if not message["mine"]
            ]
            if not pane["busy"]:
                yield Screen(bubbles)
                return
            draft = [DrawnMessage(pane["draft"]["runs"], "draft")] if pane["draft"] else []
            yield Screen(bubbles + draft, "typing…" if pane["typing"] else "")
    raise NoReply("the dev server stopped before the reply ended")


def _ask_web(http: httpx.Client, view: str, text: str) -> Iterator[Screen]:
    headers = {"authorization": f"Bearer {http.post('/playground/token').json()['token']}"}
    body = {"text": text, "conversation": secrets.token_hex(8)}
    read, reply = markdown_reader(html=False, breaks=True), ""
    with connect_sse(http, "POST", "/chat", json=body, headers=headers) as events:
        _accepted(events.response)
        frames = (event.json() for event in events.iter_sse() if event.data)
        stop = f"/chat/{next(frames)['id']}/stop"
        with _on_interrupt(lambda: http.post(stop, headers=headers)):
            for frame in frames:
                if frame["type"] == "error":
                    raise NoReply(frame["message"])
                reply = frame.get("fullText", reply + frame.get("text", ""))
                runs = plain(reply) if frame.get("format") == "plain" else read(reply).runs
                yield Screen([DrawnMessage(runs)] if runs else [])


@contextmanager
def _on_interrupt(stop: Callable[[], object]) -> Iterator[None]:
    """A reply outlives its reader, and would go on spending after Ctrl-C."""
    try:
        yield
    except KeyboardInterrupt:
        stop()
        raise


def _accepted(response: httpx.Response) -> None:
    if response.is_error:
        response.read()
        is_ours = response.status_code < 500 and "error" in response.json()
        raise NoReply(response.json()["error"] if is_ours else f"HTTP {response.status_code}")


def _styled(runs: Sequence[Run]) -> Text:
    text = Text()
    for run in runs:
        style = " ".join(_STYLES[name] for name in run["styles"] if name in _STYLES)
        text.append(printable(run["text"]), style)
        if (url := run.get("url")) and url != run["text"]:
            text.append(f" ({printable(url)})", "dim")
    return text


def _framed(screen: Screen) -> RenderableType:
    panels = [
        Panel(
            _styled(bubble.runs),
            subtitle=Text(printable(bubble.note)),
            subtitle_align="right",
            border_style="blue" if bubble.note == "draft" else "dim",
            width=_WIDTH,
        )
        for bubble in screen.bubbles
    ]
    return Group(*panels, *([Text(screen.activity, "dim italic")] if screen.activity else []))


@dataclass(frozen=True)
class _Tail:
    """The end of what is too tall for the terminal, where `Live` would show the start."""

    content: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = console.render_lines(self.content, options, pad=False)
        yield SegmentLines(lines[-max(1, console.height - 2) :], new_lines=True)
        # A line for the terminal's echo of ^C, which would wrap after a full-width one.
        yield Text()
