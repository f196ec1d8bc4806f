"""Each of these fails if one line of defence is taken away."""

import asyncio
import json
import zlib

import pytest

from driplet import Bot
from driplet.chat.incoming import Message
from driplet.delivery.ledger import Ledger
from driplet.runtime import runner
from driplet.store.lease import LEASE_SECONDS, acquire
from driplet.store.table import ConditionFailed
from tests.world import Instance, World, paced, words

pytestmark = pytest.mark.looptime


async def test_a_worker_that_froze_past_its_lease_makes_no_call(monkeypatch):
    """It froze between storing its text and sending it, and its watcher has not looked yet."""
    monkeypatch.setattr(runner, "WATCH_SECONDS", 1000)
    world = World(script=lambda request: paced(words(50), per_second=1))
    chat, frozen, store = world.chat("slack"), asyncio.Event(), Instance._call_table

    async def freezing(self, operation, params):
        answer = await store(self, operation, params)
        if "'previews'" in str(params) and not frozen.is_set():
            frozen.set()
            await asyncio.sleep(LEASE_SECONDS + 5)
        return answer

    monkeypatch.setattr(Instance, "_call_table", freezing)
    await world.say(chat, "hello")
    await frozen.wait()
    await asyncio.sleep(LEASE_SECONDS + 1)
    await acquire(world.services.table, world.items("head")[0]["pk"]["S"], "another")
    await asyncio.sleep(6)
    assert chat.calls == []


async def test_a_journal_write_that_lands_late_is_refused():
    world = World()
    table = world.services.table
    entry = await world.services.inbox.accept(Message("test", "1", "c", "c", "user", "text"))
    lease = await acquire(table, "c", "execution")
    await lease.write_journal([entry], ["first"])
    _, operation, first_write = world.store_calls[-1]
    await lease.write_journal([entry], ["second"])
    for _after_a_newer_write_then_after_the_turns_end in range(2):
        before = world.items()
        with pytest.raises(ConditionFailed):
            await table._call(operation, **first_write)
        assert world.items() == before
        await lease.end_turn([entry])


def test_a_pause_never_moves_earlier():
    assert Ledger().paused(100).paused(10).paused_until == 100


@pytest.mark.parametrize("channel", ["telegram", "whatsapp"])
async def test_text_is_in_the_table_before_it_is_sent(channel):
    bot, stored_at_send = Bot(), []

    @bot.message
    async def answer(ctx):
        await ctx.reply(words(5))

    def look(instance, kind, detail):
        if kind == "call" and "w4" in detail.content.decode():
            (head,) = world.items("head")
            lines = zlib.decompress(head["journal_tail"]["B"]).splitlines()
            stored_at_send.extend(json.loads(line) for line in lines)

    world = World(bot)
    world.on_step = look
    await world.ask(world.chat(channel), "hello")
    queued = [record["piece"] for record in stored_at_send if record["is"] == "queued"]
    assert [piece["document"]["text"] for piece in queued] == [words(5)]
