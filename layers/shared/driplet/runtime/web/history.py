"""A conversation as its user saw it, a page at a time."""

from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass

from driplet.channels.web import Frame, Part
from driplet.chat.incoming import Message, Outreach
from driplet.runtime.services import Services
from driplet.runtime.web.views import drawing, extras
from driplet.store.frames import FrameLog
from driplet.store.inbox import Waiting, head_key, key_of, waiting_entries
from driplet.store.transcripts import Transcripts
from driplet.text.sketch import Sketch
from driplet.turn.transcript import Exchange

CURSOR = r"[0-9]{14}-[0-9a-f]{1,64}"
PAGE_TURNS = 20
_PAGE_CHARS = 100_000


@dataclass(frozen=True)
class History:
    services: Services
    conversation: str
    name: str
    draws: bool

    async def page(self, before: str = "", after: str = "") -> Frame:
        """The newest turns between the cursors, oldest first."""
        # First, so that a turn which ends meanwhile is found twice and not missed.
        waiting = [] if before else await self._waiting()
        exchanges, has_more = await self._read(before, after)
        continues = bool(exchanges) and _cursor(exchanges[0]) == after
        if after and not (continues or has_more):  # That turn has been erased, or has expired.
            exchanges, has_more = await self._read(before, "")
        ended = {exchange.turn for exchange in exchanges}
        return {
            "messages": [each for turn in exchanges[continues:] for each in self._messages(turn)],
            "waiting": [self._asked(each) for each in waiting if key_of(each.entry) not in ended],
            "before": _cursor(exchanges[0]) if has_more and not continues else None,
            "after": _cursor(exchanges[-1]) if exchanges else None,
            "continues": continues,
        }

    async def _read(self, before: str, after: str) -> tuple[list[Exchange], bool]:
        since, until = after.replace("-", "#"), before.replace("-", "#") or "~"
        transcripts = Transcripts(
            self.services.table, self.services.settings.number("HISTORY_DAYS")
        )
        found, size = list[Exchange](), 0
        async with aclosing(transcripts.newest_first(self.conversation, since, until)) as exchanges:
            async for exchange in exchanges:
                if not exchange.as_shown:  # Nor is any older one.
                    break
                if len(found) == PAGE_TURNS or size > _PAGE_CHARS:
                    return found[::-1], True
                found.append(exchange)
                size += sum(len(line.text) for line in exchange.lines if line.role != "tool")
        return found[::-1], False

    async def _waiting(self) -> list[Waiting]:
        entries = waiting_entries(await self.services.table.get(head_key(self.conversation)))
        waiting = await self.services.inbox.load(self.conversation, entries)
        return [each for each in waiting if await self._can_be_joined(each)]

    async def _can_be_joined(self, waiting: Waiting) -> bool:
        """A turn that the bot starts has no frames until it runs, and frames cannot mark staff."""
        if isinstance(waiting.event, Outreach) and not waiting.event.as_staff:
            log = FrameLog(self.services.table, self.conversation, key_of(waiting.entry))
            return bool(await log.latest())
        return isinstance(waiting.event, Message)

    def _asked(self, waiting: Waiting) -> Frame:
        reply, event = {"id": f"{self.name}.{key_of(waiting.entry)}"}, waiting.event
        if not isinstance(event, Message):
            return reply
        tap = {"button": event.button} if event.button else {}
        return {**reply, "messageId": event.id, "content": event.text, **tap}

    def _messages(self, exchange: Exchange) -> Iterator[Frame]:
        # Where nobody asked, a failed turn ends with a line for the bot's owner.
        has_report = exchange.outcome in ("failed", "refused") and not exchange.asked
        for line in exchange.lines[:-1] if has_report else exchange.lines:
            if line.role == "tool":
                continue
            role = "assistant" if line.role == "notice" else line.role
            part = Part(line.text, plain=line.verbatim)
            part = part.with_extras(line.files, line.buttons)
            message = {"role": role, "content": line.text, **extras(self.name, [part])}
            message |= {"format": "plain"} if line.verbatim else {}
            message |= {"button": line.tapped} if line.tapped else {}
            yield message | (self._for_drawing(exchange, role, part) if self.draws else {})

    def _for_drawing(self, exchange: Exchange, role: str, part: Part) -> dict[str, object]:
        turn = {"id": f"{self.name}.{exchange.turn}", "stopped": exchange.outcome == "stopped"}
        if role == "user":
            return {**turn, "messageId": exchange.asked[-1] if exchange.asked else None}
        return {**turn, "draw": drawing(self.name, part, Sketch())}


def _cursor(exchange: Exchange) -> str:
    return exchange.key.replace("#", "-")
