"""LangChain's messages, whole or in chunks, however they are wrapped."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from driplet.sources.frameworks.output import Output
from driplet.sources.frameworks.parallel import ParallelTexts

# `response_metadata` has the provider's own name for the end reason.
_REASON_KEYS = frozenset(("finish_reason", "stop_reason", "stopReason", "done_reason", "status"))


def is_message(value: object) -> bool:
    return hasattr(value, "response_metadata") and hasattr(value, "content")


class Messages:
    """Reads each of the model's messages once, though a graph may give it several times."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._texts = ParallelTexts(output)
        # By message id: the text so far, and the tokens, which chunks give in increments.
        self._pieces: defaultdict[str | None, list[str]] = defaultdict(list)
        self._tokens: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self._seen: set[str | None] = set()
        self._refused: set[str | None] = set()
        self._calls: set[str] = set()
        self._last_text = ""

    def read(self, message: Any, hidden: bool = False) -> None:
        """Of a hidden message, only the tokens count."""
        if message.type != "AIMessageChunk":
            self.read_whole(message, hidden=hidden)
            return
        if not hidden:
            content = message.content
            if content and isinstance(content, str):
                id = message.id
                self._pieces[id].append(content)
                self._texts.text(id, content)
            else:
                self._read_blocks(message)
            if message.tool_call_chunks:
                self._read_calls(message.tool_call_chunks)
            if message.additional_kwargs or not _REASON_KEYS.isdisjoint(message.response_metadata):
                self._read_reason(message)
        if message.usage_metadata:
            self._add_tokens(message)
        if getattr(message, "chunk_position", None) == "last":
            self._end(message.id)

    def read_whole(self, message: Any, *, hidden: bool = False) -> None:
        if message.type not in ("ai", "AIMessageChunk"):
            return
        if message.id in self._pieces:
            self._end(message.id)
        if message.id is not None and message.id in self._seen:
            return
        # A node may return the model's text in a message of its own.
        if not hidden and (message.tool_calls or "".join(_texts_of(message)) != self._last_text):
            self._read_blocks(message)
            self._read_calls(message.tool_calls)
        if not hidden:
            self._read_reason(message)
        if message.usage_metadata:
            self._add_tokens(message)
        self._end(message.id)

    def skip(self, message: Any) -> None:
        self._seen.add(message.id)

    def finish(self) -> None:
        self._texts.finish()
        for id in list(self._tokens):
            self._end(id)

    def _read_blocks(self, message: Any) -> None:
        id, content = message.id, message.content
        for block in (content,) if isinstance(content, str) else content:
            if text := _text_of(block):
                self._pieces[id].append(text)
                self._texts.text(id, text)
            elif isinstance(block, dict):
                self._read_block(id, block)

    def _read_block(self, id: str | None, block: dict[str, Any]) -> None:
        kind = block.get("type", "")
        if kind == "refusal":
            self._refused.add(id)
        elif kind.endswith(("_call", "tool_use", "server_tool_call_chunk")):
            call = block.get("call_id") or block.get("id")
            name = block.get("name") or (
                kind.removesuffix("_call") if kind.endswith("_call") else ""
            )
            # The provider's own tools run in the middle of a message.
            if call and self._read_call(call, name):
                self._texts.end(id)

    def _read_calls(self, calls: list[dict[str, Any]]) -> None:
        for call in calls:
            self._read_call(call.get("id"), call.get("name"))

    def _read_call(self, id: str | None, name: str | None) -> bool:
        if not name or id in self._calls:
            return False
        if id:
            self._calls.add(id)
        self._output.tool(name)
        return True

    def _read_reason(self, message: Any) -> None:
        details = message.response_metadata
        normalized = details.get("normalized_finish_reason")
        if normalized == "refusal" or message.additional_kwargs.get("refusal"):
            self._refused.add(message.id)
        if reason := next(filter(None, map(details.get, _REASON_KEYS)), None):
            filtered = (details.get("incomplete_details") or {}).get("reason") == "content_filter"
            self._output.end_reason(
                "refusal" if filtered or message.id in self._refused else reason
            )

    def _add_tokens(self, message: Any) -> None:
        usage = message.usage_metadata
        self._tokens[message.id].update(
            input=usage["input_tokens"],
            output=usage["output_tokens"],
            cached=usage.get("input_token_details", {}).get("cache_read") or 0,
        )

    def _end(self, id: str | None) -> None:
        self._seen.add(id)
        self._texts.end(id)
        if pieces := self._pieces.pop(id, None):
            self._last_text = "".join(pieces)
        if tokens := self._tokens.pop(id, None):
            self._output.usage(tokens["input"], tokens["output"], tokens["cached"])


def _texts_of(message: Any) -> Iterator[str]:
    return map(_text_of, [message.content] if isinstance(message.content, str) else message.content)


def _text_of(block: str | dict[str, Any]) -> str:
    if isinstance(block, str):
        return block
    return block.get("text", "") if block.get("type") == "text" else ""
