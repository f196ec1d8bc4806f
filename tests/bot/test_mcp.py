"""`bot.use_mcp`, against a real server of the `mcp` package on loopback."""

import asyncio
import gc
import json
import logging
import re
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp import types

from driplet import Bot
from driplet.agent import mcp, tool_calls, toolbox
from driplet.agent.mcp_shapes import specs_of, text_of
from driplet.testing import BotTester, ToolCall
from driplet.turn.transcript import UNKNOWN_OUTCOME
from tests.bot.mcp_server import Shop
from tests.loopback import served

KEY = "k3y-0123456789"
ALL = ["fail", "order", "picture", "search"]


@pytest.fixture
def shop(request):
    shop = Shop(legacy=getattr(request, "param", False))
    with ExitStack() as shop.running:
        shop.url = shop.running.enter_context(served(shop)) + "/mcp"
        yield shop
        shop.opened.set()


@pytest.fixture
def log(caplog, monkeypatch):
    """All that the client's side logs. The server runs in another thread."""
    monkeypatch.setattr(logging.getLogger("driplet"), "propagate", True)
    caplog.set_level(logging.DEBUG)
    return lambda: "\n".join(
        caplog.handler.format(r) for r in caplog.records if r.threadName == "MainThread"
    )


both_revisions = pytest.mark.parametrize("shop", [False, True], indirect=True, ids=["new", "old"])


def using(url, secrets=None, **options):
    bot = Bot()
    bot.use_mcp(url, **options)
    bot.respond_with_ai()
    return BotTester(bot, secrets=secrets, streaming="draft")


async def offered(tester):
    tester.model.answers.append("Hello")
    assert await tester.send("hi") == ["Hello"]
    return [spec.name for spec in tester.model.requests[-1].tools]


async def result_of(tester, tool, **arguments):
    tester.model.answers += [[ToolCall("1", tool, json.dumps(arguments))], "Done"]
    assert await tester.send("go") == ["Done"]
    return tester.model.requests[-1].messages[-1].text


async def renewal(tester):
    await tester.bot.tool_servers[0]._here().listing


@both_revisions
async def test_the_model_calls_a_tool_and_a_warm_turn_makes_only_that_request(shop):
    tester = using(shop.url)
    assert await offered(tester) == ALL
    search = tester.model.requests[0].tools[-1]
    assert (search.description, search.parameters["required"]) == ("Find a part.", ["query"])
    shop.methods.clear()
    assert await result_of(tester, "search", query="bells") == "2 of bells"
    assert shop.methods == ["tools/call"]


@both_revisions
async def test_progress_is_a_passing_status_and_read_only_is_repeatable(shop):
    server, statuses = using(shop.url, only=["search", "order"]).bot.tool_servers[0], []

    async def callback(text, keep):
        statuses.append((text, keep))

    tools = await server.list_tools(str)
    assert {tool.spec.name: tool.repeatable for tool in tools} == {"order": False, "search": True}
    await server.call("search", {"query": "a"}, callback)
    assert statuses == [("Looking in the shed", False)]


async def test_results_are_bounded_and_bad_arguments_are_explained(shop):
    tester = using(shop.url)
    assert len(await result_of(tester, "picture")) == tool_calls.MAX_RESULT_CHARS
    assert "query" in await result_of(tester, "search", wrong=1)
    tester.model.answers += [[ToolCall("1", "order", "[1")], "Done"]
    await tester.send("go")
    assert "JSON object" in tester.model.requests[-1].messages[-1].text


@pytest.mark.parametrize("still_listed", [True, False])
async def test_a_call_that_a_crash_interrupted_is_not_made_again(shop, still_listed):
    tester, loop = using(shop.url), asyncio.get_running_loop()

    def crash():
        if not still_listed:
            tester.bot.tool_servers.clear()
        tester.crash()

    shop.on_order = lambda: loop.call_soon_threadsafe(crash)
    assert await result_of(tester, "order", part="bell") == UNKNOWN_OUTCOME
    assert shop.orders == ["bell"]


