"""The benchmark's judge, on call logs whose right answers can be worked out by hand."""

import math
from dataclasses import astuple
from xml.etree import ElementTree

import pytest

from benchmarks.chart import draw
from benchmarks.cost import Meter, item_bytes
from benchmarks.measures import Outcome, Waits, flaws, judge, own_delays, waits
from benchmarks.race import US, at_their_best, check_against_peers, check_alone
from benchmarks.replies import WORD, Reply, varied_reply
from benchmarks.report import Report
from benchmarks.rig import Invocation
from benchmarks.scenarios import combined
from driplet.local.simulators import SIMULATORS, Call, Message
from driplet.local.simulators.markup import make_run
from tests.world import World, dynamodb

MARKDOWN = "Onex **twox** `sixx` tenx."


def written(*times):
    """Three words, each a token of three letters and a space."""
    return Reply("aax bbx ccx", [], sent_at=list(times))


def call(time, text, kind="draft", **fields):
    return Call(time, "method", kind=kind, text=text, **fields)


def message(text):
    return Message(
        text, [make_run(part, ["bold"] * (part == "twox")) for part in text.partition("twox")]
    )


def outcome(first=0.0, lag=0.0, tail=0.0, freeze=0.0, flaws=(), earned=0):
    return Outcome(Waits(first, lag, tail, freeze), flaws, 1, earned)


def verdicts(report):
    return {measure: (value, verdict) for measure, value, _, verdict in report.targets}


def test_waits_are_measured_from_each_token_to_its_showing():
    calls = [call(10.5, "aax"), call(13, "aax bbx ccx"), call(14, "aax bbx ccx", "send")]
    measured = waits(written(10, 11, 12), calls)
    assert astuple(measured) == pytest.approx((0.5, (0.5 + 2 + 1) / 3, 2, 2))
    assert measured.wait == pytest.approx(0.5 + 3.5 / 3 + 2)


def test_part_of_a_word_counts_for_its_own_letters():
    calls = [call(1, "a ▌"), call(2, "aax bb"), call(9, "aax bbx ccx", "send")]
    measured = waits(written(0, 0, 0), calls)
    assert (measured.first, measured.lag) == (1, pytest.approx((1 + 4 * 2 + 4 * 9) / 9))


def test_placeholders_typing_and_refused_calls_show_nothing():
    calls = [
        call(0.1, "", "typing"),
        call(0.2, "Thinking...", "send"),
        call(1, "aax", "edit", refusal="earned"),
        call(3, "aax bbx ccx", "edit"),
        call(8, "aax bbx ccx", "edit", refusal="injected"),
    ]
    assert astuple(waits(written(0, 1, 2), calls)) == (3, 2, 1, 3)


def test_a_stall_of_the_model_is_not_a_freeze():
    calls = [call(0.5, "aax"), call(20.5, "aax bbx ccx", "send")]
    assert waits(written(0, 20, 20), calls).freeze == 0.5


def test_sending_the_same_text_again_does_not_end_a_freeze():
    calls = [call(1, "aax"), call(3, "aax"), call(6, "aax bbx ccx", "send")]
    assert waits(written(0, 0, 0), calls).freeze == 5


def test_the_tail_lasts_until_the_cursor_is_gone():
    calls = [
        call(2, "aax bbx ccx ▌", "send"),
        call(5, "aax bbx ccx", "edit"),
        call(6, "", "typing"),
    ]
    assert waits(written(0, 1, 2), calls).tail == 3


def test_a_reply_that_never_shows_misses_every_target():
    report = Report()
    report.at_most("wait", waits(written(0, 1, 2), [call(1, "...", "send")]).wait, math.inf)
    assert report.targets[0][-1] == "MISSED"


