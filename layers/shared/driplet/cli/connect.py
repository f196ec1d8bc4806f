"""`driplet connect`: does what a platform's API can do, and lists the rest as steps."""

import asyncio
from typing import Annotated

import typer

from driplet.channels.registry import PLATFORMS, missing_settings
from driplet.cli.console import BOT_PATH, BotPath, Profile, Region, StackName, Yes, deployed, say
from driplet.cli.problem import Problem


def connect(
    channel: Annotated[str, typer.Argument(help=f"One of: {', '.join(PLATFORMS)}.")],
    app: BotPath = BOT_PATH,
    yes: Yes = False,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """Register the webhook, subscriptions and commands, and list what is left to do by hand."""
    from driplet.cli.platforms import SETUPS

    if (channel := channel.lower()) not in PLATFORMS:
        raise typer.BadParameter(f"choose one of {', '.join(PLATFORMS)}", param_hint="CHANNEL")
    with deployed(stack, region, profile) as deployment:
        if missing := missing_settings(channel, deployment.services.settings):
            raise Problem(f"first run `driplet secrets set {' '.join(missing)}`")
        setup = SETUPS[channel](deployment)
        steps = asyncio.run(setup.connect(app, yes))
        say("\nWhat is left:")
        for number, step in enumerate([*steps, "Run `driplet doctor`."], 1):
            say(f"  {number}. {step}")
