"""One answer from the model: rounds of text and tool calls, as a stream source.

Each round that asked for tools, and each tool's result, is noted in the turn's journal. A turn
that runs again replays them, so neither is paid for or done twice.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import astuple, dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING

from driplet.bot.tools import Tool
from driplet.chat.parts import Merge, Status
from driplet.delivery.speaker import Speaker
from driplet.llm import AIError, ChatMessage, End, Request, Text, ToolCall, hide_reasoning

if TYPE_CHECKING:
    from driplet.bot.context import Backend, Context

_GO_ON = (
    "Your answer was interrupted. The user has already received the text above. "
    "Continue from exactly where it ends, without repeating any of it or mentioning this."
)
_MAX_CALLS_PER_ROUND = 16


@dataclass
class Generation:
    ctx: Context
    speaker: Speaker
    backend: Backend
    # Tells this answer's notes from those of others in the turn.
    name: str
    tools: Mapping[str, Tool] = field(default_factory=dict)
    # What the user already has from a worker that died.
    delivered: str = ""
    end_reason: str = ""

    async def run(self, request: Request) -> AsyncGenerator[str | Status]:
        journal, assistant = self.speaker.line.journal, self.ctx.bot.assistant
        messages, gap = list(request.messages), ""
        specs = tuple(tool.spec for tool in self.tools.values())
        unasked = self.delivered
        for number in count():
            note = f"{self.name}.round{number}"
            if note in journal.notes:
                text, calls = journal.notes[note][0], [ToolCall(*c) for c in journal.notes[note][1]]
                if text and not self.delivered:
                    yield gap + text
            else:
                if unasked:
                    messages += [ChatMessage("assistant", unasked), ChatMessage("user", _GO_ON)]
                may_call = bool(specs) and number < assistant.max_tool_rounds
                ask = replace(request, messages=tuple(messages), tools=specs, allow_tools=may_call)
                tokens, calls, unasked = list[str](), [], ""
                async with aclosing(self._ask(ask, calls)) as answer:
                    async for token in answer:
                        yield token if tokens else gap + token
                        tokens.append(token)
                if not (calls and may_call) or self.end_reason in ("refusal", "length"):
                    return
                text, calls = "".join(tokens), calls[:_MAX_CALLS_PER_ROUND]
                journal.note(note, [text, [astuple(call) for call in calls]])
                await journal.flush()
            gap = "\n\n" if text or gap else ""
            messages.append(ChatMessage("assistant", text, tool_calls=tuple(calls)))
            for position, call in enumerate(calls):
                async with aclosing(self._use(call, f"{note}.call{position}")) as statuses:
                    async for status in statuses:
                        yield status
                result = journal.notes[f"{note}.call{position}"]
                messages.append(
                    ChatMessage("tool", result["text"], (), (), call.id, result["is_error"])
                )

    async def _ask(self, request: Request, calls: list[ToolCall]) -> AsyncGenerator[str]:
        """Yields the round's text, and adds its tool calls to `calls`."""
        count_metric = self.speaker.line.count
        events = self.backend.model.stream(request)
        try:
            async with aclosing(hide_reasoning(events, self.ctx.bot.assistant.think_tags)) as shown:
                async for event in shown:
                    match event:
                        case Text(text):
                            yield text
                        case ToolCall():
                            calls.append(event)
                        case End():
                            self.end_reason = event.reason
                            count_metric("ModelInputTokens", event.input_tokens)
                            count_metric("ModelOutputTokens", event.output_tokens)
        except AIError:
            count_metric("ModelErrors", 1)
            raise

    async def _use(self, call: ToolCall, note: str) -> AsyncGenerator[Status]:
        """Yields the tool's statuses, and leaves its result in the journal under `note`."""
        if done := self.speaker.line.journal.notes.get(note):
            for fields in done["statuses"]:
                yield Status(*fields)
            return
        statuses: asyncio.Queue[Status | None] = asyncio.Queue()
        running = asyncio.create_task(self._run_tool(call, note, statuses))
        running.add_done_callback(lambda _: statuses.put_nowait(None))
        try:
            while (status := await statuses.get()) is not None:
                yield status
            await running
        finally:
            running.cancel()
            await asyncio.wait([running])

    async def _run_tool(self, call: ToolCall, note: str, out: asyncio.Queue[Status | None]) -> None:
        showing: list[Status] = []

        async def callback(text: str, *, keep: bool = True, merge: Merge = "replace") -> None:
            status = Status(text, keep, merge)
            if text.strip():
                showing[:] = [*showing, status] if merge == "append" else [status]
                out.put_nowait(status)
            await asyncio.sleep(0)

        if tool := self.tools.get(call.name):
            supplied = {"ctx": self.ctx, "callback": callback}
            with self.speaker.line.names.under(note):
                text, is_error = await tool.run(call.arguments, supplied)
        else:
            text, is_error = f"There is no such tool. Use one of: {', '.join(self.tools)}", True
        result = {
            "text": self.backend.redact(text),
            "is_error": is_error,
            "statuses": [astuple(status) for status in showing],
        }
        self.speaker.line.journal.note(note, result)
        await self.speaker.line.journal.flush()
