"""What each channel declares about buttons and files holds on its platform's simulator."""

import asyncio
from dataclasses import replace

import httpx
import pytest

from driplet import File, FileRefused
from driplet.channels import calls
from driplet.channels.registry import PLATFORMS
from driplet.chat.buttons import ID_PREFIX, Button
from driplet.chat.errors import MarkupRefused, Refused, Unavailable
from driplet.chat.file import check_file
from driplet.chat.target import Outgoing
from driplet.local.simulators import Choice, DropConnection
from tests.channels.rig import png
from tests.channels.test_simulated import Stage

pytestmark = pytest.mark.looptime
every_channel = pytest.mark.parametrize("name", PLATFORMS)
YES_NO = (Button(f"{ID_PREFIX}1", "Yes"), Button(f"{ID_PREFIX}2", "No"))
PDF = File(b"%PDF-1.7", "Rechnung für März.pdf")
DISCORD_ROW = {"type": 1, "components": [{"type": 2, "style": 1, "label": "A", "custom_id": "a"}]}


def labels(message):
    return [choice.label for choice in message.choices]


def files(chat):
    return [file for message in chat.messages for file in message.attachments]


@every_channel
async def test_as_many_and_as_long_buttons_as_declared_fit_under_the_longest_text(name):
    chat, target = await Stage(name).ask()
    limits = target.capabilities
    buttons = tuple(
        Button(f"{ID_PREFIX}{n}".ljust(32, "x"), f"{n}".ljust(limits.max_label_length, "é"))
        for n in range(limits.max_buttons)
    )
    text = "x" * min(limits.max_text_length, limits.max_text_bytes or 10**6)
    await target.send(Outgoing(text, limits.format, buttons=buttons))
    (message,) = chat.messages
    assert message.choices == [Choice(button.label, button.id) for button in buttons]
    assert message.shown.replace("\n", "") == text


@pytest.mark.parametrize(
    ("name", "place"),
    [
        *((name, {}) for name in PLATFORMS),
        *((name, {"group": True}) for name in ("telegram", "discord", "slack")),
        *((name, {"group": True, "topic": 7}) for name in ("telegram", "discord")),
        ("telegram", {"business": True}),
        ("telegram", {"group": True, "direct_topic": 7}),
        ("whatsapp", {"has_phone": False}),
    ],
)
async def test_a_tap_is_acknowledged_and_answered_under_its_question(name, place):
    stage = Stage(name)
    chat = stage.sim.open_chat(**place)
    asked = await stage.hear(chat, chat.say("hello"))
    await stage.channel.target(asked.address).send(Outgoing("Book it?", buttons=YES_NO))
    webhook = chat.tap("No")
    tap = await stage.hear(chat, webhook)
    assert (tap.button, tap.text, tap.mergeable) == (YES_NO[1].id, "No", False)
    assert (tap.conversation, tap.sender) == (asked.conversation, asked.sender)
    assert (await stage.hear(chat, webhook)).id == tap.id != asked.id
    assert not chat.unanswered_taps

    target = stage.channel.target(tap.address)
    for _ in range(2 * hasattr(target, "remove_buttons")):
        await target.remove_buttons(tap.button_message_id)
        await asyncio.sleep(2)
    if hasattr(target, "dismiss"):
        await target.dismiss()
    await target.send(Outgoing("Not booked."))
    assert [message.shown for message in chat.messages] == ["Book it?", "Not booked."]
    assert labels(chat.messages[0]) == ["Yes", "No"] * (name == "whatsapp")


@pytest.mark.parametrize("name", ["telegram", "discord"])
async def test_the_final_edit_brings_the_buttons_and_another_member_taps_as_themselves(name):
    stage = Stage(name)
    chat, target = await stage.ask(group=True)
    sent = await target.send(Outgoing("Book", final=False, can_stop=True))
    await target.edit(sent, Outgoing("Book it?", buttons=YES_NO))
    assert (labels(chat.messages[0]), chat.can_stop) == (["Yes", "No"], False)
    own, other = [await stage.hear(chat, chat.tap("Yes", sender=who)) for who in (None, "B")]
    assert own.sender != other.sender


