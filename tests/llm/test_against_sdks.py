"""The official SDKs send our request and read the same bytes, as independent judges."""

import asyncio
import json
from contextlib import closing

import anthropic
import boto3
import httpx2
import openai
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pydantic import TypeAdapter

from driplet.llm import ChatMessage, Image, Pdf, Request, Text, ToolCall, ToolSpec
from tests.llm.streams import KEY, Anthropic, Bedrock, OpenAI, Server, answer, collect, model_of

REQUEST = Request(
    [
        ChatMessage(
            "user",
            "What is this?",
            images=[Image("image/png", b"\x89PNG")],
            pdfs=[Pdf("a.pdf", b"%PDF-")],
        ),
        ChatMessage("assistant", "Wait.", tool_calls=[ToolCall("a", "look", "{bad")]),
        ChatMessage("tool", "Bad JSON", tool_call_id="a", is_error=True),
    ],
    system="Be brief.",
    tools=[ToolSpec("look", "Looks.", {"type": "object", "properties": {}})],
    allow_tools=False,
)


def server_for(api):
    parts = [api.thought(), api.text("雪\u2028", "🌲\n"), api.call(0, "b", "look", '{"at"', ": 1}")]
    return Server(answer(api, *parts, api.call(1, "c", "look", "{}"), reason="tool_calls"))


async def ours(api, server, http, path="", **settings):
    model = model_of(api, http, LLM_BASE_URL=server.url + path, **settings)
    *events, end = await collect(model.stream(REQUEST))
    text = "".join(one.text for one in events if isinstance(one, Text))
    calls = [(c.id, c.name, json.loads(c.arguments)) for c in events if isinstance(c, ToolCall)]
    assert (text, len(calls), end.reason) == ("雪\u2028🌲\n", 2, "tool_calls")
    return text, calls, end.input_tokens, end.output_tokens


def assert_same_request(server, *headers):
    (mine, my_body), (theirs, their_body) = server.requests
    assert (mine.target, json.loads(my_body)) == (theirs.target, json.loads(their_body))
    for name in (b"content-type", *headers):
        assert dict(mine.headers)[name] == dict(theirs.headers)[name]


def assert_typed(body, params_type):
    def consume(value):
        """pydantic checks an Iterable only as it is read, and drops unknown fields."""
        if isinstance(value, dict):
            return {name: consume(inner) for name, inner in value.items()}
        is_list = hasattr(value, "__iter__") and not isinstance(value, str)
        return [consume(inner) for inner in value] if is_list else value

    adapter = TypeAdapter(params_type)
    assert consume(adapter.validate_python(body)) == body


async def test_openai():
    server = server_for(api := OpenAI())
    async with server.running() as http, httpx2.AsyncClient(trust_env=False) as theirs:
        got = await ours(api, server, http, "/v1/")
        body = json.loads(server.requests[0][1])
        assert_typed(
            body, openai.types.chat.completion_create_params.CompletionCreateParamsStreaming
        )
        assert body["tool_choice"] == "none"
        sdk = openai.AsyncOpenAI(api_key=KEY, base_url=server.url + "/v1/", http_client=theirs)
        del body["stream"]
        async with sdk.chat.completions.stream(**body) as stream:
            final = await stream.get_final_completion()
    message, usage = final.choices[0].message, final.usage
    calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls]
    assert got == (message.content, calls, usage.prompt_tokens, usage.completion_tokens)
    assert_same_request(server, b"authorization")


async def test_anthropic():
    server = server_for(api := Anthropic())
    async with server.running() as http, httpx2.AsyncClient(trust_env=False) as theirs:
        got = await ours(api, server, http, "/gateway")
        body = json.loads(server.requests[0][1])
        assert_typed(body, anthropic.types.message_create_params.MessageCreateParamsStreaming)
        assert body["tool_choice"] == {"type": "none"}
        url = server.url + "/gateway"
        sdk = anthropic.AsyncAnthropic(api_key=KEY, base_url=url, http_client=theirs)
        del body["stream"]
        async with sdk.messages.stream(**body) as stream:
            final = await stream.get_final_message()
    _, text, *uses = final.content
    read = final.usage.input_tokens + final.usage.cache_read_input_tokens
    assert got == (
        text.text,
        [(u.id, u.name, u.input) for u in uses],
        read,
        final.usage.output_tokens,
    )
    assert_same_request(server, b"authorization", b"anthropic-version")


@pytest.mark.parametrize(
    "model", ["us.a.b-v1:0", "arn:aws:bedrock:us-east-1:1:inference-profile/x"]
)
async def test_bedrock(model):
    def through_boto3(body):
        body["messages"][0]["content"][0]["image"]["source"]["bytes"] = b"\x89PNG"
        body["messages"][0]["content"][1]["document"]["source"]["bytes"] = b"%PDF-"
        with closing(boto3.client("bedrock-runtime", endpoint_url=server.url)) as sdk:
            return list(sdk.converse_stream(modelId=model, **body)["stream"])

    server = server_for(api := Bedrock())
    async with server.running() as http:
        text, _, *counts = await ours(api, server, http, LLM_MODEL=model)
        events = await asyncio.to_thread(through_boto3, json.loads(server.requests[0][1]))
    deltas = [one["contentBlockDelta"]["delta"] for one in events if "contentBlockDelta" in one]
    usage = events[-1]["metadata"]["usage"]
    assert text == "".join(delta.get("text", "") for delta in deltas)
    assert counts == [usage["totalTokens"] - usage["outputTokens"], usage["outputTokens"]]
    assert_same_request(server)

    # The signature must hold for the bytes that arrived, after httpx has had its hands on them.
    head, body = server.requests[0]
    headers = {name.decode(): value.decode() for name, value in head.headers}
    fields = dict(part.strip(",").split("=") for part in headers["authorization"].split()[1:])
    signed = {name: headers[name] for name in fields["SignedHeaders"].split(";")}
    arrived = AWSRequest("POST", server.url + head.target.decode(), signed, bytes(body))
    arrived.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials("testing", "testing"), "bedrock", "us-east-1")
    to_sign = auth.string_to_sign(arrived, auth.canonical_request(arrived))
    assert fields["Signature"] == auth.signature(to_sign, arrived)
