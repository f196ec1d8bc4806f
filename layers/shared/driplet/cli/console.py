"""What the commands share: the options that name a stack, output, and how they fail."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from driplet.cli.environments import DEFAULT_ENV
from driplet.cli.problem import Problem

if TYPE_CHECKING:
    from driplet.cli.deployment import Deployment

_PANEL = "Which stack (default: the one in samconfig.toml)"
StackName = Annotated[str | None, typer.Option(help="The stack's name.", rich_help_panel=_PANEL)]
Region = Annotated[str | None, typer.Option(help="Its AWS region.", rich_help_panel=_PANEL)]
Profile = Annotated[str | None, typer.Option(help="An AWS profile.", rich_help_panel=_PANEL)]
ConfigEnv = Annotated[
    str, typer.Option(help="Its environment in samconfig.toml.", rich_help_panel=_PANEL)
]
BotPath = Annotated[Path, typer.Option("--app", help="The bot's file.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
BOT_PATH = Path("functions/bot.py")
_config_env = ContextVar("config_env", default=DEFAULT_ENV)


def with_config_env(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --config-env, which `deployed` and all advice then follow."""

    @wraps(command)
    def run(*, config_env: str, **options: Any) -> None:
        token = _config_env.set(config_env)
        try:
            command(**options)
        finally:
            _config_env.reset(token)

    signature = inspect.signature(command, eval_str=True)
    option = inspect.Parameter(
        "config_env", inspect.Parameter.KEYWORD_ONLY, default=DEFAULT_ENV, annotation=ConfigEnv
    )
    vars(run)["__signature__"] = signature.replace(
        parameters=[*signature.parameters.values(), option]
    )
    return run


def say(line: str = "") -> None:
    typer.echo(_safe(line))


def _safe(text: str) -> str:
    from driplet.local.logs import printable
    from driplet.runtime.telemetry import redact

    return printable(redact(_for_this_stack(text)))


def _for_this_stack(text: str) -> str:
    """Advice about staging must not be a command that changes production."""
    if (name := _config_env.get()) == DEFAULT_ENV:
        return text
    for_a_stack = r"`driplet (?!init|upgrade|dev|chat|events|docs)[^`]*(?=`)"
    text = re.sub(for_a_stack, lambda found: f"{found[0]} --config-env {name}", text)
    return text.replace("`make deploy", f"`make deploy CONFIG_ENV={name}")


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
def deployed(stack: str | None, region: str | None, profile: str | None) -> Iterator[Deployment]:
    from driplet.cli.deployment import Deployment

    with explained():
        yield Deployment(stack, region, profile, _config_env.get())