@pytest.mark.parametrize("header", [f"Bearer {KEY}", "Bearer ${SHOP_KEY}"])
async def test_a_key_reaches_the_server_and_no_log_or_model(shop, log, header):
    secrets = {"SHOP_KEY": KEY} if "$" in header else {}
    tester = using(f"{shop.url}?key={header[7:]}", secrets, headers={"Authorization": header})
    assert (await result_of(tester, "fail")).endswith("Bad key: Bearer [secret]")
    assert set(shop.keys) == {f"Bearer {KEY}"}
    shop.gate = 401
    await renewal(tester)
    await result_of(tester, "search", query="a")
    assert "HTTP 401" in log() and KEY not in log()


async def test_a_rotated_key_is_used_and_a_missing_one_is_named(shop, log):
    secrets = {"OTHER": "value"}
    tester = using(shop.url, secrets, headers={"Authorization": "${SHOP_KEY}"})
    assert await offered(tester) == []
    assert "SHOP_KEY is not set" in log()
    for secrets["SHOP_KEY"] in ("first", "second"):
        await result_of(tester, "search", query="a")
        assert shop.keys[-1] == secrets["SHOP_KEY"]


async def test_a_server_that_is_down_costs_only_its_tools(shop, log):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        tester = using(f"http://127.0.0.1:{not_listening.getsockname()[1]}/mcp")
        tester.bot.use_mcp(shop.url)
        assert await offered(tester) == ALL
    assert "gave no tools: ConnectError" in log()


async def test_a_failed_listing_is_tried_again_but_not_by_every_turn(shop):
    shop.gate, tester = 503, using(shop.url)
    assert await offered(tester) == []
    shop.gate = None
    assert await offered(tester) == []
    tester.bot.tool_servers[0]._list_again_at -= mcp.RETRY_SECONDS
    assert await offered(tester) == ALL


async def test_a_slow_server_joins_a_later_turn(shop, monkeypatch):
    monkeypatch.setattr(mcp, "PATIENCE_SECONDS", 0.01)
    shop.gate, tester = "wait", using(shop.url)
    assert await offered(tester) == []
    shop.opened.set()
    await renewal(tester)
    assert await offered(tester) == ALL


async def test_the_model_is_told_whether_a_failed_call_may_have_run(shop, monkeypatch):
    tester = using(shop.url)
    await offered(tester)
    shop.gate = 502
    assert await result_of(tester, "order", part="a") == UNKNOWN_OUTCOME
    with monkeypatch.context() as patch:
        patch.setattr(tool_calls, "TIMEOUT_SECONDS", 0.02)
        shop.gate = "wait"
        assert await result_of(tester, "order", part="a") == UNKNOWN_OUTCOME
    shop.opened.set()
    await renewal(tester)
    await asyncio.to_thread(shop.running.close)
    assert "nothing was done" in await result_of(tester, "order", part="a")


@pytest.mark.parametrize("shop", [True], indirect=True)
async def test_a_session_that_the_server_forgot_is_opened_again(shop):
    tester = using(shop.url)
    await offered(tester)
    shop.forgets_session = True
    assert await result_of(tester, "order", part="bell") == "Ordered"
    assert (shop.orders, shop.methods.count("initialize")) == (["bell"], 2)


async def test_a_changed_list_reaches_the_next_turn_and_not_this_one(shop):
    tester = using(shop.url)

    @tester.bot.command("twice")
    async def twice(ctx):
        await ctx.ai.stream_reply()
        shop.server.remove_tool("order")
        tester.bot.tool_servers[0]._list_again_at -= mcp.FRESH_SECONDS
        await tester.bot.tool_servers[0].list_tools(str)
        await renewal(tester)
        await ctx.ai.stream_reply()

    tester.model.answers += ["One", "Two"]
    await tester.send("/twice")
    assert [len(request.tools) for request in tester.model.requests] == [4, 4]
    assert await offered(tester) == ["fail", "picture", "search"]
    shop.server.remove_tool("picture")
    assert "picture" in await result_of(tester, "picture")
    await offered(tester)
    await renewal(tester)
    assert await offered(tester) == ["fail", "search"]


