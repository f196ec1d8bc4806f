"""Every kind of source, wrong input, and a target of the author's own."""

import asyncio
import contextlib
import io
import subprocess
import sys
import threading

import pytest

from driplet import Capabilities, RateLimited, Status, StreamOptions, stream_text
from driplet.testing import MockChannel

TEXT = "雪🌲 snow"


def stream_reader():
    reader = asyncio.StreamReader()
    reader.feed_data(TEXT.encode())
    reader.feed_eof()
    return reader


async def async_bytes():
    for byte in TEXT.encode():
        yield bytes([byte])


async def awaited():
    return async_bytes()


@pytest.mark.parametrize(
    "source",
    [
        lambda: TEXT,
        TEXT.encode,
        lambda: list(TEXT),
        lambda: (character for character in TEXT),
        lambda: io.StringIO(TEXT),
        lambda: io.BytesIO(TEXT.encode("utf-8-sig")),
        stream_reader,
        async_bytes,
        awaited,
        lambda: [None, TEXT, None],
        lambda: contextlib.closing(io.StringIO(TEXT)),
        lambda: contextlib.aclosing(async_bytes()),
    ],
)
async def test_every_kind_of_source_gives_the_same_text(source):
    assert (await stream_text(MockChannel(), source())).text == TEXT


async def test_a_file_is_closed():
    file = io.StringIO(TEXT)
    await stream_text(MockChannel(), file)
    assert file.closed


async def test_a_blocking_iterator_stalls_neither_updates_nor_cancelling():
    release, closed, cancel = threading.Event(), threading.Event(), asyncio.Event()

    def blocking():
        try:
            yield "Shown"
            release.wait()
            yield " never"
        finally:
            closed.set()

    class Watched(MockChannel):
        async def draft(self, message):
            cancel.set()

    channel = Watched("draft")
    result = await stream_text(channel, blocking(), cancel=cancel)
    release.set()
    assert (channel.texts, result.cancelled) == (["Shown"], True)
    assert await asyncio.to_thread(closed.wait, 60)


async def test_a_blocking_iterators_error_is_raised():
    with pytest.raises(ZeroDivisionError):
        await stream_text(MockChannel(), (str(1 / n) for n in (1, 0)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "fast"}, "strategy must be one of auto, native, draft"),
        ({"throtle": 1}, "unknown stream option 'throtle'; did you mean 'throttle'"),
        ({"throttle": -1}, "throttle must be a number of seconds"),
        ({"throttle": float("nan")}, "throttle must be a number of seconds"),
        ({"typing_interval": 0}, "typing_interval must be a number of seconds"),
        ({"max_length": 0}, "max_length must be a whole number"),
        ({"max_chunks": True}, "max_chunks must be a whole number"),
        ({"cancel": threading.Event()}, "cancel must be of type Event"),
        ({"cursor": None}, "cursor must be of type str"),
        ({"cursor": "▌" * 20, "max_length": 20}, "the cursor leaves no room"),
        ({"on_cancel": "keep"}, "on_cancel must be one of flush, discard"),
    ],
)
async def test_a_wrong_option_is_named_before_anything_is_sent(options, message):
    channel = MockChannel()
    with pytest.raises((TypeError, ValueError), match=message):
        await stream_text(channel, ["text"], **options)
    assert channel.calls == []


@pytest.mark.parametrize(("source", "message"), [(7, "not int"), ([1.5], "not float")])
async def test_a_wrong_source_is_named(source, message):
    with pytest.raises(TypeError, match=message):
        await stream_text(MockChannel(), source)


def test_a_wrong_status_is_named():
    with pytest.raises(ValueError, match="merge must be"):
        Status("a", merge="add")


async def test_a_target_needs_only_capabilities_and_send():
    class Printer:
        capabilities = Capabilities(max_text_length=5)

        async def send(self, message):
            sent.append(message.text)

    sent = []
    result = await stream_text(Printer(), ["one two"], StreamOptions(strategy="draft"))
    assert (sent, result.strategy) == (["one", "two"], "chunk")
    with pytest.raises(TypeError, match="a target needs `capabilities` and `send`"):
        await stream_text(object(), ["text"])


@pytest.mark.parametrize(
    ("imports", "unwanted"),
    [
        ("from driplet import *; import driplet.testing", "boto3 botocore fastapi"),
        ("import driplet.runtime.webhook", "driplet.text driplet.llm markdown_it httpx nacl"),
    ],
)
def test_imports_load_only_what_they_need(imports, unwanted):
    check = f"{imports}; import sys; print(sys.modules.keys() & {unwanted.split()})"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


@pytest.mark.looptime
async def test_a_target_may_be_sync_and_pass_retry_after_as_it_came():
    class Sync:
        capabilities = Capabilities()

        def send(self, message):
            times.append(asyncio.get_running_loop().time())
            if len(times) == 1:
                raise RateLimited("30")

    times = []
    await stream_text(Sync(), ["text"])
    assert times == pytest.approx([0, 30], abs=0.01)
