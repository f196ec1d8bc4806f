"""An MCP server's tools and results, in the forms that every model provider takes."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Sequence

from mcp import types

from driplet.llm import ToolSpec

_MAX_NAME_CHARS = 64
_MAX_DESCRIPTION_CHARS = 4_000
# OpenAI and Anthropic refuse the whole request if a tool's schema has one of these at its top.
_REFUSED_AT_TOP = ("oneOf", "anyOf", "allOf", "not", "enum")


def specs_of(tools: Sequence[types.Tool], prefix: str) -> list[ToolSpec]:
    names = [re.sub(r"\W", "_", prefix + tool.name, flags=re.ASCII) for tool in tools]
    names = [name if name[:1].isalpha() else f"tool_{name}" for name in names]
    uses = Counter(names)
    specs = []
    for tool, name in zip(tools, names, strict=True):
        if len(name) > _MAX_NAME_CHARS or (uses[name] > 1 and name != prefix + tool.name):
            mark = f"_{zlib.crc32(tool.name.encode()):08x}"
            name = name[: _MAX_NAME_CHARS - len(mark)] + mark
        specs.append(_spec(name, tool))
    return specs


def _spec(name: str, tool: types.Tool) -> ToolSpec:
    schema = {"properties": {}, **tool.input_schema, "type": "object"}
    description = (tool.description or "").strip() or tool.title or name
    if rules := {key: schema.pop(key) for key in _REFUSED_AT_TOP if key in schema}:
        description += f"\n\nThe arguments must also match this JSON schema: {json.dumps(rules)}"
    return ToolSpec(name, description[:_MAX_DESCRIPTION_CHARS], schema)


def text_of(result: types.CallToolResult) -> str:
    pieces = list(map(_piece, result.content))
    has_text = any(isinstance(block, types.TextContent) for block in result.content)
    if result.structured_content is not None and not has_text:
        pieces.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(pieces) or "The tool gave no result."


def _piece(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[Content of type {block.type} is left out.]"
