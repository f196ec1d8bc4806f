"""What the bot remembers of a conversation, and what it sends the model."""

import asyncio
import json
import os
import zlib
from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from driplet import AIError, Bot, Texts
from driplet.llm import ContextFullError, End, ImagesRefusedError
from driplet.local.simulators import Blocked
from driplet.testing import BotTester, MockModel, ToolCall
from tests.bot.test_responder import asked, responder
from tests.world import World, paced, shown

pytestmark = pytest.mark.looptime
TEXTS = Texts()
BOOK = ToolCall("1", "book_slot", "{}")


def with_booking(tester, seconds=0):
    @tester.bot.tool
    async def book_slot() -> str:
        await asyncio.sleep(seconds)
        return "Booked for Tuesday"

    return tester


async def test_the_model_sees_what_a_handler_said():
    tester = responder("Booked.")

    @tester.bot.command("offer")
    async def offer(ctx):
        await ctx.reply("Want to book **Tuesday** at 10?")

    await tester.send("/offer")
    await tester.send("yes please")
    assert [text for _, text in asked(tester)] == [
        "/offer",
        "Want to book **Tuesday** at 10?",
        "yes please",
    ]


async def test_history_gives_a_handler_the_conversation_ending_with_this_message():
    bot, seen = Bot(), []

    @bot.message
    async def answer(ctx):
        seen.append(await ctx.history())
        await ctx.stream(paced("Hello"))

    tester = BotTester(bot)
    for text in ("one", "two", "/reset", "three"):
        await tester.send(text)
    assert [[(m["role"], m["content"]) for m in messages] for messages in seen[1:]] == [
        [("user", "one"), ("assistant", "Hello"), ("user", "two")],
        [("user", "three")],
    ]


async def test_a_tools_result_is_there_in_the_next_turn():
    tester = with_booking(responder([BOOK], "Done.", "Tuesday."))
    await tester.send("Book it")
    await tester.send("When?")
    assert asked(tester) == [
        ("user", "Book it"),
        ("assistant", ""),
        ("tool", "Booked for Tuesday"),
        ("assistant", "Done."),
        ("user", "When?"),
    ]


@pytest.mark.parametrize("then", [[[AIError("down")]], ["", ""]], ids=["fails", "says nothing"])
async def test_after_a_tool_has_acted_nobody_is_told_to_try_again(then):
    tester = with_booking(responder([BOOK], *then, "Yes.", error_message="Try again."))
    (told,) = await tester.send("Book it")
    assert "book slot" in told and "again" not in told
    await tester.send("Did it work?")
    assert ("tool", "Booked for Tuesday") in asked(tester)


async def test_an_empty_round_after_a_tool_gets_another_try():
    tester = with_booking(responder(["Let me check.", BOOK], "", "Done."))
    assert await tester.send("Book it") == ["Let me check.\n\nDone."]


async def test_after_a_stop_the_next_turn_knows_that_a_tool_began():
    tester = with_booking(responder([BOOK], "Maybe."), seconds=50)
    asyncio.get_running_loop().call_later(2, tester.stop)
    await tester.send("Book it")
    await tester.send("Did it work?")
    assert "outcome is unknown" in asked(tester)[2][1]


async def test_the_history_holds_what_the_user_saw_after_hooks():
    tester = responder("The code is **zyxxy**, ok?")
    tester.bot.before_send(lambda p: setattr(p, "text", p.text.replace("zyxxy", "hidden")))
    await tester.send("Code?")
    assert tester.history[1] == ("assistant", "The code is **hidden**, ok?")


async def test_a_turn_that_is_not_remembered_stays_out():
    tester = responder()

    @tester.bot.command("login", remember=False)
    async def login(ctx):
        ctx.state["user"] = "ann"
        await ctx.reply("Hello")

    await tester.send("/login swordfish")
    assert (tester.history, tester.state) == ([], {"user": "ann"})


def stored_text(world):
    bodies = (item.get(name, {}).get("B") for item in world.items() for name in item)
    return b"".join(zlib.decompress(body) for body in bodies if body).decode()


@pytest.mark.parametrize("channel", ["telegram", "whatsapp"])
async def test_reset_leaves_no_text_behind(channel):
    noise = Random(1).randbytes(20_000).hex()
    world = World(script=lambda request: paced(f"Card 4111 {noise}", size=20_000))

    @world.bot.command("keep")
    async def keep(ctx):
        ctx.state["card"] = ctx.argument

    @world.bot.command("fail")
    async def fail(ctx):
        raise KeyError

    chat = world.chat(channel)
    for text in ("Card 4111?", "/keep Card 4111", "/fail Card 4111"):
        await world.ask(chat, text)
    assert "Card 4111" in stored_text(world)
    await world.ask(chat, "/reset")
    assert "Card 4111" not in stored_text(world)


