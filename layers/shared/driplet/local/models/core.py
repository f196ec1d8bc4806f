"""What the stand-ins share: a request's prompt, its signatures and its place in the cache."""

import json
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Protocol

from starlette.responses import Response

Json = dict[str, Any]

_TOOL_RESULTS = ("function_call_output", "tool_result")
_PDF_PARTS = ("file", "input_file", "document")
_MARKS = ("cache_control", "prompt_cache_breakpoint")


@dataclass(frozen=True)
class Thought:
    """Reasoning, which a script may yield. Each API streams it in its own way."""

    text: str


class Call(Protocol):
    """A tool call, which a script may yield. `driplet.testing.ToolCall` is one."""

    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def arguments(self) -> str: ...


Piece = str | Thought | Call


class Refusal(Exception):
    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.param = param
        self.code = code
        self.status = status


@dataclass
class ReceivedPrompt:
    """A request's blocks, as the model would read them. A token is four characters."""

    cap: int | None
    has_images: bool = False
    # Each message's role and text.
    lines: list[tuple[str, str]] = field(default_factory=list)
    # For each block, a digest of everything up to its end, and the tokens in that.
    prefixes: list[tuple[str, int]] = field(default_factory=lambda: [("", 0)])
    marks: list[int] = field(default_factory=list)
    has_pdfs: bool = False

    @property
    def tokens(self) -> int:
        return self.prefixes[-1][1]

    def add(self, role: str, block: Json) -> None:
        content = {name: value for name, value in block.items() if name not in _MARKS}
        is_image = "image" in content or "image" in str(content.get("type"))
        is_pdf = "document" in content or content.get("type") in _PDF_PARTS
        self.has_images |= is_image
        self.has_pdfs |= is_pdf
        digest, tokens = self.prefixes[-1]
        written = json.dumps(content)
        tokens += 1000 if is_image or is_pdf else len(content.get("text") or written) // 4 + 1
        self.prefixes.append((sha256(f"{digest}{role}{written}".encode()).hexdigest(), tokens))
        if len(content) < len(block):
            self.mark()
        if "text" in content:
            earlier = self.lines.pop()[1] + " " if self.lines and self.lines[-1][0] == role else ""
            self.lines.append((role, earlier + content["text"]))
        elif content.get("type") in _TOOL_RESULTS or "toolResult" in content:
            result = content.get("toolResult", content)
            parts = result.get("output") or result.get("content") or ""
            texts = [parts] if isinstance(parts, str) else [part.get("text", "") for part in parts]
            self.lines.append(("tool", " ".join(texts)))

    def mark(self) -> None:
        self.marks.append(len(self.prefixes) - 1)

    def sign(self, thought: str) -> str:
        """A signature that holds only for this thought, after exactly these blocks."""
        return sha256(ascii((self.prefixes[-1][0], thought)).encode()).hexdigest()

    def cached_tokens(self, cache: set[str], lookback: int | None) -> int:
        """Look up to `lookback` blocks behind each mark, then store the marks. None needs none."""
        marks = range(len(self.prefixes)) if lookback is None else self.marks
        near = (self.prefixes[max(mark - (lookback or 0), 0) : mark + 1] for mark in marks)
        hits = [tokens for prefixes in near for digest, tokens in prefixes if digest in cache]
        cache.update(self.prefixes[mark][0] for mark in marks)
        return max(hits, default=0)


@dataclass
class Outcome:
    """Filled in as the script runs. A token is one of its pieces."""

    prompt: ReceivedPrompt
    cached_tokens: int
    output_tokens: int = 0
    called: bool = False
    hit_cap: bool = False

    def reason(self, stop: str, calls: str, length: str) -> str:
        return length if self.hit_cap else calls if self.called else stop


class AnswerWriter(Protocol):
    """Frames one answer."""

    def start(self) -> Iterator[bytes]: ...
    def write(self, piece: Piece) -> Iterator[bytes]: ...
    def end(self) -> Iterator[bytes]: ...
    def fail(self, message: str) -> bytes: ...


class Api(Protocol):
    media_type: str = "text/event-stream"
    # See `Prompt.cached_tokens`.
    lookback: int | None = None

    def read(self, body: Json, headers: Json) -> ReceivedPrompt:
        """Raises `Refusal` for whatever the provider would refuse."""

    def too_long(self, prompt: ReceivedPrompt, limit: int) -> Refusal | None: ...
    def no_images(self) -> Refusal: ...
    def refuse(self, refusal: Refusal) -> Response: ...
    def writer(self, body: Json, outcome: Outcome) -> AnswerWriter: ...


async def frames(writer: AnswerWriter, pieces: AsyncIterator[Piece]) -> AsyncIterator[bytes]:
    yield b"".join(writer.start())
    try:
        async for piece in pieces:
            yield b"".join(writer.write(piece))
    except Exception as error:
        yield writer.fail(str(error))
    else:
        yield b"".join(writer.end())


def sse(data: Json, *, named: bool = False) -> bytes:
    name = f"event: {data['type']}\n" if named else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]
