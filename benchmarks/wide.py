"""Every other path, small and large: channels, the web chat, the library, tools and history."""

import asyncio
import json
import re
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from itertools import pairwise
from random import Random
from statistics import median
from typing import Any

import boto3
import httpx
import jwt
from httpx_sse import aconnect_sse
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.children import HERE, LOG, listen
from benchmarks.measures import judge, waits
from benchmarks.replies import TOKEN_CHARS, Reply, markdown, steady_reply, varied_reply
from benchmarks.report import OUTCOME_COLUMNS, Report, outcome_cells, table
from benchmarks.rig import Rig, open_rig
from benchmarks.virtual import run_virtually
from driplet import split_message, stream_text
from driplet.local.simulators import Call, Chat
from driplet.local.simulators.records import Kind
from driplet.store.table import Table, threaded
from driplet.store.transcripts import Transcripts
from driplet.testing import MockChannel
from driplet.turn.transcript import Exchange, Line

_SIZES = (1200, 20_000, 199_900)


async def channels(options: Namespace, report: Report) -> None:
    """a short and a long reply on every channel"""

    async def both_sizes(rig: Rig, name: str) -> list[tuple[object, ...]]:
        rows = []
        for chars in (1200, 9000):
            chat, reply = rig.sims[name].open_chat(), varied_reply((options.seed, chars), chars)
            cpu = (await rig.ask(chat, reply)).worker.cpu
            rows.append((name, len(reply.markdown), *outcome_cells(judge(reply, chat)), cpu))
        return rows

    async with open_rig() as rig:
        await rig.warm(len(rig.sims))
        by_channel = await asyncio.gather(*(both_sizes(rig, name) for name in rig.sims))
    columns = ("Channel", "characters", *OUTCOME_COLUMNS, "worker CPU s")
    table("Every channel", columns, [row for rows in by_channel for row in rows])


async def web(options: Namespace, report: Report) -> None:
    """the web chat's event stream"""
    listener, url = listen()
    command = [sys.executable, "-m", "uvicorn", "chat:app", "--fd", str(listener.fileno())]
    async with open_rig() as rig, httpx.AsyncClient(timeout=60, trust_env=False) as http:
        claims = {"sub": "reader", "exp": time.time() + 900}
        http.base_url = httpx.URL(url)
        token = jwt.encode(claims, jwt.Key.load(rig.settings["WEB_TOKEN_SECRET"], "HS256"))
        http.headers["authorization"] = f"Bearer {token}"
        with listener, LOG.open("a") as log:
            server = subprocess.Popen(
                command, cwd=HERE.parent / "functions", env=rig.environ,
                pass_fds=[listener.fileno()], stdout=log, stderr=log,
            )  # fmt: skip
        try:
            sizes = zip((100, *_SIZES), (50, 50, 1000, 5000), strict=True)
            rows = [await _read(rig, http, steady_reply(options.seed, *size)) for size in sizes]
        finally:
            server.kill()
            server.wait()
    columns = ("Characters", "first ms", "lag ms", "tail ms", "frames", "bytes sent", "text")
    table("Web chat", columns, rows[1:])  # The first only warms the server.


async def _read(rig: Rig, http: httpx.AsyncClient, reply: Reply) -> tuple[object, ...]:
    calls, size, unfinished_word = [], 0, ""
    question = {"text": rig.script.question_for(reply)}
    async with aconnect_sse(http, "POST", "/chat", json=question) as source:
        async for event in source.aiter_sse():
            frame, size = event.json(), size + len(event.data)
            text = frame.get("fullText", unfinished_word + frame.get("text", ""))
            unfinished_word = re.split(r"\s", text[-20:])[-1]
            kind: Kind = "send" if frame["type"] == "done" else "draft"
            calls.append(Call(time.time(), frame["type"], kind=kind, text=text))
    taken = waits(reply, calls)
    milliseconds = (taken.first * 1000, taken.lag * 1000, taken.tail * 1000)
    verdict = "whole" if calls[-1].text == reply.markdown else "ALTERED"
    return len(reply.markdown), *milliseconds, len(calls), size, verdict


