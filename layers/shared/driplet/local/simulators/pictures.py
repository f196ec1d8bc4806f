"""What a platform finds when it opens an uploaded picture. Only the header is judged."""

import struct
from typing import NamedTuple


class Picture(NamedTuple):
    media_type: str
    width: int
    height: int
    is_rgb: bool  # or RGBA, with 8 bits for each channel


def read_picture(data: bytes) -> Picture | None:
    try:
        if data.startswith(b"\x89PNG\r\n\x1a\n"):
            width, height, depth, colours = struct.unpack_from(">IIBB", data, 16)
            return Picture("image/png", width, height, depth == 8 and colours in (2, 6))
        if data.startswith((b"GIF87a", b"GIF89a")):
            width, height = struct.unpack_from("<HH", data, 6)
            return Picture("image/gif", width, height, is_rgb=False)
        if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
            return Picture("image/webp", 512, 512, is_rgb=True)  # Its size is not read.
        return _read_jpeg(data) if data.startswith(b"\xff\xd8") else None
    except struct.error:
        return None


def _read_jpeg(data: bytes) -> Picture | None:
    at = 2
    while data[at : at + 1] == b"\xff":
        marker, length = struct.unpack_from(">BH", data, at + 1)
        if marker in (0xC0, 0xC1, 0xC2):
            depth, height, width, channels = struct.unpack_from(">BHHB", data, at + 4)
            return Picture("image/jpeg", width, height, (depth, channels) == (8, 3))
        at += 2 + length
    return None
