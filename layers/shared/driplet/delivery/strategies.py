"""Where each strategy ends a message, and how soon it looks at its text again. No I/O."""

from driplet.delivery.actions import TargetCall
from driplet.delivery.ledger import Ledger, Stamp
from driplet.delivery.native import NEARLY_FULL
from driplet.delivery.reply import Reply
from driplet.delivery.writer import Writer
from driplet.text import Document

_DEFAULT_MAX_CHUNK = 1500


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
    return composer.take_overflow(layout, options.cursor) or composer.make_room_for_status(
        layout, options.cursor
    )


def preview_interval(
    reply: Reply, call: TargetCall, writer: Writer, ledger: Ledger, now: float
) -> float:
    """Seconds from the start of this preview to the next."""
    capabilities = writer.capabilities
    throttle = reply.options.throttle_for(reply.strategy, capabilities)
    last = Stamp(now, "append" if call.native else "draft" if call.method == "draft" else "edit")
    # Going on in a new message takes one call more than an edit does.
    length = len(call.message.text) if call.message else 0
    may_overflow = call.slot == "edit" and 4 * length > capabilities.max_text_length
    return ledger.preview_interval(
        capabilities.limits, last, throttle, reply.stream_id, spare=may_overflow
    )
