"""The official SDKs judge a tool loop: our requests, and the stand-ins' streams."""

import json
from dataclasses import replace

import anthropic
import boto3
import httpx2
import openai
import pytest
from botocore.eventstream import EventStream
from botocore.parsers import EventStreamJSONParser
from pydantic import TypeAdapter

from driplet.llm import ChatMessage, Image, Pdf
from driplet.local.demo_model import Thought
from tests.llm.standins import ASK, Provider, call
from tests.llm.test_against_sdks import assert_typed

pytestmark = pytest.mark.usefixtures("no_threads")
ROUND = [Thought("Count."), "One ", "moment.", call("a"), call("b")]
PHOTO = ChatMessage(
    "user", "These?", [Image("image/png", b"\x89PNG")], pdfs=[Pdf("a.pdf", b"%PDF-")]
)


async def two_rounds(name, path):
    """The first round's end, the bytes that it is read from, and the second round's request."""
    provider = Provider(name, ROUND, settings={"LLM_EFFORT": "low"})
    history = [*ASK.messages, ChatMessage("assistant", "Which?"), PHOTO]
    _, following = await provider.round(replace(ASK, messages=history, stable_messages=2))
    end = provider.end
    await provider.round(replace(following, allow_tools=False))
    first, second = (request.body for request in provider.server.requests)
    headers = {"anthropic-version": "2026-10-21"}
    response = await provider.http.post(f"http://model.test{path}", json=first, headers=headers)
    return end, response.content, second


def serving(stream):
    headers = {"content-type": "text/event-stream"}
    reply = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=stream))
    return {
        "api_key": "k",
        "base_url": "http://model.test",
        "http_client": httpx2.Client(transport=reply),
    }


async def test_responses():
    end, stream, second = await two_rounds("responses", "/v1/responses")
    assert_typed(
        second, openai.types.responses.response_create_params.ResponseCreateParamsStreaming
    )
    with openai.OpenAI(**serving(stream)).responses.stream(model="m", input="x") as events:
        final = events.get_final_response()
    assert (final.output_text, final.usage.input_tokens) == ("One moment.", end.input_tokens)
    event_type = TypeAdapter(openai.types.responses.ResponseStreamEvent)
    for line in stream.splitlines():
        if line.startswith(b"data: "):
            event_type.validate_json(line[6:])
    replayed = second["input"][4:8]
    assert [item["type"] for item in replayed] == [item.type for item in final.output]
    assert [(item["call_id"], item["arguments"]) for item in replayed[2:]] == [
        (item.call_id, item.arguments) for item in final.output[2:]
    ]


async def test_anthropic():
    end, stream, second = await two_rounds("anthropic", "/v1/messages")
    assert_typed(second, anthropic.types.message_create_params.MessageCreateParamsStreaming)
    sdk = anthropic.Anthropic(**serving(stream))
    with sdk.messages.stream(model="m", max_tokens=1, messages=[]) as events:
        final = events.get_final_message()
    as_the_sdk_would = [block.model_dump(exclude_none=True) for block in final.content]
    assert second["messages"][3]["content"] == as_the_sdk_would
    assert final.usage.cache_read_input_tokens + final.usage.input_tokens == end.input_tokens


async def test_bedrock():
    """boto3 has validated each request already, as it signed it."""
    end, stream, second = await two_rounds("bedrock", "/model/m/converse-stream")
    operation = boto3.client("bedrock-runtime").meta.service_model.operation_model("ConverseStream")
    raw = type("Raw", (), {"stream": lambda _: iter([stream])})()
    shape = operation.get_event_stream_output()
    events = list(EventStream(raw, shape, EventStreamJSONParser(), "ConverseStream"))
    deltas = [one["contentBlockDelta"]["delta"] for one in events if "contentBlockDelta" in one]
    thinking, text, use, _ = second["messages"][3]["content"]
    reasoning = deltas[0]["reasoningContent"] | deltas[1]["reasoningContent"]
    assert (thinking, text) == (
        {"reasoningContent": {"reasoningText": reasoning}},
        {"text": "One moment."},
    )
    assert use["toolUse"]["input"] == json.loads(
        "".join(d["toolUse"]["input"] for d in deltas[4:6])
    )
    usage = events[-1]["metadata"]["usage"]
    assert usage["totalTokens"] == end.input_tokens + end.output_tokens


async def test_chat_completions():
    end, stream, _ = await two_rounds("vllm", "/v1/chat/completions")
    with openai.OpenAI(**serving(stream)).chat.completions.stream(model="m", messages=[]) as events:
        final = events.get_final_completion()
    message = final.choices[0].message
    assert (message.content, final.usage.prompt_tokens) == ("One moment.", end.input_tokens)
    assert [(one.id, one.function.arguments) for one in message.tool_calls] == [
        (one.id, one.arguments) for one in ROUND[3:]
    ]
