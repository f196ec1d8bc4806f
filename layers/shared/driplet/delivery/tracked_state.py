"""`ctx.state`, and what code did to it, for a rerun that skips that code. No I/O."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

# By key: a list of its new value, or an empty one if it was removed.
Changes = Mapping[str, Sequence[Any]]


@dataclass
class TrackedState:
    values: dict[str, Any] = field(default_factory=dict)
    # By key: the rank of the changes that last set it.
    _ranks: dict[str, int] = field(default_factory=dict)

    def snapshot(self) -> dict[str, Any]:
        copy: dict[str, Any] = {}
        with suppress(TypeError, ValueError, RuntimeError):  # The end of the turn reports it.
            copy = json.loads(json.dumps(self.values))
        return copy

    def changes_since(self, before: Mapping[str, Any]) -> Changes:
        after = self.snapshot()
        changed = {k: [now] for k, now in after.items() if k not in before or before[k] != now}
        return changed | {key: [] for key in before if key not in self.values}

    def apply(self, changes: Changes, rank: int | None = None) -> None:
        """Steps that ran side by side may be replayed in another order, so the higher rank wins."""
        for key, new in changes.items():
            if rank is not None:
                if self._ranks.get(key, -1) > rank:
                    continue
                self._ranks[key] = rank
            if new:
                self.values[key] = deepcopy(new[0])
            else:
                self.values.pop(key, None)
