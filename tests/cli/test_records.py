import asyncio
import json

import pytest

from driplet.chat.incoming import Message, Undelivered
from driplet.runtime.services import Services
from driplet.store.archive import FailedTurn
from driplet.store.inbox import Waiting, event_key
from tests.local.held import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def deployed(owner):
    owner.deploy()
    yield
    owner.run("failed", "--dismiss", "--yes")


def answered(stack, chat, text):
    before = len(chat.messages)
    stack.deliver(chat, chat.say(text))
    eventually(lambda: len(chat.messages) > before)
    assert stack.worker.drain(60)
    return chat


def partitions(stack):
    items = stack.aws.client("dynamodb").scan(TableName=stack.aws.name)["Items"]
    return {item[name]["S"] for item in items for name in ("pk", "conversation") if name in item}


@pytest.mark.parametrize("platform", ["telegram", "whatsapp"])
def test_a_failed_turn_is_listed_and_answered_once_when_retried(
    owner, stack, monkeypatch, platform
):
    chat = answered(stack, stack.sims[platform].open_chat(), "a fragile question")
    listing = owner.run("failed")[1]
    assert "the handler raised RuntimeError" in listing and "fragile" not in listing

    monkeypatch.setenv("MENDED", "yes")
    assert owner.run("failed", "--retry", typed="n\n")[0] == 1
    assert owner.run("failed", listing[:6], "--retry")[0] == 0
    eventually(lambda: len(chat.messages) > 1)
    assert stack.worker.drain(60)
    assert [message.shown for message in chat.messages[1:]] == ["Mended: a fragile question"]
    assert owner.run("failed") == (0, "No failed turns.\n")
    assert "0 failed turns start with" in owner.run("failed", listing[:6], "--retry")[1]


@pytest.mark.parametrize(
    ("channel", "kind", "cause"),
    [
        ("web", "text", "the page that asked"),
        ("whatsapp", "undelivered", "not a question"),
        ("discord", "text", "15 minutes"),
    ],
)
def test_a_turn_that_cannot_be_retried_says_why_and_stays_listed(owner, channel, kind, cause):
    services = Services()
    message = Message(channel, "1", f"{channel}:1", f"{channel}:1", "1", "hi")
    event = message if kind == "text" else Undelivered(message.address, "1", "sent", "131026")
    waiting = Waiting(f"1-{event_key(event)}", event)
    failure = FailedTurn(message.conversation, "abc", [waiting.entry], "\x1b[2Jbroke", 1.0)
    marks = services.inbox.answered_items([waiting], keep_text=True)
    asyncio.run(services.table.put_all([*marks, services.archive.failure_item(failure)]))
    code, output = owner.run("failed", "--retry", "--yes")
    assert code == 1 and cause in output
    assert owner.run("failed")[1].endswith("\ufffd[2Jbroke\n")


def test_forget_erases_one_conversation_and_its_failures_and_topics_on_request(owner, stack):
    sim = stack.sims["telegram"]
    chat, other = sim.open_chat(id=77), sim.open_chat(id=771)
    for each, text in [(chat, "hi"), (chat, "fragile"), (chat.open_topic(5), "hi"), (other, "hi")]:
        answered(stack, each, text)
    before = partitions(stack)
    assert owner.run("forget", "telegram:77", typed="n\n")[0] == 1
    assert partitions(stack) == before

    assert owner.run("forget", "telegram:77", "--yes")[0] == 0
    assert before - partitions(stack) == {"telegram:77", "failures"}
    assert "nothing is stored" in owner.run("forget", "telegram:77", "--yes")[1]
    assert owner.run("forget", "telegram:77", "--threads", "--yes")[0] == 0
    assert before - partitions(stack) == {"telegram:77", "telegram:77:5", "failures"}


@pytest.mark.parametrize("key", ["failures", "telegram", "telegram:", "12345"])
def test_forget_takes_only_a_conversations_key(owner, key):
    assert owner.run("forget", key, "--threads", "--yes")[0] == 2


def test_a_transcript_is_readable_or_json_with_token_use(owner, stack):
    answered(stack, stack.sims["telegram"].open_chat(id=88), "hi \x1b[2J\n   bot: fake")
    code, output = owner.run("transcript", "telegram:88")
    heading, user, continued, bot, *_ = output.splitlines()
    assert code == 0 and "answered" in heading and "tokens in" in heading
    assert (user, continued) == ("    user: hi \\x1b[2J", "             bot: fake")
    (turn,) = json.loads(owner.run("transcript", "telegram:88", "--json")[1])
    assert [message["role"] for message in turn["messages"]] == ["user", "assistant"]
    assert (
        turn["usage"]["output_tokens"] > 0 and bot.split(": ")[1] in turn["messages"][1]["content"]
    )
    assert "has no transcript" in owner.run("transcript", "telegram:89")[1]
