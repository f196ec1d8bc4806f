"""The bot that is measured: default settings, one tool that takes no time, and a file."""

from driplet import Bot, Context, File

bot = Bot()
bot.respond_with_ai()


@bot.tool
async def look_up(chars: int) -> str:
    """Returns this many characters."""
    return (bytes(range(256)).hex(" ") * (chars // 700 + 1))[:chars]


def large_pdf(size: int) -> bytes:
    return b"%PDF-1.7".ljust(size)


@bot.command("file")
async def send_file(ctx: Context) -> None:
    await ctx.reply("", files=[File(large_pdf(int(ctx.argument)), "large.pdf")])
