"""Bedrock's ConverseStream, with Claude behind it."""

import json
import struct
from collections.abc import Iterator
from zlib import crc32

from starlette.responses import JSONResponse, Response

from .claude import BlockWriter, read_conversation
from .core import AnswerWriter, Api, Json, Outcome, ReceivedPrompt, Refusal


class Converse(Api):
    media_type = "application/vnd.amazon.eventstream"
    lookback = 20

    def read(self, body: Json, headers: Json) -> ReceivedPrompt:
        if "temperature" in body["inferenceConfig"]:
            raise Refusal("`temperature` is deprecated for this model.")
        for message in body["messages"]:
            kinds = {kind for block in message["content"] for kind in block}
            if kinds & {"toolUse", "toolResult"} and "toolConfig" not in body:
                raise Refusal("The toolConfig field must be defined when using toolUse blocks.")
            # Claude would take it, but Llama and Mistral do not.
            if {"toolResult", "text"} <= kinds:
                raise Refusal("Conversation blocks and tool result blocks cannot be in one turn.")
        return read_conversation(
            body.get("additionalModelRequestFields", {})
            | {
                "max_tokens": body["inferenceConfig"].get("maxTokens"),
                "output_config": body.get("outputConfig", {}),
                "tools": body.get("toolConfig", {}).get("tools", ()),
                "system": _as_claudes(body.get("system", [])),
                "messages": [m | {"content": _as_claudes(m["content"])} for m in body["messages"]],
            }
        )

    def too_long(self, prompt: ReceivedPrompt, limit: int) -> Refusal | None:
        return Refusal("Input is too long for requested model.") if prompt.tokens > limit else None

    def no_images(self) -> Refusal:
        return Refusal("This model doesn't support the image content block that you provided.")

    def refuse(self, refusal: Refusal) -> Response:
        headers = {"x-amzn-errortype": "ValidationException"}
        return JSONResponse({"message": str(refusal)}, refusal.status, headers)

    def writer(self, body: Json, outcome: Outcome) -> AnswerWriter:
        return _Writer(outcome)


def _as_claudes(blocks: list[Json]) -> list[Json]:
    converted: list[Json] = []
    for block in blocks:
        ((kind, inner),) = block.items()
        if kind == "cachePoint":
            converted[-1]["cache_control"] = {"type": "ephemeral"}
        elif kind == "toolUse":
            converted.append({"type": "tool_use", "id": inner["toolUseId"], **inner})
        elif kind == "toolResult":
            converted.append({"type": "tool_result", "tool_use_id": inner["toolUseId"], **inner})
        elif kind == "reasoningContent":
            text, signature = inner["reasoningText"]["text"], inner["reasoningText"]["signature"]
            converted.append({"type": "thinking", "thinking": text, "signature": signature})
        else:
            converted.append({"type": kind, **block})
    return converted


def aws_frame(kind: str, name: str, **payload: object) -> bytes:
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload, ensure_ascii=False).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack("!I", crc32(prelude)) + headers + body
    return frame + struct.pack("!I", crc32(frame))


class _Writer(BlockWriter):
    def start(self) -> Iterator[bytes]:
        yield aws_frame("event", "messageStart", role="assistant")

    def block_start(self, block: Json) -> bytes:
        if block["type"] != "tool_use":
            return b""
        start = {"toolUse": {"toolUseId": block["id"], "name": block["name"]}}
        return aws_frame("event", "contentBlockStart", contentBlockIndex=self.index, start=start)

    def block_delta(self, name: str, piece: str) -> bytes:
        delta = {
            "text": {"text": piece},
            "thinking": {"reasoningContent": {"text": piece}},
            "signature": {"reasoningContent": {"signature": piece}},
            "partial_json": {"toolUse": {"input": piece}},
        }[name]
        return aws_frame("event", "contentBlockDelta", contentBlockIndex=self.index, delta=delta)

    def block_stop(self) -> bytes:
        return aws_frame("event", "contentBlockStop", contentBlockIndex=self.index)

    def end(self) -> Iterator[bytes]:
        yield from self.leave()
        outcome = self.outcome
        reason = outcome.reason("end_turn", "tool_use", "max_tokens")
        yield aws_frame("event", "messageStop", stopReason=reason)
        names = ("cacheReadInputTokens", "cacheWriteInputTokens", "inputTokens")
        usage = dict(zip(names, self.input_tokens(), strict=True))
        usage["outputTokens"] = outcome.output_tokens
        usage["totalTokens"] = outcome.prompt.tokens + outcome.output_tokens
        yield aws_frame("event", "metadata", usage=usage, metrics={"latencyMs": 1})

    def fail(self, message: str) -> bytes:
        return aws_frame("exception", "internalServerException", message=message)
