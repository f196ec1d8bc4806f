"""A message's files in the forms that a model takes, and word of those that it cannot have."""

import asyncio
import codecs
import logging
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from driplet.chat.attachment import MAX_FILE_BYTES, Attachment, AttachmentUnreadable
from driplet.chat.incoming import Message
from driplet.chat.texts import Texts
from driplet.chat.wording import lines, note, quotation
from driplet.llm import Image, Pdf

logger = logging.getLogger(__name__)

# As base64, this stays within the 5 MB that the strictest provider takes.
MAX_PHOTO_BYTES = 3_500_000
# For all of a turn's text files.
MAX_TEXT_CHARS = 100_000
# Apps label files wrongly or not at all, and models refuse a type that is wrong.
_IMAGE_STARTS = {
    "image/jpeg": rb"\xff\xd8\xff",
    "image/png": rb"\x89PNG",
    "image/gif": rb"GIF8",
    "image/webp": rb"(?s)RIFF....WEBP",
}
# Some web shops print a byte order mark or a line break first, which readers put up with.
_PDF_START = re.compile(rb"[\s\xef\xbb\xbf]{0,1024}(?=%PDF-)")
# These are not worth downloading.
_BINARY_TYPES = re.compile(r"image/(?!svg)|application/(vnd\.(?!ms-excel)|msword|.*zip|.*-compr)")


@dataclass
class Files:
    images: list[tuple[Attachment, Image]] = field(default_factory=list)
    pdfs: list[tuple[Attachment, Pdf]] = field(default_factory=list)
    texts: list[tuple[Attachment, str]] = field(default_factory=list)
    unread: list[Attachment] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.images or self.pdfs or self.texts)

    @property
    def in_words(self) -> str:
        """What follows the question."""
        contents = (
            lines([note("contents of the file", file.name), quotation(text)])
            for file, text in self.texts
        )
        unread = ", ".join(note(file.kind, file.name) for file in self.unread)
        warning = f"(You cannot see or hear {unread}. Answer the rest as well as you can.)"
        return "\n\n".join([*contents, *[warning] * bool(unread)])

    def give_up_some(self, *, texts_too: bool = False) -> bool:
        """For a model that refused them. More models take images than PDFs."""
        for group in (self.pdfs, self.texts if texts_too else [], self.images):
            if group:
                self.unread += (file for file, _ in group)
                group.clear()
                return True
        return False

    def notice(self, texts: Texts, *, answered: bool) -> str:
        kinds = {file.kind for file in self.unread}
        if kinds == {"photo"}:
            return texts.photo_unreadable
        if answered or "document" in kinds:
            return texts.file_unreadable if kinds else ""
        return texts.unreadable


async def read_files(message: Message, unheard: Sequence[Attachment] = ()) -> Files:
    files = Files(unread=[*unheard, *(f for f in message.attachments if f.kind == "video")])
    wanted = [file for file in message.attachments if file.kind in ("photo", "document")]
    shares = max(1, sum(file.kind == "document" for file in wanted))
    contents = await asyncio.gather(*(_read(file, shares) for file in wanted))
    for file, content in zip(wanted, contents, strict=True):
        if isinstance(content, Image):
            files.images.append((file, content))
        elif isinstance(content, Pdf):
            files.pdfs.append((file, content))
        elif content is None:
            files.unread.append(file)
        else:
            files.texts.append((file, content))
    return files


async def _read(file: Attachment, shares: int) -> Image | Pdf | str | None:
    try:
        if file.kind == "photo":
            return _image(await file.read(MAX_PHOTO_BYTES))
        if _BINARY_TYPES.match(file.media_type or mimetypes.guess_type(file.name)[0] or ""):
            raise AttachmentUnreadable("models take no file of this type")
        data = await file.read(MAX_FILE_BYTES // shares)
        if start := _PDF_START.match(data):
            return Pdf(file.name, data[start.end() :])
        return _text(data, MAX_TEXT_CHARS // shares)
    except AttachmentUnreadable as error:
        logger.warning("A %s is left out: %s", file.kind, error)
        return None


def _image(data: bytes) -> Image:
    for media_type, start in _IMAGE_STARTS.items():
        if re.match(start, data):
            return Image(media_type, data)
    raise AttachmentUnreadable("the photo is not a JPEG, PNG, GIF or WebP image")


def _text(data: bytes, max_chars: int) -> str:
    start = data[: 4 * max_chars + 4]
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = start.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    if "\0" in text:
        raise AttachmentUnreadable("the file is neither a PDF nor text")
    kept = text[:max_chars]
    rest = "\n[the rest is left out]" * (len(text) > max_chars)
    return (
        kept
        + rest
        + "\n[its encoding is unknown, so each \ufffd is a lost letter]" * ("\ufffd" in kept)
    )
