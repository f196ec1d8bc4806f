"""OpenAI's chat completions, and the many servers that speak the same format."""

import json
from collections.abc import Iterator
from hashlib import sha256

import httpx

from driplet.llm.answer import Answer, Json, PartialCall
from driplet.llm.base import EndReason, Image, Pdf, ToolCall
from driplet.llm.caching import Marks, cache_marks
from driplet.llm.failures import Failure, stream_failure
from driplet.llm.plan import RequestPlan
from driplet.llm.turns import RoleRun, arguments_text, forbid_calls, result_text, turns_of
from driplet.llm.wire import Base64, WireFormat, merge, post, sse_frames

OPENAI_URL = "https://api.openai.com/v1"
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}

_REASONS: dict[str, EndReason] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
_BROKEN = ("error", "abort", "insufficient_system_resource", "network_error")
_MISTRAL_ID = r"[A-Za-z0-9]{9}"


class Wire(WireFormat):
    name = "openai"
    frames = staticmethod(sse_frames)

    def __init__(self, key: str, base_url: str) -> None:
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._base_url = base_url or OPENAI_URL
        host = httpx.URL(self._base_url).host
        self._is_openai = host.endswith((".openai.com", ".openai.azure.com"))

    async def encode(self, plan: RequestPlan) -> httpx.Request:
        request = plan.request
        # OpenAI's reasoning models refuse max_tokens, while some compatible servers silently
        # ignore max_completion_tokens. So others get the old name until they ask for the new.
        new_cap = self._is_openai or request.extra.get("max_completion_tokens")
        cap = (
            "max_tokens" if not new_cap and plan.assumes("max_tokens") else "max_completion_tokens"
        )
        forbidden = bool(request.tools) and not request.allow_tools
        has_choice = forbidden and plan.assumes("tool_choice")
        effort = plan.effort()
        if request.tools and not plan.assumes("thinking with tools"):
            effort = "none" if plan.assumes("effort") else None
        tools = [
            _function(
                name=tool.name, description=tool.description, parameters=dict(tool.parameters)
            )
            for tool in request.tools
        ]
        body: Json = {
            "model": plan.model,
            "messages": self._messages(plan, forbid_in_words=forbidden and not has_choice),
            cap: plan.max_tokens,
            "temperature": plan.temperature(),
            "reasoning_effort": effort,
            "tools": tools or None,
            "tool_choice": "none" if has_choice else None,
            "prompt_cache_key": cache_key(plan) if self._is_openai else None,
            "stream": True,
            "stream_options": {"include_usage": True} if plan.assumes("stream_options") else None,
        }
        return post(self._base_url, "/chat/completions", self._headers, merge(body, request.extra))

    def _messages(self, plan: RequestPlan, *, forbid_in_words: bool) -> list[Json]:
        ids = r".{1,40}" if plan.assumes("other providers' call ids") else _MISTRAL_ID
        system, turns = turns_of(plan, self.source(plan), ids)
        if forbid_in_words:
            forbid_calls(turns)
        # Other servers cache by themselves. Gateways to Claude pass Anthropic's mark on.
        marks, mark = Marks(), BREAKPOINT
        if self._is_openai or "claude" in plan.model.lower():
            marks = cache_marks(plan, turns, questions_only=True)
            mark = BREAKPOINT if self._is_openai else {"cache_control": {"type": "ephemeral"}}
        messages = []
        if system:
            content = _content(RoleRun("user", [system]), mark if marks.system else {})
            messages.append({"role": "system", "content": content})
        for number, turn in enumerate(turns):
            if turn.role == "assistant":
                messages.append(_assistant(turn, plan))
            else:
                messages += _user(turn, mark if number in marks.turns else {})
        return messages

    def read(self, frame: Json, answer: Answer) -> str | None:
        if frame.get("error") or frame.get("object") == "error":
            raise stream_failure(frame.get("error") or frame)
        if frame.get("done") is True:
            # Some servers never give a finish reason.
            answer.complete, answer.reason = True, answer.reason or "stop"
        _count(frame.get("usage") or (frame.get("x_groq") or {}).get("usage"), answer)
        choice: Json = next((one for one in frame.get("choices") or () if not one.get("index")), {})
        if choice.get("error"):
            raise stream_failure(choice["error"])
        delta = choice.get("delta") or {}
        _read_reasoning(delta, answer)
        for piece in delta.get("tool_calls") or ():
            _read_call(piece, answer)
        answer.refused |= bool(delta.get("refusal"))
        if reason := choice.get("finish_reason"):
            if reason in _BROKEN:
                raise Failure(f"finish reason {reason}", "fumble")
            if "malformed_function_call" in reason.lower():
                raise Failure("finish reason MALFORMED_FUNCTION_CALL", "fumble")
            # Gemini adds its own reason after a colon.
            answer.reason = _REASONS.get(reason.partition(":")[0], "stop")
        # Some gateways keep a connection alive with empty deltas.
        if not reason and not any(value for name, value in delta.items() if name != "role"):
            return None
        content = delta.get("content") or ""
        if isinstance(content, list):
            return "".join(part["text"] for part in content if part["type"] == "text")
        return content


