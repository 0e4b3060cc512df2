"""An exporter on a clock that the test moves."""

import time
from contextlib import contextmanager
from unittest.mock import patch

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.settings import Settings
from tests.support.kueue import KINDS, T0
from tests.support.replay import feed, scrape_of


class Timed:
    def __init__(self, start):
        self.now = start

    def begin(self, objects, installed, settings):
        self.exporter = Exporter(Settings(**settings))
        self.cluster = feed(self.exporter, objects, installed)
        self.evaluate()

    def evaluate(self):
        return self.exporter.evaluate()

    def apply(self, *objects, event="MODIFIED"):
        for item in objects:
            self.cluster.apply(event, item)

    def wait(self, seconds):
        """As in the daemon, an evaluation soon follows a change."""
        self.evaluate()
        self.now += seconds
        self.evaluate()

    def scrape(self):
        return scrape_of(self.exporter)


@contextmanager
def timed(objects=(), installed=KINDS, start=T0, **settings):
    rig = Timed(start)
    with (
        patch.object(time, "time", lambda: rig.now),
        patch.object(time, "monotonic", lambda: rig.now - start + 1),
    ):
        rig.begin(objects, installed, {"scrape_interval": 0} | settings)
        yield rig


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
