"""Logs for a person at a terminal."""

import logging
import re
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from driplet.runtime import telemetry

_DETAILS = ("channel", "outcome", "reason", "verdict", "user", "wait")
# Control characters but tab and newline, and those that reverse the text after them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = (_PACKAGE, Path(logging.__file__).parents[1])
# One message in the playground makes the same error on each channel, within about this long.
_REPEAT_SECONDS = 5.0


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


@dataclass(frozen=True)
class Raised:
    """An exception as the bot's author needs it: from their own code on, and with no secret."""

    summary: str
    # The last line of theirs that it passed.
    place: str
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        report = traceback.TracebackException.from_exception(error)
        own = [frame for frame in report.stack if _is_authors(Path(frame.filename))]
        place = ""
        if own:
            del report.stack[: report.stack.index(own[0])]
            place = (
                f"{short_path(Path(own[-1].filename))}, line {own[-1].lineno}, in {own[-1].name}"
            )
        summary = "".join(report.format_exception_only()).strip()
        trace = "".join(report.format()).strip()
        return cls(telemetry.redact(summary), place, telemetry.redact(trace))


def short_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _is_authors(file: Path) -> bool:
    is_library = "site-packages" in file.parts or any(map(file.is_relative_to, _LIBRARIES))
    return file.is_absolute() and not is_library


class _NoRepeats(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._seen_at: dict[Raised, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not (record.exc_info and record.exc_info[1]):
            return True
        raised, now = Raised.of(record.exc_info[1]), time.monotonic()
        first_seen = self._seen_at.setdefault(raised, now)
        if now - first_seen > _REPEAT_SECONDS:
            first_seen = self._seen_at[raised] = now
        return first_seen == now


class _Readable(logging.Formatter):
    def formatException(self, exc_info: Any) -> str:
        return Raised.of(exc_info[1]).trace if exc_info[1] else ""

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname}: " if record.levelno >= logging.WARNING else ""
        details = (f"{name}={value}" for name in _DETAILS if (value := vars(record).get(name)))
        return "  ".join([self.formatTime(record, "%H:%M:%S"), level + record.message, *details])

    def format(self, record: logging.LogRecord) -> str:
        return printable(telemetry.redact(super().format(record)))


@contextmanager
def readable_logs(level: int) -> Iterator[None]:
    """Lines on stderr, in place of the functions' JSON."""
    telemetry.start_logging()
    logger, handler = logging.getLogger("driplet"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Readable())
    handler.setLevel(level)
    handler.addFilter(_NoRepeats())
    before, logger.handlers = logger.handlers, [handler]
    try:
        yield
    finally:
        logger.handlers = before
