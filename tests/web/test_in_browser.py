"""The widget in real browsers, on one dev server."""

import json
import secrets

import pytest
from playwright.sync_api import expect

from tests.browsers import visitor
from tests.local.held import eventually, held_server
from tests.web.site import SECRET, bearer

pytestmark = pytest.mark.slow

MOUNT = """([tokens, conversation]) => {
  window.chat = Driplet.mount(document.body.appendChild(document.createElement("div")), {
    conversation, getToken: async () => (tokens.length > 1 ? tokens.shift() : tokens[0]),
  });
}"""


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


@pytest.fixture
def site(page, stack):
    """Opens a page that has only the widget, and no content security policy to lean on."""
    html = '<!doctype html><body><script src="/widget.js"></script>'
    page.route("**/site", lambda route: route.fulfill(content_type="text/html", body=html))
    conversation = secrets.token_hex(4)

    def visit(*credentials):
        page.goto(f"{stack.url}/site")
        tokens = [each["authorization"].split()[1] for each in credentials or [bearer()]]
        page.evaluate(MOUNT, [tokens, conversation])

    return visit


def type_in(page, text, label="Message"):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def sse(*frames):
    body = "".join(f"data: {json.dumps(frame)}\n\n" for frame in frames)
    return lambda route: route.fulfill(content_type="text/event-stream", body=body)


def drawn(page, text, **fields):
    """The HTML for a reply that comes as it is, past the server's own Markdown handling."""
    page.route(
        "**/chat", sse({"type": "start", "id": "a"}, {"type": "done", "fullText": text, **fields})
    )
    page.evaluate("chat.send('go')")
    html = page.locator(".reply").last.inner_html()
    return html.replace(' dir="auto"', "").replace(' class="wide" tabindex="0"', "")


MARKDOWN = {
    "**a *b*** ~~c~~ `*d*`": "<p><strong>a <em>b</em></strong> <del>c</del> <code>*d*</code></p>",
    "2*3*4, a_b_c, __init__.py, *args, C:\\new": "<p>2*3*4, a_b_c, __init__.py, *args, C:\\new</p>",
    "1\\. \\*a\\* \\<b> \\(2\\)": "<p>1. *a* &lt;b&gt; \\(2\\)</p>",
    "**強調**です": "<p><strong>強調</strong>です</p>",
    "# A\n> b\n\n---": "<h3>A</h3><blockquote><p>b</p></blockquote><hr>",
    "```py\n**a**\n\n  <b>": "<pre><code>**a**\n\n  &lt;b&gt;</code></pre>",
    "3. a\n   - b\n\n4. c": (
        '<ol><li value="3"><p>a</p><ul><li><p>b</p></li></ul></li><li value="4"><p>c</p></li></ol>'
    ),
    "| a | b |\n|---|---|\n|| `c|d` |": (
        "<div><table><tr><th>a</th><th>b</th></tr>"
        "<tr><td></td><td><code>c|d</code></td></tr></table></div>"
    ),
}


def test_the_widget_draws_markdown_and_leaves_plain_text_alone(page, site):
    site()
    assert {source: drawn(page, source) for source in MARKDOWN} == MARKDOWN
    assert drawn(page, "# *a*", format="plain") == "<p># *a*</p>"


def test_a_reply_can_run_no_script_and_load_no_image(page, site):
    site()
    markup = (
        '<img src=x onerror="throw 1"><script>throw 2</script> [a](javascript:x) [b](//c.invalid)'
    )
    drawn(
        page, f"{markup}\n\n![pic](https://a.invalid/p.png) [me](mailto:b) http://c.invalid/d_(e)."
    )
    expect(page.locator(".reply p").first).to_have_text(markup)
    elements = page.locator(".reply *").evaluate_all("all => all.map(e => e.href ?? e.tagName)")
    assert elements == ["P", "P", "https://a.invalid/p.png", "mailto:b", "http://c.invalid/d_(e)"]


def test_endless_nesting_loses_no_text(page, site):
    site()
    for opener in ("> ", "- ", "*a ", "[", "`a``", "_a *b "):
        assert "end" in drawn(page, opener * 1500 + "end")


def test_a_broken_connection_is_joined_again_and_snapshots_replace(page, site):
    site()
    start = {"type": "start", "id": "a"}
    page.route("**/chat", sse(start, {"type": "token", "text": "Searching"}))
    rest = [{"type": "token", "fullText": "Found"}, {"type": "token", "text": " it"}]
    page.route("**/chat/a/events", sse(start, *rest, {"type": "error", "message": "Sorry."}))
    type_in(page, "go")
    expect(page.get_by_role("status")).to_have_text("Found it Sorry.")


def test_a_login_page_in_place_of_a_token_means_signed_out_until_a_token_comes(page, site):
    site()
    login_page, token = "<html>\n<p>Sign in", bearer()["authorization"].split()[1]
    page.reload()
    page.evaluate("page => { window.tokens = [page] }", login_page)
    page.evaluate(f"({MOUNT})([tokens, 'login'])")
    type_in(page, "Hello.")
    expect(page.locator(".problem")).to_have_text("Please sign in again.")
    page.evaluate("token => { tokens[0] = token }", f"{token}\n")
    type_in(page, "Hello.")
    expect(page.locator(".reply").last).to_have_text("Hello.")


def test_a_reply_survives_a_reload_and_is_not_shown_to_the_next_user(page, site, stack):
    site()
    asked = len(stack.model.requests)
    type_in(page, "Before.| After.")
    expect(page.locator(".reply")).to_have_text("Before.")
    site()
    expect(page.locator(".reply")).to_have_text("Before.")
    stack.model.released = True
    expect(page.get_by_role("status")).to_have_text("Before. After.")
    assert len(stack.model.requests) == asked + 1
    site(bearer("bob"))
    type_in(page, "Mine.")
    expect(page.locator(".reply")).to_have_text(["Mine."])


def test_the_stop_button_works_by_keyboard_on_a_phone(page, site, stack):
    page.set_viewport_size({"width": 320, "height": 560})
    site()
    type_in(page, "a" * 200 + ".| Never.")
    expect(page.locator(".reply")).to_contain_text("aaa")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    expect(page.get_by_label("Message")).to_be_focused()
    eventually(lambda: stack.model.requests[-1].disconnected)


def test_an_expired_token_is_renewed_through_the_callback(page, site):
    site(bearer(exp=1), bearer())
    type_in(page, "Hello.")
    expect(page.locator(".reply")).to_have_text("Hello.")


def test_a_refused_message_says_why_and_is_given_back(page, site):
    site(bearer(exp=1))
    type_in(page, "Hello.")
    expect(page.locator(".problem")).to_have_text("Please sign in again.")
    expect(page.get_by_label("Message")).to_have_value("Hello.")
