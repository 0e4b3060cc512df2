import gzip
import json

from kueue_exporter.model.troubles import TROUBLES, Severity
from tests.engine.scene import Scene
from tests.support.kueue import T0
from tests.support.programs import DATA
from tests.support.replay import load_json

BUSY = "recordings/busy-v0.19.2"


def test_an_overloaded_but_healthy_cluster_never_comes_near_a_warning(monkeypatch):
    start = load_json(f"{BUSY}/truth.json")["started_at"] - T0
    scene = Scene(monkeypatch, [], now=start - 100)
    oldest, looked = {}, 0
    with gzip.open(DATA / BUSY / "events.jsonl.gz") as lines:
        for event in map(json.loads, lines):
            scene.now = start + event["t"]
            scene.cluster.apply(event["type"], event["object"])
            if event["t"] >= looked + 10:
                looked = event["t"]
                scene.go_to(scene.now)
                for clocks in scene.exporter.result.memory.kueue_clocks.of_jobs.values():
                    for trouble, since in clocks.items():
                        oldest[trouble] = max(oldest.get(trouble, 0), T0 + scene.now - since)
    assert oldest["waiting_long"] > 300
    loud = {t: age for t, age in oldest.items() if TROUBLES[t].severity is not Severity.INFO}
    assert {t: age for t, age in loud.items() if age >= TROUBLES[t].duration / 5} == {}
