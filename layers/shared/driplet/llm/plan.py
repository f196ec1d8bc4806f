"""How to ask for one answer, and how to ask again when the server objects.

No list of models could stay current. So a request assumes that the server takes everything, and
gives up whatever an error names. What it gave up is remembered once the request has succeeded,
because only that shows that the error was read rightly.
"""

import logging
from dataclasses import dataclass, field

from driplet.llm.base import Request
from driplet.llm.failures import Failure

logger = logging.getLogger(__name__)

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# Added to the cap when a model has thought until it had no tokens left to answer.
ROOM_TO_THINK = 8192
# Rather than go below this cap, history is dropped.
SMALLEST_CAP = 1024

_COMMON_EFFORT = {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}
_EFFORT = r"effort|output_?config|support thinking|think value|thinking.level|^reasoning$"
_REASONING = r"signature|thinking.? block|\.thinking|reasoning(?!.effort)|encrypted|extra_content"
# Each assumption, and the words that refute it. One error refutes only the first that it fits.
_REFUTED_BY = {
    "max_tokens": r"(unsupported|not supported|use ).{0,80}max_completion_tokens",
    "stream_options": r"stream_options|include_usage",
    "temperature": r"temperature",
    "tool_choice": r"tool_choice",
    "include": r"^include|['\"`]include|encrypted content is not supported",
    "cache key": r"prompt_cache_key",
    "cache marks": r"cache_control|cache_?(break)?point|prompt caching",
    "the newest version": r"anthropic-version",
    "a system prompt": r"system (role|message|prompt)s?.{0,20}not supported|support system"
    r"|developer instruction",
    "other providers' call ids": r"tool.call.ids?\b.{0,80}(length|must be)",
    "a question after a result": r"after role .tool|must alternate",
    "history without reasoning": r"reasoning_content.{0,60}(passed back|missing)"
    r"|missing.{0,20}reasoning_content",
    "thinking with tools": r"tools?\b.{0,60}effort|effort.{0,60}tools",
    "the thinking setting": r"thinking\.type|adaptive|^thinking\b|\[thinking\]",
    "that exact effort": _EFFORT,
    "effort": _EFFORT,
    "chat completions": r"v1/responses|responses API",
    "this reasoning": _REASONING,
    "these calls": _REASONING,
}
# These concern one conversation, and teach nothing about the server.
_NOT_REMEMBERED = {"this reasoning", "these calls"}
_CAP_TOO_HIGH = (
    r"max_?(new_|output_?|completion_)?tokens|maximum tokens|output tokens"
    r"|in the (completion|output)|tokens per minute"
)


@dataclass
class Lessons:
    """What an instance has learnt about one model."""

    refuted: set[str] = field(default_factory=set)
    highest_cap: int | None = None
    # Its chat template holds the opening think tag, so its text starts as reasoning.
    starts_in_reasoning: bool = False


class RequestPlan:
    def __init__(self, request: Request, model: str, effort: str, lessons: Lessons) -> None:
        self.request = request
        self.model = model
        self._effort = effort
        self._lessons = lessons
        self._refuted = set(lessons.refuted)
        self._assumed: set[str] = set()
        self._highest_cap = lessons.highest_cap
        self.max_tokens = min(request.max_tokens, self._highest_cap or request.max_tokens)

    def assumes(self, name: str) -> bool:
        """Whether the server may be sent this. Ask only when the request would then hold it."""
        assert name in _REFUTED_BY
        self._assumed.add(name)
        return name not in self._refuted

    def temperature(self) -> float | None:
        wanted = self.request.temperature
        return wanted if wanted is not None and self.assumes("temperature") else None

    def effort(self, known: tuple[str, ...] = EFFORTS) -> str | None:
        """The nearest to the wanted effort that the API knows and the model has not refused."""
        wanted = self._effort
        if not wanted or not self.assumes("effort"):
            return None
        if wanted in _COMMON_EFFORT and not (wanted in known and self.assumes("that exact effort")):
            return _COMMON_EFFORT[wanted]
        return wanted

    def thinks(self) -> bool | None:
        """None leaves it to the model."""
        if self._effort and self.assumes("the thinking setting"):
            return self._effort != "none"
        return None

    def mend(self, failure: Failure) -> bool:
        """Give up what the failure names. True if the request is worth sending again."""
        standing, self._assumed = self._assumed - self._refuted, set()
        # Some servers report a bad request as their own error, with status 500.
        if failure.kind == "other" or (failure.kind, failure.status) == ("down", 500):
            for name, words in _REFUTED_BY.items():
                if name in standing and failure.says(words):
                    # What one API refused says nothing about the other.
                    self._refuted = {name} | (
                        set() if name == "chat completions" else self._refuted
                    )
                    return True
        if (
            failure.kind != "down"
            and self.max_tokens > SMALLEST_CAP
            and failure.says(_CAP_TOO_HIGH)
        ):
            self.max_tokens = max(self.max_tokens // 2, SMALLEST_CAP)
            # What the context leaves for the answer differs in each conversation.
            if failure.kind != "context":
                self._highest_cap = self.max_tokens
            return True
        return False

    def make_room(self) -> None:
        wanted = self.max_tokens + ROOM_TO_THINK
        self.max_tokens = min(wanted, self._highest_cap or wanted)
        if self._effort not in ("none", "minimal"):
            self._effort = "low"

    def succeeded(self) -> None:
        lessons, refuted = self._lessons, self._refuted - _NOT_REMEMBERED
        for name in sorted(self._refuted - lessons.refuted):
            logger.warning("The model refused %s, and answered without", name)
        if self._highest_cap not in (None, lessons.highest_cap):
            logger.warning("The model refused LLM_MAX_TOKENS, and took %s", self._highest_cap)
            lessons.highest_cap = self._highest_cap
        lessons.refuted = refuted
