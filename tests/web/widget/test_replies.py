"""What a reply is drawn with: Markdown, files, buttons, and what comes unasked."""

import re

import pytest
from playwright.sync_api import expect

from tests.browsers import downloads
from tests.local.held import eventually

pytestmark = pytest.mark.slow

MARKDOWN = {
    "**a *b*** ~~c~~ `*d*`": "<p><strong>a <em>b</em></strong> <del>c</del> <code>*d*</code></p>",
    "**Price:**499 **注意：**3天": "<p><strong>Price:</strong>499 <strong>注意：</strong>3天</p>",
    "请访问https://shop.example/cn，了解更多。": (
        '<p>请访问<a href="https://shop.example/cn">https://shop.example/cn</a>，了解更多。</p>'
    ),
    "[Call](tel:+1555) [us](/help)": "<p>Call (tel:+1555) us (/help)</p>",
    "# A\n> b\n\n---": "<h3>A</h3><blockquote><p>b</p></blockquote><hr>",
    "3. a\n   - b\n\n4. c": (
        '<ol><li value="3"><p>a</p><ul><li><p>b</p></li></ul></li><li value="4"><p>c</p></li></ol>'
    ),
    "| a | b |\n|---|--:|\n|| c<br>d |": (
        "<div><table><tr><th>a</th><th>b</th></tr><tr><td></td><td>c\nd</td></tr></table></div>"
    ),
}


def html_of(reply):
    return re.sub(r' (dir|class|tabindex|title|target|rel)="[^"]*"', "", reply.inner_html())


def test_markdown_is_drawn_the_same_live_and_from_history(tab):
    tab.visit()
    expected = [*MARKDOWN.values(), "<p># *a*</p>"]
    sources = [*(f"/say «{source}»" for source in MARKDOWN), "/plain # *a*"]
    assert [html_of(tab.ask(source)) for source in sources] == expected
    expect(tab.visit().replies).to_have_count(len(expected))
    assert list(map(html_of, tab.replies.all())) == expected


def test_a_reply_can_run_no_script_and_load_no_image(tab):
    markup = '<img src=x onerror="throw 1"><script>throw 2</script>'
    links = "[a](javascript:x) ![pic](https://a.example/p.png) b@c.example http://c.example/d_(e)."
    reply = tab.visit().ask(f"/say {markup}\n\n{links}")
    expect(reply.locator("p").first).to_have_text(markup)
    elements = reply.locator("*").evaluate_all("all => all.map(e => e.href ?? e.tagName)")
    addresses = ["https://a.example/p.png", "mailto:b@c.example", "http://c.example/d_(e)"]
    assert elements == ["P", "P", *addresses]


def test_a_growing_reply_keeps_its_nodes_and_hides_half_typed_markup(tab, model):
    tab.visit().type("First.\n\nThen **bo|ld** text.")
    expect(tab.replies.locator("strong")).to_have_text("bo")
    first = tab.replies.locator("p").first.element_handle()
    model.released = True
    expect(tab.replies.locator("p")).to_have_text(["First.", "Then bold text."])
    assert first.evaluate("node => node.isConnected")


def test_code_can_be_copied(tab):
    code = 'if a < b:\n    print("**hi**")'
    tab.visit().ask(f"/say «```python\n{code}\n```»")
    tab.button("Copy").click()
    expect(tab.button("Copied")).to_be_visible()
    tab.box.press("ControlOrMeta+v")
    expect(tab.box).to_have_value(code)


def test_pictures_are_shown_and_any_file_is_a_download(tab, tmp_path_factory):
    def is_drawing(path):
        is_whole = path.suffix not in (".part", ".crdownload")
        return is_whole and path.read_bytes().startswith(b"<svg")

    folder = downloads(tmp_path_factory)
    tab.visit().ask("/files")
    for shown in (lambda: tab, tab.visit):
        picture = shown().page.get_by_role("img")
        expect(picture).to_have_attribute("alt", "bike.png")
        expect(picture).to_have_js_property("naturalWidth", 240)
        before = set(folder.iterdir())
        tab.page.get_by_role("button", name="plan.svg").click()
        eventually(lambda before=before: any(map(is_drawing, set(folder.iterdir()) - before)))


def test_a_file_that_has_expired_says_so(tab):
    tab.visit().page.evaluate("""() => {
      const real = fetch;
      fetch = (url, options) => real(url.replace(/(?<=files.main.).*/, "0".repeat(32)), options);
    }""")
    tab.ask("/files")
    expect(tab.page.get_by_role("button", name="bike.png")).to_contain_text("no longer available")


def test_a_button_works_after_a_reload_and_only_once(tab):
    tab.visit().ask("/slots")
    tab.visit().button("Wednesday").dblclick()
    for shown in (lambda: tab, tab.visit):
        shown().shows(["/slots", "Wednesday"], ["Which day?TuesdayWednesday", "Booked for wed."])
        expect(tab.button("Tuesday")).to_be_disabled()
    tab.ask("/slots")
    tab.button("Tuesday").last.click()
    expect(tab.replies.last).to_have_text("Booked for tue.")


def test_a_message_that_the_bot_starts_appears_by_itself(tab):
    tab.visit().ask("/remind")
    tab.shows(["/remind"], ["Your bike is ready."])
    expect(tab.page.get_by_role("status")).to_have_text("Your bike is ready.")
    tab.visit().shows(["/remind"], ["Your bike is ready."])


def test_staff_appear_by_themselves_and_a_paused_bot_leaves_no_bubble(tab, shop, model):
    tab.visit().ask("Hello.")
    shop.answer_as_staff("Ada *here*.")
    expect(tab.page.locator(".staff p")).to_have_text("Ada here.")
    tab.ask("Thanks.")
    for shown in (lambda: tab, tab.visit):
        shown().shows(["Hello.", "Thanks."], ["Hello.", "Our teamAda here."])
    expect(tab.notes).to_have_count(0)
    assert len(model.requests) == 1


def test_an_open_widget_looks_for_news_about_twice_a_minute(tab):
    tab.page.clock.install()
    tab.visit().ask("Hello.")
    # With no time spent on the network, so that the page's own clock decides.
    tab.page.evaluate("""async () => {
      await chat.refresh();
      window.looks = 0;
      fetch = async () => (looks++, new Response("", { status: 503 }));
    }""")
    tab.page.clock.run_for(3600_000)
    assert 100 < tab.page.evaluate("looks") < 140
