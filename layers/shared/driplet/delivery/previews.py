"""Shows a stream's progress: drafts, live edits and typing. Any of these may be skipped."""

import logging
import math
from dataclasses import replace

from driplet.chat.errors import MarkupRefused, MessageGone, RateLimited, Refused, Unavailable
from driplet.chat.target import Call, Outgoing
from driplet.delivery.composer import Composer
from driplet.delivery.events import Strategy
from driplet.delivery.hooks import Stage
from driplet.delivery.ledger import Rank, Stamp
from driplet.delivery.line import Line, backoff
from driplet.delivery.options import StreamOptions, resolve_strategy, supports
from driplet.text import Document, fitting_end

logger = logging.getLogger(__name__)

# Text that showed nothing new is looked at again no sooner than this, so never once per token.
_RECHECK_SECONDS = 0.02
_LONGEST_BACKOFF = 8.0
# Where typing uses up a slot that an edit could have, it is not spent on a shorter wait.
_SCARCE_TYPING_DELAY = 1.0


class Previews:
    """Each method makes at most one call and returns the seconds until it could do more."""

    def __init__(self, line: Line, stream: str, options: StreamOptions, composer: Composer) -> None:
        self.strategy: Strategy = resolve_strategy(options.strategy, line.target)
        self.due = 0.0
        self._line = line
        self._stream = stream
        self._stream_id = line.stream_id(stream)
        self._record = line.journal.streams[stream]
        self._options = options
        self._composer = composer
        self._seen_version = 0
        self._draft: Outgoing | None = None
        self._draft_expires = math.inf
        self._typing_due = 0.0 if options.typing and supports(line.target, "typing") else math.inf
        if any({"typing", "edit"} <= set(limit.kinds) for limit in line.budget.limits):
            self._typing_due += line.budget.clock() + _SCARCE_TYPING_DELAY
        self._messages_seen = line.journal.new_messages
        self._plain = self._reviewed = False
        self._deleted_id: str | None = None
        self._failures = 0

    @property
    def live(self) -> bool:
        return self.strategy in ("draft", "edit")

    def start_afresh(self) -> None:
        """Text has moved into a finished message, so what is left needs showing again."""
        self._seen_version = -1

    async def show_typing(self) -> float:
        self._notice_new_messages()
        if self.live and (self._record.open_ids or self._record.messages or self._draft):
            return math.inf
        if (wait := self._typing_due - self._line.budget.clock()) > 0:
            return wait
        async with self._line.lock:
            slot = await self._line.budget.take("typing", Rank.TYPING, self._stream_id)
            if not isinstance(slot, Stamp):
                return slot
            interval = self._options.typing_interval or self._line.capabilities.typing_interval
            self._typing_due = slot.at + interval
            try:
                await self._line.call(slot)
            except Refused:
                self._typing_due = math.inf
            except Exception as error:
                logger.info("Typing failed: %r", error)
        return 0.0

    async def show_text(self) -> float:
        self._notice_new_messages()
        now = self._line.budget.clock()
        refresh = now >= self._draft_expires
        if self._seen_version == self._composer.version and not refresh:
            return self._draft_expires - now
        async with self._line.lock:
            return await self._update(refresh)

    async def _update(self, refresh: bool) -> float:
        line = self._line
        live_id = next(iter(self._record.open_ids), None) if self.strategy == "edit" else None
        call: Call = "draft" if self.strategy == "draft" else "edit" if live_id else "send"
        rank = Rank.NEW_TEXT if call == "send" else Rank.PREVIEW
        if wait := line.budget.wait(call, rank, self._stream_id):
            return self._postpone(wait)
        version = self._composer.version
        throttle = self._options.throttle_for(self.strategy, line.capabilities)
        before = self._draft if call == "draft" else line.shown.get(live_id or "")
        document, message, complete = await self._compose(call, before)
        unchanged = before is not None and before.looks_like(message) and not refresh
        if document.blank or unchanged or (live_id and live_id == self._deleted_id):
            self._seen_version = version
            if refresh:
                self._draft_expires = math.inf
            # A hook may be costly, so it runs no more often than previews would.
            return self._postpone(max(throttle * self._reviewed, _RECHECK_SECONDS))
        slot = await line.budget.take(call, rank, self._stream_id)
        if not isinstance(slot, Stamp):
            return self._postpone(slot)
        if self._composer.closed:  # It ended meanwhile, and the final text should not wait.
            return 0.0
        started = line.budget.clock()
        try:
            await self._send(slot, live_id, document, message)
        except Exception as error:
            if self._recover(call, live_id, message, error):
                return 0.0
        else:
            self._failures = 0
            self._seen_version = version if complete else -1
        last = Stamp(line.budget.clock(), "draft" if call == "draft" else "edit")
        # Going on in a new message takes one call more than an edit does.
        may_overflow = call == "edit" and 4 * len(message.text) > line.capabilities.max_text_length
        pace = line.budget.ledger.preview_interval(
            line.budget.limits, last, throttle, self._stream_id, spare=may_overflow
        )
        self.due = started + max(pace, backoff(self._failures, _LONGEST_BACKOFF))
        return 0.0

    async def _compose(
        self, call: Call, before: Outgoing | None
    ) -> tuple[Document, Outgoing, bool]:
        """The preview, and whether it has all that it could have."""
        line, options = self._line, self._options
        layout = line.layout(options.length_for(line.capabilities), plain=self._plain)
        # A hook cannot recognise a word that is only half there.
        document = self._composer.preview(layout, whole_words=bool(line.hooks.before))
        stage: Stage = "message" if call == "send" else "draft" if call == "draft" else "edit"
        self._reviewed = bool(line.hooks.before) and not document.blank
        try:
            document = await line.hooks.review(document, stage, final=False)
        except Exception:
            logger.exception("A before_send hook failed, so this preview is skipped")
            document = Document("")
        if document.blank:
            return document, Outgoing(""), True
        # If a worker dies before it has stored a new message's id, nobody can ever edit it.
        may_be_orphaned = call == "send" and line.journal.durable
        cursor = "" if may_be_orphaned or line.capabilities.own_cursor else options.cursor
        # Slots for calls that add much text are scarce, and left to finished messages.
        heavy = [w.min_added for w in line.budget.limits if w.min_added and call in w.kinds]
        light = min(heavy, default=math.inf) - 1 + (len(before.text) if before else 0)
        held_back = light < min(layout.max_length, len(document.text) + len(cursor))
        if held_back:
            layout = replace(layout, max_length=int(light))
        document = layout.spell_out(document)
        document = document.slice(0, fitting_end(document, 0, layout, cursor)).strip()
        status = self._composer.status().text
        first_send = call == "send" and not self._record.messages
        extra = options.draft_options if call == "draft" else first_send and options.send_options
        message = line.write(
            document,
            layout,
            self._stream,
            cursor,
            final=False,
            status=status if document.text.endswith(status) else "",
            verbatim=options.format == "plain",
            can_stop=options.can_stop,
            keep_on_stop=options.keep_on_stop,
            options=extra or {},
        )
        return document, message, not held_back

    async def _send(
        self, slot: Stamp, live_id: str | None, document: Document, message: Outgoing
    ) -> None:
        line = self._line
        if slot.call == "draft":
            await line.call(slot, message)
            self._draft = message
            self._draft_expires = slot.at + line.capabilities.draft_refresh
            return
        if live_id is not None:
            line.shown.pop(live_id, None)  # Until the answer comes, the message may show either.
            await line.call(slot, live_id, message)
        else:
            live_id = await line.call(slot, message)
            if live_id is None:
                raise Refused("the target has edit(), so its send() must return a message id")
            line.journal.record("opened", self._stream, live_id)
            await line.journal.flush()
            self._messages_seen = line.journal.new_messages
            await line.hooks.announce(document, "message", live_id, final=False)
        line.shown[live_id] = message
        line.previewed[live_id] = document

    def _recover(self, call: Call, live_id: str | None, sent: Outgoing, error: Exception) -> bool:
        """Adapt to a failed preview. True if another way can be tried at once."""
        logger.info("A preview (%s) failed: %r", call, error)
        if isinstance(error, RateLimited):
            return False
        if isinstance(error, MarkupRefused) and sent.format != "plain":
            self._plain = not self._line.fall_back()
            return True
        if call == "draft" and not isinstance(error, Unavailable | TimeoutError):
            self.strategy = resolve_strategy("edit", self._line.target)
            self._draft, self._draft_expires, self._plain = None, math.inf, False
            self._line.count("StepDowns", 1)
            return True
        if isinstance(error, MessageGone):
            self._deleted_id = live_id
        elif isinstance(error, Refused) and not isinstance(error, MarkupRefused):
            self._line.journal.record("refused", str(error))
            raise error
        self._failures += 1
        return False

    def _notice_new_messages(self) -> None:
        """Any new message from the bot clears its draft and its typing indicator."""
        if self._messages_seen != self._line.journal.new_messages:
            self._messages_seen = self._line.journal.new_messages
            if self._draft is not None:
                self._draft_expires = 0.0
            if self._typing_due != math.inf:
                self._typing_due = 0.0

    def _postpone(self, seconds: float) -> float:
        self.due = self._line.budget.clock() + seconds
        return seconds
