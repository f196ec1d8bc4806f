"""A bike shop's bot that uses all that a chat can show. The dev server loads it by its path."""

import base64
from datetime import UTC, datetime

from driplet import Bot, File

PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAEklEQVR4nGOU"
    "r3rDwMDAxAAGABGZAYnaK+rYAAAAAElFTkSuQmCC"
)
INVOICE = b"%PDF-1.4 one bell"
DAYS = {f"book:{day}": day for day in ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")}

bot = Bot()
bot.respond_with_ai(can_stop=True)


@bot.command("slots")
async def slots(ctx):
    await ctx.reply("Which day?", buttons=dict(list(DAYS.items())[: int(ctx.argument or 2)]))


@bot.button("book")
async def book(ctx):
    files = [File(PICTURE, "map.png"), File(INVOICE, "invoice.pdf")]
    await ctx.reply(f"Booked for {ctx.argument}.", files=files)


@bot.command("remind")
async def remind_me(ctx):
    await ctx.later("remind", 3600 * float(ctx.argument), datetime.now(UTC).timestamp())
    await ctx.reply("I will.")


@bot.job("remind")
async def remind(ctx):
    hours = (datetime.now(UTC).timestamp() - ctx.data) / 3600
    await ctx.reply(f"It has been {hours:.0f} h.")


@bot.when("kind")
async def kind(ctx):
    await ctx.reply(", ".join(each.kind for each in ctx.message.attachments))


@bot.tool(confirm="Cancel order {order}?")
async def cancel(order: int) -> str:
    """Cancel an order."""
    return f"order {order} is cancelled"
