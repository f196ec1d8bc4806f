"""Anthropic's messages API."""

from collections.abc import Iterator

import httpx

from driplet.llm.answer import Answer, Json
from driplet.llm.base import EndReason, ToolCall
from driplet.llm.caching import cache_marks
from driplet.llm.failures import Failure, stream_failure
from driplet.llm.plan import RequestPlan
from driplet.llm.turns import RoleRun, arguments_of, result_text, turns_of
from driplet.llm.wire import Base64, WireFormat, merge, post, sse_frames

CLAUDE_EFFORTS = ("low", "medium", "high", "xhigh", "max")

_REASONS: dict[str, EndReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}
_MARK = {"cache_control": {"type": "ephemeral"}}


class Wire(WireFormat):
    name = "anthropic"
    frames = staticmethod(sse_frames)

    def __init__(self, key: str, base_url: str) -> None:
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        if key and base_url:
            # Some other hosts of this API, such as Foundry, read the key from here.
            self._headers["x-api-key"] = key
        self._base_url = base_url or "https://api.anthropic.com"

    async def encode(self, plan: RequestPlan) -> httpx.Request:
        request = plan.request
        # Claude takes a message with a result in it for part of the tool loop before.
        system, turns = turns_of(plan, self.source(plan), results_alone=True)
        marks = cache_marks(plan, turns)
        contents = [list(_blocks(turn)) for turn in turns]
        for number in marks.turns:
            contents[number][-1] |= _MARK
        effort = plan.effort(CLAUDE_EFFORTS)
        # This version of the API has no temperature.
        body: Json = {
            "model": plan.model,
            "system": system or None,
            "messages": [
                {"role": turn.role, "content": content}
                for turn, content in zip(turns, contents, strict=True)
            ],
            "max_tokens": plan.max_tokens,
            "thinking": thinking_setting(plan),
            "output_config": effort and {"effort": effort},
            "stream": True,
        }
        if system and marks.system:
            body["system"] = [{"type": "text", "text": system} | _MARK]
        if request.tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": dict(t.parameters)}
                for t in request.tools
            ]
            body["tool_choice"] = None if request.allow_tools else {"type": "none"}
        version = "2026-10-21" if plan.assumes("the newest version") else "2023-06-01"
        headers = self._headers | {"anthropic-version": version}
        return post(self._base_url, "/v1/messages", headers, merge(body, request.extra))

    def read(self, frame: Json, answer: Answer) -> str | None:
        match frame:
            case {"error": error} if error:
                raise stream_failure(error)
            case {"type": "message_start"}:
                _count(frame["message"].get("usage"), answer)
            case {"content_block": block}:
                return _start_block(frame["index"], block, answer)
            case {"delta": {"type": "text_delta", "text": str(text)}}:
                answer.part(frame["index"]).extend("text", text)
                return text or None
            case {"delta": {"type": "thinking_delta" | "signature_delta" as kind}}:
                name = kind.removesuffix("_delta")
                answer.part(frame["index"]).extend(name, frame["delta"][name])
            # Tools that run at Anthropic stream their input too, but are not ours to call.
            case {"delta": {"partial_json": str(piece)}} if frame["index"] in answer.call_at:
                answer.call_at[frame["index"]].arguments.append(piece)
            case {"type": "content_block_stop"}:
                answer.thinking = False
            case {"type": "message_delta"}:
                _count(frame.get("usage"), answer)
                if reason := frame["delta"].get("stop_reason"):
                    if reason == "schema_enforcement_failed":
                        raise Failure(f"stop reason {reason}", "fumble")
                    answer.reason = _REASONS.get(reason, "stop")
            case {"type": "message_stop"}:
                answer.complete = True
            case _ if not frame.get("type", "").startswith("content_block"):
                return None
        return ""


def thinking_setting(plan: RequestPlan) -> Json | None:
    thinks = plan.thinks()
    return None if thinks is None else {"type": "adaptive" if thinks else "disabled"}


def _start_block(index: int, block: Json, answer: Answer) -> str:
    kind = block["type"]
    answer.thinking = kind == "thinking"
    if kind == "tool_use":
        answer.start_call(index, block["id"], block["name"])
    elif kind in ("text", "thinking", "redacted_thinking"):
        answer.has_state |= kind != "text"
        part = answer.part(index)
        part.fields["type"] = kind
        for name in block.keys() & {"text", "thinking", "signature", "data"}:
            part.extend(name, block[name] or "")
    return str(block["text"]) if kind == "text" else ""


def _count(usage: Json | None, answer: Answer) -> None:
    if usage:
        answer.count(
            input=usage.get("input_tokens"),
            output=usage.get("output_tokens"),
            cache_read=usage.get("cache_read_input_tokens"),
            cache_write=usage.get("cache_creation_input_tokens"),
        )


def _blocks(turn: RoleRun) -> Iterator[Json]:
    for result in turn.results:
        yield {
            "type": "tool_result",
            "tool_use_id": result.tool_call_id,
            "content": result_text(result),
            "is_error": result.is_error,
        }
    for image in turn.images:
        source = {"type": "base64", "media_type": image.media_type, "data": Base64(image.data)}
        yield {"type": "image", "source": source}
    for pdf in turn.pdfs:
        source = {"type": "base64", "media_type": "application/pdf", "data": Base64(pdf.data)}
        yield {"type": "document", "source": source}
    if turn.texts and not turn.parts:
        yield {"type": "text", "text": turn.text}
    # The API refuses blank text blocks, even those that it wrote.
    yield from (block for block in turn.replay(_call) if block.get("text", "-").strip())


def _call(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_of(call)}
