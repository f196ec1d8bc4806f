"""A shop's bot under the dev server, through `driplet chat`'s conversation, on every channel."""

import io
import re
from pathlib import Path

import httpx
import pytest
from rich.console import Console

from driplet.local.demo_model import DemoModel
from driplet.local.server import dev_server
from driplet.local.terminal import open_session
from driplet.local.views import VIEWS
from tests.local import shop_bot
from tests.local.held import eventually

pytestmark = pytest.mark.slow

SEND_KEY = "k" * 32
APPS = [view for view in VIEWS if view != "web"]


@pytest.fixture(scope="module")
def stack():
    model = DemoModel(tokens_per_second=1000)
    settings = {"SEND_API_KEY": SEND_KEY, "STT_MODEL": "demo"}
    with dev_server(Path(shop_bot.__file__), settings, model=model) as stack:
        yield stack


@pytest.fixture
def type_in(stack, view):
    """Returns what is printed in answer to some lines."""
    console = Console(file=(printed := io.StringIO()))
    with open_session(stack.url, view, console, console) as session:

        def converse(*lines):
            before = len(printed.getvalue())
            session.converse(lines)
            return printed.getvalue()[before:].strip()

        yield converse


@pytest.mark.parametrize("view", VIEWS)
def test_a_tap_gets_its_answer_and_files(type_in):
    assert type_in("/slots") == "Which day?\n[1] Monday  [2] Tuesday"
    printed = type_in(":tap 2")
    assert printed.count("Booked for Tuesday.") == 1
    saved = {name: Path(path).read_bytes() for name, path in re.findall(r"(\S+): (.+)", printed)}
    assert sorted(saved.values()) == sorted([shop_bot.PICTURE, shop_bot.INVOICE])


@pytest.mark.parametrize("view", VIEWS)
def test_a_tool_runs_after_a_yes(type_in):
    assert type_in('call cancel {"order": 7}') == "Cancel order 7?\n[1] Yes  [2] No"
    assert type_in(":tap yes").endswith("The tool answered: order 7 is cancelled")


@pytest.mark.parametrize("view", ["telegram", "telegram-group", "slack", "web"])
def test_each_timer_fires_at_its_own_time(type_in):
    type_in("/remind 2", "/remind 700")
    assert type_in(":wait 119m") == ""
    assert type_in(":wait 30d") == "It has been 2 h.\n\nIt has been 700 h."


@pytest.mark.parametrize("view", ["whatsapp", "messenger", "instagram"])
def test_the_24_hours_close_as_time_passes(type_in):
    type_in("/remind 23", "/remind 25")
    printed = type_in(":wait 2d")
    assert "It has been 23 h." in printed and "It has been 25 h." not in printed
    assert "The turn failed" in printed


@pytest.mark.parametrize("view", [name for name, view in VIEWS.items() if view.has_staff])
def test_staff_pause_the_bot_until_time_has_passed(type_in):
    assert type_in("/slots").startswith("Which day?")
    assert type_in(":staff Ann here.", "/slots") == ""
    assert type_in(":wait 1d", "/slots").startswith("Which day?")


@pytest.mark.parametrize("view", APPS)
def test_photos_documents_and_voice_notes_reach_the_bot(type_in, view, tmp_path):
    (tmp_path / "a b.png").write_bytes(shop_bot.PICTURE)
    (tmp_path / "c.pdf").write_bytes(shop_bot.INVOICE)
    (tmp_path / "d.ogg").write_bytes(b"OggSTell me a story")
    assert type_in(f':file "{tmp_path}/a b.png" kind') == "photo"
    assert type_in(f":file {tmp_path}/c.pdf kind") == "document"
    if view != "telegram-group":  # There it cannot mention the bot, and so is not for it.
        assert "The keeper of the rain" in type_in(f":file {tmp_path}/d.ogg")


def test_send_reaches_a_chat_by_the_key_that_its_pane_shows(stack):
    with httpx.Client(base_url=stack.url, trust_env=False) as http:

        def pane():
            return http.get("/playground/rooms/a").json()["panes"]["telegram"]

        http.post("/playground/rooms/a/telegram/say", json={"text": "/slots"})
        body = {"conversation": pane()["conversation"], "text": "Your bike is ready."}
        assert http.post("/send", json=body).status_code == 401
        sent = http.post("/send", json=body, headers={"authorization": f"Bearer {SEND_KEY}"})
        assert sent.status_code == 202
        eventually(lambda: pane()["messages"][-1]["runs"][0]["text"] == body["text"])