async def test_state_is_saved_with_the_turn_unless_the_handler_raises():
    bot = Bot()

    @bot.message
    async def count(ctx):
        ctx.state["count"] = ctx.state.get("count", 0) + 1
        await ctx.reply(str(ctx.state["count"] // int(ctx.text)))

    world = World(bot)
    chat, other = world.chat(), world.chat()
    for text in "1101":
        await world.ask(chat, text)
    assert (shown(chat), await world.ask(other, "1")) == (["1", "2", TEXTS.error, "3"], ["1"])


async def test_state_over_its_size_is_a_failure_that_names_the_limit():
    bot = Bot()

    @bot.message
    async def hoard(ctx):
        ctx.state["all"] = "x" * 32_000

    world = World(bot)
    assert await world.ask(world.chat(), "hi") == [TEXTS.error]
    (failure,) = await world.failures()
    assert failure.reason.endswith("ctx.state is 32,010 characters as JSON; the limit is 32,000")


async def test_the_history_and_state_follow_a_group_that_becomes_a_supergroup():
    world = World(script=lambda request: paced("Noted."))

    @world.bot.command("count")
    async def count(ctx):
        ctx.state["count"] = ctx.state.get("count", 0) + 1
        await ctx.reply(str(ctx.state["count"]))

    chat = world.chat("group")
    await world.ask(chat, "/count")
    old_id, new_id = chat.id, chat.migrate()
    for here, field, there in [(old_id, "to", new_id), (new_id, "from", old_id)]:
        notice = {"message_id": 1, "chat": {"id": here}, f"migrate_{field}_chat_id": there}
        await world.deliver(chat, chat.sim.webhook({"update_id": here, "message": notice}))
    await world.ask(chat, "hello")
    assert [m["content"] for m in world.model.requests[0].body["messages"]][1] == "1"
    assert (await world.ask(chat, "/count"))[-1] == "2"
    assert await world.transcript(f"telegram:{old_id}") == []


async def test_after_turn_gets_messages_tool_calls_token_use_and_outcome():
    answers = [[BOOK, End("tool_calls", 100, 5)], ["Done.", End("stop", 120, 2, 100)], [AIError()]]
    tester, reports = with_booking(responder(*answers)), []
    tester.bot.after_turn(reports.append)
    await tester.send("Book it")
    await tester.send("More")
    good, bad = reports
    assert [message["content"] for message in good.messages] == ["Book it", "Done."]
    assert [(call.name, call.result) for call in good.tool_calls] == [
        ("book_slot", "Booked for Tuesday")
    ]
    assert (good.usage.input_tokens, good.usage.output_tokens, good.usage.cached_tokens) == (
        220,
        7,
        100,
    )
    assert (good.outcome, bad.outcome, bad.messages[1]["content"]) == (
        "answered",
        "failed",
        TEXTS.error,
    )


async def test_an_after_turn_hook_that_raises_costs_nothing_and_sees_a_refusal():
    world, outcomes = World(script=lambda request: paced("Hi")), []

    @world.bot.after_turn
    async def broken(turn):
        outcomes.append(turn.outcome)
        raise KeyError

    chat = world.chat()
    await world.ask(chat, "one")
    chat.sim.inject(Blocked(), chat)
    assert (await world.ask(chat, "two"), outcomes) == (["Hi"], ["answered", "refused"])


async def test_a_model_failure_is_a_failed_turn_that_can_be_retried():
    async def down(request):
        raise RuntimeError
        yield

    world = World(script=down)
    chat = world.chat()
    assert await world.ask(chat, "hello") == [TEXTS.error]
    (failure,) = await world.failures()
    assert failure.reason.startswith("the model failed") and world.metrics["TurnsFailed"] == 1
    assert await world.services.inbox.load(failure.conversation, failure.entries, answered_too=True)
    assert 60 < world.now < 150 and sum(call.kind == "typing" for call in chat.calls) > 10


@pytest.mark.parametrize(
    ("locale", "said"),
    [("es", "Hola"), ("ES-mx", "Hola"), ("pt", "Olá"), ("pt_BR", "Olá"), ("de", "Hi"), ("", "Hi")],
)
async def test_texts_are_chosen_by_the_users_language(locale, said):
    greetings = {"en": "Hi", "es": "Hola", "pt-BR": "Olá"}
    bot = Bot(texts={language: Texts(greeting=text) for language, text in greetings.items()})
    bot.respond_with_ai()
    assert await BotTester(bot).send("/start", locale=locale) == [said]


class SmallModel(MockModel):
    async def stream(self, request):
        if sum(len(message.text) for message in request.messages) > 1000:
            raise ContextFullError
        async for event in super().stream(request):
            yield event


async def test_a_full_context_drops_old_history_and_goes_on():
    tester = responder(*["x" * 150] * 20)
    tester.model.__class__ = SmallModel
    for _ in range(20):
        assert await tester.send("more") == ["x" * 150]
    assert all(len(request.messages) > 4 for request in tester.model.requests[3:])


async def test_a_model_that_takes_no_images_answers_the_caption_with_a_word_on_the_photo():
    tester = responder([ImagesRefusedError()], "We open at nine.")
    said = await tester.send("When do you open?", files={"shop.jpg": b"\xff\xd8\xff"})
    assert said == [f"We open at nine.\n\n{TEXTS.photo_unreadable}"]
    assert not tester.model.requests[1].messages[-1].images


@pytest.mark.parametrize("streaming", ["draft", "edit", "none"])
async def test_reasoning_with_only_a_closing_tag_does_not_last(streaming):
    bot = Bot()
    bot.respond_with_ai()
    answer = ["I should not mention the discount.\n", 2, "</think>\n\nWe open at nine."]
    tester = BotTester(bot, answers=[answer], streaming=streaming)
    await tester.send("Open?")
    assert tester.channel.texts == [tester.history[1][1]] == ["We open at nine."]


async def test_what_one_turn_sends_the_model_is_bounded():
    calls = [ToolCall(str(number), "dump", "{}") for number in range(16)]
    tester = responder(*[calls] * 5, "Done.")

    @tester.bot.tool(repeatable=True)
    async def dump() -> str:
        return "x" * 50_000

    assert await tester.send("go") == ["Done."]
    sent = sum(len(m.text) for request in tester.model.requests for m in request.messages)
    assert sent < 400_000


@pytest.mark.parametrize(("repeatable", "seconds"), [(True, 1), (False, 3)])
async def test_repeatable_tools_run_side_by_side_and_answer_in_order(repeatable, seconds):
    calls = [ToolCall(str(n), "wait", json.dumps({"number": n})) for n in range(3)]
    tester, clock = responder(calls, "Done."), asyncio.get_running_loop().time

    @tester.bot.tool(repeatable=repeatable)
    async def wait(number: int) -> int:
        await asyncio.sleep(1 - number / 1000)
        return number

    started = clock()
    await tester.send("go")
    assert clock() - started == pytest.approx(seconds, abs=0.01)
    assert [text for role, text in asked(tester) if role == "tool"] == ["0", "1", "2"]


async def test_a_providers_state_and_the_retrieved_text_come_back_unchanged_after_a_crash():
    notes = iter("ab")
    first_round = [BOOK, End("tool_calls", provider_state={"signature": "s"})]
    tester = with_booking(responder(first_round, [9], "Done.", context=lambda ctx: next(notes)))
    asyncio.get_running_loop().call_later(2, tester.crash)
    assert await tester.send("go") == ["Done."]
    _, before, after = tester.model.requests
    assert before == after and after.messages[1].provider_state == {"signature": "s"}


@pytest.mark.parametrize(("question", "answer"), [(100, 900), (1000, 1000)])
async def test_most_of_each_prompt_repeats_the_start_of_the_last(question, answer):
    random = Random(1)

    def text(length):
        return random.randbytes(length // 2).hex()

    answers = [text(answer) for _ in range(50)]
    tester = responder(*answers, persona=text(500), context=lambda ctx: text(1000))
    for _ in answers:
        await tester.send(text(question))
    prompts = [r.system + "".join(m.text for m in r.messages) for r in tester.model.requests]
    repeated = sum(len(os.path.commonprefix(pair)) for pair in pairwise(prompts))  # noqa: RUF071
    assert repeated / sum(map(len, prompts)) >= 0.8


async def test_a_message_that_no_context_can_hold_costs_no_history():
    tester = responder("One", "Two")
    tester.model.__class__ = SmallModel
    await tester.send("first")
    assert await tester.send("x" * 2000) == [TEXTS.error]
    await tester.send("second")
    assert [text for _, text in asked(tester)] == ["first", "One", "second"]


@pytest.mark.parametrize("asks_the_model", [False, True])
async def test_the_message_that_asks_to_forget_stays_only_if_the_model_gets_it(asks_the_model):
    tester = responder("Fresh")

    @tester.bot.when("forget")
    async def forget(ctx):
        await ctx.ai.forget()
        await (ctx.ai.stream_reply() if asks_the_model else ctx.reply("Done"))

    await tester.send("forget it")
    assert [text for _, text in tester.history] == ["forget it", "Fresh"] * asks_the_model


async def test_reset_clears_the_state_even_if_its_answer_is_refused():
    world = World()

    @world.bot.command("keep")
    async def keep(ctx):
        ctx.state["card"] = ctx.argument

    chat = world.chat()
    await world.ask(chat, "/keep Card 4111")
    chat.sim.inject(Blocked(), chat)
    await world.ask(chat, "/reset")
    assert "Card 4111" not in stored_text(world)


async def test_a_stream_that_timed_out_keeps_its_place_in_the_history():
    tester = responder()
    tester.channel.capabilities = replace(tester.channel.capabilities, streaming="edit")

    @tester.bot.message
    async def answer(ctx):
        try:
            await asyncio.wait_for(ctx.stream(paced("One two three four", per_second=1)), 2.5)
        except TimeoutError:
            await ctx.reply("Too slow")

    await tester.send("go")
    assert (
        [text for _, text in tester.history[1:]] == tester.channel.texts == ["One two", "Too slow"]
    )
