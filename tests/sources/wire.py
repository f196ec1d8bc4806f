"""One scripted answer of a model, as the events of each provider's API.

Optional fields are there as None, so that the same dicts can also stand for an SDK's objects.
"""

import json
from dataclasses import dataclass

from driplet.chat.parts import Usage

# In the reasoning, a tool's arguments and its result. No user may ever see it.
HIDDEN = "s3cret"
TOOL = "weather"
ARGUMENTS = {"city": HIDDEN}
USAGE = Usage(input_tokens=100, output_tokens=20, cached_tokens=60)


@dataclass(frozen=True)
class Round:
    """`end` is stop, tool, length, refusal or error, or one of three with no reason.

    `break` ends the stream, `hang` keeps silent, and `endless` repeats the last piece.
    """

    pieces: tuple[str, ...] = ()
    end: str = "stop"

    @property
    def unfinished(self):
        return self.end in ("break", "hang", "endless")


def chat(round, id):
    def chunk(finish_reason=None, **delta):
        delta = {"content": None, "tool_calls": None, "refusal": None} | delta
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return head | {"choices": [choice], "usage": None}

    def call(id, name, arguments):
        function = {"name": name, "arguments": arguments}
        return chunk(tool_calls=[{"index": 0, "id": id, "type": "function", "function": function}])

    head = {"id": f"chatcmpl-{id}", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    yield chunk(role="assistant", content="")
    yield chunk(reasoning_content=HIDDEN)
    yield from (chunk(content=piece) for piece in round.pieces)
    if round.unfinished:
        return
    if round.end == "tool":
        yield call(f"call_{id}", TOOL, "")
        yield call(None, None, json.dumps(ARGUMENTS))
    yield chunk({"tool": "tool_calls", "refusal": "content_filter"}.get(round.end, round.end))
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    yield head | {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 60}}}


def responses(round, id):
    for number, event in enumerate(_responses(round, id)):
        yield event | {"type": f"response.{event['type']}", "sequence_number": number}


