"""A file that came with a message."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

AttachmentKind = Literal["photo", "voice", "audio", "video", "document"]

# Telegram gives a bot nothing larger.
MAX_FILE_BYTES = 20 * 2**20
# In one turn.
MAX_FILES = 10
PHOTO_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


class AttachmentUnreadable(Exception):
    """The file is too large, gone, or out of reach. The text holds no link and no file name."""


@dataclass(frozen=True)
class Attachment:
    kind: AttachmentKind
    # As the sender's app claims, without parameters. Empty if the platform does not say.
    media_type: str = ""
    name: str = field(default="", repr=False)
    # The platform's id or signed link, then those of smaller copies.
    sources: tuple[str, ...] = field(default=(), repr=False)
    # It is from a message that the sender replied to, or forwarded beside their own.
    quoted: bool = False
    # Set while a turn runs.
    download: Callable[[int], Awaitable[bytes]] | None = field(
        default=None, repr=False, compare=False
    )

    async def read(self, max_bytes: int = MAX_FILE_BYTES) -> bytes:
        """Download it, waiting out a short outage, or raise `AttachmentUnreadable`."""
        if self.download is None:
            raise AttachmentUnreadable("a file can be read only by its message's handler")
        return await self.download(min(max_bytes, MAX_FILE_BYTES))


def kind_of(media_type: str) -> AttachmentKind:
    if media_type in PHOTO_TYPES:
        return "photo"
    families: dict[str, AttachmentKind] = {"audio": "audio", "video": "video"}
    return families.get(media_type.partition("/")[0], "document")


def too_large(max_bytes: int) -> AttachmentUnreadable:
    return AttachmentUnreadable(f"the file is larger than {max_bytes} bytes")
