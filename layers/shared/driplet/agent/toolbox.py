"""The tools of one turn: the bot's own functions, and those that servers list."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from driplet.agent.tools import Tool

logger = logging.getLogger(__name__)

# Gives a setting's value by its name, as `ctx.secret` does.
ReadSecret = Callable[[str], str]


class ToolServer(Protocol):
    async def list_tools(self, secret: ReadSecret) -> Sequence[Tool]:
        """Never raises: a server that fails has no tools."""


class Toolbox:
    def __init__(
        self, functions: Mapping[str, Tool], servers: Sequence[ToolServer], secret: ReadSecret
    ) -> None:
        self._functions = functions
        self._servers = servers
        self._secret = secret
        self._tools: dict[str, Tool] | None = None

    async def open(self) -> Mapping[str, Tool]:
        """The same for the whole turn, since providers' caches and signed reasoning need that."""
        if self._tools is None:
            tools = dict(self._functions)
            lists = (server.list_tools(self._secret) for server in self._servers)
            for listed in await asyncio.gather(*lists):
                for tool in listed:
                    if tools.setdefault(tool.spec.name, tool) is not tool:
                        logger.warning(
                            "A server's tool %s is left out, because another tool has that name."
                            " Give use_mcp a `prefix`",
                            tool.spec.name,
                        )
            self._tools = self._tools or tools
        return self._tools
