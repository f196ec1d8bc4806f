import asyncio
from itertools import count, pairwise

import pytest

from driplet import Bot, Status
from driplet.chat.incoming import Outreach
from driplet.runtime.web.access import conversation_of
from driplet.store.frames import FrameLog
from tests.web.site import ChatFunction, web_world
from tests.world import WRITES, paced, throttled, words

pytestmark = pytest.mark.looptime
TEXT = words(100)


def talking(body):
    return paced(TEXT, per_second=25)


def streaming(source, **options):
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        await ctx.stream(source(), **options)

    return bot


async def test_a_reply_is_a_start_then_tokens_then_done():
    reading = await ChatFunction(web_world(script=talking)).ask("hello")
    first, *tokens, last = reading.frames
    assert first == {"type": "start", "id": reading.id}
    assert all(frame.keys() == {"type", "text"} for frame in tokens)
    assert "".join(frame["text"] for frame in tokens) == TEXT
    assert last == {"type": "done", "fullText": TEXT}


async def test_each_token_goes_out_within_50_ms():
    produced = []

    async def source():
        for number in range(40):
            await asyncio.sleep(0.007 * number)
            produced.append((f"w{number}x", world.now))
            yield f" w{number}x"

    reading = await ChatFunction(world := web_world(streaming(source))).ask("go")
    arrivals = list(zip(reading.bubbles, reading.times[1:], strict=False))
    for word, at in produced:
        assert next(time for bubble, time in arrivals if word in bubble) - at <= 0.05


async def test_each_status_is_a_snapshot_that_replaces_the_last():
    async def source():
        for event in ("On it.", Status("Searching…"), Status("Loading…"), Status("Now: **Song**")):
            yield event
            await asyncio.sleep(1)

    reading = await ChatFunction(web_world(streaming(source))).ask("go")
    assert [frame["fullText"] for frame in reading.frames[2:]] == [
        "On it.\n\nSearching…",
        "On it.\n\nLoading…",
        "On it.\n\nNow: **Song**",
        "On it.\n\nNow: **Song**",
    ]


async def test_all_messages_of_a_turn_share_one_bubble():
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        await ctx.reply("First.")
        await ctx.stream(paced("Second."))

    assert (await ChatFunction(web_world(bot)).ask("go")).text == "First.\n\nSecond."


async def test_plain_text_is_marked_for_every_reader():
    chat = ChatFunction(web_world(streaming(lambda: paced("2 *stars* here"), format="plain")))
    reading = await chat.ask("go")
    for each in (reading, await (await chat.join(reading.id))):
        assert {frame["format"] for frame in each.frames[1:]} == {"plain"}
        assert each.text == "2 *stars* here"


@pytest.mark.parametrize("order", [1, -1], ids=["plain first", "plain last"])
async def test_a_mixed_bubble_is_markdown_with_its_plain_parts_escaped(order):
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        for text, format in [("a *b* c", "plain"), ("**Done**", "markdown")][::order]:
            await ctx.stream(paced(text), format=format)

    chat = ChatFunction(web_world(bot))
    reading = await chat.ask("go")
    text = "\n\n".join([r"a \*b\* c", "**Done**"][::order])
    for each in (reading, await (await chat.join(reading.id))):
        assert each.bubbles[-1] == text
        assert each.frames[-1] == {"type": "done", "fullText": text}


async def test_plain_text_under_markdown_is_still_appended():
    bot = Bot()

    async def letters():
        for letter in "1. a_b_ https://example.com/a_(b) &amp; *c*\n\n  # d\n- e " * 3:
            yield letter
            await asyncio.sleep(0.03)

    @bot.when("go")
    async def go(ctx):
        await ctx.reply("**Log**")
        await ctx.stream(letters(), format="plain")

    reading = await ChatFunction(web_world(bot)).ask("go")
    assert all("text" in frame for frame in reading.frames[1:-1])
    assert reading.bubbles[-1] == reading.text


async def test_a_repeat_after_its_frames_have_expired_is_done_and_not_answered_again():
    chat = ChatFunction(world := web_world(script=talking))
    await chat.ask("hello", id="a")
    await asyncio.sleep(2 * 86400)
    assert [(await chat.ask("hello", id="a")).text for _ in range(2)] == ["", ""]
    assert len(world.model.requests) == 1


async def test_staff_in_mid_reply_leave_only_its_finished_messages_as_history_does():
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        await ctx.reply("First.")
        await ctx.stream(talking(None))

    chat = ChatFunction(world := web_world(bot))
    reading = await chat.send("go")
    await asyncio.sleep(1)
    staff = Outreach(conversation_of("ann", "main"), "1", text="Ann here.", as_staff=True)
    await chat.instance.schedule(staff, 0)
    assert (await reading).text == "First."
    await world.settle()
    messages = (await chat.history())["messages"]
    assert [message["content"] for message in messages] == ["go", "First.", "Ann here."]


def signing(payload):
    payload.text += " Signed."


