"""What the commands share: the options that name a stack, output, and how they fail."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from driplet.cli.deployment import Deployment

_PANEL = "Which stack (default: the one in samconfig.toml)"
StackName = Annotated[str | None, typer.Option(help="The stack's name.", rich_help_panel=_PANEL)]
Region = Annotated[str | None, typer.Option(help="Its AWS region.", rich_help_panel=_PANEL)]
Profile = Annotated[str | None, typer.Option(help="An AWS profile.", rich_help_panel=_PANEL)]
BotPath = Annotated[Path, typer.Option("--app", help="The bot's file.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
BOT_PATH = Path("functions/bot.py")


class Problem(Exception):
    """Something for the user to put right. The text says how, and holds no secret."""


def say(line: str = "") -> None:
    typer.echo(_safe(line))


def _safe(text: str) -> str:
    from driplet.local.logs import printable
    from driplet.runtime.telemetry import redact

    return printable(redact(text))


@contextmanager
def explained() -> Iterator[None]:
    """Ends the command with one line, not a traceback, on any error that a user can cause."""
    from botocore import exceptions as aws

    from driplet.chat.errors import SendError
    from driplet.delivery.budget import StoreUnavailable
    from driplet.runtime.settings import SettingError

    try:
        yield
        return
    except aws.NoRegionError:
        cause = "no AWS region is set; pass --region, or run `make deploy ARGS=--guided` first"
    except aws.NoCredentialsError:
        cause = "no AWS credentials were found; sign in with the AWS CLI, or pass --profile"
    except StoreUnavailable as error:
        cause = f"DynamoDB did not answer ({error}); try again"
    except (Problem, SettingError, SendError, aws.BotoCoreError, aws.ClientError, OSError) as error:
        cause = str(error)
    sys.exit(_safe(f"Error: {cause}"))


@contextmanager
def deployed(stack: str | None, region: str | None, profile: str | None) -> Iterator["Deployment"]:
    from driplet.cli.deployment import Deployment

    with explained():
        yield Deployment(stack, region, profile)
