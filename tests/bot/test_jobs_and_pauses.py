"""Turns that the bot starts, and making way for a person."""

import asyncio
import time

import pytest

from driplet import Bot, File, OutsideWindow, UnknownJob
from driplet.llm import AIError, End
from driplet.testing import BotTester

pytestmark = pytest.mark.looptime
HOUR, DAY = 3600, 86_400
TEMPLATE = {"name": "bike_ready", "language": {"code": "en"}}


def shop(**options):
    bot = Bot()
    bot.respond_with_ai(cursor=" ▌")

    @bot.command("remind")
    async def remind_me(ctx):
        await ctx.later("remind", int(ctx.argument), {"bike": "red", "set_at": time.time()})
        await ctx.send("slack:C1", "A reminder was set.")
        await ctx.reply("I will.")
        await asyncio.sleep(1)

    @bot.job("remind")
    async def remind(ctx):
        await ctx.reply(f"Your {ctx.data['bike']} bike is ready. When will you come?", **options)

    @bot.command("human")
    async def human(ctx):
        await ctx.pause(DAY)
        await ctx.reply("I will get someone.")

    @bot.command("bot", while_paused=True)
    @bot.job("back")
    async def back(ctx):
        await ctx.resume()
        await ctx.reply("I am back.")

    return bot


READY = ["Your red bike is ready. When will you come?"]


async def test_a_timer_runs_once_when_it_is_due_and_the_answer_to_it_has_its_context():
    tester = BotTester(shop(), answers=["See you then."])
    await tester.send(f"/remind {30 * DAY}", crash_after=1)
    assert tester.sent_elsewhere == [("slack:C1", "A reminder was set.")]
    assert await tester.pass_time(30 * DAY - 10) == []
    assert await tester.pass_time(10) == READY
    assert await tester.pass_time(DAY) == []
    await tester.send("Tomorrow")
    assert [each.text for each in tester.model.requests[0].messages[-2:]] == [*READY, "Tomorrow"]


async def test_a_job_can_stream_and_set_the_timer_for_its_next_part():
    bot = Bot()

    @bot.job("report")
    async def report(ctx):
        await ctx.ai.stream_reply()
        if ctx.data < 2:
            await ctx.later("report", 0, ctx.data + 1)

    tester = BotTester(bot, answers=["Part one.", "Part two."])
    assert await tester.run_job("report", 1) == ["Part one.", "Part two."]
    assert "you speak first, for the job: report, 2" in tester.model.requests[1].messages[-1].text
    assert tester.history == [("assistant", "Part one."), ("assistant", "Part two.")]


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        (("remnid", 1), UnknownJob, "no job 'remnid'; it has: remind, back"),
        (("remind", 30 * DAY + 1), ValueError, "30 days"),
        (("remind", float("nan")), ValueError, "30 days"),
        (("remind", "60"), TypeError, "number of seconds"),
        (("remind", 1, {1, 2}), ValueError, "must be JSON"),
        (("remind", 1, "x" * 40_000), ValueError, "the limit is 32,000"),
    ],
)
async def test_a_wrong_timer_is_an_error_where_it_is_set(arguments, error, cause):
    bot = shop()

    @bot.when("go")
    async def go(ctx):
        await ctx.later(*arguments)

    with pytest.raises(error, match=cause):
        await BotTester(bot).send("go")


async def test_outside_the_window_the_template_goes_in_place_of_everything_else():
    bot = shop(template=TEMPLATE, buttons={"a": "Today"}, files=[File(b"x", "a.txt")], max_length=9)
    tester = BotTester(bot, reply_window=DAY)
    await tester.send(f"/remind {2 * DAY}")
    assert await tester.pass_time(2 * DAY) == READY
    [_, last] = tester.channel.outbox
    assert (last.message.template, last.message.buttons) == (TEMPLATE, ())

    await tester.send(f"/remind {HOUR}")
    await tester.pass_time(HOUR)
    assert (tester.channel.outbox[-1].message.template, tester.channel.buttons) == (None, ["Today"])


async def test_outside_the_window_with_no_template_nothing_is_sent():
    tester = BotTester(shop(), reply_window=DAY)
    await tester.send(f"/remind {2 * DAY}")
    with pytest.raises(OutsideWindow, match="over 24 hours ago, and no template was given"):
        await tester.pass_time(2 * DAY)
    assert tester.channel.texts == ["I will."]


