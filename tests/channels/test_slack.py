import time
from unittest.mock import Mock

import pytest
from slack_sdk.signature import SignatureVerifier

from driplet.chat.errors import (
    MarkupRefused,
    MessageGone,
    RateLimited,
    RefusedByUser,
    SendError,
    Unavailable,
)
from driplet.chat.target import Outgoing
from tests.channels.rig import Rig, slack_event


@pytest.fixture
def rig():
    return Rig("slack")


def mention(text="<@UBOT> hi", **fields):
    return slack_event(text, type="app_mention", channel="C1", channel_type=None, **fields)


@pytest.mark.parametrize(("age", "valid"), [(0, True), (300, True), (301, False), (-301, False)])
def test_slack_sdk_agrees_on_signatures_and_their_window(rig, monkeypatch, age, valid):
    monkeypatch.setattr(time, "time", lambda: 1700000000 + age)
    judge, body = SignatureVerifier("signing-secret", Mock(now=time.time)), '{"a":"é"}'.encode()
    headers = {
        "x-slack-request-timestamp": "1700000000",
        "x-slack-signature": judge.generate_signature(timestamp="1700000000", body=body),
    }
    assert rig.channel.verify(headers, body) == judge.is_valid_request(body, headers) == valid
    assert not rig.channel.verify(headers, body + b" ")


async def test_url_verification_returns_the_challenge(rig):
    intake = await rig.channel.parse({"type": "url_verification", "challenge": "c"})
    assert intake.response == {"challenge": "c"}


async def test_one_message_has_one_id_under_any_event_id(rig):
    assert await rig.message(mention()) == await rig.message(mention() | {"event_id": "Ev2"})


async def test_a_mention_is_answered_in_its_thread_and_a_stop_there_finds_it(rig):
    asked = await rig.message(mention(ts="1.1"))
    stop = await rig.message(mention("<@UBOT> /stop", ts="2.2", thread_ts="1.1"))
    assert (stop.command, stop.conversation) == ("stop", asked.conversation)
    await rig.channel.target(asked).send(Outgoing("x", "slack"))
    assert rig.body["thread_ts"] == "1.1"
    assert rig.body["unfurl_links"] is rig.body["unfurl_media"] is False


async def test_direct_messages_are_one_conversation(rig):
    first, second = [await rig.message(slack_event(ts=ts)) for ts in ("1.1", "2.2")]
    assert first.conversation == second.conversation
    elsewhere = await rig.message(mention())
    assert first.chat != elsewhere.chat
    assert {rig.channel.target(each).capabilities.account for each in (first, elsewhere)} == {"T1"}
    await rig.channel.target(first).send(Outgoing("x"))
    assert "thread_ts" not in rig.body


@pytest.mark.parametrize(
    "fields",
    [
        {"bot_id": "B1"},
        {"user": "UBOT"},
        {"subtype": "message_changed"},
        {"type": "app_mention", "edited": {"ts": "2.2"}},
        {"type": "reaction_added"},
        {"channel": "C1", "channel_type": "channel"},
    ],
)
async def test_bots_edits_reactions_and_channel_talk_are_no_event(rig, fields):
    assert await rig.events(slack_event(**fields)) == []


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        ("is <@UBOT> 1 &lt; 2 &amp;&amp; &amp;lt; &copy;", "is 1 < 2 && &lt; &copy;"),
        ("<@U9> in <#C1|general> <!here>", "@U9 in #general @here"),
        ("<http://a.example|a.example> <mailto:b@c.example|b@c.example>", "a.example b@c.example"),
        ("<https://a.example?b&amp;c|the map>", "the map (https://a.example?b&c)"),
    ],
)
async def test_inbound_text_reads_as_it_was_typed(rig, sent, typed):
    assert (await rig.message(mention(sent))).text == typed


async def test_a_shared_file_keeps_its_text(rig):
    message = await rig.message(slack_event("see", subtype="file_share", files=[{"id": "F1"}]))
    assert (message.kind, message.text) == ("file", "see")


async def test_plain_text_cannot_ping_and_still_fits(rig):
    target = await rig.target(mention())
    sent = await target.send(Outgoing("<!channel> &", "plain"))
    assert rig.body["text"] == "&lt;!channel&gt; &amp;"
    full = "<!here>&" * 500
    await target.edit(sent, Outgoing(full, "plain"))
    assert "<" not in rig.body["text"]
    assert rig.body["text"] == "[!here>&" * 500
    await target.edit(sent, Outgoing("&lt;", "slack"))
    assert rig.body["text"] == "&lt;"


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("ratelimited", RateLimited),
        ("token_revoked", Unavailable),
        ("internal_error", Unavailable),
        ("edit_window_closed", MessageGone),
        ("not_in_channel", RefusedByUser),
        ("is_archived", RefusedByUser),
        ("msg_too_long", MarkupRefused),
    ],
)
async def test_errors_come_with_status_200_and_are_sorted(rig, code, kind):
    rig.answer(200, {"ok": False, "error": code})
    with pytest.raises(SendError) as caught:
        await (await rig.target(mention())).edit("1.1", Outgoing("x"))
    assert type(caught.value) is kind


async def test_deleting_what_is_gone_succeeds(rig):
    rig.answer(200, {"ok": False, "error": "message_not_found"})
    await (await rig.target(mention())).delete("1.1")
    assert rig.calls == ["POST chat.delete"]
