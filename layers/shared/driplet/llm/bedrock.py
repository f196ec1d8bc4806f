"""Bedrock's ConverseStream, called with the function's own role.

boto3 validates, addresses and signs the request, and httpx sends it. A boto3 call that is waiting
for a silent model cannot be interrupted, so stopping it would leave a thread and a bill running.
"""

import asyncio
import json
from base64 import b64decode
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from functools import cached_property
from typing import Any, NoReturn

import boto3
import httpx
from botocore.config import Config
from botocore.eventstream import EventStreamBuffer, ParserError
from botocore.exceptions import BotoCoreError, ClientError

from driplet.llm.answer import Answer, Json
from driplet.llm.anthropic import CLAUDE_EFFORTS, thinking_setting
from driplet.llm.base import EndReason, ToolCall, ToolSpec
from driplet.llm.caching import cache_marks
from driplet.llm.failures import Failure, stream_failure
from driplet.llm.plan import RequestPlan
from driplet.llm.turns import RoleRun, arguments_of, forbid_calls, result_text, turns_of
from driplet.llm.wire import WireFormat, merge

_REASONS: dict[str, EndReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "refusal",
    "content_filtered": "refusal",
}
_MARK = {"cachePoint": {"type": "default"}}


class _Signed(Exception):
    """Carries the finished request out of boto3, just before boto3 would send it."""

    def __init__(self, request: httpx.Request) -> None:
        self.request = request


def _intercept(request: Any, **_: object) -> NoReturn:
    headers = dict(request.headers)
    raise _Signed(httpx.Request(request.method, request.url, headers=headers, content=request.body))


class Wire(WireFormat):
    name = "bedrock"

    def __init__(self, _key: str, base_url: str) -> None:
        self._endpoint = base_url or None

    @cached_property
    def _boto(self) -> Any:
        # Its own session, since the default one is not safe to share between threads.
        client = boto3.Session().client(
            "bedrock-runtime",
            endpoint_url=self._endpoint,
            config=Config(retries={"mode": "standard", "total_max_attempts": 1}),
        )
        client.meta.events.register("before-send.bedrock-runtime.ConverseStream", _intercept)
        return client

    async def encode(self, plan: RequestPlan) -> httpx.Request:
        request = plan.request
        system, turns = turns_of(plan, self.source(plan), results_alone=True)
        # Converse has no tool choice that forbids calls.
        if request.tools and not request.allow_tools:
            forbid_calls(turns)
        # Nova refuses a mark after a tool's call or result.
        marks = cache_marks(plan, turns, questions_only="nova" in plan.model)
        effort = plan.effort(CLAUDE_EFFORTS)
        thinking = thinking_setting(plan) if "claude" in plan.model else None
        temperature = {"temperature": plan.temperature()}
        body = {
            "modelId": plan.model,
            "system": [{"text": system}, *[_MARK] * marks.system] if system else None,
            "messages": [
                {"role": turn.role, "content": [*_blocks(turn), *[_MARK] * (number in marks.turns)]}
                for number, turn in enumerate(turns)
            ],
            "inferenceConfig": merge({"maxTokens": plan.max_tokens}, temperature),
            "toolConfig": {"tools": list(map(_tool, request.tools))} if request.tools else None,
            "outputConfig": effort and {"effort": effort},
            "additionalModelRequestFields": thinking and {"thinking": thinking},
        }
        return await asyncio.to_thread(self._sign, merge(body, request.extra))

    def _sign(self, parameters: Json) -> httpx.Request:
        try:
            self._boto.converse_stream(**parameters)
        except _Signed as signed:
            return signed.request
        except (BotoCoreError, ClientError) as error:
            # Only the type: a validation error quotes the values.
            raise Failure(f"boto3 raised {type(error).__name__}", words=str(error)) from None
        raise AssertionError("boto3 sent the request itself")

    async def frames(self, body: AsyncIterator[bytes]) -> AsyncGenerator[Json]:
        buffer = EventStreamBuffer()
        async for chunk in body:
            buffer.add_data(chunk)
            try:
                for message in buffer:
                    headers = message.headers
                    if error := headers.get(":exception-type") or headers.get(":error-code"):
                        words = message.payload.decode(errors="replace")
                        raise stream_failure({"type": error, "message": words})
                    yield {headers[":event-type"]: json.loads(message.payload)}
            except ParserError:
                raise Failure("unreadable stream") from None

    def read(self, frame: Json, answer: Answer) -> str | None:
        match frame:
            case {"contentBlockStart": {"start": {"toolUse": tool}, "contentBlockIndex": index}}:
                if tool.get("type") != "server_tool_use":
                    answer.start_call(index, tool["toolUseId"], tool["name"])
            case {"contentBlockDelta": {"delta": {"text": str(text)}} as block}:
                answer.part(block.get("contentBlockIndex")).extend("text", text)
                return text or None
            case {"contentBlockDelta": {"delta": delta, "contentBlockIndex": index}}:
                if "toolUse" in delta and index in answer.call_at:
                    answer.call_at[index].arguments.append(delta["toolUse"]["input"])
                for name, piece in delta.get("reasoningContent", {}).items():
                    # Pieces of base64 can only be decoded one by one.
                    gap = " " if name == "redactedContent" else ""
                    answer.part(index).extend("thought" if name == "text" else name, piece + gap)
                    answer.has_state = True
            case {"messageStop": {"stopReason": reason}}:
                if reason in ("malformed_model_output", "malformed_tool_use"):
                    raise Failure(f"stop reason {reason}", "fumble")
                answer.reason = _REASONS.get(reason, "stop")
            case {"metadata": metadata}:
                usage = metadata.get("usage") or {}
                answer.count(
                    input=usage.get("inputTokens"),
                    output=usage.get("outputTokens"),
                    cache_read=usage.get("cacheReadInputTokens"),
                    cache_write=usage.get("cacheWriteInputTokens"),
                )
                answer.complete = answer.reason is not None
            case _:
                return None
        return ""


def _tool(tool: ToolSpec) -> Json:
    spec = {"name": tool.name, "inputSchema": {"json": dict(tool.parameters)}}
    return {"toolSpec": merge(spec, {"description": tool.description or None})}


def _blocks(turn: RoleRun) -> Iterator[Json]:
    for result in turn.results:
        content = [{"text": result_text(result)}]
        yield {"toolResult": {"toolUseId": result.tool_call_id, "content": content}}
    for image in turn.images:
        kind = image.media_type.removeprefix("image/")
        yield {"image": {"format": kind, "source": {"bytes": image.data}}}
    for number, pdf in enumerate(turn.pdfs, 1):
        # Names must differ, and take few characters. The question has the real ones, in order.
        name = f"document {number}"
        yield {"document": {"format": "pdf", "name": name, "source": {"bytes": pdf.data}}}
    if turn.texts and not turn.parts:
        yield {"text": turn.text}
    for part in turn.replay(_call):
        if "redactedContent" in part:
            # boto3 encodes it again.
            data = b"".join(map(b64decode, part["redactedContent"].split()))
            yield {"reasoningContent": {"redactedContent": data}}
        elif "thought" in part or "signature" in part:
            signature = {"signature": part.get("signature")}
            reasoning = merge({"text": part.get("thought", "")}, signature)
            yield {"reasoningContent": {"reasoningText": reasoning}}
        elif part.get("text", "-").strip():
            yield part


def _call(call: ToolCall) -> Json:
    return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": arguments_of(call)}}
