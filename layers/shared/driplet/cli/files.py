"""`driplet init`, `upgrade`, `docs` and `events`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from driplet.cli.console import explained, say
from driplet.cli.dev import PORT, Port
from driplet.cli.problem import Problem


def init(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Write a project that is ready to run and to deploy."""
    from driplet.cli.scaffold import write_project

    with explained():
        if folder.exists() and any(path.name != ".git" for path in folder.iterdir()):
            raise Problem(f"{folder} is not empty; name a new folder")
        write_project(folder)
    say(f"Wrote {folder}. In that folder:\n")
    say("  functions/bot.py  is your bot")
    say("  make dev          runs it, with no account or key")
    say("  make test         runs its tests")
    say("  README.md         says how to take it to AWS")


def upgrade(
    folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path(),
) -> None:
    """Move a project to this version of Driplet, keeping your code and template changes."""
    from driplet.cli.upgrade import upgrade_project
    from driplet.cli.wheel import Wheel

    with explained():
        wheel = Wheel.installed()
        changes = upgrade_project(folder, wheel)
    for name in changes.written:
        say(f"  {'CONFLICT' if name in changes.conflicts else 'updated':<10}{name}")
    if changes.removed:
        say(f"  removed   {len(changes.removed)} of Driplet's files, which you had not changed")
    for name in changes.kept:
        say(f"  kept      {name} (you changed it; Driplet no longer supplies or uses it)")
    if changes.conflicts:
        sys.exit("You and Driplet changed the same lines. Choose between them at each <<<<<<<.")
    advice = " Next: `make test`, then `make deploy`." if changes.written else ""
    say(f"The project has Driplet {wheel.version}.{advice}")


def docs(
    page: Annotated[str, typer.Argument(help="Such as deploy. Default: a list.")] = "",
) -> None:
    """Print a page of the manual."""
    from driplet.local.project import project_root

    pages = {path.stem: path.read_text("utf-8") for path in project_root().glob("docs/*.md")}
    if not page:
        for name, text in sorted(pages.items()):
            typer.echo(f"{name:<14}{text.splitlines()[0].lstrip('# ')}")
        typer.echo(f"\nThe files are in docs/ and examples/, under {project_root()}")
    elif (name := Path(page.lower().partition("#")[0]).stem) in pages:
        typer.echo(pages[name], nl=False)
    else:
        raise typer.BadParameter(f"choose one of {', '.join(sorted(pages))}", param_hint="PAGE")


def events(
    text: Annotated[str, typer.Argument(help="What the user says in each event.")] = "hello",
    folder: Annotated[Path, typer.Option(file_okay=False, help="Where to write.")] = Path("events"),
    port: Port = PORT,
    aws_port: Annotated[int, typer.Option(min=1, max=65535, help="Its AWS port.")] = 8081,
) -> None:
    """Write new signed sample events, for `sam local invoke` and `make invoke`."""
    from driplet.local import events as samples
    from driplet.local.aws import LOCAL_NAME
    from driplet.local.emulator import is_listening

    with explained():
        if not 0 < len(text.strip()) <= len(text) <= 2000:
            raise Problem("the text must be 1 to 2000 characters, to suit every channel")
        files = samples.webhook_events(text)
        files[samples.SETTINGS_FILE] = samples.sam_local_settings(port, aws_port)
        if is_listening(aws_port):
            job = samples.stored_job(f"http://127.0.0.1:{aws_port}", LOCAL_NAME, text)
            files[samples.JOB_FILE] = job
        samples.write_events(folder, files)
    say(f"Wrote {', '.join(files)} in {folder}.")
    if samples.JOB_FILE not in files:
        say(f"{samples.JOB_FILE} names a stored message, so it needs `driplet dev` to be running.")
