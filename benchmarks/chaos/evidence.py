"""Completes each user's history from the simulators, the logs and the failure records."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from benchmarks.chaos.chat_user import ChatUser, words_of
from benchmarks.chaos.faults import PATIENCE, PLATFORM_DOWN
from benchmarks.chaos.history import Asked, Shown
from benchmarks.chaos.output import Output
from benchmarks.chaos.users import User
from benchmarks.chaos.web_user import WebUser
from driplet import Texts
from driplet.chat.buttons import ID_PREFIX
from driplet.local.simulators import (
    Blocked,
    Call,
    DropConnection,
    DropRequest,
    ExpiredToken,
    LateApply,
    PaymentProblem,
    SlowAnswer,
)
from driplet.local.simulators.faults import AmbiguousError, PermanentRefusal

# A report that takes longer than this may be given up on.
_REPORT_SECONDS = 10.0
_FOR_GOOD = (PermanentRefusal, PaymentProblem, ExpiredToken)
_REPORTING_PLATFORMS = ("whatsapp", "messenger")


@dataclass(frozen=True)
class Owner:
    """All that the bot's owner can see."""

    output: Output
    # The table's items under the key `failures`.
    failures: list[dict[str, Any]]
    template: Mapping[str, Any]

    def is_alarmed_by(self, turn: str) -> bool:
        """Whether this turn alone would raise one of the template's alarms."""
        resources, metrics = self.template["Resources"].values(), self.output.metrics_by_turn[turn]
        alarms = [r["Properties"] for r in resources if r["Type"] == "AWS::CloudWatch::Alarm"]
        counting = (alarm for alarm in alarms if alarm.get("Statistic") == "Sum")
        return any(metrics[alarm["MetricName"]] >= alarm["Threshold"] for alarm in counting)


def failure_items(dynamodb: Any, table: str) -> list[dict[str, Any]]:
    pages = dynamodb.get_paginator("query").paginate(
        TableName=table,
        KeyConditionExpression="pk = :pk",
        ExpressionAttributeValues={":pk": {"S": "failures"}},
    )
    return list(pages.search("Items[]"))


def complete(user: User, owner: Owner, model_ended_at: Mapping[str, float]) -> None:
    output = owner.output
    for asked in user.history.asked:
        name = asked.question.name
        asked.model_ended_at = model_ended_at.get(name)
        asked.handler_runs = output.witnessed["run", name]
        asked.side_effects = output.witnessed["effect", name]
        asked.set_at = min(output.witnessed["set", name], default=asked.at)
        # Its own turn, and those of the reports about its answer.
        turns = [turn for label, turn in output.turn_by_webhook.items() if name in label.split()]
        if isinstance(user, WebUser):
            turns += (reply.id.rpartition(".")[2] for reply in user.replies if reply.asked is asked)
        # A record names every message that was merged into its turn.
        records = [item for item in owner.failures if any(turn in str(item) for turn in turns)]
        if failed := [item["sk"]["S"].rpartition("#")[2] for item in records]:
            asked.failure = failed[0]
            asked.alarmed = any(map(owner.is_alarmed_by, [*failed, *turns]))
    if isinstance(user, ChatUser):
        _read_chat(user)


def _read_chat(user: ChatUser) -> None:
    chat, history = user.chat, user.history
    history.activity = [call.time for call in chat.calls]
    sends = {call.message_id: call for call in chat.calls if call.kind == "send"}
    for message in chat.messages:
        call = sends[message.id]
        held = call.fault.seconds if isinstance(call.fault, LateApply) else 0
        slow = call.fault.seconds if isinstance(call.fault, SlowAnswer) else 0
        in_time = user.reported_at.get(message.id, math.inf) < call.time + _REPORT_SECONDS
        shown = Shown(words_of(message), call.time - held, call.time + slow, _outcome_unknown(call))
        shown.reported = in_time and chat.sim.name in _REPORTING_PLATFORMS
        faults = (c.fault for c in chat.calls if c.message_id == message.id)
        shown.is_locked = any(isinstance(fault, _FOR_GOOD) for fault in faults)
        shown.has_stop_button = message.stop_data is not None
        writes = [c for c in chat.calls if c.message_id == message.id and c.took_effect]
        shown.has_used_buttons = _put_buttons_back(writes)
        history.shown.append(shown)
    for asked in history.asked:
        _read_calls(asked, list(_calls_for(asked, user)))
    if chat.sim.name == "discord":
        dead = sum(asked.refused_by is not None for asked in history.asked)
        # A turn that says nothing has one try at deleting its placeholder.
        dead += sum(call.kind == "delete" and not call.took_effect for call in chat.calls)
        history.placeholders = max(len(vars(chat)["placeholders"]) - dead, 0)


def _calls_for(asked: Asked, user: ChatUser) -> Iterator[Call]:
    """A cut-off notice that is sent alone names no word, so it counts for the text before it."""
    was_own = False
    for call in user.chat.calls:
        is_notice = call.text == Texts().cut_off
        if user.is_for(asked.question, call) or (is_notice and was_own):
            was_own = True
            yield call
        elif call.text:
            was_own = False


def _put_buttons_back(calls: list[Call]) -> bool:
    """Whether a message's buttons were taken off and then restored, with no late call to blame."""
    has_buttons = [ID_PREFIX in str(call.payload) for call in calls]
    return [has for has, _ in groupby(has_buttons)][-3:] == [True, False, True] and not any(
        isinstance(c.fault, LateApply) for c in calls
    )


def _read_calls(asked: Asked, calls: list[Call]) -> None:
    asked.offered = any(call.took_effect and ID_PREFIX in str(call.payload) for call in calls)
    last_word = re.compile(rf"{asked.question.words[-1]}\b")
    lasting = (call for call in calls if call.took_effect and call.kind != "draft")
    asked.answered_at = next((call.time for call in lasting if last_word.search(call.text)), None)
    unknown = [call.fault for call in calls if call.kind == "send" and _outcome_unknown(call)]
    # A platform that is down excuses only the send that found it so.
    asked.sends_of_unknown_outcome = len(unknown) - max(unknown.count(PLATFORM_DOWN) - 1, 0)
    for call in calls:
        if isinstance(call.fault, _FOR_GOOD):
            asked.refused_by = "user" if isinstance(call.fault, Blocked) else "platform"


def _outcome_unknown(call: Call) -> bool:
    if isinstance(call.fault, SlowAnswer | LateApply):
        return call.fault.seconds >= PATIENCE
    return isinstance(call.fault, DropConnection | DropRequest | AmbiguousError)
