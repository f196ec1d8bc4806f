"""Strands' events, of one agent or of a graph or swarm."""

from collections import Counter
from itertools import count
from typing import Any

from driplet.sources.frameworks.output import Output, Reader
from driplet.sources.frameworks.parallel import ParallelTexts

_FIRST_KEYS = frozenset(("init_event_loop", "start_event_loop"))
_Node = tuple[str, ...]


class Strands(Reader):
    """Its events are dicts with few keys in common, so after its first one it takes any dict."""

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._started = False
        self._texts = ParallelTexts(output)
        # The number of each node's running model request. One agent alone is the node ().
        self._requests: dict[_Node, int] = {}
        self._numbers = count(1)

    def read(self, event: Any, node: _Node = ()) -> bool:
        if not isinstance(event, dict):
            return False
        # The caller's `invocation_state` is merged into these, so `data` alone proves nothing.
        if "delta" in event and "data" in event and "text" in event["delta"]:
            self._texts.text(self._requests.get(node), event["delta"]["text"])
            return True
        if not self._started and not _is_first(event):
            return False
        self._started = True
        if isinstance(chunk := event.get("event"), dict):
            if "node_id" in event:
                self.read(chunk, (*node, event["node_id"]))
            elif "contentBlockDelta" not in chunk:
                self._read_chunk(chunk, node)
        elif reason := getattr(event.get("result"), "stop_reason", None):
            self._started = bool(node)
            self.output.end_reason(reason)
        return True

    def finish(self, *, raised: bool) -> None:
        self._texts.finish()

    def _read_chunk(self, chunk: dict[str, Any], node: _Node) -> None:
        """The model's own stream, which Strands gives Bedrock's shape for every provider."""
        match chunk:
            case {"messageStart": _}:
                self._end_text(node)
            case {"contentBlockStart": {"start": {"toolUse": {"name": name}}}}:
                self._end_text(node)
                self.output.tool(name)
            case {"messageStop": {"stopReason": reason}}:
                self._end_text(node)
                self.output.end_reason(reason)
            case {"metadata": {"usage": usage}}:
                self._count(Counter(usage))

    def _end_text(self, node: _Node) -> None:
        self._texts.end(self._requests.get(node))
        self._requests[node] = next(self._numbers)

    def _count(self, usage: Counter[str]) -> None:
        prompt, output = usage["inputTokens"], usage["outputTokens"]
        cached = usage["cacheReadInputTokens"]
        # Only the total shows whether this provider's input count includes the cache.
        if prompt + output != usage["totalTokens"]:
            prompt += cached + usage["cacheWriteInputTokens"]
        self.output.usage(prompt, output, cached)


def _is_first(event: dict[str, Any]) -> bool:
    return not _FIRST_KEYS.isdisjoint(event) or event.get("type") == "multiagent_node_start"
