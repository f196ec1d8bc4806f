"""Tells a model's answer from the reasoning that some write in tags before it."""

import re
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing

from driplet.llm.base import End, Event, Retract, Text
from driplet.llm.errors import AIError

DEFAULT_THINK_TAGS = ("think", "thinking", "thought", "reasoning")

_NAMESPACE = r"[a-z][a-z0-9_.-]{0,31}"
_UNFINISHED_NAMESPACE = re.compile(f"<{_NAMESPACE}", re.IGNORECASE)
_TAG_START = re.compile(f"<(?:{_NAMESPACE}:)?", re.IGNORECASE)
_LONGEST_PREFIX = len("</:") + 32
_UNFINISHED_CLOSER = re.compile(r"<(/[^<>\s]{0,80})?\Z")
# After their reasoning, some models put the answer in one of these.
_ANSWER_TAGS = ("<final>", "<answer>")
_ANSWER_OPENER = re.compile("|".join(_ANSWER_TAGS))
# A closing tag after one of these is being talked about.
_BEFORE_A_MENTION = " \"'“‘(*"


async def hide_reasoning(
    events: AsyncGenerator[Event, None], tags: Iterable[str] = DEFAULT_THINK_TAGS
) -> AsyncGenerator[Event, None]:
    """Drop leading blocks such as `<think>…</think>` or `<ns:think>…</ns:think>`.

    `tags` are bare names, in any letter case. If only the closing tag comes, the text before it
    has been yielded already, and `Retract` follows.
    """
    async with aclosing(events):
        names = [tags] if isinstance(tags, str) else list(tags)
        sieve = _Sieve(names)
        async for event in events:
            if isinstance(event, Text):
                for shown in sieve.feed(event.text):
                    yield shown
            elif isinstance(event, Retract):
                if sieve.has_shown:
                    yield event
                sieve = _Sieve(names)
            else:
                reason = event.reason if isinstance(event, End) else "tool_calls"
                if text := sieve.finish(whole=reason == "stop"):
                    yield Text(text)
                elif reason == "length" and sieve.saw_reasoning and not sieve.has_shown:
                    raise AIError("finish reason length in the reasoning (raise LLM_MAX_TOKENS)")
                yield event
        if text := sieve.finish(whole=True):
            yield Text(text)


class AnswerWatch:
    """Tells the client whether the text that it passes on has reached the answer.

    With `hold`, text waits for a closing tag, so that none has to be retracted.
    """

    def __init__(self, *, hold: bool) -> None:
        self._sieve = _Sieve(list(DEFAULT_THINK_TAGS))
        self._holding = hold
        self._held: list[str] = []
        self.saw_text = False
        self.passed_text = False

    @property
    def answered(self) -> bool:
        in_block = self._sieve.unclosed_answer(whole=False)
        return not self._holding and (self._sieve.has_shown or bool(in_block))

    @property
    def started_in_reasoning(self) -> bool:
        return self._sieve.lacked_opener

    def feed(self, text: str) -> str:
        self._sieve.feed(text)
        self._held.append(text)
        self.saw_text = True
        self._holding &= not self._sieve.saw_reasoning
        return "" if self._holding else self.release()

    def release(self) -> str:
        text, self._held = "".join(self._held), []
        self.passed_text |= bool(text)
        return text


