import httpx
import pytest

from driplet.llm import AIError
from driplet.llm.speech import open_transcriber

pytestmark = pytest.mark.looptime
OPENAI = {"LLM_PROVIDER": "openai", "LLM_API_KEY": "llm-key", "STT_MODEL": "ears"}


def transcriber(settings, *answers):
    requests, script = [], list(answers)

    def answer(request):
        requests.append(request)
        return script.pop(0) if script else httpx.Response(200, json={"text": " Hello. "})

    client = httpx.AsyncClient(transport=httpx.MockTransport(answer))
    return open_transcriber(settings, lambda: client), requests


@pytest.mark.parametrize(
    ("settings", "host", "key"),
    [
        ({}, "api.openai.com", "Bearer llm-key"),
        ({"LLM_BASE_URL": "https://a.example/v1"}, "a.example", "Bearer llm-key"),
        ({"STT_BASE_URL": "https://b.example/v1/"}, "b.example", None),
        ({"LLM_PROVIDER": "anthropic", "STT_API_KEY": "own"}, "api.openai.com", "Bearer own"),
    ],
)
async def test_the_models_key_goes_only_to_the_models_server(settings, host, key):
    ears, requests = transcriber(OPENAI | settings)
    assert await ears.transcribe(b"OggS") == "Hello."
    assert str(requests[0].url) == f"https://{host}/v1/audio/transcriptions"
    assert requests[0].headers.get("authorization") == key


def test_another_provider_needs_a_key_or_a_server():
    with pytest.raises(ValueError, match="STT_API_KEY"):
        transcriber(OPENAI | {"LLM_PROVIDER": "bedrock"})


async def test_an_outage_is_waited_out_and_the_file_is_named_for_its_content():
    ears, requests = transcriber(OPENAI, httpx.Response(503), httpx.Response(429))
    assert await ears.transcribe(b"\0\0\0\x18ftypM4A ") == "Hello."
    assert len(requests) == 3 and b'filename="speech.m4a"' in requests[-1].content


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(httpx.Response(401), "STT_API_KEY"), (httpx.Response(200, text="<html>"), "STT_BASE_URL")],
)
async def test_a_failure_names_the_setting(answer, cause):
    with pytest.raises(AIError, match=cause):
        await transcriber(OPENAI, answer)[0].transcribe(b"OggS")
