"""What the exporter serves for each recording and for the demo's objects, with the clock stopped."""

import json
import time
from pathlib import Path

from aiohttp.test_utils import TestClient, TestServer

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.model.settings import Settings
from kueue_exporter.web.app import make_app
from tests.support.programs import DATA
from tests.support.replay import KUEUE_RECORDINGS, events, snapshot

NOW = 1_798_200_000
KAIWO_RECORDINGS = sorted(path.stem for path in (DATA / "recordings/kaiwo").glob("*.jsonl"))
SCENARIOS = [
    *KUEUE_RECORDINGS,
    *(f"{name}-events" for name in KUEUE_RECORDINGS),
    *(f"kaiwo-{name}" for name in KAIWO_RECORDINGS),
    "demo",
]


def _play(scenario):
    exporter = Exporter(Settings())
    if scenario == "demo":
        MemoryCluster(
            exporter.stores.wanted, json.loads(Path(__file__).with_name("demo-objects.json").read_text())
        )
        return exporter
    if scenario in KUEUE_RECORDINGS:
        MemoryCluster(exporter.stores.wanted, snapshot(scenario))
        return exporter
    kaiwo = scenario.startswith("kaiwo-")
    path = f"kaiwo/{scenario[6:]}.jsonl" if kaiwo else f"{scenario.removesuffix('-events')}/events.jsonl"
    cluster = MemoryCluster(exporter.stores.wanted)
    for event in events(path):
        cluster.apply(event["type"], event["object"])
    return exporter


async def outputs(scenario, monkeypatch):
    """The lines of the scrape, and the rows of /api/v1/workloads."""
    monkeypatch.setattr(time, "time", lambda: NOW)
    async with TestClient(TestServer(make_app(_play(scenario)))) as client:
        scrape = await (await client.get("/metrics")).text()
        rows = (await (await client.get("/api/v1/workloads")).json())["workloads"]
    # HELP is prose, and the version is meant to change.
    kept = ("kueue_exporter_", "# TYPE kueue_exporter_")
    return [line for line in scrape.splitlines() if line.startswith(kept) and "version=" not in line], rows
