"""What holds for every strategy."""

import asyncio

import pytest

from driplet import MarkupRefused, RateLimited, Refused, Status, Unavailable, stream_text
from driplet.text import MAX_REPLY_CHARS
from tests.delivery.helpers import STRATEGIES, Script, channel_for, kinds, now, texts
from tests.world import paced, words

pytestmark = [pytest.mark.looptime, pytest.mark.parametrize("strategy", STRATEGIES)]


async def test_the_result_describes_what_lasts(strategy):
    channel = channel_for(strategy)
    result = await stream_text(
        channel, Script("Hello ", 2, "**world**", 2), strategy=strategy, cursor="▌"
    )
    assert channel.texts == texts(result.messages) == ["Hello world"]
    assert (result.text, result.strategy, result.statuses) == ("Hello **world**", strategy, [])
    assert not (result.cancelled or result.stopped_by_user or result.deferred)


async def test_fragments_are_joined_exactly(strategy):
    channel = channel_for(strategy)
    await stream_text(channel, Script("10", 1, "0", 1, "0", " bye", 1, " bye"), strategy=strategy)
    assert channel.texts == ["1000 bye bye"]


@pytest.mark.parametrize("steps", [(), ("", 1, " \n", 1), (Status(" "), 1)])
async def test_an_empty_source_sends_nothing(strategy, steps):
    channel = channel_for(strategy)
    result = await stream_text(channel, Script(*steps), strategy=strategy, cursor="▌")
    assert (kinds(channel), result.messages, result.statuses) == ([], [], [])


async def test_overflow_goes_on_in_new_messages_within_both_limits(strategy):
    text = words(300, "é")
    channel = channel_for(strategy, max_text_length=200, max_text_bytes=220)
    await stream_text(channel, paced(text), strategy=strategy, cursor=" ▌▌▌")
    assert " ".join(channel.texts).split() == text.split()
    assert [call for call in channel.calls if call.error] == []


async def test_max_length_is_never_above_the_targets(strategy):
    for asked, limit in [(50, 50), (5000, 100)]:
        channel = channel_for(strategy, max_text_length=100)
        await stream_text(channel, paced(words(60)), strategy=strategy, max_length=asked)
        assert limit / 2 < max(map(len, texts(channel.calls))) <= limit


async def test_plain_format_shows_the_text_as_it_is(strategy):
    channel = channel_for(strategy)
    await stream_text(channel, Script("**a** ", 1, "# b"), strategy=strategy, format="plain")
    assert channel.texts == ["**a** # b"]


async def test_send_options_go_with_the_first_message_only(strategy):
    channel = channel_for(strategy, max_text_length=100)
    await stream_text(channel, paced(words(80)), strategy=strategy, send_options={"quote": 7})
    first, *rest = (entry.message.options for entry in channel.outbox)
    assert first == {"quote": 7}
    assert rest and not any(rest)
    assert not any(entry.message.options for entry in channel.edits + channel.drafts)


@pytest.mark.parametrize(
    ("steps", "final"),
    [
        (["On it.", Status("A"), Status("B"), Status("Now: **Song**")], "On it.\n\nNow: Song"),
        ([Status("A"), Status("B", keep=False, merge="append")], "A"),
        ([Status("A", keep=False), Status("B", merge="append")], "B"),
        (["One", Status("S"), " two"], "One two\n\nS"),
        (["One", Status("S", keep=False)], "One"),
        ([Status("S", keep=False), "One"], "One"),
        ([Status("A"), Status("B", merge="append"), Status("")], "A\nB"),
    ],
)
async def test_tokens_append_and_statuses_replace(strategy, steps, final):
    channel = channel_for(strategy)
    source = Script(*(part for step in steps for part in (step, 2)))
    result = await stream_text(channel, source, strategy=strategy)
    assert channel.texts == [final]
    assert result.statuses == [s.text for s in steps if isinstance(s, Status) and s.text]
    if strategy in ("chunk", "buffer"):
        assert kinds(channel) == ["send"]


async def test_an_open_code_fence_cannot_swallow_the_status(strategy):
    channel = channel_for(strategy, format="telegram")
    await stream_text(channel, Script("```py\nx = 1", 2, Status("**Done**"), 2), strategy=strategy)
    last = channel.calls[-1].message if strategy != "edit" else channel.edits[-1].message
    spans = [(e["type"], last.text[e["offset"] :][: e["length"]]) for e in last.entities]
    assert spans == [("pre", "x = 1"), ("bold", "Done")]


async def test_cancel_flushes_and_closes_a_silent_source(strategy):
    channel, cancel = channel_for(strategy), asyncio.Event()
    asyncio.get_running_loop().call_later(3, cancel.set)
    source = Script("So far", 100, "never")
    result = await stream_text(channel, source, strategy=strategy, cancel=cancel, cursor="▌")
    assert (channel.texts, result.cancelled, result.stopped_by_user) == (["So far"], True, False)
    assert source.closed_at == pytest.approx(3)


async def test_a_source_that_never_waits_is_still_cancelled(strategy):
    channel, cancel = channel_for(strategy), asyncio.Event()
    await stream_text(channel, Script("a", cancel.set, "b"), strategy=strategy, cancel=cancel)
    assert channel.texts == ["a"]


async def test_discard_keeps_only_finished_messages(strategy):
    channel, cancel = channel_for(strategy, max_text_length=30), asyncio.Event()
    source = Script("The first sentence is here. The second", " one ", 3, cancel.set, 1)
    options = {"cancel": cancel, "on_cancel": "discard", "min_chunk_chars": 5}
    result = await stream_text(channel, source, strategy=strategy, **options)
    assert channel.texts == ([] if strategy == "buffer" else ["The first sentence is here."])
    assert texts(result.messages) == channel.texts
    assert len(channel.deleted) == (strategy == "edit")


