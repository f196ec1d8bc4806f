"""docs/reference.md lists every public name, and nothing that does not exist."""

import dataclasses
import inspect
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
import typer

import driplet
import driplet.testing
from driplet.agent.ai import AI
from driplet.agent.assistant import Assistant
from driplet.cli.app import app
from driplet.delivery.live import LiveReply
from driplet.runtime import webhook
from driplet.runtime.web import app as web

PAGE = (Path(__file__).parents[1] / "docs/reference.md").read_text("utf-8")
# By the heading above them: the cells of each row.
ROWS = {
    heading: re.findall(r"^\| (`.*?) \| (.*) \|$", body, re.M)
    for heading, body in re.findall(
        r"^#+ `?(.*?)`?\n((?:[^#].*\n|\n)*)", PAGE.replace("\n\n", "\n"), re.M
    )
}
EXPORTED = {
    name: getattr(module, name) for module in (driplet, driplet.testing) for name in module.__all__
}
# Their members are no more than the line that names them says.
WITHOUT_SECTION = {"Callback", "StreamTarget", "Telegram", "Slack", "WhatsApp"}
CLASSES = {
    name: kind
    for name, kind in EXPORTED.items()
    if inspect.isclass(kind) and not issubclass(kind, Exception) and name not in WITHOUT_SECTION
} | {"ctx.ai": AI, "LiveReply": LiveReply, "respond_with_ai": Assistant}
# For Driplet's other modules, and not for its users.
INTERNAL = {
    "Attachment": "download sources",
    "Bot": "assistant commands debounce jobs plan route texts tool_servers tools translations",
    "CallLimit": "is_brisk",
    "Capabilities": "account billed echoes_unmarked fallback max_messages native own_cursor"
    " placeholder_id quotes_by_id rationed reports_sends",
    "Context": "bot",
    "File": "key",
    "LiveReply": "agent_tools error join said_something",
    "Message": "address addressed album button_message_id chat has_words mergeable merged_ids"
    " quoted_id room_route route speech_first",
    "MockChannel": "buttons_under",
    "MockModel": "stream",
    "Outgoing": "looks_like position streamed tag",
    "StreamOptions": "changed extras max_chunks_for throttle_for",
    "Texts": "apology notice_of",
    "respond_with_ai": "stream_options",
}


def listed(heading):
    """Each name in the first column, with the parameters that it is given there."""
    spans = re.findall("`(.*?)`", " ".join(names for names, _ in ROWS[heading]))
    return {name: rest for name, _, rest in (span.partition("(") for span in spans)}


def members_of(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    assigned = re.findall(r"self\.(\w+)(?::.*)? = ", inspect.getsource(kind))
    names = {*vars(kind), *assigned, *(field.name for field in fields)}
    inherited = {name for base in kind.__mro__[1:] for name in dir(base)}
    return {name for name in names - inherited if not name.startswith("_")}


def test_every_exported_name():
    assert set(listed("driplet")) == set(driplet.__all__)
    assert set(listed("Testing")) == set(driplet.testing.__all__)


@pytest.mark.parametrize("heading", CLASSES)
def test_every_member_and_parameter(heading):
    kind, names = CLASSES[heading], listed(heading)
    assert set(names) - {heading} == members_of(kind) - set(INTERNAL.get(heading, "").split())
    for name, given in names.items():
        if given not in ("", "…)"):
            function = kind if name == heading else inspect.unwrap(getattr(kind, name))
            parameters = inspect.signature(function).parameters.values()
            named = {p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
            decorated = {"tool": {"function"}, "message": {"handler"}}.get(name, set())
            assert set(re.findall(r"\w+", given)) == named - {"self"} - decorated, name


def test_every_command():
    def commands(name, command):
        within = getattr(command, "commands", {})
        return {each for n, c in within.items() for each in commands(f"{name} {n}", c)} or {name}

    assert set(listed("Commands")) == commands("driplet", typer.main.get_command(app))


def test_every_route():
    routes = [*webhook.create_app(Mock()).routes, *web.create_app(Mock(), Mock()).routes]
    served = {f"{method} {route.path}" for route in routes for method in route.methods - {"HEAD"}}
    assert set(listed("HTTP routes")) == served


def test_every_line_has_a_link():
    assert [names for rows in ROWS.values() for names, line in rows if "](" not in line] == []
