"""A reply's frames as one reader gets them: as text, and on request also as steps to draw."""

from collections.abc import Sequence
from itertools import compress, count
from operator import ne

from driplet.channels.web import Frame, Part, as_markdown, parts_in
from driplet.text.sketch import Sketch
from driplet.text.steps import Step, plain_steps


class View:
    def __init__(self, name: str, *, draws: bool) -> None:
        """`name` is the conversation's, as the reader knows it."""
        self._name = name
        self._draws = draws
        self._text = ""
        # The same as the reader has it, which in a mixed bubble is with escapes.
        self._written = ""
        self._sketches: list[Sketch] = []
        self._drawn: list[Step] = []

    def of(self, frame: Frame) -> Frame:
        if frame["type"] not in ("token", "done"):
            return frame
        self._text = str(frame.get("fullText", self._text + str(frame.get("text"))))
        parts = parts_in(frame, self._text)
        shown = {k: v for k, v in frame.items() if k not in ("parts", "format", "text")}
        plain = {part.plain for part in parts if part.text}
        written = as_markdown(parts) if len(plain) > 1 else self._text
        if "text" in frame and written.startswith(self._written):
            shown["text"] = written[len(self._written) :]
        else:
            shown["fullText"] = written
        self._written = written
        if plain == {True}:
            shown["format"] = "plain"
        if frame["type"] == "done":
            shown |= extras(self._name, parts)
        if self._draws:
            shown["draw"] = self._change(parts)
        return shown

    def _change(self, parts: Sequence[Part]) -> Frame:
        self._sketches += (Sketch() for _ in parts[len(self._sketches) :])
        before, after = self._drawn, list[Step]()
        for part, sketch in zip(parts, self._sketches, strict=False):
            after += drawing(self._name, part, sketch)
        keep = next(
            compress(count(), map(ne, before, after, strict=False)), min(len(before), len(after))
        )
        self._drawn = after
        return {"keep": keep, "add": after[keep:]}


def drawing(name: str, part: Part, sketch: Sketch) -> list[Step]:
    text = plain_steps(part.text) if part.plain else sketch.steps(part.text, growing=part.growing)
    steps = {field: [(field, found), None] for field, found in extras(name, [part]).items()}
    files, buttons = steps.get("files", []), steps.get("buttons", [])
    # As in a chat, nothing comes between a question and its buttons.
    return [*files, *text, *buttons] if buttons else [*text, *files]


def extras(name: str, parts: Sequence[Part]) -> dict[str, object]:
    """The fields `files` and `buttons`, where there are any."""
    files = [
        {
            "name": file["name"],
            "mediaType": file["mediaType"],
            "size": file["size"],
            "path": f"/chat/files/{name}/{file['key']}",
        }
        for part in parts
        for file in part.files
    ]
    buttons = [button for part in parts for button in part.buttons]
    return {field: found for field, found in (("files", files), ("buttons", buttons)) if found}
