import asyncio
from contextlib import asynccontextmanager

import pytest

from driplet import Bot
from driplet.local.polling import Poller
from driplet.local.simulators import Outage, RateLimit
from driplet.runtime.settings import SettingError
from tests.world import World, paced, shown, throttled, words

pytestmark = pytest.mark.looptime


def poller(world, **settings):
    return Poller(world.settings | settings, world.services.http(), world.http)


@asynccontextmanager
async def polling(world, seconds=1):
    task = asyncio.create_task(poller(world).run())
    yield world.sims["telegram"]
    await asyncio.sleep(seconds)
    await world.settle()
    task.cancel()


def echo(body):
    return paced(body["messages"][-1]["content"])


def offsets(world):
    calls = world.sims["telegram"].calls
    return [call.payload["offset"] for call in calls if call.method == "getUpdates"]


async def test_updates_are_answered_once_and_confirmed():
    world = World(script=echo)
    chats = [world.chat(), world.chat()]
    async with polling(world) as telegram:
        telegram.queue(chats[0].say("One."))
        telegram.queue(chats[1].say("Two."))
    assert [shown(chat) for chat in chats] == [["One."], ["Two."]]
    info = await world.services.channel("telegram").call("getWebhookInfo")
    assert info["pending_update_count"] == 0


async def test_a_tap_is_answered_and_its_spinner_ended():
    bot = Bot()

    @bot.message
    async def answer(ctx):
        await ctx.reply(f"{ctx.message.text}?", buttons={"ok": "Fine"})

    world = World(bot)
    chat = world.chat()
    await world.ask(chat, "Hi")
    async with polling(world) as telegram:
        await asyncio.sleep(1)
        telegram.queue(chat.tap("Fine"))
    assert (shown(chat), chat.unanswered_taps) == (["Hi?", "Fine?"], set())


async def test_the_stop_button_works():
    world = World(script=lambda body: paced(words(500)))
    chat = world.chat()
    async with polling(world) as telegram:
        telegram.queue(chat.say("hello"))
        await asyncio.sleep(2)
        telegram.queue(chat.press_stop())
    assert world.model.requests[0].disconnected


async def test_an_update_is_confirmed_only_once_stored():
    world = World(script=echo)

    def throttle(instance, kind, detail):
        if kind == "store" and world.now < 5:
            raise throttled()

    world.on_step, chat = throttle, world.chat()
    async with polling(world, seconds=5) as telegram:
        telegram.queue(chat.say("Kept."))
        await asyncio.sleep(4.9)
        assert len(offsets(world)) > 1
        assert set(offsets(world)) == {0}
    assert shown(chat) == ["Kept."]


@pytest.mark.parametrize("fault", [Outage(3), RateLimit(3)])
async def test_polling_outlasts_a_fault(fault):
    world = World(script=echo)
    chat = world.chat()
    async with polling(world, seconds=9) as telegram:
        telegram.inject(fault)
        telegram.queue(chat.say("Kept."))
    assert shown(chat) == ["Kept."]
    assert not any(call.earned for call in telegram.calls)


async def test_a_webhook_is_removed_only_on_request():
    world = World()
    account = world.sims["telegram"].account
    account.webhook_url = "https://deployed.example/webhooks/telegram"
    with pytest.raises(SettingError, match=r"deployed\.example.*--remove-webhook"):
        await poller(world).connect(remove_webhook=False)
    assert account.webhook_url
    assert await poller(world).connect(remove_webhook=True) == "driplet_bot"
    assert not account.webhook_url


async def test_a_wrong_token_is_named():
    with pytest.raises(SettingError, match="TELEGRAM_BOT_TOKEN"):
        await poller(World(), TELEGRAM_BOT_TOKEN="1:wrong").connect(remove_webhook=False)


async def test_a_second_poller_ends_the_first_with_the_cause():
    world = World()
    first = asyncio.create_task(poller(world).run())
    await asyncio.sleep(1)
    async with polling(world):
        with pytest.raises(SettingError, match="other getUpdates"):
            await first