@pytest.mark.parametrize(
    ("lead", "hook"),
    [("", None), (Status("Working…"), None), ("```\n", lambda payload: None), ("", signing)],
    ids=["tokens", "under a status", "code past a hook", "a hook that rewrites"],
)
async def test_bytes_grow_linearly_with_the_reply(lead, hook):
    async def size(count):
        async def source():
            yield lead
            async for token in paced(text, per_second=40, size=80):
                yield token

        bot, text = streaming(source), "\n\n".join([words(20)] * count)
        if hook:
            bot.before_send(hook)
        reading = await ChatFunction(web_world(bot)).ask("go")
        assert text in reading.text
        assert len(reading.bubbles[-2]) > 0.6 * len(text)
        # A status that was hidden to save bytes does not flicker back.
        showing = ["Working…" in bubble for bubble in reading.bubbles[:-1]]
        assert showing == sorted(showing, reverse=True)
        return reading.size

    assert await size(160) < 4.4 * await size(40)


async def test_silence_brings_a_comment_every_five_seconds():
    chat = ChatFunction(web_world(script=lambda body: paced("At last.", delay=27)))
    reading = await chat.send("hello")
    joined = await chat.join(reading.id)
    for each in (await reading, await joined):
        assert [round(b - a) for a, b in pairwise([each.times[0], *each.comments])] == [5] * 5
        assert each.text == "At last."


async def test_a_reply_outlives_its_socket_and_another_instance_joins_it():
    world = web_world(script=talking)
    reading = await ChatFunction(world).send("hello")
    await asyncio.sleep(1)
    await reading.hang_up()
    await asyncio.sleep(1)
    joined = await (await ChatFunction(world).join(reading.id))
    start, snapshot, *rest, _ = joined.frames
    assert start == reading.frames[0]
    assert snapshot["fullText"].startswith(reading.bubbles[-1])
    assert len(rest) > 2
    assert snapshot["fullText"] + "".join(frame["text"] for frame in rest) == joined.text == TEXT
    assert len(world.model.requests) == 1


async def test_a_finished_reply_can_be_read_again_for_a_day():
    world = web_world(script=talking)
    reading = await ChatFunction(world).ask("hello")
    await asyncio.sleep(23 * 3600)
    joined = await (await ChatFunction(world).join(reading.id))
    assert (joined.bubbles, joined.text) == ([TEXT], TEXT)
    await asyncio.sleep(2 * 3600)
    assert (await ChatFunction(world).stop(reading.id)).status_code == 404


async def test_a_second_message_waits_for_the_first_reply_and_knows_it():
    world = web_world(script=talking)
    readings = [await ChatFunction(world).send(text) for text in ("one", "two", "three")]
    await asyncio.gather(*readings)
    assert [reading.text for reading in readings] == [TEXT] * 3
    assert all(before.times[-2] < after.times[1] for before, after in pairwise(readings))
    heard = [message["content"] for message in world.model.requests[-1].body["messages"]]
    assert heard[-5:] == ["one", TEXT, "two", TEXT, "three"]


@pytest.mark.parametrize("typed", [False, True], ids=["button", "/stop"])
async def test_a_stop_from_another_instance_closes_a_silent_model_within_a_second(typed):
    async def stalling(body):
        yield "So far."
        await asyncio.sleep(50)

    world = web_world(script=stalling)
    reading, other = await ChatFunction(world).send("hello"), ChatFunction(world)
    await asyncio.sleep(2)
    pressed_at = world.clock()
    await (other.ask("/stop") if typed else other.stop(reading.id))
    assert (await reading).text == "So far."
    assert world.model.requests[0].disconnected - pressed_at < 1


async def test_a_late_stop_leaves_the_next_reply_alone():
    chat = ChatFunction(web_world(script=talking))
    first, second = await chat.ask("one"), await chat.send("two")
    assert (await chat.stop(first.id)).status_code == 200
    assert (await second).text == TEXT


async def test_a_dead_instances_reply_is_finished_by_the_next_message():
    world = web_world(script=talking)
    doomed, other = ChatFunction(world), ChatFunction(world)
    reading = await doomed.send("one")
    await asyncio.sleep(2)
    doomed.die()
    joined, following = await other.join(reading.id), await other.send("two")
    await joined
    assert list(map(len, joined.bubbles)) == sorted(map(len, joined.bubbles))
    assert joined.text == TEXT and joined.times[-1] < 45
    assert (await following).text == TEXT


async def test_a_failing_handler_ends_with_an_apology_and_no_detail():
    bot = Bot()

    @bot.when("go")
    async def go(ctx):
        raise RuntimeError("private detail")

    reading = await ChatFunction(web_world(bot)).ask("go")
    assert reading.text == bot.texts.error
    assert "private" not in str(reading.frames)


async def test_a_throttled_table_loses_no_text_for_any_reader():
    chat = ChatFunction(world := web_world(script=talking))

    def throttle(instance, kind, detail):
        if kind == "store" and 1 < world.now < 3:
            raise throttled()

    world.on_step = throttle
    reading = await chat.send("hello")
    joined = await ChatFunction(world).join(reading.id)
    assert (await reading).bubbles[-1] == (await joined).bubbles[-1] == joined.text == TEXT


