import asyncio
import json
import time
from email import message_from_bytes
from unittest.mock import Mock

import hikari
import pytest

from driplet.chat.errors import MarkupRefused, MessageGone, RateLimited, Refused, SendError
from driplet.chat.incoming import StopPress
from driplet.chat.target import Outgoing
from tests.channels.rig import DISCORD_KEY, Rig, discord_command

USER_INSTALLED = discord_command(authorizing_integration_owners={"1": "7"})
LONG = "🌲" * 1001


@pytest.fixture
def rig():
    return Rig("discord")


def upload(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    body, file = message_from_bytes(head + request.content).get_payload()
    return json.loads(body.get_payload(decode=True)), file.get_payload(decode=True).decode()


@pytest.mark.parametrize(("signed", "valid"), [(b'17{"type":1}', True), (b'18{"type":1}', False)])
async def test_hikari_agrees_on_signatures_and_the_ping(rig, signed, valid):
    body, signature = b'{"type":1}', DISCORD_KEY.sign(signed).signature
    judge = hikari.impl.InteractionServer(
        entity_factory=Mock(), rest_client=Mock(), public_key=DISCORD_KEY.verify_key.encode()
    )
    theirs = await judge.on_interaction(body, signature, b"17")
    headers = {"x-signature-ed25519": signature.hex(), "x-signature-timestamp": "17"}
    assert rig.channel.verify(headers, body) == (theirs.status_code == 200) == valid
    if valid:
        assert (await rig.channel.parse({"type": 1})).response == json.loads(theirs.payload)


def test_a_malformed_public_key_is_named():
    with pytest.raises(ValueError, match="DISCORD_PUBLIC_KEY"):
        Rig("discord", DISCORD_PUBLIC_KEY="abc")


@pytest.mark.parametrize(
    ("name", "expected"), [("ask", ("/x", None, "")), ("play", ("/play /x", "play", "/x"))]
)
async def test_ask_is_plain_text_and_other_commands_keep_their_name(rig, name, expected):
    intake = await rig.channel.parse(discord_command("/x", name=name))
    (message,) = intake.events
    assert (message.text, message.command, message.argument) == expected
    assert (intake.response, message.mergeable) == ({"type": 5}, False)
    other = await rig.message(discord_command(id="801"))
    assert other.conversation == message.conversation
    assert other.chat != message.chat


async def test_a_typed_stop_is_answered_at_once_and_in_private(rig):
    intake = await rig.channel.parse(discord_command(data={"name": "stop"}))
    assert intake.events[0].command == "stop"
    assert intake.response["type"] == hikari.ResponseType.MESSAGE_CREATE
    assert intake.response["data"]["flags"] == hikari.MessageFlag.EPHEMERAL


async def test_the_stop_button_names_its_stream_and_goes_with_the_final_text(rig):
    target = await rig.target(discord_command())
    sent = await target.send(Outgoing("a", final=False, can_stop=True, stream_id=9))
    custom_id = rig.body["components"][0]["components"][0]["custom_id"]
    row = hikari.impl.MessageActionRowBuilder()
    row.add_interactive_button(hikari.ButtonStyle.DANGER, custom_id, label="Stop")
    theirs = json.loads(json.dumps(row.build()[0]))
    theirs["components"][0].pop("disabled")
    assert rig.body["components"] == [theirs]

    click = discord_command(type=3, data={"custom_id": custom_id}, member={"user": {"id": "8"}})
    intake = await rig.channel.parse(click)
    assert (intake.events, intake.response) == ([StopPress("discord:20:7", 9, "8")], {"type": 6})
    await target.edit(sent, Outgoing("ab", can_stop=True))
    assert rig.body["components"] == []


async def test_no_send_or_edit_pings_or_unfurls(rig):
    target = await rig.target(discord_command())
    options = {"allowed_mentions": {"parse": ["everyone"], "users": ["7"]}}
    for position in (0, 1):
        sent = await target.send(Outgoing("@everyone", position=position, options=options))
        await target.edit(sent, Outgoing("@everyone!"))
    assert rig.calls == ["PATCH @original"] * 2 + ["POST SECRET-discord", "PATCH 900"]
    for body in (json.loads(request.content) for request in rig.requests):
        assert body["allowed_mentions"] == {"parse": []}
        assert body["flags"] == hikari.MessageFlag.SUPPRESS_EMBEDS


@pytest.mark.looptime
async def test_an_early_404_is_retried_but_not_for_ever(rig):
    for _ in range(3):
        rig.answer(404, {"code": 10015})
    assert await (await rig.target(discord_command())).send(Outgoing("a")) == "@original"
    for _ in range(100):
        rig.answer(404, {"code": 10015})
    start = asyncio.get_running_loop().time()
    with pytest.raises(Refused):
        await (await rig.target(discord_command())).send(Outgoing("a"))
    assert 10 < asyncio.get_running_loop().time() - start < 15


async def test_an_expired_token_is_refused_without_a_call(rig, monkeypatch):
    target = await rig.target(discord_command())
    later = time.time() + 901
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(Refused, match="15 minutes"):
        await target.send(Outgoing("a"))
    assert rig.calls == []


@pytest.mark.looptime
async def test_an_empty_bucket_is_not_called_until_it_refills(rig):
    target = await rig.target(discord_command())
    rig.answer(200, {}, headers={"x-ratelimit-remaining": "0", "x-ratelimit-reset-after": "1.5"})
    sent = await target.send(Outgoing("a"))
    with pytest.raises(RateLimited) as caught:
        await target.edit(sent, Outgoing("b"))
    assert (caught.value.retry_after, len(rig.calls)) == (pytest.approx(1.5), 1)
    await asyncio.sleep(caught.value.retry_after)
    await target.edit(sent, Outgoing("b"))
    assert rig.body["content"] == "b"


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [
        (429, None, RateLimited),
        (404, 10008, MessageGone),
        (401, 50027, Refused),
        (400, 50035, MarkupRefused),
    ],
)
async def test_errors_are_sorted(rig, status, code, kind):
    rig.answer(status, {"code": code, "retry_after": 1.25})
    with pytest.raises(SendError) as caught:
        await (await rig.target(discord_command())).edit("900", Outgoing("a"))
    assert type(caught.value) is kind
    assert getattr(caught.value, "retry_after", 1.25) == 1.25