@pytest.mark.parametrize("on_cancel", ["flush", "discard"])
async def test_shutdown_closes_the_source_and_makes_no_call(strategy, on_cancel):
    channel, source = channel_for(strategy), Script("Hello", 100)
    task = asyncio.create_task(stream_text(channel, source, strategy=strategy, on_cancel=on_cancel))
    await asyncio.sleep(2)
    before = channel.calls[:]
    task.cancel()
    await asyncio.sleep(200)
    assert task.cancelled()
    assert (channel.calls, source.closed_at) == (before, pytest.approx(2))


async def test_a_rate_limit_pauses_every_call(strategy):
    channel = channel_for(strategy)
    channel.rate_limit(30)
    await stream_text(channel, paced(words(60), delay=1), strategy=strategy)
    assert channel.calls[1].at - channel.calls[0].at >= 30
    assert " ".join(channel.texts) == words(60)


@pytest.mark.parametrize("error", [RateLimited(20), Unavailable(), OSError()], ids=repr)
async def test_final_text_is_retried_three_times_then_the_error_is_raised(strategy, error):
    channel = channel_for(strategy)
    channel.fail("send", error, times=3)
    await stream_text(channel, ["Tea."], strategy=strategy)
    assert channel.texts == ["Tea."]
    channel.fail("send", error, times=4)
    with pytest.raises(type(error)):
        await stream_text(channel, ["More."], strategy=strategy)
    assert kinds(channel) == ["send"] * 8


async def test_refused_markup_goes_once_as_plain(strategy):
    channel = channel_for(strategy, format="whatsapp")
    channel.fail("send", MarkupRefused())
    await stream_text(channel, ["**Tea**"], strategy=strategy)
    assert texts(channel.calls[-2:]) == ["*Tea*", "Tea"]
    channel.fail("send", MarkupRefused(), times=2)
    with pytest.raises(MarkupRefused):
        await stream_text(channel, ["**Tea**"], strategy=strategy)


async def test_a_source_error_is_raised_after_its_text_is_delivered(strategy):
    channel = channel_for(strategy)
    with pytest.raises(KeyError):
        source = Script("First, loosen the", 2, KeyError())
        await stream_text(channel, source, strategy=strategy, cursor="▌")
    assert channel.texts == ["First, loosen the"]


async def test_a_source_error_outranks_a_send_error(strategy):
    channel = channel_for(strategy)
    channel.fail("send", Refused())
    with pytest.raises(KeyError):
        await stream_text(channel, Script("Text", KeyError()), strategy=strategy)


async def test_a_lasting_refusal_stops_reading(strategy):
    channel = channel_for(strategy, max_text_length=50)
    channel.fail("send", Refused("blocked"))
    source = Script(words(40), 100)
    with pytest.raises(Refused, match="blocked"):
        await stream_text(channel, source, strategy=strategy)
    assert source.closed_at == pytest.approx(100 if strategy == "buffer" else 0, abs=0.1)


async def test_a_call_that_hangs_is_given_up_with_no_typing_after_it(strategy):
    channel = channel_for(strategy, latency=1e6)
    with pytest.raises(TimeoutError):
        await stream_text(channel, ["Tea."], strategy=strategy)
    assert [call.call for call in channel.calls] == ["send"] * 4
    assert now() < 130


async def test_an_endless_source_ends_at_the_size_limit_with_a_notice(strategy):
    async def endless():
        while True:
            yield "plum " * 1000

    channel = channel_for(strategy, max_text_length=100_000)
    result = await stream_text(channel, endless(), strategy=strategy, max_chunks=1)
    assert len(result.body) == MAX_REPLY_CHARS
    assert " ".join(channel.texts).count("plum") == MAX_REPLY_CHARS // 5
    assert channel.texts[-1].endswith("reached the size limit and ends here.)")


async def test_a_cancelled_source_finishes_its_cleanup(strategy):
    cancel, cleaned = asyncio.Event(), []

    async def source():
        try:
            yield "a"
            cancel.set()
            yield "b"
        finally:
            await asyncio.sleep(0.5)
            cleaned.append(True)

    await stream_text(channel_for(strategy), source(), strategy=strategy, cancel=cancel)
    assert cleaned


async def test_replaced_statuses_do_not_count_toward_the_size_limit(strategy):
    channel = channel_for(strategy)
    rows = [Status(f"{'Working on it. ' * 10}{row}") for row in range(2000)]
    await stream_text(channel, rows, strategy=strategy)
    assert channel.texts == [rows[-1].text]


async def test_a_link_too_long_for_any_message_is_spelled_out(strategy):
    channel, url = channel_for(strategy, max_text_length=40), "https://example.org/" + "p" * 60
    await stream_text(channel, paced(f"See [this]({url}) now"), strategy=strategy)
    assert "".join("".join(channel.texts).split()) == f"Seethis({url})now"


@pytest.mark.parametrize(
    ("text", "kept"), [("On **Day 2", "On Day 2"), ("See [the map](https://exa", None)]
)
async def test_a_reply_cut_short_shows_no_open_marker_but_loses_no_word(strategy, text, kept):
    channel, cancel = channel_for(strategy), asyncio.Event()
    await stream_text(channel, Script(text, 2, cancel.set, 1), strategy=strategy, cancel=cancel)
    assert channel.texts == [kept or text]


async def test_without_a_monospace_font_a_table_becomes_records(strategy):
    channel = channel_for(strategy)
    await stream_text(channel, paced("|Part|Count|\n|-|-|\n|Bell|3|"), strategy=strategy)
    assert channel.texts == ["Part: Bell\nCount: 3"]
