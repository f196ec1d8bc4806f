"""The web's `StreamTarget`: everything that a turn says, as one bubble described by frames."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from driplet.chat.target import Capabilities, Outgoing, SentMessage
from driplet.text import MAX_REPLY_CHARS

Frame = Mapping[str, object]

# A preview that is more than an addition needs a snapshot. These may total this many characters
# plus a few times the reply's length, so that traffic stays linear. Past that, an unchanged status
# is hidden so that tokens can be added, and other previews wait.
_SNAPSHOT_ALLOWANCE = 16_000
_CLOSERS = "*_~`\n"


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
        )
        self._publish = publish
        self._messages: dict[str, str] = {}
        self._sent = 0
        self._shown = ""
        self._status = ""
        self._status_hidden = False
        self._spent = 0
        self._format: Frame = {}

    async def send(self, message: Outgoing) -> str:
        self._sent += 1
        await self.edit(str(self._sent), message)
        return str(self._sent)

    async def edit(self, message_id: str, message: Outgoing) -> None:
        self._messages[message_id] = message.text
        self._show(self._messages.values(), message)

    async def delete(self, message_id: str) -> None:
        self._messages.pop(message_id, None)
        self._show(self._messages.values(), Outgoing(""))

    async def draft(self, message: Outgoing) -> None:
        self._show([*self._messages.values(), message.text], message)

    def show_again(self, frames: Sequence[Frame]) -> None:
        """Start from what these folded frames show."""
        tokens = [frame for frame in frames if frame["type"] == "token"]
        self._shown = "".join(str(frame.get("fullText", frame.get("text"))) for frame in tokens)

    def restore(self, messages: Sequence[SentMessage]) -> str:
        in_order = sorted(messages, key=lambda message: int(message.id or 0))
        self._messages = {str(message.id): message.text for message in in_order}
        self._sent = max(map(int, self._messages), default=0)
        above = "\n\n".join(self._messages.values())
        return self._shown.removeprefix(above).strip() if self._shown.startswith(above) else ""

    def done(self) -> Frame:
        return {"type": "done", "fullText": "\n\n".join(self._messages.values()), **self._format}

    def _show(self, parts: Iterable[str], latest: Outgoing) -> None:
        text, status = "\n\n".join(parts), latest.status
        rewritten = self.capabilities.format == "markdown"
        self._format = {"format": "plain"} if latest.verbatim and not rewritten else {}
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
        if new_status or not text.startswith(self._shown):
            self._publish({"type": "token", "fullText": text, **self._format})
        elif added := text[len(self._shown) :]:
            self._publish({"type": "token", "text": added, **self._format})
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
