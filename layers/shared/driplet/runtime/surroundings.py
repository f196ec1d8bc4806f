"""What a deployed turn gets from the settings, the platform and the model."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from driplet.channels.base import LooksUp
from driplet.chat.attachment import MAX_FILE_BYTES, Attachment, AttachmentUnreadable
from driplet.chat.errors import RateLimited, Refused, SendError
from driplet.chat.file import check_file
from driplet.chat.incoming import Event, Message, Outreach, UnknownConversation
from driplet.chat.outreach_checks import LONGEST_DELAY
from driplet.delivery.retries import LONGEST_WAIT, backoff
from driplet.llm import AIError, Model
from driplet.llm.speech import open_transcriber
from driplet.runtime import telemetry
from driplet.runtime.admission import is_allowed, user_of
from driplet.runtime.broadcast import Broadcast
from driplet.runtime.services import TIMER, Services
from driplet.store.contacts import Contacts
from driplet.store.inbox import InboxFull, event_key
from driplet.store.lease import Lease
from driplet.store.table import aws_errors
from driplet.store.usage import TurnCounts
from driplet.turn.bot_loop import BotLoop
from driplet.turn.journal import Outcome, Verdict

logger = logging.getLogger(__name__)

_DOWNLOAD_PATIENCE = 120.0
# In one conversation. A job that sets its own timer would otherwise run for ever.
MAX_JOBS_PER_DAY = 2_000
# The last fifth of everyone's day is kept for users who have had at most a twentieth of their own.
_RESERVED_SHARE, _LIGHT_USE = 1 / 5, 1 / 20


@dataclass(frozen=True)
class Deployed:
    services: Services
    lease: Lease
    turn: str
    channel: str
    # Where a web turn's frames go.
    broadcast: Broadcast | None

    @property
    def bot_loop(self) -> BotLoop:
        return self.services.bot_loop

    @property
    def max_tokens(self) -> int:
        return self.services.settings.number("LLM_MAX_TOKENS")

    @property
    def pause_seconds(self) -> float:
        return min(60 * self.services.settings.number("PAUSE_MINUTES"), LONGEST_DELAY)

    def clock(self) -> float:
        return self.services.clock()

    def model(self) -> Model:
        try:
            return self.services.model()
        except ValueError as error:
            raise AIError(str(error)) from None

    def secret(self, name: str) -> str:
        return self.services.settings.require(name)

    def redact(self, text: str) -> str:
        return telemetry.redact(text)

    def emit(self, metrics: Mapping[str, float]) -> None:
        self.services.emit(metrics, self.channel)

    async def admit(self, message: Message) -> Verdict:
        verdict = await self._verdict(message)
        if verdict != "admitted":
            logger.info("Turn not admitted", extra={"verdict": verdict, "user": user_of(message)})
        return verdict

    async def admit_job(self) -> bool:
        counts, jobs = TurnCounts(self.services.table), f"jobs/{self.lease.conversation}"
        return await self.lease.insist(partial(counts.add, jobs, MAX_JOBS_PER_DAY)) is not None

    async def may_tell_of_cap(self, message: Message) -> bool:
        if self.broadcast is not None:  # A page waits for an answer to each message.
            return True
        claim = partial(TurnCounts(self.services.table).claim_notice, user_of(message), self.turn)
        return await self.lease.insist(claim)

    async def complete(self, message: Message, last_known: str) -> Message:
        channel = None if self.broadcast else self.services.channel(self.channel)
        if isinstance(channel, LooksUp):
            return await channel.complete(message, last_known)
        return message

    async def transcribe(self, file: Attachment) -> str:
        try:
            transcriber = open_transcriber(self.services.settings, self.services.http)
        except ValueError as error:
            raise AIError(str(error)) from None
        if transcriber is None:
            raise AIError("STT_MODEL is not set")
        return await transcriber.transcribe(await self.download(file, MAX_FILE_BYTES))

    async def download(self, file: Attachment, max_bytes: int) -> bytes:
        """The best copy that can be had."""
        give_up_at, cause = self.clock() + _DOWNLOAD_PATIENCE, "the platform gave no link to it"
        for source in file.sources:
            try:
                return await self._fetch(source, max_bytes, give_up_at)
            except AttachmentUnreadable as error:
                cause = str(error)
        raise AttachmentUnreadable(cause)

    async def _fetch(self, source: str, max_bytes: int, give_up_at: float) -> bytes:
        channel = self.services.channel(self.channel)
        for failures in count(1):
            try:
                return await channel.download(source, max_bytes)
            except SendError as error:
                told = error.retry_after if isinstance(error, RateLimited) else 0.0
                wait = max(told, backoff(failures, LONGEST_WAIT))
                if isinstance(error, Refused) or self.clock() + wait > give_up_at:
                    cause = str(error)
                    break
                await asyncio.sleep(wait)
        raise AttachmentUnreadable(cause)

    async def schedule(self, event: Event, delay: float) -> None:
        try:
            await self._schedule(event, delay)
        except InboxFull:  # This turn holds up that inbox, so it is the timer that waits for room.
            await self._schedule(event, 1)

    async def _schedule(self, event: Event, delay: float) -> None:
        async def schedule() -> None:
            with aws_errors():
                await self.services.schedule(event, delay)

        await self.lease.insist(schedule)

    async def hasten(self, id: str) -> bool:
        services, conversation = self.services, self.lease.conversation
        key = event_key(Outreach(conversation, id))
        release = partial(services.inbox.release, conversation, key, early=True)
        with suppress(InboxFull):  # Then it comes when it is due.
            if (entry := await self.lease.insist(release)) is None:
                return False
            await services.start_job(conversation, TIMER + entry, "-early")
        return True

    async def send(self, outreach: Outreach, delay: float) -> None:
        services, contacts = self.services, Contacts(self.services.table)
        contact = await self.lease.insist(partial(contacts.find, outreach.conversation))
        exists = partial(contacts.exists, outreach.conversation)
        if contact is None and not await self.lease.insist(exists):
            raise UnknownConversation
        to = replace(outreach, contact=contact).address
        files = [ref.file for ref in outreach.extras.files if ref.file]
        if files and contact and to.channel != "web":
            target = services.channel(to.channel).target(to)
            for file in files:
                check_file(file, target.capabilities.files)
        for file in files:
            await self.lease.insist(partial(services.files.put, to.conversation, file))
        await self._schedule(replace(outreach, conversation=to.conversation), delay)

    async def delivered(self, outcome: Outcome, *, erased: bool) -> None:
        if self.broadcast is not None:
            await self.broadcast.finish(stopped=outcome == "stopped", erased=erased)

    async def _verdict(self, message: Message) -> Verdict:
        settings, counts = self.services.settings, TurnCounts(self.services.table)
        if not is_allowed(settings, message):
            return "not_allowed"
        # The user's count comes first, so that one user cannot use up everyone's day.
        own_cap, day_cap = map(settings.number, ("MAX_TURNS_PER_USER", "MAX_TURNS_PER_DAY"))
        own = await self.lease.insist(partial(counts.add, user_of(message), own_cap))
        if own is None:
            return "user_cap"
        reserved = int(day_cap * _RESERVED_SHARE) if own > max(1, own_cap * _LIGHT_USE) else 0
        admitted = await self.lease.insist(partial(counts.add_to_total, day_cap, reserved))
        return "admitted" if admitted else "daily_cap"