async def test_a_rich_message_has_buttons_too():
    chat, target = await Stage("telegram", {"TELEGRAM_RICH_MESSAGES": "true"}).ask()
    await target.send(Outgoing("", "telegram_rich", rich={"markdown": "# Go?"}, buttons=YES_NO))
    assert (chat.messages[0].rich, labels(chat.messages[0])) == (True, ["Yes", "No"])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "telegram",
            {"reply_markup": {"inline_keyboard": [[{"text": "A", "callback_data": "a"}]]}},
        ),
        ("discord", {"components": [DISCORD_ROW]}),
    ],
)
async def test_an_authors_own_buttons_stay_and_count_only_while_they_are_there(name, options):
    stage = Stage(name)
    chat, target = await stage.ask()
    await target.send(Outgoing("Book it?", buttons=YES_NO, options=options))
    tap = await stage.hear(chat, chat.tap("Yes"))
    await stage.channel.target(tap.address).remove_buttons(tap.button_message_id)
    assert labels(chat.messages[0]) == ["A"]
    own = await stage.hear(chat, chat.tap("A"))
    assert (own.button, own.text) == ("a", "A")
    assert await stage.events(chat, chat.tap(Choice("A", "refund"), chat.messages[0])) == []
    assert not chat.unanswered_taps


@pytest.mark.parametrize("name", ["telegram", "whatsapp", "messenger", "discord"])
async def test_a_label_is_never_a_command(name):
    stage = Stage(name)
    chat, target = await stage.ask()
    await target.send(Outgoing("?", buttons=(Button(f"{ID_PREFIX}1", "/stop"),)))
    assert (await stage.hear(chat, chat.tap("/stop"))).command is None


@pytest.mark.parametrize(
    ("text", "names", "form"),
    [
        ("x" * 1024, ["A" * 20, "B", "C"], "button"),
        ("x" * 1025, ["Yes", "No"], "list"),
        ("x", ["A", "B", "C", "D"], "list"),
        ("x", ["🌲" * 11], "list"),
        ("x", ["Same", "Same"], "list"),
    ],
    ids=range(5),
)
async def test_whatsapp_uses_a_list_for_what_reply_buttons_cannot_hold(text, names, form):
    chat, target = await Stage("whatsapp").ask()
    buttons = tuple(Button(f"{ID_PREFIX}{n}", label) for n, label in enumerate(names))
    await target.send(Outgoing(text, buttons=buttons))
    assert (chat.messages[0].buttons["type"], labels(chat.messages[0])) == (form, names)


async def test_a_whatsapp_group_declares_no_buttons_as_it_takes_none():
    _, target = await Stage("whatsapp").ask(group=True)
    assert target.capabilities.max_buttons == 0


async def test_whatsapp_sends_an_authors_own_interactive_message_or_says_why_not():
    stage = Stage("whatsapp")
    chat, target = await stage.ask()
    action = {"buttons": [{"type": "reply", "reply": {"id": "book:tue", "title": "Tuesday"}}]}
    options = {"type": "interactive", "interactive": {"type": "button", "action": action}}
    own = Outgoing("Which day?", options=options)
    await target.send(own)
    tap = await stage.hear(chat, chat.tap("Tuesday"))
    assert (chat.messages[0].text, tap.button, tap.text) == ("Which day?", "book:tue", "Tuesday")
    for change, why in [
        ({"buttons": YES_NO}, "both buttons"),
        ({"text": "x" * 1025}, "1024 characters"),
        ({"options": {"type": "location"}}, "no place"),
    ]:
        with pytest.raises(Refused, match=why):
            await target.send(replace(own, **change))


@every_channel
async def test_a_picture_arrives_as_a_picture_and_a_document_under_its_name(name):
    chat, target = await Stage(name).ask()
    for position, file in enumerate([File(png(), "chart.png"), PDF]):
        check_file(file, target.capabilities.files)
        await target.send(Outgoing("", file=file, position=position))
    picture, document = files(chat)
    assert (picture.data, picture.is_picture) == (png(), True)
    assert (document.data, document.name, document.is_picture) == (PDF.data, PDF.name, False)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("telegram", png(1, 21)),
        ("telegram", b"damaged"),
        ("whatsapp", png(grey=True)),
        ("whatsapp", png() + bytes(6 * 10**6)),
        ("whatsapp", b"damaged"),
        ("messenger", b"damaged"),
    ],
    ids=range(6),
)
async def test_a_picture_that_is_no_photo_to_the_platform_arrives_as_a_document(name, data):
    chat, target = await Stage(name).ask()
    await target.send(Outgoing("", file=File(data, "chart.png")))
    assert [(f.data, f.name, f.is_picture) for f in files(chat)] == [(data, "chart.png", False)]


