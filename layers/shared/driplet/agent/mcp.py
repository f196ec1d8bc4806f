"""`bot.use_mcp`: a remote server's tools, as `Tool`s like any other."""

import asyncio
import json
import logging
import math
import re
import weakref
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast
from urllib.parse import urlsplit

from mcp import types
from mcp.shared.exceptions import MCPError, SessionNotFoundError

from driplet.agent.confirmation import check_question
from driplet.agent.mcp_session import Endpoint, Session, never_left, root_cause, unlogged
from driplet.agent.mcp_shapes import specs_of, text_of
from driplet.agent.toolbox import ReadSecret
from driplet.agent.tools import Caller, Tool, ToolError
from driplet.chat.parts import Callback
from driplet.llm import ToolSpec
from driplet.turn.transcript import UNKNOWN_OUTCOME

logger = logging.getLogger(__name__)


# How long a reply waits for a server's first list. The listing goes on without it.
PATIENCE_SECONDS = 5.0
FRESH_SECONDS = 300.0
RETRY_SECONDS = 30.0
_LISTING_SECONDS = 30.0
_MAX_PAGES = 100
_MAX_STATUS_CHARS = 200
_SETTING = re.compile(r"\$\{(\w+)\}")
_URL = re.compile(r"https?://[^\s/]\S*")
_HEADER_NAME, _HEADER_VALUE = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII), re.compile("[ -~]*")
_UNREACHABLE = "The tool's server cannot be reached, so nothing was done."


class _BadSetting(Exception):
    """Its text names no value, so it may be logged."""


@dataclass
class _OnLoop:
    """What belongs to one event loop."""

    session: Session | None = None
    listing: asyncio.Task[None] | None = None
    wait_until: float = 0.0


class McpServer:
    """Makes no call until a turn asks for its tools."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        only: Collection[str] | None,
        prefix: str,
        confirm: Collection[str] | Mapping[str, str] | bool = False,
    ) -> None:
        if not isinstance(url, str) or not (_URL.fullmatch(url) or _SETTING.match(url)):
            raise ValueError("use_mcp takes a URL that starts with https:// or http://")
        if not isinstance(headers, Mapping) or not all(map(_is_header, headers.items())):
            raise ValueError("headers must be a dict of names and values, each one line of ASCII")
        if only is not None and not _is_names(only):
            raise TypeError('only must be a list of tool names, such as ["search"]')
        if not (isinstance(confirm, bool) or _is_names(confirm)):
            raise TypeError("confirm must be True, a list of tool names, or a dict of questions")
        names = () if isinstance(confirm, bool) else confirm
        self._confirm_all = confirm is True
        self._questions: Mapping[str, str | bool] = (
            dict(names) if isinstance(names, Mapping) else dict.fromkeys(names, True)
        )
        for question in self._questions.values():
            check_question(question, None)
        if not isinstance(prefix, str) or not re.fullmatch(r"([A-Za-z]\w{0,31})?", prefix, re.A):
            raise ValueError('prefix must be up to 32 letters, digits or _, such as "shop_"')
        self._written = Endpoint(url, dict(headers))
        self._only = None if only is None else frozenset(only)
        self._prefix = prefix
        # For logs. The rest of a URL may be a secret.
        self._host = urlsplit(url).netloc.rpartition("@")[2] or url.partition("/")[0]
        self._endpoint = self._written
        self._tools: Sequence[Tool] | None = None
        self._list_again_at = -math.inf
        self._loops: dict[asyncio.AbstractEventLoop, _OnLoop] = {}
        # `driplet dev` makes a new bot at each save, on the same event loop.
        weakref.finalize(self, _close_sessions, self._loops).atexit = False

    async def list_tools(self, secret: ReadSecret) -> Sequence[Tool]:
        """An old list is given at once, and renewed for later turns."""
        try:
            endpoint = _filled_in(self._written, secret)
        except _BadSetting as error:
            logger.error("The MCP server %s is left out: %s", self._host, error)
            return ()
        if endpoint != self._endpoint:
            self._endpoint, self._list_again_at = endpoint, -math.inf
        here, now = self._here(), asyncio.get_running_loop().time()
        if now >= self._list_again_at and (here.listing is None or here.listing.done()):
            here.listing = asyncio.create_task(self._renew_list())
            here.wait_until = now + PATIENCE_SECONDS
        if self._tools is None and here.listing is not None and not here.listing.done():
            await asyncio.wait([here.listing], timeout=max(0, here.wait_until - now))
            if not here.listing.done():
                logger.warning("The MCP server %s is slow, so this turn goes without", self._host)
        return self._tools or ()

    async def call(self, name: str, arguments: dict[str, Any], callback: Callback) -> str:
        """Raises `ToolError`, with what the model should know."""
        blank = self._endpoint.blank

        async def show(progress: float, total: float | None, message: str | None) -> None:
            text = message or (f"{progress / total:.0%}" if total else "")
            await callback(blank(text)[:_MAX_STATUS_CHARS], keep=False)

        was_sent = False

        async def ask(session: Session) -> types.CallToolResult:
            nonlocal was_sent
            was_sent = False
            client = await session.client()
            was_sent = True
            return await client.call_tool(name, arguments, progress_callback=show)

        try:
            result = await self._in_session(ask)
        except Exception as error:
            logger.warning("The MCP tool %s failed: %s", name, self._describe(error))
            problem = _for_model(error) if was_sent else _UNREACHABLE
        else:
            if not result.is_error:
                return blank(text_of(result))
            problem = text_of(result)
        self._list_again_at = -math.inf  # The tool may have changed or gone.
        raise ToolError(blank(problem))

    async def _renew_list(self) -> None:
        """After a failure the last list stays, so that the model can tell the user what is down."""
        try:
            async with asyncio.timeout(_LISTING_SECONDS):
                listed = await self._in_session(_all_pages)
            self._tools, lasts = self._chosen(listed), FRESH_SECONDS
        except Exception as error:
            logger.error("The MCP server %s gave no tools: %s", self._host, self._describe(error))
            lasts = RETRY_SECONDS
        self._list_again_at = asyncio.get_running_loop().time() + lasts

    def _chosen(self, listed: Mapping[str, types.Tool]) -> list[Tool]:
        wanted = listed.keys() if self._only is None else self._only
        if missing := sorted(wanted - listed.keys()):
            logger.warning("The MCP server %s has no tool %s", self._host, ", ".join(missing))
        # If a name is misspelt or has changed, the tool that it meant must not run unasked.
        if unknown := sorted(self._questions.keys() - listed.keys()):
            logger.error("confirm names %s, which %s lacks: all its tools ask", unknown, self._host)
        asks = self._confirm_all or bool(unknown)
        # Sorted, since a prompt's cache is lost if the order changes.
        tools = [listed[name] for name in sorted(listed.keys() & wanted)]
        return [
            _McpTool(
                spec,
                bool(t.annotations and t.annotations.read_only_hint),
                self._questions.get(t.name, asks),
                t.name,
                self.call,
            )
            for t, spec in zip(tools, specs_of(tools, self._prefix), strict=True)
        ]

    async def _in_session[T](self, work: Callable[[Session], Awaitable[T]]) -> T:
        with unlogged():
            try:
                return await work(session := self._session())
            except SessionNotFoundError:  # The server has forgotten it, and so did nothing.
                session.close()
                return await work(self._session())

    def _session(self) -> Session:
        here = self._here()
        if here.session is not None and here.session.endpoint != self._endpoint:
            here.session.close()
        if here.session is None or here.session.is_over:
            here.session = Session(self._endpoint)
        return here.session

    def _here(self) -> _OnLoop:
        for loop in list(self._loops):
            if loop.is_closed():
                self._loops.pop(loop, None)
        return self._loops.setdefault(asyncio.get_running_loop(), _OnLoop())

    def _describe(self, error: Exception) -> str:
        """Without the error's text, which may quote a header or the user."""
        cause, session = root_cause(error), self._here().session
        status = session.last_status if session else 0
        if not isinstance(cause, MCPError):
            return type(cause).__name__
        return f"HTTP {status}" if status >= 300 else f"MCP error {cause.code}"


