"""How Discord reads the body of a message."""

from dataclasses import replace

from .core import Simulator
from .discord_text import MARKDOWN, failure, invalid_form, pings, read_buttons
from .limits import utf16_length
from .pictures import read_picture
from .records import Attachment, Json, Message

BLANK = Message("", [])


def read_message(
    sim: Simulator,
    payload: Json,
    old: Message,
    *,
    max_bytes: int,
    counts_utf16: bool,
    keeps_components: bool,
) -> Message:
    content = sim.need(payload, "content", str, "" if "content" in payload else old.text)
    if (utf16_length(content) if counts_utf16 else len(content)) > 2000:
        raise invalid_form("content", "Must be 2000 or fewer in length.")
    content = content.strip()
    files = [
        replace(file, is_picture=file.media_type[:6] == "image/" and bool(read_picture(file.data)))
        for file in payload.values()
        if isinstance(file, Attachment)
    ]
    if any(len(file.data) > max_bytes for file in files):
        raise failure(413, 40005, "Request entity too large")
    if files or "attachments" in payload:  # Every earlier file that is not listed goes.
        listed = {str(item.get("id")) for item in sim.need(payload, "attachments", list, [])}
        files = [f for n, f in enumerate(old.attachments, 1) if str(n) in listed] + files
    else:
        files = old.attachments
    if len(files) > 10:
        raise failure(400, 30015, "Maximum number of attachments in a message reached (10)")
    kept = old.buttons if old.buttons and keeps_components else []
    buttons = sim.need(payload, "components", list, kept)
    if not (content or files or buttons):
        raise failure(400, 50006, "Cannot send an empty message")
    allowed = sim.need(payload, "allowed_mentions", dict, {"parse": ["users"]})
    flags = sim.need(payload, "flags", int, 0)
    choices, stop_data = read_buttons(buttons)
    return Message(
        content,
        MARKDOWN.read(content),
        attachments=files,
        pings=pings(content, allowed),
        buttons=buttons or None,
        choices=choices,
        stop_data=stop_data,
        ephemeral=bool(flags & 64) if old is BLANK else old.ephemeral,
    )
