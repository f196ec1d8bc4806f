"""Whole conversations with stand-ins that refuse what each provider refuses."""

import json
from dataclasses import replace

import pytest

from driplet.llm import (
    AIError,
    ChatMessage,
    ContextFullError,
    Image,
    ImagesRefusedError,
    Request,
    Retract,
    hide_reasoning,
)
from driplet.local.demo_model import Thought
from tests.llm.standins import ASK, PROVIDERS, Provider, call
from tests.llm.streams import collect

pytestmark = [pytest.mark.looptime, pytest.mark.usefixtures("no_threads")]
every_provider = pytest.mark.parametrize("name", PROVIDERS)
SIGNING = ["gemini", "deepseek", "openrouter", "responses", "anthropic", "bedrock"]
LOOP = (
    [Thought("Count "), Thought("them."), "One moment.", call("a" * 9), call("b" * 9)],
    [call("c" * 9)],
    ["Three."],
)


def user(text):
    return ChatMessage("user", text)


@every_provider
async def test_a_tool_loop_with_options_gets_an_answer_and_is_refused_nothing_twice(name):
    provider = Provider(name, *LOOP, *LOOP, settings={"LLM_EFFORT": "high"})
    request = replace(ASK, temperature=0.2)
    assert await provider.turn(request) == "Three."
    provider.server.refusals.clear()
    assert await provider.turn(request) == "Three."
    assert (provider.server.refusals, len(provider.server.requests)) == ([], 6)


@pytest.mark.parametrize("name", SIGNING)
async def test_reasoning_goes_back_whole_after_a_crash_and_on_the_last_round(name):
    provider, request = Provider(name, *LOOP), ASK
    for expected in ("One moment.", ""):
        text, request = await provider.round(request)
        assert text == expected
        assert provider.end.provider_state == json.loads(json.dumps(provider.end.provider_state))
        provider.restart()
    assert await provider.turn(replace(request, allow_tools=False)) == "Three."
    assert provider.server.refusals == []
    assert json.dumps(provider.server.requests[-1].body).count("One moment.") == 1
    if name != "gemini":
        sent = json.dumps(provider.server.requests[-1].body)
        assert sent.count('encrypted_content":' if name == "responses" else "Count them.") > 0


@pytest.mark.parametrize("name", SIGNING)
async def test_a_loop_that_another_model_began_is_finished(name):
    _, request = await Provider("vllm", *LOOP).round(ASK)
    provider = Provider(name, ["Three."], settings={"LLM_MODEL": "other"})
    assert await provider.turn(request) == "Three."
    assert "Count them." not in json.dumps(provider.server.requests[0].body)
    # The stand-in did miss its signature. OpenAI alone takes a call without.
    assert bool(provider.server.refusals) is (name != "responses")


@pytest.mark.parametrize("name", ["gemini", "openrouter", "anthropic", "bedrock"])
async def test_a_prompt_that_changed_under_a_signature_costs_only_that_turns_reasoning(name):
    provider = Provider(name, LOOP[0], ["Three."], *LOOP)
    _, request = await provider.round(ASK)
    assert await provider.turn(replace(request, system="Be kind.")) == "Three."
    assert "signature" in provider.server.refusals[0]
    assert "bell" in json.dumps(provider.server.requests[-1].body["messages"][1:])
    assert provider.model.refused == []


@every_provider
@pytest.mark.parametrize("tools", [ASK.tools, ()], ids=["tools", "no tools any more"])
async def test_earlier_turns_calls_are_accepted_whoever_made_them(name, tools):
    history = []
    for id in ("functions.stock:0", "functions.stock:0", "toolu_" + "x" * 70, ""):
        history += [user("Bells?"), ChatMessage("assistant", tool_calls=[call(id)])]
        history += [ChatMessage("tool", "Seventeen", tool_call_id=id)]
    provider = Provider(name, ["Yes."])
    assert await provider.turn(Request([*history, user("Sure?")], tools=tools)) == "Yes."
    body = json.dumps(provider.server.requests[0].body)
    assert (body.count("Seventeen"), "(Called" in body) == (4, not tools)
    assert ("Noted." in body) is (name in ("mistral", "anthropic", "bedrock") and bool(tools))


