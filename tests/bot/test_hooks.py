import pytest

from driplet import Bot, MarkupRefused, Refused, SkipSend
from driplet.testing import BotTester
from tests.delivery.helpers import STRATEGIES, channel_for, texts
from tests.world import paced

pytestmark = pytest.mark.looptime


def streaming(text, strategy, hook, **channel):
    bot = Bot()
    bot.before_send(hook)

    @bot.when("go")
    async def go(ctx):
        source = paced(text, per_second=0.8, size=1)
        await ctx.stream(source, strategy=strategy, min_chunk_chars=5, cursor="▌")

    return BotTester(bot, channel_for(strategy, **channel))


def censor(payload):
    payload.text = payload.text.replace("zyxxy", "[cut]").replace("秘密", "[cut]")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("trouble", [None, ("send", MarkupRefused()), ("draft", Refused())])
async def test_no_part_of_a_censored_word_is_in_any_call(strategy, trouble):
    text = (
        "It is zyxxy. **Bold** zy**xx**y and [link](https://a.org/zyxxy) `zyxxy`. 这是秘密。zyxxy"
    )
    tester = streaming(text, strategy, censor, format="telegram", max_text_length=40)
    if trouble:
        tester.channel.fail(*trouble)
    answer = " ".join(await tester.send("go"))
    assert answer.count("[cut]") == 6
    everything = str(
        [(call.text, call.message and call.message.entities) for call in tester.channel.calls]
    )
    assert "z" not in everything and "秘" not in everything
    assert "bold" in everything or trouble


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_limits_hold_for_what_a_hook_returns(strategy):
    def inflate(payload):
        payload.text = payload.text.replace("x", "long " * 30)

    tester = streaming("a x b", strategy, inflate, max_text_length=40)
    assert " ".join(await tester.send("go")).count("long") == 30
    assert not any(call.error for call in tester.channel.calls)


@pytest.mark.parametrize("strategy", STRATEGIES)
async def test_text_is_not_sent_when_the_hook_raises(strategy):
    async def broken(payload):
        if "bad" in payload.text:
            raise KeyError

    tester = streaming("ok bad word", strategy, broken)
    with pytest.raises(KeyError):
        await tester.send("go")
    assert "bad" not in str(texts(tester.channel.calls))
    assert tester.channel.texts == []


async def test_a_hook_that_returns_its_text_is_an_error():
    tester = streaming("zyxxy", "buffer", lambda payload: payload.text.replace("zyxxy", ""))
    with pytest.raises(TypeError, match=r"assign to payload\.text"):
        await tester.send("go")
    assert tester.channel.texts == []


async def test_skipping_a_preview_skips_that_update_alone():
    def skip(payload):
        if payload.text == "a b":
            raise SkipSend

    tester = streaming("a b c d e", "draft", skip)
    assert await tester.send("go") == ["a b c d e"]
    assert texts(tester.channel.drafts)[:2] == ["a▌", "a b c▌"]


@pytest.mark.parametrize(
    ("strategy", "stages", "announced"),
    [
        ("draft", [("draft", False), ("message", True)], "a b c"),
        ("edit", [("message", False), ("edit", False), ("edit", True)], "a"),
        ("chunk", [("message", True)], "a b c"),
    ],
)
async def test_payloads_say_what_they_are_and_after_send_sees_new_messages_only(
    strategy, stages, announced
):
    before, after = [], []
    tester = streaming("a b c", strategy, lambda p: before.append((p.stream, p.final)))
    tester.bot.after_send(lambda payload: after.append((payload.text, payload.message_id)))
    await tester.send("go")
    await tester.send("", kind="unreadable")
    assert list(dict.fromkeys(before)) == [*stages, (None, True)]
    assert after == [(announced, "1"), (tester.bot.texts.unreadable, "2")]


async def test_a_code_blocks_language_cannot_carry_a_word_past_a_hook():
    tester = streaming("```zyxxy\na\n```\n```py\nb\n```", "buffer", censor, format="discord")
    assert await tester.send("go") == ["```\na\n```\n```py\nb\n```"]


async def test_finished_text_is_reviewed_whole_before_it_is_cut():
    def hide(payload):
        payload.text = payload.text.replace("4111 2222", "[card]")

    tester = streaming("Pay with 4111 2222 today", "buffer", hide, max_text_length=14)
    assert " ".join(await tester.send("go")) == "Pay with [card] today"


async def test_a_hook_that_skips_runs_no_more_often_than_previews_would():
    bot, seen = Bot(), []

    @bot.before_send
    def skip(payload):
        seen.append(payload)
        raise SkipSend

    @bot.when("go")
    async def go(ctx):
        await ctx.stream(paced("word " * 400))

    await BotTester(bot).send("go")
    assert 5 < len(seen) <= 12
