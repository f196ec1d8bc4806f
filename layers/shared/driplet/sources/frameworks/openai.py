"""OpenAI's Chat Completions, Responses and Agents."""

from typing import Any

from driplet.sources.frameworks.output import Output, Reader

_NO_REQUEST = object()
_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed")


class OpenAIChat(Reader):
    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._started = self._in_round = self._refused = False
        # The id of the request whose tokens have been counted.
        self._counted: object = _NO_REQUEST
        self._calls: set[tuple[int, str]] = set()

    def read(self, event: Any) -> bool:
        try:
            choices = event.choices
        except AttributeError:
            return False
        for choice in choices or ():
            if choice.index:  # Another answer to the same question, with n > 1.
                continue
            try:
                delta = choice.delta
            except AttributeError:
                return False
            if delta is not None:
                content = delta.content
                if content and type(content) is str and self._in_round and not delta.tool_calls:
                    self.output.text(content)
                else:
                    self._read_delta(delta)
            if choice.finish_reason:
                self._end_round(choice.finish_reason)
        # Some servers put a running total on every chunk, so only one at the end counts.
        if not (choices and self._in_round) and (usage := getattr(event, "usage", None)):
            self._count(event.id, usage)
        return True

    def _read_delta(self, delta: Any) -> None:
        content, calls = delta.content, delta.tool_calls
        refusal = not content and getattr(delta, "refusal", None)
        if not self._in_round and (content or calls or refusal or not self._started):
            self._started = self._in_round = True
            self._refused, self._counted, self._calls = False, _NO_REQUEST, set()
            self.output.start_round()
        if isinstance(content, str):
            self.output.text(content)
        elif content:  # Mistral's reasoning models send blocks.
            self.output.text("".join(part["text"] for part in content if part["type"] == "text"))
        if refusal:
            self._refused = True
        for call in calls or ():
            name = call.function and call.function.name
            if name and (call.index, name) not in self._calls:
                self._calls.add((call.index, name))
                self.output.tool(name)

    def _end_round(self, reason: str) -> None:
        self._in_round = False
        self.output.end_reason("refusal" if self._refused else reason)

    def _count(self, request: str, usage: Any) -> None:
        if self._in_round:  # This server sends no finish reason.
            self._end_round("stop")
        if request != self._counted and (usage.prompt_tokens or usage.completion_tokens):
            self._counted = request
            cached = getattr(usage.prompt_tokens_details, "cached_tokens", 0)
            self.output.usage(usage.prompt_tokens, usage.completion_tokens, cached)


class OpenAIChatHelper(OpenAIChat):
    """`chat.completions.stream` wraps each chunk, and then repeats it in other events."""

    def read(self, event: Any) -> bool:
        kind = getattr(event, "type", None)
        if kind == "chunk":
            return OpenAIChat.read(self, getattr(event, "chunk", None))
        return kind == "content.delta" and self._started


class OpenAIResponses(Reader):
    _refused = False

    def read(self, event: Any) -> bool:
        kind = getattr(event, "type", None)
        if kind == "response.output_text.delta":
            self.output.text(event.delta)
        elif kind == "response.created":
            self._refused = False
            self.output.start_round()
        elif kind == "response.output_item.added":
            self._read_item(event.item)
        elif kind in ("response.refusal.delta", "response.refusal.done"):
            self._refused = True
        elif kind in _RESPONSE_ENDS:
            self._read_end(kind.removeprefix("response."), event.response)
        elif kind == "error" and hasattr(event, "code"):
            self.output.error(event.code)
        else:
            return isinstance(kind, str) and kind.startswith("response.")
        return True

    def _read_item(self, item: Any) -> None:
        if item.type == "message":
            self.output.end_paragraph()
        elif item.type.endswith("_call"):
            self.output.tool(getattr(item, "name", None) or item.type.removesuffix("_call"))

    def _read_end(self, status: str, response: Any) -> None:
        if usage := response.usage:
            cached = getattr(usage.input_tokens_details, "cached_tokens", 0)
            self.output.usage(usage.input_tokens, usage.output_tokens, cached)
        if status == "failed":
            self.output.error(getattr(response.error, "code", None))
        elif (
            self._refused or getattr(response.incomplete_details, "reason", "") == "content_filter"
        ):
            self.output.end_reason("refusal")
        else:
            self.output.end_reason(status)


class OpenAIAgents(OpenAIResponses):
    """Any model's events come as those of Responses. The other two types repeat them."""

    def read(self, event: Any) -> bool:
        kind = getattr(event, "type", None)
        if kind == "raw_response_event":
            OpenAIResponses.read(self, event.data)
            return True
        return kind in ("run_item_stream_event", "agent_updated_stream_event")
