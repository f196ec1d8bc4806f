from pathlib import Path

import pytest

from driplet.local.server import dev_server
from tests.browsers import browser, visitor  # noqa: F401
from tests.local.held import HeldModel
from tests.loopback import served
from tests.web.site import SECRET
from tests.web.widget.shop import Shop, Tab


@pytest.fixture(scope="module")
def servers():
    shop = Shop()
    with served(shop.app) as shop.url:
        settings = {
            "WEB_TOKEN_SECRET": SECRET,
            "WEB_ALLOWED_ORIGINS": shop.url,
            "WEB_GUEST_TURNS_PER_DAY": "1000",
            "MAX_TURNS_PER_USER": "30",
        }
        bot = Path(__file__).with_name("shop_bot.py")
        with dev_server(bot, settings, model=HeldModel()) as stack:
            shop.chat_url = stack.url
            yield shop, stack


@pytest.fixture
def shop(servers):
    servers[0].open_for_business()
    return servers[0]


@pytest.fixture
def model(servers):
    """It repeats each message, and waits at a `|` until `released` is set."""
    model = servers[1].model
    model.released = False
    model.requests.clear()
    yield model
    model.released = True


@pytest.fixture
def new_tab(browser, shop, model):  # noqa: F811
    with visitor(browser) as context:
        yield lambda: Tab(context.new_page(), shop)


@pytest.fixture
def tab(new_tab):
    return new_tab()
