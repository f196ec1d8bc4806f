"""`Bot`: which handler answers a message."""

import inspect
import re
from annotationlib import Format
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, overload

from driplet.agent.assistant import Assistant
from driplet.agent.toolbox import ToolServer
from driplet.agent.tools import FunctionTool, Tool
from driplet.bot import built_in
from driplet.bot.context import Context
from driplet.chat.incoming import Event, Message, Outreach, UnknownJob, message_of
from driplet.chat.outreach_checks import JOB_NAME
from driplet.chat.texts import Texts, Translations
from driplet.delivery.hooks import Hook
from driplet.delivery.options import of_type, then_takes
from driplet.turn.access import TurnAccess
from driplet.turn.offers import NO, YES
from driplet.turn.plan import Plan
from driplet.turn.report import AfterTurn

Handler = Callable[[Context], Awaitable[object]]

_MAX_DEBOUNCE = 10.0
# From Thai on, Unicode holds the scripts that are written without spaces between words.
_FIRST_UNSPACED = "\u0e00"


@dataclass(frozen=True)
class Route:
    handler: Handler
    remember: bool = True
    while_paused: bool = False

    def __post_init__(self) -> None:
        if not inspect.iscoroutinefunction(self.handler) or not _takes_one(self.handler):
            raise TypeError(f"{self.handler!r} must be an `async def` function that takes ctx")
        of_type(bool)("remember", self.remember)
        of_type(bool)("while_paused", self.while_paused)


