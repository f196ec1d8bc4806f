"""Writes replies, reviews and calls to suit one target. It makes no transition and no I/O."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from driplet.chat.target import Capabilities, Outgoing
from driplet.chat.texts import Texts
from driplet.delivery.actions import Action, Method, Review, TargetCall, Wait
from driplet.delivery.composer import Composer
from driplet.delivery.fingerprints import digest
from driplet.delivery.hooks import Stage
from driplet.delivery.ledger import Ledger, Rank, Stamp
from driplet.delivery.native import as_stop, as_stream_preview, body_of
from driplet.delivery.options import Strategy, StreamOptions, resolve_strategy
from driplet.delivery.pacing import SCARCE_TYPING_DELAY, Pace
from driplet.delivery.progress import Piece, Preview, Progress, Unconfirmed
from driplet.delivery.reply import Reply
from driplet.delivery.retries import Attempts
from driplet.text import Document, Layout, fitting_end


@dataclass
class Writer:
    capabilities: Capabilities
    # The names of the target's optional methods.
    methods: frozenset[str]
    progress: Progress
    # Makes ids and tags that differ between turns, and stay the same when a turn runs again.
    turn_id: str
    # Whether another worker may take over.
    durable: bool = False
    texts: Texts = field(default_factory=Texts)
    has_hooks: bool = False
    redact: Callable[[str], str] = str
    # The user last wrote longer ago than the target's `reply_window`.
    outside_window: bool = False

    def __post_init__(self) -> None:
        # The budget's limits, which do not change with the format.
        self._limits = self.capabilities.limits
        # What each message, and each reply's draft, is known to show.
        self.confirmed: dict[str | Reply, Outgoing] = {}

    @property
    def next_tag(self) -> str:
        return f"{self.turn_id[:16]}.{self.progress.new_messages}"

    @property
    def guarded_copies(self) -> Sequence[Unconfirmed]:
        """Without a ping, an unknown outcome cannot be told from an outage, and is just retried."""
        return self.progress.unconfirmed if "ping" in self.methods else ()

    def stream_id(self, reply: str) -> int:
        return zlib.crc32(f"{self.turn_id}:{reply}".encode()) % (2**31 - 1) + 1

    def offer_id(self, reply: str) -> str:
        """Names the reply's buttons within their conversation."""
        return digest(self.turn_id, reply)

    def strategy_for(self, requested: Strategy | Literal["auto"]) -> Strategy:
        return resolve_strategy(requested, self.capabilities, self.methods)

    def layout(
        self, max_length: int | None, *, plain: bool = False, native: bool = False
    ) -> Layout:
        limits = self.capabilities
        if native and limits.native:
            most = limits.native.max_bytes
            return Layout(limits.native.format, min(max_length or most, most), most)
        return Layout(
            "plain" if plain else limits.format,
            min(max_length or limits.max_text_length, limits.max_text_length),
            limits.max_text_bytes,
            limits.length_unit,
        )

    def can_append(self, reply: Reply) -> bool:
        """Whether its next text can go into a native stream: a new one, or one that is known."""
        open_ids = self.progress.replies[reply.name].open_ids
        known = all(each in self.progress.streaming and each in self.confirmed for each in open_ids)
        return reply.strategy == "native" and known

    def is_last_message(self, queued_before: int = 0) -> bool:
        """Whether the next new message has to take all the rest."""
        cap = self.capabilities.max_messages
        return cap is not None and self.progress.new_messages + queued_before >= cap - 1

    def slot_wait(self, call: TargetCall, now: float, ledger: Ledger) -> float:
        return ledger.free_at(self._limits, Stamp(now, call.slot), call.rank, call.stream_id) - now

    def changes_nothing(self, call: TargetCall) -> bool:
        if call.message is None:
            return call.method not in ("delete", "remove_buttons") and call.native != "stop"
        if call.native:
            return False
        shown = self.confirmed.get(call.message_id or call.previewing or "")
        # Only a final edit takes the stop button away.
        has_stale_button = shown and shown.can_stop and call.message.final
        return shown is not None and shown.looks_like(call.message) and not has_stale_button

    # A reply while it streams

    def new_reply(self, name: str, options: StreamOptions, now: float) -> Reply:
        composer = Composer(
            markdown=options.format == "markdown" and self.capabilities.format != "source",
            monospace=self.capabilities.format != "plain",
            too_long=self.texts.too_long,
        )
        if self.outside_window:
            options = replace(options, strategy="buffer", typing=False)
        pace, strategy = Pace(), self.strategy_for(options.strategy)
        if strategy == "native" and options.send_options:  # They are fields of an ordinary send.
            strategy = self.strategy_for("edit")
        if options.typing and "typing" in self.methods:
            scarce = any({"typing", "edit"} <= set(limit.kinds) for limit in self._limits)
            pace.typing_due = now + SCARCE_TYPING_DELAY * scarce
        stream_id, notice = self.stream_id(name), self.texts.cut_off
        return Reply(name, stream_id, options, strategy, composer, pace, now, cut_off_notice=notice)

    def typing_action(self, reply: Reply, now: float, ledger: Ledger) -> Action:
        progress = self.progress.replies[reply.name]
        if reply.is_live and (progress.open_ids or progress.sent or reply in self.confirmed):
            return Wait(math.inf)
        if now < reply.pace.typing_due:
            return Wait(reply.pace.typing_due - now)
        call = TargetCall("typing", Rank.TYPING, reply.stream_id, previewing=reply)
        return Wait(wait) if (wait := self.slot_wait(call, now, ledger)) else call

    def preview_slot(self, reply: Reply) -> TargetCall | None:
        """The reply's next preview, still without its text. None if it cannot have one now."""
        call = self._bare_preview(reply)
        lost = call.message_id is not None and call.message_id == reply.deleted_id
        # Each further try could leave another message that nobody can edit.
        risky = call.method == "send" and self.progress.unconfirmed
        return call if reply.is_live and not (lost or risky) else None

    def preview_review(self, reply: Reply, slot: TargetCall) -> Review:
        layout, hopeful = self._preview_layout(reply), bool(slot.native)
        # A hook cannot recognise a word that is only half there.
        document = reply.composer.preview(layout, whole_words=self.has_hooks, hopeful=hopeful)
        stage: Stage = "draft" if slot.method == "draft" else self._stage(reply)
        return Review(reply, document, stage, final=False)

    def preview_call(self, reply: Reply, document: Document) -> tuple[TargetCall, bool]:
        """The call that shows this text, and whether it had to hold some back for the next."""
        call, options = self._bare_preview(reply), reply.options
        layout = self._preview_layout(reply)
        # If a worker dies before it has stored a new message's id, nobody can ever edit it.
        may_be_orphaned = call.method == "send" and self.durable
        has_own = call.native or self.capabilities.own_cursor
        cursor = "" if may_be_orphaned or has_own else options.cursor
        # Slots for calls that add much text are scarce, and left to finished messages.
        scarce = [w.min_added for w in self._limits if w.min_added and call.slot in w.kinds]
        most = min(scarce, default=math.inf) - 1 + self._length_shown(call.message_id or reply)
        if held_back := most < min(layout.max_length, len(document.text) + len(cursor)):
            layout = replace(layout, max_length=int(most))
        document = layout.spell_out(document)
        document = document.slice(0, fitting_end(document, 0, layout, cursor)).strip()
        status = reply.composer.status().text
        is_first = call.method == "send" and not self.progress.replies[reply.name].sent
        extra = (
            options.draft_options if call.method == "draft" else is_first and options.send_options
        )
        message = self._write(
            call,
            document,
            layout,
            cursor,
            final=False,
            status=status if document.text.endswith(status) else "",
            verbatim=options.format == "plain",
            can_stop=options.can_stop,
            keep_on_stop=options.keep_on_stop,
            options=extra or {},
        )
        return replace(call, message=message, document=document), held_back

    def stream_preview(self, reply: Reply, call: TargetCall) -> TargetCall | None:
        shown = self.confirmed.get(call.message_id or "")
        return as_stream_preview(call, shown, self._preview_layout(reply))

    def preview_of(self, reply: Reply, call: TargetCall) -> Preview:
        body = body_of(call.document, call.message.status if call.message else "")
        revision = self.progress.replies[reply.name].revision
        return Preview(reply.name, revision, body, opens_message=call.method == "send")

    # Finished text

    def final_review(self, reply: Reply, document: Document) -> Review:
        stage = self._stage(reply) if reply.in_stream else None
        return Review(reply, document.strip(), stage, final=True)

    def piece(
        self, reply: Reply, document: Document, message_id: str | None, *, remove: bool
    ) -> Piece:
        options = reply.options
        for plain in (False, True):  # It may have to go either way.
            document = self.layout(options.max_length, plain=plain).spell_out(document)
        return Piece(
            reply.name,
            document,
            self.layout(
                options.max_length, native=message_id in self.progress.streaming
            ).max_length,
            message_id,
            remove,
            {} if reply.pieces else dict(options.send_options or {}),
            options.format == "plain",
            reply.in_stream,
        )

    def piece_slot(self, attempts: Attempts) -> TargetCall:
        """The next call for the oldest piece, still without its text."""
        piece = self.progress.outbox[0]
        deletes = piece.remove and "delete" in self.methods and not attempts.undeletable
        ended = self.progress.replies[piece.reply].ending is not None
        change: Method = "remove_buttons" if piece.removes_buttons else "edit"
        if streaming := piece.message_id in self.progress.streaming:
            deletes = False  # Not until it is stopped.
        return TargetCall(
            "send" if piece.message_id is None else "delete" if deletes else change,
            Rank.LAST_TEXT if ended else Rank.NEW_TEXT,
            self.stream_id(piece.reply),
            piece.message_id,
            piece=piece,
            end=len(piece.document.text),
            native="stop" if streaming else None,
        )

    def piece_call(self, attempts: Attempts) -> TargetCall:
        """It has no message if there is nothing to write."""
        piece, call = self.progress.outbox[0], self.piece_slot(attempts)
        if call.method in ("delete", "remove_buttons"):
            return call
        if piece.file:
            bare = self._write(
                call, Document(), self.layout(None, plain=True), file=piece.file.file
            )
            return replace(call, message=bare if bare.file else None, document=piece.document)
        layout = self.layout(piece.max_length, plain=attempts.plain, native=bool(call.native))
        takes_all = call.method == "send" and (self.is_last_message() or piece.template)
        end = call.end if takes_all else fitting_end(piece.document, piece.offset, layout)
        document = piece.document.slice(piece.offset, end).strip()
        options = piece.options if call.method == "send" else {}
        message = self._write(
            call,
            document,
            layout,
            options=options,
            verbatim=piece.verbatim,
            buttons=tuple(piece.buttons) if end >= call.end else (),
            template=piece.template,
        )
        call = replace(
            call,
            message=None if document.blank else message,
            document=document,
            # These must not overflow into a new message.
            end=call.end if piece.remove or piece.optional else end,
            added=max(0, len(message.text) - self._length_shown(piece.message_id or "")),
        )
        shown = None if piece.remove else self.confirmed.get(piece.message_id or "")
        return as_stop(call, shown) if call.native else call

    def _bare_preview(self, reply: Reply) -> TargetCall:
        open_ids = self.progress.replies[reply.name].open_ids
        if reply.strategy == "draft":
            return TargetCall("draft", Rank.PREVIEW, reply.stream_id, previewing=reply)
        call = TargetCall(
            "send", Rank.NEW_TEXT, reply.stream_id, previewing=reply, finished_by="edit"
        )
        if open_ids:
            call = replace(call, method="edit", rank=Rank.PREVIEW, message_id=open_ids[0])
        if reply.strategy == "native":
            return replace(call, native="append" if open_ids else "start", finished_by="stop")
        if call.message_id in self.progress.streaming:
            return replace(call, native="stop", rank=Rank.NEW_TEXT, finished_by=None)
        return call

    def _preview_layout(self, reply: Reply) -> Layout:
        native = reply.strategy == "native"
        return self.layout(reply.options.max_length, plain=reply.previews_plain, native=native)

    def _stage(self, reply: Reply) -> Stage:
        return "edit" if self.progress.replies[reply.name].open_ids else "message"

    def _length_shown(self, place: str | Reply) -> int:
        return len(self.confirmed[place].text) if place in self.confirmed else 0

    def _write(
        self, call: TargetCall, document: Document, layout: Layout, cursor: str = "", **fields: Any
    ) -> Outgoing:
        written = layout.write(document, cursor)
        return Outgoing(
            written.text,
            layout.format,
            written.entities,
            written.rich,
            stream_id=call.stream_id,
            position=self.progress.new_messages,
            sent_with=self.progress.sent_with.get(call.message_id or "", {}),
            tag=self.next_tag if self.durable else "",
            **fields,
        )