@dataclass(frozen=True)
class _McpTool:
    spec: ToolSpec
    repeatable: bool
    confirm: str | bool
    name_on_server: str
    call: Callable[[str, dict[str, Any], Callback], Awaitable[str]] = field(repr=False)

    def in_full(self, arguments: str) -> tuple[str, Mapping[str, Any]]:
        known = self.spec.parameters.get("properties", {}).items()
        defaults = {n: s["default"] for n, s in known if isinstance(s, dict) and "default" in s}
        return arguments, defaults | json.loads(arguments.strip() or "{}")

    def prepare(self, arguments: str) -> Callable[[Caller], Awaitable[str]]:
        try:
            parsed = json.loads(arguments.strip() or "{}")
        except ValueError, RecursionError:
            parsed = None
        if not isinstance(parsed, dict):
            raise ToolError("Invalid arguments. They must be a JSON object.")
        return lambda caller: self.call(self.name_on_server, parsed, caller.callback)


def _close_sessions(loops: Mapping[asyncio.AbstractEventLoop, _OnLoop]) -> None:
    for loop, here in loops.items():
        if here.session is not None and not loop.is_closed():
            loop.call_soon_threadsafe(here.session.close)


async def _all_pages(session: Session) -> dict[str, types.Tool]:
    client, cursor = await session.client(), None
    tools: dict[str, types.Tool] = {}
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            break
    return tools


def _for_model(error: Exception) -> str:
    if never_left(error):
        return _UNREACHABLE
    # An internal error is also how the SDK reports a gateway's, which may follow the effect.
    unclear = (
        types.INTERNAL_ERROR,
        types.CONNECTION_CLOSED,
        types.REQUEST_TIMEOUT,
        types.PARSE_ERROR,
    )
    if isinstance(error, MCPError) and error.code not in unclear:
        return f"The tool's server refused the call: {error.message}"
    return UNKNOWN_OUTCOME


def _is_names(names: object) -> bool:
    is_list = isinstance(names, Collection) and not isinstance(names, str)
    return is_list and all(isinstance(name, str) for name in cast(Collection[object], names))


def _is_header(header: tuple[object, object]) -> bool:
    name, value = header
    if not (isinstance(name, str) and isinstance(value, str)):
        return False
    return bool(_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value.strip()))


def _filled_in(written: Endpoint, secret: ReadSecret) -> Endpoint:
    def setting(name: re.Match[str]) -> str:
        try:
            return secret(name[1])
        except Exception:
            raise _BadSetting(f"{name[1]} is not set") from None

    url = _SETTING.sub(setting, written.url)
    headers = {name: _SETTING.sub(setting, text).strip() for name, text in written.headers.items()}
    if not _URL.fullmatch(url) or not all(map(_is_header, headers.items())):
        raise _BadSetting("a setting does not fit in its URL or header")
    return Endpoint(url, headers)
