"""`python driver.py TUNING` streams a reply with chat-sdk for each line of input."""

import asyncio
import json
import sys
import traceback
from os import environ

import aiohttp
from chat_sdk import Chat, ChatConfig
from chat_sdk.adapters.telegram.adapter import TelegramAdapter
from chat_sdk.adapters.telegram.types import TelegramAdapterConfig
from chat_sdk.state.memory import MemoryStateAdapter

answers, sys.stdout = sys.stdout, sys.stderr
abandoned = set()


async def tokens(http, job):
    url = f"{environ['LLM_BASE_URL']}/chat/completions"
    async with http.post(url, json=job["request"]) as response:
        async for line in response.content:
            if job["chat"] in abandoned:
                return
            if line.startswith(b"data: {") and (
                token := json.loads(line[6:])["choices"][0]["delta"].get("content")
            ):
                yield token


async def answer(bot, http, job):
    try:
        if "abandon" in job:
            abandoned.add(job["abandon"])
        else:
            parts = filter(None, ("telegram", job["chat"], job["topic"]))
            await bot.thread(":".join(map(str, parts))).post(tokens(http, job))
    except Exception:
        traceback.print_exc()
    print(json.dumps({"id": job["id"]}), file=answers, flush=True)


async def main():
    config = TelegramAdapterConfig(
        api_base_url=environ["TELEGRAM_API_URL"],
        secret_token=environ["TELEGRAM_WEBHOOK_SECRET"],
        mode="webhook",
    )
    options = {}
    if tuning := json.loads(sys.argv[1]):
        config.native_streaming, config.streaming_edit_interval_ms = True, tuning.get("edit_ms")
        options["fallback_streaming_placeholder_text"] = None
        options["streaming_update_interval_ms"] = tuning["update_ms"]
    adapters = {"telegram": TelegramAdapter(config)}
    bot = Chat(ChatConfig(adapters, MemoryStateAdapter(), "bot", **options))
    await bot.initialize()
    async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as jobs:
        while line := await asyncio.to_thread(sys.stdin.readline):
            jobs.create_task(answer(bot, http, json.loads(line)))


asyncio.run(main())
