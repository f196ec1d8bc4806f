"""`Telegram`, `Slack` and `WhatsApp` as targets of `stream_text`, against the simulators."""

import asyncio
import gc
import json
import logging
import re
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import pytest

from driplet import File, Slack, Telegram, Unavailable, WhatsApp, stream_text
from driplet.channels import connections
from driplet.delivery import standalone
from driplet.local.simulators import SIMULATORS, DropConnection, RateLimit, transport
from driplet.local.simulators.whatsapp_chat import NUMBER_ID
from tests.loopback import served
from tests.sources.model_server import ModelServer
from tests.sources.wire import Round

virtual = pytest.mark.looptime
every_platform = pytest.mark.parametrize("name", ["telegram", "slack", "whatsapp"])
WORDS = [f"word{n} " for n in range(30)]
TEXT = "".join(WORDS).strip()


async def slowly(words=WORDS):
    for word in words:
        await asyncio.sleep(0.2)
        yield word


@pytest.fixture(autouse=True)
def no_earlier_streams(monkeypatch):
    """Each test's virtual clock starts again."""
    monkeypatch.setattr(standalone, "_kept", [])
    monkeypatch.setattr(standalone, "_by_key", type(standalone._by_key)())


class Stage:
    def __init__(self, name):
        self.name, self.sim = name, SIMULATORS[name](clock=asyncio.get_running_loop().time)
        self.token = next(v for k, v in self.sim.credentials.items() if k.endswith(TOKENS))
        self.http = httpx.AsyncClient(transport=transport(self.sim.app))

    def account(self, token=None, **options):
        kind, *more = ACCOUNTS[self.name]
        return kind(token or self.token, *more, api_url="http://sim", http=self.http, **options)

    def open(self, *arguments, **options):
        chat = self.sim.open_chat(*arguments, **options)
        chat.say("hello")
        return chat

    def target(self, chat, **options):
        """A new account and target each time, as a handler would make them."""
        if self.name == "whatsapp":
            return self.account().chat(chat.id if chat.group else chat.phone, group=chat.group)
        return self.account().chat(chat.id, **options)


TOKENS = ("BOT_TOKEN", "ACCESS_TOKEN")
ACCOUNTS = {"telegram": (Telegram,), "slack": (Slack,), "whatsapp": (WhatsApp, NUMBER_ID)}


def shown(chat):
    return [message.text for message in chat.messages]


@virtual
@pytest.mark.parametrize("name", ["telegram", "slack", "whatsapp"])
async def test_a_stream_can_end_with_a_file_and_buttons_that_keep_their_ids(name):
    stage = Stage(name)
    stage.sim.uploads.url = "http://sim"
    chat, extras = stage.open(), {"files": [File(b"%PDF", "a.pdf")], "buttons": {"pay:7": "Pay"}}
    await stream_text(stage.target(chat), ["Your invoice."], **extras)
    assert [file.data for m in chat.messages for file in m.attachments] == [b"%PDF"]
    assert [choice.data for m in chat.messages for choice in m.choices] == ["pay:7"]


@virtual
@pytest.mark.parametrize(
    ("name", "group", "preview"),
    [
        ("telegram", False, {"draft"}),
        ("telegram", True, {"edit"}),
        ("slack", False, {"edit"}),
        ("slack", True, {"edit"}),
        ("whatsapp", False, set()),
        ("whatsapp", True, set()),
    ],
)
async def test_a_reply_streams_in_the_way_that_the_chat_allows(name, group, preview):
    stage = Stage(name)
    chat = stage.open(group)
    await stream_text(stage.target(chat), slowly())
    assert " ".join(shown(chat)) == TEXT
    assert {call.kind for call in chat.calls} - {"typing", "send"} == preview
    assert not [call for call in stage.sim.calls if call.refusal]


@virtual
@pytest.mark.parametrize(("named", "strategy"), [(True, "native"), (False, "edit")])
async def test_a_slack_channel_streams_natively_to_a_named_person(named, strategy):
    stage = Stage("slack")
    chat = stage.open(group=True)
    asker = {key: chat.posts[0][key] for key in ("user", "team") if named}
    result = await stream_text(stage.target(chat, thread=chat.thread_ts, **asker), slowly())
    assert (shown(chat), result.strategy, chat.streaming) == ([TEXT], strategy, [])


@virtual
@every_platform
async def test_a_long_reply_is_cut_to_the_platforms_limit(name):
    stage, text = Stage(name), "Some **bold** words here. " * 400
    chat = stage.open()
    await stream_text(stage.target(chat), [text])
    assert len(shown(chat)) > 2
    assert " ".join(shown(chat)).replace("*", "") == text.replace("*", "").strip()


@virtual
@pytest.mark.parametrize("group", [False, True])
async def test_a_telegram_topic_gets_the_reply(group):
    stage = Stage("telegram")
    general = stage.open(group)
    topic = general.open_topic(7)
    await stream_text(stage.target(general, topic=7), slowly())
    await stream_text(stage.target(general, topic=1), ["General"])
    assert (shown(topic), shown(general)) == ([TEXT], ["General"])


@virtual
async def test_telegram_can_send_rich_messages():
    stage = Stage("telegram")
    chat = stage.open()
    await stream_text(stage.account(rich=True).chat(str(chat.id)), ["# Title"])
    assert [call.rich for call in chat.calls if call.kind == "send"] == [True]


@virtual
async def test_a_slack_thread_gets_the_reply():
    stage = Stage("slack")
    chat = stage.sim.open_chat(True)
    ts = json.loads(chat.say("hello").body)["event"]["ts"]
    await stream_text(stage.target(chat, thread=ts), slowly())
    assert [(message.text, message.reply_to) for message in chat.messages] == [(TEXT, ts)]


