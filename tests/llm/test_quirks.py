"""Streams and errors as compatible servers really send them."""

import json
from dataclasses import replace

import httpx
import pytest

from driplet.llm import (
    AIError,
    ChatMessage,
    ContextFullError,
    End,
    Image,
    ImagesRefusedError,
    Text,
    ToolCall,
    hide_reasoning,
)
from tests.llm.standins import ASK
from tests.llm.streams import (
    HELLO,
    KEY,
    Anthropic,
    Bedrock,
    OpenAI,
    Responses,
    Script,
    answer,
    collect,
    named,
    sse,
)

pytestmark = [pytest.mark.looptime, pytest.mark.usefixtures("no_threads")]
CHAT = OpenAI()
DONE = b"data: [DONE]\n\n"
OK = [answer(CHAT, CHAT.text("Hi"))]
A, B = '{"x": 1}', '{"x": 2}'
ELSEWHERE = {"LLM_BASE_URL": "http://llm.test/v1"}


def refusal(message, status=400, **fields):
    return httpx.Response(status, json={"error": {"message": message, **fields}})


def piece(index=None, id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    return CHAT.delta(tool_calls=[{"index": index, "id": id, "function": function}])


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([(0, "a", "f", A), (0, "b", "f", B)], [("f", A), ("f", B)]),
        ([(0, "a", "f", A), (1, "b", "g"), (0, None, None, B)], [("f", A), ("g", B)]),
        ([(0, "a", "f", A), (1, "b", "g"), (0, None, None, A)], [("f", A), ("g", A)]),
        (
            [(0, "a", "f"), (1, "b", "g"), (0, "b", None, B), (0, "a", None, A)],
            [("f", A), ("g", B)],
        ),
        ([(0, "a", "f", A[:3]), (0, None, None, A[3:] + B)], [("f", A), ("f", B)]),
        ([(None, "", "f", A), (None, "", "g", B)], [("f", A), ("g", B)]),
        ([(0, "a", "f", A), (1, "a", "f", B)], [("f", A), ("f", B)]),
        ([(0, "a", "f"), (1, None, None, A[:3]), (2, None, None, A[3:])], [("f", A)]),
        ([(0, "a", "f", A[:3]), (0, "b", None, A[3:])], [("f", A)]),
        ([(0, "a", "f", A[:3]), (0, "a", "f", A[3:]), (0, "a", "f", A)], [("f", A)]),
        ([(0, "a", "f", "{}"), (0, None, None, A)], [("f", A)]),
        ([(0, "a", "get_"), (0, None, "it", {"x": 1})], [("get_it", A)]),
        ([(0, "a", "f", '{"x": "}{"}')], [("f", '{"x": "}{"}')]),
    ],
)
async def test_calls_come_out_right_however_they_are_numbered(pieces, calls):
    *events, end = await Script(CHAT, [*(piece(*one) for one in pieces), DONE]).run()
    assert [(call.name, call.arguments) for call in events] == calls
    assert all(call.id for call in events) and end.reason == "tool_calls"


async def test_done_ends_an_answer_that_has_no_finish_reason():
    assert await Script(CHAT, [CHAT.text("At nine."), DONE]).run() == [
        Text("At nine."),
        End("stop"),
    ]


async def test_a_signature_in_a_piece_of_its_own_joins_its_call():
    extra = {"extra_content": {"google": {"thought_signature": "s"}}}
    script = Script(CHAT, [piece(0, "a", "f", A), CHAT.delta(tool_calls=[extra]), DONE], OK)
    call, end = await script.run(ASK)
    said = ChatMessage("assistant", tool_calls=[call], provider_state=end.provider_state)
    await script.run(replace(ASK, messages=[*ASK.messages, said]))
    assert script.bodies[1]["messages"][2]["tool_calls"][0].items() >= extra.items()


@pytest.mark.parametrize(
    ("api", "block", "sent_back"),
    [
        (
            Anthropic(),
            Anthropic().block(0, {"type": "redacted_thinking", "data": "AAEC"}, []),
            {"type": "redacted_thinking", "data": "AAEC"},
        ),
        (
            Bedrock(),
            b"".join(
                Bedrock().delta(0, reasoningContent={"redactedContent": piece})
                for piece in ("AA==", "AQI=")
            ),
            {"reasoningContent": {"redactedContent": "AAEC"}},
        ),
    ],
)
async def test_redacted_reasoning_goes_back_without_the_calls_that_were_dropped(
    api, block, sent_back
):
    calls = api.call(0, "a", "f", A) + api.call(1, "b", "f", B)
    script = Script(api, [answer(api, block, api.text("\n"), calls)])
    *_, end = await script.run(ASK)
    said = ChatMessage(
        "assistant", "", (), [ToolCall("a", "f", A)], provider_state=end.provider_state
    )
    await script.run(replace(ASK, messages=[*ASK.messages, said]))
    reasoning, only_call, *_ = content = script.bodies[1]["messages"][1]["content"]
    assert (reasoning, '"a"' in json.dumps(only_call), len(content)) == (sent_back, True, 2)


