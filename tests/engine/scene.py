"""An exporter over a cluster in memory, with a clock that the test moves."""

import time

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.settings import Settings
from tests.support.kueue import KINDS, T0, rows_of
from tests.support.replay import feed, scrape_of


class Scene:
    """Times are seconds after T0, as the builders take them."""

    def __init__(self, monkeypatch, objects, now=0, installed=KINDS, **settings):
        self.now = now
        monkeypatch.setattr(time, "time", lambda: T0 + self.now)
        self.exporter = Exporter(Settings(**settings))
        self.cluster = feed(self.exporter, objects, installed)
        self.go_to(now)

    def go_to(self, now):
        self.now = now
        self.exporter.evaluate()

    def put(self, now, *items, event="MODIFIED"):
        self.now = now
        for item in items:
            self.cluster.apply(event, item)
        self.go_to(now)

    def lose(self, now, *kinds):
        for store in self.exporter.stores.wanted():
            if store.listed and (not kinds or store.resource.kind in kinds):
                store.mark_down(next(iter(store.health)), "the server is away")
        self.go_to(now)

    def reconnect(self, now, *items):
        self.now = now
        self.cluster.confirm()
        self.put(now, *items)

    def ages(self, now=None):
        self.go_to(now or self.now)
        return self.scrape().by("trouble_seconds", "trouble")

    def scrape(self):
        return scrape_of(self.exporter)

    def rows(self):
        return {name: row for (_, name), row in rows_of(self.exporter).items()}
