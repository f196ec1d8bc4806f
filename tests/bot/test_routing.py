import asyncio
import re
from collections.abc import Callable

import pytest

from driplet import Bot, Texts
from driplet.testing import BotTester

pytestmark = pytest.mark.looptime


@pytest.fixture
def tester():
    bot = Bot(texts=Texts(greeting="Hi!"))

    @bot.command("/Echo")
    async def echo(ctx):
        await ctx.reply(f"echo {ctx.argument}")

    @bot.when("story")
    @bot.when("故事")
    async def story(ctx):
        await ctx.reply("story")

    @bot.when(re.compile(r"order (\d+)"))
    async def order(ctx):
        await ctx.reply(f"order {ctx.match[1]}")

    bot.respond_with_ai()
    return BotTester(bot, answers=["model"])


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("/ECHO a story", "echo a story"),
        ("A STORY, please", "story"),
        ("讲个故事吧", "story"),
        ("history", "model"),
        ("where is order 12?", "order 12"),
        ("/unknown", "model"),
        ("/start", "Hi!"),
        ("", "Hi!"),
    ],
)
async def test_commands_then_keywords_then_the_model(tester, text, answer):
    assert await tester.send(text) == [answer]


async def test_an_unknown_command_in_a_group_is_left_to_other_bots(tester):
    assert await tester.send("/unknown", in_group=True) == []


async def test_what_cannot_be_read_gets_one_notice(tester):
    assert await tester.send("", kind="unreadable") == [Texts().unreadable]


async def test_a_message_handler_takes_what_nothing_else_does_in_place_of_the_model(tester):
    @tester.bot.message
    async def rest(ctx):
        await ctx.reply("rest")

    assert [await tester.send(text) for text in ("a story", "history")] == [["story"], ["rest"]]


async def needs_a_lock(part: str, lock: asyncio.Lock): ...


async def needs_a_function(then: Callable[[], None]): ...


async def takes_nothing(): ...


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda bot: bot.command("two words"), "letters, digits"),
        (lambda bot: bot.command("stop"), "built in"),
        (lambda bot: bot.when(print), "keyword"),
        (lambda bot: bot.when("a")(lambda ctx: None), "async def"),
        (lambda bot: bot.respond_with_ai(curser="▌"), "did you mean 'cursor'"),
        (lambda bot: bot.respond_with_ai(timeout=0), "timeout"),
        (lambda bot: Bot(debounce=-1), "debounce"),
        (lambda bot: bot.respond_with_ai(persona=["Be brief."]), "persona must be of type str"),
        (lambda bot: bot.respond_with_ai(context="notes"), "context must be a function"),
        (lambda bot: bot.respond_with_ai(think_tags="think"), "think_tags must be a list"),
        (lambda bot: Bot(texts={"error": "Oops"}), "texts must be a Texts"),
        (lambda bot: Bot(texts=Texts), "texts must be a Texts"),
        (lambda bot: Texts(error=None), "Texts.error must be a str"),
        (lambda bot: bot.tool(needs_a_lock), "needs_a_lock has `lock: .*no JSON schema"),
        (lambda bot: bot.tool(needs_a_function), "needs_a_function has `then: .*no JSON schema"),
        (lambda bot: bot.tool(repeatable="yes"), "repeatable must be of type bool"),
        (lambda bot: bot.message(takes_nothing), "takes ctx"),
        (lambda bot: bot.after_turn(takes_nothing), "takes one argument"),
    ],
)
async def test_a_mistake_is_named_where_it_is_written(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(Bot())


async def test_stop_interrupts_a_live_block_and_the_handler_goes_on():
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        async with ctx.live() as reply:
            await reply.append("Working")
            await asyncio.sleep(100)
            await reply.append(" never")
        await ctx.reply(f"stopped: {reply.result.stopped_by_user}")
        with pytest.raises(RuntimeError, match="not open"):
            await reply.append("late")

    tester = BotTester(bot)
    asyncio.get_running_loop().call_later(2, tester.stop)
    assert await tester.send("go") == ["Working", "stopped: True"]


async def test_a_reply_inside_a_live_block_brings_the_draft_back():
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        async with ctx.live() as reply:
            await reply.append("Working")
            await asyncio.sleep(1)
            await ctx.reply("Aside")
            await asyncio.sleep(1)

    tester = BotTester(bot, streaming="draft")
    await tester.send("go")
    calls = [(call.call, call.text) for call in tester.channel.calls if call.text]
    working = ("draft", "Working")
    assert calls == [working, ("send", "Aside"), working, ("send", "Working")]


async def test_a_stop_during_a_reply_inside_a_live_block_does_not_repeat_it():
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        async with ctx.live(typing=False):
            await ctx.reply("Aside")

    tester = BotTester(bot, latency=1)
    asyncio.get_running_loop().call_later(0.5, tester.stop)
    await tester.send("go")
    await asyncio.sleep(5)
    assert [call.text for call in tester.channel.calls] == ["Aside"]
