"""KaiwoQueueConfigs that the real CRD accepts, and an exporter fed from memory."""

from kueue_exporter.base.times import format_time
from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.model.settings import Settings
from kueue_exporter.present.metrics.kaiwo import METRICS
from tests.support.replay import feed, scrape_of

KUEUE = "kueue.x-k8s.io"
KINDS = ["ClusterQueue", "LocalQueue", "ResourceFlavor", "Topology", "WorkloadPriorityClass"]
KAIWO = ("kaiwo.silogen.ai", "KaiwoQueueConfig")
INSTALLED = [KAIWO, *((KUEUE, kind) for kind in KINDS)]


def levels(*labels):
    return {"levels": [{"nodeLabel": label} for label in labels or ["rack"]]}


def queue(name="fizz", namespaces=("team-a", "team-b"), flavor="mi300x", cohort="", quota=None):
    quotas = [{"name": "cpu", "nominalQuota": "8"} | (quota or {})]
    groups = [{"coveredResources": ["cpu"], "flavors": [{"name": flavor, "resources": quotas}]}]
    spec = {"resourceGroups": groups} | ({"cohort": cohort} if cohort else {})
    return {"name": name, "namespaces": list(namespaces), "spec": spec}


def status_owner(time, **changes):
    owned = {"f:status": {"f:status": {}}}
    return {"subresource": "status", "time": format_time(time), "fieldsV1": owned} | changes


def config(status="READY", since=None, name="kaiwo", metadata=None, **spec):
    owners = {"managedFields": [status_owner(since)]} if since else {}
    return {
        "apiVersion": "kaiwo.silogen.ai/v1alpha1",
        "kind": "KaiwoQueueConfig",
        "metadata": {"name": name} | owners | (metadata or {}),
        "spec": {
            "clusterQueues": [queue()],
            "resourceFlavors": [{"name": "mi300x"}],
            "topologies": [{"metadata": {"name": "racks"}, "spec": levels()}],
            "workloadPriorityClasses": [{"metadata": {"name": "high"}, "value": 1000}],
        }
        | spec,
        "status": {"status": status} if status else {},
    }


def child(kind, name, namespace=None, version="v1beta1", **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": f"{KUEUE}/{version}", "kind": kind, "metadata": metadata, **fields}


def namespace(name, **metadata):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **metadata}}


def children():
    """What Kaiwo makes of the default config."""
    return [
        child("ClusterQueue", "fizz", spec=queue()["spec"]),
        child("LocalQueue", "fizz", "team-a", spec={"clusterQueue": "fizz"}),
        child("LocalQueue", "fizz", "team-b", spec={"clusterQueue": "fizz"}),
        child("ResourceFlavor", "mi300x"),
        child("Topology", "racks", version="v1alpha1", spec=levels()),
        child("WorkloadPriorityClass", "high", value=1000),
    ]


def healthy():
    return [config(), *children(), namespace("team-a"), namespace("team-b")]


def nonzero(scrape, metric, label, name="kaiwo"):
    values = scrape.by(f"kaiwo_queue_config_{metric}", label, name=name)
    return {key: value for key, value in values.items() if value}


class Rig:
    def __init__(self, objects=(), installed=INSTALLED, namespaces=()):
        self.exporter = Exporter(Settings(namespaces=namespaces), kai=False)
        self.local_queues = self.exporter.stores.kueue.local_queues
        self.kaiwo = self.exporter.stores.kaiwo
        self.cluster = feed(self.exporter, objects, installed)

    def put(self, item):
        self.cluster.apply("MODIFIED", item)

    def delete(self, item):
        self.cluster.apply("DELETED", item)

    def scrape(self):
        return scrape_of(self.exporter)

    def series(self):
        return [each for metric in METRICS for each in self.scrape().series(metric.name)]

    def watched(self):
        return tuple(self.kaiwo.wanted())

    def status(self, name="kaiwo"):
        [status] = nonzero(self.scrape(), "status", "status", name)
        return status

    def since(self):
        return self.scrape().value("kaiwo_queue_config_status_since_timestamp_seconds", name="kaiwo")

    def failures(self):
        return self.scrape().value("kaiwo_queue_config_failures_total", name="kaiwo")

    def missing(self):
        return nonzero(self.scrape(), "missing_objects", "kind")

    def problems(self, name="kaiwo"):
        return nonzero(self.scrape(), "problems", "problem", name)

    def findings(self):
        return list(self.exporter.evaluate().kaiwo.findings)
