"""Takes a safeguard away, to show that the checker notices."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from driplet.agent.tool_calls import ToolCalls
from driplet.runtime import runner
from driplet.store import lease
from driplet.store.files import FileBucket
from driplet.store.inbox import Inbox
from driplet.turn import offers

SAFEGUARDS = ("lease", "journal", "used-buttons", "confirmation", "waiting", "file-bytes")


def disable(safeguard: str, patch: Callable[[Any, str, Any], None] = setattr) -> None:
    if safeguard == "journal":

        async def nothing(self: lease.Lease) -> list[Any]:
            return []

        patch(lease.Lease, "read_journal", nothing)
    elif safeguard == "lease":
        # With one holder's name and one fence for all, every worker believes that it holds it.
        patch(runner, "acquire", lambda table, name, _, **how: lease.acquire(table, name, "anyone"))
        patch(lease, "secrets", SimpleNamespace(token_hex=lambda size: "anyone"))
    elif safeguard == "used-buttons":
        patch(offers, "_objection", lambda *_: None)
    elif safeguard == "confirmation":

        async def run(self: ToolCalls, tool: Any, use: Any) -> Any:
            return await self._call(use.tool, tool.prepare(use.arguments))

        patch(ToolCalls, "_want_confirmation", run)
    elif safeguard == "waiting":
        patch(Inbox, "hold", lambda inbox, event, delay=0, hold=Inbox.hold: hold(inbox, event))
    elif safeguard == "file-bytes":

        async def only_its_start(self: Any, conversation: str, key: str) -> bytes:
            return b"%PDF-1.7"

        patch(FileBucket, "get", only_its_start)
