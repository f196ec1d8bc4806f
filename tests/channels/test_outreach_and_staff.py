"""Messages that the bot starts, and people who answer in its place, on the simulators."""

import asyncio
import json
from dataclasses import replace

import pytest

from driplet import File
from driplet.channels.registry import PLATFORMS
from driplet.chat.buttons import Button
from driplet.chat.errors import Refused, Unavailable
from driplet.chat.incoming import Handover, SendReport
from driplet.chat.target import Outgoing
from driplet.local.simulators import DropConnection
from tests.channels.rig import Rig, messenger_batch
from tests.channels.test_simulated import Stage

pytestmark = pytest.mark.looptime
DAY = 24 * 3600
TEMPLATE = {
    "name": "order_ready",
    "language": {"code": "en_US"},
    "components": [{"type": "body", "parameters": [{"type": "text", "text": "7"}]}],
}
STAFFED = [
    ("telegram", {"business": True}),
    ("telegram", {"group": True, "direct_topic": 7}),
    ("whatsapp", {}),
    ("whatsapp", {"has_phone": False}),
    ("messenger", {}),
    ("instagram", {}),
]


async def later(stage, seconds, **place):
    """A chat whose user last wrote so long ago, and the target for the bot to speak first."""
    chat = stage.sim.open_chat(**place)
    asked = await stage.hear(chat, chat.say("hello"))
    await asyncio.sleep(seconds)
    return chat, stage.channel.target(replace(asked.address, unprompted=True))


@pytest.mark.parametrize(("name", "place"), [*((name, {}) for name in PLATFORMS), STAFFED[0]])
async def test_the_bot_may_speak_first_for_just_as_long_as_is_declared(name, place):
    chat, target = await later(Stage(name), DAY - 60, **place)
    await target.send(Outgoing("Ready."))
    await asyncio.sleep(120)
    if target.capabilities.reply_window is None:
        await target.send(Outgoing("Still ready."))
        assert len(chat.messages) == 2
        return
    assert target.capabilities.reply_window == DAY
    with pytest.raises(Refused, match="outside the 24-hour window"):
        await target.send(Outgoing("Still ready."))
    assert [message.text for message in chat.messages] == ["Ready."]


@pytest.mark.parametrize("name", ["whatsapp", "messenger"])
async def test_a_template_passes_outside_the_window_and_a_bad_one_says_why(name):
    chat, target = await later(Stage(name), 2 * DAY)
    assert target.capabilities.takes_templates
    await target.send(Outgoing("Ready.", template=TEMPLATE))
    assert [message.text for message in chat.messages] == ["Your order 7 is ready."]
    for change, why in [({"name": "x"}, "no approved"), ({"components": []}, "parameters")]:
        with pytest.raises(Refused, match=why):
            await target.send(Outgoing("Ready.", template=TEMPLATE | change))


async def test_speaking_first_on_whatsapp_marks_no_old_message_as_read():
    stage = Stage("whatsapp")
    _, target = await later(stage, 60)
    await target.typing()
    await target.ping()
    assert [call.method for call in stage.sim.calls] == ["me"]


async def test_speaking_first_on_messenger_is_an_update():
    chat, target = await later(Stage("messenger"), 60)
    await target.send(Outgoing("Ready."))
    assert chat.calls[-1].payload["messaging_type"] == "UPDATE"


async def test_discord_sends_a_repeat_once_and_with_its_newer_text():
    stage = Stage("discord")
    chat, target = await later(stage, 3600, group=True)
    stage.sim.inject(DropConnection(), chat)
    with pytest.raises(Unavailable):
        await target.send(Outgoing("Rea", final=False, can_stop=True, tag="1"))
    await target.ping()
    await target.send(Outgoing("Ready, @everyone.", tag="1", buttons=(Button("drip:1", "OK"),)))
    file = await target.send(Outgoing("", file=File(b"%PDF", "a.pdf"), tag="2"))
    assert [(m.text, len(m.attachments)) for m in chat.messages] == [
        ("Ready, @everyone.", 0),
        ("", 1),
    ]
    assert (chat.pings, chat.can_stop) == ([], False)
    await target.delete(file)
    assert (len(chat.messages), (await stage.hear(chat, chat.tap("OK"))).button) == (1, "drip:1")


