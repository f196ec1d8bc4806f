"""The one error ladder: what to do about any failed call. No I/O."""

from enum import Enum, auto

from driplet.chat.errors import MarkupRefused, MessageGone, RateLimited, Refused, Unavailable
from driplet.delivery.actions import TargetCall


class Remedy(Enum):
    # Try again later. A preview is skipped meanwhile; finished text never is.
    RETRY = auto()
    # Use the target's simpler format, or else plain text.
    SIMPLIFY = auto()
    # Use edits or chunks in place of drafts or a native stream.
    STEP_DOWN = auto()
    # Take the native stream for closed, and go on with edits.
    FORGET_STREAM = auto()
    # Leave out this kind of call: typing, a ping, deleting, or previews in a lost message.
    DO_WITHOUT = auto()
    SEND_AS_NEW = auto()
    DROP_PIECE = auto()
    # The chat takes nothing more.
    END_TURN = auto()


def remedy_for(call: TargetCall, error: Exception) -> Remedy:
    if call.native:
        return _for_native_stream(call, error)
    if call.method in ("typing", "ping"):
        return Remedy.DO_WITHOUT if isinstance(error, Refused | MessageGone) else Remedy.RETRY
    if call.method == "remove_buttons":  # The answer to the tap is waiting, and matters more.
        return Remedy.DROP_PIECE
    if isinstance(error, MarkupRefused) and call.piece and call.piece.file:
        return Remedy.DROP_PIECE
    if isinstance(error, MarkupRefused) and call.message and call.message.format != "plain":
        return Remedy.SIMPLIFY
    if call.method == "draft":
        passing = isinstance(error, RateLimited | Unavailable | TimeoutError)
        return Remedy.RETRY if passing else Remedy.STEP_DOWN
    if isinstance(error, MessageGone) and call.message_id is not None:
        if call.piece is None:
            return Remedy.DO_WITHOUT
        return Remedy.DROP_PIECE if call.piece.remove or call.piece.optional else Remedy.SEND_AS_NEW
    # Text that is half written may be refused where the whole of it is not.
    if not isinstance(error, Refused) or (call.previewing and isinstance(error, MarkupRefused)):
        return Remedy.RETRY
    if call.method == "delete":
        return Remedy.DO_WITHOUT
    return Remedy.DROP_PIECE if call.piece and call.piece.optional else Remedy.END_TURN


def _for_native_stream(call: TargetCall, error: Exception) -> Remedy:
    """Whether the chat itself refuses is left for an ordinary send or edit to find out."""
    if call.native == "start":
        turned_away = isinstance(error, Refused | MessageGone | RateLimited)
        return Remedy.STEP_DOWN if turned_away else Remedy.RETRY
    if isinstance(error, MessageGone) or (isinstance(error, Refused) and call.message is None):
        return Remedy.FORGET_STREAM
    return Remedy.STEP_DOWN if isinstance(error, Refused) else Remedy.RETRY
