"""A tool with `confirm=` runs once, as it was shown, and only on its asker's Yes."""

import asyncio
import json

import pytest

from driplet import Bot, Texts
from driplet.agent.confirmation import ASKED, BEHIND_A_QUESTION, NOT_RUN
from driplet.testing import BotTester, ToolCall
from driplet.turn.transcript import UNKNOWN_OUTCOME

pytestmark = pytest.mark.looptime
TEXTS = Texts()
DAY = 86_400


def call(tool="cancel", id="1", **arguments):
    return ToolCall(id, tool, json.dumps(arguments or {"order": 7}))


def shop(done, confirm="Cancel order {order}?", refund=True):
    bot = Bot()
    bot.respond_with_ai()

    @bot.tool(confirm=confirm)
    async def cancel(order: int, note: str = "", refund: bool = refund) -> str:
        done.append((order, refund))
        await asyncio.sleep(1)
        return f"Order {order} is cancelled"

    @bot.tool
    async def email(order: int) -> str:
        done.append("email")
        return "Sent"

    return bot


async def asked(done, *calls, confirm="Cancel order {order}?", **options):
    tester = BotTester(shop(done, confirm), answers=[list(calls or [call()])], **options)
    await tester.send("cancel it")
    return tester


def results(tester):
    return [each.text for each in tester.model.requests[-1].messages if each.role == "tool"]


async def test_it_asks_then_runs_on_yes_and_the_model_goes_on():
    tester = await asked(done := [], "One moment.", call())
    assert tester.channel.texts == ["One moment.", "Cancel order 7?"]
    assert (tester.channel.buttons, done, len(tester.model.requests)) == (["Yes", "No"], [], 1)
    tester.model.answers += ["It is cancelled.", "You are welcome."]
    assert await tester.tap("Yes") == ["It is cancelled."]
    assert await tester.tap("Yes") == []
    assert (done, tester.channel.buttons) == ([(7, True)], [])
    await tester.send("thanks")
    assert results(tester) == [ASKED, "Order 7 is cancelled"]


async def test_a_yes_counts_a_day_later_after_a_deploy_with_the_arguments_of_that_day():
    tester = await asked(done := [])
    await tester.pass_time(DAY)
    tester.bot = shop(done, "Really cancel {order}?", refund=False)
    tester.model.answers.append("Done.")
    assert await tester.tap("Yes") == ["Done."]
    assert done == [(7, True)]


@pytest.mark.parametrize("answer", ["no", "other", "expired"])
async def test_anything_but_a_timely_yes_does_not_run_it_and_the_model_is_told(answer):
    tester = await asked(done := [])
    tester.model.answers.append("As you wish.")
    await tester.pass_time(8 * DAY * (answer == "expired"))
    label = {"no": "No", "expired": "Yes"}.get(answer)
    assert await (tester.tap(label) if label else tester.send("yes")) == ["As you wish."]
    assert results(tester)[-1] == NOT_RUN[answer]
    await tester.pass_time(61)
    assert await tester.tap("Yes") == [TEXTS.stale_button]
    assert done == []


async def test_a_command_in_between_ends_the_question_too():
    tester = await asked(done := [])
    await tester.send("/start")
    assert await tester.tap("Yes") == [TEXTS.stale_button]
    assert done == []


@pytest.mark.parametrize("buttons", [2, 0])
async def test_another_member_can_neither_confirm_nor_end_the_question(buttons):
    tester = await asked(done := [], max_buttons=buttons)
    tester.model.answers += ["Hello, you.", "Done."]
    if buttons:
        assert await tester.tap("Yes", sender="other") == [TEXTS.not_your_button]
    assert await tester.send("1", sender="other") == ["Hello, you."]
    assert done == []
    if buttons:
        assert await tester.tap("Yes") == ["Done."]
        assert done == [(7, True)]


async def test_where_there_are_no_buttons_a_typed_yes_counts():
    tester = await asked(done := [], max_buttons=0)
    tester.model.answers.append("Done.")
    assert await tester.send("Yes") == ["Done."]
    assert done == [(7, True)]


async def test_the_model_cannot_confirm_by_calling_again_nor_act_past_the_question():
    calls = call(), call(id="1"), call("email", "3")
    tester = await asked(done := [], *calls)
    assert (tester.channel.texts, done) == (["Cancel order 7?"], [])
    tester.model.answers += [[call(order=8)], "Left as it is."]
    assert await tester.tap("Yes") == ["Cancel order 8?"]
    assert results(tester)[:3] == [ASKED, BEHIND_A_QUESTION, BEHIND_A_QUESTION]
    await tester.tap("No")
    assert done == [(7, True)]


async def test_the_arguments_are_shown_as_the_tool_reads_them_and_stay_text():
    note = "*free*\nrefund: false \u202e{order}"
    tester = await asked([], call(order="07", note=note), confirm=True, format="telegram")
    [question] = tester.channel.outbox
    assert question.text.split("\n") == [
        "Go ahead with cancel?",
        "order: 7",
        "note: *free*\\nrefund: false \\u202e{order}",
        "refund: true",
    ]
    assert not question.message.entities


async def test_bad_arguments_go_back_to_the_model_and_nobody_is_asked():
    tester = BotTester(shop([]), answers=[[call(order="seven")], "Which order?"])
    assert await tester.send("cancel it") == ["Which order?"]
    assert tester.channel.buttons == []


async def test_crashes_neither_ask_twice_nor_run_it_twice():
    done = []
    tester = BotTester(shop(done), answers=[[call()], "I cannot tell."])
    assert await tester.send("cancel it", crash_after=1) == ["Cancel order 7?"]
    tapping = asyncio.create_task(tester.tap("Yes"))
    await asyncio.sleep(0.5)
    tester.crash()
    assert await tapping == ["I cannot tell."]
    assert (done, results(tester)[-1]) == ([(7, True)], UNKNOWN_OUTCOME)


async def test_a_yes_while_staff_answer_runs_nothing():
    tester = await asked(done := [])
    await tester.answer_as_staff("Let me look at that.")
    assert await tester.tap("Yes") == []
    assert done == []


@pytest.mark.parametrize("confirm", ["Cancel {number}?", "{}", "{order.real}", "", 1])
def test_a_question_that_cannot_be_filled_in_fails_when_the_bot_loads(confirm):
    with pytest.raises(TypeError, match="confirm"):
        shop([], confirm)


async def test_a_jobs_question_that_a_pause_held_up_can_be_confirmed():
    tester = BotTester(bot := shop(done := []), answers=[[call()], "Done."])

    @bot.job("overdue")
    async def overdue(ctx):
        await ctx.ai.stream_reply()

    await tester.answer_as_staff("One moment.")
    assert await tester.run_job("overdue") == []
    await tester.pass_time(60)
    await tester.answer_as_staff("That is all.")
    assert await tester.pass_time(DAY) == ["Cancel order 7?"]
    assert (await tester.tap("Yes"), done) == (["Done."], [(7, True)])


async def test_a_yes_never_runs_a_call_other_than_the_one_that_was_shown():
    tester = BotTester(bot := shop(done := []), answers=[[call()], [call(order=8)], "Well."])
    runs = []

    @bot.command("go")
    async def go(ctx):
        runs.append(ctx)
        await ctx.ai.stream_reply()
        if len(runs) > 1:
            await ctx.ai.stream_reply()
            raise RuntimeError

    with pytest.raises(RuntimeError):
        await tester.send("/go", crash_after=1)
    assert tester.channel.texts == ["Cancel order 7?"]
    await tester.tap("Yes")
    assert (8, True) not in done
