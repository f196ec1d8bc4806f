"""Slack's native stream, as its pane and the terminal draw it."""

import io

import pytest
from playwright.sync_api import expect
from rich.console import Console

from driplet.local.terminal import open_session
from tests.local.held import held_server
from tests.local.playground.pages import ask_all, button, pane, replies, until_idle

pytestmark = pytest.mark.slow

HANDLERS = """
@bot.command("work")
async def work(ctx):
    async with ctx.live(can_stop=True) as reply:
        await reply.append("On it.")
        await reply.status("Searching")
        async for _ in ctx.ai.stream([{"role": "user", "content": "Held| back"}]):
            pass
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with held_server(tmp_path_factory.mktemp("app"), HANDLERS) as stack:
        yield stack


def test_a_status_is_a_task_card_and_slacks_own_button_stops_the_stream(page, stack):
    ask_all(page, stack, "/work", "slack")
    expect(pane(page, "slack").locator(".task.in_progress")).to_contain_text("Searching")
    expect(replies(page, "slack")).to_have_text("On it.")
    button(pane(page, "slack"), "Stop").click()
    until_idle(page)
    expect(button(pane(page, "slack"), "Stop")).to_be_hidden()
    expect(pane(page, "slack").locator("ol")).to_contain_text("chat.startStream")


def test_a_terminal_shows_a_task_card_while_it_runs(stack):
    class Terminal(io.StringIO):
        def write(self, text):
            stack.model.released |= "Searching (in progress)" in text
            return super().write(text)

    stack.model.released = False
    console = Console(file=Terminal(), force_terminal=True, _environ={"TERM": "xterm"})
    with open_session(stack.url, "slack", console) as session:
        session.ask("/work")
    assert "On it." in console.file.getvalue()
