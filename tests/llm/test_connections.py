"""What happens to a real socket."""

import asyncio

import pytest

from driplet.llm import Text, hide_reasoning, reader
from tests.llm.streams import HELLO, Server, answer, collect, model_of


async def test_closing_hangs_up(api):
    server = Server(api.start() + api.text("Hi"), finish=False)
    async with server.running() as http:
        events = hide_reasoning(model_of(api, http, LLM_BASE_URL=server.url).stream(HELLO))
        assert await anext(events) == Text("Hi")
        await events.aclose()
        await server.hung_up.wait()


@pytest.mark.parametrize("sent_headers", [False, True])
async def test_cancelling_hangs_up_on_a_silent_model(api, sent_headers):
    server = Server(api.text("Hi") if sent_headers else None, finish=False)
    async with server.running() as http:
        events = model_of(api, http, LLM_BASE_URL=server.url).stream(HELLO)
        if sent_headers:
            await anext(events)
        reading = asyncio.create_task(collect(events))
        await asyncio.sleep(0)
        await server.asked.wait()
        reading.cancel()
        await server.hung_up.wait()
        with pytest.raises(asyncio.CancelledError):
            await reading


async def test_the_connection_is_reused_though_the_reader_leaves_at_the_end(api):
    server = Server(answer(api))
    async with server.running() as http:
        model = model_of(api, http, LLM_BASE_URL=server.url)
        for _ in range(3):
            events = model.stream(HELLO)
            await anext(events)
            await events.aclose()
            loop = asyncio.get_running_loop()
            await asyncio.gather(*(task for task in reader._draining if task.get_loop() is loop))
    assert (len(server.requests), len(server.writers)) == (3, 1)
