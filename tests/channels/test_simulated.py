"""Each channel against its platform's simulator."""

import asyncio
import time
from collections import defaultdict
from random import Random

import httpx
import pytest

from driplet.channels.inbound import payload_of
from driplet.channels.registry import PLATFORMS, open_channel
from driplet.chat.errors import (
    MessageGone,
    RateLimited,
    RefusedByUser,
    SendError,
    Unavailable,
)
from driplet.chat.incoming import StopPress
from driplet.chat.target import Outgoing
from driplet.local.simulators import (
    SIMULATORS,
    Blocked,
    DropConnection,
    Outage,
    RateLimit,
    combined_app,
    combined_settings,
    transport,
)
from tests.channels.rig import JPEG

pytestmark = pytest.mark.looptime
GROUPS = [("telegram", True), ("whatsapp", True), ("discord", True), ("slack", True)]
every_chat = pytest.mark.parametrize(
    ("name", "group"), [(name, False) for name in PLATFORMS] + GROUPS
)


def now():
    return asyncio.get_running_loop().time()


class Stage:
    def __init__(self, name, settings=None, **switches):
        # Slack checks a signature's age by the wall clock.
        started = time.time() - now()
        self.sim = SIMULATORS[name](clock=lambda: started + now(), **switches)
        sims = {name: self.sim}
        client = httpx.AsyncClient(transport=transport(combined_app(sims)))
        settings = combined_settings(sims, "http://simulator") | (settings or {})
        self.channel = open_channel(name, settings, lambda: client)

    async def events(self, chat, webhook):
        assert self.channel.verify(webhook.headers, webhook.body)
        intake = await self.channel.parse(payload_of(webhook.body))
        chat.acknowledge(webhook, 200, intake.response or {})
        return list(intake.events)

    async def hear(self, chat, webhook):
        (event,) = await self.events(chat, webhook)
        return event

    async def ask(self, group=False, **options):
        chat = self.sim.open_chat(group, **options)
        return chat, self.channel.target((await self.hear(chat, chat.say("hello"))).address)


@every_chat
async def test_a_message_is_heard_and_answered_up_to_the_declared_length(name, group):
    stage = Stage(name)
    chat = stage.sim.open_chat(group)
    message = await stage.hear(chat, chat.say("café <1> & 🌲"))
    assert (message.text, message.in_group) == ("café <1> & 🌲", group)
    target = stage.channel.target(message.address)
    limits = target.capabilities
    size = 4 if limits.max_text_bytes else 2 if limits.length_unit == "utf16" else 1
    longest = "🌲" * (limits.max_text_length // size)
    if hasattr(target, "typing"):
        await target.typing()
        assert chat.typing
    sent = await target.send(Outgoing(longest, limits.format))
    assert [shown.text for shown in chat.messages] == [longest]
    if hasattr(target, "edit"):
        for _ in range(2):
            await target.edit(sent, Outgoing("short", limits.format))
        assert [shown.text for shown in chat.messages] == ["short"]
        for _ in range(2):
            await asyncio.sleep(5)
            await target.delete(sent)
        assert chat.messages == []
        with pytest.raises(MessageGone):
            await target.edit(sent, Outgoing("again"))


@pytest.mark.parametrize("name", PLATFORMS)
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (RateLimit(3), RateLimited),
        (Outage(), Unavailable),
        (DropConnection(), Unavailable),
        (Blocked(), RefusedByUser),
    ],
)
async def test_each_fault_raises_its_own_error(name, fault, kind):
    stage = Stage(name)
    chat, target = await stage.ask()
    stage.sim.inject(fault, chat)
    with pytest.raises(SendError) as caught:
        await target.send(Outgoing("x"))
    assert type(caught.value) is kind
    assert getattr(caught.value, "maybe_sent", False) == isinstance(fault, DropConnection)


@pytest.mark.parametrize("name", [name for name in PLATFORMS if name != "discord"])
async def test_a_wrong_token_is_an_outage_that_names_its_setting(name):
    setting = PLATFORMS[name].required[0]
    _, target = await Stage(name, {setting: "1:wrong"}).ask()
    with pytest.raises(Unavailable, match=setting) as caught:
        await target.send(Outgoing("x"))
    assert not caught.value.maybe_sent


