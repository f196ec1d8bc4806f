"""The web's `StreamTarget`: everything that a turn says, as one bubble described by frames."""

import string
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, cast

from driplet.chat.buttons import MAX_BUTTONS, MAX_LABEL_CHARS, Button
from driplet.chat.file import MAX_SENT_BYTES, FileLimit, FileRef, media_type_of
from driplet.chat.target import Capabilities, Outgoing, SentMessage
from driplet.text import MAX_REPLY_CHARS, Document, Layout

Frame = Mapping[str, object]

# A preview that is more than an addition needs a snapshot. These may total this many characters
# plus a few times the reply's length, so that traffic stays linear. Past that, an unchanged status
# is hidden so that tokens can be added, and other previews wait.
_SNAPSHOT_ALLOWANCE = 16_000
_CLOSERS = "*_~`\n"
_GAP = "\n\n"
_MARKDOWN = Layout("markdown", sys.maxsize)
_WORD = string.ascii_letters + string.digits + string.punctuation


@dataclass(frozen=True)
class Part:
    """A message, a draft or a status. Each is read alone, so no open fence swallows the next."""

    text: str
    plain: bool = False
    growing: bool = False
    files: Sequence[Frame] = ()
    buttons: Sequence[Frame] = ()

    def with_extras(self, files: Iterable[FileRef], buttons: Iterable[Button]) -> Part:
        return replace(
            self,
            files=[
                {"name": f.name, "mediaType": media_type_of(f.name), "size": f.size, "key": f.key}
                for f in files
            ],
            buttons=[{"id": button.id, "label": button.label} for button in buttons],
        )


def parts_in(frame: Frame, text: str) -> list[Part]:
    """`text` is the whole bubble after this frame. A part may reach past what is shown yet."""
    if "parts" not in frame:
        return [Part(text, plain=frame.get("format") == "plain", growing=frame["type"] == "token")]
    layout = cast(list[tuple[int, int, dict[str, Any]]], frame["parts"])
    return [Part(text[start:end], **fields) for start, end, fields in layout]


def _layout(parts: Iterable[Part]) -> list[object]:
    """Where each part lies in the bubble, so that a frame need not repeat its text."""
    layout, start = list[object](), 0
    for part in parts:
        fields = {name: value for name, value in vars(part).items() if value and name != "text"}
        layout.append((start, start + len(part.text), fields))
        start += len(part.text + _GAP) if part.text else 0
    return layout


def _joined(parts: Iterable[Part]) -> str:
    return _GAP.join(part.text for part in parts if part.text)


def as_markdown(parts: Sequence[Part]) -> str:
    """With the plain parts escaped. A word that may yet grow waits, as its escapes could change."""
    *above, last = parts
    if last.plain and last.growing:
        last = replace(last, text=last.text.rstrip(_WORD).rstrip())
    return _joined(
        Part(_MARKDOWN.write(Document(part.text)).text) if part.plain else part
        for part in (*above, last)
    )


