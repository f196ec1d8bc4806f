"""A user of the web chat, whose page joins a reply again when its connection breaks."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from benchmarks.chaos.faults import Plan
from benchmarks.chaos.history import Asked, Shown
from benchmarks.chaos.users import Product, User


class WebUser(User):
    def __init__(self, product: Product, plan: Plan, number: int) -> None:
        super().__init__(product, plan, number, "web", f"page{number}x")
        self.reply_ids: dict[str, str] = {}
        self._bubbles: dict[str, Shown] = {}
        self._previews: dict[str, str] = {}

    async def ask(self, asked: Asked, is_last: bool) -> None:
        body = {"text": asked.question.text, "conversation": self.key_end}
        frames = self.product.call_web(self.key_end, "/chat", body)
        if await anext(frames) != 200:
            asked.turned_down = True
            async for _ in frames:
                pass
            return
        self.reply_ids[asked.question.name] = (await anext(frames))["id"]
        self.history.shown.append(bubble := Shown("", asked.at, asked.at))
        self._bubbles[asked.question.name] = bubble
        self.tasks.append(asyncio.create_task(self._follow(asked, frames)))

    async def stop(self, asked: Asked) -> bool:
        path = f"/chat/{self.reply_ids[asked.question.name]}/stop"
        while True:
            with suppress(ConnectionError):
                if [part async for part in self.product.call_web(self.key_end, path, {})] == [200]:
                    return True
            await asyncio.sleep(1)

    def sees(self, word: str, *, in_previews: bool) -> bool:
        texts = [bubble.text for bubble in self._bubbles.values()]
        texts += self._previews.values() if in_previews else ()
        return any(re.search(rf"{word}\b", text) for text in texts)

    async def reload(self) -> None:
        """What a reply says when it is joined after its end is what counts."""
        for asked in self.history.asked:
            if asked.answered_at is not None:
                await self._follow(asked, self._join(asked))

    def _join(self, asked: Asked) -> AsyncIterator[Any]:
        path = f"/chat/{self.reply_ids[asked.question.name]}/events"
        return self.product.call_web(self.key_end, path)

    async def _follow(self, asked: Asked, frames: AsyncIterator[Any]) -> None:
        name, ended = asked.question.name, False
        while True:
            with suppress(ConnectionError):
                async for frame in frames:
                    kind = frame["type"] if isinstance(frame, dict) else "status"
                    if kind == "token":
                        self.history.activity.append(self.product.clock())
                        grown = self._previews.get(name, "") + frame.get("text", "")
                        self._previews[name] = frame.get("fullText", grown)
                    elif kind in ("done", "error"):
                        # The page draws Markdown. After an error, the bubble holds no answer.
                        text = re.sub(r"\*\*(\w+)\*\*", r"\1", frame.get("fullText", ""))
                        self._bubbles[name].text, ended = text, True
                        asked.answered_at = asked.answered_at or self.product.clock()
            if ended:
                return
            await asyncio.sleep(1)
            frames = self._join(asked)
