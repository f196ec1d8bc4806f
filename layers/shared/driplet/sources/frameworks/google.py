"""google-genai's `generate_content_stream`, chats and Interactions."""

from typing import Any

from driplet.sources.frameworks.output import Output, Reader


class GoogleContent(Reader):
    leaves_request_open = True

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._in_round = False
        # Each chunk may carry the round's running total.
        self._usage: Any = None

    def read(self, event: Any) -> bool:
        try:
            candidates, usage = event.candidates, event.usage_metadata
        except AttributeError:
            return False
        for candidate in candidates or ():
            if candidate.index:  # Another answer to the same question.
                continue
            content = candidate.content
            for part in (content and content.parts) or ():
                if (text := part.text) is None:
                    self._read_call(part)
                elif text:
                    if not self._in_round:
                        self._start_round()
                    if not part.thought:
                        self.output.text(text)
            if reason := candidate.finish_reason:
                # After CONTINUATION the next request goes on in mid-sentence.
                self._in_round = reason == "CONTINUATION"
                self.output.end_reason(reason)
        if not candidates and getattr(event.prompt_feedback, "block_reason", None):
            self.output.end_reason("refusal")
        if usage is not None:
            self._usage = usage
        return True

    def finish(self, *, raised: bool) -> None:
        self._count()

    def _start_round(self) -> None:
        self._count()
        self._in_round = True
        self.output.start_round()

    def _read_call(self, part: Any) -> None:
        if part.function_call:
            name = part.function_call.name
        elif part.executable_code:
            name = "code_execution"
        elif call := getattr(part, "tool_call", None):
            name = getattr(call, "tool_name", None) or (call.tool_type or "").lower()
        else:
            return
        if not self._in_round:
            self._start_round()
        self.output.end_paragraph()
        self.output.tool(name)

    def _count(self) -> None:
        usage, self._usage = self._usage, None
        if usage is not None:
            self.output.usage(
                _sum(usage.prompt_token_count, usage.tool_use_prompt_token_count),
                _sum(usage.candidates_token_count, usage.thoughts_token_count),
                usage.cached_content_token_count,
            )


class GoogleInteractions(Reader):
    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._started = False
        # The steps that are not the model's output. They may have text too.
        self._hidden: set[int] = set()

    def read(self, event: Any) -> bool:
        kind = getattr(event, "event_type", None)
        if kind == "step.delta":
            delta = event.delta
            if delta.type == "text" and event.index not in self._hidden:
                self.output.text(delta.text)
        elif kind == "interaction.created":
            self._started = True
            self.output.start_round()
        elif kind == "step.start":
            self._read_step(event.index, event.step)
        elif kind == "interaction.completed":
            self._read_end(event.interaction)
        elif kind == "error":
            self.output.error(getattr(event.error, "code", None))
        else:
            return self._started and isinstance(kind, str)
        return True

    def _read_step(self, index: int, step: Any) -> None:
        if step.type == "model_output":
            self._hidden.discard(index)
            for content in step.content or ():
                if content.type == "text":
                    self.output.text(content.text)
            return
        self._hidden.add(index)
        if step.type.endswith("_call"):
            self.output.end_paragraph()
            self.output.tool(getattr(step, "name", None) or step.type.removesuffix("_call"))

    def _read_end(self, interaction: Any) -> None:
        self.output.end_reason(interaction.status)
        if usage := interaction.usage:
            self.output.usage(
                _sum(usage.total_input_tokens, usage.total_tool_use_tokens),
                _sum(usage.total_output_tokens, usage.total_thought_tokens),
                usage.total_cached_tokens,
            )


def _sum(*counts: int | None) -> int:
    return sum(filter(None, counts))
