"""Faults that leave the caller in doubt, and the reports that can end the doubt."""

import asyncio
import contextlib
import json

import httpx
import pytest

from driplet.local.simulators import (
    SIMULATORS,
    DisguisedBlock,
    DropConnection,
    DropRequest,
    ExpiredToken,
    GatewayError,
    LateApply,
    Outage,
    PaymentProblem,
    SlowAnswer,
    TemporaryError,
    UnknownError,
)

from .test_simulator_core import World, every_platform

META = ["whatsapp", "messenger", "instagram"]


def texts(chat):
    return [message.text for message in chat.messages]


def listen(chat):
    """Collects (time, status or echoed message) from the chat's reports."""
    heard = []

    async def on_report(reported, webhook):
        assert (reported, webhook) == (chat, chat.sim.sign(webhook.body))
        (entry,) = json.loads(webhook.body)["entry"]
        if "changes" in entry:
            (report,) = entry["changes"][0]["value"]["statuses"]
        else:
            report = entry["messaging"][0]["message"]
        heard.append((asyncio.get_running_loop().time(), report))

    chat.sim.on_report = on_report
    return heard


@every_platform
@pytest.mark.looptime
async def test_a_slow_answer_follows_an_effect_that_was_immediate(name):
    world = World()
    chat = world.open(name)
    chat.sim.inject(SlowAnswer(3))
    sending = asyncio.create_task(world.send(chat))
    await asyncio.sleep(2.9)
    assert (texts(chat), sending.done()) == (["hi"], False)
    await asyncio.sleep(0.2)
    assert sending.result().status_code == 200


@every_platform
@pytest.mark.looptime
async def test_a_held_call_lands_after_its_caller_has_died(name):
    world = World()
    chat = world.open(name)
    chat.sim.inject(LateApply(15))
    sending = asyncio.create_task(world.send(chat, "first"))
    await asyncio.sleep(1)
    sending.cancel()
    await world.send(chat, "second")
    world.now += 15
    await chat.sim.idle()
    assert texts(chat) == ["second", "first"]
    assert [(call.fault, call.time) for call in chat.calls[1:]] == [(LateApply(15), world.now)]


async def test_a_held_edit_overwrites_a_newer_one_over_a_real_socket():
    world = World()
    chat = world.open("slack")
    async with world.served():
        ts = (await world.send(chat)).json()["ts"]
        chat.sim.inject(LateApply(0.3), when=lambda call: call.text == "old")
        held = asyncio.create_task(world.slack("chat.update", channel=chat.id, ts=ts, text="old"))
        while not chat.sim.busy:
            await asyncio.sleep(0.001)
        held.cancel()
        chat.rewrite(chat.calls[0], chat.messages[0], chat.said[0])
        await chat.sim.idle()
    assert texts(chat) == ["old"]


@every_platform
@pytest.mark.parametrize(("fault", "seen"), [(DropConnection(3), "abc"), (DropRequest(3), "c")])
async def test_a_run_of_drops_looks_the_same_with_or_without_effect(name, fault, seen):
    world = World()
    chat = world.open(name)
    chat.sim.inject(fault)
    for text in "abc":
        drop = pytest.raises(httpx.RemoteProtocolError)
        with drop if text != "c" else contextlib.nullcontext():
            await world.send(chat, text)
        world.now += 2
    assert texts(chat) == list(seen)
    assert [call.text for call in chat.calls if call.took_effect] == list(seen)


@pytest.mark.parametrize(
    ("name", "kind", "options", "mark"),
    [
        *((name, GatewayError, {}, "Bad Gateway") for name in SIMULATORS),
        *((name, GatewayError, {"status": 504}, "504") for name in SIMULATORS),
        *((name, UnknownError, {}, '"code": 1,') for name in META),
        *((name, TemporaryError, {}, '"code": 2,') for name in META),
        ("slack", UnknownError, {}, "internal_error"),
        ("telegram", UnknownError, {}, "500"),
        ("discord", UnknownError, {}, "500"),
    ],
)
async def test_an_ambiguous_error_does_not_tell_whether_it_applied(name, kind, options, mark):
    world, answers = World(), set()
    chat = world.open(name)
    for applied in (True, False):
        chat.sim.inject(kind(applied=applied, **options))
        response = await world.send(chat, f"applied {applied}")
        answers.add((response.status_code, response.text))
    ((_, body),) = answers
    assert mark in body
    assert texts(chat) == ["applied True"]


