"""How it sits on a page: light and dark, right to left, hidden, and as a floating bubble."""

import pytest
from playwright.sync_api import expect

from tests.browsers import accessibility_faults

pytestmark = pytest.mark.slow

ONE_LINE = 'data-title="Ask Ada" data-greeting="Hi! How can we help?" data-guests async'
SAMPLE = """/say «## Tune-ups
See [our prices](https://shop.example/prices), or use `BIKE10`.

| Job | Price |
|---|---|
| Brakes | **$20** |

```python
print("hi");
```»"""


def box_of(locator):
    box = locator.bounding_box()
    return box["x"], box["x"] + box["width"]


@pytest.mark.parametrize("body", ["", "class=dark"])
@pytest.mark.parametrize("script", ["", ONE_LINE], ids=["inline", "bubble"])
def test_it_is_accessible(tab, shop, body, script):
    shop.attributes |= {"body": body, "script": script}
    tab.visit().page.evaluate("document.getElementById('chat').style.height = '44rem'")
    if script:
        tab.button("Open the chat").wait_for()
        assert accessibility_faults(tab.page) == []
        tab.button("Open the chat").click()
    for texts in ([SAMPLE], ["/files", "/slots"], ["a" * 8001]):
        for text in texts:
            tab.ask(text)
        assert accessibility_faults(tab.page) == []


def test_right_to_left_text_keeps_code_lists_and_typing_in_order(tab, shop):
    shop.attributes["html"] = "dir=rtl"
    reply = tab.visit().ask('/say «1. One\n2. Two\n\n- שלום\n\n```\nprint("hi");\n```»')
    expect(reply.locator("pre")).to_have_css("direction", "ltr")
    expect(reply.locator("ol li").first).to_have_css("direction", "ltr")
    expect(reply.locator("ol p").first).to_have_css("direction", "ltr")
    expect(reply.locator("ul li")).to_have_css("direction", "rtl")
    assert box_of(tab.asked)[0] < box_of(reply)[0] + 1
    for text, direction in (("Is it 5 kg?", "ltr"), ("כמה עולה Trek 520?", "rtl")):
        tab.box.fill(text)
        expect(tab.box).to_have_css("direction", direction)


def test_hidden_hides_it_and_opening_it_late_shows_the_newest(tab, shop):
    shop.attributes["host"] = "hidden"
    tab.visit().ask("/say " + "Line\n\n" * 60)
    tab.ask("Newest.")
    expect(tab.box).to_be_hidden()
    tab.page.evaluate("document.getElementById('chat').hidden = false")
    expect(tab.replies.last).to_be_in_viewport()


def test_a_reader_who_has_scrolled_up_stays_there(tab, model):
    tab.visit().type("Line\n\n" * 60 + "Held.|\n\nEnd.")
    expect(tab.replies.get_by_text("Held.")).to_be_in_viewport()
    tab.page.locator(".log").evaluate(
        "log => new Promise(done => (log.addEventListener('scroll', done), log.scrollTop = 0))"
    )
    model.released = True
    expect(tab.replies.get_by_text("End.")).not_to_be_in_viewport()
    expect(tab.dots).to_have_count(0)
    assert tab.page.locator(".log").evaluate("log => log.scrollTop") == 0


def test_one_line_gives_a_bubble_that_costs_nothing_until_it_is_opened(tab, shop, model):
    shop.attributes["script"] = f"{ONE_LINE} data-token-url=/chat-token"
    shop.user, calls = None, []
    tab.page.on("request", lambda request: "/chat" in request.url and calls.append(request.url))
    tab.visit().page.evaluate("Driplet.chat.refresh()")
    assert calls == []
    tab.button("Open the chat").click()
    expect(tab.page.get_by_role("dialog", name="Ask Ada")).to_contain_text("Hi! How can we help?")
    expect(tab.box).to_be_focused()
    tab.type("One.| Two.")
    for shown in (lambda: tab, tab.visit):
        expect(shown().replies).to_have_text(["One."])
    tab.button("Close the chat").click()
    expect(tab.button("Open the chat")).to_be_focused()
    model.released = True
    tab.button("Open the chat: there is a new message").click()
    tab.shows(["One.| Two."], ["One. Two."])
    tab.box.press("Escape")
    expect(tab.box).to_be_hidden()


def test_the_bubble_fills_a_phone(tab, shop):
    shop.attributes["script"] = ONE_LINE
    tab.page.set_viewport_size({"width": 360, "height": 640})
    tab.visit().button("Open the chat").click()
    panel = tab.page.get_by_role("dialog")
    assert panel.bounding_box() == {"x": 0, "y": 0, "width": 360, "height": 640}
    assert panel.evaluate("panel => panel.matches(':modal')")
    expect(tab.button("Send")).to_be_in_viewport(ratio=1)
