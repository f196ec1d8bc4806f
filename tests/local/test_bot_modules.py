"""A bot of several files loads as Python would import it, and again when any of them changes."""

import os
import py_compile
import sys

import pytest

from driplet.runtime import bot_code
from driplet.runtime.bot_file import BotFile
from driplet.testing import BotTester

pytestmark = pytest.mark.looptime

BOT = "from driplet import Bot\nbot = Bot()\n"
HANDLERS = """
from {bot} import bot
from {words} import WORD

@bot.command("word")
async def word(ctx):
    await ctx.reply(WORD)
"""
LAYOUTS = {
    "modules": {
        "bot.py": BOT + "import handlers",
        "handlers.py": HANDLERS.format(bot="bot", words="words"),
        "words.py": "WORD = 'one'",
    },
    "a package beside it": {
        "bot.py": BOT + "import shop.handlers",
        "shop/handlers.py": HANDLERS.format(bot="bot", words=".words"),
        "shop/words.py": "WORD = 'one'",
    },
    "a package": {
        "bot/__init__.py": BOT + "from . import handlers",
        "bot/handlers.py": HANDLERS.format(bot=".", words="bot.words"),
        "bot/words.py": "WORD = 'one'",
    },
    "a data file": {
        "bot.py": BOT + "import handlers",
        "handlers.py": HANDLERS.format(bot="bot", words="words"),
        "words.py": "import pathlib\nWORD = pathlib.Path(__file__).with_name('word').read_text()",
        "word": "one",
    },
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(bot_code, "_homes", set())

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / name

    yield write
    bot_code._forget_modules()


async def word_of(current):
    return await BotTester(current()).send("/word")


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_its_handlers_answer_and_a_saved_file_takes_effect(write, tmp_path, layout):
    last = write(LAYOUTS[layout])
    os.utime(last, (100, 100))
    if last.suffix == ".py":
        py_compile.compile(last)
    # Under `driplet dev`, each function instance has its own.
    instances = [BotFile(tmp_path / "bot.py"), BotFile(tmp_path / "bot.py")]
    assert [await word_of(current) for current in instances] == [["one"], ["one"]]
    assert instances[0]() is instances[0]()

    # The same size, within the same second.
    last.write_text(last.read_text().replace("one", "two"))
    os.utime(last, (100.5, 100.5))
    assert [await word_of(current) for current in instances] == [["two"], ["two"]]


async def test_mending_or_adding_another_file_mends_the_bot(write, tmp_path):
    files = dict(LAYOUTS["modules"])
    del files["words.py"]
    write(files)
    current = BotFile(tmp_path / "bot.py")
    assert isinstance(current.error, ModuleNotFoundError)
    write({"words.py": "WORD = "})
    current()
    assert isinstance(current.error, SyntaxError)
    write({"words.py": "WORD = 'mended'"})
    assert (await word_of(current), current.error) == (["mended"], None)


def test_logs_editors_and_environments_cause_no_reload(write, tmp_path):
    current = BotFile(write({"bot.py": BOT}))
    before = current()
    write(dict.fromkeys(("dev.log", ".bot.py.swp", "env/pyvenv.cfg", "env/big.py"), "x"))
    assert current() is before


def test_a_bot_never_replaces_one_of_pythons_modules(write):
    current = BotFile(write({"secrets.py": BOT}))
    assert "would hide the module secrets" in str(current.error)
    assert hasattr(sys.modules["secrets"], "token_hex")