async def test_a_deleted_placeholder_costs_no_answer_and_dismissing_it_succeeds(rig):
    target = await rig.target(discord_command())
    rig.answer(404, {"code": 10008})
    rig.answer(404, {"code": 10008})
    await target.dismiss()
    assert await target.send(Outgoing("a")) == "900"
    assert rig.calls == ["DELETE @original", "PATCH @original", "POST SECRET-discord"]


async def test_the_last_allowed_message_takes_the_rest_as_a_file_once(rig):
    assert (await rig.target(discord_command())).capabilities.max_messages is None
    target = await rig.target(USER_INSTALLED)
    assert target.capabilities.max_messages == 6
    sent = await target.send(Outgoing("a", position=5, final=False))
    await target.edit(sent, Outgoing(LONG, final=False))
    await target.edit(sent, Outgoing(LONG))
    body, file = upload(rig.requests[-1])
    assert (len(rig.calls), file, body["allowed_mentions"]) == (2, LONG, {"parse": []})


@pytest.mark.parametrize("position", [6, 3])
async def test_a_message_past_the_cap_is_added_to_the_first_as_a_file(rig, position):
    target = await rig.target(USER_INSTALLED)
    if position < 6:
        rig.answer(400, {"code": 40094})
    sent = await target.send(Outgoing("a", position=position, final=False))
    await target.edit(sent, Outgoing("all of it"))
    body, file = upload(rig.requests[-1])
    assert (rig.calls[-1], file) == ("PATCH @original", "all of it")
    assert "content" not in body


async def test_an_upload_lists_the_files_that_stay_and_replaces_its_own(rig):
    files = [{"id": "61", "filename": "reply-6.md"}, {"id": "71", "filename": "reply-7.md"}]
    rig.answer(200, {"attachments": files})
    await (await rig.target(USER_INSTALLED)).send(Outgoing("again", position=7))
    body, _ = upload(rig.requests[-1])
    assert body["attachments"] == [{"id": "61"}, {"id": 0, "filename": "reply-7.md"}]
