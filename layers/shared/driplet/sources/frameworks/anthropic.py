"""Anthropic's Messages, raw or through the `stream` helper."""

from typing import Any

from driplet.sources.frameworks.output import Output, Reader

_COUNTS = (
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "output_tokens",
)
# The helper's events, each of which repeats the raw one before it.
_REPEATS = ("text", "thinking", "input_json", "signature", "citation", "compaction")


class Anthropic(Reader):
    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._started = False
        self._counts: dict[str, int] = {}

    def read(self, event: Any) -> bool:
        kind = getattr(event, "type", None)
        if kind == "content_block_delta":
            delta = event.delta
            if delta.type == "text_delta":
                self.output.text(delta.text)
        elif kind in _REPEATS:
            return self._started
        elif kind == "message_start":
            self._count()
            self._started = True
            self.output.start_round()
            self._note(event.message.usage)
        elif kind == "content_block_start":
            self._read_block(event.content_block)
        elif kind == "message_delta":
            self._note(event.usage)
            if event.delta.stop_reason:
                self.output.end_reason(event.delta.stop_reason)
        elif kind == "message_stop":
            self._count()
        else:
            return kind == "content_block_stop"
        return True

    def finish(self, *, raised: bool) -> None:
        self._count()

    def _read_block(self, block: Any) -> None:
        # Citations cut a sentence into several text blocks, so only a tool ends the paragraph.
        if block.type == "text":
            self.output.text(block.text)
        elif block.type.endswith("tool_use"):
            self.output.end_paragraph()
            self.output.tool(block.name)

    def _note(self, usage: Any) -> None:
        """Each count is a running total, and an event may leave out those that have not changed."""
        self._counts |= {name: count for name in _COUNTS if (count := getattr(usage, name, 0))}

    def _count(self) -> None:
        fresh, written, cached, output = (self._counts.pop(name, 0) for name in _COUNTS)
        self.output.usage(fresh + written + cached, output, cached)
