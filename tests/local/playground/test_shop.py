"""Buttons, files, timers and staff on the page, with a shop's bot."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from driplet.local.demo_model import DemoModel
from driplet.local.server import dev_server
from driplet.local.views import VIEWS
from tests.browsers import accessibility_faults
from tests.local import shop_bot
from tests.local.playground.pages import ask_all, button, pane, press, replies, type_in, until_idle

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def stack():
    model = DemoModel(tokens_per_second=1000)
    with dev_server(Path(shop_bot.__file__), {"STT_MODEL": "demo"}, model=model) as stack:
        yield stack


def test_every_pane_takes_a_tap_and_shows_a_picture_and_a_download(page, stack):
    page.set_viewport_size({"width": 2700, "height": 900})
    ask_all(page, stack, "/slots", *VIEWS)
    for view in VIEWS:
        expect(button(pane(page, view), "Tuesday")).to_be_visible()
    assert accessibility_faults(page) == []
    for view in VIEWS:
        button(pane(page, view), "Tuesday").click()
    for view in VIEWS:
        expect(pane(page, view)).to_contain_text("Booked for Tuesday.")
        expect(pane(page, view).locator("img")).to_have_js_property("naturalWidth", 2)
        link = pane(page, view).get_by_text("invoice.pdf", exact=True)
        expect(link).to_be_visible()
    href = pane(page, "slack").locator("a.download").get_attribute("href")
    download = page.request.get(stack.url + href)
    assert download.body() == shop_bot.INVOICE
    assert download.headers["content-disposition"].startswith("attachment")
    assert accessibility_faults(page) == []


def test_whatsapp_keeps_a_long_list_behind_one_button(page, stack):
    ask_all(page, stack, "/slots 5", "whatsapp")
    pane(page, "whatsapp").locator(".choices summary").click()
    button(page, "Friday").click()
    expect(pane(page, "whatsapp")).to_contain_text("Booked for Friday.")


def test_passing_time_fires_timers_and_closes_whatsapps_window(page, stack):
    ask_all(page, stack, "/remind 30", "telegram", "whatsapp", "web")
    for view in ("telegram", "whatsapp", "web"):
        expect(replies(page, view)).to_have_text("I will.")
    press(page, "+1 week")
    for view in ("telegram", "web"):
        expect(replies(page, view)).to_have_text(["I will.", "It has been 30 h."])
    expect(pane(page, "telegram").get_by_text("1 day 6 h later")).to_be_visible()
    expect(page.locator("#failures")).to_contain_text("on WhatsApp")
    expect(replies(page, "whatsapp")).to_have_text("I will.")
    expect(pane(page, "web").locator("li.failed")).to_have_count(0)
    expect(page.locator("#clock")).to_contain_text("ahead")


def test_an_answer_as_staff_pauses_the_bot_for_a_while(page, stack):
    ask_all(page, stack, "/slots", "whatsapp")
    expect(replies(page, "whatsapp")).to_have_text("Which day?")
    button(page, "As staff").click()
    type_in(page, "Ann here.", "Message for WhatsApp only")
    expect(page.locator(".message.staff .text")).to_have_text("Ann here.")
    expect(page.get_by_text("The bot is paused until")).to_be_visible()
    type_in(page, "/slots")
    expect(page.locator(".message.user")).to_have_count(2)
    until_idle(page)
    press(page, "+1 day")
    expect(page.get_by_text("The bot is paused until")).to_be_hidden()
    expect(replies(page, "whatsapp")).to_have_count(1)
    type_in(page, "/slots")
    expect(replies(page, "whatsapp")).to_have_count(2)


def test_a_recording_is_sent_as_a_voice_note(page, stack):
    ask_all(page, stack, "/slots", "telegram")
    expect(replies(page, "telegram")).to_have_text("Which day?")
    page.locator("#file").set_input_files(
        {"name": "a.ogg", "mimeType": "audio/ogg", "buffer": b"OggSTell me a story"}
    )
    expect(page.locator(".message.user audio")).to_have_count(1)
    expect(replies(page, "telegram").last).to_contain_text("The keeper of the rain")
