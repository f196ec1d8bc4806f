"""What a queue of web messages costs. Lambda bills a function while its response is open."""

import asyncio
from argparse import Namespace
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from benchmarks.report import Report, table
from benchmarks.virtual import run_virtually
from tests.web.site import ChatFunction, web_world
from tests.world import paced, words

MESSAGES, REPLY_SECONDS = 20, 10
# From a page to the function, and as long again back.
_ONE_WAY_SECONDS = 0.05
_LOOK_SECONDS = 5
_TEXT = words(300)[: 25 * 4 * REPLY_SECONDS].strip()


class Page:
    def __init__(self) -> None:
        self.world: Any = web_world(script=lambda body: paced(_TEXT, per_second=25))
        self.chat = ChatFunction(self.world)
        self.seconds = 0.0
        self.requests = 0

    async def call(self, request: Callable[[], Awaitable[Any]]) -> asyncio.Task[Any]:
        """Returns once the answer has begun. The task gives all of it."""
        await asyncio.sleep(_ONE_WAY_SECONDS)
        started, answer = self.world.now, await request()

        async def finish() -> Any:
            whole = answer if isinstance(answer, dict) else await answer
            self.seconds += self.world.now - started
            self.requests += 1
            await asyncio.sleep(_ONE_WAY_SECONDS)
            return whole

        task = asyncio.create_task(finish())
        await asyncio.sleep(_ONE_WAY_SECONDS)
        return task

    async def post_all(self, **fields: object) -> list[Any]:
        posts = [await self.call(lambda: self.chat.send("Hi", **fields)) for _ in range(MESSAGES)]
        return await asyncio.gather(*posts)

    async def keep_looking(self) -> None:
        after = ""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            page = await (await self.call(lambda after=after: self.chat.history(after=after)))
            after = page["after"] or ""


async def _waits(page: Page) -> None:
    await page.post_all()


async def _joins_in_turn(page: Page, away_seconds: float = 0) -> None:
    looking = asyncio.create_task(page.keep_looking())
    readings = await page.post_all(wait=False)
    await asyncio.sleep(away_seconds)
    for reading in readings:
        while reading.frames[-1]["type"] == "queued":
            reading = await (await page.call(lambda id=reading.id: page.chat.join(id)))
    looking.cancel()


async def _leaves(page: Page) -> None:
    await page.post_all(wait=False)


READERS = {
    "holds every request open": _waits,
    "joins each in turn, as the widget does": _joins_in_turn,
    "does so after 20 s away": partial(_joins_in_turn, away_seconds=20),
    "closes the page": _leaves,
}


async def _measure(reader: Callable[[Page], Awaitable[None]]) -> tuple[Any, ...]:
    page = Page()
    world = page.world
    await reader(page)
    await world.settle()
    answers = [exchange.lines[-1].text for exchange in await world.transcript()]
    calls, total = page.requests + world.invocations, page.seconds + world.lambda_seconds
    return page.seconds, world.lambda_seconds, total, calls, answers.count(_TEXT)


def queue(options: Namespace, report: Report) -> None:
    """function-seconds for 20 web replies of 10 s in one conversation, on a virtual clock"""
    results = {name: run_virtually(_measure(reader)) for name, reader in READERS.items()}
    columns = ("The reader", "chat s", "worker s", "all s", "invocations", "whole replies")
    table("20 web messages at once", columns, [(name, *row) for name, row in results.items()])
    for name in list(READERS)[1:]:
        report.at_most(f"Web queue, the reader {name}", results[name][2], 500, " s")
