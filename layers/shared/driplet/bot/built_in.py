"""The handlers that Driplet brings along."""

from driplet.bot.context import Context
from driplet.chat.file import FileRefused
from driplet.chat.incoming import Outreach
from driplet.delivery.options import StreamOptions
from driplet.turn.access import TurnAccess
from driplet.turn.journal import ConfirmationWanted, ToolUse
from driplet.turn.offers import NO, YES


async def greet(ctx: Context) -> None:
    """Say hello"""
    await ctx.reply(ctx.texts.greeting)


async def reset(ctx: Context) -> None:
    """Forget this conversation"""
    await ctx.ai.forget()
    ctx.state.clear()
    await ctx.reply(ctx.texts.reset)


async def respond(ctx: Context) -> None:
    await ctx.ai.stream_reply()


async def say_unreadable(ctx: Context) -> None:
    await ctx.reply(ctx.texts.withheld if ctx.message.kind == "withheld" else ctx.texts.unreadable)


async def send(outreach: Outreach, turn: TurnAccess) -> None:
    if outreach.data:
        await turn.steps.record(ConfirmationWanted(ToolUse(*outreach.data), outreach.text))
        return
    extras = outreach.extras
    files = [await turn.read_file(file) for file in extras.files]
    options = StreamOptions(
        buttons=extras.buttons,
        files=[file for file in files if file],
        template=extras.template,
        format=extras.format,
        send_options=extras.send_options,
    )
    await turn.replies.say(outreach.text, options)
    if None in files:
        raise FileRefused("a file was no longer stored when its turn came")


async def ask_to_confirm(turn: TurnAccess) -> None:
    """In a message of its own, so that no model can add to the question or speak after it."""
    if wanted := turn.journal.wanted:
        buttons = {YES: turn.texts.yes or "Yes", NO: turn.texts.no or "No"}
        await turn.replies.say(wanted.question, StreamOptions(format="plain", buttons=buttons))
