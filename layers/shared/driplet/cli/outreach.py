"""`driplet send`, `pause` and `resume`."""

import asyncio
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from driplet.chat.incoming import Handover, Outreach, UnknownConversation, UnknownJob
from driplet.chat.outreach_checks import LONGEST_DELAY
from driplet.cli.console import Profile, Region, StackName, deployed, say
from driplet.cli.problem import Problem
from driplet.cli.records import Conversation

if TYPE_CHECKING:
    from driplet.runtime.services import Services


def send(
    conversation: Conversation,
    text: Annotated[str | None, typer.Argument(help="In Markdown. Leave it out for a job.")] = None,
    job: Annotated[str | None, typer.Option(help="Run this @bot.job.")] = None,
    data: Annotated[str | None, typer.Option(help="The job's ctx.data, as JSON.")] = None,
    template: Annotated[
        str | None, typer.Option(help="Sent in its place past the 24 hours, as JSON.")
    ] = None,
    as_staff: Annotated[
        bool, typer.Option("--as-staff", help="As a person: it pauses the bot, and passes a pause.")
    ] = False,
    delay: Annotated[float, typer.Option(help="Seconds to wait, up to 30 days.")] = 0,
    id: Annotated[str | None, typer.Option(help="With the same id, a repeat does nothing.")] = None,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """Write to a conversation as the bot, or run a job in it."""
    from driplet.runtime.sending import check_known, read_request
    from driplet.store.inbox import event_key

    if (text is None) == (job is None):
        raise typer.BadParameter("give either a text or --job")
    given = {"text": text, "job": job, "id": id, "as_staff": as_staff or None}
    given |= {"data": _json("--data", data), "template": _json("--template", template)}
    fields = {name: value for name, value in given.items() if value is not None}
    try:
        outreach, delay = read_request({"conversation": conversation, "delay": delay, **fields})
    except (ValueError, TypeError) as error:
        raise typer.BadParameter(str(error)) from None
    with deployed(stack, region, profile) as deployment, _as_problems():
        asyncio.run(check_known(deployment.services, outreach))
        asyncio.run(deployment.services.schedule(outreach, delay))
        say(f"Accepted as turn {event_key(outreach)[:12]}. If it fails, `driplet failed` says why.")


def pause(
    conversation: Conversation,
    seconds: Annotated[
        float | None, typer.Option(min=1, max=LONGEST_DELAY, help="Default: PAUSE_MINUTES.")
    ] = None,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """Stop any running reply, and keep the bot silent while a person answers."""
    with deployed(stack, region, profile) as deployment, _as_problems():
        services = deployment.services
        seconds = seconds or 60 * services.settings.number("PAUSE_MINUTES")
        asyncio.run(_hand_over(services, conversation, seconds))
        say(f"{conversation} is paused for {seconds / 60:g} minutes.")


def resume(
    conversation: Conversation,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """Let the bot answer a paused conversation again."""
    with deployed(stack, region, profile) as deployment, _as_problems():
        asyncio.run(_hand_over(deployment.services, conversation, 0))
        say(f"The bot answers in {conversation} again.")


async def _hand_over(services: Services, conversation: str, seconds: float) -> None:
    from driplet.runtime.sending import check_known
    from driplet.runtime.webhook import take

    place = Outreach(conversation, f"pause/{secrets.token_hex(16)}")
    await check_known(services, place)
    await take(services, Handover(place.address, place.id, seconds=seconds))


def _json(option: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"{option} is not JSON: {error}") from None


@contextmanager
def _as_problems() -> Iterator[None]:
    from driplet.store.inbox import InboxFull

    try:
        yield
    except (UnknownConversation, UnknownJob, InboxFull) as error:
        raise Problem(str(error)) from None