@pytest.mark.parametrize("name", ["whatsapp", "instagram"])
async def test_each_declared_type_is_taken_and_another_is_refused_beforehand(name):
    chat, target = await Stage(name).ask()
    limits, sent = target.capabilities.files, {}
    endings = "png gif webp svg pdf doc xls ppt docx xlsx pptx txt csv md html xml json"
    for ending in f"{endings} aac m4a mp3 ogg wav mp4 mov zip".split():
        file = File(png(), f"a.{ending}")
        try:
            check_file(file, limits)
        except FileRefused:
            continue
        await target.send(Outgoing("", file=file))
        sent[ending] = file.media_type
    declared = {kind for limit in limits for kind in limit.media_types}
    assert (declared - set(sent.values()), "zip" in sent) == ({"image/jpeg"}, False)
    assert len(files(chat)) == len(sent)


async def test_instagram_says_that_it_refused_the_file():
    _, target = await Stage("instagram").ask()
    with pytest.raises(MarkupRefused, match="file"):
        await target.send(Outgoing("", file=File(b"damaged", "a.png")))


@pytest.mark.parametrize("name", ["whatsapp", "messenger", "instagram"])
@pytest.mark.parametrize("step", ["upload", "messages"])
async def test_only_the_last_step_of_sending_a_file_may_have_sent_it(name, step):
    stage = Stage(name)
    chat, target = await stage.ask()
    stage.sim.inject(DropConnection(), when=lambda call: call.method == step)
    with pytest.raises(Unavailable) as caught:
        await target.send(Outgoing("", file=PDF))
    assert caught.value.maybe_sent == bool(chat.messages) == (step == "messages")


@pytest.mark.parametrize(("pieces_read", "maybe_sent"), [(5, False), (100, True)])
async def test_an_upload_goes_in_pieces_and_had_no_effect_if_it_broke_off(pieces_read, maybe_sent):
    sizes = []

    class Stalls(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async for piece in request.stream:
                sizes.append(len(piece))
                if len(sizes) == pieces_read:
                    break
            await asyncio.Event().wait()

    client, loop = httpx.AsyncClient(transport=Stalls()), asyncio.get_running_loop()
    started, upload = loop.time(), calls.Upload.of("file", File(bytes(2 * 10**6), "a.bin"))
    with pytest.raises(Unavailable) as caught:
        await calls.request(lambda: client, "X", "POST", "http://simulator", upload=upload)
    assert (caught.value.maybe_sent, round(loop.time() - started)) == (maybe_sent, 62)
    assert max(sizes) <= 2**16


async def test_discord_takes_the_size_that_the_interaction_names():
    chat, target = await Stage("discord").ask(attachment_size_limit=100)
    check_file(fits := File(bytes(100), "a.bin"), target.capabilities.files)
    with pytest.raises(FileRefused):
        check_file(File(bytes(101), "a.bin"), target.capabilities.files)
    await target.send(Outgoing("", file=fits))
    await target.edit("@original", Outgoing("", file=fits))  # As after an unknown outcome
    assert [file.data for file in files(chat)] == [fits.data]


async def test_past_discords_cap_a_taps_files_and_buttons_join_the_tapped_message():
    stage = Stage("discord")
    chat, target = await stage.ask(user_installed=True)
    await target.send(Outgoing("Go?", buttons=YES_NO))
    target = stage.channel.target((await stage.hear(chat, chat.tap("Yes"))).address)
    assert target.capabilities.max_messages == 5
    again = Outgoing("Again?", buttons=YES_NO[:1])
    messages = [*map(Outgoing, "abcde"), Outgoing("", file=PDF), Outgoing("", file=PDF), again]
    for position, message in enumerate(messages):
        await target.send(replace(message, position=position))
        await asyncio.sleep(1)
    assert [message.text for message in chat.messages] == ["Go?", *"abcde"]
    assert [file.data for file in files(chat)] == [PDF.data, b"Again?"]
    assert labels(chat.messages[0]) == ["Yes"]
