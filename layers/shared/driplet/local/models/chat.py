"""Chat completions, with the ways in which each server departs from OpenAI's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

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

_MESSAGE_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id"}
_TOO_LONG = "This model's maximum context length is {limit} tokens. However, "


@dataclass(frozen=True)
class Chat(Api):
    # The fields that it refuses, and its words for that.
    refuses: tuple[str, ...] = ()
    refusal: str = "Unsupported parameter: '{}' is not supported with this model."
    # The delta's field for reasoning. `needs` is what has to come back with a call.
    reasoning: str | None = "reasoning_content"
    needs: Literal["reasoning_content", "reasoning_details", "extra_content"] | None = None
    refuses_unknown_message_fields: bool = False
    thinks_with_tools: bool = True
    call_id: str = ".+"
    user_may_follow_tool: bool = True
    # Calls come in one piece, with no index, and the finish reason is "stop".
    whole_calls: bool = False
    too_long_words: str = _TOO_LONG + "your messages resulted in {prompt} tokens."
    too_long_code: str | None = None
    # The cap counts toward the context's limit.
    reserves_cap: bool = False
    image_refusal: tuple[int, str] = (400, "image_url is only supported by certain models.")
    errors: Literal["nested", "list", "flat"] = "nested"

    def read(self, body: Json, headers: Json) -> ReceivedPrompt:
        for name in self.refuses:
            if name in body:
                use = " Use 'max_completion_tokens' instead." * (name == "max_tokens")
                raise Refusal(self.refusal.format(name) + use, name)
        if "tool_choice" in body and not body.get("tools"):
            raise Refusal(
                "'tool_choice' is only allowed when 'tools' are specified.", "tool_choice"
            )
        if (
            body.get("tools")
            and not self.thinks_with_tools
            and body.get("reasoning_effort") != "none"
        ):
            raise Refusal(
                "Function tools with reasoning_effort are not supported for this model in "
                "/v1/chat/completions. Use /v1/responses or set reasoning_effort to 'none'.",
                "reasoning_effort",
            )
        prompt = ReceivedPrompt(body.get("max_completion_tokens", body.get("max_tokens")))
        for tool in body.get("tools", ()):
            prompt.add("tools", tool)
        messages, waiting = body["messages"], set[str]()
        question = max(number for number, one in enumerate(messages) if one["role"] == "user")
        for number, message in enumerate(messages):
            role, content = message["role"], message.get("content") or []
            self._check_order(message, messages[number - 1]["role"] if number else "", waiting)
            if role == "assistant":
                self._check_reasoning(message, prompt, is_current=number > question)
            for part in (
                [{"type": "text", "text": content}] if isinstance(content, str) else content
            ):
                prompt.add(role, part)
            for call in message.get("tool_calls", ()):
                prompt.add(role, call["function"])
        if waiting:
            raise Refusal(
                "An assistant message with 'tool_calls' must be followed by tool messages."
            )
        return prompt

    def _check_order(self, message: Json, role_before: str, waiting: set[str]) -> None:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise Refusal("Messages with role 'tool' must be a response to 'tool_calls'.")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            raise Refusal(
                "An assistant message with 'tool_calls' must be followed by tool messages."
            )
        if (role_before, message["role"]) == ("tool", "user") and not self.user_may_follow_tool:
            raise Refusal("Unexpected role 'user' after role 'tool'", code="3230")
        for call in message.get("tool_calls", ()):
            if not re.fullmatch(self.call_id, call["id"]):
                words = f"Tool call id was {call['id']} but must be {self.call_id} in length."
                raise Refusal(words)
            waiting.add(call["id"])

    def _check_reasoning(self, message: Json, prompt: ReceivedPrompt, *, is_current: bool) -> None:
        unknown = message.keys() - _MESSAGE_FIELDS - {self.reasoning}
        if unknown and self.refuses_unknown_message_fields:
            raise Refusal(self.refusal.format(min(unknown)))
        if not message.get("tool_calls"):
            return
        if self.needs == "reasoning_content" and not message.get("reasoning_content"):
            raise Refusal(
                "The `reasoning_content` in the thinking mode must be passed back to the API."
            )
        if self.needs == "extra_content" and is_current:
            extra = message["tool_calls"][0].get("extra_content", {})
            if not (signature := extra.get("google", {}).get("thought_signature")):
                raise Refusal("Function call is missing a thought_signature in functionCall parts.")
            if signature != prompt.sign(""):
                raise Refusal("Corrupted thought signature.")
        if self.needs == "reasoning_details" and is_current:
            details = message.get("reasoning_details") or [{"text": ""}]
            if any(one.get("signature") != prompt.sign(one["text"]) for one in details):
                raise Refusal("Provider returned error: Invalid `signature` in `thinking` block")

    def too_long(self, prompt: ReceivedPrompt, limit: int) -> Refusal | None:
        cap = (prompt.cap or 0) * self.reserves_cap
        words = self.too_long_words.format(limit=limit, prompt=prompt.tokens, cap=cap)
        return Refusal(words, code=self.too_long_code) if prompt.tokens + cap > limit else None

    def no_images(self) -> Refusal:
        return Refusal(self.image_refusal[1], status=self.image_refusal[0])

    def refuse(self, refusal: Refusal) -> Response:
        if self.errors == "list":
            error = {"code": refusal.status, "message": str(refusal), "status": "INVALID_ARGUMENT"}
            return JSONResponse([{"error": error}], refusal.status)
        if self.errors == "flat":
            return JSONResponse({"object": "error"} | openai_error(refusal), refusal.status)
        return JSONResponse({"error": openai_error(refusal)}, refusal.status)

    def writer(self, body: Json, outcome: Outcome) -> AnswerWriter:
        return _Writer(self, body, outcome)


def openai_error(refusal: Refusal) -> Json:
    fields = {"type": "invalid_request_error", "param": refusal.param, "code": refusal.code}
    return {"message": str(refusal)} | fields


_RESERVED = _TOO_LONG + "you requested {prompt} in the messages, {cap} in the completion."
SERVERS = {
    "demo": Chat(),
    # Its current models, on Azure too.
    "openai": Chat(
        refuses=("max_tokens", "temperature"),
        reasoning=None,
        thinks_with_tools=False,
        call_id=".{1,40}",
        too_long_code="context_length_exceeded",
    ),
    "gemini": Chat(
        refuses=("store", "prompt_cache_key"),
        refusal='Invalid JSON payload received. Unknown name "{}": Cannot find field.',
        reasoning=None,
        needs="extra_content",
        whole_calls=True,
        too_long_words="The input token count ({prompt}) exceeds the maximum number of tokens "
        "allowed ({limit}).",
        errors="list",
    ),
    "deepseek": Chat(
        needs="reasoning_content",
        too_long_words=_RESERVED,
        reserves_cap=True,
        image_refusal=(400, "messages[1]: unknown variant `image_url`, expected `text`"),
    ),
    "mistral": Chat(
        refuses=("stream_options", "max_completion_tokens"),
        refusal="Extra inputs are not permitted: body.{}",
        reasoning=None,
        refuses_unknown_message_fields=True,
        call_id="[a-zA-Z0-9]{9}",
        user_may_follow_tool=False,
        too_long_words="Prompt contains {prompt} tokens, too large for model with {limit} maximum "
        "context length",
        errors="flat",
    ),
    "groq": Chat(
        refuses=("reasoning_effort",),
        refusal="`{}` is not supported with this model",
        reasoning="reasoning",
        refuses_unknown_message_fields=True,
        too_long_words="Please reduce the length of the messages or completion.",
        image_refusal=(400, "messages[1].content must be a string"),
    ),
    "openrouter": Chat(
        reasoning="reasoning",
        needs="reasoning_details",
        too_long_words="This endpoint's maximum context length is {limit} tokens. However, you "
        "requested {prompt} of text input, {cap} in the output.",
        reserves_cap=True,
        image_refusal=(404, "No endpoints found that support image input"),
    ),
    "vllm": Chat(
        reasoning="reasoning",
        too_long_words=_RESERVED,
        reserves_cap=True,
        image_refusal=(400, "demo is not a multimodal model"),
    ),
    "ollama": Chat(
        refuses=("reasoning_effort",),
        refusal='"demo" does not support thinking',
        reasoning="reasoning",
        whole_calls=True,
        image_refusal=(500, "this model is missing data required for image input"),
    ),
}


class _Writer:
    def __init__(self, server: Chat, body: Json, outcome: Outcome) -> None:
        self._server = server
        self._body = body
        self._outcome = outcome
        self._thought = ""
        self._calls = 0

    def start(self) -> Iterator[bytes]:
        yield self._delta(role="assistant", content="")

    def write(self, piece: Piece) -> Iterator[bytes]:
        server, sign = self._server, self._outcome.prompt.sign
        if isinstance(piece, str):
            yield self._delta(content=piece)
        elif isinstance(piece, Thought):
            self._thought += piece.text
            delta: Json = {server.reasoning: piece.text} if server.reasoning else {}
            yield self._delta(**delta, **self._details(text=piece.text))
        else:
            call: Json = {"id": piece.id, "type": "function"}
            if not self._calls and server.needs == "extra_content":
                call["extra_content"] = {"google": {"thought_signature": sign("")}}
            if not self._calls and (signed := self._details(signature=sign(self._thought))):
                yield self._delta(**signed)
            if server.whole_calls:
                function = {"name": piece.name, "arguments": piece.arguments}
                yield self._delta(tool_calls=[call | {"function": function}])
            else:
                at = {"index": self._calls}
                function = {"name": piece.name, "arguments": ""}
                yield self._delta(tool_calls=[at | call | {"function": function}])
                for half in halves(piece.arguments):
                    yield self._delta(tool_calls=[at | {"function": {"arguments": half}}])
            self._calls += 1

    def end(self) -> Iterator[bytes]:
        outcome = self._outcome
        after_calls = "stop" if self._server.whole_calls else "tool_calls"
        yield self._delta(outcome.reason("stop", after_calls, "length"))
        asked = (self._body.get("stream_options") or {}).get("include_usage")
        if asked or "stream_options" in self._server.refuses:
            usage = {
                "prompt_tokens": outcome.prompt.tokens,
                "completion_tokens": outcome.output_tokens,
                "total_tokens": outcome.prompt.tokens + outcome.output_tokens,
                "prompt_tokens_details": {"cached_tokens": outcome.cached_tokens},
            }
            yield self._chunk(choices=[], usage=usage)
        yield b"data: [DONE]\n\n"

    def fail(self, message: str) -> bytes:
        return self._chunk(error={"message": message, "type": "server_error"})

    def _details(self, **fields: str) -> Json:
        if self._server.needs != "reasoning_details":
            return {}
        return {"reasoning_details": [{"type": "reasoning.text", "index": 0, **fields}]}

    def _delta(self, finish_reason: str | None = None, /, **delta: object) -> bytes:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _chunk(self, **fields: object) -> bytes:
        head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0}
        return sse(head | {"model": self._body.get("model", "demo")} | fields)