async def test_a_paused_bot_makes_no_call_and_its_transcript_grows():
    tester = BotTester(shop(), answers=["Glad that it is sorted."])
    assert await tester.send("/human") == ["I will get someone."]
    calls = len(tester.channel.calls)
    await tester.send("My bell broke")
    await tester.send("/start")
    await tester.send(kind="unreadable")
    await tester.send(button="drip:0.0")
    await tester.answer_as_staff("A new one is on its way.")
    await tester.pass_time(DAY - 10)
    assert (len(tester.channel.calls), tester.paused) == (calls, True)
    await tester.pass_time(10)
    assert await tester.send("Thanks") == ["Glad that it is sorted."]
    prompt = [each.text for each in tester.model.requests[0].messages]
    assert "My bell broke" in prompt
    assert prompt[-2] == "[a colleague answered in your place]\nA new one is on its way."


@pytest.mark.parametrize("streaming", ["draft", "edit", "none"])
async def test_a_person_stops_the_running_reply_and_pauses_the_bot_for_an_hour(streaming):
    answer = [part for number in range(99) for part in (f"Sentence {number} goes on. ", 0.2)]
    tester = BotTester(shop(), answers=[answer, "Hello again."], streaming=streaming)
    sending = asyncio.create_task(tester.send("Tell me all"))
    await asyncio.sleep(5.1)
    sent = len(tester.channel.outbox)
    await tester.answer_as_staff("I will take this.")
    await sending
    assert len(tester.channel.outbox) == sent
    assert not any("▌" in text or "Sentence 30" in text for text in tester.channel.texts)
    assert tester.history[0] == ("user", "Tell me all")
    await tester.pass_time(HOUR - 10)
    assert await tester.send("Anyone?") == []
    await tester.pass_time(10)
    assert await tester.send("Anyone?") == ["Hello again."]


@pytest.mark.parametrize("ending", ["lapse", "job", "command"])
async def test_what_a_job_says_in_a_pause_goes_out_once_that_ends(ending):
    tester = BotTester(shop(buttons={"a": "Today"}, files=[File(b"x", "a.txt")]))
    await tester.send("/remind 60")
    await tester.send("/human")
    assert await tester.pass_time(HOUR) == []
    assert tester.channel.files == []
    if ending == "lapse":
        assert await tester.pass_time(DAY) == READY
    elif ending == "job":
        assert await tester.run_job("back") == [*READY, "I am back."]
    else:
        assert await tester.send("/bot") == ["I am back.", *READY]
    assert await tester.pass_time(2 * DAY) == []
    assert (tester.channel.buttons, len(tester.channel.files)) == (["Today"], 1)
    assert str(tester.history).count("bike is ready") == 1


async def test_held_messages_keep_their_order_when_staff_lengthen_the_pause():
    bot = Bot()

    @bot.job("say")
    async def say(ctx):
        await ctx.reply(ctx.data)

    tester = BotTester(bot)
    for text in ("Ordered.", "Shipped.", "Delivered."):
        await tester.answer_as_staff("One moment.")
        await tester.run_job("say", text)
        await tester.pass_time(600)
    assert await tester.pass_time(2 * HOUR) == ["Ordered.", "Shipped.", "Delivered."]


@pytest.mark.parametrize("answer", [AIError("down"), End("refusal")])
async def test_nobody_gets_an_apology_for_a_job_whose_model_fails(answer):
    bot, reports = Bot(), []
    bot.after_turn(reports.append)

    @bot.job("nudge")
    async def nudge(ctx):
        await ctx.ai.stream_reply()

    assert await BotTester(bot, answers=[[answer]]).run_job("nudge") == []
    assert [report.outcome for report in reports] == ["failed"]


async def test_a_rerun_that_skips_one_conversation_sends_to_the_next_only_once():
    bot, waiting = Bot(), ["telegram:1800000001", "telegram:1800000002"]

    @bot.command("tell")
    async def tell(ctx):
        for conversation in waiting:
            await ctx.send(conversation, "We are open.")
        del waiting[0]
        await ctx.reply("Told.")
        await asyncio.sleep(1)

    tester = BotTester(bot)
    await tester.send("/tell", crash_after=1)
    assert (len(tester.sent_elsewhere), waiting) == (2, [])
