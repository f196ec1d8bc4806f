"""Judges one conversation by what its user saw, and what the bot's owner was told."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import pairwise
from typing import NamedTuple

from benchmarks.chaos.history import Asked, History, Shown
from benchmarks.chaos.questions import (
    CURSOR,
    DAMAGE,
    EFFECT_KINDS,
    TAP_KINDS,
    TIMER_KINDS,
    WORDS_BEFORE_A_TAP,
)
from driplet import Texts

VIOLATIONS = (
    NO_RECORD := "lost with no failure record",
    NO_ALARM := "lost with no alarm",
    NO_CAUSE := "failed without cause",
    REORDERED := "reordered",
    STALE := "cursor, button or placeholder left",
    FOREIGN := "foreign text",
    TOO_MANY := "more than three copies",
    REPEATED := "repeated without cause",
    DESPITE_REPORT := "repeated despite a report",
    EFFECT_TWICE := "side effect twice",
    EFFECT_MISSING := "side effect missing",
    UNCONFIRMED := "side effect without a Yes",
    EARLY := "timer fired early",
    DAMAGED := "file damaged",
    RERUN := "handler run again without cause",
    RAN_ANYWAY := "run after being turned down",
    STOP_IGNORED := "stop ignored",
    STALLED := "stalled",
    UNFINISHED := "work that never ended",
)
ALLOWED = (
    RECORDED_LOSS := "lost, with a failure record",
    DOUBTFUL_REPEAT := "repeated after an unknown outcome",
)

MOST_COPIES = 3
# A call can reach the platform just after its sender's death, and an answer takes time to store.
_IN_FLIGHT_SECONDS = 0.5
_STORING_SECONDS = 3.0
_THAWING_SECONDS = 0.5
_STOPPING_SECONDS = 10.0
_LONGEST_SILENCE = 240.0
_CUT_OFF, _APOLOGY = "<cut-off>", "<apology>"
_APOLOGIES = re.compile(
    "|".join(
        re.escape(text).replace(r"\{tools\}", r"\w+")
        for name, text in asdict(Texts()).items()
        if name.startswith("error")
    )
)


class Finding(NamedTuple):
    kind: str
    # A question's name, or the text at fault.
    about: str


def check(history: History) -> list[Finding]:
    """Each violation and each allowed blemish, once for the question or message that has it."""
    history = replace(history, asked=_in_order_of_turns(history))
    copies, findings = _trace(history)
    for asked in history.asked:
        own = copies[asked.question.name]
        kinds = [
            *_judge_wholeness(history, asked, own),
            *(kind for shown in own.values() for kind in _judge_copies(history, shown)),
            *_judge_code(history, asked, own),
            *_judge_timing(history, asked, own),
        ]
        findings += [Finding(kind, asked.question.name) for kind in kinds]
    return list(dict.fromkeys([*findings, *_out_of_order(history), *_left_over(history)]))


def _in_order_of_turns(history: History) -> list[Asked]:
    """A timer's turn may come after those of later questions."""

    def place_on_screen(asked: Asked) -> float:
        places = (n for n, m in enumerate(history.shown) if asked.question.is_answered_in(m.text))
        return next(places, math.inf)

    ordered = history.asked[:]
    timers = (
        a for a in ordered if a.question.kind in TIMER_KINDS and place_on_screen(a) < math.inf
    )
    for timer in sorted(timers, key=place_on_screen):
        above = (n for n, a in enumerate(ordered) if place_on_screen(a) <= place_on_screen(timer))
        ordered.insert(max(above), ordered.pop(ordered.index(timer)))
    return ordered


# For each word or notice of one answer, the messages that hold it, in the order of their sending.
Copies = dict[str, list[Shown]]


def _tokens(message: Shown) -> list[str]:
    text = message.text.replace(Texts().cut_off, f" {_CUT_OFF} ").replace(CURSOR, " ")
    return [word.removesuffix("!") for word in _APOLOGIES.sub(f" {_APOLOGY} ", text).split()]


def _trace(history: History) -> tuple[defaultdict[str, Copies], list[Finding]]:
    """Files each word under its question. What belongs to none is foreign."""
    copies: defaultdict[str, Copies] = defaultdict(dict)
    places = {word: n for n, asked in enumerate(history.asked) for word in asked.question.words}
    foreign, reached = [], 0
    for message in sorted(history.shown, key=lambda message: message.sent_at):
        for token in _tokens(message):
            if token in places:
                owner: Asked | None = history.asked[places[token]]
                reached = max(reached, places[token])
            else:
                owner = _owner_of_notice(token, history.asked[reached:], copies)
            if owner:
                copies[owner.question.name].setdefault(token, []).append(message)
            else:
                foreign.append(Finding(DAMAGED if token == DAMAGE else FOREIGN, message.text))
    return copies, foreign


def _owner_of_notice(
    token: str, from_current: list[Asked], copies: defaultdict[str, Copies]
) -> Asked | None:
    current = from_current[0]
    if token == _CUT_OFF:
        is_cut = current.question.kind == "broken" or current.stopped_at or current.failure
        return current if is_cut else None
    if token != _APOLOGY:
        return None
    # A turn can fail before its first word, so an apology may be for a later question.
    failed = [a for a in from_current if a.failure or a.question.kind == "raise"]
    wordless = [
        a for a in failed if not any(w in copies[a.question.name] for w in a.question.words)
    ]
    owners = [current] * (current in failed) + wordless
    said = {asked.question.name: copies[asked.question.name].get(_APOLOGY) for asked in owners}
    unsaid = [a for a in owners if not (own := said[a.question.name]) or own[-1].answer_lost]
    return next(iter(unsaid or owners), None)


