"""Replies under flood waits, outages, shared budgets and a throttled store."""

import asyncio
from random import Random

import pytest

from driplet import Bot, File, Texts
from driplet.local.simulators import Outage, RateLimit, RefuseDrafts, RefuseRich
from driplet.store.table import DAY
from driplet.text import MAX_REPLY_CHARS
from tests.world import World, all_words, paced, shown, throttled, words

pytestmark = pytest.mark.looptime


def by_prompt(count=40, **pace):
    return lambda request: paced(words(count, request["messages"][-1]["content"][-1]), **pace)


def refused_for_rate(chat):
    return [call for call in chat.sim.calls if call.earned]


@pytest.mark.parametrize("count", [250, 750])
async def test_three_topics_share_one_budget_fairly_and_all_end_promptly(count):
    sims = {"telegram": {"typing_counts_in_groups": True}}
    world = World(script=by_prompt(count, size=20, per_second=10), sims=sims)
    first = world.chat("group", topic=2)
    topics = dict(zip("abc", [first, first.open_topic(), first.open_topic()], strict=True))
    for letter, chat in topics.items():
        await world.say(chat, letter)
    await world.settle()
    assert refused_for_rate(first) == []
    ended = max(request.last_token for request in world.model.requests)
    for letter, chat in topics.items():
        assert all_words(chat) == words(count, letter).split()
        assert chat.calls[-1].time - ended < 0.5
    previews = [sum(call.kind == "edit" for call in chat.calls) for chat in topics.values()]
    assert max(previews) - min(previews) <= 1


async def test_a_pause_that_one_worker_meets_holds_back_the_others():
    world = World(script=by_prompt(200, size=10, per_second=5))
    first = world.chat("group", topic=2)
    second = first.open_topic()
    first.sim.inject(RateLimit(8), first, kinds={"edit"})
    await world.say(first, "a")
    await world.ask(second, "b")
    assert any(call.injected for call in first.calls)
    assert refused_for_rate(first) == []


@pytest.mark.parametrize("fault", [RateLimit(1000), Outage(3600)], ids=repr)
@pytest.mark.parametrize("channel", ["telegram", "group", "whatsapp"])
async def test_a_long_wait_costs_no_lambda_time_and_later_replies_queue_behind(channel, fault):
    world = World(script=by_prompt(size=20, per_second=10))
    chat = world.chat(channel)
    chat.sim.inject(fault, chat, when=lambda call: "a39" in (call.text or ""))
    await world.say(chat, "a")
    await asyncio.sleep(100)
    await world.ask(chat, "b")
    assert all_words(chat) == f"{words(40, 'a')} {words(40, 'b')}".split()
    assert len(world.model.requests) == 2
    assert world.now > 1000 and world.lambda_seconds < 45
    assert world.metrics["DeferredSends"] == 1
    assert channel == "whatsapp" or refused_for_rate(chat) == []


async def test_a_deferred_reply_keeps_its_order_and_its_hooks_and_the_handler_runs_once():
    bot, results = Bot(), []
    bot.before_send(lambda payload: setattr(payload, "text", payload.text.replace("zyx", "…")))

    @bot.when("go")
    async def go(ctx):
        results.extend([await ctx.stream(["One zyx"]), await ctx.reply("Two")])

    world = World(bot)
    chat = world.chat()
    chat.sim.inject(RateLimit(30), chat, kinds={"send"})
    assert await world.ask(chat, "go") == ["One …", "Two"]
    assert [result.deferred for result in results] == [True, True]
    (exchange,) = await world.transcript()
    assert [line.text for line in exchange.lines] == ["go", *shown(chat)]


async def test_a_wait_of_ten_seconds_is_spent_in_process():
    world = World(script=by_prompt(5))
    chat = world.chat()
    chat.sim.inject(RateLimit(10), chat, kinds={"send"})
    await world.ask(chat, "a")
    assert (world.invocations, len(chat.messages)) == (1, 1)


async def test_the_outbox_gives_up_after_24_hours_with_a_record():
    world = World(script=by_prompt(5))
    chat = world.chat()
    chat.sim.inject(RateLimit(3 * DAY), chat, kinds={"send"})
    await world.ask(chat, "a")
    (failure,) = await world.failures()
    assert "24 hours" in failure.reason and DAY < world.now < DAY + 60


async def test_a_migrated_group_is_followed():
    world = World(script=by_prompt(per_second=10))
    chat = world.chat("group")
    webhook = chat.say("a")
    chat.migrate()
    await world.deliver(chat, webhook)
    await world.settle()
    assert all_words(chat) == words(40, "a").split()


async def test_refused_drafts_step_down_to_edits():
    world = World(script=by_prompt(per_second=10))
    chat = world.chat()
    chat.sim.inject(RefuseDrafts(), chat, after=2, times=None)
    assert await world.ask(chat, "a") == [words(40, "a")]
    assert chat.messages[0].edited and world.metrics["StepDowns"] == 1


@pytest.mark.parametrize("channel", ["telegram", "group"])
@pytest.mark.parametrize("refused", [False, True])
async def test_rich_messages_fall_back_with_nothing_lost(channel, refused):
    world = World(script=by_prompt(1600, size=400, per_second=4), TELEGRAM_RICH_MESSAGES="true")
    chat = world.chat(channel)
    if refused:
        chat.sim.inject(RefuseRich(), chat, after=2, times=None)
    await world.ask(chat, "a")
    assert all_words(chat) == words(1600, "a").split()
    assert [message.rich for message in chat.messages] == ([False] * 3 if refused else [True])
    assert refused_for_rate(chat) == []


