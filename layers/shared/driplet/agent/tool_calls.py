"""Runs the tools that the model asks for in one answer: each once, and within limits."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import astuple, replace
from functools import partial
from itertools import groupby

from driplet.agent.confirmation import ASKED, BEHIND_A_QUESTION, NOT_RUN, question_for
from driplet.agent.tools import Caller, Tool, ToolError
from driplet.chat.parts import Merge, Status
from driplet.turn.access import TurnAccess
from driplet.turn.journal import ConfirmationWanted, ModelRound, StepStarted, ToolResult, ToolUse
from driplet.turn.steps import Interrupted
from driplet.turn.transcript import UNKNOWN_OUTCOME

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 120.0
MAX_RESULT_CHARS = 20_000
# For all results of one answer. Once that is used up, each still gets enough to say how it went.
MAX_TOTAL_CHARS = 60_000
_LEAST_RESULT_CHARS = 300
_CUT = "\n[The rest of this result is left out.]"
# The name of the round that settles an earlier turn's question, which no model has a part in.
SETTLING = "confirmation"


class ToolCalls:
    def __init__(self, tools: Mapping[str, Tool], turn: TurnAccess, ctx: object) -> None:
        self._tools = tools
        self._turn = turn
        self._ctx = ctx
        self._statuses: asyncio.Queue[Status | None] = asyncio.Queue()
        self._chars_left = MAX_TOTAL_CHARS
        # A call waits for the user's Yes, so the answer ends with this round.
        self.has_asked = False

    async def record(self, asked: ModelRound) -> None:
        # The start of a tool that is not repeatable is stored anyway, and takes this with it.
        await self._turn.steps.record(asked, save=self._is_repeatable(asked.calls[0]))

    async def run(self, asked: ModelRound, results: list[ToolResult]) -> AsyncGenerator[Status]:
        """Yields the tools' statuses, and adds their results to `results` in the order asked."""
        running = asyncio.create_task(self._run_all(asked))
        running.add_done_callback(lambda _: self._statuses.put_nowait(None))
        try:
            while (status := await self._statuses.get()) is not None:
                yield status
            results += self._within_total(await running)
        finally:
            running.cancel()
            await asyncio.wait([running])

    async def _run_all(self, asked: ModelRound) -> list[ToolResult]:
        """Repeatable tools that follow each other run side by side, and any other by itself."""
        results: list[ToolResult] = []
        numbered = ((f"{asked.name}.{n}", use) for n, use in enumerate(asked.calls))
        runs = groupby(numbered, lambda call: self._is_repeatable(call[1]) or call[0])
        groups = [list(group) for _, group in runs]
        for group, following in zip(groups, [*groups[1:], []], strict=True):
            # The next tool's start is stored at once, and takes this result with it.
            save = not following or self._is_repeatable(following[0][1])
            results += await asyncio.gather(*(self._run_one(*call, save) for call in group))
        return results

    async def _run_one(self, name: str, use: ToolUse, save: bool) -> ToolResult:
        work: Callable[[], Awaitable[object]]
        try:
            work, repeatable = self._work_for(use, is_settling=name.startswith(SETTLING))
        except ToolError as error:
            work = partial(asyncio.sleep, 0, self._result(str(error), is_error=True))
            repeatable = True
        step = StepStarted(name, repeatable, use)
        was_finished = name in self._turn.journal.finished
        try:
            value = await self._turn.steps.run(step, work, f"the tool {use.tool}", save=save)
        except Interrupted:
            return ToolResult(UNKNOWN_OUTCOME, True)
        result = ToolResult(*value)
        self.has_asked |= result.text == ASKED and self._turn.journal.wanted is not None
        for fields in result.statuses if was_finished else ():
            self._statuses.put_nowait(Status(*fields))
        return result

    def _work_for(
        self, use: ToolUse, *, is_settling: bool
    ) -> tuple[Callable[[], Awaitable[object]], bool]:
        """With whether it is safe to repeat."""
        journal = self._turn.journal
        if is_settling and journal.settled and journal.settled.answer != "yes":
            raise ToolError(NOT_RUN[journal.settled.answer])
        if self.has_asked:
            raise ToolError(BEHIND_A_QUESTION)
        if (tool := self._tools.get(use.tool)) is None:
            raise ToolError(f"There is no such tool. Use one of: {', '.join(self._tools)}")
        call = tool.prepare(use.arguments)
        if tool.confirm and not is_settling:
            return partial(self._want_confirmation, tool, use), True
        return partial(self._call, use.tool, call), tool.repeatable

    async def _want_confirmation(self, tool: Tool, use: ToolUse) -> ToolResult:
        arguments, values = tool.in_full(use.arguments)
        question = question_for(use.tool, tool.confirm, values, self._turn.texts)
        wanted = ConfirmationWanted(replace(use, arguments=arguments), question)
        await self._turn.steps.record(wanted)
        return self._result(ASKED)

    async def _call(self, name: str, call: Callable[[Caller], Awaitable[str]]) -> ToolResult:
        showing: list[Status] = []

        async def callback(text: str, *, keep: bool = True, merge: Merge = "replace") -> None:
            status = Status(text, keep, merge)
            if text.strip():
                showing[:] = [*showing, status] if merge == "append" else [status]
                self._statuses.put_nowait(status)
            await asyncio.sleep(0)

        try:
            async with asyncio.timeout(TIMEOUT_SECONDS) as limit:
                return self._result(await call(Caller(self._ctx, callback)), showing)
        except ToolError as error:
            text = str(error)
        except Exception as error:
            logger.exception("The tool %s failed", name)
            failed = f"The tool failed. {type(error).__name__}: {error}"
            text = UNKNOWN_OUTCOME if limit.expired() else failed
        return self._result(text, showing, is_error=True)

    def _result(
        self, text: str, statuses: Sequence[Status] = (), *, is_error: bool = False
    ) -> ToolResult:
        # Blanked before it is cut, or the cut could leave half of a secret.
        text = self._turn.surroundings.redact(text[: 2 * MAX_RESULT_CHARS])
        return ToolResult(cut(text, MAX_RESULT_CHARS), is_error, [astuple(s) for s in statuses])

    def _within_total(self, results: Sequence[ToolResult]) -> list[ToolResult]:
        """What a short result does not need of its share goes to the longer ones."""
        shares, left = {}, len(results)
        for position in sorted(range(left), key=lambda position: len(results[position].text)):
            shares[position] = max(_LEAST_RESULT_CHARS, self._chars_left // left)
            self._chars_left -= min(shares[position], len(results[position].text))
            left -= 1
        return [each._replace(text=cut(each.text, shares[n])) for n, each in enumerate(results)]

    def _is_repeatable(self, use: ToolUse) -> bool:
        tool = self._tools.get(use.tool)
        return tool is not None and tool.repeatable and not tool.confirm


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: max(0, most - len(_CUT))] + _CUT
