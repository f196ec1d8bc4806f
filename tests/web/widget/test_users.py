"""Whose chat it is, and what the server remembers of it."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from driplet.runtime.web.history import PAGE_TURNS
from tests.local.held import eventually
from tests.web.site import bearer
from tests.web.widget.shop import MOUNT, new_user, token_of

pytestmark = pytest.mark.slow


def heard(model):
    return [m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "user"]


@pytest.mark.parametrize("by_script", [False, True])
def test_a_user_who_takes_over_the_page_writes_in_a_chat_of_their_own(tab, shop, model, by_script):
    alice = shop.user
    tab.visit().type("I am Alice.")
    tab.shows(["I am Alice."], ["I am Alice."])
    shop.user = new_user()
    (tab.ask if by_script else tab.type)("I am Bob.")
    tab.shows(["I am Bob."], ["I am Bob."])
    assert heard(model) == ["I am Bob."]
    shop.user = alice
    tab.come_back()
    tab.shows(["I am Alice."], ["I am Alice."])
    expect(tab.box).to_have_value("")


def test_coming_back_after_a_sign_out_shows_nothing_of_the_last_user(tab, shop, model):
    alice = shop.user
    tab.visit().type("Mine.| Still mine.")
    expect(tab.replies).to_have_text(["Mine."])
    tab.box.fill("Half a secret")
    tab.page.evaluate("chat.refresh()")
    for shop.user in (None, new_user()):
        tab.page.evaluate("chat.refresh()")
        tab.shows([], [])
        expect(tab.box).to_have_value("")
    shop.user, model.released = alice, True
    tab.come_back()
    tab.shows(["Mine.| Still mine."], ["Mine. Still mine."])
    expect(tab.box).to_have_value("Half a secret")


def test_an_unsent_message_never_goes_out_as_the_next_user(tab, shop, model):
    tab.visit().ask("One.")
    tab.page.route("**/chat?*", lambda route: route.abort())
    tab.type("Alice's own.")
    expect(tab.button("Try again")).to_be_visible()
    tab.page.unroute("**/chat?*")
    shop.user = new_user()
    tab.page.evaluate("dispatchEvent(new Event('online'))")
    tab.ask("Bob's.")
    tab.shows(["Bob's."], ["Bob's."])
    assert heard(model) == ["Bob's."]


@pytest.mark.parametrize("how", ["a null user", "a redirect to another site"])
def test_a_sign_out_that_looks_like_a_network_error_hides_the_log(tab, shop, how):
    tab.visit()
    if how == "a null user":
        mount = (
            f"token => {{ window.user = {{ token }}; ({MOUNT})({{ getToken: () => user.token }}) }}"
        )
        tab.page.evaluate(mount, token_of(shop.user))
    tab.ask("Mine.")
    shop.odd_answer = 307, shop.login_url
    tab.page.evaluate("window.user = null; chat.refresh()")
    assert tab.asked.count() == 0


def test_the_log_stays_while_the_site_is_out_of_reach(tab):
    tab.visit().ask("Mine.")
    tab.page.route("**/chat-token", lambda route: route.abort())
    tab.page.evaluate("chat.refresh()")
    tab.shows(["Mine."], ["Mine."])


@pytest.mark.parametrize("event", ["reload", "focus", "online"])
def test_a_message_of_an_unknown_user_waits_to_be_chosen(tab, shop, model, event):
    shop.odd_answer = 502, "Bad gateway"
    tab.visit().ask("Alice's own.")
    shop.odd_answer, shop.user = None, new_user()
    if event == "reload":
        tab.visit()
    tab.page.evaluate("event => (dispatchEvent(new Event(event)), chat.refresh())", event)
    tab.ask("Bob's.")
    assert heard(model) == ["Bob's."]
    expect(tab.button("Try again")).to_be_visible()


def test_reset_starts_afresh_and_unmount_leaves_nothing_running(tab, shop):
    tab.page.clock.install()
    tab.visit().ask("One.")
    tab.box.fill("Half")
    shop.user = new_user()
    tab.page.evaluate("chat.reset()")
    tab.shows([], [])
    expect(tab.box).to_have_value("")
    tab.ask("Two.")
    tab.page.evaluate("chat.unmount(); window.calls = 0; fetch = () => calls++; null")
    expect(tab.box).to_have_count(0)
    tab.come_back()
    tab.page.clock.run_for(120_000)
    assert tab.page.evaluate("calls") == 0


def test_mounting_again_replaces_the_chat(tab):
    tab.visit().ask("One.")
    tab.page.evaluate(MOUNT, {})
    tab.shows(["One."], ["One."])


def test_signed_out_means_sign_in_and_the_text_is_given_back(tab, shop):
    user, shop.user = shop.user, None
    tab.visit().type("Hello.")
    expect(tab.problems).to_have_text(["Please sign in again."])
    expect(tab.box).to_have_value("Hello.")
    shop.user = user
    tab.box.press("Enter")
    tab.shows(["Hello."], ["Hello."])


@pytest.mark.parametrize("reads", ["r", "r.text()", "Promise.reject(new Error(r.status))"])
def test_a_502_from_the_token_endpoint_is_not_a_sign_out(tab, shop, reads):
    shop.odd_answer = 502, "<h1>Bad gateway</h1>"
    tab.visit().page.evaluate(
        f"({MOUNT})({{ getToken: () => fetch('/chat-token').then(r => r.ok ? r : {reads}) }})"
    )
    tab.type("Hello.")
    expect(tab.button("Try again")).to_be_visible()
    expect(tab.problems).not_to_contain_text("sign in")
    shop.odd_answer = None
    tab.button("Try again").click()
    tab.shows(["Hello."], ["Hello."])


def test_a_token_that_the_server_refuses_is_asked_for_again(tab, shop):
    tab.visit().ask("One.")
    tokens = [token_of(shop.user, exp=1), f"{token_of(shop.user)}\n"]
    next_token = "() => (tokens.length > 1 ? tokens.shift() : tokens[0])"
    mount = f"tokens => {{ ({MOUNT})({{ getToken: {next_token} }}); return chat.send('Two.') }}"
    tab.page.evaluate(mount, tokens)
    tab.shows(["One.", "Two."], ["One.", "Two."])


def test_a_second_tab_shows_the_conversation_and_reset_clears_both(tab, new_tab, model):
    tab.visit().ask("**One.**")
    tab.type("Two.| Three.")
    expect(tab.replies).to_have_text(["One.", "Two."])
    other = new_tab().visit()
    expect(other.replies).to_have_text(["One.", "Two."])
    model.released = True
    other.shows(["**One.**", "Two.| Three."], ["One.", "Two. Three."])
    other.ask("/reset")
    other.shows(["/reset"], ["Done. I have forgotten our conversation."])
    tab.page.bring_to_front()
    tab.come_back()
    # If it looks while the reset is still running, it shows that turn too.
    expect(tab.page.get_by_role("log")).not_to_contain_text(re.compile("One|Two"))


def test_two_more_tabs_each_join_a_reply_at_the_first_try(tab, new_tab, model):
    tab.visit().type("One.| Two.")
    expect(tab.replies).to_have_text(["One."])
    calls = []
    for other in (new_tab(), new_tab()):
        other.page.on("request", lambda request: calls.append((request.method, request.url)))
        expect(other.visit().replies).to_have_text(["One."])
    assert sum(method == "GET" and "/events" in url for method, url in calls) == 2


def test_earlier_messages_come_a_page_at_a_time(tab, shop):
    texts = [f"/say {number}" for number in range(PAGE_TURNS + 3)]
    tab.visit().page.evaluate("async all => { for (const t of all) await chat.send(t) }", texts)
    history = f"{shop.chat_url}/chat/history"  # A turn is stored just after its last frame.
    eventually(lambda: not httpx.get(history, headers=bearer(shop.user)).json()["waiting"])
    tab.visit(greeting="Welcome!")
    expect(tab.asked).to_have_text(texts[3:])
    expect(tab.asked.last).to_be_in_viewport()
    expect(tab.page.get_by_text("Welcome!")).to_be_hidden()
    tab.button("Show earlier messages").click()
    expect(tab.asked).to_have_text(texts)
    expect(tab.asked.nth(3)).to_be_in_viewport()
    expect(tab.button("Show earlier messages")).to_be_hidden()


def test_a_guest_keeps_a_chat_until_someone_signs_in(tab, shop):
    shop.user = None
    tab.visit(guests=True).ask("Guest.")
    tab.visit(guests=True).shows(["Guest."], ["Guest."])
    for shop.user in (new_user(), None):
        tab.page.evaluate("chat.refresh()")
        tab.shows([], [])


def test_a_guest_whose_token_is_refused_becomes_a_new_one_and_is_answered(tab, shop):
    shop.user = None
    tab.visit(guests=True).ask("One.")
    tab.page.evaluate("""() => {
      const key = localStorage.key(0);
      localStorage[key] = localStorage[key].replace(/\\.[\\w-]+"$/, '.wrong"');
      return chat.send("Two.");
    }""")
    tab.shows(["Two."], ["Two."])
