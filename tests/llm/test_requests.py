import json
import subprocess
import sys
from base64 import b64encode
from dataclasses import replace
from random import Random

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driplet.llm import AIError, ChatMessage, Request, ToolCall, ToolSpec, open_model
from driplet.llm.plan import Lessons, RequestPlan
from driplet.llm.turns import arguments_of, turns_of
from driplet.llm.wire import Base64, post
from tests.llm.streams import HELLO, KEY, Anthropic, Bedrock, OpenAI, Responses, Script, answer

TOOL = ToolSpec("f", "", {"type": "object"})
texts = st.sampled_from(["", " \n", "Hi"])
calls = st.lists(st.sampled_from([ToolCall("a", "f", "{"), ToolCall("b", "f", "{}")]), unique=True)
messages = st.one_of(
    st.builds(ChatMessage, st.just("user"), texts),
    st.builds(ChatMessage, st.just("assistant"), texts, tool_calls=calls),
    st.builds(ChatMessage, st.just("tool"), texts, tool_call_id=st.sampled_from("ab")),
)


async def sent(api, request=HELLO, **settings):
    script = Script(api, [answer(api)], **settings)
    await script.run(request)
    return script.requests[0], json.loads(script.requests[0].content)


def turns_for(history, tools=(TOOL,), state_from="m"):
    return turns_of(RequestPlan(Request(history, tools=tools), "m", "", Lessons()), state_from)[1]


