"""Kueue as a scheduler that the exporter serves."""

from collections.abc import Iterator

from kueue_exporter.base.metrics import Collected
from kueue_exporter.base.steps import Steps
from kueue_exporter.kube.informer.store import AnyStore
from kueue_exporter.scheduler import Finding, Scheduler
from kueue_exporter.schedulers.kueue import queue_metrics, wire, workload_metrics
from kueue_exporter.schedulers.kueue.findings import find_trouble
from kueue_exporter.schedulers.kueue.state import State


class Kueue(State, Scheduler):
    title = "Kueue"
    resources = (
        *(wire.WORKLOADS, wire.LOCAL_QUEUES, wire.CLUSTER_QUEUES),
        *(wire.COHORTS, wire.ADMISSION_CHECKS, wire.LEASES),
    )
    metrics = workload_metrics.METRICS + queue_metrics.METRICS

    def stores(self) -> Iterator[AnyStore]:
        yield from (
            self.workloads,
            self.local_queues,
            self.cluster_queues,
            self.cohorts,
            self.admission_checks,
        )
        if self.workloads.installed:
            yield self.leases

    def catch_up(self) -> Steps:
        return self.ledger.catch_up()

    def collect(self) -> Collected:
        yield from queue_metrics.collect_queues(self)
        if self.workloads.listed:
            view = self.view()
            yield from queue_metrics.collect_lines_and_checks(self, view)
            # Last, since it pauses.
            yield from workload_metrics.collect_workloads(self, view)

    def findings(self) -> Iterator[Finding]:
        return find_trouble(self)
