"""The author's chance to change, stop or observe what is sent."""

import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from driplet.text import Document

logger = logging.getLogger(__name__)

Stage = Literal["draft", "edit", "message"]

_KNOWN_LANGUAGE = re.compile(
    "bash|c|cpp|cs|csharp|css|dart|diff|dockerfile|go|html|ini|java|javascript|js|json|jsx|kotlin"
    "|lua|markdown|md|php|powershell|py|python|r|rb|ruby|rust|scala|sh|shell|sql|swift|text|toml"
    "|ts|tsx|typescript|xml|yaml|yml|zsh",
    re.IGNORECASE,
)


class SkipSend(Exception):
    """Raised by a `before_send` hook: do not send this text."""


@dataclass
class Payload:
    # What the reader will see, without markup or cursor, and with link targets spelled out.
    text: str
    # None outside a stream.
    stream: Stage | None
    # Whether this text will last.
    final: bool
    channel: str = ""
    conversation: str = ""
    # Only in `after_send`.
    message_id: str | None = None


Hook = Callable[[Payload], Awaitable[None] | None]
# Runs the author's code where the rest of it runs, and within a time limit.
HookRunner = Callable[[Callable[[], Coroutine[Any, Any, None]]], Awaitable[None]]


@dataclass(frozen=True)
class Hooks:
    before: Sequence[Hook] = ()
    after: Sequence[Hook] = ()
    channel: str = ""
    conversation: str = ""
    run: HookRunner = lambda call: call()

    async def review(self, document: Document, stage: Stage | None, *, final: bool) -> Document:
        """The text to send, which is blank if it was skipped. A hook's own error is raised."""
        if not self.before or document.blank:
            return document
        document = _without_unknown_languages(document)
        spelled_out = document.with_links_shown()
        payload = Payload(spelled_out.text, stage, final, self.channel, self.conversation)
        try:
            for hook in self.before:
                await self.run(partial(_call, hook, payload))
        except SkipSend:
            return Document("")
        if payload.text == spelled_out.text:
            return document
        return spelled_out.rewritten(payload.text).strip()

    async def announce(
        self, document: Document, stage: Stage | None, message_id: str | None, *, final: bool
    ) -> None:
        for hook in self.after:
            text = document.with_links_shown().text
            payload = Payload(text, stage, final, self.channel, self.conversation, message_id)
            try:
                await self.run(partial(_call, hook, payload))
            except Exception:  # The message is out, so failing now would only repeat it.
                logger.exception("An after_send hook failed")


def _without_unknown_languages(document: Document) -> Document:
    """No hook sees a code block's language, so it must not carry just any word."""
    spans = tuple(
        span._replace(data="")
        if span.kind == "pre" and not _KNOWN_LANGUAGE.fullmatch(span.data)
        else span
        for span in document.spans
    )
    return replace(document, spans=spans)


async def _call(hook: Hook, payload: Payload) -> None:
    outcome: Any = hook(payload)
    if inspect.isawaitable(outcome):
        outcome = await outcome
    if isinstance(outcome, str):  # Ignoring it would send the text that the hook meant to replace.
        raise TypeError("a hook must assign to payload.text, not return the text")