class Bubble:
    def __init__(self, publish: Callable[[Frame], None], *, has_hooks: bool = False) -> None:
        """Hooks must see the text as its reader will, so for them it is parsed and rewritten."""
        self.capabilities = Capabilities(
            streaming="draft",
            # Room for the notice that ends an overlong reply.
            max_text_length=2 * MAX_REPLY_CHARS,
            format="markdown" if has_hooks else "source",
            throttle=0.02,
            own_cursor=True,
            files=(FileLimit(MAX_SENT_BYTES),),
            max_buttons=MAX_BUTTONS,
            max_label_length=2 * MAX_LABEL_CHARS,
        )
        self._publish = publish
        self._messages: dict[str, Part] = {}
        self._sent = 0
        self._shown = ""
        self._status = ""
        self._status_hidden = False
        self._spent = 0

    async def send(self, message: Outgoing) -> str:
        self._sent += 1
        await self.edit(str(self._sent), message)
        return str(self._sent)

    async def edit(self, message_id: str, message: Outgoing) -> None:
        self._messages[message_id] = self._part(message)
        self._show(list(self._messages.values()), message)

    async def delete(self, message_id: str) -> None:
        self._messages.pop(message_id, None)
        self._show(list(self._messages.values()), Outgoing(""))

    async def draft(self, message: Outgoing) -> None:
        self._show([*self._messages.values(), self._part(message)], message)

    def show_again(self, frames: Sequence[Frame]) -> None:
        """Start from what these folded frames show."""
        tokens = [frame for frame in frames if frame["type"] == "token"]
        self._shown = "".join(str(frame.get("fullText", frame.get("text"))) for frame in tokens)

    def restore(self, messages: Sequence[SentMessage]) -> str:
        ordered: list[tuple[int, str, Part]] = []
        for message in messages:
            # Files have no id, and stay under the text before them.
            number = int(message.id) if message.id else ordered[-1][0] if ordered else 0
            part = Part(message.text, self._is_plain(message.verbatim))
            key = message.id or f"files {len(ordered)}"
            ordered.append((number, key, part.with_extras(message.files, message.buttons)))
        self._messages = {key: part for _, key, part in sorted(ordered, key=itemgetter(0))}
        self._sent = max((number for number, _, _ in ordered), default=0)
        above = _joined(self._messages.values())
        return self._shown.removeprefix(above).strip() if self._shown.startswith(above) else ""

    def done(self) -> Frame:
        parts = self._messages.values()
        return {"type": "done", "fullText": _joined(parts), "parts": _layout(parts)}

    def _part(self, message: Outgoing) -> Part:
        part = Part(message.text, self._is_plain(message.verbatim), growing=not message.final)
        return part.with_extras([FileRef.to(message.file)] if message.file else [], message.buttons)

    def _is_plain(self, verbatim: bool) -> bool:
        """Text that is written as Markdown for the hooks has been escaped instead."""
        return verbatim and self.capabilities.format == "source"

    def _show(self, parts: list[Part], latest: Outgoing) -> None:
        text, status = _joined(parts), latest.status
        rewritten = self.capabilities.format == "markdown"
        new_status, self._status = bool(status) and status != self._status, status
        if new_status:
            self._status_hidden = False
        elif not latest.final:
            affordable = self._spent <= _SNAPSHOT_ALLOWANCE + 4 * len(text)
            hiding_now = bool(status) and not affordable and not self._status_hidden
            self._status_hidden |= hiding_now
            if status and self._status_hidden:
                text = text.removesuffix(status).rstrip()
            elif rewritten and not status:
                text = text.rstrip(_CLOSERS)  # They would move with every token.
            if not text.startswith(self._shown):
                if not (affordable or hiding_now):
                    return
                self._spent += len(text)
        if status and parts[-1].text.endswith(_GAP + status):
            body = replace(parts[-1], text=parts[-1].text.removesuffix(_GAP + status))
            parts = [*parts[:-1], body, Part(status, body.plain)]
        fields = {"parts": _layout(parts)}
        # Its readers may be waiting for the last word; see `as_markdown`.
        ends_plain = latest.final and len(parts) > 1 and parts[-1].plain
        if new_status or not text.startswith(self._shown):
            self._publish({"type": "token", "fullText": text, **fields})
        elif (added := text[len(self._shown) :]) or latest.file or ends_plain:
            self._publish({"type": "token", "text": added, **fields})
        self._shown = text


def folded(frames: Iterable[Frame]) -> list[Frame]:
    """The same effect in at most one token frame, then the terminal frame if there is one."""
    key, parts, last, terminal = "text", list[str](), None, list[Frame]()
    for frame in frames:
        if frame["type"] != "token":
            terminal = [frame]
            continue
        if "fullText" in frame:
            key, parts = "fullText", []
        parts.append(str(frame.get("fullText", frame.get("text"))))
        last = frame
    if last is None:
        return terminal
    rest = {name: value for name, value in last.items() if name not in ("text", "fullText")}
    return [{**rest, key: "".join(parts)}, *terminal]


def snapshot_of(frames: Iterable[Frame]) -> Frame:
    """What a reply's frames show so far, in one."""
    return folded([{"type": "token", "fullText": ""}, *frames])[0]
