"""Instances of the chat function in a `World`, and a reader for what they stream."""

import asyncio
import json
import time
from dataclasses import dataclass, field

import httpx
import jwt

from driplet.local.simulators import transport
from driplet.runtime.web.app import create_app
from tests.world import Instance, World

SECRET = "the-secret-that-only-the-site-knows"


def bearer(user="ann", secret=SECRET, algorithm="HS256", **claims):
    claims = {"sub": user, "exp": time.time() + 3600, **claims}
    present = {name: value for name, value in claims.items() if value is not None}
    key = secret and jwt.Key.load(secret, algorithm)
    return {"authorization": f"Bearer {jwt.encode(present, key, algorithm)}"}


def web_world(bot=None, script=None, **settings):
    return World(bot, script, **{"WEB_TOKEN_SECRET": SECRET, **settings})


@dataclass(eq=False)
class Reading:
    """A response, read in the background. Awaiting it waits for its end."""

    world: World
    response: httpx.Response
    frames: list = field(default_factory=list)
    times: list = field(default_factory=list)
    comments: list = field(default_factory=list)
    size: int = 0

    async def read(self):
        async for line in self.response.aiter_lines():
            self.size += len(line) + 1
            if line.startswith(":"):
                self.comments.append(self.world.now)
            elif line:
                self.frames.append(json.loads(line.removeprefix("data: ")))
                self.times.append(self.world.now)
        return self

    def __await__(self):
        return self.task.__await__()

    async def hang_up(self):
        self.task.cancel()
        await self.response.aclose()

    @property
    def id(self):
        return self.frames[0]["id"]

    @property
    def bubbles(self):
        """What a page shows after each token frame."""
        shown = [""]
        for frame in self.frames:
            if frame["type"] == "token":
                shown.append(frame.get("fullText", shown[-1] + frame.get("text", "")))
        return shown[1:]

    @property
    def text(self):
        assert self.frames[-1]["type"] == "done", self.frames[-1]
        return self.frames[-1]["fullText"]


class ChatFunction:
    def __init__(self, world):
        self.world = world
        self.instance = Instance(world)
        self.app = create_app(self.instance, lambda: world.bot)
        self.http = httpx.AsyncClient(
            transport=transport(self.app), base_url="http://127.0.0.1", timeout=None
        )

    async def send(self, text, user="ann", *, draw=False, **fields):
        path = "/chat" + "?draw=1" * draw
        return await self._open("POST", path, user, json={"text": text, **fields})

    async def ask(self, text, user="ann", **fields):
        return await (await self.send(text, user, **fields))

    async def join(self, reply_id, user="ann"):
        return await self._open("GET", f"/chat/{reply_id}/events", user)

    async def stop(self, reply_id, user="ann"):
        return await self.http.post(f"/chat/{reply_id}/stop", headers=bearer(user))

    async def history(self, user="ann", **query):
        answer = await self.http.get("/chat/history", params=query, headers=bearer(user))
        assert answer.status_code == 200, answer.text
        return answer.json()

    def die(self):
        self.instance.dead = True
        for task in self.app.state.running:
            task.cancel()

    async def _open(self, method, path, user, **body):
        request = self.http.build_request(method, path, headers=bearer(user), **body)
        response = await self.http.send(request, stream=True)
        assert response.status_code == 200, await response.aread()
        reading = Reading(self.world, response)
        reading.task = asyncio.create_task(reading.read())
        while not reading.frames:
            await asyncio.sleep(0.001)
        return reading