async def test_the_first_tool_of_a_name_wins_and_a_prefix_keeps_both(shop, log, monkeypatch):
    tester = using(shop.url, only=["search", "serach"])
    tester.bot.use_mcp(shop.url, only=["search"], prefix="shop_")

    @tester.bot.tool
    def search(query: str) -> str:
        return "mine"

    assert await result_of(tester, "search", query="a") == "mine"
    assert await result_of(tester, "shop_search", query="a") == "2 of a"
    assert "has no tool serach" in log() and "second tool search" in log()
    monkeypatch.setattr(toolbox, "MAX_TOOLS", 1)
    assert await offered(tester) == ["search"]


async def test_the_example_in_the_docs_works(shop):
    page, names = (Path(__file__).parents[2] / "docs/mcp.md").read_text(encoding="utf-8"), {}
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    exec(re.sub(r'https://[^"]+', shop.url, code), names)
    tester = BotTester(names["bot"], secrets={"TOOLS_KEY": KEY})
    assert await result_of(tester, "order", part="bell") == "Ordered"
    assert shop.keys[-1] == f"Bearer {KEY}"


async def test_the_session_ends_with_its_bot(shop):
    server = mcp.McpServer(shop.url, {}, None, "")
    await server.list_tools(str)
    session = server._session()
    del server
    gc.collect()
    await asyncio.sleep(0)
    assert session.is_over


def test_a_bot_works_on_one_event_loop_after_another(shop):
    bot = using(shop.url).bot
    for _ in range(2):
        assert asyncio.run(result_of(BotTester(bot), "search", query="a")) == "2 of a"
    assert shop.methods.count("tools/list") == len(bot.tool_servers[0]._loops) == 1


def test_names_and_schemas_become_ones_that_providers_take():
    names = ["a.b", "a_b", "a/b", "3d", "поиск", "слово", "x" * 70, "x" * 71, "get-item"]
    schema = {"type": "object", "anyOf": [{"required": ["id"]}]}
    specs = specs_of([types.Tool(name=name, input_schema=schema) for name in names], "")
    assert len({spec.name for spec in specs}) == len(names)
    assert all(re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_]{0,63}", spec.name) for spec in specs)
    assert (specs[1].name, specs[-1].name) == ("a_b", "get_item")
    assert specs[0].parameters == {"type": "object", "properties": {}}
    assert '"required": ["id"]' in specs[0].description


def test_a_result_without_text_is_still_told():
    image = types.ImageContent(data="MQ==", mime_type="image/png")
    result = types.CallToolResult(content=[image], structured_content={"é": 1})
    assert text_of(result) == '[Content of type image is left out.]\n{"é": 1}'


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"url": "npx SECRET"}, "starts with https://"),
        ({"headers": {"A": "SECRET\nB"}}, "one line of ASCII"),
        ({"headers": {"A": None}}, "names and values"),
        ({"only": "search"}, "a list of tool names"),
        ({"prefix": "shop."}, "letters, digits or _"),
    ],
)
def test_a_mistake_is_named_at_load(options, problem):
    with pytest.raises((TypeError, ValueError), match=problem) as caught:
        Bot().use_mcp(**{"url": "http://127.0.0.1/mcp"} | options)
    assert "SECRET" not in str(caught.value)


def test_a_missing_package_is_named_at_load(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    monkeypatch.delitem(sys.modules, "driplet.agent.mcp")
    with pytest.raises(ImportError, match=r"add mcp\S* to functions/requirements\.txt"):
        Bot().use_mcp("http://127.0.0.1/mcp")


@pytest.mark.parametrize(
    ("confirm", "question"),
    [
        ({"order": "Order a {part}?"}, "Order a bell?"),
        (["order"], "Go ahead with order?\npart: bell"),
        (True, "Go ahead with order?\npart: bell"),
        (["oder"], "Go ahead with order?\npart: bell"),
    ],
)
async def test_a_tool_that_needs_a_yes_waits_for_it_even_if_it_is_misnamed(shop, confirm, question):
    tester = using(shop.url, confirm=confirm)
    tester.model.answers += [[ToolCall("1", "order", '{"part": "bell"}')], "Done"]
    assert (await tester.send("go"), shop.orders) == ([question], [])
    assert (await tester.tap("Yes"), shop.orders) == (["Done"], ["bell"])
