"""The chaos run's checker finds each kind of violation, and excuses only what it must."""

import pytest

from benchmarks.chaos import checker
from benchmarks.chaos.checker import check
from benchmarks.chaos.history import Asked, History, Shown, Upset
from benchmarks.chaos.questions import DAMAGE, Question
from driplet import Texts

A, B = "c0t0w0 c0t0w1! c0t0w2", "c0t1w0 c0t1w1! c0t1w2"
HALF = "c0t0w0 c0t0w1!"
SORRY, CUT = Texts().error, Texts().cut_off
KILL = [Upset("kills", 1, 1)]
GAVE_UP = {"failure": "turn", "alarmed": True, "sends_of_unknown_outcome": 3}
TAPPED = {"offered": True, "tapped": "Yes", "tapped_at": 5}


def lost(text, **fields):
    return Shown(text, answer_lost=True, **fields)


def found(*shown, kind="solo", upsets=(), placeholders=0, activity=(), effects_at=10, **first):
    """Two questions were asked. Keywords describe the first."""
    first["side_effects"] = [effects_at] * first.get("side_effects", 0)
    asked = [Asked(Question("c0t0", kind, 3), **first), Asked(Question("c0t1", "solo", 3), at=50)]
    messages = [Shown(message) if isinstance(message, str) else message for message in shown]
    history = History("chat", asked, messages, upsets, activity, placeholders)
    return {finding.kind for finding in check(history)}


CLEAN = {
    "two answers": found(A, B),
    "an answer in two messages": found(HALF, "c0t0w2", B),
    "a model that broke off": found(f"{A} {CUT}", B, kind="broken"),
    "a record of that": found(f"{A} {CUT}", B, kind="broken", failure="turn", alarmed=True),
    "a handler that raised": found(A, SORRY, B, kind="raise", failure="turn", alarmed=True),
    "a stop": found(HALF, B, kind="slow", stopped_at=5, words_read=2),
    "a stop that came too late": found(A, B, kind="slow", stopped_at=5, model_ended_at=6),
    "a question that was turned down": found(B, turned_down=True),
    "one side effect": found(A, B, kind="step", side_effects=1),
    "a handler that ran as its worker thawed": found(
        A, B, handler_runs=[40.01, 42], upsets=[Upset("freezes", 0, 40)]
    ),
    "a step that a kill interrupted": found(A, B, kind="step", handler_runs=[0, 2], upsets=KILL),
    "a repeatable tool after a kill": found(
        A, B, kind="lookup", side_effects=2, handler_runs=[0, 2], upsets=KILL
    ),
    "a tool that ran on a Yes": found(A, B, kind="confirm", side_effects=1, **TAPPED),
    "one that did not on a No": found(A, B, kind="confirm", **TAPPED | {"tapped": "No"}),
    "buttons that nobody tapped": found(A, B, kind="buttons", offered=True),
    "a timer that fired after a later question": found(
        Shown(B, 51), Shown(A, 61), kind="timer", handler_runs=[60], side_effects=1
    ),
    "a long wait with tries in it": found(A, B, answered_at=400, activity=[200]),
}
FINDINGS = {
    checker.NO_RECORD: [
        found(B),
        found(HALF, B),
        found(A, B, kind="broken"),
        found(A, B, kind="buttons"),
        found(B, kind="timer"),
        found(A, SORRY, B, kind="raise"),
        found(HALF, B, refused_by="user"),
        found("c0t0w0", B, kind="slow", stopped_at=5, words_read=2),
        found("c0t0w0 c0t0w2", B, kind="slow", stopped_at=5),
    ],
    checker.NO_ALARM: [
        found(B, failure="turn", refused_by="platform"),
        found(A, SORRY, B, kind="raise", failure="turn"),
    ],
    checker.NO_CAUSE: [found(A, B, failure="turn", alarmed=True, sends_of_unknown_outcome=2)],
    checker.REORDERED: [
        found(B, A),
        found("c0t0w1 c0t0w0 c0t0w2", B),
        found(HALF, B, "c0t0w2", kind="timer", side_effects=1),
    ],
    checker.STALE: [
        found(f"{A} ▌", B),
        found(Shown(A, has_stop_button=True), B),
        found(A, B, placeholders=1),
        found(Shown(A, has_used_buttons=True), B),
    ],
    checker.FOREIGN: [
        found(A, B, "hello"),
        found(A, B, "c9t0w0"),
        found(A, SORRY, B),
        found(A, CUT, B),
        found(A, B, SORRY, **GAVE_UP),
        found(f"{A} **", B),
    ],
    checker.REPEATED: [
        found(A, A, B),
        found(f"{A} c0t0w2", B),
        found(lost(f"{A} c0t0w2"), B),
        found(A, lost(A), B),
        found(A, A, B, upsets=[Upset("kills", 30, 30)]),
        found(A, SORRY, SORRY, B, kind="raise", failure="turn", alarmed=True),
    ],
    checker.DESPITE_REPORT: [found(lost(A, reported=True), A, B)],
    checker.EFFECT_TWICE: [
        found(A, B, kind="step", side_effects=2, handler_runs=[0, 2], upsets=KILL),
        found(A, B, kind="tool", side_effects=2),
        found(A, B, kind="confirm", side_effects=2, upsets=KILL, **TAPPED),
        found(A, Shown(B, 51), kind="timer", side_effects=2, handler_runs=[9]),
        found(A, B, kind="lookup", side_effects=2, handler_runs=[0]),
    ],
    checker.EFFECT_MISSING: [
        found(A, B, kind="tool", handler_runs=[0]),
        found(A, B, kind="confirm", upsets=KILL, **TAPPED),
    ],
    checker.UNCONFIRMED: [
        found(A, B, kind="confirm", side_effects=1, offered=True),
        found(A, B, kind="confirm", side_effects=1, **TAPPED | {"tapped": "No"}),
        found(A, B, kind="confirm", side_effects=1, effects_at=4, **TAPPED),
    ],
    checker.EARLY: [
        found(Shown(A, 5), Shown(B, 51), kind="timer", set_at=1, handler_runs=[4.9], side_effects=1)
    ],
    checker.DAMAGED: [found(A, DAMAGE, B)],
    checker.RERUN: [
        found(A, B, handler_runs=[0, 2]),
        found(A, B, handler_runs=[0, 2, 4], upsets=KILL),
    ],
    checker.RAN_ANYWAY: [
        found(B, turned_down=True, handler_runs=[0]),
        found(A, B, turned_down=True),
    ],
    checker.STOP_IGNORED: [found(A, B, kind="slow", stopped_at=5, model_ended_at=30)],
    checker.STALLED: [found(A, B, answered_at=622, activity=[1])],
    checker.RECORDED_LOSS: [
        found(B, **GAVE_UP),
        found(SORRY, B, **GAVE_UP),
        found(HALF, CUT, B, **GAVE_UP),
        found(B, failure="turn", refused_by="user"),
    ],
    checker.DOUBTFUL_REPEAT: [
        found(lost(A), lost(A), A, B),
        found(lost(HALF, has_stop_button=True), A, B),
        found(A, A, B, upsets=KILL),
        # The first copy was held, and landed last.
        found(Shown(A, sent_at=61), Shown(B, sent_at=62), lost(A, sent_at=0)),
    ],
}


