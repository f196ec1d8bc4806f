"""A format and its limits: writes a Document, and says whether it fits one message."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, get_args

from driplet.text import telegram
from driplet.text.characters import first_grapheme, sendable, utf16_length
from driplet.text.dialects import DIALECTS
from driplet.text.document import Document, Span
from driplet.text.markup import write_markup

Format = Literal[
    "plain",
    "markdown",
    "source",
    "telegram",
    "telegram_rich",
    "whatsapp",
    "discord",
    "slack",
    "slack_markdown",
]
Unit = Literal["codepoints", "utf16"]

_WIDEST_LABEL = "😀" * 4


@dataclass(frozen=True, slots=True)
class Written:
    text: str
    entities: tuple[dict[str, Any], ...] = ()
    rich: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Layout:
    format: Format
    max_length: int
    max_bytes: int | None = None
    unit: Unit = "codepoints"

    def __post_init__(self) -> None:
        for name, value, choices in (("format", self.format, Format), ("unit", self.unit, Unit)):
            if value not in get_args(choices):
                raise ValueError(f"{name} must be one of {get_args(choices)}, not {value!r}.")
        _require_room("max_length", self.max_length, 2 if self.unit == "utf16" else 1)
        if self.max_bytes is not None:
            _require_room("max_bytes", self.max_bytes, 4)

    def write(self, document: Document, cursor: str = "") -> Written:
        cursor = sendable(cursor)
        written = _write_once(self, document.text, document.spans, cursor)
        if self.format in DIALECTS and self._load(written) > 1:
            # Where markup leaves no room for even one character, the text goes without it.
            first = document.slice(0, len(first_grapheme(document.text)))
            if self._load(self._write(first, cursor)) > 1:
                bare = Document(document.with_links_shown().text)
                # Slack's escapes stay whatever they cost, or the text could ping.
                slack = self.format in ("slack", "slack_markdown")
                return self._write(bare, cursor) if slack else Written(bare.text + cursor)
        return written

    def fits(self, document: Document, cursor: str = "") -> bool:
        too_long = len(document.text.strip()) > self.max_length and not document.blank
        if self.format == "telegram_rich" and telegram.surely_too_many_blocks(document):
            return False
        return not too_long and self.load(document.strip(), cursor) <= 1

    def spell_out(self, document: Document) -> Document:
        """With each link as text whose target leaves a message no room for its label."""
        links = [span for span in document.spans if span.kind == "link"]
        cramped = {
            target
            for target in {link.data for link in links}
            if not self.fits(Document(_WIDEST_LABEL, (Span("link", 0, 4, target),)))
        }
        return document.with_links_shown(link for link in links if link.data in cramped)

    def load(self, document: Document, cursor: str = "") -> float:
        """How full a message is by its tightest limit: above 1, it does not fit."""
        return self._load(self.write(document, cursor))

    def _write(self, document: Document, cursor: str) -> Written:
        if self.format == "source":
            return Written(document.text + cursor)
        if self.format == "telegram":
            text, entities = telegram.write_entities(document)
            return Written(text + cursor, entities)
        if self.format == "telegram_rich":
            return Written(document.text + cursor, rich=telegram.write_rich(document, cursor))
        return Written(write_markup(document, DIALECTS[self.format], cursor, self.max_length))

    def _load(self, written: Written) -> float:
        text = written.text
        loads = [(utf16_length(text) if self.unit == "utf16" else len(text)) / self.max_length]
        if self.max_bytes is not None:
            loads.append(len(text.encode()) / self.max_bytes)
        if self.format == "telegram":
            raw = text + "".join(entity.get("url", "") for entity in written.entities)
            loads.append(len(raw.encode()) / telegram.MOST_RAW_BYTES)
            loads.append(len(written.entities) / telegram.MOST_ENTITIES)
        if written.rich is not None:
            loads.append(len(text) / telegram.MOST_RICH_CHARS)
            loads.append(telegram.count_blocks(written.rich["blocks"]) / telegram.MOST_RICH_BLOCKS)
        return max(loads)


@lru_cache(maxsize=4)
def _write_once(layout: Layout, text: str, spans: tuple[Span, ...], cursor: str) -> Written:
    """A preview is measured for overflow, measured to be cut, and then sent."""
    return layout._write(Document(text, spans), cursor)


def _require_room(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise ValueError(
            f"{name} must be a whole number of at least {least}, "
            f"so that any character fits, not {value!r}."
        )
