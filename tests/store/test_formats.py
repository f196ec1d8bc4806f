"""What a released version stored must open in every later one. Never regenerate these files.

format_1.jsonl is a table caught mid-flight: chat 1 has an answered question, a reply in the outbox
behind a 100 s pause, and a question waiting; chat 2 has a failure record.

format_1_crashed.jsonl is the table of `shop` after its workers died: a group in the second stream
of /tour, a chat in the second of three tool calls, and a WhatsApp user after the first chunk.
Another WhatsApp user's answer has been reported as rate limited.

format_2_crashed.jsonl is the same, with a chat in /pay whose step has finished.

format_2_waiting.jsonl is the table of `desk`: chat 4 has buttons, a timer and a tool that waits for
its Yes. Chat 5 is paused by staff, with a message held, and chat 6 has 40 commands in line.
"""

import asyncio
import base64
import json
from dataclasses import fields, replace
from pathlib import Path
from typing import get_args

import pytest

from driplet import Bot, Message
from driplet.runtime.services import TIMER
from driplet.runtime.web.access import conversation_of
from driplet.runtime.webhook import take
from driplet.store.turn_shapes import RECORD
from driplet.testing import MockModel
from driplet.turn.journal import Record
from tests.web.site import ChatFunction, web_world
from tests.world import Instance, World, dynamodb, paced, shown


def with_bytes(value):
    return {"B": base64.b64decode(value["B"])} if "B" in value else value


async def carry_on(world, fixture, conversation):
    for line in Path(__file__).with_name(fixture).read_text().splitlines():
        dynamodb().put_item(
            TableName=world.table_name, Item=json.loads(line, object_hook=with_bytes)
        )
    (head,) = (item for item in world.items("head") if item["pk"]["S"].endswith(conversation))
    for entry in head["inbox"]["SS"]:
        world.start(head["pk"]["S"], entry)
    await world.settle()


@pytest.mark.looptime
async def test_a_table_in_format_1_is_carried_on_from_where_it_stood():
    world = World(script=lambda request: paced("New"), epoch=1_798_000_010)
    chat = world.chat(id=1)
    await carry_on(world, "format_1.jsonl", "telegram:1")

    assert shown(chat) == ["Answer to second", "New"]
    assert chat.messages[0].runs[0]["styles"] == ["bold"]
    assert chat.calls[0].time > 1_798_000_100
    (request,) = world.model.requests
    asked = [message["content"] for message in request.body["messages"]]
    assert asked == ["first", "**Answer** to first", "second", "**Answer** to second", "third"]
    transcript = await world.transcript("telegram:1")
    assert [line.text for exchange in transcript for line in exchange.lines] == [*asked, "New"]
    assert [failure.conversation for failure in await world.failures()] == ["telegram:2"]


def shop(effects):
    bot = Bot()
    bot.respond_with_ai(min_chunk_chars=5)

    @bot.command("tour")
    async def tour(ctx):
        await ctx.reply("Welcome")
        await ctx.stream(paced("First stop"))
        await ctx.stream(paced("Second stop", per_second=0.5), cursor="▌")
        await ctx.reply("Bye")

    @bot.command("pay")
    async def pay(ctx):
        ctx.state["paid"] = await ctx.step("charge", charge, 25)
        await ctx.stream(paced("Paid in full", per_second=0.5))
        await ctx.reply(f"Receipt {ctx.state['paid']} after {len(await ctx.history())} messages")

    async def charge(amount):
        effects.append(amount)
        return len(effects)

    @bot.tool
    async def order(part: str) -> str:
        effects.append(part)
        await asyncio.sleep(10 * (part == "chain"))
        return "ordered"

    return bot


@pytest.fixture(params=["format_1_crashed.jsonl", "format_2_crashed.jsonl"])
async def crashed(request, monkeypatch):
    world = World(shop(effects := []), epoch=1_798_000_010)
    world.fixture = request.param
    world.effects, world.model = effects, MockModel(["Go on."])
    monkeypatch.setattr(Instance, "model", lambda self: world.model)
    return world


@pytest.mark.looptime
async def test_its_finished_replies_are_not_sent_again(crashed):
    chat = crashed.chat("group", id=-1001)
    await carry_on(crashed, crashed.fixture, "telegram:-1001")
    assert shown(chat) == ["Second stop", "Bye"]


@pytest.mark.looptime
async def test_its_tools_that_had_begun_are_not_run_again(crashed):
    chat = crashed.chat(id=2)
    await carry_on(crashed, crashed.fixture, "telegram:2")
    (request,) = crashed.model.requests
    results = [message.text[:24] for message in request.messages if message.role == "tool"]
    assert results == ["ordered", "The tool was interrupted", "ordered"]
    assert (crashed.effects, shown(chat)) == (["lamp"], ["Ordering.\n\nGo on."])


@pytest.mark.looptime
async def test_the_model_goes_on_from_its_chunks(crashed):
    chat = crashed.chat("whatsapp", id="15550000002")
    await carry_on(crashed, crashed.fixture, "15550000002")
    assert crashed.model.requests[0].messages[-2].text == "One two three."
    assert shown(chat) == ["Go on."]