def library(options: Namespace, report: Report) -> None:
    """the CPU time of stream_text and split_message"""

    async def tokens(text: str) -> AsyncIterator[str]:
        for number, start in enumerate(range(0, len(text), TOKEN_CHARS)):
            if number % 10 == 0:  # 50 a second, without the virtual clock's cost for each.
                await asyncio.sleep(0.2)
            yield text[start : start + TOKEN_CHARS]

    def streamed(streaming: Any) -> Callable[[str], object]:
        return lambda text: run_virtually(stream_text(MockChannel(streaming), tokens(text)))

    jobs = {f"stream_text, {name}": streamed(name) for name in ("draft", "edit", "none")}
    texts = [markdown(Random(options.seed), chars) for chars in _SIZES]
    rows = []
    for name, job in {**jobs, "split_message": split_message}.items():
        job(texts[0])
        times = [time.process_time()]
        for text in texts:
            job(text)
            times.append(time.process_time())
        rows.append((name, *((end - start) * 1000 for start, end in pairwise(times))))
    table("CPU ms, by characters", ("", *(f"{len(text):,}" for text in texts)), rows)


async def tools(options: Namespace, report: Report) -> None:
    """what a round of tool calls adds between two model requests"""
    asked_at: list[float] = []

    async def ask_for_tools(request: Request) -> Response:
        asked_at.append(time.time())
        messages = (await request.json())["messages"]
        count, chars = map(int, next(m for m in messages if m["role"] == "user")["content"].split())
        function = {"name": "look_up", "arguments": json.dumps({"chars": chars})}
        calls = [{"index": n, "id": f"call{n}", "function": function} for n in range(count)]
        choice = {"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"}
        if messages[-1]["role"] == "tool":
            choice = {"delta": {"content": "Found it."}, "finish_reason": "stop"}
        body = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
        return Response(body, media_type="text/event-stream")

    async def one_round(rig: Rig, count: int, chars: int) -> tuple[float, float]:
        worker = (await rig.ask(rig.sims["telegram"].open_chat(), f"{count} {chars}")).worker
        start, end = asked_at[-2:]
        return end - start, end - start - worker.waited_for_aws(start, end)

    async with open_rig() as rig:
        rig.app.router.routes.insert(0, Route("/model/{_:path}", ask_for_tools, methods=["POST"]))
        rows = [
            (*size, *_median_ms([await one_round(rig, *size) for _ in range(5)]))
            for size in ((1, 100), (1, 20_000), (16, 100), (16, 20_000))
        ]
    columns = ("Calls", "characters each", "total ms", "not waiting for moto ms")
    table("A round of instant tools: median of 5", columns, rows)


async def history(options: Namespace, report: Report) -> None:
    """from the worker's start to the model request, after up to 300 turns"""

    async def turn(rig: Rig, chat: Chat) -> tuple[float, float]:
        reply = steady_reply(options.seed, 40, 1000, 0)
        worker = (await rig.ask(chat, reply)).worker
        total = reply.asked_at - worker.started
        return total, total - worker.waited_for_aws(worker.started, reply.asked_at)

    rows = []
    async with open_rig() as rig:
        session = boto3.Session("local", "local", region_name=rig.environ["AWS_DEFAULT_REGION"])
        client = session.client("dynamodb", endpoint_url=rig.environ["AWS_ENDPOINT_URL"])
        store = Table(rig.environ["DRIPLET_TABLE"], threaded(client), time.time)
        for turns, chars in ((0, 0), (300, 40), (300, 2000)):
            chat, random = rig.sims["telegram"].open_chat(), Random(options.seed)
            conversation = (await rig.ask(chat, steady_reply(0, 40, 1000, 0))).conversation
            lines = [Line("user", "And then?"), Line("assistant", markdown(random, chars))]
            past = (
                Exchange("past", time.time() - 600 + n, "answered", lines) for n in range(turns)
            )
            items = (Transcripts(store, 1).items(conversation, exchange) for exchange in past)
            await store.put_all(item for each in items for item in each)
            rows.append((turns, chars, *_median_ms([await turn(rig, chat) for _ in range(5)])))
    columns = ("Earlier turns", "characters each", "total ms", "not waiting for moto ms")
    table("Worker's start to model request: median of 5", columns, rows)


def _median_ms(samples: list[tuple[float, float]]) -> list[float]:
    return [median(column) * 1000 for column in zip(*samples, strict=True)]
