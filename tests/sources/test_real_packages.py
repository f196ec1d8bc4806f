"""Each package's own streams, from a model on loopback."""

import asyncio
from contextlib import aclosing

import pytest

from driplet.sources.reading import abandon, read
from tests.sources.calls import AGENTS, CALLS, MODELS, openai_agents, strands_agent, weather
from tests.sources.model_server import PATIENCE, ModelServer, no_collections
from tests.sources.seen import USING, Seen, seen
from tests.sources.wire import HIDDEN, USAGE, Round

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("frameworks")]

LOOKING, ANSWER = Round(("Let me ", "look."), "tool"), Round(("It is ", "**sunny**", " 🌞"))


@pytest.mark.parametrize("name", CALLS)
async def test_an_answer_appends_once_and_its_tokens_count(name):
    with ModelServer(ANSWER) as model:
        assert await seen(CALLS[name](model.url)) == Seen(["It is **sunny** 🌞"], [USAGE])


@pytest.mark.parametrize("name", MODELS)
async def test_a_models_tool_call_shows_only_its_name(name):
    with ModelServer(LOOKING) as model:
        assert await seen(MODELS[name](model.url)) == Seen(["Let me look.", USING], [USAGE])


@pytest.mark.parametrize("name", AGENTS)
async def test_an_agents_rounds_are_paragraphs(name):
    with ModelServer(LOOKING, Round(end="tool"), ANSWER) as model:
        result = await seen(AGENTS[name](model.url))
    assert result == Seen(["Let me look.", USING, USING, "\n\nIt is **sunny** 🌞"], [USAGE] * 3)
    assert "and sunny" in str(model.requests[-1])


BAD_ENDS = {"length": "cut_off", "refusal": "refusal", "error": "error", "break": "cut_off"}
# The ends that a framework passes on neither as an event nor as an exception.
UNTOLD = {
    "langchain": ["break"],
    "langgraph": ["break"],
    "pydantic_ai": ["error", "break"],
    "strands": ["error", "break"],
    "openai_agents chat": list(BAD_ENDS),
    "google_interactions": ["refusal"],  # It has no status for one.
}
RAISED = {
    ("langchain responses", "error"): Seen(["It is"], raised="OpenAIResponsesServerError"),
    ("langgraph responses", "error"): Seen(["It is"], raised="OpenAIResponsesServerError"),
}


@pytest.mark.parametrize(
    ("name", "end"),
    [
        (name, end)
        for name in CALLS
        for end in BAD_ENDS
        if not any(name.startswith(start) and end in ends for start, ends in UNTOLD.items())
    ],
)
async def test_a_bad_end_is_told_after_the_text(name, end):
    with ModelServer(Round(("It is",), end)) as model:
        result = await seen(CALLS[name](model.url), may_raise=True)
    usage = result.usage if end == "break" else [USAGE]
    raised = RAISED.get((name, end))
    assert result == (raised or Seen(["It is"], usage, [BAD_ENDS[end]]))


# These are plain generators, which no other thread can close while they wait.
CLOSED_AT_THE_NEXT_TOKEN = ("google sync", "google_chat sync", "langchain sync")
# Closing this one waits for the running node.
CLOSED_AFTER_THE_NODE = "langgraph sync"


@pytest.mark.parametrize("how", ["closed", "cancelled"])
@pytest.mark.parametrize("name", [name for name in CALLS if name != CLOSED_AFTER_THE_NODE])
async def test_stop_closes_the_request(name, how):
    shown = asyncio.Event()

    async def follow(source):
        async with aclosing(read(source)) as parts:
            async for part in parts:
                if part == "It is":
                    shown.set()
                    if how == "closed":
                        return

    end = "endless" if name in CLOSED_AT_THE_NEXT_TOKEN else "hang"
    with ModelServer(Round(("It is",), end)) as model, no_collections():
        source = CALLS[name](model.url)
        following = asyncio.create_task(follow(source))
        async with asyncio.timeout(PATIENCE):
            await shown.wait()
            if how == "cancelled":
                following.cancel()
            await asyncio.wait([following])
        assert following.cancelled() if how == "cancelled" else not following.exception()
        assert await asyncio.to_thread(model.hung_up.wait, PATIENCE)


async def test_a_run_that_is_never_read_is_stopped():
    with ModelServer(Round(("It is",), "hang")) as model:
        run = openai_agents(model.url)
        async with asyncio.timeout(PATIENCE):
            while not model.requests:
                await asyncio.sleep(0.01)
        await abandon(run)
        assert await asyncio.to_thread(model.hung_up.wait, PATIENCE)


async def test_a_call_that_does_not_stream_is_named():
    from openai.types.chat import ChatCompletion

    async def call():
        return ChatCompletion.model_construct(choices=[])

    with pytest.raises(TypeError, match="not ChatCompletion: use the SDK's streaming call"):
        await seen(call())


async def test_pydantic_ais_structured_answer_is_no_tool():
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(), output_type=list[int], tools=[weather])
    assert (await seen(agent.run_stream_events("Weather?"))).shown == [USING]


async def test_a_strands_graphs_parallel_agents_are_kept_apart():
    from strands.multiagent import GraphBuilder

    with ModelServer(Round(("a",) * 50)) as one, ModelServer(Round(("b",) * 50)) as other:
        graph = GraphBuilder()
        for name, model in {"one": one, "other": other}.items():
            graph.add_node(strands_agent(model.url), name)
        result = await seen(graph.build().stream_async("Weather?"))
    assert sorted(result.shown[0].split("\n\n")) == ["a" * 50, "b" * 50]
    assert result.usage == [USAGE] * 2


async def test_strands_invocation_state_is_not_the_answer():
    state = {"data": HIDDEN, "event": HIDDEN}
    with ModelServer(LOOKING, ANSWER) as model:
        result = await seen(strands_agent(model.url).stream_async("Hi", invocation_state=state))
    assert result.shown == ["Let me look.", USING, "\n\nIt is **sunny** 🌞"]
