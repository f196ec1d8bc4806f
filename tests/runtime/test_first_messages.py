"""What can keep a new bot's first message from its answer."""

import asyncio
from types import SimpleNamespace

import pytest

from driplet import Bot
from driplet.channels.phones import as_written
from driplet.channels.registry import switched_on
from driplet.chat.errors import Unavailable
from driplet.local.mistakes import silent_mistakes
from driplet.runtime.services import RECHECK_SECONDS, Services
from driplet.runtime.settings import Settings
from driplet.runtime.worker import Worker
from tests.runtime.test_intake import echo_bot
from tests.web.site import ChatFunction, web_world
from tests.world import World

pytestmark = pytest.mark.looptime

# WhatsApp's form of a number, and the one that its owner writes.
NUMBERS = [
    ("5215512345678", "525512345678"),
    ("5491123456789", "541123456789"),
    ("553187654321", "5531987654321"),
    ("15550002222", "15550002222"),
]


def chat_of(world, phone, **options):
    return world.chat("whatsapp", country=phone[:3], id=phone[3:], **options)


@pytest.mark.parametrize(("phone", "written"), NUMBERS)
async def test_a_tester_of_metas_test_number_is_answered_once(phone, written):
    world = World(echo_bot(0))
    world.sims["whatsapp"].account.allow_list = {written: phone}
    assert await world.ask(chat_of(world, phone), "m") == ["m"]


async def test_a_stranger_to_the_test_number_fails_with_the_cause():
    world = World(echo_bot(0))
    world.sims["whatsapp"].account.allow_list = {}
    assert await world.ask(chat_of(world, NUMBERS[0][0]), "m") == []
    assert "allow list" in str(await world.failures())


async def test_a_live_number_writes_to_the_number_that_whatsapp_gave():
    world = World(echo_bot(0))
    chat = chat_of(world, "5215512345678")
    await world.ask(chat, "m")
    assert [call.payload["to"] for call in chat.calls if call.kind == "send"] == ["+5215512345678"]


@pytest.mark.parametrize("number", ["525512345678", "553132654321", "5531987654321", "521551234"])
def test_other_numbers_are_written_as_they_are(number):
    assert as_written(number) == number


@pytest.mark.parametrize(("phone", "written"), NUMBERS[::3])
async def test_allowed_users_takes_a_phone_number_in_any_form(phone, written):
    world = World(echo_bot(0))
    chat = chat_of(world, phone)
    for entry in (f"whatsapp:{written}9", f"telegram:{phone}", f"whatsapp:US.{phone}"):
        world.settings["ALLOWED_USERS"] = entry
        assert await world.ask(chat, "m") == []
    for count, entry in enumerate((phone, f"+{written}", f"+{written[:2]}({written[2:]})"), 1):
        world.settings["ALLOWED_USERS"] = f"WhatsApp:{entry}"
        assert await world.ask(chat, "m") == ["m"] * count
    assert await world.ask(world.chat("whatsapp", has_phone=False), "m") == []


@pytest.mark.parametrize(
    "entry", ["telegram:@ann", "instagram:ann", "discord:ann", "slack:@ann", "whatsapp:07700900123"]
)
def test_an_entry_that_can_match_nobody_is_a_mistake(entry):
    good = "whatsapp:+1(555)000-2222 whatsapp:US.7 slack:U1 telegram:* web:ann@example.com"
    [mistake] = silent_mistakes(Settings({"ALLOWED_USERS": f"{good} {entry}"}))
    assert repr(entry) in mistake


@pytest.fixture
def ssm(monkeypatch):
    """What the instances read as their stored settings. `reads` counts how often."""

    class Stored(dict):
        reads = 0

    def read_parameters(*arguments):
        stored.reads += 1
        return dict(stored)

    async def in_this_thread(function):
        return function()

    stored = Stored()
    monkeypatch.setattr("driplet.runtime.services.read_parameters", read_parameters)
    monkeypatch.setattr("asyncio.to_thread", in_this_thread)
    monkeypatch.setattr(Services, "_ssm", None)
    return stored


async def test_a_warm_webhook_takes_a_secret_that_was_just_stored(ssm):
    world = World(echo_bot(0), DRIPLET_SECRETS_PATH="/driplet/shop")
    del world.settings["META_VERIFY_TOKEN"]
    telegram_secret = world.settings.pop("TELEGRAM_WEBHOOK_SECRET")
    query = {"hub.mode": "subscribe", "hub.challenge": "7", "hub.verify_token": "new"}
    for _ in range(20):
        assert (await world.http.get("/webhooks/whatsapp", params=query)).status_code == 403
    assert ssm.reads == 1

    ssm["META_VERIFY_TOKEN"] = "new"
    await asyncio.sleep(RECHECK_SECONDS + 1)
    assert (await world.http.get("/webhooks/whatsapp", params=query)).text == "7"

    ssm["TELEGRAM_WEBHOOK_SECRET"] = telegram_secret
    await asyncio.sleep(RECHECK_SECONDS + 1)
    chat = world.chat()
    assert (await world.deliver(chat, chat.say("/stop"))).status_code == 200


def test_a_warm_worker_takes_a_channel_that_was_just_switched_on(ssm, monkeypatch, tmp_path):
    async def run_job(services, bot, job):
        return len(switched_on(services.settings))

    monkeypatch.setattr("driplet.runtime.worker.run_job", run_job)
    monkeypatch.setattr("driplet.runtime.worker.start_bot", lambda *_: Bot)
    now = [0.0]
    services = Services({"DRIPLET_SECRETS_PATH": "/driplet/shop"}, lambda: now[0])
    monkeypatch.setattr("driplet.runtime.worker.start_services", lambda: services)
    services.read_secrets()
    worker, context = Worker(tmp_path), SimpleNamespace(get_remaining_time_in_millis=lambda: 1000)
    ssm["DISCORD_PUBLIC_KEY"], now[0] = "0" * 64, RECHECK_SECONDS + 1
    with worker.runner:
        assert worker({"conversation": "discord:1", "entry": "1 a"}, context) == {"wait": 1}


async def test_a_new_origin_passes_the_preflight_within_two_minutes(ssm):
    http = ChatFunction(web_world(DRIPLET_SECRETS_PATH="/driplet/shop")).http
    asking = {"origin": "https://shop.example", "access-control-request-method": "POST"}
    assert (await http.options("/chat", headers=asking)).status_code == 400
    ssm["WEB_ALLOWED_ORIGINS"] = "https://shop.example"
    await asyncio.sleep(121)
    assert (await http.options("/chat", headers=asking)).status_code == 200


async def test_a_page_token_that_may_only_send_still_finds_that_meta_is_up():
    world = World()
    channel, sim = world.services.channel("messenger"), world.sims["messenger"]
    await channel.ping(None)
    assert [call.status for call in sim.calls] == [400]
    sim.account.tokens.clear()
    with pytest.raises(Unavailable, match="rejected the token"):
        await channel.ping(None)


async def test_instagram_login_with_only_metas_secret_logs_the_cause(monkeypatch):
    warnings = []
    monkeypatch.setattr("driplet.runtime.webhook.logger.warning", warnings.append)
    world = World(echo_bot(0), INSTAGRAM_APP_SECRET="")
    chat = world.chat("instagram")
    assert (await world.deliver(chat, chat.say("m"))).status_code == 401
    assert "INSTAGRAM_APP_SECRET" in warnings[0]
