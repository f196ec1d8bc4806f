"""`driplet chat`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from driplet.cli.dev import PORT, App, Port
from driplet.local.views import VIEWS


def chat(
    text: Annotated[
        str | None, typer.Argument(help="One message. Without it, each line of input is one.")
    ] = None,
    channel: Annotated[str, typer.Option(help=f"One of: {', '.join(VIEWS)}.")] = "telegram",
    file: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="A photo, document or recording to send."),
    ] = None,
    port: Port = PORT,
    app: App = None,
) -> None:
    """Talk to the bot, and watch its replies as a simulated channel shows them.

    In a conversation, `:tap 1` taps a button, `:wait 2h` passes time, `:staff TEXT` answers as a
    person, and `:file PATH` sends a file.
    """
    if (channel := channel.lower()) not in VIEWS:
        raise typer.BadParameter(f"choose one of {', '.join(VIEWS)}", param_hint="--channel")
    if file and channel == "web":
        raise typer.BadParameter("the web chat takes no files", param_hint="--file")
    if text is not None and not (text.strip() or file):
        raise typer.BadParameter("the message is blank", param_hint="TEXT")
    from rich.console import Console

    from driplet.local.logs import printable
    from driplet.local.terminal import NotDone, offers, open_session
    from driplet.runtime.settings import SettingError

    url, errors = f"http://127.0.0.1:{port}", Console(stderr=True)
    try:
        with ExitStack() as exit:
            if is_own := bool(app) or not offers(url, channel):
                with errors.status("Starting the local stack"):
                    url = exit.enter_context(_own_server(app))
            # A server of its own logs the bot's errors here already.
            session = exit.enter_context(
                open_session(url, channel, Console(), None if is_own else errors)
            )
            if text is None and file is None:
                session.converse(sys.stdin)
            else:
                session.ask(text or "", file)
    except (NotDone, SettingError) as error:
        sys.exit(printable(f"Error: {error}"))


@contextmanager
def _own_server(app: Path | None) -> Iterator[str]:
    from driplet.channels.registry import PLATFORMS
    from driplet.local.logs import readable_logs
    from driplet.local.server import dev_server, find_app, local_settings

    # Without their credentials, all channels are simulated.
    real = {name for platform in PLATFORMS.values() for name in platform.required}
    settings = {name: value for name, value in local_settings().items() if name not in real}
    with readable_logs(logging.WARNING), dev_server(find_app(app), settings) as stack:
        yield stack.url
