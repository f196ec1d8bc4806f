"""Takes the docs' pictures of the playground: `python -m benchmarks.pictures`.

The animation is a recording of the example bot under the dev server, at the speed at which it ran.
"""

import base64
import io
import logging
import shutil
from itertools import pairwise
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from driplet.local.demo_model import DemoModel
from driplet.local.logs import readable_logs
from driplet.local.server import dev_server

ROOT = Path(__file__).parents[1]
FRAME_SECONDS = 0.12
LAST_FRAME_MS = 2500


def open_chat(page: Page, url: str) -> None:
    page.goto(url)
    page.evaluate("sessionStorage.clear()")
    page.reload()
    page.wait_for_selector(".pane")


def tell_a_story(page: Page) -> None:
    page.get_by_role("button", name="Tell me a story").click()
    expect(page.get_by_role("button", name="Stop all")).to_be_enabled(timeout=60_000)


def until_told(page: Page) -> None:
    expect(page.get_by_role("button", name="Stop all")).to_be_disabled(timeout=60_000)


def record(page: Page, path: Path) -> None:
    shots: list[tuple[float, str]] = []
    browser = page.context.new_cdp_session(page)

    def keep(frame: dict) -> None:
        shots.append((frame["metadata"]["timestamp"], frame["data"]))
        browser.send("Page.screencastFrameAck", {"sessionId": frame["sessionId"]})

    browser.on("Page.screencastFrame", keep)
    browser.send("Page.startScreencast", {"format": "png"})
    tell_a_story(page)
    until_told(page)
    page.wait_for_timeout(500)
    browser.send("Page.stopScreencast")

    latest = {int(at / FRAME_SECONDS): data for at, data in sorted(shots)}
    durations = [round((b - a) * FRAME_SECONDS * 1000) for a, b in pairwise(latest)]
    box = page.locator("#panes").bounding_box()
    crop = (0, box["y"], box["width"], box["y"] + box["height"] + 6)
    first, *rest = (
        Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB").crop(crop)
        for data in latest.values()
    )
    timing = {"duration": [*durations, LAST_FRAME_MS], "loop": 0}
    first.save(path, save_all=True, append_images=rest, quality=62, minimize_size=True, **timing)


def main() -> None:
    model = DemoModel(tokens_per_second=40)
    with dev_server(ROOT / "functions/bot.py", {}, model=model) as stack, sync_playwright() as tool:
        browser = tool.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 820}, device_scale_factor=1.5)
        # The first reply also starts the functions' instances, so it is not the one to show.
        for _ in range(2):
            open_chat(page, stack.url)
            tell_a_story(page)
            page.locator("[data-name=whatsapp] .bot").first.wait_for(timeout=60_000)
            page.wait_for_timeout(1200)
            page.screenshot(path=ROOT / "docs/playground.png")
            until_told(page)
        page = browser.new_page(viewport={"width": 1180, "height": 800}, reduced_motion="reduce")
        open_chat(page, stack.url)
        record(page, ROOT / "docs/streaming.webp")


if __name__ == "__main__":
    with readable_logs(logging.WARNING):
        main()
