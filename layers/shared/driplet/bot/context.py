"""What a handler is given."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, Protocol

from driplet.agent.ai import AI
from driplet.agent.assistant import Assistant
from driplet.agent.toolbox import Toolbox, ToolServer
from driplet.agent.tools import Tool
from driplet.chat.file import File
from driplet.chat.incoming import Message, UnknownJob
from driplet.chat.outreach_checks import (
    checked_conversation,
    checked_data,
    checked_seconds,
    checked_text,
)
from driplet.chat.texts import Texts
from driplet.delivery.live import LiveReply
from driplet.delivery.options import OptionsOrKeywords, StreamOptions, after_two_takes, then_takes
from driplet.delivery.replies import check_storable
from driplet.delivery.results import StreamResult
from driplet.sources.reading import Source
from driplet.turn.access import TurnAccess
from driplet.turn.report import as_messages
from driplet.turn.transcript import Line, as_question


class BotSetup(Protocol):
    """The `Bot`, as far as a turn needs it."""

    @property
    def texts(self) -> Texts: ...

    @property
    def assistant(self) -> Assistant: ...

    @property
    def tools(self) -> Mapping[str, Tool]: ...

    @property
    def tool_servers(self) -> Sequence[ToolServer]: ...

    @property
    def jobs(self) -> Collection[str]: ...


class Context:
    def __init__(
        self, bot: BotSetup, turn: TurnAccess, match: re.Match[str] | None = None, data: Any = None
    ) -> None:
        self.bot = bot
        # Set for a `when` handler.
        self.match = match
        # Set for a job.
        self.data = data
        # In the user's language.
        self.texts = turn.texts
        toolbox = Toolbox(bot.tools, bot.tool_servers, turn)
        self.ai = AI(turn, bot.assistant, toolbox, self)
        self._turn = turn

    @property
    def message(self) -> Message:
        return self._turn.message

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def argument(self) -> str:
        """What follows the command, or the first colon in the button's id."""
        return self.message.argument or self.message.button.partition(":")[2]

    @property
    def state(self) -> dict[str, Any]:
        """JSON values that the conversation keeps. They are saved unless the handler raises."""
        return self._turn.state

    @state.setter
    def state(self, values: Mapping[str, Any]) -> None:
        values = dict(values)
        self._turn.state.clear()
        self._turn.state.update(values)

    @after_two_takes(StreamOptions)
    async def reply(self, text: str, **keywords: Any) -> StreamResult:
        """Send finished text, split as needed."""
        if not isinstance(text, str):
            raise TypeError(f"reply takes a str, not {type(text).__name__}; see ctx.stream")
        return await self._turn.replies.say(text, StreamOptions().changed(keywords))

    @after_two_takes(OptionsOrKeywords)
    async def stream(
        self, source: Source, options: StreamOptions | None = None, **keywords: Any
    ) -> StreamResult:
        """Show the source as it comes, in the best way that this chat allows."""
        chosen = (options or StreamOptions()).changed(keywords)
        return await self._turn.replies.stream(source, chosen)

    @then_takes(OptionsOrKeywords)
    def live(self, options: StreamOptions | None = None, **keywords: Any) -> LiveReply:
        """The push form of `stream`: `async with ctx.live() as reply`."""
        return self._turn.replies.live((options or StreamOptions()).changed(keywords))

    async def send(
        self,
        conversation: str,
        text: str,
        *,
        buttons: Mapping[str, str] | None = None,
        files: Sequence[File] | None = None,
        template: Mapping[str, Any] | None = None,
        format: Literal["markdown", "plain"] = "markdown",
        send_options: Mapping[str, Any] | None = None,
        as_staff: bool = False,
    ) -> None:
        """Like `reply`, to another conversation. It returns once the message is in line there."""
        options = StreamOptions(
            buttons=buttons,
            files=files,
            template=template,
            format=format,
            send_options=send_options,
        )
        check_storable(options)
        key, text = checked_conversation(conversation), checked_text(text)
        await self._turn.starter.send(key, text, options.extras, bool(as_staff))

    async def later(
        self, job: str, seconds: float, data: Any = None, *, conversation: str | None = None
    ) -> None:
        """Run the `@bot.job` of this name, with `data` as `ctx.data`. By default, in this chat."""
        if job not in self.bot.jobs:
            raise UnknownJob(job, self.bot.jobs)
        key = (
            self.message.conversation
            if conversation is None
            else checked_conversation(conversation)
        )
        seconds = checked_seconds("the wait", seconds)
        await self._turn.starter.later(key, job, seconds, checked_data(data))

    @property
    def paused(self) -> bool:
        """Whether a person has the conversation, so that this turn's replies are not sent."""
        return self._turn.paused

    async def pause(self, seconds: float | None = None) -> None:
        """After this turn, keep silent while a person answers. The default is PAUSE_MINUTES."""
        await self._turn.pause(None if seconds is None else checked_seconds("a pause", seconds))

    async def resume(self) -> None:
        """End the pause now."""
        await self._turn.pause(0)

    async def step(
        self,
        name: str,
        function: Callable[..., Any],
        /,
        *args: Any,
        repeatable: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Call the function once, even if the handler runs again, and return its result as JSON.

        If the worker died during the call, this raises `Interrupted`, or with `repeatable` calls
        it again. A plain function runs in a thread.
        """
        if not isinstance(name, str) or not callable(function):
            raise TypeError('write ctx.step("name", function, *arguments), and do not call it')
        return await self._turn.steps.call(name, function, args, kwargs, repeatable)

    async def history(self) -> list[dict[str, str]]:
        """The conversation as {"role", "content"} messages, ending with this one."""
        await self._turn.listen()
        earlier = await self._turn.history(self.bot.assistant.history_chars)
        return as_messages([*earlier, Line("user", as_question(self.message))])

    def secret(self, name: str) -> str:
        """A setting of the bot's own, from `.env` or `driplet secrets set`."""
        return self._turn.surroundings.secret(name)
