"""Runs a bot's turns as a deployment does, on a mock channel and a store in memory."""

import asyncio
import json
import mimetypes
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from driplet.bot.router import Bot
from driplet.channels.inbound import attachment, with_command, with_content
from driplet.chat.attachment import (
    Attachment,
    AttachmentKind,
)
from driplet.chat.incoming import Contact, Event, Handover, Message, Outreach, UnknownJob
from driplet.chat.outreach_checks import checked_data
from driplet.delivery.hooks import Payload
from driplet.delivery.standalone import ledger_store_of
from driplet.testing.channel import MockChannel
from driplet.testing.model import MockModel, ScriptedAnswer
from driplet.testing.store import InMemoryStore, Stored
from driplet.testing.surroundings import CONVERSATION, MockSurroundings
from driplet.turn.bot_loop import BotLoop
from driplet.turn.history import lines_for_model
from driplet.turn.plan import Assignment
from driplet.turn.run import Turn
from driplet.turn.store import LeaseLost

_FROM_USER = Message("test", "", CONVERSATION, CONVERSATION, "user", "", "User")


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
        self._surroundings = MockSurroundings(self.model, secrets or {}, BotLoop(threaded=False))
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
        self._stored.memory = replace(self._stored.memory, state=json.dumps(dict(values)))

    @property
    def paused(self) -> bool:
        return self._stored.memory.paused_until > self._surroundings.clock()

    @property
    def sent_elsewhere(self) -> list[tuple[str, str]]:
        """For each `ctx.send` or `ctx.later` to another conversation: that, and the text or job."""
        return [
            (each.conversation, each.job or each.text)
            for each in self._surroundings.sent_elsewhere.values()
        ]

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
        message = replace(_FROM_USER, id=next(self._ids), text=text)
        attached = [self._upload(None, name, data) for name, data in (files or {}).items()]
        if voice is not None:
            attached.append(self._upload("voice", "", voice.encode()))
        message = with_content(message, attached, "") if attached else message
        message = with_command(replace(message, **fields))
        if message.command == "stop":
            self.stop()
            return []
        return await self._take_turn(message, crash_after) + await self.pass_time(0)

    async def tap(self, label: str, **fields: Any) -> list[str]:
        """Tap the newest button with this label, even one that has been used. Like `send`."""
        for call in reversed(self.channel.calls):
            for button in call.message.buttons if call.message and not call.error else ():
                if button.label == label:
                    return await self.send(button=button.id, button_message_id=call.id, **fields)
        raise LookupError(f"no button says {label!r}; the chat shows {self.channel.buttons}")

    async def pass_time(self, seconds: float) -> list[str]:
        """Move the clock on, with no waiting. Returns the texts of the jobs that came due."""
        around, texts = self._surroundings, []
        until = around.clock() + seconds
        while timer := around.take_due(by=max(until, around.clock())):
            around.skipped_seconds += max(0.0, timer[0] - around.clock())
            texts += await self._take_turn(timer[1])
        around.skipped_seconds += max(0.0, until - around.clock())
        return texts

    async def run_job(self, job: str, data: Any = None) -> list[str]:
        """As `POST /send` does. Returns its texts."""
        if job not in self.bot.jobs:
            raise UnknownJob(job, self.bot.jobs)
        outreach = Outreach(CONVERSATION, next(self._ids), job, checked_data(data))
        return await self._take_turn(outreach) + await self.pass_time(0)

    async def answer_as_staff(self, text: str) -> None:
        """As a person does from the platform's own app, which stops and pauses the bot."""
        handover = Handover(_FROM_USER.address, next(self._ids), text)
        if self._worker is not None:
            self._worker[0].make_way(handover.id)
        await self._take_turn(handover)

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

    async def _take_turn(self, event: Event, crash_after: int | None = None) -> list[str]:
        if isinstance(event, Outreach):
            just_heard = Contact(_FROM_USER.address, "user", "", self._surroundings.clock())
            event = replace(event, contact=self._stored.contact or just_heard)
        plan, sent = replace(self.bot.plan(event), tells_user=False), count(1)

        def crash_when_due(payload: Payload) -> None:
            if next(sent) == crash_after:
                self.crash()

        if crash_after is not None:
            plan = replace(plan, after_send=[*plan.after_send, crash_when_due])
        async with self._one_at_a_time:
            turn_id, now = f"{next(self._ids):0>16}", self._surroundings.clock()
            try:
                return await self._see_through(Assignment(turn_id, event, now, plan, self.channel))
            finally:
                self._worker, self._stored.records, self._stored.previews = None, [], ()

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
