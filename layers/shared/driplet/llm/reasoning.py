"""Applies the think-tag filter to a model's events."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from driplet.llm.base import End, Event, Retract, Text
from driplet.llm.errors import AIError
from driplet.sources.think_tags import DEFAULT_THINK_TAGS as DEFAULT_THINK_TAGS
from driplet.sources.think_tags import ThinkFilter


async def hide_reasoning(
    events: AsyncGenerator[Event], tags: Iterable[str] = DEFAULT_THINK_TAGS
) -> AsyncGenerator[Event]:
    """Drop leading blocks such as `<think>…</think>` or `<ns:think>…</ns:think>`.

    `tags` are bare names, in any letter case. If only the closing tag comes, the text before it
    has been yielded already, and `Retract` follows.
    """
    async with aclosing(events):
        names = [tags] if isinstance(tags, str) else list(tags)
        think_filter = ThinkFilter(names)
        async for event in events:
            if isinstance(event, Text):
                for shown in think_filter.feed(event.text):
                    yield Text(shown) if isinstance(shown, str) else Retract()
            elif isinstance(event, Retract):
                if think_filter.has_shown:
                    yield event
                think_filter = ThinkFilter(names)
            else:
                reason = event.reason if isinstance(event, End) else "tool_calls"
                if text := think_filter.finish(whole=reason == "stop"):
                    yield Text(text)
                elif (
                    reason == "length" and think_filter.saw_reasoning and not think_filter.has_shown
                ):
                    raise AIError("finish reason length in the reasoning (raise LLM_MAX_TOKENS)")
                yield event
        if text := think_filter.finish(whole=True):
            yield Text(text)


class AnswerWatch:
    """Tells the client whether the text that it passes on has reached the answer.

    With `hold`, text waits for a closing tag, so that none has to be retracted.
    """

    def __init__(self, *, hold: bool) -> None:
        self._filter = ThinkFilter()
        self._holding = hold
        self._held: list[str] = []
        self.saw_text = False
        self.passed_text = False

    @property
    def answered(self) -> bool:
        in_block = self._filter.unclosed_answer(whole=False)
        return not self._holding and (self._filter.has_shown or bool(in_block))

    @property
    def started_in_reasoning(self) -> bool:
        return self._filter.lacked_opener

    def feed(self, text: str) -> str:
        self._filter.feed(text)
        self._held.append(text)
        self.saw_text = True
        self._holding &= not self._filter.saw_reasoning
        return "" if self._holding else self.release()

    def release(self) -> str:
        text, self._held = "".join(self._held), []
        self.passed_text |= bool(text)
        return text
