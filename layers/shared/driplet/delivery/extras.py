"""Where a reply's files and buttons go, and in which form. No I/O."""

from collections.abc import Sequence
from dataclasses import replace

from driplet.chat.buttons import Button, as_list, number_in, short_id, takes_numbers
from driplet.delivery.progress import Piece
from driplet.delivery.reply import Reply
from driplet.delivery.writer import Writer
from driplet.text import Document


def with_choices(document: Document, reply: Reply, writer: Writer) -> Document:
    """The reply's last text, with what its buttons need of it."""
    if not (labels := reply.extras.buttons.values()):
        return document
    if not _native_buttons(reply, writer):
        by_number = takes_numbers(labels) or None not in map(number_in, labels)
        advice = writer.texts.choose_by_number if by_number else ""
        return Document.join([document, Document(as_list(labels)), Document(advice)])
    return Document(writer.texts.choose or "…") if document.blank else document


def last_pieces(text: Piece | None, reply: Reply, writer: Writer) -> list[Piece]:
    """The reply's last text, if it has any, and its files."""
    if writer.outside_window:  # Only one message, and only a template, is allowed.
        name = Document(reply.options.template["name"]) if reply.options.template else Document()
        text = text or (None if name.blank else writer.piece(reply, name, None, remove=False))
        whole = text and not (reply.source_failed or reply.lost_last_text or reply.shortfall)
        return [replace(text, template=reply.options.template)] if text and whole else []
    files = [
        Piece(reply.name, Document(file.name), len(file.name), in_stream=False, file=file)
        for file in reply.extras.files
    ]
    if text is None:
        return files
    text = replace(text, buttons=_native_buttons(reply, writer))
    # A later message would hide Meta's quick replies, and push any buttons out of sight.
    return [*files, text] if reply.extras.buttons and text.message_id is None else [text, *files]


def _native_buttons(reply: Reply, writer: Writer) -> Sequence[Button]:
    """None unless all of them fit."""
    buttons, limits = reply.extras.buttons, writer.capabilities
    labels = [Document(label).text for label in buttons.values()]
    longest = max((len(label.encode("utf-16-le")) // 2 for label in labels), default=0)
    if len(buttons) > limits.max_buttons or longest > limits.max_label_length:
        return ()
    offer = writer.offer_id(reply.name)
    # With no store to look a short id up in, the author's program gets its own id back.
    ids = [short_id(offer, n) for n in range(len(labels))] if writer.durable else buttons
    return tuple(map(Button, ids, labels, strict=True))
