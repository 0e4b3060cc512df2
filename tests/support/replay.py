"""Playing objects and recordings through an exporter, with no server."""

import gzip
import json

from kueue_exporter.base.exposition import render
from kueue_exporter.engine.once import Evaluator
from kueue_exporter.kube.informer.memory import MemoryCluster
from kueue_exporter.present.incidents import incidents_in, worst_incidents
from kueue_exporter.present.metrics.scrape import ACCOUNTING_METRICS, OWN_METRICS, TROUBLE_METRICS, Scraper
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


def feed(exporter, objects=(), installed=()):
    return MemoryCluster(exporter.stores.wanted, objects, installed, exporter.stores.cluster.unwatched.take)


def last_scrape_of(exporter):
    """What a scrape gets between two evaluations."""
    return Scrape(b"".join(render(Scraper(exporter).prepare()())).decode())


def scrape_of(exporter):
    exporter.evaluate()
    return last_scrape_of(exporter)


def scheduler_series(exporter):
    """The lines of a scrape, without those on the exporter itself and those that time a trouble."""
    others = tuple(metric.name for metric in (*OWN_METRICS, *TROUBLE_METRICS, *ACCOUNTING_METRICS))
    lines = (line.removeprefix("kueue_exporter_") for line in scrape_of(exporter).text.splitlines())
    return sorted(line for line in lines if not line.startswith(("#", *others)))


def look_at(exporter):
    """As a command would, which remembers nothing."""
    return Evaluator(exporter.stores).result()


def incidents_of(exporter, namespace=None, limit=None):
    return worst_incidents(incidents_in(exporter.evaluate(), namespace and [namespace]), limit)


def watch_lines(watch_events):
    """As the API server writes them."""
    return b"".join(json.dumps(event, separators=(",", ":")).encode() + b"\n" for event in watch_events)


def apply_together(store, watch_events):
    """As if they had come in one read."""
    store.apply([store.decoder.event(line) for line in watch_lines(watch_events).splitlines()])
