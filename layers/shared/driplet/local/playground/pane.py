"""One simulated chat: what its user does, and all that there is to draw."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import httpx

from driplet.channels.inbound import payload_of
from driplet.chat.attachment import PHOTO_TYPES
from driplet.chat.incoming import SendReport, StopPress
from driplet.local.playground.drawing import Json, drawn_call, drawn_message
from driplet.local.simulators import Chat, Message, Webhook
from driplet.local.simulators.markup import plain
from driplet.local.simulators.records import Attachment
from driplet.local.simulators.uploads import media_type_of
from driplet.local.stack import Stack
from driplet.runtime.services import Services
from driplet.store.inbox import event_key, head_key, key_of
from driplet.store.table import unpack
from driplet.store.turn_shapes import MEMORY

_SHOWN_MESSAGES = 100
# Calls that follow a silence this long are those of a new turn, such as a timer's.
_SILENCE_SECONDS = 30.0
_DISCORD_SECONDS = 3


class NotDone(Exception):
    """Its text tells the playground's user why."""


class Pane:
    """Use it on the server's loop, where the simulators run."""

    def __init__(self, stack: Stack, services: Services, chat: Chat) -> None:
        self.chat = chat
        # Known from its first webhook.
        self.conversation = ""
        # Also keeps what the user does in order.
        self.delivering = asyncio.Lock()
        self._stack = stack
        self._services = services
        # The keys of the platform's echoes and statuses, which take turns but are no replies.
        self._reports: set[str] = set()
        self._began_at = 0.0
        self._first_call = 0
        self._marks: list[Json] = []

    @property
    def waiting(self) -> list[str]:
        """Its inbox, oldest first. The chat itself cannot show that a turn has ended."""
        entries = self._stack.insides.peek(head_key(self.conversation), "inbox") or ()
        return sorted(entry for entry in entries if key_of(entry) not in self._reports)

    @property
    def busy(self) -> bool:
        return self.delivering.locked() or bool(self.waiting)

    @property
    def paused_until(self) -> float | None:
        body = self._stack.insides.peek((self.conversation, "memory"), "body")
        until: float = MEMORY.read(unpack(body)).paused_until if body else 0.0
        return until if until > time.time() else None

    async def say(self, text: str) -> None:
        await self._act("message", lambda: self.chat.say(text))

    async def attach(self, data: bytes, name: str, caption: str) -> None:
        """As an app would send it: a picture as a photo, and Ogg audio as a voice note."""
        chat, media_type = self.chat, media_type_of(name)

        def send() -> Webhook:
            if media_type == "audio/ogg" and not caption:
                webhook = chat.send_voice(data)
            elif media_type in PHOTO_TYPES:
                webhook = chat.send_photo(data, caption)
            else:
                webhook = chat.send_file(data, name, caption)
            file = Attachment(name, data, media_type, media_type in PHOTO_TYPES)
            chat.said[-1] = replace(chat.said[-1], runs=plain(caption), attachments=[file])
            return webhook

        await self._act("message", send)

    async def tap(self, message_id: str, number: int) -> None:
        def press() -> Webhook:
            message = self.chat.find(message_id)
            if message is None or number >= len(message.choices):
                raise NotDone("that button is gone")
            return self.chat.tap(message.choices[number], message)

        await self._act("tap", press)

    async def answer_as_staff(self, text: str) -> None:
        if not self.chat.has_staff:
            raise NotDone("staff cannot answer in this kind of chat")
        await self._act("staff", lambda: self.chat.answer_as_staff(text))

    async def press_stop(self) -> None:
        """By the button if one is showing, as its user would."""
        await self._act("stop", lambda: self.chat.press_stop() or self.chat.say("/stop"))

    async def stop_all(self) -> None:
        """A button stops only its own reply. The command also stops the messages that wait."""
        if self.busy:
            await self._act("stop", lambda: self.chat.say("/stop"))

    async def report(self, webhook: Webhook) -> None:
        """Delivers a status or an echo of what the bot sent."""
        self._reports.update(await self._read(webhook))
        await asyncio.to_thread(self._stack.deliver, self.chat, webhook)

    def mark(self, kind: str, label: str, status: int | None = None) -> None:
        self._marks.append({"at": time.time(), "kind": kind, "method": label, "status": status})

    def file(self, message_id: str, number: int) -> Attachment | None:
        found = (each.attachments for each in self._messages() if str(each.id) == message_id)
        return next(iter(next(found, [])[number:]), None)

    def version(self) -> object:
        """Differs whenever `view` would, and costs far less."""
        chat = self.chat
        counts = len(chat.calls), len(self._messages()), len(self._marks), self._began_at
        return counts, chat.typing, chat.draft is None, chat.can_stop, self.busy, self.paused_until

    def view(self) -> Json:
        chat, draft, busy = self.chat, self.chat.draft, self.busy
        return {
            "conversation": self.conversation,
            "messages": list(map(drawn_message, self._messages()[-_SHOWN_MESSAGES:])),
            "draft": draft and drawn_message(draft),
            # Some apps have no call that ends typing. Discord's is a message, which would stay.
            "typing": chat.typing and (busy or chat.sim.name == "discord"),
            "typing_label": chat.typing_label,
            "paused_until": self.paused_until,
            "can_stop": chat.can_stop,
            "busy": busy,
            "calls": self._timeline(),
        }

    def _messages(self) -> list[Message]:
        chat = self.chat
        return sorted([*chat.said, *chat.staff_said, *chat.messages], key=lambda each: each.time)

    def _timeline(self) -> list[Json]:
        made = map(drawn_call, self.chat.calls[self._first_call :])
        calls = sorted([*self._marks, *made], key=lambda call: call["at"])
        times = [self._began_at, *(call["at"] for call in calls)]
        restarts = [late for early, late in pairwise(times) if late - early > _SILENCE_SECONDS]
        start = max(restarts, default=self._began_at)
        return [call | {"at": call["at"] - start} for call in calls if call["at"] >= start]

    async def _act(self, label: str, act: Callable[[], Webhook]) -> None:
        async with self.delivering, self._stack.one_webhook_at_a_time:
            began = time.time(), len(self.chat.calls)
            try:
                webhook = act()
            except ValueError as error:
                raise NotDone(str(error)) from None
            if label != "stop" and not self.waiting:
                (self._began_at, self._first_call), self._marks = began, []
            await self._read(webhook)
            try:
                answer = await asyncio.to_thread(self._stack.deliver, self.chat, webhook)
            except httpx.HTTPError:
                raise NotDone("the webhook function did not answer") from None
            self.mark("webhook", label, answer.status_code)
        if self.chat.sim.name == "discord" and time.time() - began[0] > _DISCORD_SECONDS:
            raise NotDone(f"Discord waits {_DISCORD_SECONDS} s, and this machine took longer")
        if not answer.is_success:
            raise NotDone(f"the webhook function answered {answer.status_code}: {answer.text}")

    async def _read(self, webhook: Webhook) -> list[str]:
        """Learns the conversation as the webhook function will. Returns the events' keys."""
        intake = await self._services.channel(self.chat.sim.name).parse(payload_of(webhook.body))
        events = [each for each in intake.events if not isinstance(each, StopPress | SendReport)]
        if events:
            self.conversation = events[-1].address.conversation
        return list(map(event_key, events))
