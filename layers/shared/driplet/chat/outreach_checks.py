"""Checks for what starts a turn later, whether a handler, `POST /send` or a command asks."""

import json
import re

from driplet.chat.storable import as_json

LONGEST_DELAY = 30 * 86_400
MAX_SEND_CHARS = 40_000
MAX_DATA_CHARS = 32_000
JOB_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_CONVERSATION = re.compile(r"[a-z]{1,20}:[!-~]{1,900}")


def checked_seconds(name: str, seconds: object) -> float:
    if type(seconds) not in (int, float) or not isinstance(seconds, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {type(seconds).__name__}")
    if not 0 <= seconds <= LONGEST_DELAY:
        raise ValueError(f"{name} must be from 0 to {LONGEST_DELAY:,} seconds, which is 30 days")
    return seconds


def checked_conversation(key: object) -> str:
    if not (isinstance(key, str) and _CONVERSATION.fullmatch(key)):
        raise ValueError("a conversation is written CHANNEL:CHAT, such as telegram:12345")
    return key


def checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"the text must be a str, not {type(text).__name__}")
    if len(text) > MAX_SEND_CHARS:
        raise ValueError(f"the text has {len(text):,} characters; the limit is {MAX_SEND_CHARS:,}")
    return text


def checked_data(data: object) -> object:
    """A copy, as the job will get it."""
    return json.loads(as_json(data, "a job's data", MAX_DATA_CHARS))