class _Sieve:
    """Holds back only reasoning, leading white space and what may still become a tag."""

    def __init__(self, names: list[str]) -> None:
        for name in names:
            if not re.fullmatch(r"[^<>/\s]+", name):
                raise ValueError(f"A think tag is a bare name such as 'think', not {name!r}")
        self.has_shown = False
        self.saw_reasoning = False
        self.lacked_opener = False
        self._endings = [f"{name.lower()}>" for name in names]
        self._longest_tag = _LONGEST_PREFIX + max(map(len, self._endings), default=0)
        tag = f"(?:{_NAMESPACE}:)?({'|'.join(map(re.escape, names))})>"
        self._opener = re.compile(f"<{tag}", re.IGNORECASE)
        self._lone_closer = _LoneCloser(tag, self._longest_tag) if names else None
        # While a block is open: the tag that ends it, and its text so far.
        self._closer: re.Pattern[str] | None = None
        self._block: list[str] = []
        self._answer_closer = ""
        self._answering = not names
        self._indent: list[str] = []
        self._held = ""

    def feed(self, text: str) -> list[Text | Retract]:
        text, self._held = self._held + text, ""
        if not self._answering:
            text = self._skip_blocks(text)
        if self._answering and self._lone_closer and not self.saw_reasoning:
            text, self._held, rest = self._lone_closer.split(text)
            if rest is not None:
                retract = [Retract()] * self.has_shown
                self.saw_reasoning = self.lacked_opener = True
                self.has_shown = self._answering = False
                return [*retract, *self.feed(rest)]
        elif self._answer_closer:
            text = text.replace(self._answer_closer, "")
            if unfinished := _UNFINISHED_CLOSER.search(text):
                text, self._held = text[: unfinished.start()], unfinished[0]
        self.has_shown |= bool(text)
        return [Text(text)] if text else []

    def finish(self, *, whole: bool) -> str:
        """Give up what is held back, unless it is reasoning. `whole`: the model ended it itself."""
        text = self.unclosed_answer(whole=whole) if self._closer else self._held
        if text and not (self._answering or self.saw_reasoning):
            text = "".join(self._indent) + text
        self._held, self._block = "", []
        self.has_shown |= bool(text)
        self._answering |= bool(text)
        return text

    def unclosed_answer(self, *, whole: bool) -> str:
        """The answer inside a block that has not closed, if it holds one."""
        block = "".join(self._block) + self._held if self._closer else ""
        # Only the last counts, and only now: reasoning may well talk of the tag.
        if openers := list(_ANSWER_OPENER.finditer(block)):
            answer, closed, _ = block[openers[-1].end() :].partition(f"</{openers[-1][0][1:]}")
            return answer.strip() if closed or not answer.startswith(" ") else ""
        # "<think> is the tag that…" is a sentence about the tag.
        return block if whole and re.match(r"<[^>]+>(,? [a-z]|[,:] )", block) else ""

    def _skip_blocks(self, text: str) -> str:
        at = 0
        while True:
            if self._closer:
                closer = self._closer.search(text, at)
                if not closer:
                    kept = max(at, len(text) - self._longest_tag)
                    self._block.append(text[at:kept])
                    self._held = text[kept:]
                    return ""
                self._closer, self._block, at = None, [], closer.end()
            while at < len(text) and text[at].isspace():
                self._indent.append(text[at])
                at += 1
            opener = self._opener.match(text, at)
            if not opener:
                break
            name = re.escape(opener[1])
            self._closer = re.compile(f"</(?:{_NAMESPACE}:)?{name}>", re.IGNORECASE)
            self.saw_reasoning, self._block, at = True, [opener[0]], opener.end()
        text = text[at:]
        if self.saw_reasoning and (wrapper := _ANSWER_OPENER.match(text)):
            self._answer_closer, text = f"</{wrapper[0][1:]}", text[wrapper.end() :].lstrip()
        if self._may_open(text):
            self._held = text
            return ""
        self._answering = True
        return text if self.saw_reasoning else "".join(self._indent) + text

    def _may_open(self, text: str) -> bool:
        if not text or _UNFINISHED_NAMESPACE.fullmatch(text):
            return True
        start = _TAG_START.match(text)
        return start is not None and any(
            ending.startswith(rest.lower())
            for ending in self._endings
            for rest in (text[1:], text[start.end() :])
        )


class _LoneCloser:
    """Finds a closing tag that nothing opened, outside code and not in a sentence about it."""

    def __init__(self, tag: str, longest_tag: int) -> None:
        self._marks = re.compile(f"`|</?{tag}", re.IGNORECASE)
        self._longest_tag = longest_tag
        self._passed = ""
        self._in_code = False
        self._opened = False

    def split(self, text: str) -> tuple[str, str, str | None]:
        """What can be shown, what has to wait, and what follows the tag if it was found."""
        start, text = len(self._passed), self._passed + text
        unfinished = _UNFINISHED_CLOSER.search(text, start)
        end = unfinished.start() if unfinished else len(text)
        for mark in self._marks.finditer(text, 0, end):
            if mark.end() <= start:
                continue
            if mark[0] == "`":
                self._in_code = not self._in_code
            elif not mark[0].startswith("</"):
                self._opened = True
            elif not (self._in_code or self._opened):
                before, after = text[: mark.start()][-1:], text[mark.end() :]
                if not before or before not in _BEFORE_A_MENTION or after.startswith("\n\n"):
                    return "", "", after
                if after in ("", "\n"):
                    end = mark.start()
                    break
        self._passed = text[:end][-self._longest_tag :]
        return text[start:end], text[end:], None
