"""What the user types, and what is printed in answer."""

import queue
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
from rich.console import Console
from rich.live import Live
from rich.text import Text

from driplet.local.logs import printable
from driplet.local.terminal.chats import NotDone, PlatformChat, RemoteChat, open_client
from driplet.local.terminal.screen import Bubble, Screen, Tail, framed, written
from driplet.local.terminal.web_chat import WebChat
from driplet.local.views import VIEWS

_COMMANDS = ":tap NUMBER or LABEL, :wait 2h, :staff TEXT, :file PATH [CAPTION]"
_PATH_AND_CAPTION = re.compile(r'("[^"]+"|\S+)(?:\s+(.*))?')
# Between looks for a message that the bot starts.
_IDLE_SECONDS = 0.5


@contextmanager
def open_session(
    url: str, view: str, console: Console, errors: Console | None = None
) -> Iterator[Session]:
    """`errors` gets what went wrong in the bot."""
    if console.is_terminal:
        console.print(Text(f"{VIEWS[view].title}: {VIEWS[view].manner}", "dim"))
    try:
        with open_client(url) as http:
            chat = WebChat(http) if view == "web" else PlatformChat(http, view)
            yield Session(chat, console, errors)
    except httpx.HTTPError:
        raise NotDone("the dev server went away") from None


class Session:
    def __init__(self, chat: RemoteChat, console: Console, errors: Console | None) -> None:
        self._chat = chat
        self._console = console
        self._errors = errors
        self._printed: dict[str, Bubble] = {}
        self._screen = Screen()
        self._failures_told = 0

    def ask(self, text: str, file: Path | None = None) -> None:
        """Sends one message, and returns once its turn has ended."""
        if file is None:
            self._chat.say(text)
        else:
            self._chat.attach(file, text)
        if not self._print_news():
            raise NotDone("the turn ended without a reply")

    def converse(self, lines: Iterable[str]) -> None:
        """In a terminal a mistake is told, and the conversation goes on. It ends a script."""
        self._hint(f"Type a message, or {_COMMANDS}. Ctrl-D ends.")
        for line in _with_pauses(lines):
            try:
                if line.strip():
                    self._obey(line.strip())
                if not self._print_news() and line.strip():
                    self._hint(f"({self._screen.activity or 'the bot says nothing'})")
            except NotDone as error:
                if not self._console.is_terminal:
                    raise
                self._console.print(Text(printable(f"Error: {error}"), "red"))

    def _obey(self, line: str) -> None:
        command, _, rest = line.partition(" ")
        # A message may begin with a smiley, or with an emoji's name between colons.
        if not (command.startswith(":") and command[1:].isalpha() and len(command) > 2):
            self._chat.say(line)
        elif command == ":tap":
            self._chat.tap(*self._button(rest.strip()))
        elif command == ":wait":
            self._chat.pass_time(rest)
        elif command == ":staff":
            self._chat.answer_as_staff(rest)
        elif command == ":file":
            self._attach(rest)
        else:
            raise NotDone(f"there is no {command}, only {_COMMANDS}")

    def _button(self, name: str) -> tuple[Bubble, int]:
        """The newest with this label, or else the one with this number under the newest message."""
        offers = [bubble for bubble in reversed(self._screen.bubbles) if bubble.buttons]
        for bubble in offers:
            labels = [label.casefold() for label in bubble.buttons]
            if name.casefold() in labels:
                return bubble, labels.index(name.casefold())
        if not offers:
            raise NotDone("no buttons are showing")
        if name not in (str(n) for n in range(1, len(offers[0].buttons) + 1)):
            raise NotDone(f"the buttons are {', '.join(offers[0].buttons)}")
        return offers[0], int(name) - 1

    def _attach(self, arguments: str) -> None:
        if not (parts := _PATH_AND_CAPTION.fullmatch(arguments.strip())):
            raise NotDone("name the file, in double quotes if its path has a space")
        try:
            self._chat.attach(Path(parts[1].strip('"')).expanduser(), parts[2] or "")
        except OSError as error:
            raise NotDone(f"the file cannot be read: {error}") from None

    def _print_news(self) -> bool:
        """Follows the running turns. Only a terminal gets their previews."""
        live = Live(console=self._console, transient=True, refresh_per_second=20)
        try:
            for screen in self._chat.follow():
                self._screen = screen
                if screen.busy and self._console.is_terminal:
                    live.start()
                    live.update(Tail(framed(self._news(), screen.activity)))
        except KeyboardInterrupt:  # A reply outlives its reader, and would go on spending.
            self._chat.stop()
            raise
        finally:
            live.stop()
            self._print(news := self._news())
        self._print_failures()
        return bool(news)

    def _news(self) -> list[Bubble]:
        def is_new(bubble: Bubble) -> bool:
            old = self._printed.get(bubble.id)
            # Losing its buttons is no reason to print a message again.
            return old is None or bubble not in (old, replace(old, buttons=()))

        return list(filter(is_new, self._screen.bubbles))

    def _print(self, bubbles: Sequence[Bubble]) -> None:
        for bubble in bubbles:
            if self._console.is_terminal:
                self._console.print(framed([bubble]))
            else:
                gap = "\n" if self._printed else ""
                print(gap + written(bubble).plain, file=self._console.file, flush=True)
            self._printed[bubble.id] = bubble

    def _print_failures(self) -> None:
        if self._errors is None:
            return
        for failure in self._chat.failures():
            if failure["id"] > self._failures_told:
                self._failures_told = failure["id"]
                told = "\n  at ".join(filter(None, (failure["summary"], failure["place"])))
                self._errors.print(Text(printable(told), "red"), soft_wrap=True)

    def _hint(self, text: str) -> None:
        if self._console.is_terminal:
            self._console.print(Text(text, "dim"))


def _with_pauses(lines: Iterable[str]) -> Iterator[str]:
    """The lines, and "" now and then while the next is being typed."""
    typed: queue.Queue[str | None] = queue.Queue()

    def read() -> None:
        try:
            for line in lines:
                typed.put(line)
        finally:
            typed.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            if (line := typed.get(timeout=_IDLE_SECONDS)) is None:
                return
            yield line
        except queue.Empty:
            yield ""
