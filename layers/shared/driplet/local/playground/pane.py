"""One simulated chat: what its user does, and all that there is to draw."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from driplet.channels.inbound import payload_of
from driplet.chat.attachment import PHOTO_TYPES
from driplet.chat.incoming import Message as Asked
from driplet.chat.incoming import StopPress
from driplet.local.simulators import Call, Chat, Message, Webhook
from driplet.local.simulators.markup import plain
from driplet.local.simulators.uploads import media_type_of
from driplet.local.stack import Stack
from driplet.runtime.services import Services
from driplet.store.inbox import head_key, waiting_entries

Json = dict[str, Any]

_SHOWN_TURNS = 20
_INBOX_POLL_SECONDS = 0.25


class NotDelivered(Exception):
    pass


class Pane:
    """Use it on the server's loop, where the simulators run."""

    def __init__(self, stack: Stack, services: Services, chat: Chat) -> None:
        self.chat = chat
        self._stack = stack
        self._services = services
        self._turns: set[asyncio.Task[None]] = set()
        self._asked_at = 0.0
        self._first_call = 0
        self._marks: list[Json] = []

    @property
    def busy(self) -> bool:
        return bool(self._turns)

    async def say(self, text: str) -> None:
        await self._send(lambda: self.chat.say(text))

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
            chat.said[-1] = replace(chat.said[-1], runs=plain(f"📎 {name}\n{caption}".strip()))
            return webhook

        await self._send(send)

    async def _send(self, act: Callable[[], Webhook]) -> None:
        if not self.busy:
            self._asked_at, self._first_call, self._marks = time.time(), len(self.chat.calls), []
        try:
            webhook = act()
        except ValueError as error:
            raise NotDelivered(str(error)) from None
        delivery = asyncio.create_task(self._deliver(webhook, "message"))
        turn = asyncio.create_task(self._outlast(delivery, webhook))
        self._turns.add(turn)
        turn.add_done_callback(self._turns.discard)
        await delivery

    async def stop(self) -> None:
        """By the button if one is showing, as its user would."""
        await self._deliver(self.chat.press_stop() or self.chat.say("/stop"), "stop")

    def mark(self, kind: str, label: str, status: int | None = None) -> None:
        at = time.time() - self._asked_at
        self._marks.append({"at": at, "kind": kind, "method": label, "status": status})

    def version(self) -> object:
        """Differs whenever `view` would, and costs far less."""
        chat = self.chat
        counts = len(chat.calls), len(chat.said), len(self._marks)
        return counts, chat.typing, chat.draft is None, chat.can_stop, self.busy

    def view(self) -> Json:
        chat, draft = self.chat, self.chat.draft
        said = chat.said[-_SHOWN_TURNS:]
        recent = (message for message in chat.messages if message.time >= said[0].time)
        messages = sorted([*said, *recent] if said else [], key=lambda message: message.time)
        calls = [*self._marks, *map(self._timed, chat.calls[self._first_call :])]
        return {
            "messages": [_drawn(message) for message in messages],
            "draft": draft and _drawn(draft),
            "typing": chat.typing,
            "busy": self.busy,
            "calls": sorted(calls, key=lambda call: call["at"]),
        }

    def _timed(self, call: Call) -> Json:
        return {
            "at": call.time - self._asked_at,
            "kind": call.kind,
            "method": call.method,
            "status": call.status,
            "rate_limited": call.rate_limited,
            "refused": not call.took_effect,
        }

    async def _deliver(self, webhook: Webhook, label: str) -> None:
        answer = await asyncio.to_thread(self._stack.deliver, self.chat, webhook)
        self.mark("webhook", label, answer.status_code)
        if not answer.is_success:
            raise NotDelivered(f"the webhook function answered {answer.status_code}: {answer.text}")

    async def _outlast(self, delivery: "asyncio.Task[None]", webhook: Webhook) -> None:
        """A chat cannot show that a turn has ended. The conversation's inbox can."""
        await asyncio.wait([delivery])
        intake = await self._services.channel(self.chat.sim.name).parse(payload_of(webhook.body))
        for event in (each for each in intake.events if isinstance(each, Asked | StopPress)):
            while waiting_entries(await self._services.table.get(head_key(event.conversation))):
                await asyncio.sleep(_INBOX_POLL_SECONDS)


def _drawn(message: Message) -> Json:
    return {
        "mine": message.sender != "bot",
        "runs": message.runs,
        "time": message.time,
        "edited": message.edited,
        "can_stop": message.stop_data is not None,
        "files": [file.name for file in message.attachments],
    }
