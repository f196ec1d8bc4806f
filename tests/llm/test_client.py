"""What holds for every provider, on a virtual clock."""

import asyncio
import traceback
from dataclasses import replace
from itertools import pairwise

import httpx
import pytest

from driplet.llm import AICutOffError, AIError, AITimeoutError, End, Text, ToolCall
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
    model_of,
    named,
    sse,
)

pytestmark = [pytest.mark.looptime, pytest.mark.usefixtures("no_threads")]
HI = [Text("Hi"), End("stop", 7, 3, 2)]


def hi(api):
    return [answer(api, api.text("Hi"))]


def now():
    return asyncio.get_running_loop().time()


async def test_text_survives_any_split_and_reasoning_is_not_text(api):
    body = answer(api, api.thought(), api.ping, api.text("雪🌲", "a\u2028b\x85"))
    events = await Script(api, [bytes([byte]) for byte in body]).run()
    assert events == [Text("雪🌲"), Text("a\u2028b\x85"), End("stop", 7, 3, 2)]


@pytest.mark.parametrize("reason", ["length", "refusal"])
async def test_an_unfinished_answer_says_why_and_calls_no_tool(api, reason):
    body = answer(api, api.text("Hi"), api.call(0, "a", "f", '{"x'), reason=reason)
    assert await Script(api, [body]).run() == [Text("Hi"), End(reason, 7, 3, 2)]


@pytest.mark.parametrize("reason", ["tool_calls", "stop"])
async def test_calls_arrive_whole_even_with_bad_or_no_arguments(api, reason):
    body = answer(api, api.call(0, "a", "f", '{"x"', ": ?"), api.call(1, "b", "g"), reason=reason)
    calls = [ToolCall("a", "f", '{"x": ?'), ToolCall("b", "g", "{}")]
    assert await Script(api, [body]).run() == [*calls, End("tool_calls", 7, 3, 2)]


async def test_passing_trouble_is_retried_before_output(api):
    busy = httpx.Response(429, headers={"retry-after": "7"})
    overloaded = [api.start(), api.call(0, "a", "f"), api.overload]
    script = Script(api, httpx.ReadError("stale"), busy, overloaded, hi(api))
    assert await script.run() == HI
    stale, told, backoff = (later - earlier for earlier, later in pairwise(script.times))
    assert (stale, told) == (0, 7)
    assert 1.5 <= backoff <= 2


@pytest.mark.parametrize(
    ("reply", "attempts", "says"),
    [
        (httpx.Response(529, json={"error": {"type": "overloaded_error"}}), 3, "529 overloaded_e"),
        (httpx.Response(502, text=f"<html>{KEY}"), 3, "HTTP 502, after 3 attempts"),
        (httpx.ConnectError(f"https://{KEY}"), 3, "ConnectError"),
        (httpx.Response(429, headers={"retry-after": "3600"}), 1, "retry after 3600 s"),
        (httpx.Response(429, json={"error": {"code": "insufficient_quota"}}), 1, "quota"),
        (httpx.Response(401, json={"error": {"code": KEY, "message": KEY}}), 1, "LLM_API_KEY"),
        (httpx.Response(403, headers={"x-amzn-errortype": f"Denied:{KEY}"}), 1, "403 Denied"),
        (httpx.Response(307, headers={"location": f"/{KEY}"}), 1, "HTTP 307"),
    ],
)
async def test_a_failure_names_its_cause_and_no_secret(api, reply, attempts, says):
    script = Script(api, reply)
    with pytest.raises(AIError, match=says) as caught:
        await script.run(replace(HELLO, patience=2))
    assert (caught.type, len(script.requests)) == (AIError, attempts)
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("seconds", [10, 110])
async def test_a_model_that_is_down_is_waited_for(api, seconds):
    began = now()

    def reply(request):
        is_down = now() < began + seconds
        return httpx.Response(503) if is_down else httpx.Response(200, content=hi(api)[0])

    model = model_of(api, httpx.AsyncClient(transport=httpx.MockTransport(reply)))
    assert await collect(model.stream(HELLO)) == HI
    assert now() - began <= seconds + 8


@pytest.mark.parametrize("headers", [{}, {"retry-after": "0"}])
async def test_the_wait_ends_after_two_minutes_of_gentle_tries(headers):
    script = Script(OpenAI(), httpx.Response(503, headers=headers))
    with pytest.raises(AIError, match="HTTP 503"):
        await script.run()
    assert 112 <= now() - script.times[0] <= 120
    assert len(script.requests) < 30


