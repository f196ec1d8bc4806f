"""The tools of one turn: the bot's own functions, and those that servers list."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Protocol

from driplet.agent.tools import Caller, Tool, ToolError
from driplet.llm import ToolSpec
from driplet.turn.access import TurnAccess

logger = logging.getLogger(__name__)

# OpenAI refuses a request with more.
MAX_TOOLS = 128

# Gives a setting's value by its name, as `ctx.secret` does.
ReadSecret = Callable[[str], str]


class ToolServer(Protocol):
    async def list_tools(self, secret: ReadSecret) -> Sequence[Tool]:
        """Never raises: a server that fails has no tools."""


class Toolbox:
    def __init__(
        self, functions: Mapping[str, Tool], servers: Sequence[ToolServer], turn: TurnAccess
    ) -> None:
        self._functions = functions
        self._servers = servers
        self._turn = turn
        self._tools: dict[str, Tool] | None = None

    async def open(self) -> Mapping[str, Tool]:
        """The same for the whole turn, since providers' caches and signed reasoning need that."""
        if self._tools is None:
            secret = self._turn.surroundings.secret
            lists = await asyncio.gather(*(server.list_tools(secret) for server in self._servers))
            self._tools = self._tools or self._with([tool for tools in lists for tool in tools])
        return self._tools

    def _with(self, listed: Sequence[Tool]) -> dict[str, Tool]:
        tools = dict(self._functions)
        for tool in listed:
            if len(tools) >= MAX_TOOLS:
                logger.warning("Tools past the first %d are left out: see `only`", MAX_TOOLS)
                break
            if tools.setdefault(tool.spec.name, tool) is not tool:
                logger.warning("A second tool %s is left out: see `prefix`", tool.spec.name)
        for name in self._turn.journal.tools_with_effect:
            tools.setdefault(name, _Gone(name))
        return tools


class _Gone:
    """Stands for a tool that this turn started before a crash, and that is no longer listed.

    Without it, the model would hear that there is no such tool, and not that it may have run.
    """

    repeatable = confirm = False

    def __init__(self, name: str) -> None:
        self.spec = ToolSpec(name, "Not available now.", {"type": "object", "properties": {}})

    def in_full(self, arguments: str) -> tuple[str, Mapping[str, object]]:
        return arguments, {}

    def prepare(self, arguments: str) -> Callable[[Caller], Awaitable[str]]:
        async def refuse(caller: Caller) -> str:
            raise ToolError("This tool is not available now, so nothing was done.")

        return refuse
