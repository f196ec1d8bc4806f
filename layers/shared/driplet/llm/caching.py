"""Where a request's cache marks go.

A provider stores the prompt up to each mark, and finds a stored prompt only at or shortly before
a mark. So a request marks both what the next one will repeat and what the last one stored.
Providers take four marks: the system prompt's, and three here.
"""

from dataclasses import dataclass

from driplet.llm.plan import RequestPlan
from driplet.llm.turns import RoleRun


@dataclass(frozen=True)
class Marks:
    system: bool = False
    # The numbers of the turns that end in a mark.
    turns: frozenset[int] = frozenset()


def cache_marks(plan: RequestPlan, turns: list[RoleRun], *, questions_only: bool = False) -> Marks:
    """`questions_only` moves each mark back to a user's message, as OpenAI's APIs need."""
    request, last = plan.request, len(turns) - 1
    has_next_turn = request.stable_messages is not None
    has_next_round = bool(request.tools) and request.allow_tools
    if not (has_next_turn or request.tools) or not plan.assumes("cache marks"):
        return Marks()
    questions = [number for number, turn in enumerate(turns) if turn.is_question]
    stable = next((number for number, turn in enumerate(turns) if not turn.stable), last + 1) - 1
    wanted = [stable] if has_next_turn else []
    if not turns[last].is_question:
        wanted.append(last - 2)
    elif has_next_turn and len(questions) > 1:
        # The turn before marked its question, or, if retrieved text was in that, what preceded it.
        wanted.append(questions[-2] - (stable < last))
    if has_next_round:
        wanted.append(last)
    if questions_only:
        wanted = [max((one for one in questions if one <= mark), default=-1) for mark in wanted]
    return Marks(has_next_turn, frozenset(wanted) - {-1})
