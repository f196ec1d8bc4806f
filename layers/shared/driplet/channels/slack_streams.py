"""A Slack thread, where a reply can be a native stream with task cards and a stop button."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from driplet.channels import calls
from driplet.channels.slack_api import SlackApi
from driplet.channels.slack_chat import SlackChat, buttons_block
from driplet.chat.errors import MarkupRefused, MessageGone, Refused, SendError
from driplet.chat.incoming import Address
from driplet.chat.target import Capabilities, NativeStream, Outgoing

# Slack states neither limit. Streams are reported to end at about 11,000 bytes, task cards
# included, and after about five minutes.
_STREAM = NativeStream("slack_markdown", max_bytes=9000, seconds=270, throttle=0.25)
_TIDYING_SECONDS = 5.0
_MAX_TITLE_LENGTH = 120
_MAX_OPEN_CARDS = 10
# With no space after it, a full stop may be part of a number or an address.
_BETWEEN_SENTENCES = re.compile(r".\n|[.!?:…]\s|[。！？]", re.S)

Chunk = dict[str, str]


@dataclass(frozen=True)
class _Cards:
    """The status that a stream shows, as one card for each line."""

    titles: tuple[str, ...] = ()
    # The number of the first of them, and how much of the text stands above them.
    first: int = 0
    after: int = 0

    def chunks(self, status: str) -> list[Chunk]:
        return [
            {"type": "task_update", "id": f"task{number}", "title": title, "status": status}
            for number, title in enumerate(self.titles, self.first)
        ]


class SlackThread(SlackChat):
    def __init__(self, api: SlackApi, address: Address) -> None:
        super().__init__(api, address)
        user, team = address.route.get("user"), address.route.get("team")
        self._bot = address.route.get("bot")
        self._recipient = {"recipient_user_id": user or None, "recipient_team_id": team or None}
        # Outside a direct chat, Slack streams only to a named person.
        if (user and team) or not address.in_group:
            self.capabilities: Capabilities = replace(self.capabilities, native=_STREAM)
        # By message id. Another worker needs none of it, since it never adds to this one's stream.
        self._cards: dict[str, _Cards] = {}
        self._shows_status = False

    async def typing(self) -> None:
        self._shows_status = True
        await self._set_status("is thinking…")

    async def dismiss(self) -> None:
        """Any message would have cleared the status line."""
        if self._shows_status:
            await self._set_status("")

    async def ping(self) -> None:
        """Follows a send of unknown outcome, which may have left a stream and its stop button."""
        await super().ping()
        lost = None
        with suppress(SendError, TimeoutError):
            async with asyncio.timeout(_TIDYING_SECONDS):
                lost = await self._find_lost_stream()
        if lost:
            with suppress(Refused, MessageGone):  # Slack refuses to stop one that is no stream.
                await self._api.call("chat.stopStream", {"channel": self._channel, "ts": lost})
                await self.delete(lost)
        await self._set_session("active")

    async def start_stream(self, message: Outgoing) -> str:
        chunks, cards = _additions(message, _Cards())
        place = {"channel": self._channel, "thread_ts": self._thread}
        fields = calls.merged(place, self._recipient, {"chunks": chunks})
        # At the same time, so that the text does not wait for the button.
        button = asyncio.create_task(self._set_session("processing")) if message.can_stop else None
        try:
            message_id = (await self._api.call("chat.startStream", fields))["ts"].id
        except SendError:
            if button:
                await button
                await self._set_session("active")
            raise
        if button:
            await button
        self._cards[message_id] = cards
        return message_id

    async def append_stream(self, message_id: str, message: Outgoing) -> None:
        chunks, cards = _additions(message, self._cards[message_id])
        await self._continue("chat.appendStream", message_id, {"chunks": chunks})
        self._cards[message_id] = cards

    async def stop_stream(self, message_id: str, message: Outgoing | None = None) -> None:
        cards = self._cards.get(message_id, _Cards())
        # Slack shows a card that is left in progress as an error.
        chunks = _additions(message, cards)[0] if message else cards.chunks("complete")
        blocks = [buttons_block(message.buttons)] if message and message.buttons else None
        fields = {"chunks": chunks or None, "blocks": blocks, "session_status": "active"}
        await self._continue("chat.stopStream", message_id, fields)

    async def _find_lost_stream(self) -> str | None:
        """It would be the bot's newest message."""
        if not self._bot:  # In a bot of someone's own, other code may be streaming here too.
            return None
        since = f"{time.time() - _STREAM.seconds:.0f}"
        query = {"channel": self._channel, "ts": self._thread or "", "oldest": since}
        posts = (await self._api.get("conversations.replies", query))["messages"]
        own = [post["ts"].id for post in posts if post["user"].id == self._bot]
        return own[-1] if own and own[-1] not in self._cards else None

    async def _continue(self, method: str, message_id: str, fields: dict[str, Any]) -> None:
        try:
            await self._api.call(
                method, calls.merged({"channel": self._channel, "ts": message_id}, fields)
            )
        except MessageGone:  # Slack has closed the stream, but leaves its stop button to the app.
            await self._set_session("active")
            raise

    async def _set_session(self, status: str) -> None:
        await self._api.set_session(self._channel, self._thread, status)

    async def _set_status(self, status: str) -> None:
        fields = {"channel_id": self._channel, "thread_ts": self._thread, "status": status}
        await self._api.call("assistant.threads.setStatus", fields)


def _additions(message: Outgoing, shown: _Cards) -> tuple[list[Chunk], _Cards]:
    """The chunks that bring a stream up to this message, and the cards that it then has."""
    before, text = message.text[: message.streamed], message.text[message.streamed :]
    follows_card = shown.after == len(before)
    if follows_card and text and before and not _BETWEEN_SENTENCES.match(before[-1] + text[0]):
        raise MarkupRefused("a task card would split this sentence")
    # The status that is kept ends the final text, where its cards may already say it.
    if message.final and follows_card and text.strip() == "\n".join(shown.titles):
        text = ""
    added = [{"type": "markdown_text", "text": text}] if text else []
    lines = [line for line in message.status.splitlines() if line.strip()][-_MAX_OPEN_CARDS:]
    titles = tuple(map(_title, lines))
    if titles == shown.titles:
        return added, shown
    length = len(before) + len(text)
    # A status replaces the last one in its cards, unless text has come between them.
    replaced = min(len(titles), len(shown.titles)) if shown.after == length else 0
    first = shown.first if replaced else shown.first + len(shown.titles)
    cards = _Cards(titles, first, length if titles else shown.after)
    return [*shown.chunks("complete")[replaced:], *added, *cards.chunks("in_progress")], cards


def _title(line: str) -> str:
    # The webhook imports this module, and must not load the Markdown code.
    from driplet.text.dialects import without_slack_mentions

    line = without_slack_mentions(line)
    return line if len(line) <= _MAX_TITLE_LENGTH else line[: _MAX_TITLE_LENGTH - 1] + "…"
