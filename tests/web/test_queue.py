"""Messages with ids, and readers that do not wait."""

import asyncio

import pytest

from driplet.runtime.broadcast import DEAD_SECONDS
from tests.web.site import ChatFunction, web_world
from tests.world import paced

pytestmark = pytest.mark.looptime


def echo(body):
    return paced(body["messages"][-1]["content"], delay=1, size=2)


async def test_the_same_id_is_the_same_message_during_and_after_its_reply():
    world = web_world(script=echo)
    readings = await asyncio.gather(*(ChatFunction(world).ask("once", id="a") for _ in range(2)))
    await asyncio.sleep(60)
    readings.append(await ChatFunction(world).ask("changed", id="a"))
    assert {(reading.id, reading.text) for reading in readings} == {(readings[0].id, "once")}
    assert len(world.model.requests) == 1
    assert (await ChatFunction(world).ask("bob's", "bob", id="a")).text == "bob's"


async def test_a_reader_that_does_not_wait_is_let_go_and_later_gets_every_token():
    world = web_world(script=echo)
    first = await ChatFunction(world).send("one", wait=False)
    second = await ChatFunction(world).ask("second", id="b", wait=False)
    assert [frame["type"] for frame in second.frames] == ["start", "queued"] and world.now < 0.2
    waiting = (await ChatFunction(world).history())["waiting"]
    assert waiting[1:] == [{"id": second.id, "messageId": "b", "content": "second"}]
    assert (await first).text == "one"
    joins = await asyncio.gather(*(ChatFunction(world).join(second.id) for _ in range(2)))
    assert [(await each).text for each in joins] == ["second"] * 2
    assert ["", "se", "seco", "second"] in [each.bubbles for each in joins]
    assert len(world.model.requests) == 2


async def test_a_queued_message_that_nobody_joins_is_answered_by_the_worker():
    chat = ChatFunction(world := web_world(script=echo))
    for text in ("one", "two", "three"):
        await chat.send(text, wait=False)
    await world.settle()
    assert [turn.lines[-1].text for turn in await world.transcript()] == ["one", "two", "three"]


async def test_the_worker_leaves_a_queued_message_to_a_page_that_is_about_to_join_it():
    chat = ChatFunction(world := web_world(script=echo))
    first, second = await chat.send("one"), await chat.ask("second", wait=False)
    await first
    await asyncio.sleep(DEAD_SECONDS + 0.5 - world.now)
    assert world.workers
    assert (await (await chat.join(second.id))).bubbles == ["", "se", "seco", "second"]
