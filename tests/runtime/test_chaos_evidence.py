"""Which faults the chaos run takes as a reason for a repeat, or for giving up."""

import contextlib
from types import SimpleNamespace

import httpx
import pytest

from benchmarks.chaos import checker
from benchmarks.chaos.chat_user import ChatUser
from benchmarks.chaos.evidence import Owner, complete
from benchmarks.chaos.faults import PATIENCE, PLATFORM_DOWN, Plan
from benchmarks.chaos.history import Asked
from benchmarks.chaos.output import Output
from benchmarks.chaos.questions import Question
from driplet.local.simulators import (
    DropConnection,
    DropRequest,
    LateApply,
    Outage,
    SlowAnswer,
    UnknownError,
)
from tests.local.test_simulator_core import World

pytestmark = pytest.mark.looptime


async def sent(place, fault, times, reported_after=None):
    """The history of an answer that was sent `times` times, each meeting `fault`."""
    world = World()
    user = ChatUser(SimpleNamespace(sims=world.sims), Plan(1), 0, place)
    user.history.asked.append(Asked(Question("c0t0", "solo", 1), world.now))
    user.chat.sim.inject(fault, times=times)
    for _ in range(times):
        with contextlib.suppress(httpx.TransportError):
            await world.send(user.chat, "c0t0w0")
    await user.chat.sim.idle()
    if reported_after:
        user.reported_at[user.chat.messages[0].id] = world.now + reported_after
    complete(user, Owner(Output([]), [], {}), {})
    return user.history


@pytest.mark.parametrize(
    ("place", "fault", "reported_after", "verdict"),
    [
        ("slack", SlowAnswer(4), None, checker.REPEATED),
        ("slack", LateApply(4), None, checker.REPEATED),
        ("slack", SlowAnswer(PATIENCE + 1), None, checker.DOUBTFUL_REPEAT),
        ("telegram", DropConnection(), None, checker.DOUBTFUL_REPEAT),
        ("whatsapp", UnknownError(), None, checker.DOUBTFUL_REPEAT),
        ("whatsapp", UnknownError(), 1, checker.DESPITE_REPORT),
        ("messenger", DropConnection(), 1, checker.DESPITE_REPORT),
        ("messenger", DropConnection(), 25, checker.DOUBTFUL_REPEAT),
        ("instagram", DropConnection(), 1, checker.DOUBTFUL_REPEAT),
    ],
)
async def test_only_an_outcome_that_stays_unknown_excuses_a_repeat(
    place, fault, reported_after, verdict
):
    history = await sent(place, fault, 2, reported_after)
    assert [finding.kind for finding in checker.check(history)] == [verdict]


@pytest.mark.parametrize(
    ("fault", "count"), [(DropRequest(), 3), (PLATFORM_DOWN, 1), (Outage(), 0)]
)
async def test_an_outage_is_no_reason_to_give_up(fault, count):
    (asked,) = (await sent("telegram", fault, 3)).asked
    assert asked.sends_of_unknown_outcome == count
