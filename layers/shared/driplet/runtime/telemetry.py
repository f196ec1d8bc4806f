"""JSON logs that carry the turn's id and no secret, and embedded metrics."""

import json
import logging
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

from aws_lambda_powertools import Logger
from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter
from aws_lambda_powertools.metrics import EphemeralMetrics

from driplet.runtime.secrecy import URL_PASSWORD
from driplet.runtime.settings import Settings

NAMESPACE = "Driplet"
# Each one is billed by the month, so there is one dimension, the stack, and no more.
METRIC_UNITS = {
    "TurnsAnswered": "Count",
    "TurnsFailed": "Count",
    "TurnsRefused": "Count",
    "TurnsCapped": "Count",
    "DailyCapReached": "Count",
    "TimeToFirstText": "Seconds",
    "ReplyTime": "Seconds",
    "PlatformCalls": "Count",
    "RateLimits": "Count",
    "StepDowns": "Count",
    "DeferredSends": "Count",
    "RepeatedSends": "Count",
    "OutboxAge": "Seconds",
    "BillableMessages": "Count",
    "UndeliveredMessages": "Count",
    "ModelInputTokens": "Count",
    "ModelOutputTokens": "Count",
    "ModelCachedTokens": "Count",
    "ModelErrors": "Count",
    "RefusedSignatures": "Count",
    "WebhookErrors": "Count",
}

_turn: ContextVar[str] = ContextVar("turn", default="")
_secrets: set[str] = set()
_BLANK = "[secret]"


def configure(settings: Settings) -> None:
    # Rotated ones stay hidden too: they may still be valid.
    _secrets.update(spelling for secret in settings.secrets() for spelling in _spellings(secret))
    _Formatter.shows_error_text = settings.get("LOG_ERROR_TEXT", "").lower() == "true"


def redact(text: str) -> str:
    # Longest first, or a secret that holds a shorter one would be left half visible.
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, _BLANK)
    return URL_PASSWORD.sub(_without_password, text)


def _spellings(secret: str) -> set[str]:
    """As it stands, in a URL or a repr, and each of those in JSON."""
    raw = secret.encode(errors="replace")
    plain = {secret, repr(secret)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw)}
    in_json = (json.dumps(text, ensure_ascii=only) for text in plain for only in (True, False))
    return plain | {text[1:-1] for text in in_json}


def _without_password(url: re.Match[str]) -> str:
    start, end = url.span(1 if url[1] else 2)
    return url.string[url.start() : start] + _BLANK + url.string[end : url.end()]


def current_turn() -> str:
    return _turn.get()


@contextmanager
def logging_turn(turn: str) -> Iterator[None]:
    token = _turn.set(turn)
    try:
        yield
    finally:
        _turn.reset(token)


class _Formatter(LambdaPowertoolsFormatter):
    shows_error_text = False

    def formatException(self, exc_info: Any) -> str:
        """In a turn, any error's text may quote the user, so only Driplet's and AWS's is kept."""
        if not _turn.get() or _Formatter.shows_error_text:
            return super().formatException(exc_info)
        chain: list[BaseException] = []
        error = exc_info[1]
        while error is not None and error not in chain:
            chain.append(error)
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        return "\nWhich led to:\n".join(map(_without_text, reversed(chain)))

    def serialize(self, log: dict) -> str:  # type: ignore[type-arg, override]
        if turn := _turn.get():
            log["turn"] = turn
        log.pop("stack_trace", None)  # It repeats the exception.
        return redact(json.dumps(log, default=str, separators=(",", ":")))


def _without_text(error: BaseException) -> str:
    kind = type(error)
    trusted = kind.__module__.startswith(("driplet.", "botocore."))
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"{frames}{kind.__name__}" + (f": {error}" if trusted else "")


@cache
def start_logging() -> None:
    """Every module's logger is a child of this one."""
    Logger(service="driplet", logger_formatter=_Formatter())
    logging.getLogger("driplet").propagate = False


def emit_metrics(stack: str, amounts: Mapping[str, float], channel: str) -> None:
    metrics = EphemeralMetrics(namespace=NAMESPACE, service=stack)
    for name, amount in amounts.items():
        metrics.add_metric(name, METRIC_UNITS[name], amount)
    metrics.add_metadata("channel", channel)
    metrics.add_metadata("turn", _turn.get())
    metrics.flush_metrics()
