"""Retake the pictures in docs/images/ from the demo and a simulated week. Needs Chromium."""

import tempfile
from pathlib import Path

from tests.support.browser import chromium
from tests.support.daemon import Daemon, run
from tests.support.programs import ROOT
from tests.support.week import DEPLOYMENTS, Cluster, load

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

    with load(Path(folder), Cluster("").lines(DEPLOYMENTS["one"], 120)) as prometheus:
        report = run("report", "--prometheus", prometheus.url, "--until=2026-03-02", "-ohtml")
    page = browser.new_page(viewport={"width": 1180, "height": 1200})
    page.set_content(report.stdout)
    page.screenshot(path=IMAGES / "report.png")
