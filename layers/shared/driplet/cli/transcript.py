"""`driplet transcript`."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from driplet.cli.console import Profile, Region, StackName, deployed
from driplet.cli.problem import Problem
from driplet.cli.records import Conversation

if TYPE_CHECKING:
    from driplet.turn.transcript import Exchange, Line

_SPEAKERS = {"user": "user", "assistant": "bot", "notice": "notice", "staff": "staff"}


def transcript(
    conversation: Conversation,
    as_json: Annotated[bool, typer.Option("--json", help="A list of turns, as JSON.")] = False,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """Show what was said in a conversation, with tool calls and token use."""
    from driplet.store.transcripts import Transcripts

    with deployed(stack, region, profile) as deployment:
        exchanges = asyncio.run(Transcripts(deployment.services.table, 0).whole(conversation))
        if not exchanges:
            raise Problem(f"{conversation} has no transcript; see docs/operations.md for keys")
        if as_json:
            typer.echo(json.dumps([_as_json(exchange) for exchange in exchanges], indent=2))
        else:
            typer.echo("\n\n".join("\n".join(_readable(exchange)) for exchange in exchanges))


def _as_json(exchange: Exchange) -> dict[str, Any]:
    return {
        "turn": exchange.turn,
        "time": _time(exchange).isoformat(timespec="seconds"),
        "outcome": exchange.outcome,
        "usage": asdict(exchange.usage),
        "messages": [_line_as_json(line) for line in exchange.lines],
    }


def _line_as_json(line: Line) -> dict[str, Any]:
    use = line.tool_use
    call = {"tool": use.tool, "arguments": use.arguments, "is_error": line.is_error} if use else {}
    extras = {
        "files": [file.name for file in line.files],
        "buttons": [button.label for button in line.buttons],
    }
    return {"role": line.role, "content": line.text, **call} | {
        n: v for n, v in extras.items() if v
    }


def _readable(exchange: Exchange) -> Iterator[str]:
    from driplet.turn.transcript import in_words

    heading, usage = f"{_time(exchange):%Y-%m-%d %H:%M} UTC  {exchange.turn[:12]}", exchange.usage
    tokens = f"  {usage.input_tokens} tokens in ({usage.cached_tokens} cached),"
    tokens += f" {usage.output_tokens} out"
    yield f"{heading}  {exchange.outcome}{tokens if usage.input_tokens else ''}"
    for line in exchange.lines:
        use, text = line.tool_use, in_words(replace(line, role="notice")).text
        if use is not None:
            text = f"{use.tool}({use.arguments}) {'failed:' if line.is_error else '->'} {text}"
        # Indented and escaped, so that no text can pass for another line or drive the terminal.
        lines = ("".join(map(_printable, each)) for each in text.split("\n"))
        yield f"  {_SPEAKERS.get(line.role, 'tool'):>6}: " + "\n          ".join(lines)


def _printable(character: str) -> str:
    is_harmless = character.isprintable() or character in "\t\u00a0\u200c\u200d"
    return character if is_harmless else ascii(character)[1:-1]


def _time(exchange: Exchange) -> datetime:
    return datetime.fromtimestamp(exchange.began, UTC)
