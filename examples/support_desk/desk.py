"""A bike shop's WhatsApp desk. It books repairs, reminds, and relays to the staff in Slack."""

import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

from driplet import Bot, Context

# Mention the bot in your staff's Slack channel, and it tells you what to put here.
STAFF = "slack:T0000/C0000"
HOUR = 3600
SHOP_TIME = ZoneInfo("Europe/Berlin")
# Each post to the staff begins with the key of the customer's conversation.
CUSTOMER = re.compile(r"\bwhatsapp:\d+/[\w.]+")

bot = Bot()
bot.respond_with_ai(
    persona="You are the support desk of a bike shop, open Monday to Friday from 9 to 17. "
    "Book repairs. For anything that you cannot do, or if the customer asks, call a person.",
    context=lambda ctx: f"It is now {datetime.now(SHOP_TIME):%A %Y-%m-%d %H:%M}.",
)


@bot.message(while_paused=True)
async def answer(ctx: Context) -> None:
    if ctx.message.channel == "slack":
        await relay_to_customer(ctx)
    elif ctx.paused:
        await tell_staff(ctx, ctx.text or "(a file, which is not relayed)")
    else:
        await ctx.ai.stream_reply()


# Bookings


@bot.tool(confirm="Book a repair on {day} at {hour}:00?")
async def book_repair(day: str, hour: int, ctx: Context) -> str:
    """Book a repair, in place of any that this customer has. `day` is like 2027-03-15."""
    start = datetime.fromisoformat(day).replace(hour=hour, tzinfo=SHOP_TIME)
    wait = start.timestamp() - time.time()
    if start.weekday() > 4 or not 9 <= hour < 17 or not 0 < wait < 30 * 24 * HOUR:
        return "Not booked: choose a weekday in the next 30 days, and an hour from 9 to 16."
    when = f"{start:%A %d %B at %H:%M}"
    await tell_staff(ctx, f"Booked a repair for {when}.")
    ctx.state["repair"] = when
    await ctx.later("remind", max(0, wait - 2 * HOUR), when)
    return f"Booked for {when}."


@bot.job("remind")
async def remind(ctx: Context) -> None:
    if ctx.state.get("repair") != ctx.data:  # It has been moved since.
        return
    # A day after the customer last wrote, WhatsApp takes only a template that Meta has approved.
    template = {
        "name": "repair_reminder",
        "language": {"code": "en_US"},
        "components": [{"type": "body", "parameters": [{"type": "text", "text": ctx.data}]}],
    }
    await ctx.reply(f"See you soon: your repair is on {ctx.data}.", template=template)


# The staff


@bot.tool
async def call_a_person(summary: str, ctx: Context) -> str:
    """Hand the conversation to the staff. `summary` tells them what the customer needs."""
    await tell_staff(ctx, f"Needs a person: {summary}")
    await ctx.pause(4 * HOUR)
    return "The staff have been told, and will answer here."


async def tell_staff(ctx: Context, text: str) -> None:
    post = f"{ctx.message.conversation} ({ctx.message.sender_name})\n{text}"
    await ctx.send(STAFF, post, format="plain")


async def relay_to_customer(ctx: Context) -> None:
    if customer := await customer_of_thread(ctx):
        if ctx.text:
            await ctx.send(customer, ctx.text, format="plain", as_staff=True)
        if ctx.message.attachments:
            await ctx.reply("I relay only text, so the customer did not get the file.")


async def customer_of_thread(ctx: Context) -> str | None:
    """Staff answer by mentioning the bot in the thread under one of its posts."""
    channel = ":".join(ctx.message.conversation.split(":")[:2])
    if channel != STAFF:
        await ctx.reply(f'If this is the staff\'s channel, set `STAFF = "{channel}"`.')
        return None
    # The thread's first post is in `details` only at the first mention, so remember whom it names.
    if "customer" not in ctx.state and (named := CUSTOMER.search(ctx.message.details)):
        ctx.state["customer"] = named[0]
    if "customer" not in ctx.state:
        await ctx.reply("To answer a customer, mention me in the thread under their message.")
    return ctx.state.get("customer")


@bot.command("done")
async def done(ctx: Context) -> None:
    """Staff: give the customer back to the bot"""
    if ctx.message.channel == "slack" and (customer := await customer_of_thread(ctx)):
        await ctx.later("take_over", 0, conversation=customer)
        await ctx.reply("I will take it from here.")


@bot.job("take_over")
async def take_over(ctx: Context) -> None:
    await ctx.resume()
    await ctx.reply("The assistant is back. Is there anything else?")
