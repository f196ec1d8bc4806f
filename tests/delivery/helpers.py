import asyncio

from driplet.testing import MockChannel

STRATEGIES = ["draft", "edit", "chunk", "buffer"]


def now():
    return asyncio.get_running_loop().time()


def channel_for(strategy, **options):
    return MockChannel(strategy if strategy in ("draft", "edit") else "none", **options)


class Script:
    """A source of fragments, pauses in seconds, errors to raise and functions to call."""

    def __init__(self, *steps):
        self.steps = steps
        self.closed_at = None

    async def __aiter__(self):
        try:
            for step in self.steps:
                if isinstance(step, int | float):
                    await asyncio.sleep(step)
                elif isinstance(step, Exception):
                    raise step
                elif callable(step):
                    step()
                else:
                    yield step
        finally:
            self.closed_at = now()


def texts(entries):
    return [entry.text for entry in entries]


def times(channel, call):
    return [round(entry.at, 2) for entry in channel.calls if entry.call == call]


def kinds(channel):
    return [entry.call for entry in channel.calls if entry.call != "typing"]
