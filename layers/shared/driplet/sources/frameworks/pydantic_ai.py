"""pydantic-ai's events."""

from typing import Any

from driplet.sources.frameworks.output import Reader


class PydanticAI(Reader):
    def read(self, event: Any) -> bool:
        kind = getattr(event, "event_kind", None)
        if kind == "part_delta":
            delta = event.delta
            if delta.part_delta_kind == "text":
                self.output.text(delta.content_delta)
        elif kind == "text":
            self.output.text(event.text)
        elif kind == "part_start":
            self._read_part(event.part, event.previous_part_kind)
        elif kind == "function_tool_call":
            # Not at its `part_start`, which looks the same for a structured answer.
            self.output.tool(event.part.tool_name)
        elif kind == "agent_run_result":
            self._read_result(event.result)
        return isinstance(kind, str)

    def _read_part(self, part: Any, previous_kind: str | None) -> None:
        if part.part_kind == "text":
            if previous_kind != "text":
                self.output.end_paragraph()
            self.output.text(part.content)
        elif part.part_kind == "builtin-tool-call":
            self.output.tool(part.tool_name)

    def _read_result(self, result: Any) -> None:
        """No earlier event has a request's tokens or its end reason."""
        self.output.end_paragraph()
        for message in result.new_messages():
            if message.kind == "response":
                usage = message.usage
                self.output.usage(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
                self.output.end_reason(message.finish_reason)
