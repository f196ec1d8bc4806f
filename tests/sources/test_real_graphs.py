"""LangGraph's graphs, which give the same message in several ways, and some that are no answer."""

import pytest

from driplet import Status
from tests.sources.calls import ASK, langchain_agent, langchain_model
from tests.sources.model_server import ModelServer
from tests.sources.seen import USING, Seen, seen
from tests.sources.wire import HIDDEN, USAGE, Round

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("frameworks")]

EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Old answer."}]
QUESTION = {"messages": EARLIER + ASK}
MODES = ["messages", "updates", "values"]
WAYS = {
    "default": lambda graph: graph.astream(QUESTION),
    "values": lambda graph: graph.astream(QUESTION, stream_mode="values"),
    "updates subgraphs": lambda graph: graph.astream(QUESTION, subgraphs=True),
    "messages": lambda graph: graph.astream(QUESTION, stream_mode="messages"),
    "messages subgraphs": lambda g: g.astream(QUESTION, stream_mode="messages", subgraphs=True),
    "modes": lambda graph: graph.astream(QUESTION, stream_mode=MODES),
    "v2 subgraphs": lambda g: g.astream(QUESTION, stream_mode=MODES, subgraphs=True, version="v2"),
    "events": lambda graph: graph.astream_events(QUESTION),
}
every_way = pytest.mark.parametrize("stream", WAYS.values(), ids=WAYS)


def graph_of(**nodes):
    """The nodes run side by side."""
    from langgraph.graph import START, MessagesState, StateGraph

    graph = StateGraph(MessagesState)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph.compile()


@every_way
async def test_an_agent_inside_a_graph_says_each_thing_once(stream):
    with ModelServer(Round(("Let me ", "look."), "tool"), Round(("Sun", "ny."))) as model:
        result = await seen(stream(graph_of(inner=langchain_agent(model.url))))
    assert result == Seen(["Let me look.", USING, "\n\nSunny."], [USAGE] * 2)


@every_way
async def test_a_model_inside_a_tool_is_not_heard(stream):
    async def weather(city: str) -> str:
        """Asks another agent."""
        inner = await langchain_agent(model.url).ainvoke({"messages": ASK})
        return inner["messages"][-1].text

    with ModelServer(Round(end="tool"), Round((HIDDEN,), "length"), Round(("Sunny.",))) as model:
        result = await seen(stream(langchain_agent(model.url, tools=[weather])))
    assert (result.shown, result.shortfalls) == ([USING, "Sunny."], [])
    assert HIDDEN in model.requests[-1]["messages"][-1]["content"]


@every_way
async def test_a_summary_of_the_history_is_not_heard(stream):
    from langchain.agents.middleware import SummarizationMiddleware

    with ModelServer(Round((HIDDEN,)), Round(("Sunny.",))) as model:
        summary = SummarizationMiddleware(
            langchain_model(model.url), trigger=("messages", 3), keep=("messages", 2)
        )
        result = await seen(stream(langchain_agent(model.url, middleware=[summary])))
    assert (result.shown, len(model.requests)) == (["Sunny."], 2)


@every_way
async def test_parallel_nodes_are_kept_apart(stream):
    def asking(url):
        async def node(state):
            return {"messages": [await langchain_model(url).ainvoke(state["messages"])]}

        return node

    with ModelServer(Round(("a",) * 50)) as one, ModelServer(Round(("b",) * 50)) as other:
        result = await seen(stream(graph_of(one=asking(one.url), other=asking(other.url))))
    assert sorted(result.shown[0].split("\n\n")) == ["a" * 50, "b" * 50]


@every_way
async def test_the_models_text_in_a_new_message_is_not_repeated(stream):
    from langchain_core.messages import AIMessage

    async def node(state):
        answer = await langchain_model(model.url).ainvoke(state["messages"])
        return {"messages": [AIMessage(answer.text)]}

    with ModelServer(Round(("Sun", "ny."))) as model:
        assert (await seen(stream(graph_of(node=node)))).shown == ["Sunny."]


@every_way
async def test_a_node_may_answer_without_a_model(stream):
    from langchain_core.messages import AIMessage

    graph = graph_of(node=lambda state: {"messages": [AIMessage("We are closed.")]})
    assert await seen(stream(graph)) == Seen(["We are closed."])


async def test_a_node_may_write_a_status():
    from langchain_core.messages import AIMessage
    from langgraph.config import get_stream_writer

    def node(state):
        get_stream_writer()({"debug": HIDDEN})
        get_stream_writer()(Status("Halfway"))
        return {"messages": [AIMessage("Done.")]}

    stream = graph_of(node=node).astream(QUESTION, stream_mode=["messages", "custom"])
    assert (await seen(stream)).shown == [Status("Halfway"), "Done."]


async def test_a_chain_that_ends_in_a_parser_is_plain_text():
    from langchain_core.output_parsers import StrOutputParser

    with ModelServer(Round(("Sun", "ny."))) as model:
        chain = langchain_model(model.url) | StrOutputParser()
        assert (await seen(chain.astream(ASK))).shown == ["Sunny."]
