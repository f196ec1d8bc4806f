"""What a person does on the playground's page."""

import json

from playwright.sync_api import expect

from driplet.local.views import VIEWS

PHONE = {"width": 375, "height": 667}
TO_ALL = "Message for every channel shown"


def visit(page, stack, *only):
    if only:
        # The blank page that a tab begins with has no storage.
        choose = f"sessionStorage.chosen ??= {json.dumps(json.dumps(only))}"
        page.add_init_script(f"if (location.host) {choose}")
    page.goto(stack.url)
    expect(page.locator("#picker button")).to_have_count(len(VIEWS))


def type_in(page, text, label=TO_ALL):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")


def ask_all(page, stack, text, *only):
    visit(page, stack, *only)
    type_in(page, text)


def pane(page, view):
    return page.locator(f"[data-name={view}]")


def replies(page, view):
    return pane(page, view).locator(".bot .text, .reply")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def press(page, name):
    """Returns once the server has taken it."""
    with page.expect_response(
        lambda response: "/playground/" in response.url and _is_act(response)
    ):
        button(page, name).click()


def until_idle(page):
    expect(button(page, "Stop all")).to_be_disabled()


def _is_act(response):
    return response.request.method == "POST" and not response.url.endswith("/token")
