"""Runs a Step Functions definition on the event loop's clock.

It follows the Amazon States Language, with JSONPath. A state or field that it does not know is an
error, so no part of a definition is ever skipped.
"""

import asyncio
import copy
import json
import operator
import random
import re
from collections import Counter
from datetime import datetime

MAX_DATA_BYTES = 256 * 1024
MAX_SECONDS = 365 * 86_400
MAX_HISTORY_EVENTS = 25_000
_WAITS = ("Seconds", "SecondsPath", "Timestamp", "TimestampPath")
_FIELDS = {
    "Task": {"Resource", "Parameters", "ResultPath", "TimeoutSeconds", "Retry", "Catch"},
    "Pass": {"Parameters", "Result", "ResultPath"},
    "Wait": set(_WAITS),
    "Choice": {"Choices", "Default"},
    "Succeed": set(),
    "Fail": {"Error", "Cause"},
}
_RETRY_DEFAULTS = {
    "IntervalSeconds": 1,
    "BackoffRate": 2,
    "MaxAttempts": 3,
    "MaxDelaySeconds": MAX_SECONDS,
    "JitterStrategy": "NONE",
}
_TYPES = {"Numeric": (int, float), "String": (str,), "Boolean": (bool,)}
_COMPARISONS = {
    "Equals": operator.eq,
    "LessThan": operator.lt,
    "LessThanEquals": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEquals": operator.ge,
}


class StateError(Exception):
    """Has the error's name, such as `Lambda.TooManyRequestsException`, and maybe a cause."""

    def is_matched_by(self, rule):
        name, listed = self.args[0], rule["ErrorEquals"]
        if name in ("States.Runtime", "States.DataLimitExceeded"):
            return False
        failed = "States.TaskFailed" in listed and name != "States.Timeout"
        return name in listed or "States.ALL" in listed or failed


class Execution:
    """A task awaits `invoke(event)`, which returns its result or raises `StateError`."""

    def __init__(self, definition, invoke, clock):
        _require_known(definition, {"Comment", "StartAt", "States", "TimeoutSeconds"})
        for state in definition["States"].values():
            _require_known(state, {"Type", "Comment", "Next", "End", *_FIELDS[state["Type"]]})
            for rule in state.get("Retry", ()):
                _require_known(rule, {"ErrorEquals", "Comment", *_RETRY_DEFAULTS})
            for rule in state.get("Catch", ()):
                _require_known(rule, {"ErrorEquals", "Comment", "ResultPath", "Next"})
        self._definition = definition
        self._invoke = invoke
        self._clock = clock
        self._jitter = random.Random(0)
        self._events = 0

    async def run(self, data):
        name = self._definition["StartAt"]
        async with asyncio.timeout(self._definition.get("TimeoutSeconds", MAX_SECONDS)):
            while name:
                self._record(events=2)
                name, data = await self._step(self._definition["States"][name], _as_json(data))
        return data

    async def _step(self, state, data):
        """The next state's name, and its input."""
        given = _filled(state["Parameters"], data) if "Parameters" in state else data
        match state["Type"]:
            case "Task":
                try:
                    data = _placed(await self._retried(state, given), state, data)
                except StateError as error:
                    for rule in filter(error.is_matched_by, state.get("Catch", ())):
                        output = dict(zip(("Error", "Cause"), error.args, strict=False))
                        return rule["Next"], _placed(output, rule, data)
                    raise
            case "Pass":
                data = _placed(state.get("Result", given), state, data)
            case "Wait":
                await asyncio.sleep(self._seconds(state, data))
            case "Choice":
                chosen = (rule["Next"] for rule in state["Choices"] if _holds(rule, data))
                if following := next(chosen, state.get("Default")):
                    return following, data
                raise StateError("States.NoChoiceMatched")
            case "Fail":
                raise StateError(state.get("Error", ""), state.get("Cause", ""))
        return None if state.get("End") or state["Type"] == "Succeed" else state["Next"], data

    async def _retried(self, state, event):
        """The first rule that matches decides, and each counts its own retries."""
        rules, retries = state.get("Retry", ()), Counter()
        while True:
            try:
                return await self._attempt(state, event)
            except StateError as error:
                index = next((n for n, rule in enumerate(rules) if error.is_matched_by(rule)), None)
                rule = None if index is None else _RETRY_DEFAULTS | rules[index]
                if rule is None or retries[index] >= rule["MaxAttempts"]:
                    raise
            pause = rule["IntervalSeconds"] * rule["BackoffRate"] ** retries[index]
            share = self._jitter.random() if rule["JitterStrategy"] == "FULL" else 1
            retries[index] += 1
            await asyncio.sleep(min(pause, rule["MaxDelaySeconds"]) * share)

    async def _attempt(self, state, event):
        self._record(events=3)
        try:
            async with asyncio.timeout(state.get("TimeoutSeconds")) as limit:
                return _as_json(await self._invoke(_as_json(event)))
        except TimeoutError:
            if not limit.expired():
                raise
            raise StateError("States.Timeout") from None

    def _seconds(self, state, data):
        [field] = state.keys() & _WAITS
        value = _at(state[field], data) if field.endswith("Path") else state[field]
        if field.startswith("Seconds") and type(value) is int and 0 <= value < 10**8:
            return value
        instant = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"
        if field.startswith("Timestamp") and re.fullmatch(instant, str(value)):
            return max(0, datetime.fromisoformat(value).timestamp() - self._clock())
        raise StateError("States.Runtime", f"{field} cannot be {value!r}")

    def _record(self, events):
        self._events += events
        if self._events > MAX_HISTORY_EVENTS:
            raise StateError("States.Runtime", "the execution's history is full")


def _require_known(node, fields):
    if unknown := node.keys() - fields:
        raise ValueError(f"tests/state_machine.py cannot run {sorted(unknown)}")


def _as_json(data):
    if len(text := json.dumps(data)) > MAX_DATA_BYTES:
        raise StateError("States.DataLimitExceeded")
    return json.loads(text)


def _names(path):
    if not re.fullmatch(r"\$(\.\w+)*", path):
        raise ValueError(f"tests/state_machine.py cannot follow {path}")
    return path.split(".")[1:]


def _at(path, data):
    if path == "$$.StateMachine.Id":
        return "arn:aws:states:us-east-1:123456789012:stateMachine:test"
    for name in _names(path):
        if not isinstance(data, dict) or name not in data:
            raise StateError("States.Runtime", f"the input has no {path}")
        data = data[name]
    return data


def _filled(template, data):
    if not isinstance(template, dict):
        return template
    return {
        name.removesuffix(".$"): _at(value, data) if name.endswith(".$") else _filled(value, data)
        for name, value in template.items()
    }


def _placed(result, owner, data):
    if (path := owner.get("ResultPath", "$")) is None:
        return data
    parent = holder = {"$": copy.deepcopy(data)}
    *outer, last = "$", *_names(path)
    for name in outer:
        parent = parent.setdefault(name, {})
    parent[last] = result
    return holder["$"]


def _holds(rule, data):
    [test] = rule.keys() - {"Variable", "Next", "Comment"}
    if test in ("And", "Or"):
        return (all if test == "And" else any)(_holds(inner, data) for inner in rule[test])
    if test == "Not":
        return not _holds(rule[test], data)
    try:
        value = _at(rule["Variable"], data)
    except StateError:
        if test == "IsPresent":
            return not rule[test]
        raise
    if test == "IsPresent":
        return rule[test]
    kind, comparison = re.fullmatch(f"({'|'.join(_TYPES)})(.+)", test).groups()
    return type(value) in _TYPES[kind] and _COMPARISONS[comparison](value, rule[test])
