"""`Bot`: which handler answers a message."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar, Unpack

from driplet.bot.assistant import Assistant, ContextFunction
from driplet.bot.context import Context
from driplet.bot.texts import Texts
from driplet.bot.tools import Tool
from driplet.chat.incoming import Message
from driplet.delivery.hooks import Hook, Hooks
from driplet.delivery.options import StreamKeywords, StreamOptions
from driplet.llm import DEFAULT_THINK_TAGS

Handler = Callable[[Context], Awaitable[object]]
H = TypeVar("H", bound=Handler)
K = TypeVar("K", bound=Hook)
F = TypeVar("F", bound=Callable[..., Awaitable[Any]])

_MAX_DEBOUNCE = 10.0
# From Thai on, Unicode holds the scripts that are written without spaces between words.
_FIRST_UNSPACED = "\u0e00"


class Bot:
    """Commands come first, then `when` handlers in the order written, then the AI responder."""

    def __init__(self, *, debounce: float = 0.0, texts: Texts | None = None) -> None:
        if not 0 <= debounce <= _MAX_DEBOUNCE:
            raise ValueError(
                f"debounce must be from 0 to {_MAX_DEBOUNCE:g} seconds, not {debounce}"
            )
        self.debounce = debounce
        self.texts = texts or Texts()
        self.assistant = Assistant()
        self.tools: dict[str, Tool] = {}
        self.commands: dict[str, Handler] = {}
        self._patterns: list[tuple[re.Pattern[str], Handler]] = []
        self._before: list[Hook] = []
        self._after: list[Hook] = []
        self._responds = False

    def command(self, name: str) -> Callable[[H], H]:
        """Answer /name. What follows it is `ctx.argument`."""
        if not isinstance(name, str) or not re.fullmatch(r"/?\w{1,32}", name, re.ASCII):
            raise ValueError(f'write @bot.command("name") with letters, digits or _, not {name!r}')
        name = name.removeprefix("/").lower()
        if name == "stop":
            raise ValueError("/stop is built in: it stops the reply that is running")

        def register(handler: H) -> H:
            self.commands[name] = _checked(handler)
            return handler

        return register

    def when(self, trigger: str | re.Pattern[str]) -> Callable[[H], H]:
        """Answer messages that hold this word, in any letter case, or match this pattern."""
        pattern = trigger if isinstance(trigger, re.Pattern) else _keyword_pattern(trigger)

        def register(handler: H) -> H:
            self._patterns.append((pattern, _checked(handler)))
            return handler

        return register

    def tool(self, function: F) -> F:
        """Let the model call this typed async function. Its docstring tells the model when."""
        self.tools[function.__name__] = Tool(function)
        return function

    def before_send(self, hook: K) -> K:
        self._before.append(hook)
        return hook

    def after_send(self, hook: K) -> K:
        self._after.append(hook)
        return hook

    def respond_with_ai(
        self,
        *,
        persona: str = "",
        stream: bool = True,
        context: ContextFunction | None = None,
        keep_partial: bool = True,
        refusal_message: str | None = None,
        error_message: str | None = None,
        history_chars: int = 24_000,
        max_tool_rounds: int = 5,
        timeout: float = 60.0,
        temperature: float | None = None,
        think_tags: Sequence[str] = DEFAULT_THINK_TAGS,
        **options: Unpack[StreamKeywords],
    ) -> None:
        """Let the model answer whatever no handler does. See docs/ai.md."""
        if not stream:
            options["strategy"] = "buffer"
        self.assistant = Assistant(
            persona=persona,
            context=context,
            keep_partial=keep_partial,
            refusal_message=refusal_message,
            error_message=error_message,
            history_chars=history_chars,
            max_tool_rounds=max_tool_rounds,
            timeout=timeout,
            temperature=temperature,
            think_tags=tuple(think_tags),
            options=StreamOptions().changed(options),
        )
        self._responds = True
        self.commands.setdefault("start", _greet)
        self.commands.setdefault("reset", _reset)

    def hooks_for(self, message: Message) -> Hooks:
        return Hooks(self._before, self._after, message.channel, message.conversation)

    def match(self, text: str) -> tuple[re.Match[str], Handler] | tuple[None, None]:
        """The first `when` handler for this text."""
        for pattern, handler in self._patterns:
            if match := pattern.search(text):
                return match, handler
        return None, None

    async def handle(self, ctx: Context) -> None:
        message = ctx.message
        if message.kind == "unreadable":
            await ctx.reply(self.texts.unreadable)
            if not message.text:
                return
        if message.command is not None:
            if handler := self.commands.get(message.command):
                await handler(ctx)
                return
            if message.in_group:  # It is probably meant for another bot.
                return
        ctx.match, handler = self.match(message.text)
        if handler is not None:
            await handler(ctx)
        elif self._responds and (message.text.strip() or message.photos or message.quoted):
            await ctx.ai.stream_reply()
        elif self._responds:  # A bare mention.
            await _greet(ctx)


async def _greet(ctx: Context) -> None:
    """Say hello"""
    await ctx.reply(ctx.bot.texts.greeting)


async def _reset(ctx: Context) -> None:
    """Forget this conversation"""
    await ctx.ai.forget()
    await ctx.reply(ctx.bot.texts.reset)


def _checked(handler: Handler) -> Handler:
    if not inspect.iscoroutinefunction(handler):
        raise TypeError(f"{handler!r} must be an `async def` function that takes ctx")
    return handler


def _keyword_pattern(keyword: object) -> re.Pattern[str]:
    if not isinstance(keyword, str) or not keyword.strip():
        raise ValueError(f'write @bot.when("keyword") or pass a compiled pattern, not {keyword!r}')
    letter = f"[^\\W{_FIRST_UNSPACED}-\U0010ffff]"
    before = f"(?<!{letter})" if keyword[0] < _FIRST_UNSPACED else ""
    after = f"(?!{letter})" if keyword[-1] < _FIRST_UNSPACED else ""
    return re.compile(before + re.escape(keyword) + after, re.IGNORECASE)
