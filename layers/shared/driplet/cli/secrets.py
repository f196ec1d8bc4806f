"""`driplet secrets`: the deployed bot's settings, as SecureStrings in SSM."""

import re
import secrets
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import typer

from driplet.channels.registry import PLATFORMS, missing_settings, switched_on
from driplet.cli.console import Profile, Region, StackName, deployed, say
from driplet.cli.problem import Problem
from driplet.local.dotenv import is_reserved, read_settings, setting_names, typed_value
from driplet.runtime.settings import NUMBERS, Settings, is_secret

app = typer.Typer(no_args_is_help=True, help="Store the bot's tokens, keys and other settings.")

# The owner chooses these, so random ones will do.
_OURS = ("TELEGRAM_WEBHOOK_SECRET", "META_VERIFY_TOKEN", "WEB_TOKEN_SECRET")
_MAX_BYTES = 4096
_NEXT = "Functions pick a change up within 2 minutes."


@app.command("set")
def set_settings(
    names: Annotated[
        list[str] | None, typer.Argument(help="Settings to ask for. Default: a short interview.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--from", exists=True, dir_okay=False, help="Read a .env file.")
    ] = None,
    generate: Annotated[
        bool, typer.Option("--generate", help="Give the named settings random values.")
    ] = False,
    stack: StackName = None,
    region: Region = None,
    profile: Profile = None,
) -> None:
    """Ask for settings or read them from a file, and make up any missing webhook secret."""
    with deployed(stack, region, profile) as deployment:
        wanted = [_checked_name(name) for name in names or ()]
        if generate and (file or not wanted):
            raise Problem("--generate needs names and no file: --generate WEB_TOKEN_SECRET")
        stored = deployment.stored()
        say(f"Settings of {deployment}")
        if file:
            given = _read(file, wanted)
        elif wanted:
            given = {name: _random() if generate else _ask(name, stored) for name in wanted}
        else:
            given = _interview(stored)
        values = dict(Settings(given))
        settings = Settings(values, stored)
        lacking = {name for on in switched_on(settings) for name in missing_settings(on, settings)}
        values |= {name: _random() for name in _OURS if name in lacking}
        if not values:
            raise Problem("no setting was given a value, so nothing was stored")
        _check_values(values)
        for name, value in values.items():
            if value != stored.get(name):
                deployment.store(name, value)
            done = "unchanged" if value == stored.get(name) else "stored"
            say(f"  {done:<11}{name}{' (random)' if generate or not given.get(name) else ''}")
        for warning in [*_doubts(values), *Settings(values, stored).problems()]:
            say(f"Warning: {warning}")
        say(f"{_NEXT} Next: `driplet connect CHANNEL`, then `driplet doctor`.")


@app.command("list")
def list_settings(stack: StackName = None, region: Region = None, profile: Profile = None) -> None:
    """Show what is stored. Values are shown only for Driplet's settings that are not secret."""
    with deployed(stack, region, profile) as deployment:
        stored, known = deployment.stored(), setting_names()
        for name, value in sorted(stored.items()):
            plain = name in known and not is_secret(name) and not name.endswith("_URL")
            say(f"{name}={value if plain else '(hidden)'}")
        if not stored:
            say(f"Nothing is stored for {deployment}. Run `driplet secrets set`.")


@app.command()
def get(name: str, stack: StackName = None, region: Region = None, profile: Profile = None) -> None:
    """Print one value, even a secret."""
    with deployed(stack, region, profile) as deployment:
        stored = deployment.stored()
        typer.echo(stored[_stored_name(name, stored)])


@app.command()
def unset(
    names: list[str], stack: StackName = None, region: Region = None, profile: Profile = None
) -> None:
    """Remove settings. Removing a channel's token switches the channel off."""
    with deployed(stack, region, profile) as deployment:
        stored = deployment.stored()
        for name in sorted({_stored_name(name, stored) for name in names}):
            deployment.remove(name)
            say(f"  removed    {name}")
        say(_NEXT)


def _read(file: Path, wanted: list[str]) -> dict[str, str]:
    values = read_settings(file)
    if absent := [name for name in wanted if not values.get(name)]:
        raise Problem(f"{file} has no value for {', '.join(absent)}")
    for name in filter(is_reserved, values):
        say(f"  skipped    {name} (the stack supplies its own)")
    return {name: values[name] for name in wanted or values if not is_reserved(name)}


