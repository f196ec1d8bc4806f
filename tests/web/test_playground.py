"""The playground in real browsers, on one dev server."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from driplet.local.playground.api import FAULTS
from driplet.local.simulators import Outage, RateLimit
from driplet.local.views import VIEWS
from tests.browsers import visitor
from tests.local.held import held_server
from tests.web.site import SECRET

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    real_slack = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_SIGNING_SECRET": "of-the-user"}
    with held_server(
        tmp_path_factory.mktemp("app"), WEB_TOKEN_SECRET=SECRET, **real_slack
    ) as stack:
        yield stack


@pytest.fixture
def page(browser, stack):
    stack.model.released = False
    with visitor(browser) as context:
        yield context.new_page()
        stack.model.released = True


def type_in(page, text, label="Message"):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def ask_all(page, stack, text, *only):
    if only:
        page.add_init_script(f"sessionStorage.chosen = {json.dumps(json.dumps(only))}")
    page.goto(stack.url)
    expect(page.locator("#picker button")).to_have_count(len(VIEWS))
    type_in(page, text, "Message for every channel shown")


def replies(page, view):
    return page.locator(f"[data-name={view}]").locator(".bot .text, .reply")


def test_one_message_is_answered_side_by_side_each_in_its_own_way(page, stack):
    ask_all(page, stack, "One <xmp>.| Two.")
    expect(page.locator("[data-name=telegram] .draft .text")).to_contain_text("One <xmp>.")
    expect(replies(page, "telegram-group")).to_have_text("One <xmp>.")
    expect(page.locator("[data-name=whatsapp] .message.typing")).to_be_visible()
    expect(replies(page, "web")).to_have_text("One <xmp>.")
    stack.model.released = True
    for view in ("telegram", "telegram-group", "whatsapp", "web"):
        expect(replies(page, view)).to_have_text(["One <xmp>. Two."])
    expect(page.get_by_label("Telegram group timeline")).to_contain_text("editMessageText200")
    page.get_by_role("button", name="Slack").click()
    expect(page.get_by_role("region", name="Slack")).to_contain_text("real credentials")


def test_each_pane_stops_as_its_app_does(page, stack):
    buttons = {"telegram": "Stop", "discord": "Stop", "telegram-group": "/stop"}
    ask_all(page, stack, "One.| Two.", *buttons)
    for view, label in buttons.items():
        expect(replies(page, view)).to_contain_text("One.")
        page.locator(f"[data-name={view}]").get_by_role("button", name=label, exact=True).click()
    expect(page.get_by_role("button", name="Stop all")).to_be_disabled()
    for view in buttons:
        expect(replies(page, view)).to_have_text(["One."])


def test_a_reply_survives_a_crash_an_outage_and_a_429(page, stack, monkeypatch):
    monkeypatch.setitem(FAULTS, "rate-limit", RateLimit(1))
    monkeypatch.setitem(FAULTS, "outage", Outage())
    ask_all(page, stack, "One.| Two.", "telegram")
    expect(replies(page, "telegram")).to_contain_text("One.")
    for button in ("Crash the worker", "Outage", "429"):
        with page.expect_response(lambda response: response.request.method == "POST"):
            page.get_by_role("button", name=button).click()
    stack.model.released = True
    expect(page.get_by_role("button", name="Stop all")).to_be_disabled()
    expect(replies(page, "telegram")).to_have_text(["One. Two."])
    expect(page.locator("[data-name=telegram] li.crash")).to_have_count(1)
    expect(page.locator("[data-name=telegram] li b")).to_contain_text(["503", "429"])


def test_the_playground_sends_a_file(page, stack):
    ask_all(page, stack, "Hello", "telegram")
    expect(replies(page, "telegram")).to_have_text(["Hello"])
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Attach").click()
    chooser.value.set_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"Bells"})
    expect(page.locator("[data-name=telegram] .log")).to_contain_text("📎 a.txt")
    expect(replies(page, "telegram").last).to_contain_text("Bells")


def test_an_edit_reloads_the_bot_and_a_mistake_shows_in_the_page(page, stack):
    app = Path(stack.settings["DRIPLET_APP"])
    source = app.read_text()
    ask_all(page, stack, "ping", "telegram")
    expect(page.locator(".bot:not(.draft) .text")).to_have_text("ping")
    app.write_text(f"{source}\nbot.oops()\n")
    expect(page.get_by_role("alert")).to_contain_text("no attribute 'oops'")
    app.write_text(f"{source}\n@bot.when('ping')\nasync def ping(ctx): await ctx.reply('pong')\n")
    expect(page.get_by_role("alert")).to_be_hidden()
    type_in(page, "ping", "Message for Telegram only")
    expect(replies(page, "telegram")).to_have_text(["ping", "pong"])
