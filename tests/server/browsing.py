"""Drive the page in real Chromium."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "google-chrome", "Google Chrome"])), None
)
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True},
}
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH, or named by $CHROMIUM")
expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        # Chromium would otherwise look for its makers' servers.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


@contextmanager
def tab(browser, address, screen="desktop", writing=False):
    """It must throw nothing, and ask no other server for anything. Only for `writing` are the slower models asked."""
    page, errors, requests = browser.new_page(base_url=address, **SCREENS[screen]), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    if not writing:
        page.route(re.compile(r"/(shots|dialogue|fit\?.*)$"), lambda route: route.abort())
    yield page
    page.close()
    assert errors == [] and all(url.startswith((address, "data:", "blob:")) for url in requests)


def button(page, name):
    return page.get_by_role("button", name=name)


def seek(page, time):
    move = "(video, currentTime) => new Promise(onseeked => Object.assign(video, {onseeked, currentTime}))"
    page.wait_for_function("() => document.querySelector('#watch-player video')?.readyState")
    page.locator("#watch-player video").evaluate(move, time)


def drop(page, *files):
    transfer = page.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const [name, bytes] of files) transfer.items.add(new File([Uint8Array.from(bytes)], name));
            return transfer;
        }""",
        [[file.name, list(file.read_bytes())] for file in files],
    )
    page.dispatch_event("body", "drop", {"dataTransfer": transfer})


def assert_accessible(page):
    """axe finds nothing, and nothing is wider than the screen. The dark scheme differs only in its colours."""
    for scheme, options in (("dark", {"runOnly": ["color-contrast"]}), ("light", {})):
        page.emulate_media(color_scheme=scheme)
        findings = Axe().run(page, options=options | {"resultTypes": ["violations"]}).response["violations"]
        assert [(each["id"], each["nodes"][0]["html"]) for each in findings] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
