"""Writers for Telegram: text with entities, and rich messages. Neither has markup to break."""

import re
from itertools import islice
from typing import Any

from driplet.text.characters import is_blank, utf16_length
from driplet.text.document import RULE, Document, Node, Span, tree

Json = dict[str, Any]

MOST_ENTITIES = 100  # further ones are ignored
MOST_RAW_BYTES = 32768
MOST_RICH_CHARS = 32768
MOST_RICH_BLOCKS = 500
_MOST_RICH_COLUMNS = 20

_STYLE_TYPES = {"bold": "bold", "italic": "italic", "strike": "strikethrough"}
_ENTITY_TYPES = {
    **_STYLE_TYPES,
    "heading": "bold",
    "code": "code",
    "pre": "pre",
    "link": "text_link",
    "quote": "blockquote",
}
_BLOCK_KINDS = frozenset({"heading", "pre", "quote", "rule", "table"})
_BLANK_LINE = re.compile(r"\n{2,}")
_TABLE_FURNITURE = " \n:|+-"


def write_entities(document: Document) -> tuple[str, tuple[Json, ...]]:
    writer = _EntityWriter()
    writer.walk(tree(document), {})
    return "".join(writer.pieces), tuple(writer.entities)


class _EntityWriter:
    """Keeps to Telegram's nesting: quotes are flat, and nothing but a quote overlaps code."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.entities: list[Json] = []
        self._offset = 0
        self._growing: dict[Span, Json] = {}

    def walk(self, children: list[Node | str], active: dict[str, Span]) -> None:
        for child in children:
            if isinstance(child, str):
                self._write(child, active)
                continue
            name = _ENTITY_TYPES.get(child.span.kind)
            hidden = "pre" in active or (name == "code" and "text_link" in active)
            if name is None or name in active or hidden:
                self.walk(child.children, active)
            elif name in ("code", "pre"):
                quote = {key: span for key, span in active.items() if key == "blockquote"}
                self.walk(child.children, {**quote, name: child.span})
            else:
                self.walk(child.children, {**active, name: child.span})

    def _write(self, text: str, active: dict[str, Span]) -> None:
        if "pre" in active:
            text = text.replace("\t", "    ")  # Telegram would make each tab one space
        length = utf16_length(text)
        growing = {}
        for name, span in active.items():
            if (entity := self._growing.get(span)) is None:
                entity = {"type": name, "offset": self._offset, "length": 0}
                if span.data and name in ("text_link", "pre"):
                    entity["url" if name == "text_link" else "language"] = span.data
                self.entities.append(entity)
            entity["length"] += length
            growing[span] = entity
        self._growing = growing
        self._offset += length
        self.pieces.append(text)


def write_rich(document: Document, cursor: str) -> Json:
    """Block input, in which a string is only ever text: no HTML or image can come alive."""
    blocks = _blocks(tree(document, ignored=frozenset()), document.text, in_quote=False)
    if cursor and blocks and blocks[-1]["type"] == "paragraph":
        blocks[-1]["text"] = [blocks[-1]["text"], cursor]
    elif not is_blank(cursor):
        blocks.append({"type": "paragraph", "text": cursor})
    return {"blocks": blocks}


def count_blocks(blocks: list[Json]) -> int:
    return sum(1 + len(b.get("cells", ())) + count_blocks(b.get("blocks", [])) for b in blocks)


def surely_too_many_blocks(document: Document) -> bool:
    """Much cheaper than writing it: each heading and rule that shows anything is a block."""
    if len(document.spans) <= MOST_RICH_BLOCKS:
        return False
    blocks = (span for span in document.spans if span.kind in ("heading", "rule"))
    shown = (span for span in blocks if not is_blank(document.text[span.start : span.end]))
    return next(islice(shown, MOST_RICH_BLOCKS, None), None) is not None


def _blocks(children: list[Node | str], text: str, *, in_quote: bool) -> list[Json]:
    blocks: list[Json] = []
    run: list[Node | str] = []

    def end_paragraph() -> None:
        if run and isinstance(run[0], str):
            run[0] = run[0].lstrip("\n")
        if run and isinstance(run[-1], str):
            run[-1] = run[-1].rstrip("\n")
        if not all(is_blank(_text_of(part, text)) for part in run):
            blocks.append({"type": "paragraph", "text": _rich_text(run)})
        run.clear()

    for child in children:
        if isinstance(child, str):
            for index, piece in enumerate(_BLANK_LINE.split(child)):
                if index:
                    end_paragraph()
                run.append(piece)
        elif child.span.kind in _BLOCK_KINDS:
            end_paragraph()
            blocks += _block(child, text, in_quote=in_quote)
        else:
            run.append(child)
    end_paragraph()
    return blocks


def _block(node: Node, text: str, *, in_quote: bool) -> list[Json]:
    kind, _, _, data = node.span
    content = _text_of(node, text)
    if is_blank(content):
        return []  # Telegram refuses an empty block
    if kind == "heading":
        return [{"type": "heading", "text": _rich_text(node.children), "size": int(data)}]
    if kind == "pre":
        return [{"type": "pre", "text": content, **({"language": data} if data else {})}]
    if kind == "rule" and content == RULE:
        return [{"type": "divider"}]
    if kind == "table" and (cells := _table_cells(node, text)):
        return [{"type": "table", "cells": cells, "is_bordered": True}]
    inner = _blocks(node.children, text, in_quote=in_quote or kind == "quote")
    return [{"type": "blockquote", "blocks": inner}] if kind == "quote" and not in_quote else inner


def _table_cells(table: Node, text: str) -> list[list[Json]] | None:
    """The table's rows, or None if a native table could not show all of its text."""
    header: dict[int, Node] = {}
    rows: list[dict[int, Node]] = []
    labels: dict[str, str] = {}

    def collect(children: list[Node | str]) -> bool:
        for node in children:
            if isinstance(node, str):
                if node.strip(_TABLE_FURNITURE):
                    return False
                continue
            kind, start, end, column = node.span
            if kind == "label":
                header.setdefault(int(column), node)
                if labels.setdefault(column, text[start:end]) != text[start:end]:
                    return False
            elif kind == "cell":
                if not rows or rows[-1].setdefault(int(column), node) is not node:
                    return False
            else:
                if kind == "row":
                    rows.append({})
                if not collect(node.children):
                    return False
        return True

    if not collect(table.children):
        return None
    rows = [row for row in (header, *rows) if row]
    columns = 1 + max((max(row) for row in rows), default=_MOST_RICH_COLUMNS)
    if columns > _MOST_RICH_COLUMNS:
        return None
    return [[_table_cell(row.get(c), row is header) for c in range(columns)] for row in rows]


def _table_cell(node: Node | None, is_header: bool) -> Json:
    cell: Json = {"align": "left", "valign": "top"}
    if node:
        first = node.children[0] if len(node.children) == 1 else None
        # Most cells are one string, and a long table has tens of thousands.
        cell["text"] = first if isinstance(first, str) else _rich_text(node.children)
    return {**cell, "is_header": True} if is_header else cell


def _rich_text(children: list[Node | str]) -> Any:
    if len(children) == 1:
        return _rich_part(children[0])
    parts = [_rich_part(child) for child in children if child]
    return parts[0] if len(parts) == 1 else parts


def _rich_part(child: Node | str) -> Any:
    if isinstance(child, str):
        return child
    kind, inner = child.span.kind, _rich_text(child.children)
    if kind == "link":
        return {"type": "url", "text": inner, "url": child.span.data}
    if kind == "code" or kind in _STYLE_TYPES:
        return {"type": _ENTITY_TYPES[kind], "text": inner}
    return inner


def _text_of(part: Node | str, text: str) -> str:
    return part if isinstance(part, str) else text[part.span.start : part.span.end]
