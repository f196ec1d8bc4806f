"""Buttons and confirmations where the runtime has a part: resends, retries and real model APIs."""

import asyncio

import pytest

from driplet import Bot
from driplet.cli.records import _retry
from driplet.local.simulators import DropConnection
from driplet.testing import BotTester
from tests.bot.test_confirming import call, shop
from tests.channels.test_outreach_and_staff import DAY, TEMPLATE
from tests.llm.standins import PROVIDERS, Provider
from tests.world import World, paced, shown

pytestmark = pytest.mark.looptime


def booking():
    bot = Bot()

    @bot.command("slots")
    async def slots(ctx):
        await ctx.stream(paced("Which day suits you best?", 1), buttons={"tue": "Tuesday"})

    @bot.button("tue")
    async def book(ctx):
        await ctx.reply("Booked.")

    @bot.command("remind")
    async def remind(ctx):
        await ctx.later("ready", 2 * DAY)

    @bot.job("ready")
    async def ready(ctx):
        await ctx.reply("Ready.", template=TEMPLATE)

    return bot


@pytest.mark.parametrize("taps", [True, False])
async def test_a_rewrite_keeps_the_buttons_only_until_they_are_used(taps):
    world = World(booking())
    chat = world.chat("group")
    chat.sim.inject(DropConnection(), chat, "edit")
    await world.say(chat, "/slots")
    await asyncio.sleep(15)
    if taps:
        await world.deliver(chat, chat.tap("Tuesday"))
    await world.settle()
    assert chat.calls[-1].time > world.started + 180
    assert bool(chat.messages[0].choices) != taps


@pytest.mark.parametrize("command", ["/slots", "/remind"])
async def test_a_message_that_is_sent_again_keeps_its_buttons_or_its_template(command):
    world = World(booking())
    await world.ask(chat := world.chat("whatsapp"), command)
    await world.deliver(chat, chat.status(chat.messages[0].id, "failed", 131056))
    await world.settle()
    first, again = (call.payload for call in chat.calls if call.kind == "send")
    assert again.get(first["type"]) == first[first["type"]]


async def test_a_retry_of_a_yes_brings_the_answer_and_does_not_run_the_tool_again():
    async def script(request):
        if (asked := len(world.model.requests)) == 1:
            yield call()
        elif asked == 2:
            yield "It is"
            raise RuntimeError("down")
        else:
            yield "It is cancelled."

    world = World(shop(done := []), script)
    await world.ask(chat := world.chat(), "cancel it")
    await world.deliver(chat, chat.tap("Yes"))
    await world.settle()
    await _retry(world.services, *await world.failures())
    await world.settle()
    assert (shown(chat)[-1], done) == ("It is cancelled.", [(7, True)])


@pytest.mark.parametrize("name", PROVIDERS)
async def test_no_model_api_refuses_what_follows_a_question_a_job_or_a_person(name):
    email = call("email", "call_2")
    rounds = [["Hello."], [call(id="call_1")], [email], ["Done."], [call(id="call_3")], ["Fine."]]
    provider, bot = Provider(name, *rounds), shop(done := [])

    @bot.job("nudge")
    async def nudge(ctx):
        await ctx.ai.stream_reply()

    tester = BotTester(bot)
    tester._surroundings.mock_model = provider.model
    assert await tester.run_job("nudge") == ["Hello."]
    assert await tester.send("cancel it") == ["Cancel order 7?"]
    assert await tester.tap("Yes") == ["Done."]
    await tester.answer_as_staff("Anything else?")
    await tester.pass_time(DAY)
    assert await tester.send("cancel it again") == ["Cancel order 7?"]
    assert await tester.send("No, wait") == ["Fine."]
    assert await tester.send("Thanks") == ["Fine."]
    assert done == [(7, True), "email"]
    # Under an unknown host name, the client learns these three's rules from their refusals.
    assert not provider.server.refusals or name in ("openai", "deepseek", "mistral")


@pytest.mark.parametrize("name", ["whatsapp", "telegram"])
@pytest.mark.parametrize(("quoted", "chosen"), [(0, []), (1, ["b0"])])
async def test_a_number_that_quotes_another_message_does_not_answer_the_list(
    name, quoted, chosen, monkeypatch
):
    monkeypatch.setattr("driplet.delivery.extras._native_buttons", lambda *_: ())
    bot, taps = Bot(), []

    @bot.command("ask")
    async def ask(ctx):
        await ctx.reply("Which?", buttons={f"is:{ctx.argument}{n}": f"No. {n}" for n in range(2)})

    @bot.button("is")
    async def choose(ctx):
        taps.append(ctx.argument)

    world = World(bot)
    await world.ask(chat := world.chat(name), "/ask a")
    await world.ask(chat, "/ask b")
    await world.ask(chat, "1", reply_to=chat.messages[quoted])
    assert taps == chosen
