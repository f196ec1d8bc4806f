"""A user of the web chat, whose page joins a reply again when its connection breaks."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from benchmarks.chaos.faults import Plan
from benchmarks.chaos.history import Asked, Shown
from benchmarks.chaos.questions import POSTED_KINDS, TIMER_KINDS, Question, word_in
from benchmarks.chaos.users import Product, User


@dataclass
class Reply:
    id: str
    asked: Asked
    bubble: Shown
    preview: str = ""
    ended: bool = False
    # Their ids, by label.
    buttons: dict[str, str] = field(default_factory=dict)


class WebUser(User):
    def __init__(self, product: Product, plan: Plan, number: int) -> None:
        super().__init__(product, plan, number, "web", f"page{number}x")
        self.replies: list[Reply] = []

    async def ask(self, asked: Asked, is_last: bool) -> None:
        await self._insist(asked, {"text": asked.question.text, "id": asked.question.name})

    async def tap(self, asked: Asked, label: str, again_after: float | None) -> bool:
        body = {"button": self._reply_to(asked.question).buttons[label]}
        await self._insist(asked, body | {"id": f"{asked.question.name}-tap"})
        if again_after is not None:
            await asyncio.sleep(again_after)
            await self._send(asked, body)
        return True

    async def stop(self, asked: Asked) -> bool:
        path = f"/chat/{self._reply_to(asked.question).id}/stop"
        while True:
            with suppress(ConnectionError):
                if [part async for part in self.product.call_web(self.key_end, path, {})] == [200]:
                    return True
            await asyncio.sleep(1)

    def sees(self, word: str, *, in_previews: bool) -> bool:
        texts = [reply.bubble.text for reply in self.replies]
        texts += (reply.preview for reply in self.replies if in_previews)
        return any(re.search(rf"{word}\b", text) for text in texts)

    def sees_buttons(self, question: Question) -> bool:
        return bool(self._reply_to(question).buttons)

    async def reload(self) -> None:
        """What a reply says when it is joined after its end is what counts."""
        if any(a.question.kind in (*TIMER_KINDS, *POSTED_KINDS) for a in self.history.asked):
            await self._find_unprompted()
        for reply in self.replies:
            if reply.ended:
                await self._follow(reply, self._join(reply))

    async def _find_unprompted(self) -> None:
        """The page learns from the history of what the bot said by itself, and where it goes."""
        messages, before = list[Any](), ""
        while before is not None:
            path = f"/chat/history?conversation={self.key_end}&draw=1&before={before}"
            page = json.loads(await self._fetch(path))
            messages, before = page["messages"] + messages, page["before"]
        place = 0
        for message in messages:
            ids = [reply.id for reply in self.replies]
            if message["id"] not in ids:
                asked = (
                    a for a in self.history.asked if a.question.is_answered_in(message["content"])
                )
                if (owner := next(asked, None)) is None:
                    continue
                # The history gives no time, so it takes that of the bubble above it.
                at = self.replies[place - 1].bubble.sent_at if place else 0.0
                self.replies.insert(
                    place, Reply(message["id"], owner, Shown("", at, at), ended=True)
                )
            place = [reply.id for reply in self.replies].index(message["id"]) + 1
        self.history.shown = [reply.bubble for reply in self.replies]

    async def _insist(self, asked: Asked, body: dict[str, Any]) -> None:
        """Under one id, since a 503 may come after the message was stored."""
        while not await self._send(asked, body):
            await asyncio.sleep(1)

    async def _send(self, asked: Asked, body: dict[str, Any]) -> bool:
        frames = self.product.call_web(self.key_end, "/chat", body | {"conversation": self.key_end})
        if await anext(frames) != 200:
            async for _ in frames:
                pass
            return False
        now = self.product.clock()
        self.replies.append(reply := Reply((await anext(frames))["id"], asked, Shown("", now, now)))
        self.history.shown.append(reply.bubble)
        self.tasks.append(asyncio.create_task(self._follow(reply, frames)))
        return True

    def _reply_to(self, question: Question) -> Reply:
        return next(reply for reply in self.replies if reply.asked.question == question)

    def _join(self, reply: Reply) -> AsyncIterator[Any]:
        return self.product.call_web(self.key_end, f"/chat/{reply.id}/events")

    async def _fetch(self, path: str) -> bytes:
        while (answer := await self.product.fetch_web(self.key_end, path))[0] == 503:
            await asyncio.sleep(1)
        return answer[1]

    async def _follow(self, reply: Reply, frames: AsyncIterator[Any]) -> None:
        last = None
        while True:
            with suppress(ConnectionError):
                async for frame in frames:
                    kind = frame["type"] if isinstance(frame, dict) else "status"
                    if kind == "token":
                        self.history.activity.append(self.product.clock())
                        reply.preview = frame.get("fullText", reply.preview + frame.get("text", ""))
                    elif kind in ("done", "error"):
                        last = frame
            if last:
                return await self._show(reply, last)
            await asyncio.sleep(1)
            frames = self._join(reply)

    async def _show(self, reply: Reply, last: dict[str, Any]) -> None:
        # The page draws Markdown. After an error, the bubble holds no answer.
        text = re.sub(r"\*\*(\w+)\*\*", r"\1", last.get("fullText", ""))
        files = [word_in(await self._fetch(file["path"])) for file in last.get("files", ())]
        reply.bubble.text = " ".join([text, *files])
        reply.buttons = {button["label"]: button["id"] for button in last.get("buttons", ())}
        reply.asked.offered |= bool(reply.buttons)
        if not reply.ended:
            reply.asked.answered_at, reply.ended = self.product.clock(), True
