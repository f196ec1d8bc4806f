"""Finds the reader for each event of a stream."""

import asyncio
import gc
import traceback
from collections import deque
from collections.abc import Callable

from driplet.chat.parts import Part
from driplet.chat.texts import Texts
from driplet.sources.frameworks.anthropic import Anthropic
from driplet.sources.frameworks.google import GoogleContent, GoogleInteractions
from driplet.sources.frameworks.langgraph import LangGraph
from driplet.sources.frameworks.openai import (
    OpenAIAgents,
    OpenAIChat,
    OpenAIChatHelper,
    OpenAIResponses,
)
from driplet.sources.frameworks.output import Output, unknown
from driplet.sources.frameworks.pydantic_ai import PydanticAI
from driplet.sources.frameworks.strands import Strands

# The loop closes an abandoned chain of generators one by one, and holds the rest until then.
_UNWINDING_SECONDS = 0.05
_READERS = (
    *(OpenAIChat, OpenAIChatHelper, OpenAIResponses, OpenAIAgents, Anthropic),
    *(GoogleContent, GoogleInteractions, PydanticAI, Strands, LangGraph),
)


class Events:
    """Appends the parts that a stream's events stand for to `parts`."""

    def __init__(self, parts: deque[Part], texts: Texts, tools_started: list[str]) -> None:
        self.output = Output(parts, texts, tools_started)
        self._readers = [reader(self.output) for reader in _READERS]
        self._packages: set[str] = set()
        self._leaves_request_open = False
        # The reader that took the last event. It runs for every token, so callers go straight to
        # it, and to `read_another_kind` when it returns False.
        self.read: Callable[[object], bool] = lambda event: False

    def read_another_kind(self, event: object) -> None:
        package = type(event).__module__.partition(".")[0]
        for reader in self._readers:
            if reader.read(event):
                self.read = reader.read
                self._packages.add(package)
                self._leaves_request_open |= reader.leaves_request_open
                return
        # An SDK adds kinds of event in most releases, and those must not break a deployed bot.
        if package not in self._packages or package not in ("openai", "anthropic", "agents"):
            raise unknown(event)

    def closed_early(self, stop: BaseException) -> None:
        if self._leaves_request_open:
            # Whoever keeps the exception would keep the SDK's frames, and so the request.
            traceback.clear_frames(stop.__traceback__)
            asyncio.get_running_loop().call_later(_UNWINDING_SECONDS, gc.collect)

    def finish(self, *, raised: bool) -> deque[Part]:
        for reader in self._readers:
            reader.finish(raised=raised)
        self.output.finish(raised=raised)
        return self.output.parts
