"""Takes a safeguard away, to show that the checker notices."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from driplet.runtime import runner
from driplet.store import lease


def disable(safeguard: str, patch: Callable[[Any, str, Any], None] = setattr) -> None:
    if safeguard == "journal":

        async def nothing(self: lease.Lease) -> list[Any]:
            return []

        patch(lease.Lease, "read_journal", nothing)
    elif safeguard == "lease":
        # With one holder's name and one fence for all, every worker believes that it holds it.
        patch(runner, "acquire", lambda table, name, _, **how: lease.acquire(table, name, "anyone"))
        patch(lease, "secrets", SimpleNamespace(token_hex=lambda size: "anyone"))
