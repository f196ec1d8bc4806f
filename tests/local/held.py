"""A dev server whose model a test holds and releases, so that no test depends on timing."""

import asyncio
import time
from contextlib import contextmanager

from driplet.local.demo_model import DemoModel
from driplet.local.server import BUILT_IN_BOT, dev_server

PATIENCE = 30


class HeldModel(DemoModel):
    """Repeats the user's message, and at a `|` in it waits until `released` is set."""

    def __init__(self):
        super().__init__(self._echo)
        self.released = False

    async def _echo(self, body):
        # In a group, the model is told who spoke.
        text = body["messages"][-1]["content"].removeprefix("User: ")
        before, held, after = text.partition("|")
        yield before
        while held and not self.released:
            await asyncio.sleep(0.01)
        yield after


@contextmanager
def held_server(folder, handlers="", **settings):
    """Its bot is `folder / "bot.py"`: the AI responder, and the source in `handlers`."""
    (app := folder / "bot.py").write_text(BUILT_IN_BOT.read_text() + handlers)
    with dev_server(app, settings, model=HeldModel()) as stack:
        yield stack
        stack.model.released = True


def eventually(check):
    deadline = time.monotonic() + PATIENCE
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
