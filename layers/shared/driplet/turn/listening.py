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
    words = map(_attributed, heard, recordings, strict=True)
    return lines(text or _UNHEARD for text in words)[:_MAX_SPEECH_CHARS] if any(heard) else ""


def _attributed(words: str, file: Attachment) -> str:
    """Set apart unless they are the sender's own, which a music or audio file's seldom are."""
    if not words or (file.kind == "voice" and not file.quoted):
        return words
    source = "the quoted or forwarded recording" if file.quoted else "the audio"
    return lines([note(f"heard in {source}"), quotation(words)])


async def _hear(file: Attachment, surroundings: Surroundings) -> str:
    try:
        return await surroundings.transcribe(file)
    except (AIError, AttachmentUnreadable) as error:
        logger.warning("A voice note is left out: %s", error)
        return ""
