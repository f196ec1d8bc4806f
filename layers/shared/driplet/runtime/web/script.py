"""The widget's modules and style sheets, as the one script that a site loads."""

import json
import re
from functools import cache
from pathlib import Path

_FOLDER = Path(__file__).with_name("widget")
# Each after those that it imports. They share one scope, so their top-level names must differ.
_MODULES = (
    *("dom", "labels", "storage", "server", "identity", "files", "drawing", "turn", "log"),
    *("history", "conversation", "composer", "chat", "bubble", "main"),
)
_LINKING = re.compile(r"^import .*\n|^export ", re.MULTILINE)


@cache
def widget_script() -> str:
    sheets = {path.stem: path.read_text("utf-8") for path in sorted(_FOLDER.glob("*.css"))}
    modules = ((_FOLDER / f"{name}.js").read_text("utf-8") for name in _MODULES)
    body = _LINKING.sub("", "\n".join(modules))
    return f'(() => {{\n"use strict";\nconst SHEETS = {json.dumps(sheets)};\n{body}}})();\n'
