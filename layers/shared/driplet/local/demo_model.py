"""A stand-in for a model: a server that streams prepared Markdown, or a script, in four APIs."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from driplet.local.models.bedrock import Converse
from driplet.local.models.chat import SERVERS
from driplet.local.models.claude import Messages
from driplet.local.models.core import (
    Api,
    Json,
    Outcome,
    Piece,
    ReceivedPrompt,
    Refusal,
    Thought,
    frames,
)
from driplet.local.models.prepared import NOTICE, call_asked_for, reply_to
from driplet.local.models.responses import Responses
from driplet.local.models.speech import transcribe

__all__ = ["NOTICE", "DemoModel", "Script", "Thought"]

Script = Callable[[Json], AsyncIterator[Piece]]


@dataclass
class ModelRequest:
    body: Json
    time: float
    text: str = ""  # streamed so far
    first_token: float | None = None
    last_token: float | None = None
    disconnected: float | None = None


class DemoModel:
    """`script` replaces the prepared replies and sets its own pace.

    It gets the request's body, yields text, `Thought`s and tool calls, and may raise to fail.
    `like` names the server whose chat completions these are, from `models.chat.SERVERS`.
    """

    def __init__(
        self,
        script: Script | None = None,
        *,
        tokens_per_second: float = 50,
        clock: Callable[[], float] = time.time,
        like: str = "demo",
        context_tokens: int | None = None,
        takes_images: bool = True,
        takes_pdfs: bool = True,
    ) -> None:
        self.script = script
        self.tokens_per_second = tokens_per_second
        self.clock = clock
        self.context_tokens = context_tokens
        self.takes_images = takes_images
        self.takes_pdfs = takes_pdfs
        # Those that it answered, and why it refused the others.
        self.requests: list[ModelRequest] = []
        self.refusals: list[str] = []
        self._cache: set[str] = set()
        apis: dict[str, Api] = {
            "/v1/chat/completions": SERVERS[like],
            "/v1/responses": Responses(),
            "/v1/messages": Messages(),
            "/model/{id:path}/converse-stream": Converse(),
        }
        routes = [
            Route(path, partial(self._answer, api), methods=["POST"]) for path, api in apis.items()
        ]
        routes.append(Route("/v1/audio/transcriptions", transcribe, methods=["POST"]))
        self.app = Starlette(routes=[*routes, Route("/v1/models", self._models)])

    async def _models(self, request: Request) -> Response:
        model = {"id": "demo", "object": "model", "created": 0, "owned_by": "driplet"}
        return JSONResponse({"object": "list", "data": [model]})

    async def _answer(self, api: Api, request: Request) -> Response:
        try:
            body, prompt = await self._read(api, request)
        except Refusal as refusal:
            self.refusals.append(str(refusal))
            return api.refuse(refusal)
        self.requests.append(record := ModelRequest(body, self.clock()))
        outcome = Outcome(prompt, prompt.cached_tokens(self._cache, api.lookback))
        return StreamingResponse(self._frames(api, record, outcome), media_type=api.media_type)

    async def _read(self, api: Api, request: Request) -> tuple[Json, ReceivedPrompt]:
        try:
            body = await request.json()
            if not (isinstance(api, Converse) or body["stream"] is True):
                raise ValueError
            prompt = api.read(body, dict(request.headers))
        except ValueError, LookupError, TypeError, AttributeError:
            raise Refusal("The demo model takes a user's message, and only streams.") from None
        if prompt.has_images and not self.takes_images:
            raise api.no_images()
        if prompt.has_pdfs and not self.takes_pdfs:
            raise Refusal("This model does not support file inputs.")
        if self.context_tokens and (refusal := api.too_long(prompt, self.context_tokens)):
            raise refusal
        return body, prompt

    async def _frames(
        self, api: Api, record: ModelRequest, outcome: Outcome
    ) -> AsyncIterator[bytes]:
        try:
            async for frame in frames(
                api.writer(record.body, outcome), self._pieces(record, outcome)
            ):
                yield frame
        except asyncio.CancelledError, GeneratorExit:
            record.disconnected = self.clock()
            raise

    async def _pieces(self, record: ModelRequest, outcome: Outcome) -> AsyncIterator[Piece]:
        has_thought = False
        source = self.script(record.body) if self.script else self._prepared(outcome.prompt)
        async for piece in source:
            # A script decides the length of its own text.
            is_capped = isinstance(piece, Thought) or not self.script
            if is_capped and outcome.output_tokens == outcome.prompt.cap:
                outcome.hit_cap = True
                return
            outcome.output_tokens += 1
            if isinstance(piece, str):
                record.text += piece
                record.last_token = self.clock()
                if record.first_token is None:
                    record.first_token = record.last_token
            elif not isinstance(piece, Thought):
                outcome.called = True
                # So that each API has reasoning to demand back.
                if not has_thought:
                    yield Thought("I need a tool for this.")
            has_thought |= not isinstance(piece, str)
            yield piece

    async def _prepared(self, prompt: ReceivedPrompt) -> AsyncIterator[Piece]:
        lines = prompt.lines or [("user", "")]
        if call := call_asked_for(lines):
            yield call
            return
        reply = reply_to(lines)
        for start in range(0, len(reply), 4):
            await asyncio.sleep(1 / self.tokens_per_second)
            yield reply[start : start + 4]