async def test_two_messages_in_one_response_are_two_paragraphs():
    api, item = Responses(), {"item": {"type": "message"}}
    message = named("response.output_item.added", **item) + api.text("Hi.")
    message += named("response.output_item.done", **item)
    *texts, _ = await Script(api, [answer(api, message, message)]).run()
    assert "".join(one.text for one in texts) == "Hi.\n\nHi."


@pytest.mark.parametrize(
    "fields",
    [
        {"usage": {"prompt_tokens": 7, "completion_tokens": 3, "prompt_cache_hit_tokens": 2}},
        {"usage": {"prompt_tokens": 7, "total_tokens": 10, "prompt_cache_hit_tokens": 2}},
        {
            "x_groq": {
                "usage": {"prompt_tokens": 7, "completion_tokens": 3, "prompt_cache_hit_tokens": 2}
            }
        },
    ],
)
async def test_counts_are_found_under_each_servers_names(fields):
    assert await Script(CHAT, [sse(fields), DONE]).run() == [End("stop", 7, 3, 2)]


@pytest.mark.parametrize(
    "reply",
    [refusal("Filtered.", code="content_filter"), [CHAT.reason("content_filter: SAFETY"), DONE]],
)
async def test_a_filter_is_a_refusal_and_no_failure(reply):
    assert await Script(CHAT, reply).run() == [End("refusal")]


@pytest.mark.parametrize(
    "first",
    [
        refusal("Failed to call a function.", code="tool_use_failed"),
        [CHAT.reason("function_call_filter: MALFORMED_FUNCTION_CALL")],
        [b'{"error": {"code": 502}}'],
        [sse({"object": "error", "code": 500}), DONE],
        [CHAT.text("<think>hmm"), httpx.ReadError("")],
        [answer(CHAT, CHAT.text("<think> hmm"), reason="length")],
        [answer(CHAT, CHAT.text("\n"), CHAT.call(0, "a", "f", '{"x'), reason="length")],
    ],
)
async def test_an_attempt_that_came_to_no_answer_is_made_again(first):
    text, end = await collect(hide_reasoning(Script(CHAT, first, OK).model.stream(HELLO)))
    assert (text, end.reason) == (Text("Hi"), "stop")


async def test_a_context_with_no_room_left_for_an_answer_is_full():
    usage = sse({"usage": {"prompt_tokens": 2040, "completion_tokens": 8}})
    with pytest.raises(ContextFullError):
        await Script(CHAT, [CHAT.thought(), CHAT.reason("length"), usage, DONE]).run()


@pytest.mark.parametrize(
    ("api", "reply", "gone"),
    [
        (CHAT, refusal("Unrecognized request argument supplied: stream_options"), "stream_options"),
        (
            CHAT,
            httpx.Response(422, json={"detail": [{"loc": ["body", "stream_options"]}]}),
            "stream_options",
        ),
        (
            CHAT,
            refusal("Unsupported parameter. Use 'max_completion_tokens' instead."),
            '"max_tokens',
        ),
        (CHAT, refusal("tool_choice is not supported"), "tool_choice"),
        (CHAT, refusal("System role not supported", 500), '"system"'),
        (CHAT, refusal("'reasoning_effort' does not support 'max'"), '"max"'),
        (CHAT, refusal("`max_tokens` must be less than or equal to `1024`"), "2048"),
        (
            Responses(),
            refusal("prompt_cache_breakpoint is not supported on this model"),
            "breakpoint",
        ),
        (Responses(), refusal("Encrypted content is not supported.", param="include"), "include"),
        (
            Responses(),
            [named("error", message="Unsupported parameter: temperature")],
            "temperature",
        ),
        (Anthropic(), refusal("adaptive thinking is not supported on this model"), "adaptive"),
        (Anthropic(), refusal("system.0.cache_control: Extra inputs are not permitted"), "cache_c"),
        (Bedrock(), refusal("Your request did not allow prompt caching.", 403), "cachePoint"),
        (Bedrock(), refusal("This model doesn't support system messages."), '"system"'),
        (
            Bedrock(),
            refusal("The maximum tokens you requested exceeds the model limit of 1024"),
            "2048",
        ),
    ],
)
async def test_what_a_server_refuses_is_left_out_from_then_on(api, reply, gone):
    script = Script(api, reply, [answer(api)], LLM_EFFORT="max", **ELSEWHERE)
    for _ in range(2):
        await script.run(replace(ASK, temperature=0.2, allow_tools=False, max_tokens=2048))
    assert [gone in request.content.decode() for request in script.requests] == [True, False, False]
    assert b"Be brief." in script.requests[-1].content
    assert len(script.model.refused) == 1


