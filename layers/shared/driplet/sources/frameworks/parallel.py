"""Keeps apart the texts that a graph's nodes write at the same time."""

from collections.abc import Hashable

from driplet.sources.frameworks.output import Output

_NOBODY = object()


class ParallelTexts:
    """The first text streams, and the others wait for its end. A writer writes only one."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._streaming: Hashable = _NOBODY
        self._waiting: dict[Hashable, list[str]] = {}
        self._ended: set[Hashable] = set()

    def text(self, writer: Hashable, text: str) -> None:
        if writer == self._streaming:
            self._output.text(text)
        else:
            self._waiting.setdefault(writer, []).append(text)
            self._advance()

    def end(self, writer: Hashable) -> None:
        if writer == self._streaming:
            self._streaming = _NOBODY
            self._output.end_paragraph()
            self._advance()
        elif writer in self._waiting:
            self._ended.add(writer)

    def finish(self) -> None:
        while self._streaming is not _NOBODY:
            self.end(self._streaming)

    def _advance(self) -> None:
        while self._streaming is _NOBODY and self._waiting:
            writer = next(iter(self._waiting))
            self._output.end_paragraph()
            self._output.text("".join(self._waiting.pop(writer)))
            if writer in self._ended:
                self._ended.remove(writer)
                self._output.end_paragraph()
            else:
                self._streaming = writer
