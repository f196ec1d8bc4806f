"""What the functions print: logs, metrics and the bot's own notes. This is the owner's view."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

# Names the webhook that is being delivered, so that its log gives away the id of its turn.
delivering = ContextVar("delivering", default="")


@contextmanager
def labelled(label: str) -> Iterator[None]:
    token = delivering.set(label)
    try:
        yield
    finally:
        delivering.reset(token)


class Stamped(io.TextIOBase):
    """Stands in for stdout, and passes on each line with the time and `delivering` before it."""

    def __init__(self, keep: Callable[[str], object], clock: Callable[[], float]) -> None:
        self._keep, self._clock = keep, clock

    def write(self, text: str) -> int:
        for line in filter(None, text.split("\n")):
            self._keep(f"{self._clock():.3f}\t{delivering.get()}\t{line}\n")
        return len(text)


class Output:
    def __init__(self, lines: Iterable[str]) -> None:
        self.turn_by_webhook: dict[str, str] = {}
        self.metrics_by_turn: defaultdict[str, Counter[str]] = defaultdict(Counter)
        # The times of each event of each question.
        self.witnessed: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        for line in lines:
            at, webhook, text = line.split("\t", 2)
            with suppress(json.JSONDecodeError):
                self._read(float(at), webhook, json.loads(text))

    def _read(self, at: float, webhook: str, entry: dict[str, Any]) -> None:
        if "witnessed" in entry:
            self.witnessed[entry["witnessed"], entry["question"]].append(at)
            webhook = f"{entry['question']} job"
        if webhook and entry.get("turn"):
            self.turn_by_webhook.setdefault(webhook, entry["turn"])
        for group in entry.get("_aws", {}).get("CloudWatchMetrics", ()):
            for name in (metric["Name"] for metric in group["Metrics"]):
                amounts = entry[name] if isinstance(entry[name], list) else [entry[name]]
                self.metrics_by_turn[entry.get("turn", "")][name] += sum(amounts)
