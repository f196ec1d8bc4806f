"""`driplet doctor`."""

import asyncio

import typer

from driplet.cli.console import BOT_PATH, BotPath, Profile, Region, StackName, deployed


def doctor(
    app: BotPath = BOT_PATH, stack: StackName = None, region: Region = None, profile: Profile = None
) -> None:
    """Check all that a message needs to arrive and be answered, and say how to mend each part."""
    from driplet.cli.checks import examine

    with deployed(stack, region, profile) as deployment:
        if not asyncio.run(examine(deployment, app)):
            raise typer.Exit(1)
