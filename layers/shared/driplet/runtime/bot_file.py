"""Loads the author's bot from its file."""

import logging
import threading
from pathlib import Path

import anyio

from driplet.bot.context import Context
from driplet.bot.router import Bot, Route
from driplet.channels.registry import switched_on
from driplet.chat.incoming import Message
from driplet.runtime.bot_code import drop_bytecode, entry_file, file_versions, new_module
from driplet.runtime.services import Services
from driplet.runtime.settings import SettingError
from driplet.turn.bot_loop import BotLoop

logger = logging.getLogger(__name__)

# Under `driplet dev`, all function instances share one process, and so its modules.
_loading = threading.Lock()


class BotNotLoaded(Exception):
    pass


def load_bot(path: Path) -> Bot:
    """Runs the file or package. Modules beside it can be imported, and can import it."""
    if not (path := entry_file(path)).is_file():
        raise BotNotLoaded(f"{path} is not a Python file")
    with _loading:
        module = new_module(path)
        # Not through the loader, whose own frames would fill a traceback.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    bot = getattr(module, "bot", None)
    if not isinstance(bot, Bot):
        raise BotNotLoaded(f"{path} must define `bot = Bot()`")
    return bot


class _BrokenBot(Bot):
    """Fails every turn, so that users get an apology and the owner a failure record."""

    def route(self, message: Message) -> tuple[Route, None]:
        return Route(_fail), None


async def _fail(ctx: Context) -> None:
    raise BotNotLoaded("the bot's file did not load; see the error logged at start")


class BotFile:
    """The bot in a file. With `watch`, it is loaded again whenever any of its files changes.

    It is loaded on the thread that runs it, and again for a new thread, because what it opens at
    import may belong to one thread or one event loop.
    """

    def __init__(self, path: Path, bot_loop: BotLoop | None = None, *, watch: bool = True) -> None:
        self._bot_loop = bot_loop or BotLoop(threaded=False)
        self._path = path
        self._watch = watch
        self._loaded: tuple[object, Bot] | None = None
        # Why the file did not load, if it did not.
        self.error: BaseException | None = None
        self()

    def __call__(self) -> Bot:
        files = file_versions(self._path) if self._watch else {}
        version = (files, self._bot_loop.thread)
        if self._loaded is None or self._loaded[0] != version:
            for file in files:
                drop_bytecode(file)
            try:
                bot = self._bot_loop.call_outside_loop(lambda: load_bot(self._path))
                self._loaded, self.error = (version, bot), None
            except (Exception, SystemExit) as error:
                logger.exception("Could not load %s", self._path.name)
                self._loaded, self.error = (version, _BrokenBot()), error
        return self._loaded[1]


def start_bot(services: Services, path: Path) -> BotFile:
    """Load at start all that the first reply would otherwise wait for."""
    services.http()
    anyio.get_available_backends()  # httpx would load its sockets at the first call.
    for name in switched_on(services.settings):
        try:
            services.channel(name)
        except SettingError as error:
            logger.error("A channel cannot be used: %s", error)
    try:
        services.model()
    except ValueError as error:
        logger.warning("The model cannot be used: %s", error)
    # `driplet dev` names the file. On Lambda, none can change.
    if app := services.settings.get("DRIPLET_APP"):
        return BotFile(Path(app), services.bot_loop)
    return BotFile(path, services.bot_loop, watch=False)
