"""A fault strikes the reply that it was aimed at, or says that it missed."""

import pytest
from playwright.sync_api import expect

from driplet.local.playground.strikes import FAULTS
from driplet.local.simulators import Outage, RateLimit
from tests.local.held import held_server
from tests.local.playground.pages import ask_all, pane, press, replies, type_in, until_idle, visit

pytestmark = pytest.mark.slow

HANDLERS = """
@bot.command("quiet")
async def quiet(ctx):
    await ctx.reply("That is all.")
    async for _ in ctx.ai.stream([{"role": "user", "content": "Held| back"}]):
        pass

@bot.when("Show me a list")
async def sample(ctx):
    await ctx.reply("First.")
    await ctx.stream(ctx.ai.stream([{"role": "user", "content": "Second.| Third."}]))
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with held_server(tmp_path_factory.mktemp("app"), HANDLERS) as stack:
        yield stack


@pytest.fixture(autouse=True)
def short_faults(monkeypatch):
    monkeypatch.setitem(FAULTS, "rate-limit", RateLimit(1))
    monkeypatch.setitem(FAULTS, "outage", Outage())


def statuses(page, view):
    return pane(page, view).locator("li:is(.limited, .failed) b")


def test_a_reply_survives_a_crash_an_outage_and_a_429(page, stack):
    ask_all(page, stack, "One.| Two.", "telegram")
    expect(replies(page, "telegram")).to_contain_text("One.")
    for name in ("Crash the worker", "Outage", "429"):
        press(page, name)
    stack.model.released = True
    until_idle(page)
    expect(replies(page, "telegram")).to_have_text(["One. Two."])
    expect(pane(page, "telegram").locator("li.crash")).to_have_count(1)
    expect(statuses(page, "telegram")).to_contain_text(["503", "429"])


def test_faults_pressed_together_all_strike_one_sample(page, stack):
    visit(page, stack, "whatsapp")
    page.evaluate("document.querySelectorAll('[data-fault]').forEach((each) => each.click())")
    expect(page.locator("#notice")).to_contain_text("The crash struck WhatsApp.")
    stack.model.released = True
    until_idle(page)
    for fault in ("The 429", "The outage"):
        expect(page.locator("#notice")).to_contain_text(f"{fault} struck WhatsApp.")
    expect(pane(page, "whatsapp").locator(".user")).to_have_count(1)
    expect(replies(page, "whatsapp")).to_have_text(["First.", "Second. Third."])


@pytest.mark.parametrize("fault", ["429", "Outage"])
def test_a_fault_that_meets_no_call_says_so_and_spares_the_next_reply(page, stack, fault):
    ask_all(page, stack, "/quiet", "telegram")
    expect(replies(page, "telegram")).to_have_text("That is all.")
    type_in(page, "Next.")
    expect(pane(page, "telegram").locator("li.webhook")).to_have_count(2)
    press(page, fault)
    expect(page.locator("#notice")).to_contain_text("is aimed at Telegram")
    stack.model.released = True
    expect(page.locator("#notice")).to_contain_text("missed Telegram")
    until_idle(page)
    expect(replies(page, "telegram")).to_have_text(["That is all.", "Next."])
    expect(statuses(page, "telegram")).to_have_count(0)


def test_a_crash_from_another_tab_shows_in_this_ones_calls(page, tabs, stack):
    ask_all(page, stack, "One.| Two.", "discord")
    expect(replies(page, "discord")).to_contain_text("One.")
    visit(other := tabs.new_page(), stack, "telegram")
    press(other, "Crash the worker")
    page.bring_to_front()
    expect(pane(page, "discord").locator("li.crash")).to_have_count(1)
    stack.model.released = True
    expect(replies(page, "discord")).to_have_text(["One. Two."])
