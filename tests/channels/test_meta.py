import hmac
import json

import httpx
import pytest
import pywa

from driplet.chat.attachment import AttachmentUnreadable
from driplet.chat.errors import MarkupRefused, RateLimited, Refused, SendError, Unavailable
from driplet.chat.target import Outgoing
from tests.channels.rig import JPEG, SAYS, Rig, messenger_batch, whatsapp_batch, whatsapp_item

META = ["whatsapp", "messenger", "instagram"]


@pytest.fixture
def rig():
    return Rig("whatsapp")


def signature(secret, body):
    return {"x-hub-signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()}


@pytest.mark.parametrize("name", META)
def test_the_raw_body_is_what_is_signed(name):
    body, channel = rb'{"a": "caf\u00e9"}', Rig(name).channel
    headers = signature("app-secret", body)
    assert pywa.utils.webhook_updates_validator("app-secret", body, *headers.values())
    assert channel.verify(headers, body)
    assert not channel.verify(headers, '{"a": "café"}'.encode())
    assert not Rig(name, META_APP_SECRET="").channel.verify(signature("", body), body)


def test_instagram_may_have_a_secret_of_its_own():
    channel = Rig("instagram", INSTAGRAM_APP_SECRET="own").channel
    assert channel.verify(signature("own", b"{}"), b"{}")
    assert not channel.verify(signature("app-secret", b"{}"), b"{}")


@pytest.mark.parametrize("name", META)
def test_the_handshake_returns_the_challenge_for_our_token(name):
    query = {"hub.mode": "subscribe", "hub.verify_token": "verify-token", "hub.challenge": "31"}
    assert Rig(name).channel.handshake(query) == "31"
    assert Rig(name).channel.handshake(query | {"hub.verify_token": "other"}) is None


@pytest.mark.parametrize("name", ["whatsapp", "messenger"])
@pytest.mark.parametrize(
    ("status", "code", "subcode", "kind"),
    [
        (400, 131056, None, RateLimited),
        (403, 4, None, RateLimited),
        (400, 613, 2534040, RateLimited),
        (400, 131016, None, Unavailable),
        (401, 190, 463, Unavailable),
        (401, 0, None, Unavailable),
        (400, 131047, None, Refused),
        (400, 10, 2018278, Refused),
        (400, 100, 2018001, Refused),
        (400, 100, 2534038, MarkupRefused),
    ],
)
async def test_errors_are_sorted_by_code_not_status(name, status, code, subcode, kind):
    rig = Rig(name)
    rig.answer(status, {"error": {"code": code, "error_subcode": subcode, "message": "private"}})
    with pytest.raises(SendError) as caught:
        await (await rig.target(SAYS[name]())).send(Outgoing("x"))
    assert type(caught.value) is kind
    assert "private" not in str(caught.value)
    if status == 401:
        assert not caught.value.maybe_sent
        assert f"{name.upper()}_ACCESS_TOKEN" in str(caught.value)


async def test_the_usage_header_sets_the_wait(rig):
    usage = json.dumps({"1": [{"estimated_time_to_regain_access": 19}]})
    rig.answer(400, {"error": {"code": 80007}}, headers={"x-business-use-case-usage": usage})
    with pytest.raises(RateLimited) as caught:
        await (await rig.target(SAYS["whatsapp"]())).send(Outgoing("x"))
    assert caught.value.retry_after == 19 * 60


async def test_a_batch_is_read_oldest_first_past_bad_items_and_across_numbers(rig):
    batch = whatsapp_batch(whatsapp_item("b", timestamp="9"), 7, {"type": "text"})
    batch["entry"] += [
        None,
        *whatsapp_batch(whatsapp_item("a", timestamp="8"), number="2/0")["entry"],
    ]
    first, second = await rig.events(batch)
    assert (first.text, second.text, first.sender_name) == ("a", "b", "A")
    assert first.conversation != second.conversation
    await rig.channel.target(first.address).send(Outgoing("x"))
    assert rig.requests[-1].url.raw_path == b"/v26.0/2%2F0/messages"


async def test_an_id_of_dots_is_never_called(rig):
    with pytest.raises(Refused):
        await (await rig.target(whatsapp_batch(whatsapp_item(), number=".."))).typing()
    assert rig.calls == []


@pytest.mark.parametrize(("phone", "to"), [("15550002222", "+15550002222"), (None, "US.7")])
async def test_we_send_what_pywa_sends_with_or_without_a_phone_number(rig, phone, to):
    theirs = []

    def record(request):
        theirs.append((request.url.path, json.loads(request.content)))
        contacts = [{"input": to, "wa_id": "1", "user_id": "US.7"}]
        body = {"success": True, "contacts": contacts, "messages": [{"id": "w"}]}
        return httpx.Response(200, json=body)

    session = httpx.Client(transport=httpx.MockTransport(record))
    judge = pywa.WhatsApp(phone_id="100", token="t", session=session)
    judge.indicate_typing("wamid.IN")
    judge.send_message(to, "hello", tracker="whatsapp:100/US.7")

    target = await rig.target(whatsapp_batch(whatsapp_item(**{"from": phone})))
    await target.typing()
    assert await target.send(Outgoing("hello")) == "wamid.OUT"
    assert [(r.url.path, json.loads(r.content)) for r in rig.requests] == theirs


async def test_reactions_edits_notices_and_receipts_are_no_event(rig):
    items = [whatsapp_item(type=kind) for kind in ("reaction", "edit", "revoke", "system")]
    items.append(whatsapp_item(type="unsupported", unsupported={"type": "edit"}))
    statuses = [
        {"id": "w", "status": s, "recipient_id": "1"} for s in ("sent", "delivered", "read")
    ]
    assert await rig.events(whatsapp_batch(*items, statuses=statuses)) == []


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("video", {"id": "9", "caption": "see"}, ("file", "see")),
        ("button", {"text": "Yes"}, ("text", "Yes")),
        ("interactive", {"list_reply": {"title": "Tea"}}, ("text", "Tea")),
    ],
)
async def test_captions_and_choices_keep_their_text(rig, kind, content, expected):
    message = await rig.message(whatsapp_batch(whatsapp_item(type=kind, **{kind: content})))
    assert (message.kind, message.text) == expected