async def test_a_guess_that_did_not_help_is_forgotten():
    quoting = refusal("Cannot read: 'what temperature is it?'")
    script = Script(CHAT, quoting, quoting, OK)
    with pytest.raises(AIError):
        await script.run(replace(HELLO, temperature=0.2))
    await script.run(replace(HELLO, temperature=0.2))
    assert [body.get("temperature") for body in script.bodies] == [0.2, None, 0.2]


async def test_a_model_that_takes_tools_only_on_responses_is_asked_there():
    no_tools = refusal("Function tools with reasoning_effort are not supported. Use /v1/responses.")
    replies = no_tools, refusal("'reasoning_effort' does not support 'none'"), no_tools
    script = Script(CHAT, *replies, [answer(Responses())], LLM_API="", **ELSEWHERE)
    await script.run(ASK)
    await script.run(ASK)
    assert [request.url.path for request in script.requests[3:]] == ["/v1/responses"] * 2
    with pytest.raises(AIError, match="set LLM_API to responses"):
        await Script(CHAT, *replies, LLM_API="chat", **ELSEWHERE).run(ASK)


@pytest.mark.parametrize(
    "reply",
    [
        refusal("request (4031 tokens) exceeds the available context size (2048 tokens)"),
        refusal("Too long.", code="context_length_exceeded"),
        refusal("input length and `max_tokens` exceed context limit: 199000 + 2048 > 200000"),
        refusal("The decoder prompt (length 9000) is longer than the maximum model length of 8192"),
        refusal("This model's maximum prompt length is 131072"),
        refusal("The model is loaded with context length of only 4096 tokens", 500),
        refusal("Request too large on tokens per minute (TPM)", 413, code="rate_limit_exceeded"),
        [sse({"error": {"code": "context_length_exceeded"}})],
    ],
)
async def test_every_form_of_a_full_context_is_known(reply):
    with pytest.raises(ContextFullError):
        await Script(CHAT, reply).run()


@pytest.mark.parametrize("status", [400, 413, 500])
async def test_only_a_request_with_images_has_them_refused(status):
    reply = refusal("image input is not supported", status, type="server_error")
    photo = replace(HELLO, messages=[ChatMessage("user", images=[Image("image/png", b"1")])])
    with pytest.raises(ImagesRefusedError):
        await Script(CHAT, reply, OK).run(photo)
    with pytest.raises(AIError) as caught:
        await Script(CHAT, reply).run(replace(HELLO, patience=0))
    assert caught.type is not ImagesRefusedError


async def test_a_throttle_that_speaks_of_tokens_changes_nothing():
    script = Script(CHAT, refusal("Too many input tokens per minute; max_tokens", 429), OK)
    await script.run()
    assert script.bodies[0] == script.bodies[1]


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (
            {"error": {"type": "invalid_request_error", "code": "bad", "param": "tools[0].name"}},
            "invalid_request_error bad param=tools[0].name",
        ),
        (
            [{"error": {"status": "INVALID_ARGUMENT", "message": f"API key not valid: {KEY}"}}],
            "INVALID_ARGUMENT (check LLM_API_KEY)",
        ),
        (
            {"type": "error", "error": {"type": "bad", "message": f"messages.1.content: {KEY}"}},
            "bad param=messages.1.content",
        ),
        (
            {"detail": [{"type": "missing", "loc": ["body", "n"], "input": {"type": "private"}}]},
            "missing param=body.n",
        ),
        ({"error": "llama2 does not support tools"}, "(the model takes no tools)"),
        ({"error": {"param": f"https://x.test/{KEY}", "code": KEY, "message": "Hello: you"}}, ""),
    ],
)
async def test_an_error_names_the_providers_cause_in_none_of_its_free_text(body, says):
    with pytest.raises(AIError) as caught:
        await Script(CHAT, httpx.Response(400, json=body)).run()
    assert str(caught.value) == f"openai: HTTP 400 {says}".strip()