@pytest.mark.looptime
async def test_a_report_finds_its_message_until_reset_erases_that(crashed):
    chat = crashed.chat("whatsapp", id="15550000001")
    await carry_on(crashed, crashed.fixture, "15550000001")
    assert [message.text for message in chat.messages] == ["Open *daily*."]
    await crashed.ask(chat, "/reset")
    left = [*crashed.items("log#"), *crashed.items("history#")]
    assert [item for item in left if item["pk"]["S"].startswith("whatsapp")] == []


@pytest.mark.looptime
async def test_a_finished_step_of_format_2_gives_its_stored_result():
    world = World(shop(effects := []), epoch=1_798_000_010)
    chat = world.chat(id=3)
    await carry_on(world, "format_2_crashed.jsonl", "telegram:3")
    assert (shown(chat), effects) == (["Paid in full", "Receipt 3 after 3 messages"], [])


def test_every_field_of_every_record_is_stored():
    for kind in get_args(Record):
        blank = object.__new__(kind)
        vars(blank).update({field.name: () for field in fields(kind)})
        assert RECORD.write(blank).keys() == {"is", *(field.name for field in fields(kind))}


@pytest.mark.looptime
@pytest.mark.parametrize("fixture", ["format_1.jsonl", "format_2_crashed.jsonl"])
async def test_each_discord_asker_goes_on_from_the_channels_history_until_reset(fixture):
    world = World(script=lambda request: paced("New"), epoch=1_798_000_010)
    chat = world.chat("discord", group=True)
    channel, old = f"discord:{chat.id}", {"format_1.jsonl": "telegram:1"}.get(fixture, "")
    for line in Path(__file__).with_name(fixture).read_text().splitlines():
        item = json.loads(line, object_hook=with_bytes)
        if item["pk"]["S"].startswith(old) and item["sk"]["S"].startswith("history#"):
            dynamodb().put_item(TableName=world.table_name, Item=item | {"pk": {"S": channel}})
    stored = [line.text for each in await world.transcript(channel) for line in each.lines]

    async def prompt_of(sender):
        await world.ask(chat, f"from {sender}", sender=sender)
        return " | ".join(m["content"] for m in world.model.requests[-1].body["messages"])

    assert stored and stored[-1] in await prompt_of("Ann")
    assert stored[-1] in (bobs := await prompt_of("Bob")) and "from Ann" not in bobs
    assert stored[-1] in (anns := await prompt_of("Ann")) and anns.count("from Ann") == 2
    await world.ask(chat, "/reset", sender="Ann")
    assert stored[-1] not in await prompt_of("Ann")
    assert await world.transcript(channel) == []


def desk(effects):
    bot = Bot()
    bot.respond_with_ai()

    @bot.command("slots")
    async def slots(ctx):
        await ctx.later("remind", 600, {"bike": "red"})
        await ctx.reply("Which day?", buttons={"book:tue": "Tuesday"})

    @bot.command("echo")
    @bot.button("book")
    async def echo(ctx):
        await ctx.reply(ctx.argument)

    @bot.job("remind")
    async def remind(ctx):
        await ctx.reply(ctx.data["bike"])

    @bot.tool(confirm="Cancel {order}?")
    async def cancel(order: int) -> str:
        effects.append(order)
        return "cancelled"

    return bot


@pytest.mark.looptime
async def test_the_buttons_timers_pauses_and_queues_of_format_2_go_on():
    world = World(desk(effects := []), lambda request: paced("Done."), epoch=1_798_000_030)
    asked, paused, queued = (world.chat(id=number) for number in (4, 5, 6))
    await carry_on(world, "format_2_waiting.jsonl", "telegram:6")
    assert shown(queued) == [str(number) for number in range(40)]

    slots, question = await world.transcript("telegram:4")
    for exchange in (question, slots):
        button = exchange.lines[-1].buttons[0].id
        tap = Message("telegram", button, "telegram:4", "telegram:4", "4", route={"chat": 4})
        await take(world.services, replace(tap, button=button, mergeable=False))
    assert await world.ask(paused, "Anyone?") == []

    for item in world.items("message#"):
        if "answered" not in item:
            world.start(item["pk"]["S"], TIMER + item["entry"]["S"])
    await world.settle()
    assert (shown(asked), effects) == (["Done.", "tue", "red"], [7])
    assert shown(paused) == ["Held"]
    assert "staff" in [e.lines[0].role for e in await world.transcript("telegram:5")]


@pytest.mark.looptime
async def test_the_web_does_not_show_format_1_history_which_no_hook_has_seen():
    world = web_world(script=lambda request: paced("New"), epoch=1_798_000_010)
    for line in Path(__file__).with_name("format_1.jsonl").read_text().splitlines():
        item = json.loads(line, object_hook=with_bytes)
        if item["sk"]["S"].startswith("history#"):
            item["pk"] = {"S": conversation_of("ann", "main")}
            dynamodb().put_item(TableName=world.table_name, Item=item)
    await (chat := ChatFunction(world)).ask("hi")
    assert world.model.requests[0].body["messages"][0]["content"] == "first"
    assert [each["content"] for each in (await chat.history())["messages"]] == ["hi", "New"]