def cache_key(plan: RequestPlan) -> str | None:
    """Sends requests with one system prompt to the machines that have it cached."""
    if plan.request.stable_messages is None or not plan.assumes("cache key"):
        return None
    return sha256(ascii(plan.request.system).encode()).hexdigest()[:32]


def data_url(image: Image) -> Base64:
    return Base64(image.data, f"data:{image.media_type};base64,")


def pdf_fields(pdf: Pdf) -> Json:
    """The server tells the type by the name."""
    name = pdf.name if pdf.name.lower().endswith(".pdf") else f"{pdf.name or 'document'}.pdf"
    return {"filename": name, "file_data": Base64(pdf.data, "data:application/pdf;base64,")}


def _count(usage: Json | None, answer: Answer) -> None:
    if usage:
        prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        answer.count(
            input=prompt,
            # Gemini and xAI count reasoning only in the total.
            output=max(completion, (usage.get("total_tokens") or 0) - prompt),
            cached=cached or usage.get("prompt_cache_hit_tokens"),
        )


def _read_reasoning(delta: Json, answer: Answer) -> None:
    """Reasoning goes back under the name that it came by."""
    for detail in delta.get("reasoning_details") or ():
        # OpenRouter streams each detail in pieces, but gives whole ones the same index too.
        whole = len(answer.parts) if "data" in detail else None
        part = answer.part((detail.get("type"), detail.get("index"), whole))
        for name, value in detail.items():
            if name in ("text", "summary") and value is not None:
                part.extend(name, value)
            elif value or name not in part.fields:
                part.fields[name] = value
        answer.has_state = True
    for name in ("reasoning_content", "reasoning"):
        if isinstance(delta.get(name), str) and delta[name] and not delta.get("reasoning_details"):
            answer.part("message").extend(name, delta[name])
            answer.has_state = True
            break
    if delta.get("extra_content"):
        answer.part("message").fields["extra_content"] = delta["extra_content"]
        answer.has_state = True


def _read_call(piece: Json, answer: Answer) -> None:
    id, function = piece.get("id") or "", piece.get("function") or {}
    name, arguments = function.get("name") or "", function.get("arguments") or ""
    call = _call_of(piece.get("index"), id, name, answer)
    call.id = call.id or id
    if name != call.name:
        call.name += name
    if arguments:
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
    # Gemini's signature, under Google's name or a gateway's.
    for field in ("extra_content", "thoughtSignature", "provider_specific_fields"):
        if piece.get(field):
            call.fields[field] = piece[field]
            answer.has_state = True


def _call_of(index: int | None, id: str, name: str, answer: Answer) -> PartialCall:
    """Servers give every call the same index, or none, or a new one to each piece."""
    call, calls = answer.call_at.get(index), answer.calls
    same_id = [one for one in calls if id and one.id == id]
    if same_id and (call or not name) and not (call and call.id == id):
        return same_id[-1]
    if call is None:
        return calls[-1] if calls and not (id or name) else answer.start_call(index, id, "")
    other_id = id and call.id and id != call.id
    if name and (other_id or (call.name not in ("", name) and call.arguments)):
        return answer.start_call(index, id, "")
    return call


def _user(turn: RoleRun, mark: Json) -> Iterator[Json]:
    for result in turn.results:
        yield {"role": "tool", "tool_call_id": result.tool_call_id, "content": result_text(result)}
    if turn.is_question:
        yield {"role": "user", "content": _content(turn, mark)}


def _content(turn: RoleRun, mark: Json) -> str | list[Json]:
    """A string where that will do: it is all that some servers take."""
    if not (turn.images or turn.pdfs or mark):
        return turn.text
    parts: list[Json] = [
        {"type": "image_url", "image_url": {"url": data_url(image)}} for image in turn.images
    ]
    parts += ({"type": "file", "file": pdf_fields(pdf)} for pdf in turn.pdfs)
    if turn.texts:
        parts.append({"type": "text", "text": turn.text})
    parts[-1] |= mark
    return parts


def _assistant(turn: RoleRun, plan: RequestPlan) -> Json:
    message: Json = {"role": "assistant", "content": turn.text or None}
    for part in turn.replay(_call):
        if "function" in part:
            message.setdefault("tool_calls", []).append(part)
        elif "type" in part:
            message.setdefault("reasoning_details", []).append(part)
        else:
            message |= part
    if "reasoning_content" not in message and not plan.assumes("history without reasoning"):
        # DeepSeek and Kimi want the field on earlier turns too, and not empty.
        message["reasoning_content"] = " "
    return message


def _call(call: ToolCall) -> Json:
    return {"id": call.id} | _function(name=call.name, arguments=arguments_text(call))


def _function(**fields: object) -> Json:
    return {"type": "function", "function": fields}
