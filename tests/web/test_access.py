import asyncio
import time

import pytest
from jwt.utils import base64url_encode

from driplet.runtime.web.requests import MAX_TEXT_CHARS
from tests.web.site import ChatFunction, bearer, web_world
from tests.world import paced

pytestmark = pytest.mark.looptime
HELLO = {"text": "hello"}
REPLY = "/chat/main." + "0" * 32
# The library's error quotes it, and half a surrogate pair cannot be encoded.
ODD_HEADER = base64url_encode(rb'{"alg":"HS256","crit":["\ud800"]}').decode()


def brief(body):
    return paced("Hi.")


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({}, "Authorization"),
        ({"authorization": "Basic YTpi"}, "Authorization"),
        ({"authorization": "Bearer nonsense"}, "HS256"),
        (bearer(secret="another-secret-of-a-sufficient-length"), "HS256"),
        (bearer(secret=None, algorithm="none"), "HS256"),
        ({"authorization": f"Bearer {ODD_HEADER}.e30.AAAA"}, "HS256"),
        (bearer(exp=1), "expired"),
        (bearer(exp=None), "exp"),
        (bearer(None), "sub"),
        (bearer(""), "sub"),
        (bearer(42), "must be a string"),
        (bearer(aud="another-service"), "audience"),
        (bearer(nbf=2**40), "not yet valid"),
        (bearer("a\nb"), "printable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_every_route_needs_a_valid_token(headers, cause):
    http = ChatFunction(world := web_world()).http
    for answer in (
        await http.post("/chat", json=HELLO, headers=headers),
        await http.get(f"{REPLY}/events", headers=headers),
        await http.post(f"{REPLY}/stop", headers=headers),
        await http.get("/chat/history", headers=headers),
        await http.get("/chat/files/main/" + "0" * 32, headers=headers),
    ):
        assert answer.status_code == 401
        assert cause in answer.json()["error"]
    assert not world.store_calls


async def test_a_backend_whose_clock_is_ahead_is_let_in():
    http = ChatFunction(web_world(script=brief)).http
    answer = await http.post("/chat", json=HELLO, headers=bearer(iat=int(time.time()) + 60))
    assert answer.status_code == 200


async def test_a_wrong_path_or_method_is_refused_in_the_same_form():
    http = ChatFunction(web_world()).http
    assert (await http.get("/chat")).json() == {"error": "Method Not Allowed"}
    assert (await http.get("/chats")).json() == {"error": "Not Found"}


@pytest.mark.filterwarnings("ignore:The HMAC key")
@pytest.mark.parametrize("secret", ["", "s" * 31])
async def test_no_secret_or_a_guessable_one_means_no_access(secret):
    http = ChatFunction(web_world(WEB_TOKEN_SECRET=secret)).http
    answer = await http.post("/chat", json=HELLO, headers=bearer(secret=secret or "any"))
    assert answer.status_code == 401
    assert "WEB_TOKEN_SECRET" in answer.json()["error"]


async def test_another_user_can_neither_read_nor_stop_a_reply():
    chat = ChatFunction(web_world(script=lambda body: paced("For Ann only.", delay=2)))
    reading = await chat.send("hello")
    read = await chat.http.get(f"/chat/{reading.id}/events", headers=bearer("bob"))
    assert read.status_code == (await chat.stop(reading.id, "bob")).status_code == 404
    await chat.ask("/stop", "bob")
    assert (await reading).text == "For Ann only."


async def test_history_belongs_to_one_user_and_one_conversation():
    chat = ChatFunction(world := web_world(script=brief))

    async def heard(text, user, **fields):
        await chat.ask(text, user, **fields)
        messages = world.model.requests[-1].body["messages"]
        return [message["content"] for message in messages if message["role"] != "system"]

    assert await heard("one", "ann") == ["one"]
    assert await heard("two", "bob") == ["two"]
    assert await heard("three", "ann", conversation="other") == ["three"]
    assert await heard("four", "ann") == ["one", "Hi.", "four"]


@pytest.mark.parametrize(
    ("origin", "allowed"),
    [
        ("https://shop.example", True),
        ("http://localhost:3000", True),
        ("http://shop.example", False),
        ("https://shop.example.other.example", False),
        ("null", False),
    ],
)
async def test_cors_allows_only_listed_origins(origin, allowed):
    listed = "https://Shop.example/, http://localhost:3000"
    http = ChatFunction(web_world(script=brief, WEB_ALLOWED_ORIGINS=listed)).http
    asking = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,content-type",
    }
    preflight = await http.options("/chat", headers={"origin": origin, **asking})
    assert preflight.is_success == allowed
    # A refusal too, or a page could not tell that its token has expired.
    for credentials in (bearer(), {}):
        answer = await http.post("/chat", json=HELLO, headers={"origin": origin, **credentials})
        assert answer.headers.get("access-control-allow-origin") == (origin if allowed else None)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"content": b"{"}, 400, "not JSON"),
        ({"content": b"[" * 100_000}, 400, "not JSON"),
        ({"json": ["text"]}, 400, '"text"'),
        ({"json": {"text": " \n"}}, 400, '"text"'),
        ({"json": {"text": 5}}, 400, '"text"'),
        ({"json": {"text": "hi", "conversation": "a:b"}}, 400, '"conversation"'),
        ({"json": {"text": "hi", "id": "a/b"}}, 400, '"id"'),
        ({"json": {"text": "hi", "wait": "no"}}, 400, '"wait"'),
        ({"json": {"button": "book:tue"}}, 400, '"button"'),
        ({"json": {"text": "a" * (MAX_TEXT_CHARS + 1)}}, 413, "8000 characters"),
        ({"json": {"text": "a" * 1_000_000}}, 413, "8000 characters"),
    ],
)
async def test_a_bad_message_is_refused_with_its_cause(body, status, cause):
    http = ChatFunction(world := web_world()).http
    answer = await http.post("/chat", headers=bearer(), **body)
    assert answer.status_code == status
    assert cause in answer.json()["error"]
    assert not world.store_calls


async def test_the_longest_message_reaches_the_model_in_any_script():
    chat = ChatFunction(world := web_world(script=brief))
    await chat.ask("🌲" * MAX_TEXT_CHARS)
    assert world.model.requests[0].body["messages"][-1]["content"] == "🌲" * MAX_TEXT_CHARS


async def test_the_daily_cap_holds_on_the_web():
    chat = ChatFunction(world := web_world(script=brief, MAX_TURNS_PER_USER="1"))
    assert (await chat.ask("one")).text == "Hi."
    for text in ("two", "three"):
        assert (await chat.ask(text)).text == world.bot.texts.user_cap
    assert len(world.model.requests) == 1


async def test_a_user_who_is_not_allowed_is_told_so():
    http = ChatFunction(world := web_world(ALLOWED_USERS="web:bob")).http
    assert (await http.post("/chat", json=HELLO, headers=bearer())).status_code == 403
    assert not world.store_calls


async def test_a_full_conversation_refuses_more(monkeypatch):
    monkeypatch.setattr("driplet.store.inbox.MAX_WAITING", 2)
    chat = ChatFunction(web_world(script=lambda body: paced("Hi.", delay=1)))
    readings = [await chat.send("one"), await chat.send("two")]
    answer = await chat.http.post("/chat", json=HELLO, headers=bearer())
    assert answer.status_code == 429
    assert [reading.text for reading in await asyncio.gather(*readings)] == ["Hi.", "Hi."]
