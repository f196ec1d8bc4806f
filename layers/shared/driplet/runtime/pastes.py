"""A paste that the app has split into several messages."""

from driplet.chat.incoming import Message, SendReport
from driplet.delivery.budget import StoreUnavailable
from driplet.store.inbox import Inbox

# How long the next piece of an album or a paste is waited for.
PIECE_SECONDS = 1.5
# Apps split a paste at 4,096 characters, or at a break in the second half of that.
_SHORTEST_PIECE = 2_048


def is_long(message: Message) -> bool:
    return len(message.text) >= _SHORTEST_PIECE


async def may_be_for_bot(message: Message, inbox: Inbox) -> bool:
    """In a Telegram group, only one piece of an album or a paste has the mention.

    A paste's last piece looks like any other talk. The webhook may not read stored text, so each
    long piece leaves the time at which it was sent.
    """
    if not (message.channel == "telegram" and message.in_group):
        return True
    tag = f"paste/{message.sender}"
    if is_long(message):
        await inbox.add_report(SendReport(message.conversation, tag, str(message.sent_at)))
    elif not (message.addressed or message.album):
        try:
            long_piece_at = await inbox.find_report(message.conversation, tag)
        except StoreUnavailable:  # Delivered again, a piece would be too late to be merged.
            return False
        return abs(message.sent_at - float(long_piece_at or "-inf")) <= PIECE_SECONDS
    return True
