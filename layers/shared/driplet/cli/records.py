"""`driplet failed` and `driplet forget`."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from driplet.channels.registry import PLATFORMS
from driplet.chat.incoming import Message, Outreach
from driplet.cli.console import Profile, Region, StackName, Yes, deployed, say
from driplet.cli.problem import Problem

if TYPE_CHECKING:
    from driplet.cli.deployment import Deployment
    from driplet.runtime.services import Services
    from driplet.store.archive import FailedTurn

_ID_CHARS = 12


def _checked_key(conversation: str) -> str:
    channel, _, chat = conversation.partition(":")
    if channel not in (*PLATFORMS, "web") or not chat:
        raise typer.BadParameter("write CHANNEL:CHAT, such as telegram:12345")
    return conversation


Conversation = Annotated[str, typer.Argument(help="Such as telegram:12345.", callback=_checked_key)]


def failed(
    turns: Annotated[
        list[str] | None, typer.Argument(help="Turn ids, or their starts. Default: all.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Answer them again.")] = False,
    dismiss: Annotated[bool, typer.Option("--dismiss", help="Take them off the list.")] = False,
    yes: Yes = False,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """List the failed turns of the last 9 days, and retry them."""
    if retry and dismiss:
        raise typer.BadParameter("use --retry or --dismiss, not both")
    with deployed(stack, region, profile) as deployment:
        services = deployment.services
        failures = _chosen(asyncio.run(_failures(services)), turns or ())
        for failure in failures:
            when = f"{datetime.fromtimestamp(failure.at, UTC):%Y-%m-%d %H:%M} UTC"
            say(f"{failure.turn[:_ID_CHARS]}  {when}  {failure.conversation}  {failure.reason}")
        if not failures:
            say("No failed turns.")
        elif retry or dismiss:
            if not (turns or yes):
                typer.confirm(f"{'Retry' if retry else 'Dismiss'} all {len(failures)}?", abort=True)
            if not asyncio.run(_settle(services, failures, retry)):
                raise typer.Exit(1)


async def _failures(services: Services) -> list[FailedTurn]:
    return [failure async for failure in services.archive.failures()]


def _chosen(failures: list[FailedTurn], starts: Sequence[str]) -> list[FailedTurn]:
    turns = set()
    for start in starts:
        matches = {failure.turn for failure in failures if failure.turn.startswith(start.lower())}
        if len(matches) != 1:
            raise Problem(f"{len(matches)} failed turns start with {start!r}; see `driplet failed`")
        turns |= matches
    return [failure for failure in failures if not starts or failure.turn in turns]


async def _settle(services: Services, failures: Sequence[FailedTurn], retry: bool) -> bool:
    from driplet.store.inbox import InboxFull

    settled = True
    for failure in failures:
        name = failure.turn[:_ID_CHARS]
        try:
            done = f"retried as {await _retry(services, failure)}" if retry else "dismissed"
        except (Problem, InboxFull) as error:
            say(f"{name}  not retried: {error}")
            settled = False
        else:
            await services.archive.dismiss(failure)
            say(f"{name}  {done}")
    return settled


async def _retry(services: Services, failure: FailedTurn) -> str:
    """Returns the new turn's id. Running it twice starts one turn, as the new ids are fixed."""
    from driplet.channels.discord_api import TOKEN_SECONDS
    from driplet.store.inbox import arrival_of, event_key

    stored = await services.inbox.load(failure.conversation, failure.entries, answered_too=True)
    if not stored:
        raise Problem("its message is no longer stored")
    if isinstance(outreach := stored[0].event, Outreach):
        await services.schedule(again := replace(outreach, id=f"{outreach.id}/retry"), 0)
        return event_key(again)[:_ID_CHARS]
    asked = [waiting.event for waiting in stored if isinstance(waiting.event, Message)]
    if not asked:
        raise Problem("it is the platform's report on a reply, not a question")
    if asked[0].channel == "web":
        raise Problem("a web reply can go only to the page that asked")
    age = services.clock() - arrival_of(stored[0].entry)
    if asked[0].channel == "discord" and age > TOKEN_SECONDS:
        raise Problem("Discord accepts a reply for only 15 minutes")
    messages = [replace(message, id=f"{message.id}/retry") for message in asked]
    # All are stored before any job starts, so that they make one turn again.
    for entry in [await services.inbox.accept(message) for message in messages]:
        if entry:
            await services.start_job(failure.conversation, entry)
    return event_key(messages[0])[:_ID_CHARS]


def forget(
    conversation: Conversation,
    threads: Annotated[
        bool, typer.Option("--threads", help="Its topics or threads too. Scans the table.")
    ] = False,
    yes: Yes = False,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """Erase all that is stored about a conversation."""
    with deployed(stack, region, profile) as deployment:
        archive = deployment.services.archive
        keys = [conversation, *(_threads(deployment, conversation) if threads else ())]
        if not yes:
            typer.confirm(f"Erase {', '.join(keys)} from {deployment} for good?", abort=True)
        counts = {key: asyncio.run(archive.forget(key)) for key in keys}
        if not any(counts.values()):
            raise Problem(
                f"nothing is stored about {conversation}; see docs/operations.md for keys"
            )
        for key, count in counts.items():
            say(f"Erased {count} items of {key}")


def _threads(deployment: Deployment, conversation: str) -> list[str]:
    pages = (
        deployment.client("dynamodb")
        .get_paginator("scan")
        .paginate(
            TableName=deployment.output("TableName"),
            ProjectionExpression="pk",
            FilterExpression="begins_with(pk, :start)",
            ExpressionAttributeValues={":start": {"S": f"{conversation}:"}},
        )
    )
    return sorted(set(pages.search("Items[].pk.S")))