def _judge_wholeness(history: History, asked: Asked, own: Copies) -> Iterator[str]:
    question = asked.question
    if asked.turned_down:
        return
    if question.kind in TAP_KINDS and not asked.tapped:
        due = question.words[:WORDS_BEFORE_A_TAP]
    elif asked.stopped_at is None:
        ending = {"broken": [_CUT_OFF], "raise": [_APOLOGY]}.get(question.kind, [])
        due = question.words + ending
    else:  # It may end anywhere after what the user had read, but may have no hole.
        reached = max((n for n, word in enumerate(question.words, 1) if word in own), default=0)
        due = question.words[: max(reached, asked.words_read)]
    lost = any(token not in own for token in due)
    lost |= question.kind in TAP_KINDS and not asked.offered
    # Merged questions share a turn, and so its record and whatever befell it.
    turn = [other for other in history.asked if other.failure == asked.failure]
    if lost or question.kind == "raise":
        if not asked.failure:
            yield NO_RECORD
        elif not asked.alarmed and all(other.refused_by != "user" for other in turn):
            yield NO_ALARM
        elif lost:
            yield RECORDED_LOSS
    meant_to_fail = question.kind in ("raise", "broken") and not lost
    if asked.failure and not meant_to_fail and not _had_cause(history, turn):
        yield NO_CAUSE


def _had_cause(history: History, turn: list[Asked]) -> bool:
    """Or else a product that gave up every turn, with a record, would pass."""
    later = (other for other in history.asked if other.at > turn[-1].at)
    ended_by = min((other.answered_at or math.inf for other in later), default=math.inf)
    doubts = sum(other.sends_of_unknown_outcome for other in turn)
    doubts += history.upsets_in(turn[0].at, ended_by)
    return any(other.refused_by for other in turn) or doubts >= MOST_COPIES


def _judge_copies(history: History, messages: list[Shown]) -> Iterator[str]:
    if len(messages) > MOST_COPIES:
        yield TOO_MANY
    for earlier, later in pairwise(messages):
        if earlier is later or not _in_doubt(history, earlier):
            yield REPEATED
        else:
            yield DESPITE_REPORT if earlier.reported else DOUBTFUL_REPEAT


def _in_doubt(history: History, message: Shown) -> bool:
    stored_at = history.after(message.answered_at, _STORING_SECONDS)
    upsets = history.upsets_in(message.sent_at - _IN_FLIGHT_SECONDS, stored_at)
    return message.answer_lost or upsets > 0


def _judge_code(history: History, asked: Asked, own: Copies) -> Iterator[str]:
    kind, runs = asked.question.kind, asked.handler_runs
    if asked.turned_down and (runs or own or asked.model_ended_at):
        yield RAN_ANYWAY
    # A worker that was frozen just before its handler runs it as it thaws, and is then replaced.
    if not all(history.upsets_in(run - _THAWING_SECONDS, again) for run, again in pairwise(runs)):
        yield RERUN
    effects = asked.side_effects
    if len(effects) > 1 and (kind != "lookup" or len(runs) < len(effects)):
        yield EFFECT_TWICE
    is_wanted = kind not in TAP_KINDS or asked.tapped == "Yes"
    if kind in TAP_KINDS and effects and (not is_wanted or effects[0] < asked.tapped_at):
        yield UNCONFIRMED
    # One that a crash interrupted just before it began is rightly never run.
    interrupted = len(runs) > 1 and kind != "lookup"
    if kind == "confirm":
        interrupted = history.upsets_in(asked.tapped_at, asked.answered_at or math.inf) > 0
    answered = asked.question.words[-1] in own
    if kind in EFFECT_KINDS and is_wanted and answered and not effects and not interrupted:
        yield EFFECT_MISSING


def _judge_timing(history: History, asked: Asked, own: Copies) -> Iterator[str]:
    due = asked.set_at + asked.question.delay
    if asked.question.kind in TIMER_KINDS and any(run < due for run in asked.handler_runs):
        yield EARLY
    stopped, ended = asked.stopped_at, asked.model_ended_at
    if stopped and ended and ended - stopped > _STOPPING_SECONDS:
        if asked.question.words[-1] in own:
            yield STOP_IGNORED
    elif asked.answered_at is not None:
        during = sorted(at for at in history.activity if asked.at < at < asked.answered_at)
        moments = pairwise([asked.at, *during, asked.answered_at])
        if any(later - earlier > _LONGEST_SILENCE for earlier, later in moments):
            yield STALLED


def _out_of_order(history: History) -> Iterator[Finding]:
    owners = {word: asked.question.name for asked in history.asked for word in asked.question.words}
    places = {word: place for place, word in enumerate(owners)}
    firsts = dict.fromkeys(t for message in history.shown for t in _tokens(message) if t in places)
    kinds = {word: asked.question.kind for asked in history.asked for word in asked.question.words}
    for above, below in pairwise(firsts):
        follows_tap = kinds[below] in TAP_KINDS and below.endswith(f"w{WORDS_BEFORE_A_TAP}")
        if places[below] < places[above] and not (follows_tap and kinds[above] in TIMER_KINDS):
            yield Finding(REORDERED, owners[below])


def _left_over(history: History) -> Iterator[Finding]:
    for message in (each for each in history.shown if not each.is_locked):
        # A button cannot be taken off a message whose id the bot never learned.
        has_stop_button = message.has_stop_button and not _in_doubt(history, message)
        if CURSOR in message.text or has_stop_button or message.has_used_buttons:
            yield Finding(STALE, message.text)
    if history.placeholders:
        yield Finding(STALE, "thinking")
