"""Delivery as a state machine. This file owns every transition, and does no I/O.

It is fed parts, the time and each action's outcome, and answers with the next action. What must
survive a crash it changes only through `record`. A reply's phases:

    STREAMING  the source ends, is cancelled, or reaches the size limit  ->  FINISHING
    STREAMING  the handler's task is cancelled                           ->  ABANDONED
    ABANDONED  the turn closes                                           ->  FINISHING
    FINISHING  the rest has been reviewed and queued                     ->  ENDED
    ENDED      it is discarded before all of it has gone out             ->  FINISHING

Inputs may come while a call is in flight, so they never record. Decisions and outcomes do, and
the driver makes those strictly in turn.
"""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from driplet.chat.errors import RateLimited, RefusedByUser, may_have_landed
from driplet.chat.parts import Notice, Retraction, Shortfall, Status
from driplet.delivery import progress as records
from driplet.delivery.actions import Action, FindReport, Review, TargetCall, Wait
from driplet.delivery.extras import last_pieces, with_choices
from driplet.delivery.ladder import Remedy, remedy_for
from driplet.delivery.ledger import Ledger, Rank
from driplet.delivery.native import LONGEST_WAIT_TO_START
from driplet.delivery.options import StreamOptions
from driplet.delivery.pacing import RECHECK_CHUNK, RECHECK_PREVIEW
from driplet.delivery.progress import DeliveryRecord, Script
from driplet.delivery.reply import Phase, Reply
from driplet.delivery.retries import LONGEST_WAIT, MAX_COPIES, RETRIES, Attempts
from driplet.delivery.strategies import may_cut, preview_interval, stop_short, take_message
from driplet.delivery.writer import Writer
from driplet.text import Document

_IDLE, _AT_ONCE = Wait(math.inf), Wait(0.0)
# Used buttons stay if removing them would hold up the answer to the tap for longer.
_LONGEST_WAIT_TO_TIDY = 2.0


