"""The wrappings in which LangChain and LangGraph stream messages.

A model's `stream` gives bare chunks, and `astream_events` gives dicts with `event` and `run_id`.
A graph's `stream` gives a mode's data: alone, after the mode's name, after a subgraph's namespace,
after both, or with `version="v2"` in a dict of all three.
"""

from collections.abc import Iterable
from typing import Any

from driplet.chat.parts import Status
from driplet.sources.frameworks.langchain import Messages, is_message
from driplet.sources.frameworks.output import Output, Reader, unknown

_MODES = ("messages", "updates", "values", "custom", "tools", "tasks", "checkpoints", "debug")
# What a model writes inside this node is a tool's work, and goes to the agent, not to the user.
_TOOLS_NODE = "tools"


class LangGraph(Reader):
    leaves_request_open = True

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._messages = Messages(output)
        self._in_graph = self._has_messages = False
        self._namespaces: set[tuple[str, ...]] = set()
        self._tool_runs: set[str] = set()
        # A request's chunks share their metadata, so it is judged once.
        self._metadata = object()
        self._hidden = False
        self._message_type: type | None = None

    def read(self, event: Any) -> bool:
        kind = type(event)
        if kind is self._message_type:
            self._messages.read(event)
        elif kind is tuple:
            if len(event) != 2 or event[1] is not self._metadata:
                return self._read_tuple(event)
            self._messages.read(event[0], self._hidden)
        elif isinstance(event, dict):
            return self._read_dict(event)
        elif is_message(event):
            self._message_type = kind
            self._messages.read(event)
        else:
            return False
        return True

    def finish(self, *, raised: bool) -> None:
        self._messages.finish()
        if self._in_graph and not (self._has_messages or raised):
            raise unknown({}, '; from LangGraph, pass stream_mode="messages"')

    def _read_tuple(self, event: tuple[Any, ...]) -> bool:
        if len(event) == 3:
            namespace, mode, data = event
            return isinstance(namespace, tuple) and self._read_mode(mode, data, namespace)
        if len(event) != 2:
            return False
        first, data = event
        if isinstance(first, str):
            return self._read_mode(first, data, ())
        if not isinstance(first, tuple):
            return self._read_message(first, data)
        if isinstance(data, tuple):
            return self._read_mode("messages", data, first)
        return self._read_unnamed_state(data, first)

    def _read_dict(self, event: dict[str, Any]) -> bool:
        if "ns" in event and "data" in event:
            mode, data = event.get("type"), event["data"]
            if mode == "messages":
                return self._read_message(data[0], data[1])
            return self._read_mode(mode, data, tuple(event["ns"]))
        if "run_id" in event and "parent_ids" in event:
            self._read_run_event(event)
            return True
        return self._read_unnamed_state(event, ())

    def _read_mode(self, mode: object, data: Any, namespace: tuple[str, ...]) -> bool:
        if mode == "messages":
            return len(data) == 2 and self._read_message(data[0], data[1])
        if mode not in _MODES:
            return False
        self._in_graph = True
        if mode == "updates":
            self._read_updates(data, namespace)
        elif mode == "values":
            self._read_values(data, namespace)
        elif mode == "custom" and isinstance(data, Status):
            self.output.parts.append(data)
        return True

    def _read_message(self, message: Any, metadata: Any) -> bool:
        if metadata is not self._metadata:
            if not (is_message(message) and isinstance(metadata, dict)):
                return False
            self._metadata, self._hidden = metadata, _is_hidden(metadata)
            self._has_messages = True
        self._messages.read(message, self._hidden)
        return True

    def _read_unnamed_state(self, data: object, namespace: tuple[str, ...]) -> bool:
        """With one mode its name is left out: a state has messages, and updates are by node."""
        if not isinstance(data, dict):
            return False
        if _messages_of(data):
            return self._read_mode("values", data, namespace)
        by_node = data and all(isinstance(one, dict | None) for one in data.values())
        return bool(by_node or self._in_graph) and self._read_mode("updates", data, namespace)

    def _read_updates(self, updates: dict[str, Any], namespace: tuple[str, ...]) -> None:
        for node, update in updates.items():
            for state in update if isinstance(update, list) else [update]:
                self._read_state(state, (*namespace, node))

    def _read_values(self, state: object, namespace: tuple[str, ...]) -> None:
        if namespace not in self._namespaces:  # The first state is the graph's input.
            self._namespaces.add(namespace)
            for message in _messages_of(state):
                self._messages.skip(message)
        self._read_state(state, namespace)

    def _read_state(self, state: object, namespace: tuple[str, ...]) -> None:
        """A state may hold the whole conversation. The answer follows the user's last message."""
        answer = []
        for message in reversed(_messages_of(state)):
            self._has_messages = True
            if message.type == "human":
                break
            answer.append(message)
        for message in reversed(answer):
            self._messages.read_whole(message, hidden=_in_tool(namespace))

    def _read_run_event(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind == "on_chat_model_stream":
            if event["run_id"] != self._metadata:
                self._metadata, self._hidden = event["run_id"], self._hides_run(event)
            self._messages.read(event["data"]["chunk"], self._hidden)
        elif kind == "on_chat_model_end" and is_message(output := event["data"].get("output")):
            self._messages.read_whole(output, hidden=self._hides_run(event))
        elif kind == "on_tool_start":
            self._tool_runs.add(event["run_id"])
        elif kind == "on_chain_stream" and not event["parent_ids"]:
            # Only here does a message show that a node wrote without a model.
            updates = event["data"]["chunk"]
            self._read_updates(updates if isinstance(updates, dict) else {}, ())

    def _hides_run(self, event: dict[str, Any]) -> bool:
        in_tool = not self._tool_runs.isdisjoint(event["parent_ids"])
        return in_tool or "nostream" in event["tags"] or _is_hidden(event["metadata"])


def _is_hidden(metadata: dict[str, Any]) -> bool:
    """Middleware marks its own requests, such as for a summary of the history."""
    namespace = metadata.get("langgraph_checkpoint_ns", "").split("|")
    return "lc_internal_call" in metadata or _in_tool(namespace)


def _in_tool(namespace: Iterable[str]) -> bool:
    return any(task.partition(":")[0] == _TOOLS_NODE for task in namespace)


def _messages_of(state: object) -> list[Any]:
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
    return list(filter(is_message, found if isinstance(found, list) else [found]))
