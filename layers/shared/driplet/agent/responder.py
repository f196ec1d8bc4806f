"""The assistant's answer to a message: rounds of text and tool calls, as a stream source.

Each round that asked for tools is journalled, and each tool is a step. A turn that runs again
replays both, so neither is paid for or done twice.
"""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing
from itertools import count
from typing import Any

from driplet.agent.assistant import Assistant
from driplet.agent.files import Files, read_files
from driplet.agent.prompt import Prompt, with_context
from driplet.agent.rounds import Round, going_on_from, said_once
from driplet.agent.tool_calls import SETTLING, ToolCalls
from driplet.agent.toolbox import Toolbox
from driplet.agent.tools import Tool
from driplet.chat.parts import Notice, Part, Shortfall, Status
from driplet.delivery.live import ResumableSource
from driplet.delivery.results import StreamResult
from driplet.llm import AIError, ContextFullError, ImagesRefusedError, Request
from driplet.turn.access import TurnAccess
from driplet.turn.journal import ModelRound, ToolResult, ToolUse
from driplet.turn.transcript import as_question

logger = logging.getLogger(__name__)

_MAX_CALLS_PER_ROUND = 16


class Responder(ResumableSource):
    def __init__(
        self, turn: TurnAccess, assistant: Assistant, toolbox: Toolbox, ctx: object
    ) -> None:
        """`ctx` is only handed on, to tools and to the `context` function."""
        self._turn = turn
        self._assistant = assistant
        self._toolbox = toolbox
        self._tools: Mapping[str, Tool] = {}
        self._ctx = ctx
        self._name = turn.names.take("answer")
        self._said_something = False
        self._files = Files()

    def __await__(self) -> Generator[Any, None, StreamResult]:
        return self._turn.replies.stream(self, self._assistant.stream_options).__await__()

    async def __aiter__(self) -> AsyncGenerator[str | Status]:
        async with aclosing(said_once(self._turn, f"{self._name}.whole", self.parts(""))) as parts:
            async for part in parts:
                if isinstance(part, Shortfall):
                    yield self._turn.texts.notice_of(part, after_text=self._said_something)
                elif isinstance(part, str | Status):
                    yield part

    async def parts(self, delivered: str) -> AsyncGenerator[Part]:
        self._said_something = bool(delivered)
        try:
            async with aclosing(self._converse(await self._prepare(), delivered)) as parts:
                async for part in parts:
                    self._said_something |= isinstance(part, str) and not part.isspace()
                    yield part
        except AIError as error:
            logger.error("The model failed: %r", error)
            self._turn.count("ModelErrors")
            yield Shortfall("error", f"{type(error).__name__}: {error}", self._apology())
        if self._files.unread or self._has_nothing_to_ask:
            texts, is_withheld = self._turn.texts, self._turn.message.kind == "withheld"
            notice = self._files.notice(texts, answered=self._said_something)
            yield Notice(texts.withheld if is_withheld else notice)

    @property
    def _has_nothing_to_ask(self) -> bool:
        message = self._turn.message
        lost_something = bool(self._files.unread) or message.kind in ("unreadable", "withheld")
        return lost_something and not (message.has_words or self._files)

    async def _converse(self, prompt: Prompt, delivered: str) -> AsyncGenerator[Part]:
        turn, gap, unmentioned = self._turn, "", delivered
        tool_calls = ToolCalls(self._tools, turn, self._ctx)
        if settled := turn.journal.settled:
            settling, outcome = ModelRound(SETTLING, "", [settled.call]), list[ToolResult]()
            async with aclosing(tool_calls.run(settling, outcome)) as statuses:
                async for status in statuses:
                    yield status
            prompt.add_settled(settling, outcome)
        for number in count():
            name = f"{self._name}.{number}"
            if (asked := turn.journal.rounds.get(name)) is not None:
                if asked.text and not delivered:
                    yield gap + asked.text
            else:
                prompt.rounds += going_on_from(unmentioned)
                said, unmentioned = Round(), ""
                may_call = bool(self._tools) and number < self._assistant.max_tool_rounds
                async with aclosing(self._ask(said, prompt, may_call, gap)) as parts:
                    async for part in parts:
                        yield part
                if not (said.calls and may_call) or said.end.reason in ("refusal", "length"):
                    if shortfall := self._shortfall_of(said, delivered):
                        yield shortfall
                    return
                calls = said.calls[:_MAX_CALLS_PER_ROUND]
                uses = tuple(ToolUse(call.id, call.name, call.arguments) for call in calls)
                question = None if number else prompt.question
                asked = ModelRound(name, said.text, uses, said.end.provider_state, question)
                await tool_calls.record(asked)
            gap = "\n\n" if asked.text or gap else ""
            results: list[ToolResult] = []
            async with aclosing(tool_calls.run(asked, results)) as statuses:
                async for status in statuses:
                    yield status
            if tool_calls.has_asked:
                return
            prompt.add_round(asked, results)

    async def _ask(
        self, said: Round, prompt: Prompt, may_call: bool, gap: str
    ) -> AsyncGenerator[Part]:
        """Asks again, with less, for as long as that can help."""
        turn, assistant = self._turn, self._assistant
        # Some models say nothing after a tool's result, and do answer when asked again.
        spare_tries = 1 if prompt.rounds else 0
        while not self._has_nothing_to_ask:
            earlier = prompt.earlier_turns()
            request = Request(
                (*earlier, *prompt.this_turn()),
                system=assistant.persona,
                tools=tuple(tool.spec for tool in self._tools.values()),
                allow_tools=may_call,
                max_tokens=turn.surroundings.max_tokens,
                temperature=assistant.temperature,
                timeout=assistant.timeout,
                stable_messages=len(earlier),
            )
            try:
                async with aclosing(said.ask(request, turn, assistant, gap)) as parts:
                    async for part in parts:
                        yield part
            except ContextFullError:
                shrank = turn.halve_history() or prompt.halve_results()
                if not (shrank or prompt.files.give_up_some(texts_too=True)):
                    raise
                prompt.history = await turn.history(assistant.history_chars)
            except ImagesRefusedError:
                if not prompt.files.give_up_some():
                    raise
            else:
                turn.keep_history_cut()
                is_empty = said.end.reason == "stop" and not (said.text.strip() or said.calls)
                if not (is_empty and spare_tries):
                    return
                spare_tries -= 1

    def _shortfall_of(self, last: Round, delivered: str) -> Shortfall | None:
        if last.end.reason == "refusal" and self._turn.unprompted:
            raise AIError("it refused")
        if last.end.reason == "refusal":
            return Shortfall("refusal", notice=self._assistant.refusal_message)
        if last.text.strip():
            return Shortfall("cut_off") if last.end.reason == "length" else None
        if last.end.reason == "stop" and (delivered or self._has_nothing_to_ask):
            return None
        raise AIError(f"it gave no answer (end reason: {last.end.reason})")

    def _apology(self) -> str | None:
        if self._turn.unprompted:  # Whoever asked for nothing is owed none.
            return None if self._said_something else ""
        if tools := self._turn.journal.tools_with_effect:
            return self._turn.texts.apology(tools)
        return None if self._said_something else self._assistant.error_message

    async def _prepare(self) -> Prompt:
        turn = self._turn
        unheard = await turn.listen()
        history, question, self._files, self._tools = await asyncio.gather(
            turn.history(self._assistant.history_chars),
            self._question(),
            read_files(turn.message, unheard),
            self._toolbox.open(),
        )
        return Prompt(history, question, self._files)

    async def _question(self) -> str:
        first_round = self._turn.journal.rounds.get(f"{self._name}.0")
        if first_round is not None and first_round.question is not None:
            return first_round.question
        function = self._assistant.context
        retrieved = function and function(self._ctx)
        retrieved = await retrieved if inspect.isawaitable(retrieved) else retrieved
        if not isinstance(retrieved, str | None):
            raise TypeError(f"`context` must return a str or None, not {type(retrieved).__name__}")
        return with_context(as_question(self._turn.message), retrieved or "")
