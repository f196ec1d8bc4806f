"""What is particular to each strategy."""

import asyncio
import logging
from dataclasses import replace
from itertools import pairwise

import pytest

from driplet import (
    CallLimit,
    Capabilities,
    MarkupRefused,
    MessageGone,
    Refused,
    Status,
    Unavailable,
    stream_text,
)
from driplet.testing import MockChannel
from tests.delivery.helpers import Script, kinds, texts, times
from tests.world import paced, words

pytestmark = pytest.mark.looptime


@pytest.mark.parametrize(
    ("streaming", "lacks", "asked", "used"),
    [
        ("draft", {}, "auto", "draft"),
        ("draft", {}, "edit", "edit"),
        ("draft", {"draft": False}, "auto", "edit"),
        ("draft", {"edit": False}, "edit", "chunk"),
        ("edit", {}, "draft", "edit"),
        ("none", {}, "draft", "chunk"),
        ("draft", {}, "chunk", "chunk"),
        ("none", {}, "buffer", "buffer"),
    ],
)
async def test_a_strategy_that_the_target_lacks_steps_down(streaming, lacks, asked, used):
    result = await stream_text(MockChannel(streaming, supports=lacks), ["Hi"], strategy=asked)
    assert result.strategy == used


@pytest.mark.parametrize(("streaming", "throttle"), [("draft", 0.4), ("edit", 1.0)])
async def test_the_first_text_goes_at_once_and_updates_are_spaced(streaming, throttle):
    channel = MockChannel(streaming)
    await stream_text(channel, paced(words(100), delay=1), cursor="▌")
    previews = [call for call in channel.calls if call.message and not call.message.final]
    assert previews[0].at == pytest.approx(1.02)
    assert {round(b.at - a.at, 2) for a, b in pairwise(previews)} == {throttle}
    assert all(call.text.endswith("▌") for call in previews)
    assert channel.calls[-1].message.final


async def test_unchanged_previews_and_a_needless_last_edit_are_skipped():
    channel = MockChannel("edit")
    await stream_text(channel, Script("Done.", 2, " ", 2, "\n", 2))
    assert kinds(channel) == ["send"]


async def test_a_draft_carries_its_options_and_one_id():
    channel = MockChannel("draft")
    options = {"can_stop": True, "keep_on_stop": True, "draft_options": {"x": 1}}
    await stream_text(channel, Script("a", 1, "b", 1), **options)
    first, second = (entry.message for entry in channel.drafts)
    assert (first.can_stop, first.keep_on_stop, first.options) == (True, True, {"x": 1})
    assert first.stream_id == second.stream_id
    assert not channel.outbox[0].message.can_stop


async def test_a_draft_is_refreshed_before_it_expires_with_the_status_under_it():
    channel = MockChannel("draft")
    await stream_text(channel, Script("Checking stock.", Status("Searching…", keep=False), 45))
    assert times(channel, "draft") == [0, 20, 40]
    assert set(texts(channel.drafts)) == {"Checking stock.\n\nSearching…"}


async def test_a_draft_is_sent_again_after_an_overflow_message():
    channel = MockChannel("draft", max_text_length=30)
    await stream_text(channel, Script("The first sentence is here.", 1, " The second one ", 5))
    assert list(zip(kinds(channel), texts(channel.calls), strict=True)) == [
        ("draft", "The first sentence is here."),
        ("send", "The first sentence is here."),
        ("draft", "The second one"),
        ("send", "The second one"),
    ]


async def test_a_passing_status_goes_with_the_next_token():
    channel = MockChannel("draft")
    await stream_text(channel, Script("a", Status("Wait", keep=False), 1, "b", 1))
    assert texts(channel.drafts) == ["a\n\nWait", "ab"]


async def test_a_status_that_does_not_fit_moves_to_a_new_message():
    channel = MockChannel("edit", max_text_length=40)
    body = "This body fills most of the message. "
    await stream_text(channel, Script(body, 2, Status("Searching the shelves", keep=False), 2))
    assert any("Searching the shelves" in text for text in texts(channel.calls))
    assert " ".join(channel.texts) == body.strip()


@pytest.mark.parametrize(("lacks", "used"), [({}, "edit"), ({"edit": False}, "chunk")])
async def test_a_draft_refused_mid_stream_steps_down_and_loses_nothing(lacks, used):
    channel = MockChannel("draft", supports=lacks)
    source = Script("One ", 1, lambda: channel.fail("draft", Refused()), "two ", 2, "three", 2)
    result = await stream_text(channel, source)
    assert (result.strategy, channel.texts) == (used, ["One two three"])
    assert len(times(channel, "draft")) == 2


async def test_a_rate_limited_or_failed_draft_does_not_step_down():
    channel = MockChannel("draft")
    channel.rate_limit(3, "draft")
    channel.fail("draft", Unavailable())
    result = await stream_text(channel, Script("One", 10))
    assert (result.strategy, times(channel, "draft")) == ("draft", [0, 3, 3.5])


async def test_an_edit_with_an_unknown_outcome_is_retried_as_an_edit():
    channel = MockChannel("edit")
    channel.fail("edit", Unavailable(), times=2)
    await stream_text(channel, Script("Tea", 0.5, " is ready."))
    assert (kinds(channel), channel.texts) == (["send", *["edit"] * 3], ["Tea is ready."])