@pytest.mark.parametrize(
    ("settings", "place", "kind", "why"),
    [
        ({"DISCORD_BOT_TOKEN": ""}, {}, Refused, "needs DISCORD_BOT_TOKEN"),
        ({"DISCORD_BOT_TOKEN": "old"}, {}, Unavailable, "check DISCORD_BOT_TOKEN"),
        ({}, {"user_installed": True}, Refused, "not in this server"),
    ],
)
async def test_discord_says_why_the_bot_cannot_speak_first(settings, place, kind, why):
    _, target = await later(Stage("discord", settings), 3600, **place)
    with pytest.raises(kind, match=why):
        await target.send(Outgoing("Ready."))


@pytest.mark.parametrize(("name", "place"), STAFFED)
async def test_a_staff_reply_is_a_handover_in_the_customers_conversation(name, place):
    stage = Stage(name)
    chat = stage.sim.open_chat(**place)
    asked = await stage.hear(chat, chat.say("hello"))
    webhook = chat.answer_as_staff("/stop, I am here.")
    handover = await stage.hear(chat, webhook)
    assert (type(handover), handover.text) == (Handover, "/stop, I am here.")
    assert handover.echo_of == (handover.text if name == "instagram" else None)
    assert handover.address.conversation == asked.conversation
    assert await stage.hear(chat, webhook) == handover
    await stage.channel.target(handover.address).send(Outgoing("Back."))
    assert [message.text for message in chat.messages] == ["Back."]


async def test_a_whatsapp_echo_with_only_a_phone_number_finds_the_id_among_the_contacts():
    stage = Stage("whatsapp")
    chat = stage.sim.open_chat()
    asked = await stage.hear(chat, chat.say("hello"))
    batch = json.loads(chat.answer_as_staff("Hi").body)
    (echo,) = batch["entry"][0]["changes"][0]["value"]["message_echoes"]
    del echo["to_user_id"]
    echo |= {"type": "document", "document": {"id": "1", "filename": "a.pdf", "caption": "Here"}}
    handover = await stage.hear(chat, stage.sim.webhook(batch))
    assert handover.address.conversation == asked.conversation
    assert "a.pdf" in handover.text and handover.text.endswith("Here")
    echo["type"] = "revoke"
    assert await stage.events(chat, stage.sim.webhook(batch)) == []


async def test_on_telegram_neither_the_bots_echo_nor_an_away_message_is_staff():
    stage = Stage("telegram")
    chat, target = await stage.ask(business=True)
    await target.send(Outgoing("Hi"))
    for webhook in (chat.echo(chat.messages[0]), chat.away_message("Closed today.")):
        assert await stage.events(chat, webhook) == []


@pytest.mark.parametrize("tag", ["", "t1"])
@pytest.mark.parametrize("options", [{}, {"message": {"metadata": "order 7"}}])
async def test_on_messenger_no_echo_of_the_bot_is_staff(tag, options):
    stage = Stage("messenger")
    chat, target = await stage.ask()
    sent = await target.send(Outgoing("Hi", tag=tag, options=options))
    reports = [SendReport(f"messenger:{chat.id}", tag, sent)] if tag else []
    assert await stage.events(chat, chat.echo(chat.messages[0])) == reports
    assert chat.metadata[sent].endswith("order 7") == bool(options)


async def test_a_template_from_an_ad_is_not_staff():
    batch = messenger_batch("Hi", is_echo=True, attachments=[{"type": "template"}])
    batch["entry"][0]["messaging"][0]["recipient"] = {"id": "8"}
    assert await Rig("messenger").events(batch) == []


async def test_instagram_leaves_it_to_the_turn_to_know_the_bots_own_echoes():
    stage = Stage("instagram")
    chat, target = await stage.ask()
    await target.send(Outgoing("Hi"))
    await target.send(Outgoing("", file=File(b"%PDF", "a.pdf")))
    echoes = [await stage.hear(chat, chat.echo(message)) for message in chat.messages]
    assert target.capabilities.echoes_unmarked
    assert [echo.echo_of for echo in echoes] == ["Hi", ""]


@pytest.mark.parametrize("name", ["messenger", "instagram"])
async def test_while_the_inbox_has_the_thread_a_message_comes_behind_a_pause(name):
    stage = Stage(name, routes_conversations=True)
    chat, target = await stage.ask()
    assert (await stage.hear(chat, chat.answer_as_staff("Hi"))).text == "Hi"
    pause, message = await stage.events(chat, chat.say("Thanks"))
    assert (type(pause), pause.text, pause.seconds, message.text) == (Handover, "", None, "Thanks")
    with pytest.raises(Refused, match="another app has the thread"):
        await target.send(Outgoing("x"))
    back = await stage.hear(chat, chat.hand_back())
    assert (back.seconds, back.address.conversation) == (0, message.conversation)