class Bot:
    """Commands come first, then `when` handlers in the order written, then `message` or the AI."""

    def __init__(
        self, *, debounce: float = 0.0, texts: Texts | Mapping[str, Texts] | None = None
    ) -> None:
        if not (isinstance(debounce, int | float) and 0 <= debounce <= _MAX_DEBOUNCE):
            raise ValueError(
                f"debounce must be from 0 to {_MAX_DEBOUNCE:g} seconds, not {debounce!r}"
            )
        self.debounce = debounce
        self.translations = Translations(Texts() if texts is None else texts)
        self.assistant = Assistant()
        self.tools: dict[str, Tool] = {}
        self.tool_servers: list[ToolServer] = []
        self.commands: dict[str, Route] = {}
        self.jobs: dict[str, Route] = {}
        self._buttons: dict[str, Route] = {}
        self._patterns: list[tuple[re.Pattern[str], Route]] = []
        self._any_message: Route | None = None
        self._responds = False
        self._before_send: list[Hook] = []
        self._after_send: list[Hook] = []
        self._after_turn: list[AfterTurn] = []

    @property
    def texts(self) -> Texts:
        """Those of the first language."""
        return self.translations.default

    def command[H: Handler](
        self, name: str, *, remember: bool = True, while_paused: bool = False
    ) -> Callable[[H], H]:
        """Answer /name. What follows it is `ctx.argument`."""
        if not isinstance(name, str) or not re.fullmatch(r"/?\w{1,32}", name, re.ASCII):
            raise ValueError(f'write @bot.command("name") with letters, digits or _, not {name!r}')
        name = name.removeprefix("/").lower()
        if name == "stop":
            raise ValueError("/stop is built in: it stops the turn that is running")
        return _registering(self.commands, name, remember, while_paused)

    def button[H: Handler](self, name: str) -> Callable[[H], H]:
        """Answer a tap on the button with this id, or with an id of the form "name:argument"."""
        if not (isinstance(name, str) and name):
            raise ValueError(f'write @bot.button("name"), not {name!r}')
        return _registering(self._buttons, name, remember=True, while_paused=False)

    def job[H: Handler](self, name: str) -> Callable[[H], H]:
        """Run when `ctx.later`, `POST /send` or `driplet send` says so."""
        if not (isinstance(name, str) and JOB_NAME.fullmatch(name)):
            raise ValueError(f'write @bot.job("name") with letters, digits, _ . or -, not {name!r}')
        return _registering(self.jobs, name, remember=True, while_paused=True)

    def when[H: Handler](
        self, trigger: str | re.Pattern[str], *, remember: bool = True, while_paused: bool = False
    ) -> Callable[[H], H]:
        """Answer messages that hold this word, in any letter case, or match this pattern."""
        is_pattern = isinstance(trigger, re.Pattern) and isinstance(trigger.pattern, str)
        pattern = re.compile(trigger) if is_pattern else _keyword_pattern(trigger)

        def register(handler: H) -> H:
            self._patterns.append((pattern, Route(handler, remember, while_paused)))
            return handler

        return register

    @overload
    def message[H: Handler](self, handler: H, /) -> H: ...

    @overload
    def message[H: Handler](self, /, *, while_paused: bool = False) -> Callable[[H], H]: ...

    def message[H: Handler](
        self, handler: H | None = None, /, *, while_paused: bool = False
    ) -> Any:
        """Answer whatever no command or `when` handler does, in place of the AI responder."""

        def register(handler: H) -> H:
            if self._any_message is not None:
                raise ValueError("a bot has one @bot.message handler; use @bot.when for the others")
            self._any_message = Route(handler, while_paused=while_paused)
            self.commands.setdefault("reset", Route(built_in.reset, remember=False))
            return handler

        return register if handler is None else register(handler)

    @overload
    def tool[F: Callable[..., Any]](self, function: F, /) -> F: ...

    @overload
    def tool[F: Callable[..., Any]](
        self, /, *, repeatable: bool = False, confirm: str | bool = False
    ) -> Callable[[F], F]: ...

    def tool[F: Callable[..., Any]](
        self, function: F | None = None, /, *, repeatable: bool = False, confirm: str | bool = False
    ) -> Any:
        """Let the model call this typed function. Its docstring tells the model when.

        `confirm` is a question, such as "Cancel order {order}?", to which the user must say Yes.
        """
        of_type(bool)("repeatable", repeatable)

        def register(function: F) -> F:
            tool = FunctionTool(function, repeatable=repeatable, confirm=confirm)
            self.tools[tool.spec.name] = tool
            return function

        return register if function is None else register(function)

    def use_mcp(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
        prefix: str = "",
        confirm: Collection[str] | Mapping[str, str] | bool = False,
    ) -> None:
        """Let the model call an MCP server's tools. `${NAME}` in `url` or a header is a setting."""
        try:
            from driplet.agent.mcp import McpServer  # Slow to load, and only some bots have it.
        except ImportError as error:
            raise ImportError(
                "use_mcp needs the package mcp: add mcp>=2.4,<3 to functions/requirements.txt"
            ) from error
        headers = {} if headers is None else headers
        self.tool_servers.append(McpServer(url, headers, only, prefix, confirm))

    def before_send[K: Hook](self, hook: K) -> K:
        self._before_send.append(_checked_hook(hook))
        return hook

    def after_send[K: Hook](self, hook: K) -> K:
        self._after_send.append(_checked_hook(hook))
        return hook

    def after_turn[A: AfterTurn](self, hook: A) -> A:
        """Be told of each turn once its reply has gone out."""
        self._after_turn.append(_checked_hook(hook))
        return hook

    @then_takes(Assistant)
    def respond_with_ai(self, **keywords: Any) -> None:
        """Let the model answer whatever no handler does. See docs/ai.md."""
        self.assistant = Assistant().changed(keywords)
        self._responds = True
        self.commands.setdefault("start", _GREETING)
        self.commands.setdefault("reset", Route(built_in.reset, remember=False))

    def route(self, message: Message) -> tuple[Route | None, re.Match[str] | None]:
        if not message.addressed:
            return None, None
        if message.button in (YES, NO):
            return _RESPONDER, None
        for name in (message.button, message.button.partition(":")[0]):
            if name in self._buttons:
                return self._buttons[name], None
        if message.command is not None:
            route = self.commands.get(message.command)
            if route or message.in_group:  # There it is probably meant for another bot.
                return route, None
        for pattern, route in self._patterns:
            if match := pattern.search(message.text):
                return route, match
        if self._any_message is not None:
            return self._any_message, None
        if not self._responds:
            is_wordless = not message.text and (message.kind != "text" or message.details)
            return _UNREADABLE if is_wordless else None, None
        refers_to_more = message.quoted or message.quoted_id or message.in_thread
        is_bare_mention = message.kind == "text" and not (message.has_words or refers_to_more)
        return _GREETING if is_bare_mention else _RESPONDER, None

    def plan(self, event: Event) -> Plan:
        route, match = self.route(event) if isinstance(event, Message) else (None, None)
        message, is_outreach = message_of(event), isinstance(event, Outreach)

        async def handle(turn: TurnAccess) -> None:
            if isinstance(event, Outreach):
                await self._reach_out(event, turn)
            else:
                chosen, found = self.route(turn.message) if turn.journal.tapped else (route, match)
                if chosen is not None:
                    await chosen.handler(Context(self, turn, found))
            await built_in.ask_to_confirm(turn)

        return Plan(
            handle if route or is_outreach else None,
            handle,
            while_paused=is_outreach or (route is not None and route.while_paused),
            remember=route is None or route.remember,
            keep_partial=self.assistant.keep_partial,
            texts=self.translations.choose(message.locale if message else ""),
            before_send=self._before_send,
            after_send=self._after_send,
            after_turn=self._after_turn,
        )

    async def _reach_out(self, outreach: Outreach, turn: TurnAccess) -> None:
        if not outreach.job:
            await built_in.send(outreach, turn)
        elif outreach.job in self.jobs:
            await self.jobs[outreach.job].handler(Context(self, turn, data=outreach.data))
        else:  # A deploy has removed it since.
            raise UnknownJob(outreach.job, self.jobs)


def _registering[H: Handler](
    routes: dict[str, Route], name: str, remember: bool, while_paused: bool
) -> Callable[[H], H]:
    def register(handler: H) -> H:
        routes[name] = Route(handler, remember, while_paused)
        return handler

    return register


def _takes_one(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function, annotation_format=Format.FORWARDREF).bind(None)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions do not tell.
        pass
    return True


def _checked_hook[F: Callable[..., Any]](hook: F) -> F:
    if not _takes_one(hook):
        raise TypeError(f"a hook must be a function that takes one argument, not {hook!r}")
    return hook


def _keyword_pattern(keyword: object) -> re.Pattern[str]:
    if not isinstance(keyword, str) or not keyword.strip():
        raise ValueError(f'write @bot.when("keyword") or pass a compiled pattern, not {keyword!r}')
    # A range of all the other characters would take 10 ms to compile, for each keyword.
    letter = f"(?-i:(?=\\w)[\0-{chr(ord(_FIRST_UNSPACED) - 1)}])"
    before = f"(?<!{letter})" if keyword[0] < _FIRST_UNSPACED else ""
    after = f"(?!{letter})" if keyword[-1] < _FIRST_UNSPACED else ""
    return re.compile(before + re.escape(keyword) + after, re.IGNORECASE)


_GREETING, _RESPONDER = Route(built_in.greet), Route(built_in.respond)
_UNREADABLE = Route(built_in.say_unreadable)
