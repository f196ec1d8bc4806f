"""Lets tests import the bot's files by their bare names, as Lambda does: `from bot import bot`."""

import importlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("functions")))


def pytest_configure():
    # Loaded again under this name, it would be a second Bot, without its other modules' handlers.
    sys.modules["functions.bot"] = importlib.import_module("bot")
