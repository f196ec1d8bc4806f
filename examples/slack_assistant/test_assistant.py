"""The real framework and MCP server, with Driplet's local stack, simulated Slack and demo model."""

import asyncio
import time
from pathlib import Path

import pytest

from driplet.local.stack import Stack
from tests.loopback import served

pytestmark = pytest.mark.slow


def test_a_mention_is_answered_from_the_handbook_in_its_thread(monkeypatch):
    pytest.importorskip("agents", reason="`make test-frameworks` runs this")
    from handbook import server

    def status_was_shown():
        return "Reading the handbook…" in str([call.payload for call in thread.calls])

    async def call_tool_slowly(*arguments, call_tool=server.call_tool):
        """The status of a tool that has already answered is rightly skipped."""
        for _ in range(300):
            if not status_was_shown():
                await asyncio.sleep(0.1)
        return await call_tool(*arguments)

    monkeypatch.setattr(server, "call_tool", call_tool_slowly)
    app = Path(__file__).with_name("assistant.py")
    with (
        served(server.streamable_http_app()) as url,
        Stack(app, {"HANDBOOK_URL": f"{url}/mcp"}) as stack,
    ):
        thread = stack.sims["slack"].open_chat(group=True)
        # The demo model calls a tool when it is told to in these words, and repeats the result.
        stack.deliver(thread, thread.say('call search_handbook {"word": "holiday"}'))
        for _ in range(600):
            if thread.messages and not thread.streaming:
                break
            time.sleep(0.1)
    [answer] = thread.messages
    assert "28 days of holiday" in answer.shown and "receipts" not in answer.shown
    assert answer.reply_to == thread.thread_ts
    assert status_was_shown()
