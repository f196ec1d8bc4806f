"""A running turn as the author's code holds it. Use it on the bot's loop."""

import json
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from driplet.chat.attachment import Attachment
from driplet.chat.file import File, FileRef
from driplet.chat.incoming import Message
from driplet.chat.parts import Usage
from driplet.delivery.driver import Driver
from driplet.delivery.live import Outlet
from driplet.delivery.names import Names
from driplet.delivery.replies import Replies
from driplet.delivery.tracked_state import TrackedState
from driplet.turn import history
from driplet.turn.journal import AskedAgain, Forgot, HistoryCut, Journal, Learned, PausedUntil
from driplet.turn.listening import recordings_in, speech_in
from driplet.turn.outreach import Starter
from driplet.turn.steps import Steps
from driplet.turn.store import Memory, Store, Surroundings
from driplet.turn.transcript import Exchange, Line

# Turns that are kept out of the history take no room in it, but still have to be read.
_MOST_EXCHANGES_READ = 2_000


class TurnAccess:
    def __init__(
        self,
        message: Message,
        journal: Journal,
        driver: Driver,
        store: Store,
        surroundings: Surroundings,
        memory: Memory,
    ) -> None:
        files = tuple(
            replace(file, download=partial(self._download, file)) for file in message.attachments
        )
        self.message = replace(journal.known(message), attachments=files)
        self.unprompted = False
        self.journal = journal
        self.surroundings = surroundings
        self.texts = driver.delivery.writer.texts
        self.state: dict[str, Any] = json.loads(memory.state)
        tracked = TrackedState(self.state)
        self.replies, self.names = open_replies(journal, driver, tracked, self.count_usage)
        self.steps = Steps(journal, driver, self.names, tracked)
        self.paused = False
        self.starter = Starter(message, driver, self.names, surroundings)
        self._driver = driver
        self._store = store
        self._has_held = bool(memory.held)
        self._history_from = journal.history_from or memory.history_from
        self._history: list[Exchange] | None = None
        self._cut: HistoryCut | None = None

    def count(self, metric: str, amount: float = 1) -> None:
        self._driver.post(self._driver.count, metric, amount)

    def count_usage(self, usage: Usage) -> None:
        self._driver.post(self.journal.record, usage)
        self.count("ModelInputTokens", usage.input_tokens)
        self.count("ModelOutputTokens", usage.output_tokens)
        self.count("ModelCachedTokens", usage.cached_tokens)

    async def history(self, max_chars: int) -> list[Line]:
        """What earlier turns said and did, oldest first."""
        if self._history is None:
            read = await self._driver.ask(lambda: self._read_history(max_chars))
            self._history = read
            self._cut_history(history.window(read, max_chars))
            self.keep_history_cut()
        if self.journal.forgot:
            self._driver.post(self.journal.record, AskedAgain())
        return history.fitted(self._history, max_chars)

    def halve_history(self) -> bool:
        """For a model that cannot take it all. False if there is nothing left to drop."""
        if not self._history:
            return False
        half = sum(map(history.size_of, self._history)) // 2
        self._cut_history(history.newest_within(self._history[1:], half))
        return True

    def keep_history_cut(self) -> None:
        """For later turns too. Not before it has helped: the fault may be this message's alone."""
        if self._cut is not None:
            self._driver.post(self.journal.record, self._cut)
        self._cut = None

    async def forget(self) -> None:
        self._history = []
        await self.steps.record(Forgot())
        await self._driver.ask(self._store.erase_transcript)

    async def pause(self, seconds: float | None) -> None:
        """From the next turn on. With 0, the pause ends at once."""
        seconds = self.surroundings.pause_seconds if seconds is None else seconds
        await self.steps.record(PausedUntil(seconds and self.surroundings.clock() + seconds))
        if not seconds:
            self.paused = False
            self._driver.post(self._speak_again)

    def _speak_again(self) -> None:
        """A job that comes after held messages stays silent, so that its own follow them."""
        progress = self.journal.progress
        is_behind = self._has_held or any(reply.withheld for reply in progress.replies.values())
        self._driver.delivery.silence(self.unprompted and progress.silenced and is_behind)

    async def read_file(self, ref: FileRef) -> File | None:
        return (await self._driver.ask(partial(self._store.read_file, ref))).file

    async def listen(self) -> list[Attachment]:
        """Fill in `message.speech`, once. Returns the recordings if none was understood."""
        recordings = recordings_in(self.message)
        if recordings and "speech" not in self.journal.learned:
            speech = await self._driver.ask(partial(speech_in, self.message, self.surroundings))
            await self.steps.record(Learned({"speech": speech}), save=bool(speech))
            self.message = replace(self.message, speech=speech)
        return [] if self.message.speech else recordings

    async def _download(self, file: Attachment, max_bytes: int) -> bytes:
        return await self._driver.ask(partial(self.surroundings.download, file, max_bytes))

    async def _read_history(self, max_chars: int) -> list[Exchange]:
        newest_first: list[Exchange] = []
        async with aclosing(self._store.read_transcript(self._history_from)) as exchanges:
            async for exchange in exchanges:
                newest_first.append(exchange)
                max_chars -= history.size_of(exchange)
                if max_chars < 0 or len(newest_first) >= _MOST_EXCHANGES_READ:
                    break
        return [exchange for exchange in reversed(newest_first) if history.size_of(exchange)]

    def _cut_history(self, kept: list[Exchange]) -> None:
        if dropped := (self._history or [])[: len(self._history or []) - len(kept)]:
            # Sorts just after the last one that is dropped.
            self._cut = HistoryCut(f"{dropped[-1].key}~")
        self._history = kept


def open_replies(
    journal: Journal,
    driver: Driver,
    state: TrackedState,
    on_usage: Callable[[Usage], None] = lambda usage: None,
) -> tuple[Replies, Names]:
    replies = journal.progress.replies
    names = Names([*replies, *journal.started, *journal.rounds])
    endings = {name: reply.ending for name, reply in replies.items() if reply.ending}
    return Replies(Outlet(driver, names, on_usage, state), endings), names
