"""Runs a bot's turns as a deployment does, on a mock channel and a store in memory."""

import asyncio
import json
import mimetypes
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from driplet.bot.router import Bot
from driplet.channels.inbound import attachment, with_command, with_content
from driplet.chat.attachment import (
    MAX_FILE_BYTES,
    Attachment,
    AttachmentKind,
    AttachmentUnreadable,
    too_large,
)
from driplet.chat.incoming import Event, Message
from driplet.delivery.hooks import Payload
from driplet.delivery.standalone import ledger_store_of
from driplet.llm import DEFAULT_MAX_TOKENS
from driplet.testing.channel import MockChannel
from driplet.testing.model import MockModel, ScriptedAnswer
from driplet.testing.store import InMemoryStore, Stored
from driplet.turn.bot_loop import BotLoop
from driplet.turn.history import lines_for_model
from driplet.turn.journal import Outcome, Verdict
from driplet.turn.plan import Assignment
from driplet.turn.run import Turn
from driplet.turn.store import LeaseLost, Memory


@dataclass
class _Surroundings:
    mock_model: MockModel
    secrets: Mapping[str, str]
    bot_loop: BotLoop
    max_tokens: int = DEFAULT_MAX_TOKENS
    # By source. A voice note's bytes are its words.
    files: dict[str, bytes | None] = field(default_factory=dict)

    def clock(self) -> float:
        return asyncio.get_running_loop().time()

    def model(self) -> MockModel:
        return self.mock_model

    def secret(self, name: str) -> str:
        if not (value := self.secrets.get(name) or os.environ.get(name, "")).strip():
            raise LookupError(f"{name} is not set: pass BotTester(secrets={{{name!r}: ...}})")
        return value.strip()

    def redact(self, text: str) -> str:
        for secret in sorted(filter(None, self.secrets.values()), key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text

    async def complete(self, message: Message, last_known: str) -> Message:
        return message

    async def download(self, file: Attachment, max_bytes: int) -> bytes:
        if (data := self.files.get("".join(file.sources))) is None:
            raise AttachmentUnreadable("the file is gone")
        if len(data) > max_bytes:
            raise too_large(max_bytes)
        return data

    async def transcribe(self, file: Attachment) -> str:
        return (await self.download(file, MAX_FILE_BYTES)).decode(errors="replace")

    async def admit(self, message: Message) -> Verdict:
        return "admitted"

    # A test has no caps, metrics or web readers, and its channel applies no edit late.

    async def may_tell_of_cap(self, message: Message) -> bool:
        return False

    def emit(self, metrics: Mapping[str, float]) -> None:
        return None

    async def schedule(self, event: Event, delay: float) -> None:
        return None

    async def delivered(self, outcome: Outcome, *, erased: bool) -> None:
        return None


class BotTester:
    """One conversation with a bot. Other keywords make its `MockChannel`."""

    def __init__(
        self,
        bot: Bot,
        channel: MockChannel | None = None,
        *,
        answers: Iterable[ScriptedAnswer] = (),
        secrets: Mapping[str, str] | None = None,
        **channel_options: Any,
    ) -> None:
        self.bot = bot
        self.channel = channel or MockChannel(**channel_options)
        self.model = MockModel(answers)
        self._surroundings = _Surroundings(self.model, secrets or {}, BotLoop(threaded=False))
        self._stored = Stored()
        self._one_at_a_time = asyncio.Lock()
        self._worker: tuple[Turn, InMemoryStore, asyncio.Task[float]] | None = None
        self._ids = map(str, count(1))

    @property
    def history(self) -> list[tuple[str, str]]:
        """The (role, text) lines that the model is given of the user and the bot."""
        lines = (line for each in self._stored.transcript for line in lines_for_model(each))
        return [(line.role, line.text) for line in lines if line.role != "tool"]

    @property
    def state(self) -> dict[str, Any]:
        """A copy of `ctx.state`, as it was last saved. Assign to it to set the scene."""
        return dict(json.loads(self._stored.memory.state))

    @state.setter
    def state(self, values: Mapping[str, Any]) -> None:
        self._stored.memory = Memory(json.dumps(dict(values)), self._stored.memory.history_from)

    async def send(
        self,
        text: str = "",
        *,
        files: Mapping[str, bytes | None] | None = None,
        voice: str | None = None,
        crash_after: int | None = None,
        **fields: Any,
    ) -> list[str]:
        """Returns the final texts of the bot's answer, or raises what its handler raised.

        `files` maps names to contents, or to None for one that cannot be downloaded. `voice` is
        what a voice note says.
        With `crash_after`, the worker dies once that many new messages have been sent. Other
        keywords are fields of `Message`.
        """
        message = Message("test", next(self._ids), "test:1", "test:1", "user", text, "User")
        attached = [self._upload(None, name, data) for name, data in (files or {}).items()]
        if voice is not None:
            attached.append(self._upload("voice", "", voice.encode()))
        message = with_content(message, attached, "") if attached else message
        message = with_command(replace(message, **fields))
        if message.command == "stop":
            self.stop()
            return []
        plan, sent = replace(self.bot.plan(message), tells_user=False), count(1)

        def crash_when_due(payload: Payload) -> None:
            if next(sent) == crash_after:
                self.crash()

        if crash_after is not None:
            plan = replace(plan, after_send=[*plan.after_send, crash_when_due])
        async with self._one_at_a_time:
            turn_id, now = f"{next(self._ids):0>16}", self._surroundings.clock()
            try:
                return await self._see_through(
                    Assignment(turn_id, message, now, plan, self.channel)
                )
            finally:
                self._worker, self._stored.records, self._stored.previews = None, [], ()

    def stop(self) -> None:
        """Send /stop."""
        if self._worker is not None:
            self._worker[0].stop(next(self._ids))

    def crash(self) -> None:
        """Kill the worker. A new one runs the handler again, as in a deployment."""
        if self._worker is not None:
            _, store, running = self._worker
            store.crashed = True
            running.cancel()

    def _upload(self, kind: AttachmentKind | None, name: str, data: bytes | None) -> Attachment:
        source = str(len(self._surroundings.files))
        self._surroundings.files[source] = data
        return attachment(kind, mimetypes.guess_type(name)[0] or "", name, source)

    async def _see_through(self, assignment: Assignment) -> list[str]:
        error = None
        while True:
            store = InMemoryStore(self._stored, ledger_store_of(self.channel))
            turn = await Turn.open(assignment, store, self._surroundings)
            running = asyncio.create_task(turn.run())
            self._worker = turn, store, running
            try:
                await asyncio.wait([running])
            finally:
                running.cancel()
            if store.crashed and (
                running.cancelled() or isinstance(running.exception(), LeaseLost)
            ):
                continue
            error = error or turn.supervisor.error
            if not (wait := running.result()):
                break
            await asyncio.sleep(wait)
        if error is not None:
            raise error
        return [
            sent.text for reply in turn.journal.progress.replies.values() for sent in reply.sent
        ]