async def test_where_follow_ups_are_capped_the_rest_is_a_file():
    world = World(script=by_prompt(3000, size=500, per_second=5))
    chat = world.chat("discord", group=True, user_installed=True)
    await world.ask(chat, "a")
    (file,) = chat.messages[-1].attachments
    before = " ".join(shown(chat)[:-1]).split()
    assert before + file.data.decode().split() == words(3000, "a").split()


async def test_a_discord_turn_with_no_answer_leaves_no_placeholder():
    world = World(Bot())
    assert await world.ask(world.chat("discord"), "a") == []


async def test_whatsapp_bills_at_most_three_messages_with_typing_between():
    world = World(script=by_prompt(300, size=20, per_second=10))
    chat = world.chat("whatsapp")
    await world.ask(chat, "a")
    assert [call.kind for call in chat.calls] == ["typing", "send"] * 3
    assert world.metrics["BillableMessages"] == 3


@pytest.mark.parametrize(("code", "copies"), [(131056, 2), (131026, 1)])
async def test_a_failed_status_is_recorded_and_a_rate_limited_one_is_sent_again(code, copies):
    world = World(script=lambda request: paced("**Hello**"))
    chat = world.chat("whatsapp")
    await world.ask(chat, "a")
    report = chat.status(chat.messages[0].id, "failed", code)
    for _ in range(2):
        await world.deliver(chat, report)
        await world.settle()
    assert [call.payload["text"]["body"] for call in chat.calls if call.kind == "send"] == [
        "*Hello*"
    ] * copies
    recorded = [failure.reason for failure in await world.failures()]
    assert [str(code) in reason for reason in recorded] == [True] * (copies == 1)
    assert (str(code) in str(await world.transcript())) == (copies == 1)
    assert (world.metrics["UndeliveredMessages"], len(world.model.requests)) == (1, 1)


@pytest.mark.parametrize("reports", [1, 4])
async def test_a_file_that_is_reported_as_rate_limited_is_sent_again_three_times(reports):
    bot = Bot()

    @bot.message
    async def bill(ctx):
        await ctx.reply("Here.", files=[File(b"%PDF-1.7 due", "invoice.pdf")])

    world = World(bot)
    chat = world.chat("whatsapp")
    await world.ask(chat, "a")
    before = [(message.text, message.attachments) for message in chat.messages]
    for _ in range(reports):
        await world.deliver(chat, chat.status(chat.messages[1].id, "failed", 131056))
        await world.settle()
    gives_up = reports == 4
    assert [(message.text, message.attachments) for message in chat.messages] == before[
        : 2 - gives_up
    ]
    assert len(await world.failures()) == gives_up


@pytest.mark.parametrize("channel", ["telegram", "group"])
@pytest.mark.parametrize("seconds", [15, 90])
async def test_a_throttled_store_costs_previews_and_never_the_final_text(channel, seconds):
    world = World(script=by_prompt(size=5, per_second=10))
    chat = world.chat(channel)

    def throttle(instance, kind, detail):
        if kind == "store" and (1 < world.now < seconds or "'ledger'" in str(detail)):
            raise throttled()

    world.on_step = throttle
    assert await world.ask(chat, "a") == [words(40, "a")]
    assert len(world.model.requests) == 1


async def test_one_round_trip_to_the_store_precedes_the_first_and_the_last_call():
    world = World(script=by_prompt(delay=0.5, per_second=10), latency=0)
    chat = world.chat()
    await world.ask(chat, "a")
    (request,) = world.model.requests
    first, *_, last = (call for call in chat.calls if call.text)
    for token, call in [(request.first_token, first), (request.last_token, last)]:
        assert call.time - token == pytest.approx(world.store_latency, abs=0.001)


@pytest.mark.slow
async def test_no_item_nears_400_kb_even_for_the_longest_reply_that_will_not_compress():
    random = Random(1)
    text = "".join(chr(random.randrange(0x20000, 0x2A000)) for _ in range(MAX_REPLY_CHARS))
    world = World(script=lambda request: paced(text, size=50_000))
    chat = world.chat()
    chat.sim.inject(RateLimit(60), chat, kinds={"send"})
    assert "".join(await world.ask(chat, "a")) == text
    sizes = [len(item.get("body", {}).get("B", b"")) for item in world.items()]
    assert max(sizes) < 200_000
    assert {item["v"]["N"] for item in world.items()} == {"2"}


async def test_history_is_an_item_per_turn_and_loses_its_older_half_when_it_is_full():
    bot = Bot()
    bot.respond_with_ai(history_chars=25)
    world = World(bot, lambda request: paced("ten chars."))
    chat = world.chat()
    for text in "123456":
        await world.ask(chat, text)
    asked = [
        [m["content"] for m in request.body["messages"][::2]] for request in world.model.requests
    ]
    assert list(map("".join, asked)) == ["1", "12", "123", "34", "345", "56"]
    assert len(world.items("history#")) == 6
    assert (await world.ask(chat, "/reset"))[-1] == Texts().reset
    assert world.items("history#") == []
