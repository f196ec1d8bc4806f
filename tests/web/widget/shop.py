"""A site on an origin of its own, with a sign-in that a test controls, and a tab that shows it."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from starlette.routing import Route

from driplet.chat.incoming import Outreach
from driplet.runtime.services import Services
from driplet.runtime.web.access import conversation_of
from tests.web.site import bearer

MOUNT = """options => {
  window.framesSeen = [];
  const onFrame = (frame) => framesSeen.push(frame);
  const host = document.getElementById("chat");
  window.chat = Driplet.mount(host, { tokenUrl: "/chat-token", onFrame, ...options });
}"""
LOOKS = """body { font: 16px system-ui; color: #222 } .dark { color: #eee; background: #202124 }"""


class Shop:
    def __init__(self):
        routes = {"/": self._page, "/chat-token": self._token, "/looks.css": self._looks}
        self.app = Starlette(routes=[Route(path, view) for path, view in routes.items()])
        self.url = self.chat_url = ""
        self.open_for_business()

    @property
    def login_url(self):
        """Another origin, which sends no CORS headers."""
        return self.url.replace("127.0.0.1", "localhost")

    def open_for_business(self):
        self.user = new_user()
        # What the token endpoint answers in place of a token, as (status, text).
        self.odd_answer = None
        self.attributes = {"html": "", "body": "", "host": "", "script": ""}

    def answer_as_staff(self, text):
        key = conversation_of(self.user, "main")
        event = Outreach(key, secrets.token_hex(4), text=text, as_staff=True)
        with ThreadPoolExecutor() as thread:  # Playwright has this thread's event loop.
            thread.submit(asyncio.run, Services().schedule(event, 0)).result()

    def _page(self, request):
        more = self.attributes
        html = f"""<!doctype html><html lang="en" {more["html"]}><title>Ada's Bikes</title>
            <meta charset="utf-8"><meta name="viewport" content="width=device-width">
            <link rel="stylesheet" href="/looks.css"><link rel="icon" href="data:,">
            <body {more["body"]}><h1>Ada's Bikes</h1><div id="chat" {more["host"]}></div>
            <script src="{self.chat_url}/widget.js" {more["script"]}></script>"""
        # No more than the manual asks for. Firefox holds Playwright's own scripts to it too.
        policy = (
            f"default-src 'self'; script-src {self.chat_url} 'unsafe-eval';"
            f" connect-src 'self' {self.chat_url} {self.login_url}; img-src blob: data:"
        )
        return HTMLResponse(html, headers={"content-security-policy": policy})

    def _looks(self, request):
        return PlainTextResponse(LOOKS, media_type="text/css")

    def _token(self, request):
        usual = (200, token_of(self.user)) if self.user else (401, "Sign in")
        status, text = self.odd_answer or usual
        return RedirectResponse(text) if status == 307 else PlainTextResponse(text, status)


def new_user():
    return secrets.token_hex(4)


def token_of(user, **claims):
    return bearer(user, **claims)["authorization"].split()[1]


class Tab:
    def __init__(self, page, shop):
        self.page, self._shop = page, shop
        self.asked = page.locator(".asked:visible")
        self.replies = page.locator(".reply:not(:empty)")
        self.notes = page.locator(".note:visible")
        self.problems = page.locator(".problem:visible")
        self.dots = page.locator(".reply[aria-busy=true]")
        self.box = page.get_by_label("Message", exact=True)

    def visit(self, **options):
        self.page.goto(self._shop.url)
        if not self._shop.attributes["script"]:
            self.page.evaluate(MOUNT, options)
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def type(self, text):
        self.box.fill(text)
        self.box.press("Enter")

    def ask(self, text):
        """Returns once the reply has ended."""
        self.page.evaluate("text => (Driplet.chat ?? chat).send(text)", text)
        return self.page.locator(".reply").last

    def come_back(self):
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def shows(self, asked, replies):
        expect(self.replies).to_have_text(replies)
        expect(self.asked).to_have_text(asked)
        expect(self.dots).to_have_count(0)
