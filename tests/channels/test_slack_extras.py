"""Buttons and files on Slack, against its simulator."""

import pytest

from driplet.channels.inbound import payload_of
from driplet.chat.buttons import Button
from driplet.chat.errors import Refused, Unavailable
from driplet.chat.file import File
from driplet.chat.target import Outgoing
from driplet.local.simulators import DropConnection, DropRequest
from tests.channels.rig import Rig, slack_event
from tests.channels.test_simulated import Stage

pytestmark = pytest.mark.looptime
BUTTONS = (Button("drip:1", "Yes"), Button("drip:2", "A <b> & c"))
INVOICE = File(b"%PDF-1.7", "счёт 1.pdf")
everywhere = pytest.mark.parametrize("group", [False, True])


async def tapped(stage, chat, label):
    webhook = chat.tap(label)
    assert stage.channel.verify(webhook.headers, webhook.body)
    (tap,) = (await stage.channel.parse(payload_of(webhook.body))).events
    return tap


@everywhere
@pytest.mark.parametrize("edited_in", [False, True])
@pytest.mark.parametrize("length", [10, 3900])
async def test_a_tap_joins_its_conversation_and_removal_keeps_the_text(group, edited_in, length):
    stage = Stage("slack")
    chat = stage.sim.open_chat(group)
    asked = await stage.hear(chat, chat.say("hello"))
    target = stage.channel.target(asked.address)
    question = Outgoing(f"*Book* @channel {'x' * length}", "slack", buttons=BUTTONS)
    sent = await target.send(Outgoing("…") if edited_in else question)
    if edited_in:
        await target.edit(sent, question)
    offered = chat.messages[0]
    assert (offered.shown, chat.pings) == (f"Book @channel {'x' * length}", [])
    tap = await tapped(stage, chat, "A <b> & c")
    assert (tap.button, tap.button_message_id, tap.text) == ("drip:2", sent, "A <b> & c")
    assert (tap.address, tap.sender, tap.mergeable) == (asked.address, asked.sender, False)
    await stage.channel.target(tap.address).remove_buttons(sent)
    assert [(m.runs, m.choices) for m in chat.messages] == [(offered.runs, [])]


async def test_a_thread_that_grew_under_a_direct_question_does_not_take_its_tap():
    stage = Stage("slack")
    chat = stage.sim.open_chat()
    asked = await stage.hear(chat, chat.say("hello"))
    sent = await stage.channel.target(asked.address).send(Outgoing("Book?", buttons=BUTTONS))
    aside = await stage.hear(chat, chat.say("what?", reply_to=sent))
    assert (
        (await tapped(stage, chat, "Yes")).conversation == asked.conversation != aside.conversation
    )


@everywhere
async def test_a_file_shows_before_the_text_that_follows_it(group):
    chat, target = await Stage("slack", share_delay=2).ask(group)
    sent = await target.send(Outgoing("", file=INVOICE))
    await target.send(Outgoing("There."))
    file, text = chat.messages
    assert [(each.name, each.data) for each in file.attachments] == [(INVOICE.name, INVOICE.data)]
    assert (file.id, file.reply_to, text.shown) == (sent, chat.thread_ts, "There.")


async def test_only_a_file_that_may_show_has_an_unknown_outcome():
    chat, target = await Stage("slack").ask()
    chat.sim.inject(DropConnection(), when=lambda call: call.method == "upload")
    with pytest.raises(Unavailable) as before_sharing:
        await target.send(Outgoing("", file=INVOICE))
    chat.sim.inject(DropRequest(), kinds="send")
    with pytest.raises(Unavailable) as while_sharing:
        await target.send(Outgoing("", file=INVOICE))
    assert (before_sharing.value.maybe_sent, while_sharing.value.maybe_sent) == (False, True)
    chat.sim.inject(DropConnection(), kinds="send")
    assert [await target.send(Outgoing("", file=INVOICE))] == [m.id for m in chat.messages]


async def test_a_missing_scope_for_files_is_named_and_not_waited_out():
    _, target = await Stage("slack", missing_scopes=("files:write",)).ask()
    with pytest.raises(Refused, match="files:write"):
        await target.send(Outgoing("", file=INVOICE))


async def test_a_file_is_uploaded_only_to_slacks_own_host():
    rig = Rig("slack")
    rig.answer(200, {"ok": True, "file_id": "F1", "upload_url": "https://files.example/up"})
    with pytest.raises(Refused, match="unknown host"):
        await (await rig.target(slack_event())).send(Outgoing("", file=INVOICE))
    assert rig.calls == ["POST files.getUploadURLExternal"]
