"""A short run of `make chaos`'s users, faults and checker, on the virtual clock."""

import random

import pytest

from benchmarks.chaos import checker
from benchmarks.chaos.faults import GROUPS, Plan
from benchmarks.chaos.sabotage import disable
from driplet.runtime import telemetry
from tests.runtime.virtual_chaos import chaos

pytestmark = pytest.mark.looptime


@pytest.fixture(autouse=True)
def seeded_jitter():
    random.seed(1)


@pytest.mark.slow
async def test_every_reply_is_whole_and_once_or_its_loss_is_recorded(monkeypatch):
    verdict = await chaos(Plan(1, GROUPS, intensity=2), monkeypatch.setattr, 8, turns=4)
    assert [(history.name, *finding) for history, finding in verdict.violations] == []
    assert verdict.injected.keys() >= {"kills", "redeliveries"}


@pytest.mark.parametrize(("safeguard", "faults"), [("lease", []), ("journal", ["kills"])])
async def test_the_run_fails_without_a_safeguard(safeguard, faults, monkeypatch):
    disable(safeguard, monkeypatch.setattr)
    plan = Plan(2, faults, intensity=5)
    verdict = await chaos(plan, monkeypatch.setattr, 1, 4, ["parts"], ["messenger"])
    assert verdict.found.keys() & {checker.REPEATED, checker.DESPITE_REPORT, checker.RERUN}


@pytest.mark.parametrize(
    ("safeguard", "kind", "place", "expected"),
    [
        ("used-buttons", "buttons", "whatsapp", checker.EFFECT_TWICE),
        ("confirmation", "confirm", "messenger", checker.UNCONFIRMED),
        ("waiting", "timer", "instagram", checker.EARLY),
        ("file-bytes", "files", "web", checker.DAMAGED),
    ],
)
async def test_taps_timers_and_files_are_checked(safeguard, kind, place, expected, monkeypatch):
    disable(safeguard, monkeypatch.setattr)
    plan = Plan(1, ["redeliveries"], intensity=5)
    assert expected in (await chaos(plan, monkeypatch.setattr, 1, 1, [kind], [place])).found


@pytest.mark.parametrize(
    ("hidden", "expected"),
    [(None, []), ("metrics", [checker.NO_ALARM]), ("records", [checker.NO_RECORD])],
)
async def test_a_failed_turn_is_traced_to_its_record_and_its_alarm(hidden, expected, monkeypatch):
    if hidden == "metrics":
        monkeypatch.setattr(telemetry, "emit_metrics", lambda *_: None)
    elif hidden == "records":
        monkeypatch.setattr("tests.runtime.virtual_chaos.failure_items", lambda *_: [])
    verdict = await chaos(Plan(1, []), monkeypatch.setattr, 2, 1, ["raise"], ["slack", "web"])
    found = [finding.kind for _, finding in verdict.violations]
    assert found == expected * 2
