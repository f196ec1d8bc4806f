"""Opens the replies of one turn, in each of their three forms."""

import asyncio
import json
from collections.abc import Mapping

from driplet.chat.errors import OutsideWindow
from driplet.chat.file import check_file
from driplet.delivery.driver import TurnOver
from driplet.delivery.fingerprints import call_site, digest
from driplet.delivery.live import LiveReply, Outlet, is_literal
from driplet.delivery.options import StreamOptions
from driplet.delivery.progress import Ending
from driplet.delivery.replay import Replay
from driplet.delivery.results import StreamResult
from driplet.sources.reading import Source
from driplet.text import Document

# Telegram's limit, and the lowest. With no store, an id has to travel as it is.
_MAX_BARE_ID_BYTES = 64


def origin_of_text(source: object, send_options: Mapping[str, object] | None) -> str:
    """Finished text is known by what it says, wherever in the handler it is sent from."""
    return digest(source, dict(send_options or {}))


class Replies:
    def __init__(self, outlet: Outlet, endings: Mapping[str, Ending]) -> None:
        """`endings` are those of the replies that earlier runs of the turn finished."""
        self._outlet = outlet
        self._writer = outlet.driver.delivery.writer
        self._endings = endings
        self._opened: list[LiveReply] = []
        self.closed = False

    def live(self, options: StreamOptions) -> LiveReply:
        return self._open(options, digest(call_site()))

    async def stream(
        self, source: Source, options: StreamOptions, *, in_stream: bool = True
    ) -> StreamResult:
        by_text = is_literal(source) and self._writer.durable
        origin = origin_of_text(source, options.send_options) if by_text else digest(call_site())
        if by_text and (options.files or options.buttons):
            # Not by a file's bytes: a PDF that is made again holds another time.
            origin = digest(origin, [file.name for file in options.files or ()], options.buttons)
        async with self._open(options, origin, in_stream=in_stream) as reply:
            await reply.pipe(source)
        return reply.result

    async def say(self, text: str, options: StreamOptions) -> StreamResult:
        """Send finished text."""
        whole = options.changed({"strategy": "buffer", "typing": False})
        return await self.stream([text], whole, in_stream=False)

    @property
    def agent_tools(self) -> list[str]:
        return [tool for reply in self._opened for tool in reply.agent_tools]

    def cut_short_by(self, error: BaseException) -> bool:
        """Whether this error ended a reply that had said something."""
        return any(reply.error is error and reply.said_something for reply in self._opened)

    async def join(self) -> None:
        """See through the replies that the handler started in other tasks."""
        await asyncio.sleep(0)
        for reply in self._opened:
            await reply.join()

    def _open(self, options: StreamOptions, origin: str, *, in_stream: bool = True) -> LiveReply:
        if self.closed:
            raise TurnOver
        layout = self._writer.layout(options.max_length)
        if options.cursor and not layout.fits(Document("x"), options.cursor):
            raise ValueError(f"the cursor leaves no room in a message of {layout.max_length}")
        for file in options.files or ():
            check_file(file, self._writer.capabilities.files)
        if self._writer.durable:
            check_storable(options)
        elif any(len(id.encode()) > _MAX_BARE_ID_BYTES for id in options.buttons or ()):
            raise ValueError(f"outside a bot, a button's id can have {_MAX_BARE_ID_BYTES} bytes")
        if self._writer.outside_window:
            self._require_template(options)
        replay = Replay(self._outlet.names, self._endings, origin, in_stream=in_stream)
        self._opened.append(LiveReply(self._outlet, replay, options, in_stream=in_stream))
        return self._opened[-1]

    def _require_template(self, options: StreamOptions) -> None:
        limits = self._writer.capabilities
        if not (options.template and limits.takes_templates):
            lack = "no template was given" if limits.takes_templates else "it has no templates"
            hours = (limits.reply_window or 0) / 3600
            raise OutsideWindow(f"the user last wrote over {hours:g} hours ago, and {lack}")


def check_storable(options: StreamOptions) -> None:
    for name in ("send_options", "template"):
        try:
            json.dumps(dict(getattr(options, name) or {}))
        except TypeError as error:
            raise TypeError(f"{name} must be JSON: {error}") from None
