import asyncio
import json

import jwt
import pytest

from driplet import Bot
from tests.web.site import SECRET, ChatFunction, bearer, web_world
from tests.world import paced, words

pytestmark = pytest.mark.looptime


def open_to_guests(**settings):
    return ChatFunction(web_world(Bot(), **{"WEB_GUEST_TURNS_PER_DAY": "3", **settings}))


async def new_guest(chat):
    return {"authorization": f"Bearer {(await chat.http.post('/chat/guest')).json()['token']}"}


async def status(chat, guest, address, **fields):
    context = json.dumps({"http": {"sourceIp": address}})
    headers = {**guest, "x-amzn-request-context": context}
    return (
        await chat.http.post("/chat", json={"text": "hi", **fields}, headers=headers)
    ).status_code


async def test_guests_are_off_by_default_even_with_a_token_from_before():
    chat, guest = ChatFunction(web_world()), await new_guest(open_to_guests())
    assert (await chat.http.post("/chat/guest")).status_code == 403
    assert await status(chat, guest, "192.0.2.1") == 401


async def test_a_guests_token_is_not_one_of_the_sites():
    token = (await new_guest(open_to_guests()))["authorization"].split()[1]
    with pytest.raises(jwt.InvalidSignatureError):
        jwt.decode(token, jwt.Key.load(SECRET, "HS256"), algorithms=["HS256"])


@pytest.mark.parametrize(
    "same", [("192.0.2.1", "::ffff:192.0.2.1"), ("2001:db8:0:1::1", "2001:db8:0:2::9")]
)
async def test_new_tokens_get_round_neither_cap(same):
    chat = open_to_guests(WEB_GUEST_TURNS_PER_ADDRESS="1")
    addresses = [*same, "192.0.2.2", "192.0.2.3", "192.0.2.4"]
    statuses = [await status(chat, await new_guest(chat), address) for address in addresses]
    assert statuses == [200, 429, 200, 200, 429]
    assert len(chat.world.executions) == 3
    assert await status(chat, bearer(), same[0]) == 200


async def test_a_repeated_message_is_counted_once():
    chat = open_to_guests(WEB_GUEST_TURNS_PER_ADDRESS="1")
    guest = await new_guest(chat)
    assert [await status(chat, guest, "192.0.2.1", id=id) for id in "aab"] == [200, 200, 429]


async def test_a_stop_works_past_the_cap_and_is_not_stored():
    world = web_world(
        script=lambda body: paced(words(100), per_second=5), WEB_GUEST_TURNS_PER_DAY="1"
    )
    chat = ChatFunction(world)
    guest = await new_guest(chat)

    async def frames(text):
        answer = await chat.http.post("/chat", json={"text": text}, headers=guest)
        assert answer.status_code == 200
        return [json.loads(line[6:]) for line in answer.text.splitlines() if line[:5] == "data:"]

    running = asyncio.create_task(frames("hi"))
    await asyncio.sleep(2)
    start, done = await frames("/stop")
    assert done == {"type": "done", "fullText": ""}
    assert (await running)[-1]["stopped"]
    assert (await chat.http.get(f"/chat/{start['id']}/events", headers=guest)).status_code == 404
    assert await status(chat, guest, "192.0.2.1", text="/reset") == 429
