"""OpenAI's Responses API, with a reasoning model."""

from collections.abc import Iterator
from itertools import count
from uuid import uuid4

from starlette.responses import JSONResponse, Response

from .chat import openai_error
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
    *("model", "input", "instructions", "max_output_tokens", "temperature", "reasoning", "tools"),
    *("tool_choice", "prompt_cache_key", "store", "stream", "include"),
}


class Responses(Api):
    lookback = 0

    def read(self, body: Json, headers: Json) -> ReceivedPrompt:
        for name in body.keys() - _FIELDS:
            raise Refusal(f"Unknown parameter: '{name}'.", name, "unknown_parameter")
        if "temperature" in body and body.get("reasoning", {}).get("effort") != "none":
            words = "Unsupported parameter: 'temperature' is not supported with this model."
            raise Refusal(words, "temperature")
        if body.get("max_output_tokens", 16) < 16:
            raise Refusal("Invalid 'max_output_tokens': expected 16 or more.", "max_output_tokens")
        prompt, waiting, reasoned = ReceivedPrompt(body.get("max_output_tokens")), set[str](), False
        for tool in body.get("tools", ()):
            prompt.add("tools", {"name": tool["name"], "parameters": tool["parameters"]})
        given = body["input"]
        for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
            kind = item.get("type", "message")
            if kind == "message":
                _read_message(item, prompt)
                continue
            if kind == "reasoning":
                if "encrypted_content" not in item:
                    raise Refusal(f"Item with id '{item['id']}' not found.", "input", status=404)
                if item["encrypted_content"] != _sealed(item["id"]):
                    words = "The encrypted content could not be verified."
                    raise Refusal(words, code="invalid_encrypted_content")
                reasoned = True
            elif kind == "function_call":
                if "id" in item and not reasoned:
                    words = (
                        f"Item '{item['id']}' was provided without its required 'reasoning' item."
                    )
                    raise Refusal(words, "input")
                waiting.add(item["call_id"])
            elif item["call_id"] in waiting:
                waiting.remove(item["call_id"])
                reasoned = False
            else:
                raise Refusal("No tool call found for function call output.", "input")
            prompt.add(kind, item)
        if waiting:
            raise Refusal("No tool output found for function call.", "input")
        # The implicit breakpoint.
        prompt.mark()
        return prompt

    def too_long(self, prompt: ReceivedPrompt, limit: int) -> Refusal | None:
        words = "Your input exceeds the context window of this model."
        return Refusal(words, "input", "context_length_exceeded") if prompt.tokens > limit else None

    def no_images(self) -> Refusal:
        return Refusal("This model does not support image inputs.", "input")

    def refuse(self, refusal: Refusal) -> Response:
        return JSONResponse({"error": openai_error(refusal)}, refusal.status)

    def writer(self, body: Json, outcome: Outcome) -> AnswerWriter:
        return _Writer(body, outcome)


def _read_message(item: Json, prompt: ReceivedPrompt) -> None:
    role, content = item["role"], item["content"]
    kinds = ("output_text",) if role == "assistant" else ("input_text", "input_image", "input_file")
    for part in [{"type": kinds[0], "text": content}] if isinstance(content, str) else content:
        if part["type"] not in kinds:
            raise Refusal(f"Invalid value: '{part['type']}'.", "input", "invalid_value")
        if role == "assistant" and "prompt_cache_breakpoint" in part:
            raise Refusal("Unknown parameter: 'prompt_cache_breakpoint'.", "input")
        prompt.add(role, part)


def _sealed(id: str) -> str:
    return ReceivedPrompt(None).sign(id)


class _Writer:
    def __init__(self, body: Json, outcome: Outcome) -> None:
        self._body = body
        self._outcome = outcome
        self._numbers = count()
        self._done: list[Json] = []
        self._open: Json = {}
        self._text: list[str] = []

    def start(self) -> Iterator[bytes]:
        yield self._event("created", response=self._response("in_progress"))

    def write(self, piece: Piece) -> Iterator[bytes]:
        if isinstance(piece, str):
            if self._open.get("type") != "message":
                yield from self._begin("msg", "message", role="assistant", content=[])
                yield self._in_item("content_part.added", content_index=0, part=_output_text(""))
            self._text.append(piece)
            yield self._in_item("output_text.delta", content_index=0, delta=piece, logprobs=[])
        elif isinstance(piece, Thought):
            if self._open.get("type") != "reasoning":
                yield from self._begin("rs", "reasoning", summary=[], encrypted_content="partial")
        else:
            call = {"call_id": piece.id, "name": piece.name, "arguments": ""}
            yield from self._begin("fc", "function_call", **call)
            for half in halves(piece.arguments):
                yield self._in_item("function_call_arguments.delta", delta=half)
            self._open["arguments"] = piece.arguments

    def end(self) -> Iterator[bytes]:
        yield from self._close()
        outcome = self._outcome
        status = outcome.reason("completed", "completed", "incomplete")
        response = self._response(status)
        response["incomplete_details"] = (
            {"reason": "max_output_tokens"} if outcome.hit_cap else None
        )
        response["usage"] = {
            "input_tokens": outcome.prompt.tokens,
            "input_tokens_details": {
                "cached_tokens": outcome.cached_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": outcome.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": outcome.prompt.tokens + outcome.output_tokens,
        }
        yield self._event(status, response=response)

    def fail(self, message: str) -> bytes:
        error = {"code": "server_error", "message": message}
        return self._event("failed", response=self._response("failed") | {"error": error})

    def _begin(self, prefix: str, kind: str, **fields: object) -> Iterator[bytes]:
        yield from self._close()
        self._open = {
            "id": f"{prefix}_{uuid4().hex}",
            "type": kind,
            "status": "in_progress",
        } | fields
        yield self._event("output_item.added", output_index=len(self._done), item=self._open)

    def _close(self) -> Iterator[bytes]:
        if item := self._open:
            item["status"] = "completed"
            if item["type"] == "message":
                item["content"], self._text = [_output_text("".join(self._text))], []
            elif item["type"] == "reasoning":
                item["encrypted_content"] = _sealed(item["id"])
            yield self._event("output_item.done", output_index=len(self._done), item=item)
            self._done.append(item)

    def _response(self, status: str) -> Json:
        head = {"id": "resp_1", "object": "response", "created_at": 0, "model": self._body["model"]}
        tools = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return head | tools | {"status": status, "output": self._done, "error": None}

    def _in_item(self, kind: str, **fields: object) -> bytes:
        return self._event(kind, item_id=self._open["id"], output_index=len(self._done), **fields)

    def _event(self, kind: str, **fields: object) -> bytes:
        head = {"type": f"response.{kind}", "sequence_number": next(self._numbers)}
        return sse(head | fields, named=True)


def _output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
