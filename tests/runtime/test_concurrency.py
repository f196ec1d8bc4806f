"""Replies leave the webhook room in the concurrency that Lambda gives the whole account."""

import asyncio
import random
from collections import Counter
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from driplet import Bot
from driplet.runtime.concurrency import AccountLimit, replies_at_once
from driplet.store.slots import SLOT_SECONDS, Slot
from tests.state_machine import StateError
from tests.web.site import SECRET, ChatFunction, bearer
from tests.world import World, shown, throttled

pytestmark = pytest.mark.looptime

# Seconds, of a cold start and of the least that an invocation takes.
START_SECONDS = {"webhook": (0.7, 0.1), "worker": (0.9, 0.02)}


class Account(World):
    """As on Lambda, all functions share one limit, and an instance counts while it starts."""

    def __init__(self, limit, reply_seconds=20, **settings):
        bot = Bot()

        @bot.message
        async def answer(ctx):
            self.replying += 1
            self.most_replying = max(self.most_replying, self.replying)
            await asyncio.sleep(reply_seconds)
            self.replying -= 1
            await ctx.reply(f"About {ctx.text}")

        super().__init__(bot, **settings)
        random.seed(1)
        self.concurrency, self.in_use, self.idle = limit, 0, Counter(webhook=1, worker=1)
        self.replying = self.most_replying = 0

    @asynccontextmanager
    async def instance_of(self, function):
        if self.in_use >= self.concurrency:
            raise StateError("Lambda.TooManyRequestsException")
        cold, least = START_SECONDS[function]
        is_warm = self.idle[function] > 0
        self.in_use += 1
        self.idle[function] -= is_warm
        try:
            await asyncio.sleep(least + cold * (not is_warm))
            yield
        finally:
            self.in_use -= 1
            self.idle[function] += 1

    async def _invoke(self, event):
        async with self.instance_of("worker"):
            return await super()._invoke(event)

    async def ask_on_discord(self, count, apart):
        """Returns how many got no answer. Discord never delivers a webhook again."""

        async def ask(number):
            await asyncio.sleep(number * apart)
            async with self.instance_of("webhook"):
                await self.say(chats[number], f"question {number}")

        chats = [self.chat("discord") for _ in range(count)]
        await asyncio.gather(*map(ask, range(count)), return_exceptions=True)
        await self.settle()
        return sum(shown(chat) != [f"About question {n}"] for n, chat in enumerate(chats))


@pytest.mark.parametrize(("limit", "count", "apart", "at_once"), [(2, 3, 2.5, 1), (10, 14, 0.4, 5)])
async def test_replies_leave_room_for_the_webhook(limit, count, apart, at_once):
    account = Account(limit, 8)
    assert await account.ask_on_discord(count, apart) == 0
    assert account.most_replying == at_once


async def test_replies_that_may_fill_the_account_lose_the_next_message():
    assert await Account(2, MAX_REPLIES_AT_ONCE="2").ask_on_discord(3, 2.5) == 1


async def test_a_long_reply_keeps_its_slot():
    account = Account(2, 2 * SLOT_SECONDS)
    assert (await account.ask_on_discord(2, 2), account.most_replying) == (0, 1)
    assert ["slots" in item for item in account.items("slots")] == [False]


async def test_a_dead_workers_slot_lapses():
    account = Account(2, 5)
    await account.say(chat := account.chat(), "it")
    await asyncio.sleep(1)
    account.kill()
    await account.settle()
    assert shown(chat) == ["About it"]
    assert account.now < SLOT_SECONDS + 20


async def test_web_replies_take_the_same_slots_and_give_them_back():
    account = Account(2, 5, WEB_TOKEN_SECRET=SECRET)
    page = ChatFunction(account)
    first = await page.send("one", "ann")
    refused = await page.http.post("/chat", json={"text": "two"}, headers=bearer("bob"))
    queued = await page.ask("three", "cat", wait=False)
    early = await page.http.get(f"/chat/{queued.id}/events", headers=bearer("cat"))
    await account.say(chat := account.chat("discord"), "four")
    assert (refused.status_code, early.status_code) == (503, 503)
    assert queued.frames[-1] == {"type": "queued"}
    assert (await first).text == "About one"
    assert ["slots" in item for item in account.items("slots")] == [False]
    await account.settle()
    assert (await (await page.join(queued.id, "cat"))).text == "About three"
    assert (shown(chat), account.most_replying) == (["About four"], 1)
    assert len(account.items("history")) == 3


async def test_a_web_message_that_found_no_slot_is_answered_at_once_when_it_is_sent_again():
    account = Account(2, 1, WEB_TOKEN_SECRET=SECRET)
    page, message = ChatFunction(account), {"text": "two", "id": "m2"}
    first = await page.send("one", "ann")
    assert (await page.http.post("/chat", json=message, headers=bearer("bob"))).status_code == 503
    await first
    assert (await page.ask(user="bob", **message)).text == "About two"
    assert account.now < 3


async def test_a_lone_reply_does_not_wait_for_its_slot():
    world = World()
    await world.ask(world.chat(), "/reset")
    slot, lease = (
        next(at for at, _, params in world.store_calls if name in str(params))
        for name in ("ADD slots", "holder")
    )
    assert slot == lease


async def test_a_large_accounts_slots_are_spread_over_items_and_none_is_given_twice():
    async def total():
        return 60

    world = World()
    slots = [await Slot(world.services.table, total).__aenter__() for _ in range(90)]
    assert sum([await slot.is_granted() for slot in slots]) == 60
    assert [len(item["slots"]["SS"]) for item in world.items("slots")] == [20] * 3


def test_the_share_of_each_limit():
    assert [replies_at_once(n) for n in (0, 1, 2, 10, 100, 1000)] == [1, 1, 1, 5, 80, 800]


async def test_instances_share_lambdas_answer_and_guess_low_without_one():
    answers = [throttled(), 1000, 2000]

    def get_account_settings():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return {"AccountLimit": {"UnreservedConcurrentExecutions": answer}}

    table = World().services.table
    client = SimpleNamespace(get_account_settings=get_account_settings)
    first, second = (AccountLimit(table, lambda: client) for _ in range(2))
    assert await first.get() == 10
    await asyncio.sleep(6)
    assert [await first.get(), await second.get()] == [1000, 1000]
    await asyncio.sleep(3601)
    assert [await second.get(), await first.get()] == [2000, 2000]
