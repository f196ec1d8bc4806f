"""OpenAI's Responses API. Nothing is stored there, so each request carries its own reasoning."""

from collections.abc import Iterator

import httpx

from driplet.llm.answer import Answer, Json, Part
from driplet.llm.base import ToolCall, ToolSpec
from driplet.llm.caching import cache_marks
from driplet.llm.failures import stream_failure
from driplet.llm.openai import BREAKPOINT, OPENAI_URL, cache_key, data_url, pdf_fields
from driplet.llm.plan import RequestPlan
from driplet.llm.turns import RoleRun, arguments_text, forbid_calls, result_text, turns_of
from driplet.llm.wire import WireFormat, merge, post, sse_frames

_SMALLEST_CAP = 16
_NO_PROGRESS = ("response.created", "response.in_progress", "response.queued")


class Wire(WireFormat):
    name = "openai responses"
    frames = staticmethod(sse_frames)

    def __init__(self, key: str, base_url: str) -> None:
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._base_url = base_url or OPENAI_URL

    async def encode(self, plan: RequestPlan) -> httpx.Request:
        request = plan.request
        system, turns = turns_of(plan, self.source(plan))
        forbidden = bool(request.tools) and not request.allow_tools
        has_choice = forbidden and plan.assumes("tool_choice")
        if forbidden and not has_choice:
            forbid_calls(turns)
        marks = cache_marks(plan, turns, questions_only=True)
        # Not `instructions`, which can take no cache mark.
        items = [_message("system", RoleRun("user", [system]), marks.system)] if system else []
        for number, turn in enumerate(turns):
            items += _items(turn, number in marks.turns)
        effort = plan.effort()
        body: Json = {
            "model": plan.model,
            "input": items,
            "max_output_tokens": max(plan.max_tokens, _SMALLEST_CAP),
            "temperature": plan.temperature(),
            "reasoning": effort and {"effort": effort},
            "tools": list(map(_tool, request.tools)) or None,
            "tool_choice": "none" if has_choice else None,
            "prompt_cache_key": cache_key(plan),
            "store": False,
            "stream": True,
        }
        if request.tools and plan.assumes("include"):
            body["include"] = ["reasoning.encrypted_content"]
        return post(self._base_url, "/responses", self._headers, merge(body, request.extra))

    def read(self, frame: Json, answer: Answer) -> str | None:
        match frame:
            case {"error": error} | {"response": {"error": error}} if error:
                raise stream_failure(error)
            case {"type": "error" | "response.failed"}:
                raise stream_failure({"code": frame.get("code"), "message": frame.get("message")})
            case {"type": "response.output_text.delta", "delta": str(text)}:
                return text or None
            case {"type": "response.refusal.delta" | "response.refusal.done"}:
                answer.refused = True
            case {"type": "response.output_item.added", "item": {"type": kind}}:
                answer.thinking = kind == "reasoning"
                # An answer can be several messages, such as a comment and then the rest.
                if kind == "message" and any(map(_is_message, answer.parts)):
                    return "\n\n"
            case {"type": "response.output_item.done", "item": item}:
                answer.thinking = False
                _read_item(item, answer)
            case {"type": "response.completed" | "response.incomplete", "response": response}:
                _read_end(response, frame["type"] == "response.completed", answer)
            case {"type": str(kind)} if kind.startswith("response.") and kind not in _NO_PROGRESS:
                pass
            case _:
                return None
        return ""


def _is_message(part: object) -> bool:
    return isinstance(part, Part) and part.fields["type"] == "message"


def _read_item(item: Json, answer: Answer) -> None:
    if item["type"] == "function_call":
        call = answer.start_call(None, item["call_id"], item["name"])
        call.arguments.append(item["arguments"])
        # The id ties the call to the reasoning before it.
        call.fields = {name: item[name] for name in ("id", "namespace") if item.get(name)}
    elif item["type"] == "message":
        answer.parts.append(Part(merge(item, {})))
        answer.has_state |= bool(item.get("phase"))
    # Reasoning with neither is only an id, which a server that stores nothing cannot look up.
    elif item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
        answer.parts.append(Part(merge(item, {})))
        answer.has_state = True


def _read_end(response: Json, completed: bool, answer: Answer) -> None:
    usage = response.get("usage") or {}
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    answer.count(input=usage.get("input_tokens"), output=usage.get("output_tokens"), cached=cached)
    if cause := (response.get("incomplete_details") or {}).get("reason"):
        answer.reason = "refusal" if cause == "content_filter" else "length"
    else:
        answer.reason = "stop" if completed else "length"
    answer.complete = True


def _tool(tool: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": dict(tool.parameters),
        # Left out, it would make every optional parameter required.
        "strict": False,
    }


def _items(turn: RoleRun, marked: bool) -> Iterator[Json]:
    for result in turn.results:
        output = result_text(result)
        yield {"type": "function_call_output", "call_id": result.tool_call_id, "output": output}
    if turn.is_question:
        yield _message("user", turn, marked)
    elif turn.texts and not turn.parts:
        yield {"type": "message", "role": "assistant", "content": turn.text}
    yield from turn.replay(_call)


def _message(role: str, turn: RoleRun, marked: bool) -> Json:
    parts: list[Json] = [
        {"type": "input_image", "image_url": data_url(image), "detail": "auto"}
        for image in turn.images
    ]
    parts += ({"type": "input_file", **pdf_fields(pdf)} for pdf in turn.pdfs)
    if turn.texts:
        parts.append({"type": "input_text", "text": turn.text})
    if marked:
        parts[-1] |= BREAKPOINT
    return {"type": "message", "role": role, "content": parts}


def _call(call: ToolCall) -> Json:
    arguments = arguments_text(call)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}
