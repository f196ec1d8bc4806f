"""The words in a message's voice notes."""

import asyncio
import logging

from driplet.chat.attachment import Attachment, AttachmentUnreadable
from driplet.chat.incoming import Message
from driplet.chat.wording import lines, note, quotation
from driplet.llm import AIError
from driplet.turn.store import Surroundings

logger = logging.getLogger(__name__)

_MAX_SPEECH_CHARS = 40_000
_UNHEARD = "[one more, which you cannot hear]"


def recordings_in(message: Message) -> list[Attachment]:
    return [file for file in message.attachments if file.kind in ("voice", "audio")]


async def speech_in(message: Message, surroundings: Surroundings) -> str:
    """Empty if nothing was understood."""
    recordings = recordings_in(message)
    heard = await asyncio.gather(*(_hear(file, surroundings) for file in recordings))
    # A music or audio file is seldom the sender's own words.
    words = (
        lines([note("heard in the audio"), quotation(text)]) if text and is_audio else text
        for text, is_audio in zip(heard, (f.kind == "audio" for f in recordings), strict=True)
    )
    return lines(text or _UNHEARD for text in words)[:_MAX_SPEECH_CHARS] if any(heard) else ""


async def _hear(file: Attachment, surroundings: Surroundings) -> str:
    try:
        return await surroundings.transcribe(file)
    except (AIError, AttachmentUnreadable) as error:
        logger.warning("A voice note is left out: %s", error)
        return ""
