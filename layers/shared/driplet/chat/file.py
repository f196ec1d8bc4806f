"""A file that the bot sends."""

import hashlib
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

# In one reply.
MAX_SENT_FILES, MAX_SENT_BYTES = 10, 50 * 10**6
_MAX_NAME_CHARS = 200
# A name goes into headers and onto the user's disk. The last range would reverse its ending.
_UNFIT_FOR_A_NAME = re.compile(r'[\x00-\x1f\x7f/\\"\ud800-\udfff\u202a-\u202e\u2066-\u2069]')
# Python says audio/vnd.wave, which platforms and browsers do not know.
_WAV = {".wav": "audio/wav"}


def media_type_of(name: str) -> str:
    # Python's own table, so that a name has the same type on every machine.
    known = mimetypes.MimeTypes().types_map[True] | _WAV
    return known.get(name[name.rfind(".") :].lower(), "application/octet-stream")


@dataclass(frozen=True)
class File:
    """A picture or a document. The ending of its name says which."""

    data: bytes = field(repr=False)
    name: str = field(repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise TypeError(f"write File(data, name) with bytes, not {type(self.data).__name__}")
        name = self.name
        if not (isinstance(name, str) and 0 < len(name.strip()) <= len(name) <= _MAX_NAME_CHARS):
            raise ValueError(f"a file's name must be a str of 1 to {_MAX_NAME_CHARS} characters")
        if _UNFIT_FOR_A_NAME.search(name):
            raise ValueError("a file's name cannot hold a slash, a quote or a control character")
        if not 0 < len(self.data) <= MAX_SENT_BYTES:
            raise ValueError(
                f"a file must have 1 to {MAX_SENT_BYTES:,} bytes, not {len(self.data):,}"
            )

    @cached_property
    def media_type(self) -> str:
        return media_type_of(self.name)

    @cached_property
    def key(self) -> str:
        """Names its bytes while they are stored."""
        return hashlib.sha256(self.data).hexdigest()[:32]


@dataclass(frozen=True)
class FileRef:
    """How a journal or a transcript names a file, whose bytes are stored apart."""

    key: str
    name: str = field(repr=False)
    size: int
    # None until the bytes have been read back, and for good once they have expired.
    file: File | None = field(default=None, compare=False)

    @classmethod
    def to(cls, file: File) -> FileRef:
        return cls(file.key, file.name, len(file.data), file)


@dataclass(frozen=True)
class FileLimit:
    """A target takes files of these types up to this size. No types means any."""

    max_bytes: int
    media_types: tuple[str, ...] = ()


class FileRefused(ValueError):
    """The chat cannot take this file. The text holds no file name, as it is logged."""


def check_files(name: str, files: object) -> None:
    if not (isinstance(files, list | tuple) and all(isinstance(file, File) for file in files)):
        raise TypeError(f"{name} must be a list such as [File(data, 'invoice.pdf')]")
    if len(files) > MAX_SENT_FILES or sum(len(file.data) for file in files) > MAX_SENT_BYTES:
        raise ValueError(
            f"a reply takes {MAX_SENT_FILES} files, of {MAX_SENT_BYTES:,} bytes in all"
        )


def check_file(file: File, limits: Sequence[FileLimit]) -> None:
    kind = file.media_type
    sizes = [each.max_bytes for each in limits if kind in each.media_types or not each.media_types]
    if not sizes:
        known = ", ".join(name for each in limits for name in each.media_types)
        raise FileRefused(f"this chat takes {f'only {known}' if known else 'no files'}, not {kind}")
    if len(file.data) > max(sizes):
        raise FileRefused(
            f"this chat takes {kind} up to {max(sizes):,} bytes, not {len(file.data):,}"
        )
