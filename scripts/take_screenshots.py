"""Retake the pictures in docs/images/ from the demo. Needs Chromium."""

import tempfile

from tests.support.browser import chromium
from tests.support.daemon import Daemon
from tests.support.programs import ROOT

IMAGES = ROOT / "docs" / "images"

with tempfile.TemporaryDirectory() as folder, Daemon(folder, "demo") as demo, chromium() as browser:
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto(demo.url)
    page.screenshot(path=IMAGES / "overview.png")
    page.goto(f"{demo.url}/clusterqueues/research")
    page.screenshot(path=IMAGES / "queue.png", full_page=True)
    page.goto(demo.url)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 1280, "height": 560})
    page.get_by_role("link", name="job-llm-400b").first.click()
    page.wait_for_load_state()
    page.screenshot(path=IMAGES / "workload.png", full_page=True)
