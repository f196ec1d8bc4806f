"""Driplet beside the stream helper of Slack's own SDK, on one simulator and a virtual clock."""

import asyncio
import math
import random
from argparse import Namespace
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

import httpx
from aiohttp import ClientResponseError
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient

from benchmarks.measures import Outcome
from benchmarks.report import OUTCOME_COLUMNS, Report, outcome_cells, table
from benchmarks.scenarios import Scenario, combined, play
from benchmarks.virtual import Stage, run_virtually

# All in threads of a channel, since Slack streams only into a thread.
_SCENARIOS = (
    Scenario("short", 1200, group=True),
    Scenario("long", 9000, group=True),
    Scenario("threads", 1200, group=True, topics=3),
    Scenario("longthreads", 3800, group=True, topics=3),
    Scenario("pause10", 1200, group=True, pause=10),
)


@dataclass(frozen=True)
class Helper:
    """The SDK's two settings that bear on a stream. These are its defaults."""

    buffer_size: int = 256
    waits_out_429s: bool = False


_DEFAULTS = Helper()
_TUNED = [Helper(size, waits_out_429s=True) for size in (1, 8, 16, 32, 64, 128, 256, 512)]


def slack(options: Namespace, report: Report) -> None:
    """native streams, beside `chat_stream` of Slack's SDK, on a virtual clock"""
    seeds = range(options.seed, options.seed + options.rounds)
    runs = [(each, helper) for each in _SCENARIOS for helper in (None, _DEFAULTS, *_TUNED)]
    with ProcessPoolExecutor() as pool:
        outcomes = pool.map(partial(measure, seeds=seeds), *zip(*runs, strict=True))
        results = dict(zip(runs, outcomes, strict=True))
    # A bot has to choose its setting before it knows what it will be asked.
    overall = min(_TUNED, key=lambda h: sum(_clean_wait(results[s, h]) for s in _SCENARIOS))
    rows = []
    for scenario in _SCENARIOS:
        best = min(_TUNED, key=lambda helper: _clean_wait(results[scenario, helper]))
        entrants = {
            "Driplet": None,
            "SDK, defaults": _DEFAULTS,
            f"SDK, best overall: buffer {overall.buffer_size}": overall,
            f"SDK, best here: buffer {best.buffer_size}": best,
        }
        for name, helper in entrants.items():
            rows.append((scenario.name, name, *outcome_cells(results[scenario, helper])))
    title = f"On Slack, beside its SDK: mean of {len(seeds)} seeds"
    table(title, ("Scenario", "Library", *OUTCOME_COLUMNS), rows)
    ours = [results[scenario, None] for scenario in _SCENARIOS]
    report.at_most("Slack: scenarios not clean", sum(bool(o.flaws) for o in ours), 0)
    report.at_most("Slack: 429s that we caused", sum(o.earned_429s for o in ours), 0)


def _clean_wait(outcome: Outcome) -> float:
    return math.inf if outcome.flaws else outcome.waits.wait


def measure(scenario: Scenario, helper: Helper | None, seeds: range) -> Outcome:
    """Of Driplet as it is deployed, if no helper is given. Each seed has a workspace of its own."""

    async def played(seed: int) -> list[Outcome]:
        random.seed(seed)  # The budget picks its lanes at random.
        stage = Stage.open()
        ask = partial(_ask_helper, stage, helper) if helper else stage.world.ask
        return await play(scenario, seed, stage.world.sims["slack"], stage.script, ask)

    return combined([outcome for seed in seeds for outcome in run_virtually(played(seed))])


async def _ask_helper(stage: Stage, helper: Helper, chat: Any, question: str) -> None:
    """As the SDK's documents have it: append each token, then stop."""
    # Like a socket's buffer, this lets the model write on while the SDK waits for Slack.
    tokens = asyncio.Queue[str | None]()

    async def write() -> None:
        async for token in stage.script({"messages": [{"role": "user", "content": question}]}):
            tokens.put_nowait(token)
        tokens.put_nowait(None)

    settings, session = stage.world.settings, _Session(stage.world.network)
    client = AsyncWebClient(settings["SLACK_BOT_TOKEN"], f"{settings['SLACK_API_URL']}/")
    client.session = session  # type: ignore[assignment]
    if helper.waits_out_429s:
        client.retry_handlers.append(AsyncRateLimitErrorRetryHandler(max_retry_count=10))
    chat.say(question)
    asked = chat.posts[-1]
    stream = await client.chat_stream(
        channel=chat.id,
        thread_ts=asked["ts"],
        recipient_user_id=asked["user"],
        recipient_team_id=asked["team"],
        buffer_size=helper.buffer_size,
    )
    writing = asyncio.create_task(write())
    with suppress(SlackApiError):  # The reply is judged as it was left.
        while token := await tokens.get():
            await stream.append(markdown_text=token)
        await stream.stop()
    await writing


class _Session:
    """What the SDK uses of an aiohttp session, with the simulator in place of a socket."""

    closed = False

    def __init__(self, network: httpx.AsyncBaseTransport) -> None:
        self._http = httpx.AsyncClient(transport=network)

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], json: object, **_: object
    ) -> AsyncIterator[object]:
        answer = await self._http.request(method, url, headers=headers, json=json)

        def raise_for_status() -> None:
            if answer.is_error:
                raise ClientResponseError(Mock(), (), status=answer.status_code)

        yield SimpleNamespace(
            status=answer.status_code,
            headers=answer.headers,
            content_type="application/json",
            json=partial(asyncio.sleep, 0, answer.json()),
            raise_for_status=raise_for_status,
        )