def _responses(round, id):
    response = {
        "id": f"resp_{id}",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "tools": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "status": "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
    }
    output = []

    def item(start, finish, *events):
        at = {"output_index": len(output)}
        yield {"type": "output_item.added", "item": start, **at}
        yield from ({"item_id": start["id"], **at, **event} for event in events)
        if not (round.unfinished and start["type"] == "message"):
            output.append(start | finish)
            yield {"type": "output_item.done", "item": output[-1], **at}

    yield {"type": "created", "response": response}
    summary = {"type": "summary_text", "text": ""}
    yield from item(
        {"type": "reasoning", "id": f"rs_{id}", "summary": []},
        {"summary": [summary | {"text": HIDDEN}]},
        {"type": "reasoning_summary_part.added", "summary_index": 0, "part": summary},
        {"type": "reasoning_summary_text.delta", "summary_index": 0, "delta": HIDDEN},
    )
    message = {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": []}
    part, text = {"type": "output_text", "text": "", "annotations": []}, "".join(round.pieces)
    at = {"content_index": 0, "logprobs": []}
    if round.pieces:
        yield from item(
            message | {"status": "in_progress"},
            {"status": "completed", "content": [part | {"text": text}]},
            {"type": "content_part.added", "part": part, **at},
            *({"type": "output_text.delta", "delta": piece, **at} for piece in round.pieces),
            *[{"type": "output_text.done", "text": text, **at}] * (not round.unfinished),
        )
    if round.unfinished:
        return
    if round.end == "tool":
        call = {"type": "function_call", "id": f"fc_{id}", "call_id": f"call_{id}", "name": TOOL}
        yield from item(
            call | {"arguments": ""},
            {"arguments": json.dumps(ARGUMENTS), "status": "completed"},
            {"type": "function_call_arguments.delta", "delta": json.dumps(ARGUMENTS)},
        )
    if round.end == "refusal":
        yield from item(
            message | {"id": f"msg_no_{id}", "status": "in_progress"},
            {"status": "completed", "content": [{"type": "refusal", "refusal": "No."}]},
            {"type": "content_part.added", "part": {"type": "refusal", "refusal": ""}, **at},
            {"type": "refusal.delta", "delta": "No.", **at},
            {"type": "refusal.done", "refusal": "No.", **at},
        )
    ending = {
        "length": {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
        "error": {"status": "failed", "error": {"code": "server_error", "message": HIDDEN}},
    }.get(round.end, {"status": "completed"})
    usage = {
        "input_tokens": 100,
        "output_tokens": 20,
        "total_tokens": 120,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    response = response | ending | {"output": output, "usage": usage}
    yield {"type": ending["status"], "response": response}


def anthropic(round, id):
    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}

    usage = {"input_tokens": 30, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 60}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "m"}
    message |= {"content": [], "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message}
    yield from block(
        0,
        {"type": "thinking", "thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": HIDDEN},
        {"type": "signature_delta", "signature": HIDDEN},
    )
    texts = ({"type": "text_delta", "text": piece} for piece in round.pieces)
    yield from block(1, {"type": "text", "text": ""}, *texts)
    if round.unfinished:
        return
    if round.end == "tool":
        yield from block(
            2,
            {"type": "tool_use", "id": f"toolu_{id}", "name": TOOL, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)},
        )
    reasons = {"stop": "end_turn", "tool": "tool_use", "length": "max_tokens"}
    reason = (reasons | {"error": "schema_enforcement_failed"}).get(round.end, round.end)
    delta = {"stop_reason": reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": usage | {"output_tokens": 20}}
    yield {"type": "message_stop"}


def gemini(round, id):
    def chunk(reason=None, **part):
        empty = dict.fromkeys(["text", "thought", "functionCall", "executableCode"])
        content = {"role": "model", "parts": [empty | part]}
        usage = {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 60,
            "thoughtsTokenCount": 5,
            "candidatesTokenCount": 15 if reason else 1,
            "toolUsePromptTokenCount": None,
        }
        candidate = {"index": 0, "content": content, "finishReason": reason}
        return {"responseId": str(id), "candidates": [candidate], "usageMetadata": usage}

    yield chunk(text=HIDDEN, thought=True)
    yield from (chunk(text=piece) for piece in round.pieces)
    if round.end == "tool":
        yield chunk("STOP", functionCall={"name": TOOL, "args": ARGUMENTS})
    elif not round.unfinished:
        reasons = {"length": "MAX_TOKENS", "refusal": "SAFETY", "error": "MALFORMED_FUNCTION_CALL"}
        yield chunk(reasons.get(round.end, "STOP"), text="")


def interactions(round, id):
    def step(index, start, *deltas):
        yield {"event_type": "step.start", "index": index, "step": start}
        yield from ({"event_type": "step.delta", "index": index, "delta": d} for d in deltas)
        yield {"event_type": "step.stop", "index": index}

    interaction = {"id": str(id), "status": "in_progress"}
    yield {"event_type": "interaction.created", "interaction": interaction}
    thought = {"type": "thought_summary", "content": {"type": "text", "text": HIDDEN}}
    yield from step(0, {"type": "thought"}, thought)
    texts = ({"type": "text", "text": piece} for piece in round.pieces)
    yield from step(1, {"type": "model_output", "content": None}, *texts)
    if round.unfinished:
        return
    if round.end == "tool":
        yield from step(
            2, {"type": "function_call", "id": "c", "name": TOOL, "arguments": ARGUMENTS}
        )
    statuses = {"stop": "completed", "tool": "requires_action", "length": "incomplete"}
    usage = {
        "total_input_tokens": 100,
        "total_cached_tokens": 60,
        "total_tool_use_tokens": None,
        "total_output_tokens": 15,
        "total_thought_tokens": 5,
    }
    interaction = interaction | {"status": statuses.get(round.end, "failed"), "usage": usage}
    yield {"event_type": "interaction.completed", "interaction": interaction}
