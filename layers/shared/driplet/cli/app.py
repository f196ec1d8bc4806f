"""Every command. Each imports what it needs only when it runs, so that --help is quick."""

import inspect
from typing import Annotated

import typer

from driplet.cli import print_version, secrets
from driplet.cli.chat import chat
from driplet.cli.connect import connect
from driplet.cli.console import with_config_env
from driplet.cli.dev import dev
from driplet.cli.doctor import doctor
from driplet.cli.files import docs, events, init, upgrade
from driplet.cli.outreach import pause, resume, send
from driplet.cli.records import failed, forget
from driplet.cli.transcript import transcript

app = typer.Typer(
    help="Stream an LLM's reply into chat apps from AWS Lambda.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's local variables would show secrets.
    pretty_exceptions_enable=False,
)
for command in (init, upgrade, dev, chat, events, docs):
    app.command(rich_help_panel="On this machine")(command)
for operation in (connect, doctor, failed, transcript, send, pause, resume, forget):
    app.command(rich_help_panel="For the deployed stack")(operation)
app.add_typer(secrets.app, name="secrets", rich_help_panel="For the deployed stack")
for entry in (*app.registered_commands, *secrets.app.registered_commands):
    if entry.callback and "stack" in inspect.signature(entry.callback).parameters:
        entry.callback = with_config_env(entry.callback)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show Driplet's version.")] = False,
) -> None:
    if version:
        print_version()
        raise typer.Exit
