"""The bot behind the shop's pages. The held model repeats whatever no command takes."""

import struct
import zlib

from driplet import Bot, File

bot = Bot()
bot.respond_with_ai()


def picture(width, height):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    head = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = zlib.compress((b"\0" + b"\x30\xa0\x80" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + head, b"IDAT" + rows, b"IEND")))


@bot.command("say")
async def say(ctx):
    await ctx.reply(ctx.argument.strip("«»"))


@bot.command("plain")
async def plain(ctx):
    await ctx.reply(ctx.argument, format="plain")


@bot.command("files")
async def files(ctx):
    drawing = File(b'<svg xmlns="http://www.w3.org/2000/svg" onload="throw 1"/>', "plan.svg")
    await ctx.reply("Here you are.", files=[File(picture(240, 120), "bike.png"), drawing])


@bot.command("slots")
async def slots(ctx):
    await ctx.reply("Which day?", buttons={"book:tue": "Tuesday", "book:wed": "Wednesday"})


@bot.button("book")
async def book(ctx):
    await ctx.reply(f"Booked for {ctx.argument}.")


@bot.command("remind")
async def remind(ctx):
    await ctx.later("ready", 1)


@bot.job("ready")
async def ready(ctx):
    await ctx.reply("Your bike is **ready**.")