@virtual
async def test_whatsapp_takes_any_id_of_a_user_and_shows_typing():
    stage = Stage("whatsapp")
    chat = stage.open()
    (asked,) = stage.sim.inbound
    for id in (chat.user_id, chat.phone, int(chat.phone), f"+{chat.phone[:2]} {chat.phone[2:]}"):
        await stream_text(stage.account().chat(id, answering=asked), slowly(["Hi"] * 9))
    assert shown(chat) == ["Hi" * 9] * 4
    assert "typing" in {call.kind for call in chat.calls}


@virtual
@every_platform
async def test_no_report_is_waited_for_after_a_lost_answer(name):
    stage = Stage(name)
    chat = stage.open()
    stage.sim.inject(DropConnection(), chat, kinds="send")
    assert not stage.target(chat).capabilities.reports_sends
    assert (await stream_text(stage.target(chat), ["Hi"])).text == "Hi"
    assert "Hi" in shown(chat)


@virtual
@pytest.mark.parametrize(
    ("name", "group", "replies"),
    [("telegram", True, 25), ("slack", True, 8), ("whatsapp", False, 50)],
)
@pytest.mark.parametrize("at_once", [False, True])
async def test_new_targets_for_one_chat_share_its_limits(name, group, replies, at_once):
    stage = Stage(name)
    chat = stage.open(group)
    streams = (stream_text(stage.target(chat), [f"Reply {n}"]) for n in range(replies))
    if at_once:
        await asyncio.gather(*streams)
    for stream in streams:
        await stream
    assert len(chat.messages) == replies
    assert not [call for call in chat.calls if call.rate_limited]


@virtual
async def test_a_ledger_goes_once_it_limits_nothing_but_not_during_a_pause():
    stage = Stage("telegram")
    paused, *others = (stage.open() for _ in range(20))
    stage.sim.inject(RateLimit(5000), paused)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(stream_text(stage.target(paused), ["Hi"]), 1)
    started = asyncio.get_running_loop().time()
    for chat in others:
        await stream_text(stage.target(chat), ["Hi"])
    assert asyncio.get_running_loop().time() - started < 1
    await asyncio.sleep(60)
    await stream_text(stage.target(others[0]), ["Hi"])
    gc.collect()
    assert len(standalone._by_key) == len(standalone._kept) == 2


@virtual
@every_platform
async def test_the_token_is_in_no_repr_log_or_error(name, caplog):
    caplog.set_level(logging.DEBUG)
    stage, token = Stage(name), "123:WRONG-token"
    account = stage.account(f" {token}\r\n")
    target = account.chat(stage.open().id)
    with pytest.raises(Unavailable, match="rejected the token") as caught:
        await stream_text(target, ["Hi"])
    seen = (account, vars(account), target, vars(target), traceback.format_exception(caught.value))
    assert "WRONG" not in repr(seen) + caplog.text


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: Telegram(None), "the token must be a str"),
        (lambda: Telegram("Bearer SECRET"), "no spaces"),
        (lambda: Telegram("1:a", api_url="SECRET"), "api_url must start"),
        (lambda: Telegram("1:a", http=lambda: None), "httpx.AsyncClient"),
        (lambda: Telegram("1:a").chat("@SECRET"), "is a number"),
        (lambda: Telegram("1:a").chat(True), "got bool"),
        (lambda: Slack("a").chat("U123"), "starts with C, D or G"),
        (lambda: Slack("a").chat("C1", thread=1700000000.0001), "as a str"),
        (lambda: WhatsApp("a", "+15550001111"), "not the number itself"),
        (lambda: WhatsApp("a", 1).chat(""), "a phone number"),
    ],
)
def test_a_mistake_is_named_at_once(make, problem):
    with pytest.raises((TypeError, ValueError), match=problem) as caught:
        make()
    assert "SECRET" not in str(caught.value)


def test_each_event_loop_has_one_client_and_closes_it():
    sim = SIMULATORS["telegram"]()
    chats = [sim.open_chat() for _ in range(4)]
    with served(sim.app) as url, ThreadPoolExecutor(2) as threads:
        telegram = Telegram(sim.credentials["TELEGRAM_BOT_TOKEN"], api_url=url)

        async def answer(chat):
            await stream_text(telegram.chat(chat.id), ["One"])
            client = connections.client_of_this_loop()
            await stream_text(telegram.chat(chat.id), ["Two"])
            assert client is connections.client_of_this_loop() and not client.is_closed
            return client

        clients = list(threads.map(lambda chat: asyncio.run(answer(chat)), chats))
    assert [shown(chat) for chat in chats] == [["One", "Two"]] * 4
    assert len(set(clients)) == 4 and all(client.is_closed for client in clients)
    assert not set(clients) & {client for client, _ in connections._open.values()}


async def test_the_example_in_the_docs_answers_an_aiogram_update(monkeypatch):
    from aiogram import Bot

    page = (Path(__file__).parents[2] / "docs/library.md").read_text(encoding="utf-8")
    code, *_ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    stage, names = Stage("telegram"), {}
    topic = stage.open(True).open_topic(7)
    to_simulator = partial(Telegram, api_url="http://sim", http=stage.http)
    monkeypatch.setattr("driplet.Telegram", to_simulator)
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", stage.token)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    with ModelServer(Round(("It is ", "**sunny**."))) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        exec(code, names)
        update = json.loads(topic.say("Weather?").body)
        await names["dispatcher"].feed_raw_update(Bot(stage.token), update)
    assert shown(topic) == ["It is sunny."]
