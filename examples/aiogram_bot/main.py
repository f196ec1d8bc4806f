"""An ordinary aiogram bot. Only `answer` and `stop` know about Driplet, and nothing needs AWS."""

import asyncio
import os
from collections import defaultdict

from aiogram import Bot, Dispatcher, F
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.filters import CommandStart
from aiogram.types import Message, MessageGenerationStopped
from openai import AsyncOpenAI

from driplet import Telegram, stream_text

dispatcher = Dispatcher()
# The cancel events of the replies that are running, by chat and topic.
running: defaultdict[tuple[int, int | None], set[asyncio.Event]] = defaultdict(set)


@dispatcher.message(CommandStart())
async def start(message: Message) -> None:
    await message.answer("Ask me anything.")


@dispatcher.message(F.text)
async def answer(message: Message, telegram: Telegram, openai: AsyncOpenAI) -> None:
    # Without Driplet, this would wait for the whole text and call `message.answer`.
    source = openai.responses.create(model=os.environ["LLM_MODEL"], input=message.text, stream=True)
    topic = message.message_thread_id if message.is_topic_message else None
    cancel, replies = asyncio.Event(), running[message.chat.id, topic]
    replies.add(cancel)
    try:
        chat = telegram.chat(message.chat.id, topic=topic)
        await stream_text(chat, source, cancel=cancel, can_stop=message.chat.type == "private")
    finally:
        replies.remove(cancel)


@dispatcher.stopped_message_generation()
async def stop(event: MessageGenerationStopped) -> None:
    """The user pressed Telegram's stop button."""
    for cancel in running[event.chat.id, event.message_thread_id]:
        cancel.set()


async def main() -> None:
    token = os.environ["TELEGRAM_BOT_TOKEN"]
    api_url = os.environ.get("TELEGRAM_API_URL", "https://api.telegram.org")
    bot = Bot(token, AiohttpSession(api=TelegramAPIServer.from_base(api_url)))
    async with AsyncOpenAI() as openai:
        # aiogram passes these two on to each handler that names them.
        await dispatcher.start_polling(
            bot, telegram=Telegram(token, api_url=api_url), openai=openai
        )


if __name__ == "__main__":
    asyncio.run(main())