@pytest.mark.parametrize("case", CLEAN)
def test_nothing_is_found_in(case):
    assert CLEAN[case] == set()


@pytest.mark.parametrize("kind", FINDINGS)
def test_it_finds_just_this(kind):
    assert FINDINGS[kind] == [{kind}] * len(FINDINGS[kind])


@pytest.mark.parametrize(
    ("stalls", "kind"),
    [
        ([], checker.REPEATED),
        ([(-9, -1), (1, 2), (4.5, 20)], checker.REPEATED),
        ([(-1, 1), (3.5, 5)], checker.DOUBTFUL_REPEAT),
    ],
)
def test_a_worker_has_three_seconds_of_a_running_table_to_store_a_send(stalls, kind):
    asked = [Asked(Question("c0t0", "solo", 3))]
    history = History("chat", asked, [Shown(A), Shown(A)], [Upset("kills", 5, 5)], stalls=stalls)
    assert [finding.kind for finding in check(history)] == [kind]


def test_no_excuse_covers_a_fourth_copy_or_a_cursor():
    assert checker.TOO_MANY in found(*(lost(A) for _ in range(4)), B)
    assert checker.STALE in found(lost(f"{HALF} ▌"), A, B)


def test_a_record_does_not_excuse_giving_up_for_nothing():
    assert checker.NO_CAUSE in found(B, failure="turn", alarmed=True)
    assert checker.NO_CAUSE in found(HALF, CUT, B, kind="broken", failure="turn", alarmed=True)
