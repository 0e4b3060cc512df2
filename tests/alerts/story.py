"""A cluster's objects minute by minute, and what the real exporter serves for them."""

import copy
import re
from unittest.mock import patch

from kueue_exporter.base.metrics import PREFIX
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.informer.memory import MemoryCluster, key_of, kind_of
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.metrics.scrape import Scraper
from tests.alerts.rule_files import RULE_FILES
from tests.alerts.scrapes import FIRST_SCRAPE, Scrapes
from tests.support.kueue import KINDS, T0, at, cluster_queue, local_queue, owned_by, workload

DAY = 24 * 60
WORKLOADS, LOCAL_QUEUES, CLUSTER_QUEUES, CHECKS = (
    f"{plural}.kueue.x-k8s.io" for plural in ("workloads", "localqueues", "clusterqueues", "admissionchecks")
)
LEASES = "leases.coordination.k8s.io"
KAIWO = "kaiwoqueueconfigs.kaiwo.silogen.ai"
# The other series would only slow promtool down.
_READ_BY_RULES = {name for path in RULE_FILES for name in re.findall(rf"{PREFIX}\w+", path.read_text())}


def lease(minute):
    metadata = {"namespace": "kueue-system", "name": "c1f6bfd2.kueue.x-k8s.io"}
    spec = {"renewTime": at(60 * minute)}
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}


def _identity(item):
    return kind_of(item), key_of(item)


class Story:
    """Times are in minutes from `start`. It begins with a healthy Kueue, and nothing in it."""

    def __init__(self, length, start=T0, settings=None):
        self.length = length
        self.start = start
        self.settings = settings or Settings()
        self.installed = set(KINDS)
        self._objects = [{} for _ in self.always]
        # For each minute, the resources that the exporter cannot read. "" stands for all.
        self._lost = [() for _ in self.always]
        # From the minute to what Prometheus says of the GPUs.
        self.gpu_use = lambda minute: None
        self.put(lambda minute: lease(minute + (start - T0) // 60))

    @property
    def always(self):
        return range(self.length)

    def _minutes(self, during):
        return self.always if during is None else [minute for minute in during if minute < self.length]

    def put(self, item, during=None):
        """`item` is an object, or a function from the minute to one. It replaces one of the same name."""
        for minute in self._minutes(during):
            now = item(minute) if callable(item) else item
            self._objects[minute][_identity(now)] = now
            self.installed.add(kind_of(now))
        return self

    def put_all(self, items, during=None):
        for item in items:
            self.put(item, during)
        return self

    def remove(self, item, during=None):
        for minute in self._minutes(during):
            del self._objects[minute][_identity(item)]
        return self

    def workload(self, state, during=None, since=None, name="train", namespace="ml", queue="gpu"):
        """A Job's Workload in a state of states.py, by default since it appears. Missing queues are added.

        The LocalQueue has its ClusterQueue's name.
        """
        minutes = self._minutes(during)
        when = 60 * (minutes[0] if since is None else since)
        conditions, parts = state(when)
        parts = parts | {"metadata": owned_by(name) | parts.get("metadata", {})}
        item = workload(f"job-{name}", *conditions, namespace=namespace, queue=queue, created=when, **parts)
        if "admission" in item["status"]:
            item["status"]["admission"]["clusterQueue"] = queue
        for needed in (cluster_queue(queue), local_queue(queue, namespace, queue)):
            if not any(_identity(needed) in objects for objects in self._objects):
                self.put(needed)
        return self.put(item, minutes)

    def kueue_down(self, during):
        """Its last renewal is half a minute before the first of these minutes."""
        return self.put(lease(during[0] - 0.5), during)

    def losing(self, during, *resources):
        """The story for a replica that cannot read these resources for a time. By default, any."""
        changed = copy.copy(self)
        changed._lost = [
            lost + (resources or ("",)) if minute in during else lost
            for minute, lost in enumerate(self._lost)
        ]
        return changed

    def replica(self, pod="a", during=None):
        """One process, from its start to its end, scraped each minute."""
        target = {
            "job": "kueue-exporter",
            "instance": f"{pod}:8080",
            "pod": pod,
            "namespace": "ops",
            "zone": "z",
        }
        return self.unlabelled(during).labelled(**target)

    def restarted(self, *gaps):
        """Nothing runs in each range of minutes, and a new pod starts after it."""
        starts, stops = [0, *(gap.stop for gap in gaps)], [*(gap.start for gap in gaps), self.length]
        lives = enumerate(map(range, starts, stops))
        return sum((self.replica(f"pod-{n}", life) for n, life in lives), Scrapes(self.length))

    def unlabelled(self, during=None):
        scrapes, process = Scrapes(self.length), _Process(self.settings, self.installed)
        now = self.start
        with patch("time.time", lambda: now):
            for minute in self._minutes(during):
                now = self.start + 60 * minute
                process.see(self._objects[minute], self._lost[minute], self.gpu_use(minute))
                scrapes.put("up", 1, [minute], job="kueue-exporter")
                for name, labels, value in process.scrape():
                    # promtool's clock starts at zero.
                    shift = self.start - FIRST_SCRAPE if name.endswith("_timestamp_seconds") else 0
                    scrapes.put(name, float(value) - shift, [minute], **labels)
        return scrapes

    def assert_fires(self, folder, *expected, **options):
        self.replica().assert_fires(folder, *expected, **options)


class _Process:
    """An exporter, fed as its watches would feed it."""

    def __init__(self, settings, installed):
        self._settings, self._installed = settings, installed
        self._cluster, self._objects, self._lost = None, {}, ()

    def see(self, objects, lost, gpu_use):
        was_lost, self._lost = self._lost, lost
        if self._cluster is None:
            self._exporter = Exporter(self._settings)
            self._scraper = Scraper(self._exporter)
            self._cluster = MemoryCluster(self._readable, objects.values(), self._installed)
        else:
            for key, item in objects.items():
                if self._objects.get(key) != item:
                    self._cluster.apply("MODIFIED", item)
            for key in self._objects.keys() - objects.keys():
                self._cluster.apply("DELETED", self._objects[key])
        self._objects, self._exporter.stores.gpu_use = objects, gpu_use
        for store in list(self._exporter.stores.wanted()):
            if _among(store, lost):
                for namespace in store.health:
                    store.mark_down(namespace, "connection refused")
            elif _among(store, was_lost):
                self._cluster.relist(store)
        self._cluster.confirm()

    def scrape(self):
        self._exporter.evaluate()
        for metric, samples in self._scraper.prepare()():
            if PREFIX + metric.name in _READ_BY_RULES:
                for values, value in samples:
                    yield PREFIX + metric.name, dict(zip(metric.labels, map(str, values), strict=True)), value

    def _readable(self):
        return [store for store in self._exporter.stores.wanted() if not _among(store, self._lost)]


def _among(store, resources):
    return "" in resources or store.resource.name in resources