def _interview(stored: Mapping[str, str]) -> dict[str, str]:
    say("Enter keeps what is stored. For Bedrock, skip the model and see docs/deploy.md.")
    values = {
        name: _ask(name, stored)
        for name in ("LLM_PROVIDER", "LLM_MODEL", "LLM_API_KEY", "LLM_BASE_URL")
    }
    offered = [*PLATFORMS, "web"]
    while True:
        default = " ".join(switched_on(stored)) or "telegram"
        answer = typer.prompt(f"Channels, of {' '.join(offered)}", default)
        channels = answer.lower().replace(",", " ").split()
        if set(channels) <= set(offered):
            break
    for channel in channels:
        for name in PLATFORMS[channel].required if channel in PLATFORMS else ():
            if name not in values and name not in _OURS:
                values[name] = _ask(name, stored)
    if "instagram" in channels:
        values["INSTAGRAM_APP_SECRET"] = _ask("INSTAGRAM_APP_SECRET", stored)
    if "web" in channels:
        values["WEB_ALLOWED_ORIGINS"] = _ask("WEB_ALLOWED_ORIGINS", stored)
        values["WEB_TOKEN_SECRET"] = stored.get("WEB_TOKEN_SECRET") or _random()
    return values


def _ask(name: str, stored: Mapping[str, str]) -> str:
    hints = {"LLM_PROVIDER": " (openai or anthropic)", "LLM_BASE_URL": " (for a compatible server)"}
    hints["INSTAGRAM_APP_SECRET"] = " (for a token from Instagram Login)"
    question = name + (" [stored]" if name in stored else hints.get(name, ""))
    hidden = sys.stdin.isatty() and (is_secret(name) or name not in setting_names())
    return typed_value(name, typer.prompt(question, "", show_default=False, hide_input=hidden))


def _checked_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", text):
        # Not quoted, as it may be a secret.
        raise Problem("give only names; values are asked for, to keep them out of shell history")
    if is_reserved(name := text.upper()):
        raise Problem(f"{name} is supplied by the stack")
    return name


def _stored_name(text: str, stored: Mapping[str, str]) -> str:
    if (name := _checked_name(text)) not in stored:
        raise Problem(f"{name} is not stored; `driplet secrets list` shows what is")
    return name


def _check_values(values: Mapping[str, str]) -> None:
    """Before anything is stored, as a wrong value would stop a running bot."""
    from driplet.llm.plan import EFFORTS
    from driplet.llm.providers import APIS, PROVIDERS
    from driplet.local.mistakes import silent_mistakes

    patterns = {
        "TELEGRAM_BOT_TOKEN": (r"[0-9]+:\S+", "@BotFather's token, as in 123456:ABC"),
        "TELEGRAM_WEBHOOK_SECRET": ("[A-Za-z0-9_-]{1,256}", "up to 256 letters, digits, _ or -"),
        "DISCORD_PUBLIC_KEY": ("[0-9a-fA-F]{64}", "64 hex digits"),
    }
    choices = {"LLM_PROVIDER": tuple(PROVIDERS), "LLM_API": APIS, "LLM_EFFORT": EFFORTS}
    for name, words in choices.items():
        patterns[name] = (f"(?i){'|'.join(words)}", f"one of {', '.join(words)}")
    urls = (name for name in setting_names() if name.endswith("_URL"))
    patterns |= dict.fromkeys(urls, (r"(?i)https?://\S+", "a URL that starts with https://"))
    if mistakes := list(silent_mistakes(Settings(values))):
        raise Problem(f"{'; '.join(mistakes)}; nothing was stored")
    for name, value in values.items():
        if len(value.encode()) > _MAX_BYTES:
            raise Problem(f"{name} is over SSM's {_MAX_BYTES} bytes; nothing was stored")
        if name in patterns and not re.fullmatch(patterns[name][0], value):
            raise Problem(f"{name} must be {patterns[name][1]}; nothing was stored")
        if name in NUMBERS:
            Settings(values).number(name)


def _doubts(values: Mapping[str, str]) -> list[str]:
    known, doubts = setting_names(), []
    for name, value in values.items():
        if name not in known and (close := get_close_matches(name, known, 1, 0.8)):
            doubts.append(f"Driplet does not read {name}; did you mean {close[0]}?")
        if re.match(r"https?://(localhost|127\.|\[::1\])", value):
            doubts.append(f"{name} points at this machine, which Lambda cannot reach")
    return doubts


def _random() -> str:
    return secrets.token_urlsafe(32)
