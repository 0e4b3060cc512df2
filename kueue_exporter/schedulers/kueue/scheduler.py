"""Kueue as a scheduler that the exporter serves."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from kueue_exporter.base.metrics import Collected
from kueue_exporter.base.steps import OBJECTS_PER_STEP, Steps, run_at_once
from kueue_exporter.core.codes import Cause, Code
from kueue_exporter.core.job import GroupKey, Job
from kueue_exporter.core.scheduler import Finding, Scheduler
from kueue_exporter.core.settings import Settings
from kueue_exporter.kube.informer.store import AnyStore, Changes, Store
from kueue_exporter.kube.resource import Scope
from kueue_exporter.schedulers.kueue import api, health, queue_metrics, workload_metrics
from kueue_exporter.schedulers.kueue.queues.backlog import Backlog
from kueue_exporter.schedulers.kueue.view import WorkloadView
from kueue_exporter.schedulers.kueue.workload.read import read_workload


class Kueue(Scheduler):
    """With `on_workload`, Workloads change one at a time, and it gets each. It gets None for a whole list."""

    title = "Kueue"
    resources = (
        api.WORKLOADS,
        api.LOCAL_QUEUES,
        api.CLUSTER_QUEUES,
        api.COHORTS,
        api.ADMISSION_CHECKS,
        api.LEASES,
    )
    metrics = workload_metrics.METRICS + queue_metrics.METRICS

    def __init__(self, settings: Settings, on_workload: Callable[[Job | None], None] | None = None) -> None:
        self._settings = settings
        self._on_workload = on_workload
        self.backlog = Backlog(settings.namespaces)
        self.queues = self.backlog.queues
        self.controller = health.Controller(settings.kueue_namespace)
        self.workloads = Store(
            api.WORKLOADS,
            api.Workload,
            partial(read_workload, settings.timeouts),
            Scope(settings.namespaces, label_selector=settings.selector),
            self._workloads_changed,
            lambda: on_workload and on_workload(None),
            1 if on_workload else OBJECTS_PER_STEP,
        )

    def stores(self) -> Iterator[AnyStore]:
        queues = self.queues
        yield from (self.workloads, queues.local, queues.cluster, queues.cohorts, queues.checks)
        if self.workloads.installed:
            yield self.controller.leases

    def view(self) -> WorkloadView:
        run_at_once(self.catch_up())
        return WorkloadView(self.workloads, self.backlog, self.controller)

    def catch_up(self) -> Steps:
        return self.backlog.catch_up()

    def review(self) -> None:
        self.backlog.end_preemption_loops(time.time())
        # A ClusterQueue's counters go with it, or ever new names would grow them for ever.
        alive = {queue.name for queue in self.queues.cluster.records()}
        alive |= {"", *(key.cluster_queue for key in self.backlog.groups)}
        self.backlog.history.keep_only(alive)
        for counter in (self.backlog.transitions, self.backlog.disruptions):
            for name, code in [(name, code) for name, code in counter if name not in alive]:
                del counter[name, code]

    def collect(self) -> Collected:
        yield from queue_metrics.collect_queues(self.queues, self.controller.renewed)
        if self.workloads.listed:
            view = self.view()
            yield from queue_metrics.collect_heads_and_checks(view, self.backlog)
            # Last, since it pauses.
            yield from workload_metrics.collect_workloads(view, self.backlog, self._settings)

    def findings(self) -> Iterator[Finding]:
        if down := self.controller.finding():
            yield down
        yield from health.queue_findings(self.queues)

    def caveats(self, from_files: bool) -> Iterator[str]:
        if self.workloads.scope.namespaces:
            yield "Could not see other namespaces, so queue positions are not known."
        if not (from_files and self.workloads.listed):
            return
        if not (self.queues.local.listed and self.queues.cluster.listed):
            yield "Without both LocalQueues and ClusterQueues, causes that lie in a queue cannot be told."
        if any(self._rests_on_absence(key) for key, _ in self.view().groups()):
            yield (
                "Some causes rest on the files holding every queue and Cohort. "
                "If they do not, ask the cluster."
            )

    def _rests_on_absence(self, key: GroupKey) -> bool:
        queue = self.queues.cluster.get(key.cluster_queue)
        # Where Kueue itself says that the request is too large, nothing rests on the files.
        unconfirmed = key.cause is Cause.REQUEST_EXCEEDS_CAPACITY and key.code is not Code.EXCEEDS_QUOTA
        gone = key.cause in (Cause.LOCAL_QUEUE_DELETED, Cause.CLUSTER_QUEUE_DELETED)
        return gone or bool(unconfirmed and queue and queue.cohort)

    def _workloads_changed(self, changes: Changes[Job], first_list: bool) -> None:
        self.backlog.follow(changes, first_list)
        if self._on_workload and not first_list:
            [(old, new)] = changes
            self._on_workload(new or old)
