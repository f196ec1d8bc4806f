import asyncio
import json
from dataclasses import replace

import httpx
import pytest
from openai.types.chat import ChatCompletionChunk

from driplet.llm import ChatMessage
from driplet.local.demo_model import DemoModel
from driplet.local.simulators import transport
from tests.llm.standins import ASK, OTHER_APIS, Provider

pytestmark = pytest.mark.looptime


def stream(model, *turns, **options):
    roles = ("user", "assistant")
    messages = [{"role": roles[n % 2], "content": turn} for n, turn in enumerate(turns)]
    body = {"model": "demo", "stream": True, "messages": messages, **options}
    client = httpx.AsyncClient(transport=transport(model.app))
    return client.stream("POST", "http://model/v1/chat/completions", json=body)


async def events(model, *turns, **options):
    async with stream(model, *turns, **options) as response:
        lines = [line.removeprefix("data: ") async for line in response.aiter_lines() if line]
    return [json.loads(line) for line in lines if line != "[DONE]"]


async def reply(*turns):
    chunks = await events(DemoModel(), *turns)
    return "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)


async def test_it_streams_openais_chunks_at_fifty_tokens_a_second():
    model = DemoModel(clock=asyncio.get_running_loop().time)
    raw = await events(model, "hi", stream_options={"include_usage": True}, max_tokens=51)
    *_, last, usage = map(ChatCompletionChunk.model_validate, raw)
    assert (last.choices[0].finish_reason, usage.usage.completion_tokens) == ("length", 51)
    (request,) = model.requests
    assert request.last_token - request.first_token == pytest.approx(1)
    assert request.disconnected is None


@pytest.mark.parametrize(
    ("prompt", "mark"),
    [
        ("A story", "keeper"),
        ("list", "1. "),
        ("code?", "```"),
        ("a table", "|---"),
        ("hi", "Hello"),
    ],
)
async def test_keywords_pick_a_short_reply_that_admits_to_being_a_demo(prompt, mark):
    text = await reply([{"type": "text", "text": prompt}])
    assert mark in text and "demo model" in text and len(text) < 1000


async def test_a_long_reply_outgrows_one_message():
    assert len(await reply("a long story")) > 4096


async def test_it_goes_on_from_delivered_text():
    whole = await reply("a story")
    delivered = whole[: whole.index(" in a thimble")]
    rest = whole.removeprefix(delivered)
    assert await reply("a story", delivered, "Continue from there.") == rest
    assert await reply("a story", delivered) == rest
    assert await reply("a story", delivered.replace("*", ""), "Go on.") == rest


async def test_a_disconnect_ends_even_a_silent_script():
    async def script(request):
        yield request["messages"][0]["content"]
        await asyncio.Event().wait()

    model = DemoModel(script, clock=asyncio.get_running_loop().time)
    async with stream(model, "echo"):
        await asyncio.sleep(2)
    await asyncio.sleep(1)
    (request,) = model.requests
    assert request.text == "echo"
    assert request.disconnected - request.first_token == pytest.approx(2)


async def test_a_failing_script_ends_the_stream_with_an_error():
    async def script(request):
        yield "a"
        raise RuntimeError("overloaded")

    assert (await events(DemoModel(script), "hi"))[-1]["error"]["message"] == "overloaded"


async def test_a_request_without_messages_is_refused():
    async with stream(DemoModel()) as response:
        assert response.status_code == 400


@pytest.mark.parametrize("api", ["openai", *OTHER_APIS])
async def test_it_calls_a_tool_once_and_repeats_its_result(api):
    provider = Provider(api)
    provider.server.script = None
    asked = replace(ASK, messages=[ChatMessage("user", 'call stock {"part": "bell"}')])
    _, answered = await provider.round(asked)
    assert await provider.round(answered) == ("The tool answered: 3", None)
