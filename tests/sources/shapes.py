"""Stand-ins for each framework's events, which have the attributes of the real ones."""

import re
from itertools import count
from types import SimpleNamespace as Shape

from tests.sources import wire
from tests.sources.wire import ARGUMENTS, HIDDEN, TOOL


def shaped(value):
    if isinstance(value, dict):
        return Shape(**{_snake_case(name): shaped(inner) for name, inner in value.items()})
    return [shaped(inner) for inner in value] if isinstance(value, list) else value


def _snake_case(name):
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _from_wire(api):
    return lambda round, id: map(shaped, api(round, id))


chat, responses, anthropic = map(_from_wire, (wire.chat, wire.responses, wire.anthropic))


def chat_helper(round, id):
    for chunk in chat(round, id):
        yield Shape(type="chunk", chunk=chunk)
        if chunk.choices and (text := chunk.choices[0].delta.content):
            yield Shape(type="content.delta", delta=text)


def anthropic_helper(round, id):
    for event in anthropic(round, id):
        yield event
        if event.type == "content_block_delta" and event.delta.type == "text_delta":
            yield Shape(type="text", text=event.delta.text)


def openai_agents(round, id):
    yield Shape(type="agent_updated_stream_event")
    yield from (Shape(type="raw_response_event", data=event) for event in responses(round, id))
    yield Shape(type="run_item_stream_event", name="tool_output", item=Shape(output=HIDDEN))


def pydantic_ai(round, id):
    def start(kind, content, previous):
        part = Shape(part_kind=kind, content=content)
        return Shape(event_kind="part_start", part=part, previous_part_kind=previous)

    def delta(kind, text):
        return Shape(event_kind="part_delta", delta=Shape(part_delta_kind=kind, content_delta=text))

    yield from (start("thinking", HIDDEN, None), delta("thinking", HIDDEN))
    if round.pieces:
        yield start("text", round.pieces[0], "thinking")
        yield from (delta("text", piece) for piece in round.pieces[1:])
        yield Shape(event_kind="part_end", part=Shape(content="".join(round.pieces)))
    if round.end == "tool":
        yield Shape(event_kind="function_tool_call", part=Shape(tool_name=TOOL, args=ARGUMENTS))
        yield Shape(event_kind="function_tool_result", part=Shape(content=HIDDEN))
    usage = Shape(input_tokens=100, output_tokens=20, cache_read_tokens=60)
    reason = {"refusal": "content_filter"}.get(round.end, round.end)
    messages = [Shape(kind="request"), Shape(kind="response", usage=usage, finish_reason=reason)]
    yield Shape(event_kind="agent_run_result", result=Shape(new_messages=lambda: messages))


def strands(round, id):
    yield {"start_event_loop": True}
    yield {"event": {"messageStart": {"role": "assistant"}}}
    yield {"reasoningText": HIDDEN, "delta": {"reasoningContent": {"text": HIDDEN}}}
    for piece in round.pieces:
        yield {"event": {"contentBlockDelta": {"delta": {"text": piece}}}}
        yield {"data": piece, "delta": {"text": piece}}
    if round.end == "tool":
        yield {"event": {"contentBlockStart": {"start": {"toolUse": {"name": TOOL}}}}}
        yield {"type": "tool_use_stream", "delta": {"toolUse": {"input": HIDDEN}}}
    reasons = {"length": "max_tokens", "refusal": "guardrail_intervened"}
    yield {"event": {"messageStop": {"stopReason": reasons.get(round.end, round.end)}}}
    # As from Bedrock, whose input count leaves out the cache.
    usage = {"inputTokens": 40, "outputTokens": 20, "totalTokens": 120, "cacheReadInputTokens": 60}
    yield {"event": {"metadata": {"usage": usage}}}
    yield {"message": {"content": [{"toolResult": {"content": [{"text": HIDDEN}]}}]}}


def message(content="", id=None, type="AIMessageChunk", **fields):
    defaults = {"tool_calls": [], "tool_call_chunks": [], "chunk_position": None}
    defaults |= {"usage_metadata": None, "response_metadata": {}, "additional_kwargs": {}}
    return Shape(content=content, id=id, type=type, **defaults | fields)


def langchain(round, id):
    yield message([{"type": "reasoning", "reasoning": HIDDEN}], id)
    yield from (message(piece, id) for piece in round.pieces)
    if round.end == "tool":
        yield message("", id, tool_call_chunks=[{"id": f"call_{id}", "name": TOOL, "args": ""}])
        yield message("", id, tool_call_chunks=[{"id": None, "name": None, "args": HIDDEN}])
    usage = {"input_tokens": 100, "output_tokens": 1, "input_token_details": {"cache_read": 60}}
    yield message("", id, response_metadata={"finish_reason": round.end}, usage_metadata=usage)
    usage = {"input_tokens": 0, "output_tokens": 19}
    yield message("", id, usage_metadata=usage, chunk_position="last")
    yield message(HIDDEN, type="tool")


def _from_graph(wrap):
    def events(round, id):
        metadata = {"langgraph_checkpoint_ns": f"model:{id}"}
        yield from (wrap("messages", (chunk, metadata)) for chunk in langchain(round, id))
        yield wrap("updates", {"model": {"messages": [message("".join(round.pieces), id, "ai")]}})

    return events


SHAPES = {
    **{one.__name__: one for one in (chat_helper, anthropic_helper, openai_agents)},
    **{one.__name__: one for one in (pydantic_ai, strands, langchain)},
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "google": _from_wire(wire.gemini),
    "interactions": _from_wire(wire.interactions),
    "langgraph": _from_graph(lambda mode, data: data),
    "langgraph modes": _from_graph(lambda mode, data: (mode, data)),
    "langgraph subgraphs": _from_graph(lambda mode, data: ((), data)),
    "langgraph modes subgraphs": _from_graph(lambda mode, data: ((), mode, data)),
    "langgraph v2": _from_graph(lambda mode, data: {"type": mode, "ns": (), "data": data}),
}


def played(name, *rounds):
    ids = count(1)
    return [event for round in rounds for event in SHAPES[name](round, next(ids))]
