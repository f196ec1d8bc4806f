"""A model that follows a script."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Sequence

from driplet.llm import End, Event, Request, Text, ToolCall

ScriptedAnswer = str | Sequence[str | float | ToolCall | End | Exception]


class MockModel:
    """Gives these answers, one per request.

    An answer is a text, or a list of tokens, pauses in seconds, tool calls and errors to raise.
    """

    def __init__(self, answers: Iterable[ScriptedAnswer] = ()) -> None:
        self.answers = deque([answers] if isinstance(answers, str) else answers)
        self.requests: list[Request] = []

    async def stream(self, request: Request) -> AsyncGenerator[Event]:
        self.requests.append(request)
        if not self.answers:
            raise AssertionError("the model was asked, but has no answer left: see `answers=`")
        answer, end = self.answers.popleft(), End("stop")
        for step in [answer] if isinstance(answer, str) else answer:
            match step:
                case str():
                    yield Text(step)
                case ToolCall():
                    end = End("tool_calls")
                    yield step
                case End():
                    end = step
                case Exception():
                    raise step
                case _:
                    await asyncio.sleep(step)
        yield end
