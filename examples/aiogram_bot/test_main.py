"""The real aiogram and OpenAI packages, with a simulated Telegram and a scripted model."""

import asyncio

import pytest

from driplet.local.demo_model import DemoModel
from driplet.local.simulators import SIMULATORS
from tests.loopback import served

pytestmark = pytest.mark.slow


async def script(request):
    yield "It is **sunny**. "
    if "for ever" in str(request["input"]):
        await asyncio.Event().wait()
    yield "Take a hat."


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.05)


async def test_it_streams_formats_and_stops(monkeypatch):
    from main import dispatcher, main

    telegram, model = SIMULATORS["telegram"](), DemoModel(script)
    chat = telegram.open_chat()
    with served(telegram.app) as telegram_url, served(model.app) as model_url:
        monkeypatch.setenv("TELEGRAM_BOT_TOKEN", telegram.credentials["TELEGRAM_BOT_TOKEN"])
        monkeypatch.setenv("TELEGRAM_API_URL", telegram_url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model_url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("LLM_MODEL", "demo")
        polling = asyncio.create_task(main())
        for count, text in enumerate(["/start", "Weather?"], 1):
            telegram.queue(chat.say(text))
            await until(lambda count=count: len(chat.messages) == count)
        telegram.queue(chat.say("Go on for ever"))
        await until(lambda: chat.draft and "sunny" in chat.draft.shown)
        telegram.queue(chat.press_stop())
        await until(lambda: len(chat.messages) == 3 and model.requests[-1].disconnected)
        await dispatcher.stop_polling()
        await polling
    shown = [message.shown for message in chat.messages]
    assert shown == ["Ask me anything.", "It is sunny. Take a hat.", "It is sunny."]
