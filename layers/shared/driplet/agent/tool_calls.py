"""Runs the tools that the model asks for in one answer: each once, and within limits."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from itertools import groupby

from driplet.agent.tools import Caller, Tool, ToolError
from driplet.chat.parts import Merge, Status
from driplet.turn.access import TurnAccess
from driplet.turn.journal import ModelRound, StepStarted, ToolResult, ToolUse
from driplet.turn.steps import Interrupted
from driplet.turn.transcript import UNKNOWN_OUTCOME

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 120.0
MAX_RESULT_CHARS = 20_000
# For all results of one answer. Once that is used up, each still gets enough to say how it went.
MAX_TOTAL_CHARS = 60_000
_LEAST_RESULT_CHARS = 300
_CUT = "\n[The rest of this result is left out.]"


class ToolCalls:
    def __init__(self, tools: Mapping[str, Tool], turn: TurnAccess, ctx: object) -> None:
        self._tools = tools
        self._turn = turn
        self._ctx = ctx
        self._statuses: asyncio.Queue[Status | None] = asyncio.Queue()
        self._chars_left = MAX_TOTAL_CHARS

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
            if use.tool not in self._tools:
                raise ToolError(f"There is no such tool. Use one of: {', '.join(self._tools)}")
            work = partial(self._call, use.tool, self._tools[use.tool].prepare(use.arguments))
            step = StepStarted(name, self._is_repeatable(use), use)
        except ToolError as error:
            work = partial(asyncio.sleep, 0, self._result(str(error), is_error=True))
            step = StepStarted(name, True, use)
        was_finished = name in self._turn.journal.finished
        try:
            value = await self._turn.steps.run(step, work, f"the tool {use.tool}", save=save)
        except Interrupted:
            return ToolResult(UNKNOWN_OUTCOME, True)
        result = ToolResult(*value)
        for fields in result.statuses if was_finished else ():
            self._statuses.put_nowait(Status(*fields))
        return result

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
        return use.tool in self._tools and self._tools[use.tool].repeatable


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: max(0, most - len(_CUT))] + _CUT
