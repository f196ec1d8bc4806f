"""What a turn finds around it in a test: no caps, no AWS, and a clock that can be moved on."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from driplet.chat.attachment import MAX_FILE_BYTES, Attachment, AttachmentUnreadable, too_large
from driplet.chat.incoming import Event, Message, Outreach
from driplet.llm import DEFAULT_MAX_TOKENS
from driplet.testing.model import MockModel
from driplet.turn.bot_loop import BotLoop
from driplet.turn.journal import Outcome, Verdict

CONVERSATION = "test:1"


@dataclass
class MockSurroundings:
    mock_model: MockModel
    secrets: Mapping[str, str]
    bot_loop: BotLoop
    max_tokens: int = DEFAULT_MAX_TOKENS
    # By source. A voice note's bytes are its words.
    files: dict[str, bytes | None] = field(default_factory=dict)
    pause_seconds: float = 3600.0
    skipped_seconds: float = 0.0
    # By id, with when each is due. None once it has had its turn.
    timers: dict[str, tuple[float, Event] | None] = field(default_factory=dict)
    sent_elsewhere: dict[str, Outreach] = field(default_factory=dict)

    def clock(self) -> float:
        return asyncio.get_running_loop().time() + self.skipped_seconds

    def take_due(self, by: float) -> tuple[float, Event] | None:
        due = [timer for timer in self.timers.values() if timer and timer[0] <= by]
        if first := min(due, key=lambda timer: timer[0], default=None):
            self.timers[first[1].id] = None
        return first

    async def schedule(self, event: Event, delay: float) -> None:
        if isinstance(event, Outreach):  # Its channel applies no edit late, so needs no rewrite.
            self.timers.setdefault(event.id, (self.clock() + delay, event))

    async def hasten(self, id: str) -> bool:
        if timer := self.timers.get(id):
            self.timers[id] = min(self.clock(), timer[0]), timer[1]
        return timer is not None

    async def send(self, outreach: Outreach, delay: float) -> None:
        if outreach.conversation == CONVERSATION:
            await self.schedule(outreach, delay)
        else:
            self.sent_elsewhere.setdefault(f"{outreach.conversation} {outreach.id}", outreach)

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

    # A test has no caps, metrics or web readers.

    async def admit_job(self) -> bool:
        return True

    async def may_tell_of_cap(self, message: Message) -> bool:
        return False

    def emit(self, metrics: Mapping[str, float]) -> None:
        return None

    async def delivered(self, outcome: Outcome, *, erased: bool) -> None:
        return None