@every_platform
async def test_an_outage_is_a_503_without_metas_ambiguous_code(name):
    world = World()
    chat = world.open(name)
    chat.sim.inject(Outage())
    response = await world.send(chat)
    assert (response.status_code, texts(chat)) == (503, [])
    assert '"code": 2,' not in response.text


@pytest.mark.parametrize("name", ["messenger", "instagram"])
async def test_a_block_can_read_as_a_temporary_error_that_never_ends(name):
    world = World()
    chat, other = world.open(name), world.open(name)
    chat.sim.inject(DisguisedBlock(), chat)
    chat.sim.inject(TemporaryError(applied=False), other)
    temporary = (await world.send(other)).json()
    for _ in range(2):
        assert (await world.send(chat)).json() == temporary
        world.now += 3600
    await world.send(other)
    assert (texts(chat), texts(other)) == ([], ["hi"])


@pytest.mark.looptime
@pytest.mark.parametrize("in_status", [False, True])
async def test_a_payment_problem_comes_in_the_answer_or_in_a_status(in_status):
    world = World()
    chat = world.open("whatsapp")
    heard = listen(chat)
    chat.sim.inject(PaymentProblem(in_status=in_status))
    answers = [(await world.send(chat)).json() for _ in range(2)]
    assert texts(chat) == []
    await chat.sim.idle()
    refused = [answer["error"]["code"] for answer in answers if "error" in answer]
    failed = [report["errors"][0]["code"] for _, report in heard]
    assert (refused, failed) == (([], [131042] * 2) if in_status else ([131042] * 2, []))


async def test_an_expired_discord_token_stays_dead_and_the_next_one_works():
    world = World()
    chat = world.open("discord")
    chat.sim.inject(ExpiredToken())
    assert [(await world.send(chat)).json()["code"] for _ in range(2)] == [50027, 50027]
    chat.acknowledge(webhook := chat.say("again"), 200, {"type": 5})
    world.tokens[chat] = json.loads(webhook.body)["token"]
    await world.send(chat)
    assert texts(chat) == ["hi"]


@pytest.mark.looptime
async def test_whatsapp_reports_a_send_whose_answer_was_lost():
    world = World(report_delay=2)
    chat = world.open("whatsapp")
    heard, started = listen(chat), asyncio.get_running_loop().time()
    assert (await world.send(chat, biz_opaque_callback_data="x" * 513)).status_code == 400
    for fault in (DropRequest(), DropConnection()):
        chat.sim.inject(fault)
        with pytest.raises(httpx.TransportError):
            await world.send(chat, biz_opaque_callback_data="x" * 512)
    await chat.sim.idle()
    assert [(round(at - started), r["status"]) for at, r in heard] == [
        (2, "sent"),
        (4, "delivered"),
    ]
    marks = {(report["id"], report["biz_opaque_callback_data"]) for _, report in heard}
    assert marks == {(chat.messages[0].id, "x" * 512)}


@pytest.mark.looptime
@pytest.mark.parametrize(
    ("name", "source"),
    [("messenger", {"app_id": 500000000000001, "metadata": "x" * 999}), ("instagram", {})],
)
async def test_only_messengers_echo_names_its_source(name, source):
    world = World()
    chat = world.open(name)
    heard = listen(chat)
    address = {"recipient": {"id": chat.id}, "messaging_type": "RESPONSE"}
    for length in (1000, 999):
        await world.graph(chat, message={"text": "hi", "metadata": "x" * length}, **address)
    await chat.sim.idle()
    echo = {"mid": chat.messages[0].id, "text": "hi", "is_echo": True}
    assert [report for _, report in heard] == [echo | source]


async def test_reports_are_withheld_until_a_test_asks_for_them():
    world = World()
    chat = world.open("whatsapp")
    await world.send(chat)
    assert (chat.sim.busy, len(chat.calls[0].reports)) == (False, 2)
