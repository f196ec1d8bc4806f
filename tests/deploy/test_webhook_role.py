"""Anyone can reach the webhook, so its role allows what it does and little else."""

import re

import pytest

from driplet.channels.registry import PLATFORMS
from driplet.chat.incoming import SendReport
from driplet.local.dotenv import setting_names
from tests.deploy.template import ROOT, STACK, Resolved, context_of_write
from tests.world import WRITES, World

TEMPLATE = Resolved()
WEBHOOK = "WebhookFunction"
ACTIONS = {
    "get_item": "dynamodb:GetItem",
    "put_item": "dynamodb:PutItem",
    "update_item": "dynamodb:UpdateItem",
}


def may_read(name):
    arn = f"arn:aws:ssm:us-east-1:123456789012:parameter/driplet/{STACK}/{name}"
    return any(TEMPLATE.allows(WEBHOOK, a, arn) for a in TEMPLATE.actions(WEBHOOK) if "ssm:" in a)


def may_write(operation, request):
    action = ACTIONS.get(operation, operation)
    return TEMPLATE.allows(WEBHOOK, action, "Table.Arn", context_of_write(request))


def test_it_asks_for_each_setting_that_its_code_reads_and_may_read_no_other_secret():
    package = ROOT / "layers/shared/driplet"
    files = [*package.glob("channels/**/*.py"), *package.glob("runtime/*.py")]
    source = "".join(path.read_text("utf-8") for path in files)
    for_turns = re.compile(r"(LLM|STT|WEB|MAX|HISTORY|PAUSE|DISCORD_BOT|\w+_MESSAGES_PER)_")
    read = {name for name in setting_names() if f'"{name}"' in source and not for_turns.match(name)}
    asked = set(TEMPLATE.variables(WEBHOOK)["DRIPLET_READS"].split())
    assert read - asked == set()
    assert all(map(may_read, asked))
    assert not any(map(may_read, ("LLM_API_KEY", "STT_API_KEY", "WEB_TOKEN_SECRET", "SHOP_KEY")))


@pytest.mark.looptime
async def test_it_may_make_its_own_writes_and_none_of_the_workers_other_kinds(monkeypatch):
    async def script(request):
        yield "Here."

    world, own, others = World(script=script), [], []

    def note(instance, kind, detail):
        if kind == "store" and (instance is world.services or detail[0] in WRITES):
            (own if instance is world.services else others).append(detail)

    world.on_step = note
    for name in PLATFORMS:
        await world.say(chat := world.chat(name), "hello")
        await world.say(chat, "/stop")
        await world.ask(chat, "again")
    await world.services.inbox.add_report(SendReport("whatsapp:1", "tag", "id"))
    monkeypatch.setattr("driplet.store.inbox.MAX_LISTED", 1)
    for text in ("listed", "in the backlog"):
        await world.say(chat, text)
    assert any("ADD backlog" in request.get("UpdateExpression", "") for _, request in own)
    await world.settle()

    def refuse_to_start(conversation, entry):
        raise ConnectionError

    # Discord never delivers again, so a message that gets no job is taken back.
    world.start, chat = refuse_to_start, world.chat("discord")
    await world.deliver(chat, chat.say("hello"))
    assert any("DELETE inbox" in request.get("UpdateExpression", "") for _, request in own)
    assert [call for call in own if not may_write(*call)] == []

    allowed = (
        request.get("Item") or request["Key"] for op, request in others if may_write(op, request)
    )
    assert others
    kinds = {key["sk"]["S"].partition("#")[0] for key in allowed}
    assert kinds <= {"head", "message", "report"}  # The webhook writes these kinds too.
    assert not may_write("put_item", {"Item": {"pk": {"S": "failures"}, "sk": {"S": "1"}}})


def test_it_may_read_no_text():
    key = {"Key": {"pk": {"S": "telegram:1"}, "sk": {"S": "memory"}}}
    assert may_write("get_item", key | {"ProjectionExpression": "pk, sk, v, expires, inbox"})
    assert not may_write("get_item", key | {"ProjectionExpression": "pk, body"})
    assert not may_write("get_item", key)
