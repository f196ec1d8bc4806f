import asyncio
import json

import httpx
import pytest
from pywa import WhatsApp, errors, types, utils
from pywa.types.message import OutgoingMessage

from driplet.local.simulators import RateLimit
from driplet.local.simulators.whatsapp import SECOND_NUMBER_ID
from tests.channels.rig import png

from .test_simulator_core import World, styled


@pytest.mark.parametrize("has_phone", [True, False])
async def test_pywa_can_work_against_it(has_phone):
    world = World()
    chat = world.open("whatsapp", has_phone=has_phone)

    def converse(session):
        token = world.settings["WHATSAPP_ACCESS_TOKEN"]
        client = WhatsApp(phone_id=chat.number_id, token=token, session=session)
        session.base_url = world.settings["META_API_URL"] + "/v26.0"

        def read(kind, webhook):
            signature = webhook.headers["x-hub-signature-256"]
            secret = world.settings["META_APP_SECRET"]
            assert utils.webhook_updates_validator(secret, webhook.body, signature)
            return kind.from_update(client, json.loads(webhook.body))

        message = read(types.Message, chat.say("¿qué?"))
        assert (message.text, bool(message.from_user.wa_id)) == ("¿qué?", has_phone)
        message.indicate_typing()
        assert chat.typing
        sent = message.reply_text("hola")
        assert (chat.messages[0].id, chat.typing) == (sent.id, False)
        assert read(types.MessageStatus, chat.status(sent.id)).status == "delivered"
        failed = read(types.MessageStatus, chat.status(sent.id, "failed", 131047))
        assert isinstance(failed.error, errors.ReEngagementMessage)
        assert chat.messages == []
        assert read(types.Message, chat.send_voice()).audio.voice
        image = read(types.Message, chat.send_photo(b"a jpeg", "look")).image
        url = client.get_media_url(image.id).url
        assert session.get(url).content == b"a jpeg"
        assert session.get(url, headers={"authorization": ""}).status_code == 401
        message.reply_text("Go?", buttons=[types.Button("Yes", "y")])
        assert read(types.CallbackButton, chat.tap("Yes")).data == "y"
        rows = [types.SectionRow("Tuesday", "tue")]
        message.reply_text("Day?", buttons=types.SectionList("Days", [types.Section("A", rows)]))
        assert read(types.CallbackSelection, chat.tap("Tuesday")).data == "tue"
        for buttons in ([types.Button("x" * 21, "y")], [types.Button(n, n) for n in "abcd"]):
            with pytest.raises(errors.WhatsAppError):
                message.reply_text("Go?", buttons=buttons)
        message.reply_image(png(), mime_type="image/png")
        assert chat.messages[-1].attachments[0].is_picture
        message.reply_image(png(grey=True), mime_type="image/png")
        assert read(types.MessageStatus, chat.calls[-1].reports[0]).error.code == 131053
        with pytest.raises(errors.WhatsAppError):
            message.reply_document(b"PK", filename="a.zip", mime_type="application/zip")
        echo = read(OutgoingMessage, chat.answer_as_staff("Hola"))
        assert (echo.text, echo.to_user.bsuid) == ("Hola", chat.user_id)
        chat.sim.inject(RateLimit())
        with pytest.raises(errors.TooManyMessages):
            message.reply_text("hola")

    async with world.served():
        with httpx.Client(trust_env=False) as session:
            await asyncio.to_thread(converse, session)


async def test_a_user_id_is_not_a_phone_number():
    world = World()
    chat = world.open("whatsapp")
    response = await world.graph(chat, to=chat.user_id, text={"body": "a"})
    assert response.json()["error"]["code"] == 131009


async def test_one_user_has_a_chat_with_each_business_number():
    world = World()
    first = world.open("whatsapp")
    second = world.open("whatsapp", id=first.id, number_id=SECOND_NUMBER_ID)
    await world.send(second)
    assert first.user_id == second.user_id
    assert (len(first.messages), len(second.messages)) == (0, 1)


@pytest.mark.parametrize(
    ("repaid", "every", "passing"), [(False, 0, 45), (True, 0, 45), (True, 2, 3), (True, 6, 60)]
)
async def test_the_pair_limit(repaid, every, passing):
    world = World(burst_must_be_repaid=repaid)
    assert await world.accepted(world.open("whatsapp"), 60, every) == passing


async def test_whatsapp_markers_count_only_around_words():
    world = World()
    chat = world.open("whatsapp")
    await world.send(chat, "*a _b_* 2*3*4 * c* `*d*` https://x.org/_e_/f\n> g\n```\nh\n```")
    assert chat.messages[0].shown == "a b 2*3*4 * c* *d* https://x.org/_e_/f\ng\nh"
    assert styled(chat.messages[0]) == [
        ("a ", "bold"),
        ("b", "bold", "italic"),
        ("*d*", "code"),
        ("g", "quote"),
        ("h", "pre"),
    ]


@pytest.mark.parametrize(
    ("name", "codes"),
    [("whatsapp", (131047, None)), ("messenger", (10, 2018278)), ("instagram", (10, 2534022))],
)
async def test_the_window_closes_a_day_after_the_user_last_spoke(name, codes):
    world = World()
    chat = world.open(name)
    world.now += 24 * 3600 + 1
    error = (await world.send(chat)).json()["error"]
    assert (error["code"], error.get("error_subcode")) == codes
    chat.say("back")
    assert (await world.send(chat)).status_code == 200


@pytest.mark.parametrize("name", ["messenger", "instagram"])
async def test_sender_actions_and_echoes(name):
    world = World()
    chat = world.open(name)
    both = await world.send(chat, sender_action="typing_on")
    assert both.json()["error"]["error_subcode"] == 2018014
    await world.graph(chat, recipient={"id": chat.id}, sender_action="typing_on")
    assert chat.typing
    world.now += 20
    assert not chat.typing
    await world.send(chat, "*literal*")
    assert chat.messages[0].shown == "*literal*"
    chat.sim.account.scopes.add("pages_read_engagement")
    me = await world.http.get(
        world.settings[chat.sim.url_setting] + "/v26.0/me", headers=world.bearer(name)
    )
    (event,) = json.loads(chat.echo(chat.messages[0]).body)["entry"][0]["messaging"]
    assert (event["message"]["is_echo"], event["sender"]["id"]) == (True, me.json()["id"])
