import asyncio
import json
import logging
import subprocess
import sys
from dataclasses import asdict

import httpx
import pytest

from driplet.channels.registry import PLATFORMS
from driplet.chat.errors import RateLimited, SendError, Unavailable
from driplet.chat.target import Outgoing
from driplet.store.table import pack
from tests.channels.rig import (
    SAYS,
    SETTINGS,
    Rig,
    discord_command,
    messenger_batch,
    slack_event,
    telegram_update,
    whatsapp_batch,
    whatsapp_item,
)

every_channel = pytest.mark.parametrize("name", PLATFORMS)
ODD_VALUES = [None, True, -1, 10**400, 1.5, float("nan"), "", "\ud83d", "9" * 5000, [], [[]], {}]
FULL_PAYLOADS = [
    *((name, says()) for name, says in SAYS.items()),
    (
        "telegram",
        telegram_update(
            None,
            caption="@drip_bot hi",
            caption_entities=[{"type": "mention", "offset": 0, "length": 9}],
            photo=[{"file_id": "f", "width": 9}],
            chat={"id": -9, "type": "supergroup"},
            is_topic_message=True,
            message_thread_id=3,
            reply_to_message={"from": {"id": 111}, "text": "x"},
        ),
    ),
    ("telegram", {"stopped_message_generation": {"chat": {"id": 42}, "draft_id": "7"}}),
    (
        "whatsapp",
        whatsapp_batch(
            whatsapp_item(type="image", image={"id": "9", "caption": "x"}),
            statuses=[
                {"id": "w", "status": "failed", "recipient_id": "1", "errors": [{"code": 4}]}
            ],
        ),
    ),
    ("messenger", messenger_batch(attachments=[{"type": "image"}])),
    ("discord", discord_command(type=3, data={"custom_id": "driplet:stop:7"})),
    (
        "discord",
        discord_command(
            type=3,
            data={"custom_id": "a", "values": ["v"]},
            message={"id": "5", "flags": 64, "components": [{"components": [{"custom_id": "a"}]}]},
        ),
    ),
    (
        "telegram",
        {
            "callback_query": {
                "id": "1",
                "from": {"id": 42},
                "data": "a",
                "message": {
                    "message_id": 5,
                    "chat": {"id": 42},
                    "reply_markup": {"inline_keyboard": [[{"text": "A", "callback_data": "a"}]]},
                },
            }
        },
    ),
    ("messenger", messenger_batch(quick_reply={"payload": "a"})),
    ("slack", slack_event(type="app_mention", thread_ts="1.2", files=[{}])),
]


