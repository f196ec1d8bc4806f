"""Reading what a platform sent: JSON of unknown shape, signatures, commands and files."""

import hmac
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote_plus

from driplet.chat.attachment import Attachment, AttachmentKind, kind_of
from driplet.chat.buttons import ID_PREFIX
from driplet.chat.incoming import Message
from driplet.chat.wording import lines, note

# Ids become parts of database keys.
_MAX_ID_LENGTH = 400
_MAX_NAME_LENGTH = 200
_MAX_LINK_LENGTH = 2_000
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_COMMAND = re.compile(r"/(?P<name>\w{1,64})(?:@(?P<bot>\w+))?(?:\s+|$)")


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON allows and UTF-8 does not. UTF-16 offsets still hold."""
    return _SURROGATE.sub("\ufffd", text)


@dataclass(frozen=True, repr=False)
class Json:
    """A JSON value in which whatever is missing, or of the wrong type, reads as empty."""

    value: Any = None

    def __getitem__(self, key: str) -> Json:
        return Json(self.value.get(key) if isinstance(self.value, dict) else None)

    def __iter__(self) -> Iterator[Json]:
        return map(Json, self.value if isinstance(self.value, list) else ())

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def keys(self) -> list[str]:
        return list(self.value) if isinstance(self.value, dict) else []

    @property
    def first(self) -> Json:
        return next(iter(self), Json())

    @property
    def text(self) -> str:
        return encodable(self.value) if isinstance(self.value, str) else ""

    @property
    def id(self) -> str:
        """A string or an integer, as a string."""
        text = str(self.value) if type(self.value) is int else self.text
        return text if len(text) <= _MAX_ID_LENGTH else ""

    @property
    def integer(self) -> int | None:
        """An integer, also if it was written as a string."""
        match = _NUMBER.fullmatch(self.id)
        return int(match[0]) if match and not match[1] else None

    @property
    def number(self) -> float:
        """A finite number, also if it was written as a string, or else 0."""
        text = f"{self.value:f}" if isinstance(self.value, float) else self.id
        return float(text) if _NUMBER.fullmatch(text) else 0.0


def payload_of(body: bytes) -> Any:
    """A webhook's JSON: the whole body, or a form's one field `payload`. May raise `ValueError`."""
    is_form = body.startswith(b"payload=")
    return json.loads(unquote_plus(body.partition(b"=")[2].decode()) if is_form else body)


def same_secret(given: str, expected: str) -> bool:
    """Compare in constant time. A secret that is not set matches nothing."""
    return bool(expected) and hmac.compare_digest(
        given.encode(errors="surrogatepass"), expected.encode(errors="surrogatepass")
    )


def signed(signature: str, prefix: str, secret: str, data: bytes) -> bool:
    """Whether `signature` is `prefix` and then the hex HMAC-SHA256 of `data`."""
    digest = hmac.digest(secret.encode(), data, "sha256").hex()
    return bool(secret) and same_secret(signature, prefix + digest)


def command_addressee(text: str) -> str:
    """The "bot" of "/play@bot", in lower case, or "" if the text names none."""
    match = _COMMAND.match(text.lstrip())
    return (match["bot"] or "").lower() if match else ""


def with_command(message: Message) -> Message:
    """Fill in `command` and `argument` if the text is a command, which /etc/hosts is not."""
    text = message.text.strip()
    match = _COMMAND.match(text)
    if not match or message.kind != "text" or message.forwarded_from:
        return message
    name, argument = match["name"], text[match.end() :]
    return replace(
        message, text=f"/{name} {argument}".rstrip(), command=name.lower(), argument=argument
    )


def attachment(
    kind: AttachmentKind | None, media_type: str, name: str, *sources: str
) -> Attachment:
    """Without a kind, the media type decides."""
    media_type = media_type.partition(";")[0].strip().lower()[:_MAX_NAME_LENGTH]
    usable = tuple(source for source in sources if 0 < len(source) <= _MAX_LINK_LENGTH)
    return Attachment(kind or kind_of(media_type), media_type, name[-_MAX_NAME_LENGTH:], usable)


def as_quoted(files: Iterable[Attachment]) -> list[Attachment]:
    return [replace(file, quoted=True) for file in files]


def with_content(message: Message, files: Sequence[Attachment], details: str) -> Message:
    """With these files and details, and the kind that follows from them."""
    message = replace(message, attachments=tuple(files), details=details)
    if files:
        return replace(message, kind="photo" if len(message.photos) == len(files) else "file")
    return replace(message, kind="text" if message.text or details else "unreadable")


def as_tap(message: Message, button: str, under: str) -> Message:
    """A button that is not Driplet's own may stand for a command, as a menu's often does."""
    if not button.startswith(ID_PREFIX) and (read := with_command(message)).command:
        return read
    return replace(message, kind="text", button=button, button_message_id=under, mergeable=False)


def in_words(message: Message) -> str:
    """All that it shows, with a note in place of each file."""
    files = (note(each.kind, each.name) for each in message.attachments)
    return lines([*files, message.text, message.details])


def place(spot: Json, *names: str) -> str:
    coordinates = (f"{axis} {spot[axis].number}" for axis in ("latitude", "longitude"))
    return note("place", *names, *coordinates)


def link(words: str, url: str) -> str:
    return f"{words} ({url})" if url and url != words else words
