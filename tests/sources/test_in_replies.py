"""A framework's events, through each call that takes a source."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace

import pytest

from driplet import Bot, Texts, stream_text
from driplet.testing import BotTester, MockChannel
from tests.sources.calls import CALLS
from tests.sources.model_server import PATIENCE, ModelServer, no_collections
from tests.sources.shapes import SHAPES, played
from tests.sources.wire import HIDDEN, Round

ROUNDS = Round(("Let me ", "look."), "tool"), Round(("It is ", "sunny."))
REPLY = "Let me look.\n\nIt is sunny."


async def through_stream(ctx, source):
    return await ctx.stream(source)


async def through_pipe(ctx, source):
    async with ctx.live() as reply:
        await reply.pipe(source)
    return reply.result


async def answered(source, through=through_stream, **options):
    bot, results = Bot(**options), []

    @bot.message
    async def answer(ctx):
        results.append(await through(ctx, source))

    tester = BotTester(bot)
    return await tester.send("Weather?"), results[0], tester


@pytest.mark.looptime
@pytest.mark.parametrize("name", SHAPES)
async def test_stream_text_shows_the_text_and_the_tools_name(name):
    channel = MockChannel()
    result = await stream_text(channel, played(name, *ROUNDS))
    assert (channel.texts, result.statuses) == ([REPLY], ["Using weather…"])
    assert HIDDEN not in repr(channel.calls)


@pytest.mark.looptime
@pytest.mark.parametrize("through", [through_stream, through_pipe])
async def test_a_handlers_stream_has_the_bots_words_and_joins_the_history(through):
    texts = Texts(using_tool="Uso {tool}…")
    sent, result, tester = await answered(played("langgraph", *ROUNDS), through, texts=texts)
    assert (sent, result.statuses) == ([REPLY], ["Uso weather…"])
    assert tester.history[-1] == ("assistant", REPLY)


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("round", "expected"),
    [
        (Round(("It is",), "length"), f"It is\n\n{Texts().cut_off}"),
        (Round(("It is",), "error"), f"It is\n\n{Texts().cut_off}"),
        (Round((HIDDEN, "</think>", "It is"), "length"), f"It is\n\n{Texts().cut_off}"),
        (Round(end="error"), Texts().error),
        (Round(end="refusal"), Texts().refusal),
    ],
)
async def test_a_bad_end_gets_the_responders_notice(round, expected):
    sent, _, _ = await answered(played("responses", round))
    assert sent == [expected]


@pytest.mark.looptime
@pytest.mark.parametrize("end", ["error", "break", "raised"])
async def test_a_failure_after_a_tool_does_not_say_to_try_again(end, monkeypatch):
    # As deployed, where a handler's error becomes an apology.
    monkeypatch.setattr(
        "driplet.testing.tester.replace", lambda it, tells_user=0, **kept: replace(it, **kept)
    )
    bot = Bot(texts=Texts(using_tool="", error_after_tools="Ya usé {tools}."))

    async def events():
        for event in played(
            "responses", Round(end="tool"), Round(end=end.replace("raised", "break"))
        ):
            yield event
        if end == "raised":
            raise ConnectionError

    @bot.message
    async def answer(ctx):
        await ctx.stream(events())

    tester = BotTester(bot)
    with pytest.raises(ConnectionError) if end == "raised" else nullcontext():
        await tester.send("Weather?")
    assert tester.channel.texts == ["Ya usé weather."]


@pytest.mark.slow
@pytest.mark.usefixtures("frameworks")
@pytest.mark.parametrize("name", [name for name in CALLS if "sync" not in name])
async def test_cancelling_a_reply_closes_the_real_sdks_request(name):
    cancel = asyncio.Event()

    class Watched(MockChannel):
        async def draft(self, message):
            cancel.set()

    with ModelServer(Round(("It is ",), "hang")) as model, no_collections():
        async with asyncio.timeout(PATIENCE):
            result = await stream_text(Watched("draft"), CALLS[name](model.url), cancel=cancel)
        assert (result.text.strip(), result.cancelled) == ("It is", True)
        assert await asyncio.to_thread(model.hung_up.wait, PATIENCE)
