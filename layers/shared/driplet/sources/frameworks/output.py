"""Turns what the readers find into a reply's parts, by the same rules for every framework."""

import re
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace
from typing import Any, Literal

from driplet.chat.parts import Part, Retraction, Shortfall, Status, Usage
from driplet.chat.texts import Texts
from driplet.sources.think_tags import ThinkFilter

# The end reasons of all providers, since a framework passes on those of whichever it calls.
_BAD_ENDS: dict[Literal["refusal", "cut_off", "error"], str] = {
    "refusal": """
        refusal content_filter content_filtered guardrail_intervened safety recitation language
        blocklist prohibited_content spii image_safety image_prohibited_content image_recitation
        model_armor escalation pup_limited_disabled""",
    "cut_off": """
        length model_length max_tokens max_output_tokens model_context_window_exceeded pause_turn
        incomplete budget_exceeded continuation requires_continuation server_timeout cancelled
        limit_output_tokens limit_total_tokens limit_turns""",
    "error": """
        error failed abort insufficient_system_resource other malformed_function_call
        malformed_response malformed_model_output malformed_tool_use unexpected_tool_call
        too_many_tool_calls missing_thought_signature schema_enforcement_failed
        limit_structured_output_attempts""",
}
_SHORTFALLS = {
    reason: Shortfall(kind, f"end reason {reason}")
    for kind, reasons in _BAD_ENDS.items()
    for reason in reasons.split()
}
# A model that garbles a call may run its arguments into the name.
_TOOL_NAME = re.compile(r"[\w.-]{1,64}")
_ERROR_CODE = re.compile(r"[a-z_]{1,40}")


class Output:
    def __init__(self, parts: deque[Part], texts: Texts, tools_started: list[str]) -> None:
        self.parts = parts
        self._texts = texts
        self._tools_started = tools_started
        # Only the last round's counts, since an agent may go on after a bad one.
        self._shortfall: Shortfall | None = None
        self._gap = ""
        self._filter = ThinkFilter()
        self._in_paragraph = False
        # What the source itself has said in the middle of this paragraph.
        self._asides: list[str] = []

    def text(self, token: str) -> None:
        for part in self._filter.feed(token):
            if self._in_paragraph and type(part) is str:
                self.parts.append(part)
            else:
                self._show(part)

    def note_aside(self, text: str) -> None:
        if self._in_paragraph:
            self._asides.append(text)

    def end_paragraph(self, *, whole: bool = False) -> None:
        if held := self._filter.finish(whole=whole):
            self._show(held)
        self._filter, self._in_paragraph, self._asides = ThinkFilter(), False, []

    def tool(self, name: str | None) -> None:
        if not (shown := _TOOL_NAME.match(name or "")):
            return
        if shown[0] not in self._tools_started:
            self._tools_started.append(shown[0])
        if status := self._texts.using_tool:
            self.parts.append(Status(status.replace("{tool}", shown[0]), keep=False))

    def usage(
        self, input_tokens: int | None, output_tokens: int | None, cached: int | None
    ) -> None:
        if input_tokens or output_tokens:
            self.parts.append(Usage(input_tokens or 0, output_tokens or 0, cached or 0))

    def start_round(self) -> None:
        self.end_paragraph()
        self._shortfall = Shortfall("cut_off", "no end reason")

    def end_reason(self, reason: str | None) -> None:
        self._shortfall = _SHORTFALLS.get((reason or "").lower())

    def error(self, code: object) -> None:
        named = isinstance(code, str) and _ERROR_CODE.fullmatch(code)
        self._shortfall = Shortfall("error", f"error event {code}" if named else "error event")

    def stands_for_bad_end(self, error: Exception) -> bool:
        """Whether a framework raised this only to tell of a bad end, which then counts as told."""
        match type(error).__module__.partition(".")[0], type(error).__name__:
            case "agents", "ModelRefusalError":
                self.end_reason("refusal")
            case "strands", "MaxTokensReachedException":
                self.end_reason("max_tokens")
            case "agents", "ModelBehaviorError":  # Also raised after a good end, as for bad JSON.
                return self._shortfall is not None
            case _:
                return False
        return True

    def finish(self, *, raised: bool) -> None:
        self.end_paragraph(whole=not (raised or self._shortfall))
        # An exception has its own notice, and the user needs only one.
        if self._shortfall and not raised:
            self.parts.append(self._with_notice(self._shortfall))

    def _with_notice(self, shortfall: Shortfall) -> Shortfall:
        """Any tool may have had an effect, so the user must not be told to try again."""
        has_text = bool(self._gap)
        failed = shortfall.kind == "error" or (shortfall.kind == "cut_off" and not has_text)
        if failed and self._tools_started:
            return replace(shortfall, notice=self._texts.apology(self._tools_started))
        return shortfall

    def _show(self, part: str | Retraction) -> None:
        if isinstance(part, Retraction):
            self.parts.append(Retraction(part.characters + sum(map(len, self._asides))))
            self.parts.extend(self._asides)
        else:
            self.parts.append(part if self._in_paragraph else self._gap + part)
            self._gap, self._in_paragraph = "\n\n", True


class Reader(ABC):
    """Reads one framework's events in one stream."""

    # Closing the SDK's stream may leave its request open until the garbage collector finds it.
    leaves_request_open = False

    def __init__(self, output: Output) -> None:
        self.output = output

    @abstractmethod
    def read(self, event: Any) -> bool:
        """False, with no effect, if the event is not this framework's."""

    def finish(self, *, raised: bool) -> None:  # noqa: B027
        """The stream has ended."""


def unknown(event: object, advice: str = "") -> TypeError:
    """Names only the type, as the object may hold a prompt or a tool's result."""
    return TypeError(
        "a source must yield str, bytes, Status or the events of a known SDK, "
        f"not {type(event).__name__}{advice}"
    )
