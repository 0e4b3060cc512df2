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
    page.emulate_media(color_scheme="dark")
    page.goto(f"{demo.url}/jobs/vision/job/segmentation")
    page.screenshot(path=IMAGES / "workload.png", full_page=True)
