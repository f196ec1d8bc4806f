"""What an SDK's call returns is awaited or entered, and is closed when reading stops."""

import asyncio
import select
import socket
import threading
from contextlib import aclosing, asynccontextmanager, contextmanager
from types import SimpleNamespace as Shape

import pytest

from driplet.sources.reading import abandon, read
from tests.sources.seen import seen
from tests.sources.shapes import played
from tests.sources.wire import Round


async def first_part(source):
    async with aclosing(read(source)) as parts:
        return await anext(parts)


async def test_an_async_context_manager_is_left_when_reading_stops():
    left = []

    @asynccontextmanager
    async def stream():
        try:
            yield ["one", "two"]
        finally:
            left.append(True)

    assert (await first_part(stream()), left) == ("one", [True])


async def test_a_sync_context_manager_is_entered_and_left_off_the_loop():
    threads = []

    @contextmanager
    def stream():
        threads.append(threading.current_thread())
        yield ["one"]
        threads.append(threading.current_thread())

    assert (await seen(stream())).shown == ["one"]
    assert threads[0] is threads[1] is not threading.current_thread()


@pytest.mark.parametrize(
    ("version", "finished", "hangs_up"),
    [("HTTP/1.1", False, True), ("HTTP/1.1", True, False), ("HTTP/2", False, False)],
)
async def test_a_sync_streams_connection_is_shut_unless_others_use_it(version, finished, hangs_up):
    ours, servers = socket.socketpair()
    network = Shape(get_extra_info=lambda name: ours)

    class Stream:
        response = Shape(
            http_version=version, is_closed=finished, extensions={"network_stream": network}
        )

        def __iter__(self):
            yield "one"

    with ours, servers:
        assert await first_part(Stream()) == "one"
        assert bool(select.select([servers], [], [], 0)[0]) == hangs_up


class Run:
    cancelled = False

    async def stream_events(self):
        for event in played("openai_agents", Round(("one", "two"))):
            yield event

    def cancel(self):
        self.cancelled = True


@pytest.mark.parametrize("source_of", [lambda run: run, Run.stream_events])
async def test_an_agents_run_is_cancelled_unless_it_is_read_to_its_end(source_of):
    runs = whole, stopped, unread = Run(), Run(), Run()
    assert (await seen(source_of(whole))).shown == ["onetwo"]
    assert await first_part(source_of(stopped)) == "one"
    await abandon(source_of(unread))
    assert [run.cancelled for run in runs] == [False, True, True]


async def test_a_finished_answer_is_refused_rather_than_read_as_its_keys():
    with pytest.raises(TypeError, match="not dict: use the SDK's streaming call"):
        await seen(asyncio.sleep(0, {"messages": []}))


async def test_a_client_given_in_place_of_its_stream_is_named():
    class Client:
        async def __aenter__(self):
            return self

        async def __aexit__(self, *_):
            pass

    with pytest.raises(TypeError, match="not Client"):
        await seen(Client())
