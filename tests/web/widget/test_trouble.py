"""Lost connections, reloads, slow requests and stops."""

import pytest
from playwright.sync_api import expect

from tests.local.held import eventually

pytestmark = pytest.mark.slow
POSTS = "**/chat?*"


def hold(tab, pattern):
    """Requests that are taken and never answered, until the test lets them through."""
    held = []
    tab.page.route(pattern, lambda route: held.append(route))
    return held


def until(tab, check):
    eventually(lambda: tab.page.wait_for_timeout(1) or check())


@pytest.mark.parametrize("reloads", [False, True])
def test_a_reply_is_joined_again_however_long_the_network_was_away(tab, model, reloads):
    tab.page.clock.install()
    tab.visit().type("Before.| After.")
    expect(tab.replies).to_have_text(["Before."])
    tab.page.route("**/chat/**", lambda route: route.abort())
    tab.page.evaluate("dispatchEvent(new Event('offline'))")
    for _ in range(20):
        expect(tab.notes).to_have_text(["Reconnecting…"])
        tab.page.clock.fast_forward(10_000)
    model.released = True
    if reloads:
        tab.visit()
        expect(tab.notes).to_have_text(["Reconnecting…"])
    tab.page.unroute("**/chat/**")
    tab.shows(["Before.| After."], ["Before. After."])
    expect(tab.notes).to_have_count(0)
    assert len(model.requests) == 1


def test_a_stream_that_falls_silent_is_joined_again(tab, model):
    tab.page.clock.install()
    tab.visit().type("Before.| After.")
    expect(tab.replies).to_have_text(["Before."])
    tab.page.clock.fast_forward(21_000)
    until(tab, lambda: tab.page.evaluate("framesSeen.filter(f => f.type == 'start').length") == 2)
    model.released = True
    expect(tab.page.get_by_role("status")).to_have_text("Before. After.")


@pytest.mark.parametrize("arrives", [False, True])
def test_a_reload_just_after_send_gets_one_answer(tab, model, arrives):
    # The page never learns whether the server got it.
    tab.visit().page.evaluate(
        """arrives => {
          const real = fetch;
          fetch = (url, options) => options.method != "POST" ? real(url, options) :
            new Promise(() => { window.posted = true; if (arrives) real(url, options) });
        }""",
        arrives,
    )
    tab.type("Once.")
    until(tab, lambda: tab.page.evaluate("window.posted") and len(model.requests) == arrives)
    tab.visit().shows(["Once."], ["Once."])
    expect(tab.problems).to_have_count(0)
    assert len(model.requests) == 1


def test_a_reload_before_a_guest_has_a_token_keeps_the_message(tab, shop, model):
    shop.user = None
    held = hold(tab.visit(guests=True), "**/chat/guest")
    tab.type("Once.")
    until(tab, lambda: held)
    tab.page.route("**/chat/guest", lambda route: route.continue_())
    expect(tab.visit(guests=True).problems).to_have_text(["This was not sent."])
    tab.button("Try again").click()
    tab.shows(["Once."], ["Once."])
    assert len(model.requests) == 1


def test_a_delayed_request_is_not_overtaken(tab, model):
    held = hold(tab.visit(), POSTS)
    for text in ("One.", "Two."):
        tab.type(text)
    until(tab, lambda: held)
    tab.page.evaluate("chat.refresh()")
    assert len(held) == 1
    held[0].continue_()
    until(tab, lambda: len(held) == 2)
    held[1].continue_()
    tab.shows(["One.", "Two."], ["One.", "Two."])
    assert [each.body["messages"][-1]["content"] for each in model.requests] == ["One.", "Two."]


def test_a_server_that_never_answers_is_named_and_nothing_typed_is_lost(tab):
    tab.page.clock.install()
    held = hold(tab.visit(), POSTS)
    for text in ("One.", "Two."):
        tab.type(text)
    tab.box.fill("Half of thr")
    until(tab, lambda: held)
    tab.page.clock.fast_forward(21_000)
    expect(tab.problems).to_contain_text(["not answering"] * 2)
    expect(tab.dots).to_have_count(0)
    tab.page.route(POSTS, lambda route: route.continue_())
    tab.button("Try again").last.click()
    tab.shows(["One.", "Two."], ["One.", "Two."])
    expect(tab.visit().box).to_have_value("Half of thr")


def test_stop_works_while_the_server_is_silent(tab, model):
    tab.page.clock.install()
    held = hold(tab.visit(), POSTS)
    tab.type("One.")
    until(tab, lambda: held)
    tab.button("Stop").click()
    expect(tab.notes).to_have_text(["Stopped"])
    expect(tab.dots).to_have_count(0)
    tab.page.clock.fast_forward(21_000)
    expect(tab.button("Try again")).to_be_visible()
    tab.page.route(POSTS, lambda route: route.continue_())
    tab.ask("Two.")
    assert len(model.requests) == 1
    tab.button("Try again").click()
    tab.shows(["Two.", "One."], ["Two.", "One."])


def test_stop_reaches_eight_waiting_messages_and_leaves_its_mark(tab, model):
    tab.visit().type("So far.| Never.")
    expect(tab.replies).to_have_text(["So far."])
    for number in range(7):
        tab.type(f"|{number}")
    until(tab, lambda: tab.page.evaluate("framesSeen.filter(f => f.type == 'queued').length") == 7)
    tab.button("Stop").click()
    until(tab, lambda: tab.page.evaluate("framesSeen.filter(f => f.stopped).length") == 8)
    assert model.requests[0].disconnected
    for shown in (lambda: tab, tab.visit):
        expect(shown().notes).to_have_text(["Stopped"] * 8)
        expect(tab.replies).to_have_text(["So far."])


def test_waiting_messages_are_answered_in_order_even_after_a_reload(tab, model):
    texts = ["One.|", "Two.", "Three."]
    tab.visit()
    for text in texts:
        tab.type(text)
    until(tab, lambda: tab.page.evaluate("framesSeen.filter(f => f.type == 'queued').length") == 2)
    expect(tab.visit().asked).to_have_text(texts)
    model.released = True
    tab.shows(texts, ["One.", "Two.", "Three."])


def test_the_stop_button_works_by_keyboard_on_a_phone(tab, model):
    tab.page.set_viewport_size({"width": 320, "height": 560})
    tab.visit().type("a" * 200 + ".| Never.")
    expect(tab.replies).to_contain_text("aaa")
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 320
    tab.page.keyboard.press("Tab")
    tab.page.keyboard.press("Enter")
    expect(tab.button("Stop")).to_be_hidden()
    expect(tab.box).to_be_focused()
    until(tab, lambda: model.requests[-1].disconnected)


def test_a_refused_message_says_why_and_is_given_back(tab):
    tab.visit().type("a" * 8001)
    expect(tab.problems).to_contain_text(["at most 8000 characters"])
    expect(tab.box).to_have_value("a" * 8001)


def test_every_message_past_the_daily_cap_is_told_so(tab):
    tab.visit().page.evaluate("async () => { for (let n = 32; n--; ) await chat.send('/say a') }")
    expect(tab.replies).to_contain_text(["a"] * 30 + ["today's message limit"] * 2)
