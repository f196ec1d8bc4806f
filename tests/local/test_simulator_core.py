import asyncio
import contextlib
import json
import logging
import socket

import httpx
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from driplet.local import simulators
from driplet.local.simulators import (
    SIMULATORS,
    Blocked,
    DropConnection,
    Outage,
    OutsideWindow,
    RateLimit,
)

every_platform = pytest.mark.parametrize("name", SIMULATORS)


class World:
    """All six platforms behind one address, on a clock that the test moves."""

    def __init__(self, **switches):
        self.now = 1_800_000_000.0
        self.sims = {name: cls(clock=lambda: self.now) for name, cls in SIMULATORS.items()}
        for name, value in switches.items():
            owners = [sim for sim in self.sims.values() if hasattr(sim, name)]
            assert owners
            for sim in owners:
                setattr(sim, name, value)
        self.app = Starlette(routes=[Mount("/sim", simulators.combined_app(self.sims))])
        self.settings = simulators.combined_settings(self.sims, "http://test/sim")
        self.http = httpx.AsyncClient(transport=simulators.transport(self.app))
        self.tokens = {}

    def open(self, name, **options):
        chat = self.sims[name].open_chat(**options)
        webhook = chat.say("hello")
        chat.acknowledge(webhook, 200, b'{"type": 5}')
        self.tokens[chat] = json.loads(webhook.body).get("token")
        return chat

    async def telegram(self, method, **payload):
        url = "{TELEGRAM_API_URL}/bot{TELEGRAM_BOT_TOKEN}/".format(**self.settings)
        return await self.http.post(url + method, json=payload)

    async def graph(self, chat, **payload):
        name, account = chat.sim.name, getattr(chat, "number_id", "me")
        if name == "whatsapp":
            payload["messaging_product"] = name
        url = f"{self.settings[chat.sim.url_setting]}/v26.0/{account}/messages"
        return await self.http.post(url, json=payload, headers=self.bearer(name))

    def bearer(self, name):
        key = "SLACK_BOT_TOKEN" if name == "slack" else f"{name.upper()}_ACCESS_TOKEN"
        return {"authorization": f"Bearer {self.settings[key]}"}

    async def discord(self, chat, method, path="", **request):
        url = f"{self.settings['DISCORD_API_URL']}/webhooks/900000000000000001/{self.tokens[chat]}"
        headers = {"user-agent": "DiscordBot (test, 1)"}
        return await self.http.request(method, url + path, headers=headers, **request)

    async def slack(self, method, **payload):
        url = f"{self.settings['SLACK_API_URL']}/{method}"
        return await self.http.post(url, json=payload, headers=self.bearer("slack"))

    async def send(self, chat, text="hi", **extra):
        match chat.sim.name:
            case "telegram":
                return await self.telegram("sendMessage", chat_id=chat.id, text=text, **extra)
            case "whatsapp":
                return await self.graph(chat, recipient=chat.user_id, text={"body": text}, **extra)
            case "discord":
                return await self.discord(chat, "POST", json={"content": text, **extra})
            case "slack":
                return await self.slack("chat.postMessage", channel=chat.id, text=text, **extra)
        address = {"recipient": {"id": chat.id}, "messaging_type": "RESPONSE"}
        return await self.graph(chat, message={"text": text}, **address, **extra)

    async def accepted(self, chat, count, every=0.0, call=None):
        """How many of `count` calls, `every` seconds apart, pass before the first refusal."""
        for number in range(count):
            await (call(number) if call else self.send(chat))
            if not chat.sim.calls[-1].took_effect:
                return number
            self.now += every
        return count

    @contextlib.asynccontextmanager
    async def served(self):
        """Moves the platforms to a real server on loopback."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            server = uvicorn.Server(uvicorn.Config(self.app, log_config=None, lifespan="off"))
            serving = asyncio.create_task(server.serve([listener]))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/sim"
            self.settings = simulators.combined_settings(self.sims, url)
            try:
                async with httpx.AsyncClient(trust_env=False) as self.http:
                    yield
            finally:
                server.should_exit = True
                await serving


def styled(message):
    return [(run["text"], *run["styles"]) for run in message.runs if run["styles"]]


@every_platform
async def test_a_sent_message_is_seen_and_logged(name):
    world = World()
    chat, other = world.open(name), world.open(name)
    await world.send(chat, "hi 👋")
    (message,), (call,) = chat.messages, chat.calls
    assert (call.kind, call.text, call.message_id) == ("send", "hi 👋", message.id)
    assert (call.time, call.status, call.took_effect) == (world.now, 200, True)
    view = json.loads(json.dumps(chat.view()))
    assert view["messages"][0]["runs"] == [{"text": "hi 👋", "styles": []}]
    assert other.messages == other.calls == []
    assert chat.press_stop() is None


@pytest.mark.parametrize(
    ("name", "longest"),
    [
        ("telegram", "😀" * 4096),
        ("whatsapp", "😀" * 2048),
        ("messenger", "😀" * 1000),
        ("instagram", "😀" * 250),
        ("discord", "😀" * 1000),
    ],
    ids=lambda value: value[:9],
)
async def test_length_is_counted_in_the_platforms_unit(name, longest):
    world = World()
    chat = world.open(name)
    assert (await world.send(chat, longest + "a")).status_code == 400
    assert (await world.send(chat, " ")).status_code == 400
    await world.send(chat, longest)
    assert [message.text for message in chat.messages] == [longest]


@pytest.mark.parametrize("name", sorted(SIMULATORS.keys() - {"discord"}))
async def test_a_wrong_token_is_refused(name):
    world = World()
    chat = world.open(name)
    world.settings |= {key: "1:wrong" for key in world.settings if key.endswith("TOKEN")}
    response = await world.send(chat)
    assert response.status_code == 401 or response.json()["error"] == "invalid_auth"
    assert chat.messages == []


@every_platform
async def test_a_rate_limit_lasts_and_calls_within_it_are_earned(name):
    world = World()
    chat, other = world.open(name), world.open(name)
    chat.sim.inject(RateLimit(10), chat)
    for wait in (0, 9.5, 0.5):
        world.now += wait
        await world.send(chat)
        await world.send(other)
    assert [(call.refusal, call.rate_limited) for call in chat.calls] == [
        ("injected", True),
        ("earned", True),
        (None, False),
    ]
    assert len(other.messages) == 3


@every_platform
@pytest.mark.parametrize(("fault", "times"), [(Outage(), 2), (Outage(seconds=4), 1)])
async def test_an_outage_lasts_some_calls_or_seconds(name, fault, times):
    world = World()
    chat = world.open(name)
    chat.sim.inject(fault, after=1, times=times)
    for text in "abcd":
        await world.send(chat, text)
        world.now += 2
    assert [call.status >= 500 for call in chat.calls] == [False, True, True, False]
    assert [message.text for message in chat.messages] == ["a", "d"]


@every_platform
async def test_a_permanent_refusal_stays_until_cleared(name):
    world = World()
    chat = world.open(name)
    chat.sim.inject(Blocked(), chat)
    await world.send(chat)
    await world.send(chat)
    chat.sim.clear_faults()
    await world.send(chat)
    assert [call.refusal for call in chat.calls] == ["injected", "injected", None]


async def test_a_fault_can_be_aimed_by_kind_and_text():
    world = World()
    chat = world.open("telegram")
    chat.sim.inject(Outage(), kinds={"send"}, when=lambda call: "end" in call.text)
    await world.telegram("sendMessageDraft", chat_id=chat.id, draft_id=1, text="the end")
    await world.send(chat, "the start")
    await world.send(chat, "the end")
    assert [call.status for call in chat.calls] == [200, 200, 503]


def test_a_fault_that_could_never_fire_is_an_error():
    sim = SIMULATORS["telegram"]()
    with pytest.raises(ValueError, match="OutsideWindow"):
        sim.inject(OutsideWindow())
    with pytest.raises(ValueError, match="sends"):
        sim.inject(Outage(), kinds={"sends"})


@pytest.mark.parametrize("real_socket", [False, True])
async def test_a_dropped_connection_loses_only_the_answer(real_socket, caplog):
    world = World()
    chat = world.open("telegram")
    chat.sim.inject(DropConnection())
    async with world.served() if real_socket else contextlib.nullcontext():
        assert (await world.send(chat, "")).status_code == 400
        with pytest.raises(httpx.TransportError):
            await world.send(chat, "one")
        await world.send(chat, "two")
    assert [message.text for message in chat.messages] == ["one", "two"]
    assert [call.lost for call in chat.calls] == [False, True, False]
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


async def test_random_faults_follow_their_seed():
    async def outcomes(seed):
        world = World()
        chat = world.open("telegram")
        chat.sim.inject_random(seed, rate=0.5)
        for _ in range(40):
            world.now += 5
            with contextlib.suppress(httpx.TransportError):
                await world.send(chat)
        assert len(chat.messages) == sum(call.took_effect for call in chat.calls)
        return [(call.status, call.lost) for call in chat.calls]

    first = await outcomes(1)
    assert first == await outcomes(1) != await outcomes(2)
    assert set(first) == {(200, False), (200, True), (429, False), (503, False)}


@pytest.mark.looptime
async def test_a_call_that_times_out_still_lands():
    world = World(latency=8.0)
    chat = world.open("telegram")
    with pytest.raises(httpx.ReadTimeout):
        await world.send(chat)
    assert chat.messages == []
    await asyncio.sleep(4)
    assert len(chat.messages) == 1


@every_platform
async def test_a_chat_from_elsewhere_is_unknown_unless_let_in(name):
    elsewhere, world = World(), World()
    chat, sim = elsewhere.open(name), world.sims[name]
    world.tokens = elsewhere.tokens
    await world.send(chat)
    assert sim.calls[0].earned
    sim.open_unknown_chats = True
    await world.send(chat, "one")
    await world.send(chat, "two")
    assert [[message.text for message in seen.messages] for seen in sim.chats] == [["one", "two"]]