@every_provider
async def test_a_full_context_and_a_refused_photo_are_told_apart(name):
    provider = Provider(name, ["Hi."], context_tokens=4096, takes_images=False)
    with pytest.raises(ContextFullError):
        await provider.turn(Request([user("word " * 4000)], max_tokens=8192))
    with pytest.raises(ImagesRefusedError):
        await provider.turn(Request([ChatMessage("user", "What?", [Image("image/png", b"1")])]))
    # Some count the cap toward the limit, and this one alone is past it.
    assert await provider.turn(Request([user("Hi")], max_tokens=8192)) == "Hi."


@pytest.mark.parametrize("name", ["deepseek", "responses", "anthropic", "bedrock"])
async def test_a_model_that_thinks_past_its_cap_gets_room_and_less_effort(name):
    provider = Provider(name, [*[Thought("hmm")] * 30, "At nine."])
    assert await provider.turn(Request([user("When?")], max_tokens=20)) == "At nine."
    first, second = (json.dumps(request.body) for request in provider.server.requests)
    assert ("8212" in second, '"low"' in second, '"low"' in first) == (True, True, False)
    assert provider.end.output_tokens == 20 + 31


async def test_an_endless_thinker_fails_with_the_cause(monkeypatch):
    monkeypatch.setattr("driplet.llm.plan.ROOM_TO_THINK", 5)
    with pytest.raises(AIError, match="reasoning used 25 tokens; lower LLM_EFFORT"):
        await Provider("vllm", [Thought("hmm")] * 30).turn(Request([user("?")], max_tokens=20))


@pytest.mark.parametrize("name", ["responses", "anthropic", "bedrock", "openrouter"])
@pytest.mark.parametrize("retrieved", ["", " Notes: " + "n" * 400], ids=["plain", "retrieval"])
async def test_marks_let_each_turn_and_round_read_what_the_last_stored(name, retrieved):
    many_calls = [call(f"c{number}") for number in range(12)]
    provider = Provider(name, *[many_calls, ["a" * 500]] * 5)
    history, totals = [], []
    for number in range(5):
        question = f"{number}" * 500
        stable = len(history) + (not retrieved)
        request = replace(
            ASK, messages=[*history, user(question + retrieved)], stable_messages=stable
        )
        _, request = await provider.round(request)
        first = provider.end
        text, _ = await provider.round(request)
        assert provider.end.cached_tokens == first.input_tokens
        # At worst, the last two turns are read anew.
        assert number < 2 or first.cached_tokens >= totals[-2] - 110
        totals.append(first.input_tokens)
        this_turn = [
            replace(one, provider_state=None) for one in request.messages[len(history) + 1 :]
        ]
        history += [user(question), *this_turn, ChatMessage("assistant", text)]
    assert provider.server.refusals == []
    marks = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
    assert sum(map(json.dumps(provider.server.requests[-1].body).count, marks)) in (2, 3, 4)


@pytest.mark.parametrize("name", ["responses", "anthropic", "bedrock"])
async def test_a_single_question_pays_for_no_cache_and_conversations_share_the_persona(name):
    provider = Provider(name, ["Hi."])
    await provider.turn(Request([user("a")], "p" * 4000))
    assert "cache" not in json.dumps(provider.server.requests[0].body)
    for text in "bc":
        await provider.turn(Request([user(text)], "p" * 4000, stable_messages=0))
    assert provider.end.cached_tokens == 1001


async def test_reasoning_with_no_opening_tag_is_shown_only_the_first_time():
    unopened, plain = ["No discount.", "\n</think>\n\n", "At ", "nine."], ["At ", "ten."]
    provider = Provider("vllm", unopened, unopened, plain)

    async def texts():
        events = hide_reasoning(provider.model.stream(ASK))
        return [getattr(event, "text", event) for event in await collect(events)][:-1]

    assert await texts() == ["No discount.", Retract(), "At ", "nine."]
    assert await texts() == ["At ", "nine."]
    # A model that has stopped doing it streams again from the next answer on.
    assert [await texts(), await texts()] == [["At ten."], ["At ", "ten."]]