class Delivery:
    def __init__(
        self, writer: Writer, record: Callable[[DeliveryRecord], None], retries: int = RETRIES
    ) -> None:
        """`record` must apply each record to `writer.progress`."""
        self.writer = writer
        self.progress = writer.progress
        # The replies whose result nobody has taken yet.
        self.replies: dict[str, Reply] = {}
        self.refusal_error: Exception | None = None
        self._record = record
        self._attempts = Attempts(failures=RETRIES - retries)
        self._reviewed_preview: TargetCall | None = None
        self._silence_wanted: bool | None = None

    # Inputs

    def take_over(self, now: float) -> None:
        """Before all else: whatever the last worker had in flight has an unknown outcome."""
        progress = self.progress
        for name, reply in list(progress.replies.items()):
            opening = reply.preview and reply.preview.opens_message and not reply.open_ids
            if opening and not progress.unconfirmed:
                self._note_unknown_send(name, {}, now)
        if progress.sending:
            self._note_unknown_send(None, {}, now)
        for reply in progress.replies.values():
            self._doubt(next(iter(reply.open_ids), None))

    def open(
        self, name: str, options: StreamOptions, script: Script, in_stream: bool, now: float
    ) -> None:
        reply = self.replies[name] = self.writer.new_reply(name, options, now)
        reply.in_stream, reply.script = in_stream, script
        if shown := sum(len(text.text) for text in self.progress.all_text(name)):
            self._start_again(reply, must_reach=shown)
            reply.pace.draft_expires = now if reply.strategy == "draft" else math.inf

    def push(self, name: str, part: str | Status | Shortfall | Retraction) -> None:
        if not self.takes_parts(name):
            return
        reply = self.replies[name]
        if isinstance(part, Shortfall):
            part = self.writer.texts.notice_of(part, after_text=reply.composer.has_body)
        if isinstance(part, Notice):
            reply.shortfall = part.shortfall or reply.shortfall
        if isinstance(part, Retraction):
            body = reply.composer.body
            reply.clear().push(body[: len(body) - part.characters])
            self._start_again(reply, must_reach=reply.must_reach or 0)
        else:
            reply.composer.push(part)
        if reply.composer.closed:
            reply.phase = Phase.FINISHING

    def skip_sent_text(self, name: str) -> str:
        """A source is about to be read. If its text has partly gone out for good, returns that."""
        if not (self.takes_parts(name) and self.replies[name].is_behind_sent_text):
            return ""
        reply, finished = self.replies[name], self.progress.finished_text(name)
        reply.clear().push_delivered(text := Document.join(finished).text)
        reply.already_sent, reply.pieces = "", len(finished)
        return text

    def end(self, name: str, script: Script, source_failed: bool) -> None:
        if self.takes_parts(name):
            reply = self.replies[name]
            reply.script, reply.source_failed = script, source_failed
            reply.composer.close(cut_short=source_failed)
            reply.phase = Phase.FINISHING

    def cancel(self, name: str, by_user: bool = False) -> None:
        reply = self.replies.get(name)
        if reply is None or reply.cancelled or reply.phase is Phase.ABANDONED:
            return
        # Once the source has ended, only discarding can still change anything.
        if reply.phase is Phase.STREAMING or reply.options.on_cancel == "discard":
            reply.cancelled, reply.stopped_by_user = True, by_user
            reply.composer.close(cut_short=True)
            reply.phase = Phase.FINISHING

    def stop(self, stream_id: int | None) -> bool:
        """Cancel the named stream, or all, for the user. False if none was running."""
        streams = (r for r in self.replies.values() if r.in_stream)
        named = (r for r in streams if stream_id in (None, r.stream_id))
        running = [reply.name for reply in named if reply.phase is not Phase.ABANDONED]
        for name in running:
            self.cancel(name, by_user=True)
        return bool(running)

    def silence(self, on: bool) -> None:
        self._silence_wanted = on

    def abandon(self, name: str) -> None:
        if self.takes_parts(name):
            self.replies[name].phase = Phase.ABANDONED

    def close(self, notice: str, now: float) -> None:
        """No reply will go on. What each shows stays, and `notice` follows a dead worker's text."""
        for name, progress in list(self.progress.replies.items()):
            reply = self.replies.get(name)
            if reply is None and progress.ending is None:
                reply = self.replies[name] = self.writer.new_reply(name, StreamOptions(), now)
                reply.cut_off_notice = notice if self.progress.all_text(name) else ""
            elif reply is not None and reply.phase in (Phase.STREAMING, Phase.ABANDONED):
                reply.cut_off_notice, progress.preview = "", None  # Its draft just expires.
            else:
                continue
            reply.clear().close()
            reply.phase, reply.must_reach = Phase.FINISHING, sys.maxsize
            reply.left_unfinished = True

    # Questions

    def takes_parts(self, name: str) -> bool:
        reply = self.replies.get(name)
        return reply is not None and reply.phase is Phase.STREAMING and not self.progress.refusal

    def awaits_parts(self, now: float) -> bool:
        """Whether a new part could make the next action come sooner than was last said."""
        return not self.progress.outbox and any(
            reply.phase is Phase.STREAMING
            and reply.strategy != "buffer"
            and not reply.pace.has_text_due_later(reply.composer.version, now)
            for reply in self.replies.values()
        )

    def is_settled(self, name: str | None, now: float, ledger: Ledger) -> bool:
        """Whether nothing more can be done here for this reply, or with None for any."""
        if self.progress.refusal:
            return True
        replies = (reply for reply in self.replies.values() if name in (None, reply.name))
        if any(reply.phase in (Phase.STREAMING, Phase.FINISHING) for reply in replies):
            return False
        if not (self.progress.outbox if name is None else self.progress.queued(name)):
            return True
        # A pause of exactly the longest wait is still waited out here.
        far_off = self.outbox_wait(now, ledger) > LONGEST_WAIT + 0.001
        return self.writer.durable and (far_off or self._attempts.exhausted)

    def outbox_wait(self, now: float, ledger: Ledger) -> float:
        for_slot = self.writer.slot_wait(self.writer.piece_slot(self._attempts), now, ledger)
        return max(for_slot, self._attempts.retry_at - now)

    def still_wants(self, call: TargetCall) -> bool:
        """Asked just before a call, since the final text should not wait for a stale preview."""
        if self._silence_wanted and call.message_id is None:
            return False
        return call.previewing is None or call.previewing.phase is Phase.STREAMING

    # Decisions

    def next_action(self, now: float, ledger: Ledger) -> Action:
        """Finished text comes before previews, and previews before typing."""
        call, self._reviewed_preview = self._reviewed_preview, None
        if self.progress.refusal:
            return _IDLE
        if call is not None and self.still_wants(call):
            return call
        if self._silence_wanted not in (None, self.progress.silenced):
            self._note_not_sent()
            self._record(records.Silenced(bool(self._silence_wanted)))
            return _AT_ONCE
        for reply in self.replies.values():
            if reply.phase is Phase.FINISHING:
                return self._finish(reply)
        if self.progress.outbox:
            return self._work_on_outbox(now, ledger)
        soonest = math.inf
        for reply in () if self.progress.silenced else self.replies.values():
            for decide in (self._move_text, self.writer.typing_action):
                action = decide(reply, now, ledger) if reply.phase is Phase.STREAMING else _IDLE
                if not isinstance(action, Wait):
                    return action
                soonest = min(soonest, action.seconds)
        return Wait(soonest)

    def _finish(self, reply: Reply) -> Action:
        if reply.must_reach is not None:
            if reply.is_whole or reply.composer.has_reached(reply.must_reach):
                self._start_over(reply)
            else:
                self._keep_what_is_shown(reply)
        if reply.discarded:
            self._end(reply)
            return _AT_ONCE
        if (document := take_message(reply, self.writer)) is not None:
            return self.writer.final_review(reply, document)
        rest = with_choices(reply.composer.take_rest(), reply, self.writer)
        return replace(self.writer.final_review(reply, rest), last=True)

    def _work_on_outbox(self, now: float, ledger: Ledger) -> Action:
        wait = self.outbox_wait(now, ledger)
        if wait > _LONGEST_WAIT_TO_TIDY and self.progress.outbox[0].removes_buttons:
            self._delivered(self.writer.piece_slot(self._attempts), None)
            return _AT_ONCE
        if wait > 0:
            return Wait(wait)
        call = self.writer.piece_call(self._attempts)
        if self.writer.changes_nothing(call):
            self._delivered(call, call.message_id)
            return _AT_ONCE
        if call.method != "send":
            return call
        copies, reported = len(self.writer.guarded_copies), self.writer.capabilities.reports_sends
        has_given_up = bool(self.progress.given_up)
        match self._attempts.step_before_copy(copies, reported=reported, has_given_up=has_given_up):
            case "find_report":
                return FindReport(self.writer.next_tag, call)
            case "ping":
                return TargetCall("ping", Rank.NEW_TEXT, call.stream_id)
            case "give_up":  # Most likely it did arrive, so the rest of the reply follows it.
                self._record(records.GivenUp())
                self._delivered(call, None)
                return _AT_ONCE
            case "send":
                self._record(records.Sending(True))
                return call

    def _move_text(self, reply: Reply, now: float, ledger: Ledger) -> Action:
        pace, version = reply.pace, reply.composer.version
        if (wait := pace.text_wait(version, now)) > 0:
            return Wait(wait)
        if reply.strategy == "buffer" or not may_cut(reply, self.writer):
            return _IDLE
        if reply.must_reach is not None:
            if not reply.composer.has_reached(reply.must_reach):
                return self._hold_back(reply, now)
            self._start_over(reply)
        if reply.strategy == "native" and (
            now >= pace.stream_ends or not self.writer.can_append(reply)
        ):
            self._step_down(reply)
        if (document := take_message(reply, self.writer)) is not None:
            pace.look_again()
            return self.writer.final_review(reply, document)
        slot = self.writer.preview_slot(reply)
        if slot is None:
            pace.rest(version, now + RECHECK_CHUNK)
            return _IDLE
        if wait := self.writer.slot_wait(slot, now, ledger):
            self.postponed(slot, now + wait, now)
            return _AT_ONCE
        if slot.native == "stop":
            return slot
        pace.seen_version = version
        return stop_short(self.writer.preview_review(reply, slot), self.writer)

    def _hold_back(self, reply: Reply, now: float) -> Action:
        """The chat keeps what it shows, which a draft does only if it is sent again."""
        pace, shown = reply.pace, self.progress.replies[reply.name].preview
        pace.rest(reply.composer.version, now + RECHECK_CHUNK)
        if now >= pace.draft_expires:
            if shown is not None and not shown.document.blank:
                return self.writer.preview_call(reply, shown.document)[0]
            pace.draft_expires = math.inf
        return Wait(pace.draft_expires - now)

    # Outcomes

    def reviewed(self, review: Review, outcome: Document | Exception, now: float) -> None:
        reply, given = review.reply, review.document
        document = Document("") if isinstance(outcome, Exception) else outcome
        if not review.final:
            self._prepare_preview(review, document, now)
            return
        if isinstance(outcome, Exception):
            reply.hook_error = reply.hook_error or outcome
        reply.as_written &= (document.text, document.spans) == (given.text, given.spans)
        if reply.kept is not None:
            document, reply.kept = Document.join([reply.kept, document]), None
        reply.lost_last_text = review.last and document.blank and not given.blank
        piece, open_ids = None, self.progress.replies[reply.name].open_ids
        if not document.blank:
            if not reply.tick_off(document) or (review.last and reply.extras.buttons):
                piece = self.writer.piece(reply, document, next(iter(open_ids), None), remove=False)
            reply.pieces += 1
        for each in last_pieces(piece, reply, self.writer) if review.last else [piece]:
            if each is not None:
                self._record(records.Queued(each))
        if review.last:
            self._end(reply)

    def found_report(self, search: FindReport, message_id: str | None, now: float) -> None:
        if message_id is None:
            self._attempts.found_no_report(self.progress.unconfirmed[-1].at, now)
        else:
            self._delivered(search.call, message_id)

    def postponed(self, call: TargetCall, until: float, now: float) -> None:
        """There is no slot for it yet."""
        if call.previewing is None:
            self._attempts.retry_at = until
            self._note_not_sent()
        elif call.method == "typing":
            call.previewing.pace.typing_due = until
        elif call.native == "start" and until - now > LONGEST_WAIT_TO_START:
            self._step_down(call.previewing)
        else:
            call.previewing.pace.rest(-1, until)

    def succeeded(
        self, call: TargetCall, new_id: str | None, started: float, now: float, ledger: Ledger
    ) -> None:
        reply, message_id = call.previewing, new_id if call.method == "send" else call.message_id
        for each in self.replies.values() if call.method == "send" else ():
            each.pace.cleared_by_new_message(now, rationed=self.writer.capabilities.rationed)
        if call.native == "stop":
            self._forget_stream(call)
            if call.message is None:
                return
        if call.method == "ping":
            self._attempts.pinged = True
        elif reply is None:
            self._delivered(call, message_id)
        elif call.message is not None:
            reply.pace.failures = 0
            self.writer.confirmed[message_id or reply] = call.message
            if message_id is None:
                reply.pace.draft_expires = started + self.writer.capabilities.draft_refresh
            elif call.method == "send":
                native = self.writer.capabilities.native if call.native else None
                reply.pace.stream_ends = started + native.seconds if native else math.inf
                options = call.message.options
                self._record(records.Opened(reply.name, message_id, options, bool(native)))
        self._pace_next(call, started, now, ledger)

    def failed(
        self, call: TargetCall, error: Exception, started: float, now: float, ledger: Ledger
    ) -> Remedy:
        reply, attempts, remedy = call.previewing, self._attempts, remedy_for(call, error)
        if not (call.native and remedy is Remedy.RETRY) or may_have_landed(error):
            self.writer.confirmed.pop(call.message_id or "", None)  # It may now show either text.
        if reply and call.method != "typing":
            reply.pace.look_again()
        if remedy not in (Remedy.SIMPLIFY, Remedy.STEP_DOWN, Remedy.FORGET_STREAM):
            if reply and call.method != "typing" and not isinstance(error, RateLimited):
                reply.pace.failures += 1
            self._pace_next(call, started, now, ledger)
        match remedy:
            case Remedy.RETRY:
                if call.message and may_have_landed(error):
                    if call.method == "send":
                        name = reply.name if reply else None
                        self._note_unknown_send(name, call.message.options, now)
                    elif (
                        reply and not call.native
                    ):  # Only such an edit can do harm by landing late.
                        self._doubt(call.message_id)
                if reply is None:
                    self._retry_later(error, now)
            case Remedy.SIMPLIFY if self.writer.capabilities.fallback:
                self.writer.capabilities = self.writer.capabilities.fallback
            case Remedy.SIMPLIFY if reply:
                reply.previews_plain = True
            case Remedy.SIMPLIFY:
                attempts.plain = True
            case Remedy.STEP_DOWN if reply:
                self._step_down(reply)
            case Remedy.FORGET_STREAM:
                self._forget_stream(call)
            case Remedy.DO_WITHOUT if reply and call.method == "typing":
                reply.pace.typing_due = math.inf
            case Remedy.DO_WITHOUT if reply:
                reply.deleted_id = call.message_id
            case Remedy.DO_WITHOUT if call.method == "ping":
                attempts.pinged = True  # A refusal is an answer too.
            case Remedy.DO_WITHOUT:
                attempts.undeletable = True
            case Remedy.SEND_AS_NEW:
                self._record(records.Redirected(None))
            case Remedy.DROP_PIECE:
                self._delivered(replace(call, message=None), None)
            case Remedy.END_TURN:
                self.refusal_error = error
                self._record(records.ChatRefused(str(error), isinstance(error, RefusedByUser)))
        self._note_not_sent()
        return remedy

    # What several transitions share

    def _pace_next(self, call: TargetCall, started: float, now: float, ledger: Ledger) -> None:
        if (reply := call.previewing) and call.method == "typing":
            interval = reply.options.typing_interval or self.writer.capabilities.typing_interval
            reply.pace.typing_due = started + interval
        elif reply:
            reply.pace.previewed(started, preview_interval(reply, call, self.writer, ledger, now))

    def _step_down(self, reply: Reply) -> None:
        reply.strategy, reply.previews_plain = self.writer.strategy_for("edit"), False
        reply.pace.draft_expires = reply.pace.stream_ends = math.inf
        reply.pace.look_again()
        self.writer.confirmed.pop(reply, None)

    def _forget_stream(self, call: TargetCall) -> None:
        if call.message_id is not None:
            self.writer.confirmed.pop(call.message_id, None)
            self._record(records.StreamClosed(call.message_id))

    def _note_unknown_send(
        self, previewing: str | None, options: Mapping[str, Any], now: float
    ) -> None:
        placeholder = self.writer.capabilities.placeholder_id
        if placeholder is None or self.progress.new_messages:
            self._record(records.Unconfirmed(now))
            self._attempts.pinged = self._attempts.report_missing = False
        elif previewing is None:
            self._record(records.Redirected(placeholder))
        else:
            self._record(records.Opened(previewing, placeholder, options))
            self._doubt(placeholder)

    def _note_not_sent(self) -> None:
        if self.progress.sending:
            self._record(records.Sending(False))

    def _doubt(self, message_id: str | None) -> None:
        if message_id is not None and message_id not in self.progress.doubted:
            self._record(records.Doubted(message_id))

    def _retry_later(self, error: Exception, now: float) -> None:
        copies = self.writer.guarded_copies
        self._attempts.failed(copies, now, paused=isinstance(error, RateLimited))
        if not self.writer.durable and (self._attempts.exhausted or len(copies) >= MAX_COPIES):
            name = self.progress.outbox[0].reply
            self._record(records.Withdrawn(name))
            if reply := self.replies.get(name):
                reply.send_error, reply.phase = error, Phase.ENDED

    def _prepare_preview(self, review: Review, document: Document, now: float) -> None:
        reply, pace = review.reply, review.reply.pace
        expired = now >= pace.draft_expires
        if not document.blank:
            call, held_back = self.writer.preview_call(reply, document)
            if call.native:
                if (addition := self.writer.stream_preview(reply, call)) is None:
                    self._step_down(reply)
                    return
                call = addition
            if expired or not self.writer.changes_nothing(call):
                self.progress.show(self.writer.preview_of(reply, call))
                self._reviewed_preview = call
                if held_back:
                    pace.look_again()
                return
        if expired:
            pace.draft_expires = math.inf
        # A hook may be costly, so it runs no more often than previews would.
        throttle = reply.options.throttle_for(reply.strategy, self.writer.capabilities)
        hook_ran = self.writer.has_hooks and not review.document.blank
        pace.text_due = now + max(throttle * hook_ran, RECHECK_PREVIEW)

    def _start_again(self, reply: Reply, *, must_reach: int) -> None:
        """The chat shows other text for this reply: a dead worker's, or text that was retracted."""
        finished = self.progress.finished_text(reply.name)
        if finished and not (reply.is_live and {"edit", "delete"} <= self.writer.methods):
            reply.expect_again(Document.join(finished))
        else:
            reply.must_reach = must_reach

    def _start_over(self, reply: Reply) -> None:
        reply.must_reach, reply.pieces = None, 0
        if self.progress.finished_text(reply.name):
            self._withdraw(reply)
            self._record(records.Reopened(reply.name))

    def _keep_what_is_shown(self, reply: Reply) -> None:
        unfinished = self.progress.unfinished_text(reply.name)
        composer = reply.clear()
        composer.push_delivered(Document.join(self.progress.all_text(reply.name)).text)
        if not (reply.cancelled or reply.source_failed):
            composer.push(Notice(reply.cut_off_notice))
        composer.close()
        for message_id, text in unfinished[:-1]:
            if text is not None:
                self._queue(reply, text, message_id)
        reply.kept = unfinished[-1][1] if unfinished else None
        reply.must_reach, reply.as_written = None, False

    def _queue(
        self, reply: Reply, document: Document, message_id: str | None, *, remove: bool = False
    ) -> None:
        self._record(records.Queued(self.writer.piece(reply, document, message_id, remove=remove)))

    def _delivered(self, call: TargetCall, message_id: str | None) -> None:
        self.writer.confirmed.pop(message_id or "", None)
        text = (call.message.text or call.document.text) if call.message else ""
        self._record(records.Delivered(message_id, text, call.end))
        self._attempts = Attempts()

    def _withdraw(self, reply: Reply) -> None:
        if self.progress.queued(reply.name):
            self._record(records.Withdrawn(reply.name))
            self._attempts.plain = self._attempts.undeletable = False

    def _end(self, reply: Reply) -> None:
        if reply.discarded:
            self._withdraw(reply)
        for message_id, text in self.progress.unfinished_text(reply.name):
            if message_id is not None:
                left = Document("…") if text is None or text.blank else text
                self._queue(reply, left, message_id, remove=True)
        self._record(records.Ended(reply.name, reply.ending(self.writer.redact)))
        reply.phase = Phase.ENDED