@pytest.mark.parametrize(("code", "wait"), [(131056, 6), (131047, None)])
async def test_a_failed_status_joins_its_conversation_though_it_names_only_a_phone(rig, code, wait):
    asked = await rig.message(SAYS["whatsapp"]())
    sent = await rig.channel.target(asked.address).send(Outgoing("x"))
    first_try = rig.body
    status = {
        "id": sent,
        "status": "failed",
        "recipient_id": "15550002222",
        "errors": [{"code": code}],
        "biz_opaque_callback_data": first_try["biz_opaque_callback_data"],
    }
    report = await rig.message(whatsapp_batch(statuses=[status]))
    assert (report.message_id, report.surely_ours, report.by_user) == (sent, True, False)
    assert (report.address.conversation, report.address.chat) == (asked.conversation, asked.chat)
    assert (report.cause.split()[0], report.retry_after) == (str(code), wait)
    await rig.channel.target(report.address).typing()
    await rig.channel.target(report.address).send(Outgoing("x"))
    assert (len(rig.requests), rig.body) == (2, first_try)


async def download(rig):
    message = await rig.message(whatsapp_batch(whatsapp_item(type="image", image={"id": "9"})))
    return await rig.channel.download(message.attachments[0].sources[0], 100)


async def test_a_photo_is_fetched_from_meta_with_the_token(rig):
    rig.answer(200, {"url": "https://lookaside.fbsbx.com/a?mid=9", "file_size": 100})
    rig.answer(200, content=JPEG)
    assert await download(rig) == JPEG
    assert rig.requests[-1].headers["authorization"] == "Bearer SECRET-whatsapp"


@pytest.mark.parametrize(
    "media",
    [
        {"url": "https://lookaside.fbsbx.com/a", "file_size": 101},
        {"url": "https://lookaside.fbsbx.com.other.example/a"},
        {"url": "https://graph.facebook.com@other.example/a"},
        {"url": "http://lookaside.fbsbx.com/a"},
        {"error": {"code": 100, "error_subcode": 33}},
    ],
)
async def test_a_photo_that_is_large_gone_or_elsewhere_is_not_fetched(rig, media):
    rig.answer(200, media)
    with pytest.raises((AttachmentUnreadable, Refused)):
        await download(rig)
    assert rig.calls == ["GET 9"]


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        (messenger_batch(is_echo=True), []),
        (messenger_batch(is_deleted=True), []),
        (messenger_batch(subject="instagram"), []),
        (messenger_batch("see", attachments=[{"type": "image"}]), [("photo", "see")]),
        (messenger_batch("a.example", attachments=[{"type": "fallback"}]), [("text", "a.example")]),
    ],
)
async def test_messenger_drops_echoes_and_keeps_the_text_beside_attachments(batch, expected):
    assert [(m.kind, m.text) for m in await Rig("messenger").events(batch)] == expected
