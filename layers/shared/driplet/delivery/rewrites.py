"""Makes the final text win over a preview edit that the platform may still apply.

No platform orders or cancels edits, so such a message gets its final text again, later.
"""

from collections.abc import Iterable

from driplet.chat.incoming import FinalText
from driplet.chat.target import Capabilities
from driplet.delivery.progress import Piece, Progress
from driplet.text import Document

# From the end of the reply to the first rewrite, and from that to the second.
REWRITE_DELAYS = (20.0, 160.0)


def doubted_texts(progress: Progress) -> tuple[FinalText, ...]:
    return tuple(
        FinalText(
            sent.message_id,
            sent.document.to_json(),
            progress.sent_with.get(sent.message_id, {}),
            sent.verbatim,
            sent.buttons,
        )
        for reply in progress.replies.values()
        for sent in reply.sent
        if sent.message_id is not None and sent.message_id in progress.doubted
    )


def rewrite_pieces(texts: Iterable[FinalText], capabilities: Capabilities) -> list[Piece]:
    return [
        Piece(
            "rewrite",
            Document.from_json(dict(text.document)),
            capabilities.max_text_length,
            text.message_id,
            options=text.sent_with,
            verbatim=text.verbatim,
            optional=True,
            buttons=text.buttons,
        )
        for text in texts
    ]
