"""Code that blocks, on real threads. Each test releases what it blocks; none waits for a clock."""

import asyncio
import threading

import pytest

from driplet import Bot
from driplet.runtime import runner
from driplet.runtime.bot_file import BotFile
from driplet.store import lease
from driplet.testing import BotTester, ToolCall
from driplet.turn import bot_loop
from tests.world import Instance, World, shown


@pytest.fixture
async def world(monkeypatch):
    """Instances share a thread for the bot's code, as a warm function's invocations do."""
    shared, create = bot_loop.BotLoop(threaded=True), Instance.__init__

    def with_thread(self, world):
        create(self, world)
        self.bot_loop = shared

    monkeypatch.setattr(Instance, "__init__", with_thread)
    monkeypatch.setattr(runner, "WATCH_SECONDS", 0.02)
    monkeypatch.setattr(bot_loop, "_CLEANUP_SECONDS", 0.05)
    world = World(Bot(), latency=0)
    world.store_latency = 0
    return world


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def test_a_blocked_handler_shows_its_status_and_keeps_its_lease(world, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_AFTER", 0.0)
    release, runs = threading.Event(), []

    @world.bot.message
    async def slow(ctx):
        runs.append(ctx.text)
        async with ctx.live() as reply:
            await reply.status("Working", keep=False)
            release.wait()
            await reply.append(f"Done {ctx.text}")

    def held_until():
        return int(world.items("head")[0]["held_until"]["N"])

    chat = world.chat()
    await world.say(chat, "/one")
    await until(lambda: chat.draft)
    await world.say(chat, "/two")
    before = held_until()
    await until(lambda: held_until() > before)
    release.set()
    await until(lambda: len(chat.messages) == 2)
    assert (runs, shown(chat)) == (["/one", "/two"], ["Done /one", "Done /two"])


@pytest.mark.parametrize("with_hook", [False, True])
async def test_stop_ends_a_blocked_handler_and_its_code_goes_no_further(world, with_hook):
    blocked, release, ended, went_on = threading.Event(), threading.Event(), threading.Event(), []
    if with_hook:
        world.bot.before_send(lambda payload: None)

    @world.bot.command("block")
    async def block(ctx):
        try:
            blocked.set()
            release.wait()
            went_on.append(True)
        finally:
            ended.set()

    @world.bot.command("next")
    async def following(ctx):
        await ctx.reply("Next")

    chat = world.chat()
    await world.say(chat, "/block")
    await until(blocked.is_set)
    await world.say(chat, "/stop")
    await world.say(chat, "/next")
    await until(lambda: chat.messages)
    release.set()
    await until(ended.is_set)
    assert (shown(chat), went_on) == (["Next"], [])


async def test_a_plain_tool_runs_in_a_thread_with_a_plain_callback():
    bot, drafted = Bot(), threading.Event()
    bot.respond_with_ai()
    bot.before_send(lambda payload: drafted.set() if payload.text == "Counting" else None)

    @bot.tool
    def stock(part: str, ctx, callback) -> str:
        callback("Counting", keep=False)
        drafted.wait()
        return f"3 {part}s for {ctx.message.sender}"

    call = ToolCall("1", "stock", '{"part": "bell"}')
    tester = BotTester(bot, answers=[[call], "Three."], streaming="draft")
    assert await tester.send("Bells?") == ["Three."]
    assert tester.model.requests[1].messages[-1].text == "3 bells for user"


async def test_a_source_that_never_awaits_can_be_stopped_and_its_handler_goes_on(world):
    async def blocking_sdk():
        while True:
            threading.Event().wait(0.01)
            yield "word "

    @world.bot.message
    async def answer(ctx):
        await ctx.stream(blocking_sdk())
        await ctx.reply("After")

    world.bot.before_send(lambda payload: None)
    chat = world.chat()
    await world.say(chat, "go")
    await until(lambda: chat.draft)
    await world.say(chat, "/stop")
    await until(lambda: not world.workers)
    assert shown(chat)[1:] == ["After"]


async def test_the_bots_file_is_imported_on_the_thread_that_runs_it(tmp_path):
    (path := tmp_path / "shop.py").write_text(
        "import asyncio, sqlite3\nfrom driplet import Bot\n"
        "asyncio.run(asyncio.sleep(0))\nbot = Bot()\nbot.db = sqlite3.connect(':memory:')\n"
    )
    loop = bot_loop.BotLoop(threaded=True)
    current = BotFile(path, loop, watch=False)

    async def query(bot):
        return bot.db.execute("select 42").fetchone()

    assert await loop.run_handler(query(current())) == (42,)
    loop._start_thread()
    assert await loop.run_handler(query(current())) == (42,)
