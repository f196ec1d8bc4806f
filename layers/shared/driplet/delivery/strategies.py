"""Where each strategy ends a message, and how soon it looks at its text again. No I/O."""

from dataclasses import replace

from driplet.delivery.actions import Review, TargetCall
from driplet.delivery.ledger import Ledger, Stamp
from driplet.delivery.native import NEARLY_FULL
from driplet.delivery.reply import Reply
from driplet.delivery.writer import Writer
from driplet.text import Document, find_chunk_end

_DEFAULT_MAX_CHUNK = 1500
# Previews this many seconds apart are scarce. The next may add a little more than the last.
_SCARCE_INTERVAL, _STEP_MARGIN = 2.0, 1.05
# How far back a sentence's end is looked for.
_STEPS_BACK = (20, 40, 60, 90, 160, 320)


def may_cut(reply: Reply, writer: Writer) -> bool:
    """False once the reply's next message is the last that the chat allows."""
    progress = writer.progress
    if writer.outside_window:
        return False
    queued = sum(piece.message_id is None for piece in progress.outbox)
    return bool(progress.replies[reply.name].open_ids) or not writer.is_last_message(queued)


def take_message(reply: Reply, writer: Writer) -> Document | None:
    """Takes the next finished message out of the reply's text, unless it would be the last."""
    options, composer = reply.options, reply.composer
    layout = writer.layout(options.max_length, native=writer.can_append(reply))
    if not may_cut(reply, writer):
        return None
    cap = options.max_chunks_for(writer.capabilities)
    if reply.strategy == "chunk" and (cap is None or reply.pieces < cap - 1):
        most = min(options.max_chunk_chars or _DEFAULT_MAX_CHUNK, layout.max_length)
        least = options.min_chunk_chars << (min(reply.pieces, 20) if cap else 0)
        if writer.capabilities.rationed and not cap:
            least += options.min_chunk_chars * reply.pieces // 2
        return composer.take_chunk(layout, min(least, most), most)
    if composer.closed:
        # Hooks see more when the rest stays in one piece, which the outbox cuts later. But a piece
        # can end only one open message, and a reply that started over may have several.
        several_open = len(writer.progress.replies[reply.name].open_ids) > 1
        return composer.take_overflow(layout) if several_open else None
    if not reply.is_live:
        return composer.take_overflow(layout)
    shown = writer.progress.replies[reply.name].preview if writer.can_append(reply) else None
    if shown and layout.load(shown.document) > NEARLY_FULL:
        return composer.take_chunk(layout, len(shown.document.text), layout.max_length)
    stopped_at, most = reply.pace.stopped_at, layout.max_length
    if stopped_at and len(composer.visible(most + 1).strip()) > most:
        reply.pace.stopped_at = 0
        return composer.take_chunk(layout, stopped_at, most)
    return composer.take_overflow(layout, options.cursor) or composer.make_room_for_status(
        layout, options.cursor
    )


def stop_short(review: Review, writer: Writer) -> Review:
    """Where calls are scarce, a preview that may be its message's last ends with a sentence.

    The message can then stay as it is when the text overflows, which saves the edit that ends it.
    """
    reply, document = review.reply, review.document
    pace, options, layout = reply.pace, reply.options, writer.layout(reply.options.max_length)
    shown, length = pace.stopped_at or pace.length, len(document.text)
    pace.grew_to(length)
    pace.stopped_at = 0
    may_fill = length + pace.step * _STEP_MARGIN > layout.max_length > 2 * pace.step
    needs_last_edit = options.cursor or options.can_stop or reply.composer.footer
    edits = review.stage == "edit" and not writer.can_append(reply)
    if needs_last_edit or not (edits and may_fill and pace.interval >= _SCARCE_INTERVAL):
        return review
    for least in (length - back for back in _STEPS_BACK if length - back > shown):
        if end := find_chunk_end(document, layout, least, layout.max_length, closed=False):
            document = document.slice(0, end).strip()
            pace.stopped_at = len(document.text)
            pace.look_again()
            break
    return replace(review, document=document)


def preview_interval(
    reply: Reply, call: TargetCall, writer: Writer, ledger: Ledger, now: float
) -> float:
    """Seconds from the start of this preview to the next."""
    capabilities = writer.capabilities
    throttle = reply.options.throttle_for(reply.strategy, capabilities)
    last = Stamp(now, "append" if call.native else "draft" if call.method == "draft" else "edit")
    return ledger.preview_interval(capabilities.limits, last, throttle, reply.stream_id)
