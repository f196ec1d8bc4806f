"""The real framework and MCP server, with Driplet's local stack, simulated Slack and demo model."""

import time
from pathlib import Path

import pytest

from driplet.local.stack import Stack
from tests.loopback import served

pytestmark = pytest.mark.slow


def test_a_mention_is_answered_from_the_handbook_in_its_thread():
    pytest.importorskip("agents", reason="`make test-frameworks` runs this")
    from handbook import server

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
    assert "Reading the handbook…" in str([call.payload for call in thread.calls])
