"""Real browsers for the tests marked `slow`. A missing one is a failure, never a skip."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.local.held import PATIENCE

PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
AXE = Path(sys.prefix, "node_modules", "axe-core", "axe.min.js")
expect.set_options(timeout=PATIENCE * 1000)


def downloads(tmp_path_factory):
    """The folder that they land in. Playwright is not told of one in Firefox."""
    (folder := tmp_path_factory.getbasetemp() / "downloads").mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request, tmp_path_factory):
    name = request.param
    path = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    assert path, f"install {PROGRAMS[name][0]}, or leave it out with -k 'not {name}'"
    # This channel drives an ordinary Firefox, and not Playwright's own build of it.
    channel = "moz-firefox" if name == "firefox" else None
    with sync_playwright() as playwright:
        launched = getattr(playwright, name).launch(
            executable_path=path, channel=channel, downloads_path=downloads(tmp_path_factory)
        )
        yield launched
        launched.close()


@contextmanager
def visitor(browser, **options):
    """One person's tabs. Fails on a script error, or on a request that leaves this machine."""
    context, faults = browser.new_context(**options), []

    def check(request):
        url = urlsplit(request.url)
        if url.scheme in ("http", "https") and url.hostname not in ("127.0.0.1", "localhost"):
            faults.append(request.url)

    def note(event):
        # Firefox reports a failed request to another origin as an error, even if it is caught.
        if event.error.name != "Cross-Origin Request Blocked":
            faults.append(event.error)

    context.on("weberror", note)
    context.on("request", check)
    try:
        yield context
    finally:
        context.close()
    assert faults == [], faults


def accessibility_faults(page):
    """What axe-core finds against WCAG 2.2 AA, one line for each element."""
    assert AXE.exists(), "`make test-slow` installs axe-core"
    page.evaluate(f"() => {{ if (!window.axe) {{ {AXE.read_text()} }} }}")
    tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
    found = page.evaluate("tags => axe.run({ runOnly: tags, preload: false })", tags)["violations"]
    return [
        f"{rule['id']} at {node['target']}: {node['failureSummary']}"
        for rule in found
        for node in rule["nodes"]
    ]
