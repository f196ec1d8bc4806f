import asyncio
import re

import pytest

from driplet import Bot, File
from driplet.chat.incoming import Outreach
from driplet.runtime.web import history
from driplet.runtime.web.access import conversation_of
from tests.web.site import ChatFunction, bearer, web_world
from tests.world import paced

pytestmark = pytest.mark.looptime


@pytest.fixture
def bot():
    bot = Bot()

    @bot.message
    async def echo(ctx):
        await ctx.reply(ctx.message.text.upper())

    return bot


def contents(page):
    return [message["content"] for message in page["messages"]]


async def test_it_is_paged_both_ways_and_belongs_to_one_user(bot, monkeypatch):
    monkeypatch.setattr(history, "PAGE_TURNS", 2)
    chat = ChatFunction(web_world(bot))
    for text in "abc":
        await chat.ask(text)
    newest = await chat.history()
    assert contents(newest) == ["b", "B", "c", "C"]
    oldest = await chat.history(before=newest["before"])
    assert oldest["before"] is None
    assert oldest["messages"] == [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "A"},
    ]
    await chat.ask("d")
    news = await chat.history(after=newest["after"])
    assert (contents(news), news["continues"]) == (["d", "D"], True)
    assert (
        contents(await chat.history("bob")) == contents(await chat.history(conversation="b")) == []
    )
    assert (await chat.ask("/reset")).frames[-1]["erased"]
    await chat.ask("e")
    afresh = await chat.history(after=news["after"])
    assert (contents(afresh), afresh["continues"]) == (["e", "E"], False)


async def test_a_full_page_of_new_turns_replaces_the_readers(bot, monkeypatch):
    monkeypatch.setattr(history, "PAGE_TURNS", 2)
    chat = ChatFunction(web_world(bot))
    await chat.ask("a")
    after = (await chat.history())["after"]
    for text, continues in (("b", True), ("c", False)):
        await chat.ask(text)
        assert (await chat.history(after=after))["continues"] is continues


@pytest.mark.parametrize("query", ["before=x", "after=~", "conversation=a:b"])
async def test_a_bad_query_is_refused_with_its_cause(query):
    answer = await ChatFunction(web_world()).http.get(f"/chat/history?{query}", headers=bearer())
    assert answer.status_code == 400
    assert query.partition("=")[0] in answer.json()["error"]


async def test_it_shows_what_the_bot_started_but_not_why_a_job_failed(bot):
    @bot.command("remind")
    async def remind(ctx):
        await ctx.later("ready", 60)

    @bot.job("ready")
    async def ready(ctx):
        await ctx.stream(paced("Ready.", delay=5))
        raise RuntimeError

    chat = ChatFunction(world := web_world(bot))
    await chat.ask("/remind")
    await asyncio.sleep(63)
    (running,) = (await chat.history())["waiting"]
    assert (await (await chat.join(running["id"]))).text == "Ready."
    await world.settle()
    assert await world.failures()
    assert contents(await chat.history()) == ["/remind", "Ready."]


async def test_a_job_that_falls_due_during_a_reply_follows_it_closely(bot):
    @bot.command("order")
    async def order(ctx):
        await ctx.later("ready", 1)
        await ctx.stream(paced("Ordered.", delay=3))

    @bot.job("ready")
    async def ready(ctx):
        await ctx.reply("Ready.")

    chat = ChatFunction(web_world(bot))
    await chat.ask("/order")
    await asyncio.sleep(3)
    assert contents(await chat.history()) == ["/order", "Ordered.", "Ready."]


@pytest.fixture
def shop(bot):
    @bot.command("offer")
    async def offer(ctx):
        await ctx.reply("*Which*?", format="plain", buttons={"a": "This"}, files=[PAGE])
        await asyncio.sleep(3)

    return bot


PAGE = File(b"<script>1</script>", "a.html")


@pytest.mark.parametrize("dies", [False, True])
async def test_files_and_buttons_are_the_same_live_after_a_crash_and_in_history(shop, dies):
    world = web_world(shop)
    first, chat = ChatFunction(world), ChatFunction(world)
    reading = await first.send("/offer")
    await asyncio.sleep(0.3)
    if dies:
        first.die()
    await world.settle()
    done = (await (await chat.join(reading.id))).frames[-1]
    (file,), (button,) = done["files"], done["buttons"]
    assert (file["name"], file["mediaType"], file["size"]) == ("a.html", "text/html", 18)
    stored = (await chat.history(draw=1))["messages"][-1]
    assert (stored["files"], stored["buttons"]) == ([file], [button])
    assert "*Which*?" in stored["draw"]
    assert (await chat.ask("", button=button["id"])).text == "THIS"
    assert (await chat.history())["messages"][-2]["button"] == button["id"]


async def test_a_file_is_inert_and_only_its_user_gets_it_or_taps_the_button(shop):
    chat = ChatFunction(web_world(shop))
    done = (await chat.ask("/offer")).frames[-1]
    path, button = done["files"][0]["path"], done["buttons"][0]["id"]
    answer = await chat.http.get(path, headers=bearer())
    assert answer.content == PAGE.data
    assert answer.headers["content-type"] == "application/octet-stream"
    assert answer.headers["content-disposition"] == "attachment"
    assert (await chat.http.get(path, headers=bearer("bob"))).status_code == 404
    assert (await chat.ask("", "bob", button=button)).text == shop.texts.stale_button


@pytest.mark.parametrize(
    "said",
    [
        "A secret.",
        "See [this](https://secret.example).",
        "```secret\nx\n```",
        "Hello.\n\n[unused]: https://secret.example",
    ],
)
async def test_it_has_nothing_that_a_hook_removed_or_never_saw(bot, said):
    @bot.before_send
    def censor(payload):
        payload.text = re.sub(r" \(\S*secret\S*\)|secret", "", payload.text)

    @bot.command("go")
    async def go(ctx):
        await ctx.reply(said)

    chat = ChatFunction(web_world(bot))
    shown = (await chat.ask("/go")).text
    assert "secret" not in shown
    assert contents(await chat.history()) == ["/go", shown]


async def test_staff_come_only_as_staff_and_in_the_format_that_they_wrote(bot):
    chat = ChatFunction(web_world(bot))
    await chat.ask("a")
    key = conversation_of("ann", "main")
    await chat.instance.schedule(Outreach(key, "1", text="**Ann** here.", as_staff=True), 0)
    while not (page := await chat.history(draw=1))["messages"][2:]:
        assert page["waiting"] == []  # Joined, it would pass for the bot's reply.
    assert page["messages"][2]["role"] == "staff"
    assert ["strong"] in page["messages"][2]["draw"]
