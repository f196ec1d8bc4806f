"""Prints results as Markdown tables, and keeps the figures that have targets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from benchmarks.measures import Outcome

OUTCOME_COLUMNS = ("first s", "lag s", "tail s", "wait s", "freeze s", "calls", "429s", "text")


@dataclass
class Report:
    targets: list[tuple[str, str, str, str]] = field(default_factory=list)

    def at_most(self, measure: str, value: float, limit: float, unit: str = "") -> None:
        verdict = "met" if value <= limit else "MISSED"
        self.targets.append((measure, f"{value:.3g}{unit}", f"{limit:g}{unit}", verdict))

    def close(self) -> None:
        if self.targets:
            table("Targets", ("Measure", "Measured", "At most", ""), self.targets)


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(columns), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n## {title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths, strict=True)), "|", flush=True)


def outcome_cells(outcome: Outcome) -> tuple[object, ...]:
    waits = outcome.waits
    seconds = (waits.first, waits.lag, waits.tail, waits.wait, waits.freeze)
    return (*seconds, outcome.calls, outcome.earned_429s, ", ".join(outcome.flaws) or "clean")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}".replace("nan", "-")
    return f"{value:,}" if isinstance(value, int) else str(value)
