"""A headless Chromium for the tests."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-quic",
    "--enable-unsafe-swiftshader",
]
RENDER_TIMEOUT = 240  # Seconds.

requires_chromium = pytest.mark.skipif(not CHROMIUM_PATH, reason="Chromium is not installed")


@contextmanager
def open_page(width, height):
    """Yield an empty page of the given size in pixels."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(1000 * RENDER_TIMEOUT)
        yield page
