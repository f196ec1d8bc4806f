"""A bot's own project, worked on as its owner would."""

import os
import shutil
import subprocess
import sys

from driplet.cli.scaffold import write_files
from tests.deploy.template import ROOT

UV = shutil.which("uv", path=os.path.dirname(sys.executable))
SHOP_KEY = "key-of-the-shop"
SHOP_REPLY = f"Open at nine, with a key of {len(SHOP_KEY)} characters."
_SHOP = {
    ".env": f"SHOP_KEY={SHOP_KEY}\n",
    "functions/requirements.txt": "tomli-w\n",
    "functions/shop/hours.txt": "Open at nine",
    "functions/shop/handlers.py": """
from pathlib import Path

from bot import bot
from driplet import File

HOURS = Path(__file__).with_name("hours.txt").read_text()


@bot.command("shop")
async def shop(ctx):
    import tomli_w

    key = ctx.secret("SHOP_KEY")
    await ctx.reply(f"{HOURS}, with a key of {len(key)} characters.")


@bot.job("hours")
async def hours(ctx):
    await ctx.reply("Our hours", files=[File(HOURS.encode(), "hours.txt")])
""",
    "tests/test_shop.py": f"""
from driplet.testing import BotTester
from functions.bot import bot


async def test_the_shop():
    tester = BotTester(bot, secrets={{"SHOP_KEY": {SHOP_KEY!r}}})
    assert await tester.send("/shop") == [{SHOP_REPLY!r}]
""",
}


def add_shop(project):
    """A command in a package of its own, with a data file, a dependency and a secret."""
    write_files(project, {name: text.encode() for name, text in _SHOP.items()})
    with (project / "functions/bot.py").open("a") as bot:
        bot.write("\nimport shop.handlers\n")
    share_tools(project)


def share_tools(project):
    for name in (".venv-sam", ".venv-lambda"):
        (project / name).symlink_to(ROOT / name)


def environ():
    """A make or a pytest that runs the tests must not pass its options on."""
    ours = ("MAKE", "MFLAGS", "ARGS", "PYTEST_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def run(*command, cwd, fails=False, env=None, **options):
    """Returns all that it printed."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env=env or environ(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout
