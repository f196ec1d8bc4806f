"""Puts any history into the shape that the strictest API and chat template accept.

Turns alternate, the user has the first and the last, and none is blank. Each tool call has an id
of its own, and its result in the next turn. A message comes out the same whatever follows it, as
caches and signed reasoning require.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Literal

from driplet.llm.answer import Json
from driplet.llm.base import ChatMessage, Image, Pdf, ToolCall
from driplet.llm.plan import RequestPlan

BLANK = "(empty)"
PLAIN_ID = r"[A-Za-z0-9_-]{1,64}"
_NO_MORE_TOOLS = "Do not call any more tools. Answer with what you already know."


@dataclass
class RoleRun:
    role: Literal["user", "assistant"]
    texts: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    pdfs: list[Pdf] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[ChatMessage] = field(default_factory=list)
    # The round as this same model wrote it. See `Answer`.
    parts: list[Json] = field(default_factory=list)
    # It will be in the next turn's request too, just as it is.
    stable: bool = True

    @property
    def text(self) -> str:
        return "\n\n".join(self.texts)

    @property
    def is_question(self) -> bool:
        return self.role == "user" and bool(self.texts or self.images or self.pdfs)

    def replay(self, encode: Callable[[ToolCall], Json]) -> Iterator[Json]:
        """The parts in their order, with each call that the history still holds in its place."""
        placed = 0
        for part in self.parts:
            if "call" not in part:
                yield dict(part)
            elif placed < len(self.calls):
                yield {n: v for n, v in part.items() if n != "call"} | encode(self.calls[placed])
                placed += 1
        yield from map(encode, self.calls[placed:])


def turns_of(
    plan: RequestPlan, source: str, id_pattern: str = PLAIN_ID, *, results_alone: bool = False
) -> tuple[str, list[RoleRun]]:
    """The system prompt and the turns. Only reasoning that came from `source` is kept.

    With `results_alone`, the assistant gets a word in between a tool's result and a question.
    """
    request = plan.request
    system = request.system if request.system.strip() else ""
    turns = [RoleRun("user")]
    if system and not plan.assumes("a system prompt"):
        turns[0].texts, system = [system], ""
    # Bedrock refuses a history with calls in it unless tools are declared.
    has_calls = request.tools and any(message.tool_calls for message in request.messages)
    keep_calls = has_calls and plan.assumes("these calls")
    for number, message in enumerate(request.messages):
        if message.role not in ("user", "assistant", "tool"):
            raise ValueError(f"A message's role is user, assistant or tool, not {message.role!r}")
        if message.role != "assistant":
            added = _add_user(turns, message)
        elif keep_calls:
            added = _add_assistant(turns, message, _own_parts(message, source, plan))
        else:
            told = [f"(Called {call.name} {call.arguments})" for call in message.tool_calls]
            text = "\n\n".join(filter(str.strip, [message.text, *told]))
            added = _add_assistant(turns, ChatMessage("assistant", text), [])
        if added and number >= (request.stable_messages or 0):
            turns[-1].stable = False
    if turns[-1].role == "assistant":
        turns.append(RoleRun("user", stable=False))
    if keep_calls and not results_alone:
        results_alone = not plan.assumes("a question after a result")
    return system, list(_answered(turns, id_pattern, results_alone))


def forbid_calls(turns: list[RoleRun]) -> None:
    """For APIs with no field for it. It goes last, so that all before it stays as it was."""
    last = turns[-1]
    if last.is_question:
        last.texts.append(_NO_MORE_TOOLS)
    else:
        text = f"{last.results[-1].text}\n\n{_NO_MORE_TOOLS}"
        last.results[-1] = replace(last.results[-1], text=text)


def _own_parts(message: ChatMessage, source: str, plan: RequestPlan) -> list[Json]:
    match message.provider_state:
        case {"source": origin, "parts": list(parts)} if origin == source and message.tool_calls:
            return parts if plan.assumes("this reasoning") else []
    return []


def _add_assistant(turns: list[RoleRun], message: ChatMessage, parts: list[Json]) -> bool:
    texts = [message.text] if message.text.strip() else []
    if not (texts or message.tool_calls):
        return False
    if turns[-1].role == "assistant" and (parts or turns[-1].calls):
        turns.append(RoleRun("user", stable=turns[-1].stable))
    turn = _current(turns, "assistant")
    turn.texts += texts
    turn.calls += message.tool_calls
    turn.parts = parts
    return True


def _add_user(turns: list[RoleRun], message: ChatMessage) -> bool:
    if not (message.role == "tool" or message.text.strip() or message.images or message.pdfs):
        return False
    turn = _current(turns, "user")
    turn.images += message.images
    turn.pdfs += message.pdfs
    if message.role == "tool":
        turn.results.append(message)
    elif message.text.strip():
        turn.texts.append(message.text)
    return True


def _current(turns: list[RoleRun], role: Literal["user", "assistant"]) -> RoleRun:
    if turns[-1].role != role:
        turns.append(RoleRun(role))
    return turns[-1]


def _answered(turns: list[RoleRun], id_pattern: str, results_alone: bool) -> Iterator[RoleRun]:
    taken: set[str] = set()
    for before, turn in zip([None, *turns[1::2]], turns[::2], strict=True):
        results = _take_results(before.calls if before else [], turn)
        if before:
            for number, call in enumerate(before.calls):
                id = _usable_id(call.id, id_pattern, taken)
                before.calls[number] = replace(call, id=id)
                results[number] = replace(results[number], tool_call_id=id)
            yield before
        if results and turn.is_question and results_alone:
            yield RoleRun("user", results=results, stable=turn.stable)
            # Only where it is demanded, because small models copy it.
            yield RoleRun("assistant", ["Noted."], stable=turn.stable)
        else:
            turn.results = results
        if not (turn.is_question or turn.results):
            turn.texts = [BLANK]
        yield turn


def _take_results(calls: list[ToolCall], turn: RoleRun) -> list[ChatMessage]:
    """Each call's result. A trimmed or interrupted history may have lost either half."""
    strays, turn.results = turn.results, []
    results = []
    for call in calls:
        result = next((one for one in strays if one.tool_call_id == call.id), None)
        if result:
            strays.remove(result)
        results.append(result or ChatMessage("tool", "No result.", is_error=True))
    turn.texts[:0] = [f"(Tool result: {result_text(stray)})" for stray in strays]
    return results


def _usable_id(id: str, pattern: str, taken: set[str]) -> str:
    """An id may come from another provider, or from one that numbers each round's calls anew."""
    if id in taken or not re.fullmatch(pattern, id):
        id = sha256(ascii((id, len(taken))).encode()).hexdigest()[:9]
    taken.add(id)
    return id


def result_text(result: ChatMessage) -> str:
    """Failure is said in words, because most models have no field for it."""
    text = result.text if result.text.strip() else BLANK
    return f"Error: {text}" if result.is_error and not text.startswith("Error") else text


def arguments_of(call: ToolCall) -> dict[str, Any]:
    """The arguments as the object that every API demands: empty if the model wrote none."""
    try:
        arguments = json.loads(call.arguments)
        json.dumps(arguments, allow_nan=False)
    except ValueError, RecursionError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def arguments_text(call: ToolCall) -> str:
    return json.dumps(arguments_of(call), ensure_ascii=False)