def test_own_delay_leaves_out_the_platform_and_calls_in_flight_past_it():
    calls = [call(0.5, "", "typing"), call(1.5, "aax"), call(4, "aax bbx ccx", "send")]
    assert own_delays(written(1, 2, 3), calls, latency=0.25) == [(1, 1.25), (3, 3.75)]
    aws_calls = [(0, 2), (1.5, 3), (2, 2.5), (4, 5), (5.5, 9)]
    assert Invocation(None, 0, 9, 0, 0, aws_calls).waited_for_aws(1, 6) == 3


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Onex twox sixx tenx."], ()),
        (["Onex twox", "sixx tenx."], ()),
        ([], ("nothing sent",)),
        (["Onex twox sixx"], ("25% lost",)),
        (["Onex twox si", "xx tenx."], ("25% lost",)),
        (["Onex twox sixx", "twox sixx tenx."], ("50% repeated",)),
        (["sixx tenx.", "Onex twox"], ("out of order",)),
        (["...", "Onex twox sixx tenx."], ("stray text",)),
        (["Onex twox sixx tenx. Sorry!"], ("stray text",)),
        ([MARKDOWN], ("raw Markdown",)),
        (["Onex twox sixx tenx. ▌"], ("cursor left",)),
    ],
)
def test_clean_means_whole_once_in_order_and_nothing_else(texts, expected):
    assert flaws(MARKDOWN, [message(text) for text in texts], None) == expected


def test_stripped_formatting_and_a_lingering_draft_are_not_clean():
    text = "Onex twox sixx tenx."
    assert flaws(MARKDOWN, [Message(text, [make_run(text)])], None) == ("unformatted",)
    assert flaws(MARKDOWN, [message(text)], message("Onex")) == ("draft left",)


def test_only_a_429_that_was_earned_counts_against_a_library():
    chat = SIMULATORS["telegram"]().open_chat()
    chat.calls += [
        call(1, "aax", refusal="injected", rate_limited=True),
        call(2, "aax", refusal="earned", rate_limited=True),
        call(3, "aax", refusal="earned"),
    ]
    assert judge(written(0, 1, 2), chat).earned_429s == 1


def test_one_bad_reply_spoils_its_scenario():
    both = combined(
        [outcome(lag=1, freeze=1), outcome(lag=3, freeze=2, flaws=("1% lost",), earned=2)]
    )
    check_alone({"short": both, "group": outcome(freeze=2)}, report := Report())
    assert both.waits.lag == 2
    assert verdicts(report) == {
        "Scenarios not clean": ("1", "MISSED"),
        "429s that we caused": ("2", "MISSED"),
        "Longest freeze, short": ("2 s", "MISSED"),
        "Longest freeze, group": ("2 s", "met"),
    }


def test_each_measure_is_held_against_the_clean_peer_and_settings_that_are_best_at_it():
    results = {
        US: outcome(lag=0.6),
        ("quick", "defaults"): outcome(lag=9),
        ("quick", "tuned"): outcome(lag=3),
        ("smooth", "defaults"): outcome(first=4, lag=1),
        ("smooth", "tuned"): outcome(lag=0.1, flaws=("1% lost",)),
        ("<lossy>", "defaults"): outcome(lag=0.1, flaws=("9% lost",)),
    }
    check_against_peers({"group": results}, report := Report())
    assert verdicts(report) == {
        "wait, group, against quick, tuned": ("0.2x", "met"),
        "lag, group, against smooth, defaults": ("0.6x", "MISSED"),
    }
    chart = ElementTree.fromstring(draw({"group": at_their_best(results)}))
    assert {"0.60", "3.00", "5.00", "<lossy>", "not clean: 9% lost"} <= {e.text for e in chart}


def test_a_seed_fixes_a_reply_of_unique_words():
    replies = [varied_reply(seed, 9000) for seed in (1, 1, 2)]
    assert replies[0] == replies[1]
    assert replies[0].schedule != replies[2].schedule
    words = WORD.findall(replies[0].markdown.lower())
    assert len(set(words)) == len(words) > 1000


def test_item_sizes_follow_dynamodbs_rules():
    item = {
        "pk": {"S": "é"},
        "n": {"N": "12300"},
        "b": {"B": b"1234"},
        "l": {"L": [{"BOOL": True}]},
    }
    assert item_bytes(item) == (2 + 2) + (1 + 3) + (1 + 4) + (1 + 3 + 1 + 1)


async def test_a_write_is_billed_by_the_larger_item_and_a_read_by_four_kilobytes():
    name = World().table_name
    meter, key = Meter(name), {"pk": {"S": "a"}, "sk": {"S": "b"}}
    for operation, params in [
        ("put_item", {"Item": key | {"body": {"B": bytes(5000)}}}),
        ("get_item", {"Key": key}),
        ("put_item", {"Item": key}),
        ("put_item", {"Item": key}),
    ]:
        meter(None, "store", (operation, params))
        getattr(dynamodb(), operation)(TableName=name, **params)
        meter(None, "stored", (operation, params))
    assert meter.units() == {"write units": 5 + 5 + 1, "read units": 2}