async def test_if_the_message_was_deleted_the_final_text_goes_in_a_new_one():
    channel = MockChannel("edit")
    channel.fail("edit", MessageGone(), times=9)
    await stream_text(channel, Script("a", 2, "b", 2, "c", 2))
    assert texts(channel.outbox) == ["a", "abc"]


@pytest.mark.parametrize("refuses", [True, False])
async def test_a_discarded_message_that_cannot_be_deleted_only_loses_its_cursor(refuses):
    channel, cancel = MockChannel("edit", supports={"delete": refuses}), asyncio.Event()
    channel.fail("delete", Refused())
    source = Script("Shown", 0.5, " unshown", cancel.set, 1)
    await stream_text(channel, source, cancel=cancel, on_cancel="discard", cursor="▌")
    assert channel.texts == ["Shown"]


async def test_a_refused_format_falls_back_and_is_cut_again():
    channel = MockChannel("edit", format="markdown", max_text_length=1000)
    ordinary = Capabilities("edit", 100, format="whatsapp")
    channel.capabilities = replace(channel.capabilities, fallback=ordinary)
    channel.fail("send", MarkupRefused())
    await stream_text(channel, [f"**Title** {words(60)}"])
    assert " ".join(channel.texts) == f"*Title* {words(60)}"
    assert max(map(len, channel.texts)) <= 100


@pytest.mark.parametrize("per_second", [5, 5000])
async def test_chunks_end_at_the_first_sentence_end_past_the_minimum(per_second):
    channel = MockChannel("none")
    text = "One. Two is 2.5 long. Three, e.g. this. Four."
    await stream_text(channel, paced(text, per_second, size=1), min_chunk_chars=10)
    assert channel.texts == ["One. Two is 2.5 long.", "Three, e.g. this.", "Four."]


async def test_a_chunk_with_no_sentence_end_is_cut_at_the_maximum():
    channel = MockChannel("none")
    await stream_text(channel, paced("plum " * 700, size=50))
    assert [len(text) // 10 for text in channel.texts] == [149, 149, 49]


@pytest.mark.parametrize(("asked", "sizes"), [({}, [4, 7, 19]), ({"max_chunks": None}, [4] * 7)])
async def test_capped_chunks_double_and_the_last_takes_the_rest(asked, sizes):
    channel = MockChannel("none", max_chunks=3)
    sentence = "This sentence has forty-nine characters in it ok. "
    await stream_text(channel, paced(sentence * 30, size=25), **asked)
    assert [text.count(".") for text in channel.texts][: len(sizes)] == sizes


async def test_typing_is_refreshed_until_the_first_text_of_a_live_strategy():
    channel = MockChannel("edit", typing_interval=4.5)
    await stream_text(channel, Script(10, "Hello", 20))
    assert times(channel, "typing") == [0, 4.5, 9]


async def test_typing_shows_between_chunks_but_not_after_the_last():
    channel = MockChannel("none")
    await stream_text(channel, Script(1, "One. Two", 9), min_chunk_chars=1)
    assert [call.call for call in channel.calls] == ["typing", "send", "typing", "typing", "send"]


async def test_typing_can_be_turned_off_and_its_failure_costs_nothing():
    channel = MockChannel("none")
    await stream_text(channel, Script(1, "Hi"), typing=False)
    assert times(channel, "typing") == []
    channel.fail("typing", OSError())
    await stream_text(channel, Script(1, "Hi"))
    assert channel.texts == ["Hi", "Hi"]


@pytest.mark.parametrize(
    ("streaming", "limits", "longest_freeze"),
    [
        ("draft", (CallLimit(20, 5, ("draft",)), CallLimit(40, 30, ("draft",))), 1.5),
        ("edit", (CallLimit(5, 5), CallLimit(20, 60)), 6),
    ],
)
async def test_pacing_starts_fast_and_eases_off_with_no_long_freeze(
    streaming, limits, longest_freeze
):
    channel = MockChannel(streaming, limits=limits)
    await stream_text(channel, paced(words(700), per_second=5))
    at = [call.at for call in channel.calls if call.message]
    gaps = [b - a for a, b in pairwise(at)]
    assert gaps[0] == pytest.approx(0.4 if streaming == "draft" else 5 / 4, abs=0.02)
    assert max(gaps) < longest_freeze
    assert at[-1] == pytest.approx(len(words(700)) / 20, abs=0.2)  # The final text did not wait.


async def test_streams_to_one_target_share_its_limits():
    channel = MockChannel("none", limits=(CallLimit(1, 5),))
    await asyncio.gather(*(stream_text(channel, [text]) for text in "abc"))
    assert all(b - a >= 5 for a, b in pairwise(times(channel, "send")))
    assert sorted(channel.texts) == ["a", "b", "c"]


async def test_the_last_allowed_message_takes_all_the_rest():
    channel = MockChannel("edit", max_text_length=100, max_messages=3)
    await stream_text(channel, paced(words(200)))
    assert " ".join(channel.texts) == words(200)
    assert [len(text) <= 100 for text in channel.texts] == [True, True, False]


async def test_a_mistake_in_a_targets_draft_is_logged_with_its_traceback(caplog):
    channel = MockChannel("draft")
    channel.fail("draft", AttributeError("typo"))
    logging.getLogger("driplet").addHandler(caplog.handler)
    try:
        await stream_text(channel, Script("One", 2))
    finally:
        logging.getLogger("driplet").removeHandler(caplog.handler)
    assert (caplog.records[0].levelname, caplog.records[0].exc_info[0]) == ("ERROR", AttributeError)
    assert channel.texts == ["One"]
