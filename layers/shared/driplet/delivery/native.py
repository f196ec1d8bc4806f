"""The calls of a native stream: a live message that can only be added to. No I/O.

To the rest of delivery, its start is a send, and its appends and its stop are edits. Text is added
only while this worker knows all that the stream holds, and the new text begins with that. In any
other case the stream is stopped as it is, and real edits take over. Those replace the whole text,
so an append whose outcome is unknown is never lost or repeated.
"""

from dataclasses import replace

from driplet.chat.target import Outgoing
from driplet.delivery.actions import TargetCall
from driplet.text import Document, Layout, write_lasting_start

# A start that is further off than this is given up, in favour of edits or one post.
LONGEST_WAIT_TO_START = 3.5
# From here on, the message ends with its next sentence, because it can give no text back.
NEARLY_FULL = 0.8


def as_stream_preview(
    call: TargetCall, shown: Outgoing | None, layout: Layout
) -> TargetCall | None:
    """The preview with only the text that can stay, and none at all if that adds nothing.

    None if the stream cannot be brought to show it.
    """
    message, shown = call.message or Outgoing(""), shown or Outgoing("")
    body = body_of(call.document, message.status)
    # A new status goes under all the text so far, which more text will seldom have to change.
    if message.status and message.status != shown.status:
        text = layout.write(body).text
    else:
        text = write_lasting_start(body, layout)
    if shown.text.startswith(text):
        text = shown.text
    if (text, message.status) == (shown.text, shown.status):
        return replace(call, message=None)
    return _adding(replace(call, message=replace(message, text=text)), shown)


def as_stop(call: TargetCall, shown: Outgoing | None) -> TargetCall:
    """It adds the rest of the final text if it can, and else only closes the stream."""
    return (shown and _adding(call, shown)) or replace(call, message=None)


def body_of(preview: Document, status: str) -> Document:
    return preview.slice(0, len(preview.text) - len(status)).strip()


def _adding(call: TargetCall, shown: Outgoing) -> TargetCall | None:
    if call.message is None or not call.message.text.startswith(shown.text):
        return None
    return replace(call, message=replace(call.message, streamed=len(shown.text)))
