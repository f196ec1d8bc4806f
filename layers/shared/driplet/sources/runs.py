"""The events of an agent's run, where the SDK hands out an object that is no stream of them."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Protocol


class AgentsRun(Protocol):
    """What OpenAI Agents' `Runner.run_streamed` returns. It is running already."""

    def stream_events(self) -> AsyncIterator[object]: ...

    def cancel(self) -> None: ...


class PydanticRun(Protocol):
    """What pydantic-ai's `run_stream` gives when it is entered."""

    def stream_text(self, *, delta: bool, debounce_by: float | None) -> AsyncIterator[str]: ...

    def new_messages(self) -> object: ...


def events_of(source: Any) -> AsyncGenerator[object] | None:
    if run := agents_run(source):
        return _agents_events(run, run.stream_events() if run is source else source)
    if hasattr(source, "stream_text") and hasattr(source, "new_messages"):
        return _pydantic_events(source)
    if is_tool_runner(source) and hasattr(source, "__aiter__"):
        return _tool_runner_events(source)
    return None


def agents_run(source: Any) -> AgentsRun | None:
    """Also finds the run behind `run.stream_events()`: whose closing waits for the run's end."""
    frame = getattr(source, "ag_frame", None)
    if frame and frame.f_code.co_name == "stream_events":
        source = frame.f_locals.get("self")
    return source if hasattr(source, "stream_events") and hasattr(source, "cancel") else None


def is_tool_runner(source: object) -> bool:
    """Anthropic's `tool_runner` yields a stream for each round."""
    return hasattr(source, "generate_tool_call_response")


def checked_round(stream: Any) -> Any:
    if not hasattr(stream, "get_final_message"):
        raise TypeError("a tool runner is a source only with stream=True")
    return stream


async def _agents_events(run: AgentsRun, events: Any) -> AsyncGenerator[object]:
    async with aclosing(events):
        try:
            async for event in events:
                yield event
        except GeneratorExit:
            run.cancel()
            raise


@dataclass(frozen=True)
class PydanticText:
    """A piece of a `PydanticRun`'s text, which has no event of its own."""

    text: str
    event_kind: str = "text"


@dataclass(frozen=True)
class PydanticResult:
    """The end of a `PydanticRun`, shaped like the last event of `run_stream_events`."""

    result: PydanticRun
    event_kind: str = "agent_run_result"


async def _pydantic_events(run: Any) -> AsyncGenerator[object]:
    # By default each piece repeats the text before it, and is held for a tenth of a second.
    async with aclosing(run.stream_text(delta=True, debounce_by=None)) as pieces:
        async for text in pieces:
            yield PydanticText(text)
    yield PydanticResult(run)


async def _tool_runner_events(runner: Any) -> AsyncGenerator[object]:
    try:
        async for stream in runner:
            async with checked_round(stream):
                async for event in stream:
                    yield event
    finally:
        await runner.close()
