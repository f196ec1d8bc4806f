"""What a handler is given."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Protocol, Unpack

from driplet.bot.ai import AI
from driplet.chat.incoming import Message, Photo
from driplet.delivery.events import StreamResult
from driplet.delivery.live import LiveReply
from driplet.delivery.options import StreamKeywords, StreamOptions
from driplet.delivery.speaker import Speaker
from driplet.llm import Model
from driplet.sources.reading import Source

if TYPE_CHECKING:
    from driplet.bot.router import Bot


class Backend(Protocol):
    """What a turn needs from outside: the runtime when deployed, `BotTester` in tests."""

    @property
    def model(self) -> Model: ...

    @property
    def max_tokens(self) -> int: ...

    async def history(self, max_chars: int) -> list[tuple[str, str]]: ...

    async def erase_history(self) -> None: ...

    async def download(self, photo: str) -> Photo: ...

    def redact(self, text: str) -> str:
        """The text without any of the deployment's secrets."""


class Context:
    def __init__(self, bot: Bot, message: Message, speaker: Speaker, backend: Backend) -> None:
        self.bot = bot
        self.message = message
        # Set for a `when` handler.
        self.match: re.Match[str] | None = None
        self.ai = AI(self, speaker, backend)
        self._speaker = speaker

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def argument(self) -> str:
        """What follows the command."""
        return self.message.argument

    async def reply(self, text: str, **options: Unpack[StreamKeywords]) -> StreamResult:
        """Send finished text, split as needed."""
        if not isinstance(text, str):
            raise TypeError(f"reply takes a str, not {type(text).__name__}; see ctx.stream")
        return await self._speaker.say(text, StreamOptions().changed(options))

    async def stream(
        self,
        source: Source,
        options: StreamOptions | None = None,
        /,
        **keywords: Unpack[StreamKeywords],
    ) -> StreamResult:
        """Show the source as it comes, in the best way that this chat allows."""
        return await self._speaker.stream(source, (options or StreamOptions()).changed(keywords))

    def live(
        self, options: StreamOptions | None = None, /, **keywords: Unpack[StreamKeywords]
    ) -> LiveReply:
        """The push form of `stream`: `async with ctx.live() as reply`."""
        return self._speaker.live((options or StreamOptions()).changed(keywords))
