"""`driplet dev`."""

import asyncio
import logging
import secrets
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from driplet.local.stack import Stack

App = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        help="The bot's file or package. Default: functions/bot.py, else a built-in AI responder.",
    ),
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The dev server's port.")]
PORT = 8080
# The playground opens with three channels that need a worker each.
_SPARE_INSTANCES = 2


def dev(
    port: Port = PORT,
    aws_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port of the local AWS stand-in.")
    ] = 8081,
    app: App = None,
    poll: Annotated[
        bool, typer.Option("--poll", help="Answer the real bot of TELEGRAM_BOT_TOKEN, by polling.")
    ] = False,
    remove_webhook: Annotated[
        bool, typer.Option("--remove-webhook", help="Let --poll remove the bot's webhook.")
    ] = False,
) -> None:
    """Run the whole stack on this machine, with a playground."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from driplet.local.logs import printable, readable_logs
    from driplet.local.server import dev_server, find_app, local_settings
    from driplet.runtime.settings import SettingError, Settings

    try:
        settings = local_settings()
        if remove_webhook and not poll:
            raise SettingError("--remove-webhook works only with --poll")
        if poll and "TELEGRAM_BOT_TOKEN" not in settings:
            raise SettingError("--poll needs TELEGRAM_BOT_TOKEN, in the environment or in .env")
        if poll:
            settings = Settings(settings, {"TELEGRAM_WEBHOOK_SECRET": secrets.token_urlsafe(32)})
        send_key = "" if "SEND_API_KEY" in settings else secrets.token_hex(16)
        settings = Settings(settings, {"SEND_API_KEY": send_key})
        server = dev_server(find_app(app), settings, port=port, aws_port=aws_port)
        with readable_logs(logging.INFO), server as stack:
            try:
                asyncio.run(_serve(stack, send_key, poll, remove_webhook))
            except KeyboardInterrupt:
                typer.echo("Stopping. Running replies get a few seconds to finish.")
    except SettingError as error:
        sys.exit(printable(f"Error: {error}"))


async def _serve(stack: Stack, send_key: str, poll: bool, remove_webhook: bool) -> None:
    import httpx

    from driplet.local.polling import Poller

    if not poll:
        typer.echo(_summary(stack, send_key))
        await asyncio.to_thread(stack.worker.warm, _SPARE_INSTANCES)
        await asyncio.Event().wait()
    own = httpx.AsyncClient(base_url=stack.url, trust_env=False, timeout=15)
    async with httpx.AsyncClient() as telegram, own:
        poller = Poller(stack.settings, telegram, own)
        name = await poller.connect(remove_webhook=remove_webhook)
        typer.echo(_summary(stack, send_key, Polling=f"@{name}: send it a message on Telegram"))
        await poller.run()


def _summary(stack: Stack, send_key: str, **more: str) -> str:
    """`send_key` is empty if the user has set their own, which is not printed."""
    from driplet.channels.registry import PLATFORMS
    from driplet.local.server import bot_name

    demo = "a demo with prepared replies; set LLM_PROVIDER for a real one"
    rows = {
        "Playground": typer.style(stack.url, bold=True, underline=True),
        "Bot": bot_name(Path(stack.settings["DRIPLET_APP"])),
        "Model": demo if stack.uses_demo_model else stack.settings["LLM_MODEL"],
        "Simulated": ", ".join([*stack.sims, f"AWS at {stack.aws.url}"]),
        "Real": ", ".join(name for name in PLATFORMS if name not in stack.sims),
        "POST /send": f"Authorization: Bearer {send_key or '<SEND_API_KEY>'}",
        **more,
    }
    lines = [f"  {name:<12}{value}" for name, value in rows.items() if value]
    return "\n".join(["Driplet is running. Ctrl-C stops it.", "", *lines, ""])
