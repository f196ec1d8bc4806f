"""How much of each prompt a provider's cache can serve, and what that does to time and the bill.

It needs only `BotTester` and the model's client, so it also runs against an earlier release.
"""

import asyncio
import os
import statistics
import sys
import time
from contextlib import aclosing
from dataclasses import replace
from itertools import pairwise
from random import Random

import httpx

from driplet import Bot
from driplet.llm import Request, open_model
from driplet.testing import BotTester

TURNS, TIMED_TURNS = 50, 6
QUESTION_CHARS, ANSWER_CHARS, RETRIEVED_CHARS, PERSONA_CHARS = 100, 900, 1000, 500
CHARS_PER_TOKEN = 4
# A model on two cores needs minutes for a whole prompt, so every size is divided by this.
SHRINK_FOR_TIMING = 4
# US dollars for a million tokens. They stand for a mid-priced model.
INPUT_PRICE, CACHED_PRICE, OUTPUT_PRICE = 1.0, 0.1, 5.0
_WORDS = (
    "the shop can repair your bicycle before Tuesday and order another chain wheel brake light"
    " because every customer should receive careful service without waiting until morning"
)


async def conversation(seed: int, shrink: int = 1) -> list[Request]:
    random, words = Random(seed), _WORDS.split()

    def prose(chars: int) -> str:
        return " ".join(random.choices(words, k=chars // 3))[: chars // shrink].strip()

    bot = Bot()
    bot.respond_with_ai(
        persona=prose(PERSONA_CHARS),
        context=lambda ctx: prose(RETRIEVED_CHARS),
        history_chars=bot.assistant.history_chars // shrink,
    )
    tester = BotTester(bot, answers=[prose(ANSWER_CHARS) for _ in range(TURNS)])
    for _ in range(TURNS):
        await tester.send(prose(QUESTION_CHARS))
    return tester.model.requests


async def seconds_to_first_text(requests: list[Request], url: str) -> list[float]:
    """The first request only fills the server's cache."""
    settings = {"LLM_PROVIDER": "openai", "LLM_MODEL": "local", "LLM_BASE_URL": url}
    seconds = []
    async with httpx.AsyncClient(trust_env=False) as http:
        model = open_model(settings, lambda: http)
        for request in requests:
            started = time.monotonic()
            async with aclosing(
                model.stream(replace(request, max_tokens=4, timeout=900))
            ) as events:
                await anext(events)
                seconds.append(time.monotonic() - started)
                async for _ in events:
                    pass
    return seconds[1:]


async def main(url: str | None) -> None:
    requests = await conversation(seed=1)
    prompts = [each.system + "".join(m.text for m in each.messages) for each in requests]
    total = sum(map(len, prompts))
    repeated = sum(len(os.path.commonprefix(pair)) for pair in pairwise(prompts))  # noqa: RUF071
    spent = (total - repeated) * INPUT_PRICE + repeated * CACHED_PRICE
    spent += TURNS * ANSWER_CHARS * OUTPUT_PRICE
    print(f"Mean prompt: {total / TURNS:,.0f} characters")
    print(f"An exact prefix of the last prompt: {repeated / total:.0%}")
    print(f"The model, for 1,000 replies: USD {spent / CHARS_PER_TOKEN / TURNS / 1000:.2f}")
    if url:
        requests = await conversation(seed=1, shrink=SHRINK_FOR_TIMING)
        seconds = await seconds_to_first_text(requests[-TIMED_TURNS - 1 :], url)
        each = " ".join(f"{value:.1f}" for value in seconds)
        print(
            f"Seconds to first text in the last turns: {each}; mean {statistics.mean(seconds):.1f}"
        )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else None))
