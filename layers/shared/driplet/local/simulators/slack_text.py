"""What a Slack message shows: mrkdwn, Markdown and blocks, with the limits of each."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .limits import utf16_length
from .markup import (
    CODE,
    EMPHASIS,
    FENCE,
    URL,
    Dialect,
    Marker,
    Run,
    markdown_reader,
    merged,
    plain,
)
from .records import Choice, Json, Message, Refusal, Task

MAX_MARKDOWN = 12_000
_TASK_STATES = ("pending", "in_progress", "complete", "error")
_ADDRESS = r"https?://[^\s<>]+"
_BARE_PING = r"(?<![\w<])@\w+"
_BARE_BROADCAST = r"(?<![\w<])@(?:channel|here|everyone)\b"
_PING = r"<(?:@[UW]\w+|!(?:channel|here|everyone|subteam\^\w+))(?:\|[^<>]*)?>"


def _unescape(text: str) -> str:
    return re.sub("&(amp|lt|gt);", lambda match: html.unescape(match[0]), text)


_MRKDWN = Dialect(
    FENCE,
    CODE,
    Marker(r"<(?P<text>[@#!][^<>\s|]+)(?:\|[^<>]*)?>", "mention", literal=True),
    Marker(r"<(?P<url>[^<>\s|]+)\|(?P<text>[^<>]+)>"),
    Marker(r"<(?P<url>(?P<text>[^<>\s|]+))>", literal=True),
    URL,
    Marker(r"^(?:>|&gt;) ?(?P<text>.*)", "quote"),
    *EMPHASIS,
    unescape=_unescape,
)
_read_markdown = markdown_reader(html=False, breaks=True)


def failure(error: str, status: int = 200) -> Refusal:
    return Refusal(status, {"ok": False, "error": error})


def read_text(payload: Json, *, mrkdwn: bool) -> Message:
    """The `text` of a post or an edit."""
    text = payload.get("text") or ""
    pings = re.findall(_PING, text)
    if payload.get("link_names") in (True, "true", "1") or payload.get("parse") == "full":
        pings += re.findall(_BARE_PING, text)
    return Message(text, _MRKDWN.read(text) if mrkdwn else plain(_unescape(text)), pings=pings)


def read_task(task: Json, id_field: str, error: str) -> Task:
    fields = (task.get(id_field), task.get("title"))
    if not all(_has_length(each, 256) for each in fields) or task.get("status") not in _TASK_STATES:
        raise failure(error)
    return Task(task["title"], task["status"])


@dataclass
class Blocks:
    """Reads lists of blocks into one message. A kind that is not simulated never passes unread."""

    # Slack does not say whether a mention is live in Markdown.
    markdown_pings: bool
    runs: list[Run] = field(default_factory=list)
    pings: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)

    def read(self, blocks: Any) -> None:
        _require(isinstance(blocks, list) and len(blocks) <= 50)
        _require(all(isinstance(block, dict) for block in blocks))
        _require_unique_ids([block["block_id"] for block in blocks if "block_id" in block])
        for block in blocks:
            match block:
                case {"type": "section", "text": text}:
                    self._section(text)
                case {"type": "markdown", "text": str(text)}:
                    self._show(_read_markdown(text).runs)
                    found = re.findall(rf"{_ADDRESS}|({_PING}|{_BARE_BROADCAST})", text)
                    self.pings += [ping for ping in found if ping and self.markdown_pings]
                case {"type": "actions", "elements": list(elements)}:
                    self._actions(elements)
                case {"type": "task_card"}:
                    self.tasks.append(read_task(block, "task_id", "invalid_blocks"))
                case _:
                    raise failure("invalid_blocks")
        markdown = "".join(block["text"] for block in blocks if block["type"] == "markdown")
        if utf16_length(markdown) > MAX_MARKDOWN:
            raise failure("msg_too_long")

    def _section(self, text: Any) -> None:
        _require(isinstance(text, dict) and _has_length(text.get("text"), 3000))
        if text.get("type") == "plain_text":
            _require("verbatim" not in text)
            self._show(plain(text["text"]))
            return
        _require(text.get("type") == "mrkdwn" and "emoji" not in text)
        self._show(_MRKDWN.read(text["text"]))
        # Unlike a message's `text`, a section links names unless it is told not to.
        pings = _PING if text.get("verbatim") is True else f"{_PING}|{_BARE_PING}"
        self.pings += re.findall(pings, text["text"])

    def _actions(self, elements: list[Any]) -> None:
        _require(0 < len(elements) <= 25)
        for button in elements:
            match button:
                case {"type": "button", "text": {"type": "plain_text", "text": label}}:
                    _require(_has_length(label, 75) and _has_length(button.get("value", "-"), 2000))
                    self.choices.append(Choice(label, button.get("action_id", "")))
                case _:
                    raise failure("invalid_blocks")
        _require_unique_ids([each["action_id"] for each in elements if "action_id" in each])

    def _show(self, runs: list[Run]) -> None:
        self.runs = merged([*self.runs, *plain("\n\n" if self.runs and runs else ""), *runs])


def actions_in(layout: Json) -> Iterator[tuple[Json, Json]]:
    """Each button of a message, with its block."""
    attached = (block for each in layout.get("attachments", ()) for block in each["blocks"])
    for block in (*layout.get("blocks", ()), *attached):
        yield from ((block, button) for button in block.get("elements", ()))


def _has_length(text: Any, most: int) -> bool:
    return isinstance(text, str) and 0 < utf16_length(text) <= most


def _require_unique_ids(ids: list[Any]) -> None:
    _require(all(_has_length(each, 255) for each in ids) and len(set(ids)) == len(ids))


def _require(is_valid: bool) -> None:
    if not is_valid:
        raise failure("invalid_blocks")
