"""Playing objects and recordings through a scheduler, with no server."""

import gzip
import json

from kueue_exporter.base.exposition import render
from kueue_exporter.kube.informer.memory import MemoryCluster
from tests.support.programs import DATA
from tests.support.scrape import Scrape

KUEUE_RECORDINGS = ["kueue-v0.12.3", "kueue-v0.19.2", "kueue-main"]
GROUND_RECORDINGS = ["ground-v0.12.3", "ground-v0.19.2"]


def load_json(path):
    return json.loads((DATA / path).read_text())


def snapshot(recording):
    return load_json(f"recordings/{recording}/snapshot.json")["items"]


def truth(recording):
    return load_json(f"recordings/{recording}/truth.json")["workloads"]


def events(path):
    data = (DATA / "recordings" / path).read_bytes()
    return [
        json.loads(line) for line in (gzip.decompress(data) if path.endswith(".gz") else data).splitlines()
    ]


def feed(scheduler, objects=(), installed=()):
    return MemoryCluster(scheduler.stores, objects, installed)


def scrape_of(scheduler):
    return Scrape(b"".join(render(filter(None, scheduler.collect()))).decode())


def watch_lines(watch_events):
    """As the API server writes them."""
    return b"".join(json.dumps(event, separators=(",", ":")).encode() + b"\n" for event in watch_events)


def apply_together(store, watch_events):
    """As if they had come in one read."""
    store.apply([store.decoder.event(line) for line in watch_lines(watch_events).splitlines()])
