import pytest

from tests.browsers import browser, visitor  # noqa: F401
from tests.local.playground.pages import PHONE


@pytest.fixture
def tabs(browser, stack):  # noqa: F811
    stack.model.released = False
    with visitor(browser) as context:
        yield context
        stack.model.released = True


@pytest.fixture
def page(tabs):
    return tabs.new_page()


@pytest.fixture
def phone(page):
    page.set_viewport_size(PHONE)
    return page