def spoiled(value):
    """Copies of a JSON value, each with one part swapped for something odd."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key in value:
            yield from (value | {key: part} for part in spoiled(value[key]))
    elif isinstance(value, list):
        yield from ([part, *value[1:]] for item in value[:1] for part in spoiled(item))


async def failure(rig, name):
    target = await rig.target(SAYS[name]())
    with pytest.raises(SendError) as caught:
        await target.send(Outgoing("hello"))
    return caught.value


@pytest.mark.parametrize(("name", "payload"), FULL_PAYLOADS)
async def test_json_of_any_shape_gives_events_that_can_be_stored(name, payload):
    rig = Rig(name)
    assert await rig.events(payload)
    for odd in spoiled(payload):
        for event in await rig.events(odd):
            read = asdict(event) | {"raw": None}  # That one stays as the platform sent it.
            assert json.dumps(read, ensure_ascii=False, allow_nan=False).encode() and pack(
                asdict(event)
            )
            conversation = getattr(event, "address", event).conversation
            assert conversation.startswith(f"{name}:")
            assert len(conversation) < 1000


@every_channel
async def test_lone_surrogates_are_replaced_in_both_directions(name):
    rig = Rig(name)
    message = await rig.message(SAYS[name]("a\ud83db 🌲"))
    assert message.text == "a\ufffdb 🌲"
    await rig.channel.target(message.address).send(Outgoing("c\udc00d"))
    assert "c\ufffdd" in rig.requests[-1].content.decode()


@pytest.mark.parametrize("name", [name for name in PLATFORMS if name != "discord"])
@pytest.mark.parametrize(
    ("text", "command", "argument"),
    [
        ("/Play@bot a\nsong", "play", "a\nsong"),
        (" /stop", "stop", ""),
        ("/etc/hosts is missing", None, ""),
        ("try /stop", None, ""),
    ],
)
async def test_commands_read_the_same_everywhere(name, text, command, argument):
    message = await Rig(name).message(SAYS[name](text))
    assert (message.command, message.argument) == (command, argument)


@every_channel
@pytest.mark.parametrize("value", ["", "é", "\udcff", "sha256=é", "00" * 64])
def test_odd_signature_headers_are_refused(name, value):
    names = (
        "x-telegram-bot-api-secret-token x-hub-signature-256 x-signature-ed25519"
        " x-signature-timestamp x-slack-signature x-slack-request-timestamp"
    )
    channel = Rig(name).channel
    assert not channel.verify(dict.fromkeys(names.split(), value), b"{}")
    assert not channel.verify({}, b"{}")
    assert channel.handshake({"hub.mode": "subscribe", "hub.verify_token": value}) is None


@every_channel
@pytest.mark.parametrize(
    ("kind", "maybe_sent"),
    [
        (httpx.ConnectError, False),
        (httpx.ConnectTimeout, False),
        (httpx.LocalProtocolError, False),
        (httpx.ReadError, True),
        (httpx.RemoteProtocolError, True),
    ],
)
async def test_a_transport_error_is_unavailable_and_holds_no_secret(name, kind, maybe_sent):
    async def fail(request):
        raise kind(f"{request.url} {request.headers.get('authorization')}")

    rig = Rig(name)
    rig.script.append(fail)
    error = await failure(rig, name)
    assert (type(error), error.maybe_sent) == (Unavailable, maybe_sent)
    assert "SECRET" not in repr(error)
    assert error.__cause__ is error.__context__ is None


@every_channel
@pytest.mark.parametrize(("status", "maybe_sent"), [(502, True), (403, False), (307, False)])
async def test_a_page_from_a_proxy_is_unavailable_and_never_followed(name, status, maybe_sent):
    rig = Rig(name)
    rig.client.follow_redirects = True
    rig.answer(status, text="<html>", headers={"location": "https://elsewhere.example/"})
    error = await failure(rig, name)
    assert (type(error), error.maybe_sent, len(rig.requests)) == (Unavailable, maybe_sent, 1)


@every_channel
async def test_a_bare_429_waits_as_its_header_says(name):
    rig = Rig(name)
    rig.answer(429, headers={"retry-after": "17"})
    error = await failure(rig, name)
    assert (type(error), error.retry_after) == (RateLimited, 17)


@every_channel
@pytest.mark.looptime
async def test_an_answer_that_trickles_is_given_up_after_a_minute(name):
    async def trickle():
        while True:
            await asyncio.sleep(1)
            yield b" "

    rig = Rig(name)
    rig.answer(200, content=trickle())
    start = asyncio.get_running_loop().time()
    error = await failure(rig, name)
    assert (type(error), error.maybe_sent) == (Unavailable, True)
    assert asyncio.get_running_loop().time() - start == pytest.approx(60)


@every_channel
async def test_calls_are_not_logged_though_the_apps_own_are(name, caplog):
    caplog.set_level(logging.DEBUG)
    rig = Rig(name)
    await (await rig.target(SAYS[name]())).send(Outgoing("hello"))
    await rig.client.get("https://app.example/own")
    assert "SECRET" not in caplog.text
    assert [r.getMessage().split()[3] for r in caplog.records if r.name == "httpx"] == [
        "https://app.example/own"
    ]


@every_channel
async def test_send_options_arrive_as_extra_fields(name):
    rig = Rig(name)
    await (await rig.target(SAYS[name]())).send(Outgoing("hello", options={"extra": {"a": 1}}))
    assert rig.body["extra"] == {"a": 1}


def test_the_webhook_loads_no_http_client_markdown_or_unused_cryptography():
    program = f"""
import sys
from driplet.channels.registry import open_channel
def loaded():
    return [name for name in ("httpx", "driplet.text", "nacl") if name in sys.modules]
for name in ("telegram", "whatsapp", "messenger", "instagram", "slack", "discord"):
    open_channel(name, {SETTINGS}, None).verify({{}}, b"")
    print(loaded())
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.splitlines() == ["[]"] * 5 + ["['nacl']"], run.stderr
