"""The bot under test. It prints each run of a handler and each side effect, for the checker."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

import driplet
from benchmarks.chaos.questions import (
    CURSOR,
    FILES,
    WORDS_BEFORE_A_TAP,
    Question,
    content_of,
    questions_in,
    written,
)
from driplet import Bot, Context

# `--layer` can name a release with no steps, buttons, jobs or files, whose tools must be async.
HAS_STEPS = hasattr(Context, "step")
_LONGER_THAN_A_LEASE = 35

bot = Bot()
# Short messages make overflow and chunks common.
bot.respond_with_ai(cursor=f" {CURSOR}", can_stop=True, max_length=300, min_chunk_chars=60)


def witness(event: str, name: str, **more: str) -> None:
    print(json.dumps({"witnessed": event, "question": name, **more}))


def begin(ctx: Context) -> Question:
    (question,) = questions_in(ctx.argument)
    witness("run", question.name)
    return question


async def say_part(ctx: Context, question: Question, part: int, parts: int) -> None:
    start, end = (question.length * edge // parts for edge in (part, part + 1))
    await ctx.reply("".join(map(written, question.words[start:end])).strip())


async def tool(name: str) -> str:
    """Has a side effect, and takes long enough to be killed in the middle."""
    witness("effect", name)
    await asyncio.sleep(0.5)
    return "done"


async def lookup(name: str) -> str:
    return await tool(name)


def blockingtool(name: str) -> str:
    witness("effect", name)
    time.sleep(2)
    return "done"


bot.tool(tool)
if HAS_STEPS:
    bot.tool(repeatable=True)(lookup)
    bot.tool(blockingtool)
else:
    bot.tool(lookup)

    async def _blocking_the_loop(name: str) -> str:
        return blockingtool(name)

    _blocking_the_loop.__name__ = blockingtool.__name__
    bot.tool(_blocking_the_loop)


@bot.command("solo")
async def solo(ctx: Context) -> None:
    begin(ctx)
    await ctx.ai.stream_reply()


@bot.command("parts")
async def parts(ctx: Context) -> None:
    question = begin(ctx)
    for part in range(3):
        await say_part(ctx, question, part, 3)
        await asyncio.sleep(0.3)


@bot.command("step")
async def step(ctx: Context) -> None:
    question = begin(ctx)
    await say_part(ctx, question, 0, 2)
    if HAS_STEPS:
        with suppress(driplet.Interrupted):
            await ctx.step("charge", tool, question.name)
    else:
        await tool(question.name)
    await say_part(ctx, question, 1, 2)


@bot.command("block")
async def block(ctx: Context) -> None:
    question = begin(ctx)
    await say_part(ctx, question, 0, 2)
    time.sleep(_LONGER_THAN_A_LEASE if question.length % 2 else 3)
    await say_part(ctx, question, 1, 2)


@bot.command("raise")
async def fail(ctx: Context) -> None:
    await say_part(ctx, begin(ctx), 0, 1)
    raise RuntimeError("a mistake in the handler")


async def stream_words(ctx: Context, words: list[str], **options: Any) -> None:
    async with ctx.live(cursor=f" {CURSOR}", max_length=300, **options) as reply:
        for number, word in enumerate(words):
            await reply.append(written(word))
            await asyncio.sleep(0.5 * (number % 5 == 4))


async def charge_and_say(ctx: Context, question: Question, start: int) -> None:
    witness("run", question.name)
    with suppress(driplet.Interrupted):
        await ctx.step("charge", tool, question.name)
    await stream_words(ctx, question.words[start:])


async def confirm(name: str, word: str) -> str:
    return await tool(name)


@bot.command("buttons")
async def offer(ctx: Context) -> None:
    (question,) = questions_in(ctx.argument)
    buttons = {f"yes:{ctx.argument}": "Yes", "wrong": "No"}
    await stream_words(ctx, question.words[:WORDS_BEFORE_A_TAP], buttons=buttons)


async def tapped(ctx: Context) -> None:
    await charge_and_say(ctx, *questions_in(ctx.argument), WORDS_BEFORE_A_TAP)


@bot.command("timer")
async def set_timer(ctx: Context) -> None:
    (question,) = questions_in(ctx.argument)
    witness("set", question.name)
    await ctx.later("answer", question.delay, ctx.argument)
    await asyncio.sleep(1)


async def job(ctx: Context) -> None:
    from driplet.store.inbox import event_key

    (question,) = questions_in(ctx.data)
    witness("job", question.name, turn=event_key(ctx.message))
    await charge_and_say(ctx, question, 0)


@bot.command("files")
async def files(ctx: Context) -> None:
    words = begin(ctx).words
    attached = [driplet.File(content_of(word), f"{word}.pdf") for word in words[-FILES:]]
    await stream_words(ctx, words[:-FILES], files=attached)


if HAS_STEPS:
    # The question is the answer's next word.
    bot.tool(confirm="{word}")(confirm)
    bot.button("yes")(tapped)
    bot.job("answer")(job)
