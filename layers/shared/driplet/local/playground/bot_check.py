"""Whether the bot's file loads as it is now."""

import asyncio
import threading
import time
import traceback
from functools import cached_property
from pathlib import Path

from driplet.local.playground.drawing import Json
from driplet.runtime import telemetry
from driplet.runtime.bot_file import BotFile, BotNotLoaded

# Each check looks at all of the bot's files, however many pages ask.
_FRESH_SECONDS = 0.5


class BotCheck:
    def __init__(self, file: Path, name: str) -> None:
        self.name = name
        self._path = file
        self._loading = threading.Lock()
        self._bot: object = None
        self._loads = 0
        self._problem: str | None = None
        self._checked_at = 0.0

    def problem(self) -> str | None:
        with self._loading:
            if (bot := self._file()) is not self._bot:
                self._problem = self._explain(self._file.error) if self._file.error else None
                self._bot, self._loads = bot, self._loads + 1
        return self._problem

    async def recent(self) -> Json:
        """How often it has been loaded, and what is wrong with it."""
        if time.monotonic() - self._checked_at > _FRESH_SECONDS:
            self._checked_at = time.monotonic()
            await asyncio.to_thread(self.problem)
        return {"loads": self._loads, "problem": self._problem}

    @cached_property
    def _file(self) -> BotFile:
        return BotFile(self._path.resolve())

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, BotNotLoaded):
            return str(error)
        report = traceback.TracebackException.from_exception(error)
        del report.stack[:2]  # The loader's own frames.
        return telemetry.redact(f"{self.name} did not load.\n{''.join(report.format())}".strip())