async def test_a_censored_word_reaches_no_reader_even_in_part():
    text = "The code word is **swordfish**, I repeat, sword`fish`. " * 3
    world = web_world(script=lambda body: paced(text, per_second=4, size=3))

    @world.bot.before_send
    def censor(payload):
        payload.text = payload.text.replace("swordfish", "[hidden]")

    reading = await ChatFunction(world).send("hello")
    await asyncio.sleep(3)
    during = await (await ChatFunction(world).join(reading.id))
    after = await (await ChatFunction(world).join(reading.id))
    for each in (await reading, during, after):
        assert not any("sw" in bubble for bubble in [*each.bubbles, each.text])
        assert each.text.count("hidden") == 6


async def test_a_batch_too_large_for_one_item_is_read_whole(monkeypatch):
    monkeypatch.setattr("driplet.store.table._PART_BYTES", 100)
    log = FrameLog(web_world().services.table, "web:a", "reply")
    batches = [[{"type": "token", "text": words(count)}] for count in (3, 300, 5)]
    for number, frames in enumerate(batches):
        await log.write(number, frames)
    assert [batch.frames for batch in await log.read()] == batches
    assert [batch.number for batch in await log.read(1)] == [1, 2]


async def test_a_reply_whose_instance_died_is_finished_by_the_worker():
    world = web_world(script=talking)
    doomed = ChatFunction(world)
    reading = await doomed.send("one")
    await asyncio.sleep(2)
    doomed.die()
    await world.settle()
    assert (await (await ChatFunction(world).join(reading.id))).text == TEXT
    assert [line.text for line in (await world.transcript())[0].lines] == ["one", TEXT]
    assert world.metrics["TurnsAnswered"] == 1


async def test_a_stop_before_it_is_resumed_keeps_what_was_shown():
    world = web_world(script=talking)
    doomed, other = ChatFunction(world), ChatFunction(world)
    reading = await doomed.send("one")
    await asyncio.sleep(2)
    doomed.die()
    joined = await other.join(reading.id)
    await other.stop(reading.id)
    assert len((await joined).text) > 100 and joined.text == joined.bubbles[0].strip()


async def test_a_living_reply_is_left_alone_by_its_execution():
    world = web_world(script=lambda body: paced(TEXT, per_second=2))
    readings = [await ChatFunction(world).send(text) for text in ("one", "two")]
    await world.settle()
    assert [(await reading).text for reading in readings] == [TEXT] * 2
    assert len(world.model.requests) == 2


async def test_a_timeout_after_the_leases_release_leaves_the_reply_done():
    world, lost = web_world(script=talking), []

    def lose_the_answer(instance, kind, detail):
        if kind == "stored" and "REMOVE holder" in str(detail) and not lost:
            lost.append(detail)
            raise throttled()

    world.on_step = lose_the_answer
    reading = await ChatFunction(world).ask("one")
    assert (
        lost and reading.text == (await (await ChatFunction(world).join(reading.id))).text == TEXT
    )


async def test_forgetting_during_a_reply_leaves_nothing():
    world = web_world(script=talking)
    reading = await ChatFunction(world).send("one")
    await asyncio.sleep(1)
    await world.services.archive.forget(conversation := world.items("head")[0]["pk"]["S"])
    await reading
    await world.settle()
    assert [item for item in world.items() if item["pk"]["S"] == conversation] == []


@pytest.mark.parametrize("later", [None, 1, 3.2, 3.6])
async def test_a_reply_of_several_messages_is_whole_and_once_after_crashes(later):
    runs = []
    world = web_world(streaming(lambda: runs.append(1) or talking(None), max_length=100))
    doomed = ChatFunction(world)
    reading = await doomed.send("go")
    await asyncio.sleep(3)
    doomed.die()
    if later:
        while len(runs) < 2:
            await asyncio.sleep(0.1)
        await asyncio.sleep(later)
        world.kill()
    await world.settle()
    assert (await (await ChatFunction(world).join(reading.id))).text.split() == TEXT.split()


@pytest.mark.parametrize("asks", [False, True])
async def test_no_death_around_a_write_repeats_what_the_page_was_shown(asks):
    bot = Bot()

    @bot.message
    async def answer(ctx):
        await ctx.stream(paced("One moment, please.", 5))
        if asks:
            await ctx.reply("Pay?", buttons={"y": "Yes"})

    for survived in count():
        world = web_world(bot)
        doomed, seen = ChatFunction(world), count()
        reading = await doomed.send("go")

        def die(instance, kind, call, doomed=doomed, seen=seen, survived=survived):
            is_write = kind in ("store", "stored") and call[0] in WRITES
            if is_write and instance is doomed.instance and next(seen) == survived:
                doomed.die()

        world.on_step = die
        await asyncio.sleep(5)
        await world.settle()
        text = (await (await ChatFunction(world).join(reading.id))).text
        assert text == "One moment, please." + "\n\nPay?" * asks, survived
        if not doomed.instance.dead:
            break
    assert survived > 10