async def test_attempts_that_are_paid_for_are_few(api):
    script = Script(api, [api.start(), api.call(0, "a", "f"), api.overload])
    with pytest.raises(AIError, match="after 3 attempts"):
        await script.run()


async def test_a_stream_that_ends_before_any_text_is_asked_for_again(api):
    assert await Script(api, [api.start()], [b""], hi(api)).run() == HI


async def test_a_lasting_error_in_the_stream_is_not_retried(api):
    with pytest.raises(AIError, match=r"invalid_request_error$|validationException$"):
        await Script(api, [api.invalid], hi(api)).run()


async def test_a_stream_that_breaks_after_output_is_cut_off_and_not_retried(api):
    garbage = b"data: {this is not a frame\n\n"
    for ending in (b"", api.overload, httpx.ReadError(""), garbage):
        events = Script(api, [api.text("First"), ending], hi(api)).model.stream(HELLO)
        assert await anext(events) == Text("First")
        with pytest.raises(AICutOffError):
            await anext(events)


@pytest.mark.parametrize(
    ("api", "reason"),
    [
        (OpenAI(), "error"),
        (Anthropic(), "schema_enforcement_failed"),
        (Bedrock(), "malformed_tool_use"),
    ],
)
async def test_an_end_reason_that_means_failure_is_no_clean_end(api, reason):
    with pytest.raises(AICutOffError, match=reason):
        await Script(api, [api.text("Hi"), api.reason(reason), api.tail()]).run()


async def test_pings_do_not_hold_a_dead_answer_open(api):
    script = Script(api, [api.text("Hi"), *[api.ping, 1] * 100, *hi(api)])
    with pytest.raises(AITimeoutError, match="10 s"):
        await script.run(replace(HELLO, timeout=10))
    assert now() - script.times[0] == 10


async def test_long_reasoning_and_a_slow_reader_are_not_inactivity(api):
    steps = [*[api.thought(), 50] * 5, api.text("Hi"), 1, api.reason(api.stop), api.tail()]
    events = Script(api, [api.start(), *steps]).model.stream(HELLO)
    first = await anext(events)
    await asyncio.sleep(600)
    assert [first, await anext(events)] == HI


@pytest.mark.parametrize(
    ("api", "opening"),
    [
        (Responses(), named("response.output_item.added", item={"type": "reasoning"})),
        (Anthropic(), named("content_block_start", index=0, content_block={"type": "thinking"})),
    ],
)
async def test_hidden_reasoning_may_be_silent_for_three_timeouts(api, opening):
    assert await Script(api, [opening, 179, *hi(api)]).run() == HI
    with pytest.raises(AITimeoutError):
        await Script(api, [opening, 181, *hi(api)]).run()


async def test_the_end_does_not_wait_for_the_body_to_close(api):
    script = Script(api, [*hi(api), 600])
    assert await script.run() == HI
    assert now() == script.times[0]


@pytest.mark.parametrize("trouble", [600, httpx.ReadError("")])
async def test_trouble_after_the_end_reason_loses_only_the_counts(api, trouble):
    script = Script(api, [api.text("Hi"), api.reason(api.stop), trouble])
    text, end = await script.run()
    assert (text, end.reason) == (Text("Hi"), "stop")
    assert now() - script.times[0] <= 2


async def test_an_endless_line_is_refused():
    with pytest.raises(AIError, match="an event of over"):
        await Script(OpenAI(), [b"data: ", *[b"x" * 2**16] * 100]).run()


async def test_a_web_page_in_place_of_a_stream_points_to_the_setting():
    with pytest.raises(AIError, match="LLM_BASE_URL"):
        await Script(OpenAI(), [b"<html></html>"]).run()


@pytest.mark.parametrize("frame", [[], 3, {"choices": 3}, {"choices": [{"delta": {"content": 3}}]}])
async def test_a_frame_of_the_wrong_shape_is_an_ai_error(frame):
    with pytest.raises(AIError, match="unreadable"):
        await Script(OpenAI(), [sse(frame)]).run()


@pytest.mark.parametrize(
    ("api", "words"),
    [
        (OpenAI(), OpenAI().delta(refusal="No.")),
        (Responses(), named("response.refusal.delta", delta="No.")),
    ],
)
async def test_openai_refusal_text_is_not_shown(api, words):
    assert await Script(api, [answer(api, words)]).run() == [End("refusal", 7, 3, 2)]