@pytest.mark.parametrize(("name", "group"), [("telegram", False), ("whatsapp", False), *GROUPS])
async def test_calls_as_fast_as_the_declared_limits_allow_are_never_refused(name, group):
    chat, target = await Stage(name).ask(group)
    limits, made, dice = target.capabilities.limits, defaultdict(list), Random(1)
    kinds = ["send"] + [kind for kind in ("edit", "typing") if hasattr(target, kind)] * 4
    kinds += ["draft"] * 12 * (target.capabilities.streaming == "draft")
    sent = None
    for step, kind in enumerate(["send", *dice.choices(kinds, k=150)]):
        for limit in (limit for limit in limits if kind in limit.kinds):
            if len(made[limit]) >= limit.calls:
                await asyncio.sleep(made[limit][-limit.calls] + limit.seconds + 0.01 - now())
        for limit in (limit for limit in limits if kind in limit.kinds):
            made[limit].append(now())
        text = Outgoing(f"text {step}", position=step)
        arguments = {"edit": (sent, text), "typing": ()}.get(kind, (text,))
        sent = await getattr(target, kind)(*arguments) or sent
    assert [call.status for call in chat.calls if call.refusal] == []


async def test_if_whatsapp_wants_a_burst_repaid_a_late_third_chunk_waits_only_once():
    chat, target = await Stage("whatsapp", burst_must_be_repaid=True).ask()
    await target.send(Outgoing("one"))
    await target.send(Outgoing("two"))
    await asyncio.sleep(6.5)
    with pytest.raises(RateLimited) as caught:
        await target.send(Outgoing("three"))
    await asyncio.sleep(caught.value.retry_after)
    await target.send(Outgoing("three"))
    assert [message.text for message in chat.messages] == ["one", "two", "three"]


@pytest.mark.parametrize("options", [{}, {"has_phone": False}, {"group": True}])
async def test_a_whatsapp_message_that_failed_can_be_sent_again_to_the_same_chat(options):
    stage = Stage("whatsapp")
    chat = stage.sim.open_chat(**options)
    asked = await stage.hear(chat, chat.say("hello"))
    sent = await stage.channel.target(asked.address).send(Outgoing("x"))
    report = await stage.hear(chat, chat.status(sent, "failed", 131056))
    assert report.address.conversation == asked.conversation
    await stage.channel.target(report.address).send(Outgoing("again"))
    assert [message.text for message in chat.messages] == ["again"]


@pytest.mark.parametrize("name", PLATFORMS)
async def test_a_photo_arrives_with_its_caption(name):
    stage = Stage(name)
    chat = stage.sim.open_chat()
    message = await stage.hear(chat, chat.send_photo(JPEG, "look"))
    photo = await stage.channel.download(message.attachments[0].sources[0], len(JPEG))
    assert (message.text, photo) == ("look", JPEG)
    assert (await stage.hear(chat, chat.send_voice())).kind == "file"


@pytest.mark.parametrize(("name", "call"), [("telegram", "draft"), ("discord", "send")])
async def test_the_stop_button_stops_the_stream_that_showed_it(name, call):
    stage = Stage(name)
    chat = stage.sim.open_chat()
    asked = await stage.hear(chat, chat.say("hello"))
    preview = Outgoing("a", final=False, can_stop=True, stream_id=2**31 - 1)
    await getattr(stage.channel.target(asked.address), call)(preview)
    sender = asked.sender if name == "discord" else None
    expected = StopPress(asked.conversation, preview.stream_id, sender)
    assert await stage.hear(chat, chat.press_stop()) == expected


async def test_a_telegram_reply_follows_its_group_to_a_new_id():
    chat, target = await Stage("telegram").ask(group=True)
    chat.migrate()
    await target.edit(await target.send(Outgoing("a")), Outgoing("ab"))
    assert [message.text for message in chat.messages] == ["ab"]


@pytest.mark.parametrize("name", ["discord", "slack"])
async def test_plain_text_pings_nobody(name):
    chat, target = await Stage(name).ask(group=True)
    text = Outgoing("@everyone @here <!channel> <@123> <@U123>")
    await target.edit(await target.send(text), Outgoing(text.text + "!"))
    assert (len(chat.messages), chat.pings) == (1, [])


async def test_discord_loses_nothing_to_a_late_deferral_or_the_follow_up_cap():
    chat, target = await Stage("discord", deferral_delay=10).ask(group=True, user_installed=True)
    texts = [*"abcde", "f" * 5000, "g", "h"]
    for position, text in enumerate(texts):
        await target.send(Outgoing(text, position=position))
        await asyncio.sleep(1)
    seen = [[m.text, *(file.data.decode() for file in m.attachments)] for m in chat.messages]
    assert seen == [["a", "g", "h"], ["b"], ["c"], ["d"], ["e"], ["", "f" * 5000]]


async def test_dismissing_removes_discords_placeholder():
    chat, target = await Stage("discord").ask()
    assert chat.typing
    await target.dismiss()
    assert (chat.typing, chat.messages) == (False, [])
