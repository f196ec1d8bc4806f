"""`ctx.ai`: the model as a stream source, with or without the conversation's history."""

from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from dataclasses import replace

from driplet.agent.assistant import Assistant
from driplet.agent.responder import Responder
from driplet.agent.rounds import Round, going_on_from, said_once
from driplet.agent.toolbox import Toolbox
from driplet.chat.parts import Retraction
from driplet.delivery.fingerprints import digest
from driplet.delivery.live import ResumableSource
from driplet.llm import AIError, ChatMessage, Request
from driplet.turn.access import TurnAccess


class Completion(ResumableSource):
    """The model's answer to one request."""

    def __init__(self, request: Request, turn: TurnAccess, assistant: Assistant) -> None:
        self.request = request
        self._turn = turn
        self._assistant = assistant

    async def __aiter__(self) -> AsyncGenerator[str]:
        names, origin = self._turn.names, digest(self.request)
        name = names.take(origin, names.unclaimed(origin))
        async with aclosing(said_once(self._turn, name, self.parts(""))) as parts:
            async for part in parts:
                if isinstance(part, str):
                    yield part

    async def parts(self, delivered: str) -> AsyncGenerator[str | Retraction]:
        said, messages = Round(), (*self.request.messages, *going_on_from(delivered))
        asking = said.ask(replace(self.request, messages=messages), self._turn, self._assistant)
        try:
            async with aclosing(asking) as parts:
                async for part in parts:
                    yield part
        except AIError:
            self._turn.count("ModelErrors")
            raise
        if said.end.reason == "refusal":
            yield "\n\n" * bool(said.tokens) + self._turn.texts.refusal


class AI:
    def __init__(
        self, turn: TurnAccess, assistant: Assistant, toolbox: Toolbox, ctx: object
    ) -> None:
        self._turn = turn
        self._assistant = assistant
        self._toolbox = toolbox
        self._ctx = ctx

    def stream(
        self,
        messages: Iterable[Mapping[str, str]],
        *,
        timeout: float | None = None,
        temperature: float | None = None,
    ) -> Completion:
        """The model's answer to these messages alone: no persona, history or tools.

        Reading it raises `AIError` if the model fails.
        """
        system: list[str] = []
        chat: list[ChatMessage] = []
        for message in messages:
            match message:
                case {"role": "system", "content": str(text)}:
                    system.append(text)
                case {"role": "user" | "assistant" as role, "content": str(text)}:
                    chat.append(ChatMessage(role, text))
                case _:
                    raise ValueError(
                        'each message must be {"role": "system", "user" or "assistant",'
                        ' "content": a str}'
                    )
        request = Request(
            tuple(chat),
            system="\n\n".join(filter(None, system)),
            max_tokens=self._turn.surroundings.max_tokens,
            temperature=self._assistant.temperature if temperature is None else temperature,
            timeout=timeout or self._assistant.timeout,
        )
        return Completion(request, self._turn, self._assistant)

    def stream_reply(self) -> Responder:
        """The assistant's answer to this message, with persona, history and tools.

        Pass it to `ctx.stream` or `reply.pipe`, or await it to stream it with the options given
        to `respond_with_ai`. A model failure becomes a message to the user, and a failed turn.
        """
        return Responder(self._turn, self._assistant, self._toolbox, self._ctx)

    async def forget(self) -> None:
        """Erase this conversation's transcript."""
        await self._turn.forget()
