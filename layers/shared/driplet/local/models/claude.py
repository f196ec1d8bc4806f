"""Claude's rules for a conversation, and Anthropic's messages API."""

import re
from abc import abstractmethod
from collections.abc import Iterator

from starlette.responses import JSONResponse, Response

from .core import (
    AnswerWriter,
    Api,
    Json,
    Outcome,
    Piece,
    ReceivedPrompt,
    Refusal,
    Thought,
    halves,
    sse,
)

_FIELDS = {
    *("model", "messages", "system", "max_tokens", "stream", "tools", "tool_choice", "thinking"),
    *("output_config", "cache_control", "metadata", "stop_sequences"),
}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")


def read_conversation(body: Json) -> ReceivedPrompt:
    """`body` is in the messages API's shape."""
    if body.get("output_config", {}).get("effort", "low") not in _EFFORTS:
        raise Refusal(f"output_config.effort: Input should be one of {_EFFORTS}")
    prompt = ReceivedPrompt(body["max_tokens"])
    for tool in body.get("tools", ()):
        prompt.add("tools", tool)
    for block in _blocks(body.get("system", [])):
        prompt.add("system", block)
    messages = [(message["role"], _blocks(message["content"])) for message in body["messages"]]
    if messages[-1][0] != "user":
        raise Refusal("This model does not support assistant message prefill.")
    question = max(
        number
        for number, (role, blocks) in enumerate(messages)
        if role == "user" and not _values(blocks, "tool_use_id")
    )
    thinks = body.get("thinking", {}).get("type") != "disabled"
    ids: list[str] = []
    waiting: list[str] = []
    for number, (role, blocks) in enumerate(messages):
        where = f"messages.{number}"
        if sorted(_values(blocks[: len(waiting)], "tool_use_id")) != sorted(waiting) or _values(
            blocks[len(waiting) :], "tool_use_id"
        ):
            raise Refusal(f"{where}: each `tool_use` needs its `tool_result` immediately after.")
        waiting = _values(blocks, "id")
        ids += waiting
        if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[\w-]+", id, re.A) for id in waiting):
            raise Refusal(f"{where}: `tool_use` ids must be unique and match '^[a-zA-Z0-9_-]+$'")
        if not blocks or not all(map(str.strip, _values(blocks, "text"))):
            raise Refusal(f"{where}: text content blocks must contain non-whitespace text")
        if thinks and waiting and number > question and not _values(blocks, "signature"):
            raise Refusal(f"{where}: a final `assistant` message must start with a thinking block.")
        for block in blocks:
            if block["type"] == "thinking" and block["signature"] != prompt.sign(block["thinking"]):
                raise Refusal(
                    f"{where}: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )
        for block in blocks:
            prompt.add(role, block)
    if len(prompt.marks) > 4:
        raise Refusal("A maximum of 4 blocks with cache_control may be provided.")
    return prompt


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _values(blocks: list[Json], name: str) -> list[str]:
    return [block[name] for block in blocks if name in block]


class BlockWriter(AnswerWriter):
    """Groups a script's pieces into numbered blocks, and signs each thinking block."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.index = -1
        self._kind = ""
        self._thought = ""

    @abstractmethod
    def block_start(self, block: Json) -> bytes: ...

    @abstractmethod
    def block_delta(self, name: str, piece: str) -> bytes: ...

    @abstractmethod
    def block_stop(self) -> bytes: ...

    def write(self, piece: Piece) -> Iterator[bytes]:
        if isinstance(piece, str):
            yield from self._enter({"type": "text", "text": ""})
            yield self.block_delta("text", piece)
        elif isinstance(piece, Thought):
            yield from self._enter({"type": "thinking", "thinking": "", "signature": ""})
            self._thought += piece.text
            yield self.block_delta("thinking", piece.text)
        else:
            yield from self.leave()
            yield from self._enter(
                {"type": "tool_use", "id": piece.id, "name": piece.name, "input": {}}
            )
            for half in halves(piece.arguments):
                yield self.block_delta("partial_json", half)

    def leave(self) -> Iterator[bytes]:
        if self._kind == "thinking":
            yield self.block_delta("signature", self.outcome.prompt.sign(self._thought))
        if self._kind:
            yield self.block_stop()
        self._kind = self._thought = ""

    def input_tokens(self) -> tuple[int, int, int]:
        """Those read from the cache, those written to it, and the rest."""
        prompt, read = self.outcome.prompt, self.outcome.cached_tokens
        stored = prompt.prefixes[max(prompt.marks, default=0)][1]
        return read, stored - read, prompt.tokens - stored

    def _enter(self, block: Json) -> Iterator[bytes]:
        if block["type"] != self._kind:
            yield from self.leave()
            self._kind = block["type"]
            self.index += 1
            yield self.block_start(block)


class Messages(Api):
    lookback = 20

    def read(self, body: Json, headers: Json) -> ReceivedPrompt:
        version = headers.get("anthropic-version")
        if version not in ("2023-06-01", "2026-10-21"):
            raise Refusal("anthropic-version: not a valid version")
        sampling = {"temperature", "top_p", "top_k"} if version == "2023-06-01" else set()
        for name in body.keys() - _FIELDS - sampling:
            raise Refusal(f"{name}: Extra inputs are not permitted")
        return read_conversation(body)

    def too_long(self, prompt: ReceivedPrompt, limit: int) -> Refusal | None:
        words = f"prompt is too long: {prompt.tokens} tokens > {limit} maximum"
        return Refusal(words) if prompt.tokens > limit else None

    def no_images(self) -> Refusal:
        return Refusal("Could not process image")

    def refuse(self, refusal: Refusal) -> Response:
        error = {"type": "invalid_request_error", "message": str(refusal)}
        return JSONResponse({"type": "error", "error": error}, refusal.status)

    def writer(self, body: Json, outcome: Outcome) -> AnswerWriter:
        return _Writer(outcome)


class _Writer(BlockWriter):
    def start(self) -> Iterator[bytes]:
        names = ("cache_read_input_tokens", "cache_creation_input_tokens", "input_tokens")
        usage = dict(zip(names, self.input_tokens(), strict=True)) | {"output_tokens": 1}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "demo"}
        yield _event("message_start", message=message | {"content": [], "usage": usage})

    def block_start(self, block: Json) -> bytes:
        return _event("content_block_start", index=self.index, content_block=block)

    def block_delta(self, name: str, piece: str) -> bytes:
        kind = "input_json_delta" if name == "partial_json" else f"{name}_delta"
        return _event("content_block_delta", index=self.index, delta={"type": kind, name: piece})

    def block_stop(self) -> bytes:
        return _event("content_block_stop", index=self.index)

    def end(self) -> Iterator[bytes]:
        yield from self.leave()
        delta = {"stop_reason": self.outcome.reason("end_turn", "tool_use", "max_tokens")}
        yield _event(
            "message_delta", delta=delta, usage={"output_tokens": self.outcome.output_tokens}
        )
        yield _event("message_stop")

    def fail(self, message: str) -> bytes:
        return _event("error", error={"type": "api_error", "message": message})


def _event(kind: str, **fields: object) -> bytes:
    return sse({"type": kind} | fields, named=True)
