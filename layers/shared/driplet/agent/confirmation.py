"""The question that a user must answer with Yes before a tool runs. No I/O."""

import json
import unicodedata
from collections.abc import Collection, Mapping
from string import Formatter
from typing import Any

from driplet.chat.texts import Texts

ASKED = (
    "Not run. The user is being shown Yes and No buttons, and only their Yes runs it. "
    "Unless a later result says otherwise, it has not run."
)
BEHIND_A_QUESTION = "Not run, because an earlier call waits for the user. Ask for it again later."
NOT_RUN = {
    "no": "Not run: the user answered No. Do not ask again unless they want it.",
    "other": "Not run: the user sent the message above in place of a Yes. Answer that message.",
    "expired": "Not run: the question expired before the user answered it.",
}
# Joiners are part of ordinary words and emoji.
_JOINERS = "\u200c\u200d"


def check_question(question: object, parameters: Collection[str] | None) -> None:
    """With `parameters` of None, any name may stand in braces."""
    if not isinstance(question, str | bool) or (isinstance(question, str) and not question.strip()):
        raise TypeError('confirm must be True, or a question such as "Cancel order {order}?"')
    for _, name, _, _ in Formatter().parse(question if isinstance(question, str) else ""):
        if name is not None and not (name in parameters if parameters is not None else name):
            raise TypeError(f"confirm has {{{name}}}, which is no parameter of the tool")


def question_for(tool: str, confirm: str | bool, arguments: Mapping[str, Any], texts: Texts) -> str:
    if isinstance(confirm, str):
        parts = Formatter().parse(confirm)
        return "".join(
            literal + ("" if name is None else _shown(arguments.get(name), spec or ""))
            for literal, name, spec, _ in parts
        )
    listed = (f"{_shown(name)}: {_shown(value)}" for name, value in arguments.items())
    return "\n".join([texts.confirm.replace("{tool}", tool.replace("_", " ")), *listed])


def _shown(value: Any, spec: str = "") -> str:
    """On one line, with nothing hidden: the model chose it, and may have been told to deceive."""
    if spec and type(value) in (int, float):
        text = format(value, spec)
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "".join(ascii(each)[1:-1] if _is_hidden(each) else each for each in text)


def _is_hidden(character: str) -> bool:
    is_control = unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
    return is_control and character not in _JOINERS