@given(st.lists(messages), st.sampled_from([(), (TOOL,)]))
def test_any_history_becomes_alternating_turns_and_loses_no_text(history, tools):
    turns = turns_for(history, tools)
    assert [turn.role for turn in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
    open_calls = []
    for turn in turns:
        assert turn.text.strip() or turn.calls or turn.results
        assert [result.tool_call_id for result in turn.results] == open_calls
        open_calls = [call.id for call in turn.calls]
        assert tools or not open_calls
    ids = [call.id for turn in turns for call in turn.calls]
    assert len(ids) == len(set(ids))
    assert repr(turns).count("Hi") == repr(history).count("Hi")


@given(st.lists(messages))
def test_a_signed_round_comes_after_exactly_the_turns_that_it_answered(history):
    state = {"source": "m", "parts": [{"signature": "s"}, {"call": 0}]}
    signed = ChatMessage("assistant", tool_calls=[ToolCall("a", "f", "{}")], provider_state=state)
    asked, after = turns_for(history), turns_for([*history, signed])
    assert after[:-2] == asked
    assert after[-2].parts == state["parts"]
    assert not turns_for([*history, signed], state_from="another model")[-2].parts


@pytest.mark.parametrize("text", ["", "{", "[]", '{"x": NaN}', '{"x": 1e999}', "[" * 9999], ids=len)
def test_invalid_arguments_go_back_as_an_empty_object(text):
    assert arguments_of(ToolCall("a", "f", text)) == {}


async def test_an_untidy_history_is_accepted(api):
    history = [
        ChatMessage("assistant", "Hi"),
        ChatMessage("user", "a"),
        ChatMessage("user", "\ud83d"),
    ]
    _, body = await sent(api, Request(history, system=" ", tools=[TOOL]))
    assert [message["role"] for message in body.get("messages") or body["input"]] == [
        "user",
        "assistant",
        "user",
    ]
    assert "system" not in body


@pytest.mark.parametrize(
    ("api", "base_url", "url", "caps"),
    [
        (OpenAI(), "", "https://api.openai.com/v1/chat/completions", {"max_completion_tokens"}),
        (
            OpenAI(),
            "http://llm.test/v1?v=1",
            "http://llm.test/v1/chat/completions?v=1",
            {"max_tokens"},
        ),
        (Responses(), "", "https://api.openai.com/v1/responses", {"max_output_tokens"}),
        (Anthropic(), "", "https://api.anthropic.com/v1/messages", {"max_tokens"}),
    ],
)
async def test_each_server_gets_the_cap_it_obeys(api, base_url, url, caps):
    request, body = await sent(api, LLM_BASE_URL=base_url)
    assert (request.url, {name for name in body if body[name] == 8192}) == (url, caps)


@pytest.mark.parametrize(
    ("api", "settings", "path"),
    [
        (Responses(), {"LLM_API": ""}, "/v1/responses"),
        (OpenAI(), {"LLM_API": "", "LLM_BASE_URL": "http://llm.test"}, "/chat/completions"),
        (Responses(), {"LLM_API": " Responses", "LLM_BASE_URL": "http://llm.test"}, "/responses"),
    ],
)
async def test_openai_gets_responses_and_other_servers_chat_unless_told(api, settings, path):
    request, body = await sent(api, **settings)
    assert request.url.path == path
    assert body.get("store") is (False if "responses" in path else None)


@pytest.mark.parametrize(
    ("api", "effort", "fields"),
    [
        (OpenAI(), "MAX", {"reasoning_effort": "max"}),
        (Responses(), "none", {"reasoning": {"effort": "none"}}),
        (
            Anthropic(),
            "high",
            {"output_config": {"effort": "high"}, "thinking": {"type": "adaptive"}},
        ),
        (
            Anthropic(),
            "none",
            {"output_config": {"effort": "low"}, "thinking": {"type": "disabled"}},
        ),
        (Bedrock(), "minimal", {"outputConfig": {"effort": "low"}}),
    ],
)
async def test_effort_is_sent_in_each_apis_words_and_only_if_set(api, effort, fields):
    (_, plain), (_, body) = await sent(api), await sent(api, LLM_EFFORT=effort)
    assert body == plain | fields
    assert not plain.keys() & fields.keys()


async def test_extra_adds_and_removes_fields_and_keeps_the_cap():
    extra = {"inferenceConfig": {"topP": 0.5}}
    _, body = await sent(Bedrock(), replace(HELLO, temperature=0, extra=extra))
    assert body["inferenceConfig"] == {"maxTokens": 8192, "temperature": 0, "topP": 0.5}
    _, body = await sent(OpenAI(), replace(HELLO, model="big", extra={"stream_options": None}))
    assert body["model"] == "big"
    assert "stream_options" not in body


async def test_a_request_that_botocore_rejects_is_not_quoted():
    with pytest.raises(AIError, match=r"^bedrock: boto3 raised ParamValidationError$"):
        await sent(Bedrock(), replace(HELLO, extra={"system": "private"}))


async def test_a_custom_server_needs_no_key():
    settings = {"LLM_PROVIDER": " OpenAI", "LLM_API_KEY": "", "LLM_BASE_URL": "http://llm.test"}
    request, _ = await sent(OpenAI(), **settings)
    assert "authorization" not in request.headers


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LLM_PROVIDER", ""),
        ("LLM_PROVIDER", KEY),
        ("LLM_MODEL", " "),
        ("LLM_API", KEY),
        ("LLM_EFFORT", KEY),
        ("LLM_API_KEY", ""),
        ("LLM_API_KEY", f"{KEY}\nx"),
        ("LLM_BASE_URL", KEY),
        ("LLM_BASE_URL", "http://llm.test:port"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(name, value):
    settings = {"LLM_PROVIDER": "openai", "LLM_MODEL": "m", "LLM_API_KEY": KEY, name: value}
    with pytest.raises(ValueError, match=name) as caught:
        open_model(settings, httpx.AsyncClient)
    assert KEY not in str(caught.value)


def test_only_the_chosen_provider_is_imported():
    code = """import sys, driplet.llm
driplet.llm.open_model(dict(LLM_PROVIDER="openai", LLM_MODEL="m", LLM_API_KEY="k"), None)
print({"boto3", "driplet.llm.anthropic", "driplet.llm.openai"} & set(sys.modules))"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.strip() == "{'driplet.llm.openai'}"


@pytest.mark.parametrize("size", [0, 1, 2, 3, 400_001])
async def test_a_file_is_encoded_as_it_is_sent(size):
    data = Random(size).randbytes(size)
    body = {"a": Base64(data, "data:,"), "b": ["é🚲", Base64(b"x")]}
    request = post("http://model.test", "/", {}, body)
    pieces = [piece async for piece in request.stream]
    sent = b"".join(pieces)
    assert json.loads(sent) == {"a": f"data:,{b64encode(data).decode()}", "b": ["é🚲", "eA=="]}
    assert (int(request.headers["content-length"]), max(map(len, pieces)) < 300_000) == (
        len(sent),
        True,
    )
    assert "transfer-encoding" not in request.headers
