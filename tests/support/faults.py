"""The exporter in this process with short constants, and a few Workloads to hold it against."""

import dataclasses
import logging

import requests

from kueue_exporter.engine.exporter import Exporter
from kueue_exporter.kube.auth.credentials import Credentials
from kueue_exporter.kube.client import Client
from kueue_exporter.kube.informer.timing import Timing
from kueue_exporter.kube.informer.watch import keep_current
from kueue_exporter.model.settings import Settings
from kueue_exporter.web.app import make_app
from kueue_exporter.web.server import serving
from tests.support.background import Background
from tests.support.kueue import GROUP, workload
from tests.support.programs import eventually, free_port
from tests.support.scrape import Scrape

WORKLOADS = f"workloads.{GROUP}"
# Pauses are short. Timeouts are not, so that a loaded machine is never taken for a fault.
QUICK = Timing(
    watch=1,
    refusal=0.2,
    healthy=0.5,
    lasting_refusal=0.5,
    first_backoff=0.05,
    longest_backoff=0.4,
    discovery=0.3,
)
# For tests in which a watch has to stay open.
LONG_WATCH = {"watch": 600, "unproven": 1000}


class Scene:
    """Three Workloads. Each has a queue of its own name, so that the gauges tell them apart."""

    def __init__(self, cluster, version="v1beta2"):
        self.cluster, self.version = cluster, version
        for item in self._list():
            cluster.delete(item)
        self.kept, self.changed, self.gone = map(self.add, ("kept", "changed", "gone"))

    def add(self, name, **parts):
        return self.cluster.create(
            workload(name, queue=name, **parts) | {"apiVersion": f"{GROUP}/{self.version}", "status": {}}
        )

    def change(self):
        """One transition, and one deletion."""
        self.cluster.patch(self.changed, {"spec": {"active": False}})
        self.cluster.delete(self.gone)

    def truth(self):
        return {
            (item["metadata"]["namespace"], item["spec"]["queueName"], item["spec"].get("active", True)): 1
            for item in self._list()
        }

    def _list(self):
        return self.cluster.request("GET", f"/apis/{GROUP}/{self.version}/workloads")["items"]


def shown(scrape):
    """The gauges, in the form of Scene.truth."""
    counts = scrape.by("workloads", "namespace", "local_queue", "code")
    return {(namespace, queue, code != "deactivated"): n for (namespace, queue, code), n in counts.items()}


class Watcher(Background):
    """What `serve` runs. Its methods speak of Workloads unless they are given another resource."""

    def __init__(self, kubeconfig, settings=None, limits=(1000, 1000), **timing):
        self.exporter = Exporter(settings or Settings(), kaiwo=False, kai=False)
        self.credentials, self.limits = Credentials(kubeconfig), limits
        self.timing = dataclasses.replace(QUICK, **timing)
        self.log = []
        # Every time that source_up fell, however briefly. Scrapes would miss some.
        self.outages = []
        store = self.exporter.stores.kueue.workloads
        mark_down = store.mark_down

        def record_outage(namespace, problem, forbidden=False):
            if store.health[namespace].up:
                self.outages.append(problem)
            mark_down(namespace, problem, forbidden)

        store.mark_down = record_outage

    async def run(self, started):
        exporter, logger, handler = self.exporter, logging.getLogger("kueue_exporter"), logging.Handler()
        handler.emit = lambda record: self.log.append(record.msg)
        level = logger.level
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
        try:
            async with (
                serving(make_app(exporter), f"127.0.0.1:{free_port()}") as self.url,
                Client(self.credentials, *self.limits) as client,
            ):
                started.set_result(None)
                await keep_current(client, exporter.stores.wanted, self.timing, exporter.keep_up)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    def get(self, path):
        with requests.Session() as session:
            session.trust_env = False
            return session.get(self.url + path, timeout=30)

    def scrape(self):
        response = self.get("/metrics")
        # Not an assertion, which `eventually` would forgive: a scrape works during every fault.
        if not response.ok:
            raise RuntimeError(response.text)
        return Scrape(response.text)

    def source(self, name, resource=WORKLOADS, **labels):
        return self.scrape().value(f"source_{name}", resource=resource, **labels)

    def errors(self, reason):
        return self.source("errors_total", reason=reason)

    def lines(self, event, resource=WORKLOADS):
        return [line for line in self.log if (line["event"], line.get("resource")) == (event, resource)]

    def problems(self, resource=WORKLOADS):
        return [line["problem"] for line in self.lines("cannot watch; retrying", resource)]

    def wait_until_watching(self, truth):
        eventually(lambda: self.lines("watching") and self.get("/readyz").ok, 90)
        self.wait_until_current(truth, transitions=0)

    def wait_until_current(self, truth, transitions):
        def check():
            scrape = self.scrape()
            assert (scrape.value("source_up", resource=WORKLOADS), shown(scrape)) == (1, truth), self.log
            return scrape

        assert eventually(check, 90).total("workload_transitions_total") == transitions

    def wait_until_down(self, last_known, reason, errors=1, ready=True):
        def check():
            scrape = self.scrape()
            assert scrape.value("source_up", resource=WORKLOADS) == 0
            assert scrape.value("source_errors_total", resource=WORKLOADS, reason=reason) >= errors, self.log
            return scrape

        assert shown(eventually(check, 90)) == last_known
        eventually(lambda: self.get("/healthz").ok and self.get("/readyz").ok is ready)
