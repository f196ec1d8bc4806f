"""Runs work beside what serves or guards it."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NoReturn


async def first_of[T](*runs: Coroutine[Any, Any, T] | Coroutine[Any, Any, NoReturn]) -> T:
    """The outcome of the one that ends first. The others are cancelled, and waited for."""
    tasks: list[asyncio.Task[Any]] = [asyncio.create_task(run) for run in runs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    # One that failed may have taken the others down with it.
    result: T = min((task for task in tasks if task in done), key=asyncio.Task.cancelled).result()
    return result
