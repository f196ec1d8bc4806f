"""The playground in real browsers, on one dev server with Slack set up as a real channel."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from driplet.local.views import VIEWS
from tests.browsers import accessibility_faults
from tests.local.held import held_server
from tests.local.playground.pages import (
    PHONE,
    TO_ALL,
    ask_all,
    button,
    pane,
    press,
    replies,
    type_in,
    until_idle,
    visit,
)

pytestmark = pytest.mark.slow

HANDLERS = """
@bot.command("soon")
async def soon(ctx):
    await ctx.later("tale", 1)

@bot.job("tale")
async def tale(ctx):
    await ctx.stream(ctx.ai.stream([{"role": "user", "content": "Once.| Twice."}]))

@bot.command("boom")
async def boom(ctx):
    raise ValueError("no <b>bikes</b>")
"""
SIMULATED = [view for view in VIEWS if view not in ("slack", "web")]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    real_slack = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_SIGNING_SECRET": "of-the-user"}
    with held_server(tmp_path_factory.mktemp("app"), HANDLERS, **real_slack) as stack:
        yield stack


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


def test_stop_all_stops_hidden_panes_and_waiting_messages_and_ends_typing(page, stack):
    ask_all(page, stack, "One.| Two.", *SIMULATED, "web")
    for view in ("telegram", "telegram-group", "discord", "web"):
        expect(replies(page, view)).to_contain_text("One.")
    for view in ("whatsapp", "messenger", "instagram"):
        expect(pane(page, view).locator(".message.typing")).to_be_visible()
    type_in(page, "Waiting.")
    for view in SIMULATED:
        expect(pane(page, view).locator("li.webhook")).to_have_count(2)
    expect(pane(page, "web").locator("li.queued")).to_have_count(1)
    for title in ("Telegram", "Web"):
        button(page, title).click()
    press(page, "Stop all")
    until_idle(page)
    expect(page.locator(".message.typing")).to_have_count(0)
    expect(page.locator(".bot .text, .reply").filter(has_text="Waiting.")).to_have_count(0)
    assert all(request.disconnected for request in stack.model.requests[-len(SIMULATED) :])


def test_stop_all_stops_a_reply_that_the_bot_started(page, stack):
    ask_all(page, stack, "/soon", "telegram", "web")
    for view in ("telegram", "web"):
        expect(replies(page, view).last).to_contain_text("Once.")
    press(page, "Stop all")
    until_idle(page)
    assert all(request.disconnected for request in stack.model.requests[-2:])


def test_a_second_tap_on_stop_all_wipes_nothing(phone, stack):
    ask_all(phone, stack, "One.| Two.", "telegram")
    expect(replies(phone, "telegram")).to_contain_text("One.")
    place = button(phone, "Stop all").bounding_box()
    press(phone, "Stop all")
    until_idle(phone)
    assert button(phone, "Stop all").bounding_box() == place
    for answer, left in (("dismiss", 1), ("accept", 0)):
        phone.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        button(phone, "New chat").click()
        expect(replies(phone, "telegram")).to_have_count(left)


def test_on_a_phone_every_control_is_on_screen_and_big_enough(phone, stack):
    visit(phone, stack)
    seen = set()
    for opener in phone.locator(".opener").all():
        opener.click()
        for control in phone.locator(":is(.top, .controls) :is(button, input):visible").all():
            box, name = control.bounding_box(), control.inner_text()
            assert min(box["width"], box["height"]) >= 44, name
            assert 0 <= box["x"] <= PHONE["width"] - box["width"], name
            assert 0 <= box["y"] <= PHONE["height"] - box["height"], name
            seen.add(name)
    assert seen >= {view.title for view in VIEWS.values()} | {"429", "Crash the worker", "+1 day"}


def test_a_handlers_exception_is_shown_once_with_its_place(page, stack):
    ask_all(page, stack, "/boom", "telegram", "discord", "web")
    line = Path(stack.settings["DRIPLET_APP"]).read_text().count("\n")
    for title in ("Telegram", "Discord", "Web"):
        expect(page.locator("#failures summary")).to_contain_text(title)
    expect(page.locator("#failures summary")).to_contain_text("ValueError: no <b>bikes</b>")
    expect(page.locator("#failures summary")).to_contain_text(f"bot.py, line {line}, in boom")
    type_in(page, "Fine.")
    expect(replies(page, "telegram").last).to_have_text("Fine.")
    expect(page.locator("#failures")).to_be_hidden()


@pytest.mark.parametrize("field", [TO_ALL, "Message for Discord only"])
def test_typed_text_is_kept_when_a_send_fails(page, stack, field):
    visit(page, stack, "discord")
    type_in(page, "a" * 6001, field)
    expect(page.locator("#notice")).to_contain_text("Not sent to Discord: Discord lets a user")
    expect(page.get_by_label(field)).to_have_value("a" * 6001)
    page.route("**/say", lambda route: route.abort())
    type_in(page, "Hello?", field)
    expect(page.locator("#notice")).to_contain_text("the dev server did not answer")
    expect(page.get_by_label(field)).to_have_value("Hello?")


def test_the_eighth_tab_works(tabs, stack):
    for _ in range(8):
        visit(page := tabs.new_page(), stack, "telegram")
    type_in(page, "Still here.")
    expect(replies(page, "telegram")).to_have_text("Still here.")


@pytest.mark.parametrize("size", [{"width": 2700, "height": 900}, PHONE], ids=["wide", "phone"])
def test_both_themes_pass_the_accessibility_check(page, stack, size):
    page.set_viewport_size(size)
    ask_all(page, stack, "**A** [link](https://example.com) and `code`", *VIEWS)
    for view in SIMULATED:
        expect(replies(page, view)).to_contain_text("code")
    until_idle(page)
    type_in(page, "/boom")
    expect(page.locator("#failures")).to_be_visible()
    until_idle(page)
    backgrounds = set()
    for theme in ("light", "dark"):
        # Firefox cannot be told which theme its user prefers.
        page.evaluate("theme => (document.documentElement.style.colorScheme = theme)", theme)
        backgrounds.add(page.evaluate("getComputedStyle(document.documentElement).backgroundColor"))
        assert accessibility_faults(page) == []
    assert len(backgrounds) == 2


def test_a_file_goes_with_its_caption(page, stack):
    visit(page, stack, "telegram")
    page.get_by_label(TO_ALL).fill("Price?")
    with page.expect_file_chooser() as chooser:
        button(page, "Attach").click()
    chooser.value.set_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"Bells"})
    expect(pane(page, "telegram").locator(".user .download")).to_contain_text("a.txt")
    expect(replies(page, "telegram")).to_contain_text("Price?")
    expect(replies(page, "telegram")).to_contain_text("Bells")


def test_an_edit_reloads_the_bot_and_a_mistake_shows_in_the_page(page, stack, request):
    app = Path(stack.settings["DRIPLET_APP"])
    source = app.read_text()
    request.addfinalizer(lambda: app.write_text(source))  # The next browser has the same server.
    ask_all(page, stack, "ping", "telegram")
    expect(page.locator(".bot:not(.draft) .text")).to_have_text("ping")
    app.write_text(f"{source}\nbot.oops()\n")
    expect(page.locator("#problem")).to_contain_text("no attribute 'oops'")
    app.write_text(f"{source}\n@bot.when('ping')\nasync def ping(ctx): await ctx.reply('pong')\n")
    expect(page.locator("#problem")).to_be_hidden()
    type_in(page, "ping", "Message for Telegram only")
    expect(replies(page, "telegram")).to_have_text(["ping", "pong"])
