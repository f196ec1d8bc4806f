"""`ctx.ai`: the model as a stream source, with or without the conversation's history."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any

from driplet.bot.generation import Generation
from driplet.chat.incoming import PhotoUnreadable
from driplet.chat.parts import Notice, Status
from driplet.delivery.events import StreamResult
from driplet.delivery.journal import Journal
from driplet.delivery.speaker import Speaker
from driplet.llm import AIError, ChatMessage, Image, Request

if TYPE_CHECKING:
    from driplet.bot.context import Backend, Context

logger = logging.getLogger(__name__)

_MAX_QUOTED_CHARS = 2_000
_HISTORY_NOTE = "history."


def remembered(journal: Journal) -> list[tuple[str, str]]:
    """The (role, text) lines that this turn adds to the history."""
    notes = (lines for name, lines in journal.notes.items() if name.startswith(_HISTORY_NOTE))
    return [(role, text) for lines in notes for role, text in lines]


class AI:
    def __init__(self, ctx: Context, speaker: Speaker, backend: Backend) -> None:
        self._ctx = ctx
        self._speaker = speaker
        self._backend = backend

    def stream(
        self,
        messages: Iterable[Mapping[str, str]],
        *,
        timeout: float | None = None,
        temperature: float | None = None,
    ) -> Answer:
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
        generation = self._generation()
        request = _request(generation, chat, system, timeout, temperature)
        return Answer(generation, request)

    def stream_reply(self) -> Reply:
        """The assistant's answer to this message, with persona, history and tools.

        Pass it to `ctx.stream` or `reply.pipe`, or await it to stream it with the options given
        to `respond_with_ai`. A model failure becomes a message to the user.
        """
        generation = self._generation()
        generation.tools = self._ctx.bot.tools
        return Reply(generation)

    async def forget(self) -> None:
        """Erase this conversation's history."""
        journal = self._speaker.line.journal
        for name in [name for name in journal.notes if name.startswith(_HISTORY_NOTE)]:
            journal.note(name, [])
        await self._backend.erase_history()

    def _generation(self) -> Generation:
        return Generation(self._ctx, self._speaker, self._backend, next(self._speaker.line.names))


class Answer:
    def __init__(self, generation: Generation, request: Request) -> None:
        self._generation = generation
        self._request = request

    def resume(self, delivered: str) -> None:
        self._generation.delivered = delivered

    async def __aiter__(self) -> AsyncGenerator[str]:
        texts = self._generation.ctx.bot.texts
        async with aclosing(self._generation.run(self._request)) as fragments:
            gap = ""
            async for fragment in fragments:
                if isinstance(fragment, str):
                    gap = "\n\n"
                    yield fragment
        if self._generation.end_reason == "refusal":
            yield gap + texts.refusal


class Reply:
    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._ctx = generation.ctx
        self._tokens: list[str] = []

    def __await__(self) -> Generator[Any, None, StreamResult]:
        return self._ctx.stream(self, self._ctx.bot.assistant.options).__await__()

    def resume(self, delivered: str) -> None:
        self._generation.delivered = delivered
        self._tokens = [f"{delivered}\n\n"]

    def cancelled(self, *, flushed: bool) -> None:
        self._remember(keep=flushed and self._ctx.bot.assistant.keep_partial)

    async def __aiter__(self) -> AsyncGenerator[str | Status]:
        assistant, texts = self._ctx.bot.assistant, self._ctx.bot.texts
        try:
            async with aclosing(self._generation.run(await self._prepare())) as fragments:
                async for fragment in fragments:
                    if isinstance(fragment, str):
                        self._tokens.append(fragment)
                    yield fragment
            outcome = self._generation.end_reason
        except PhotoUnreadable:
            yield texts.photo_unreadable
            return
        except AIError as error:
            logger.error("The model failed: %r", error)
            outcome = "error"
        self._remember(keep=outcome != "refusal")
        said_something = any(token.strip() for token in self._tokens)
        if outcome == "refusal":
            notice = _first_given(assistant.refusal_message, texts.refusal)
        elif not said_something:
            notice = _first_given(assistant.error_message, texts.error)
        else:
            notice = texts.cut_off if outcome in ("error", "length") else ""
        yield Notice(notice)

    async def _prepare(self) -> Request:
        backend, assistant = self._generation.backend, self._ctx.bot.assistant
        history, extra, photos = await asyncio.gather(
            backend.history(assistant.history_chars),
            self._retrieve(),
            asyncio.gather(*map(backend.download, self._ctx.message.photos)),
        )
        images = tuple(Image(photo.media_type, photo.data) for photo in photos)
        chat = [ChatMessage("user" if role == "user" else "assistant", t) for role, t in history]
        chat.append(ChatMessage("user", self._question(), images))
        return _request(self._generation, chat, [assistant.persona, extra])

    async def _retrieve(self) -> str:
        function = self._ctx.bot.assistant.context
        extra = function and function(self._ctx)
        return (await extra if inspect.isawaitable(extra) else extra) or ""

    def _question(self) -> str:
        message = self._ctx.message
        text = "[photo] " * len(message.photos) + message.text
        if message.in_group:
            text = f"{' '.join(message.sender_name.split()) or 'Someone'}: {text}"
        quoted = message.quoted[:_MAX_QUOTED_CHARS].splitlines()
        return "".join(f"> {line}\n" for line in quoted) + "\n" * bool(quoted) + text

    def _remember(self, *, keep: bool) -> None:
        answer = "".join(self._tokens).strip()
        lines = [["user", self._question()], ["assistant", answer]] if keep and answer else []
        journal = self._generation.speaker.line.journal
        journal.note(_HISTORY_NOTE + self._generation.name, lines)


def _first_given(text: str | None, default: str) -> str:
    return default if text is None else text


def _request(
    generation: Generation,
    chat: list[ChatMessage],
    system: list[str],
    timeout: float | None = None,
    temperature: float | None = None,
) -> Request:
    assistant = generation.ctx.bot.assistant
    return Request(
        tuple(chat),
        system="\n\n".join(filter(None, system)),
        max_tokens=generation.backend.max_tokens,
        temperature=assistant.temperature if temperature is None else temperature,
        timeout=timeout or assistant.timeout,
    )
