"""Kueue as a scheduler that the exporter serves."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import ClassVar

from kueue_exporter.base.metrics import Collected
from kueue_exporter.base.steps import Steps, run_at_once
from kueue_exporter.base.times import Clock
from kueue_exporter.cluster.fit_advice import listed
from kueue_exporter.cluster.state import RESOURCES, Cluster, exists
from kueue_exporter.core.codes import ADMITTED, Cause, Code
from kueue_exporter.core.job import Diagnosis, GroupKey, Job
from kueue_exporter.core.scheduler import Finding, Scheduler, Unqueued
from kueue_exporter.core.settings import KUEUE_NAMESPACE, Settings
from kueue_exporter.kube.informer.store import AnyStore, Changes, Key, Need, Store
from kueue_exporter.kube.meta import Object
from kueue_exporter.kube.namespaces import NAMESPACES
from kueue_exporter.kube.resource import Resource, Scope
from kueue_exporter.schedulers.kueue import api, config, health, pod_metrics, queue_metrics, workload_metrics
from kueue_exporter.schedulers.kueue.config_maps import ConfigMaps
from kueue_exporter.schedulers.kueue.controller import Controller
from kueue_exporter.schedulers.kueue.pods import WorkloadPods
from kueue_exporter.schedulers.kueue.queues.backlog import Backlog
from kueue_exporter.schedulers.kueue.queues.twins import Placing
from kueue_exporter.schedulers.kueue.topology import Topologies
from kueue_exporter.schedulers.kueue.unqueued import UnqueuedJobs
from kueue_exporter.schedulers.kueue.view import WorkloadView
from kueue_exporter.schedulers.kueue.workload.read import read_workload

log = logging.getLogger(__name__)


class Kueue(Scheduler):
    """`on_workload` gets each Workload that changes, and None for a whole list."""

    title = "Kueue"
    resources: ClassVar[tuple[Resource, ...]] = (
        api.WORKLOADS,
        api.LOCAL_QUEUES,
        api.CLUSTER_QUEUES,
        api.COHORTS,
        api.ADMISSION_CHECKS,
        api.LEASES,
        api.RESOURCE_FLAVORS,
        api.WORKLOAD_PRIORITY_CLASSES,
        api.TOPOLOGIES,
        NAMESPACES,
        *RESOURCES,
    )
    metrics = workload_metrics.METRICS + queue_metrics.METRICS + pod_metrics.METRICS

    def __init__(
        self,
        settings: Settings,
        on_workload: Callable[[Job | None], None] | None = None,
        cluster: Cluster | None = None,
    ) -> None:
        self._settings = settings
        self._on_workload = on_workload
        self.backlog = Backlog(settings.namespaces, self._refine, self._judging)
        self.queues = self.backlog.queues
        self.controller = Controller(settings.kueue_namespace, self._kueue_found_in)
        self.workloads = Store(
            api.WORKLOADS,
            api.Workload,
            partial(read_workload, settings.timeouts),
            Scope(settings.namespaces, label_selector=settings.selector),
            self._workloads_changed,
            lambda: on_workload and on_workload(None),
        )
        self.cluster = cluster or Cluster(settings)
        self.pods = WorkloadPods(self.cluster, self.queues, self._with_pods)
        self.priority_classes = Store(api.WORKLOAD_PRIORITY_CLASSES, Object, exists, need=Need.IF_PERMITTED)
        self.unqueued_jobs = UnqueuedJobs(
            self.cluster, self.workloads, self.queues.local, self.priority_classes
        )
        self.config = config.Config()
        self._config_maps = ConfigMaps(settings.kueue_namespace, self._config_changed)
        self._logged_of_config: str | None = None
        self.topologies = Topologies(self.cluster, self.pods.hardware, self.queues)
        self.backlog.twins.place = self._place

    @property
    def config_maps(self) -> Store[config.ConfigMap, config.Config]:
        return self._config_maps.holder

    def stores(self) -> Iterator[AnyStore]:
        queues = self.queues
        yield from (self.workloads, queues.local, queues.cluster, queues.cohorts, queues.checks)
        if self.workloads.installed:
            yield from (*self.controller.stores(), *self._config_maps.stores())
        if queues.select_namespaces:
            yield queues.namespace_labels
        # Files may hold a Job and its queue, and no Workload at all.
        if self.cluster.is_read and (
            self.workloads.installed or queues.local.installed or self._settings.every_job
        ):
            yield from (*self.cluster.stores(), self.pods.hardware.flavors, self.priority_classes)
            if self.topologies.in_use:
                yield self.topologies.store

    def view(self) -> WorkloadView:
        run_at_once(self.catch_up())
        return WorkloadView(self.workloads, self.backlog, self.controller, self.pods, self.config)

    def catch_up(self) -> Steps:
        if self.pods.hardware.catch_up():
            self.pods.watchlist.nodes_changed()
        if self.topologies.renew():
            self.backlog.twins.unsettle_all()
        yield from self.pods.watchlist.catch_up(self._judge_again)
        yield from self.backlog.catch_up()

    def review(self) -> None:
        self.controller.review()
        if (problem := self._why_no_config()) and problem != self._logged_of_config:
            log.warning(problem)
        self._logged_of_config = problem
        self.backlog.end_preemption_loops(Clock.now())
        # A ClusterQueue's counters go with it, or ever new names would grow them for ever.
        alive = {queue.name for queue in self.queues.cluster.records()}
        alive |= {"", *(key.cluster_queue for key in self.backlog.groups)}
        self.backlog.history.keep_only(alive)
        for counter in (self.backlog.transitions, self.backlog.disruptions):
            for name, code in [(name, code) for name, code in counter if name not in alive]:
                del counter[name, code]

    def collect(self) -> Collected:
        yield from queue_metrics.collect_queues(self.queues, self.controller.renewed)
        yield pod_metrics.collect_flavors(self.pods.hardware)
        yield pod_metrics.collect_unqueued(self.unqueued())
        if self.workloads.listed:
            view = self.view()
            yield from queue_metrics.collect_heads_and_checks(view, self.backlog)
            # Last, since it pauses.
            yield from workload_metrics.collect_workloads(view, self.backlog, self._settings)

    def findings(self) -> Iterator[Finding]:
        if self.workloads.installed:
            yield from filter(None, (self.controller.finding(), self.controller.lease_not_found()))
        yield from health.queue_findings(self.queues)
        yield from self.unqueued_jobs.findings(Clock.now())

    def unqueued(self) -> Iterator[Unqueued]:
        return self.unqueued_jobs.find(Clock.now())

    def why_no_job(self, kind: str, name: str, namespace: str | None) -> str | None:
        return self.unqueued_jobs.why_no_workload(kind, name, namespace)

    def caveats(self, from_files: bool) -> Iterator[str]:
        if self.workloads.scope.namespaces:
            yield "Could not see other namespaces, so queue positions are not known."
        if problem := self._why_no_config():
            yield problem
        if not (from_files and self.workloads.listed):
            return
        if not (self.queues.local.listed and self.queues.cluster.listed):
            yield "Without both LocalQueues and ClusterQueues, causes that lie in a queue cannot be told."
        if any(key.phase is ADMITTED for key in self.backlog.groups):
            cluster = self.cluster
            absent = [s.resource.kind for s in (cluster.pods, cluster.nodes, cluster.events) if not s.listed]
            if cluster.is_read and absent:
                yield (
                    f"Without {listed(f'{kind}s' for kind in absent)}, "
                    "why an admitted job does not run may not show."
                )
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

    def _refined(self, job: Job) -> Diagnosis:
        own = job.own_diagnosis or job.diagnosis
        return self.pods.refine(job, config.with_config(own, self.config, self._settings.timeouts))

    def _refine(self, job: Job) -> None:
        if job.admission or job.own_diagnosis or self.pods.knows(job):
            job.diagnosis, job.own_diagnosis = self._refined(job), job.own_diagnosis or job.diagnosis
        job.queued_since = config.queued_since(job, self.config)

    def _judge_again(self, key: Key) -> None:
        job = self.workloads.get(key[1], key[0])
        # Most changes of a Pod leave its Workload where it is.
        if job and job.key:
            with self._judging(job):
                if self._refined(job) != job.diagnosis:
                    self.backlog.place_again(job)

    def _place(self, job: Job, cluster_queue: str) -> Placing | None:
        with self._judging(job):
            return self.topologies.place(job, cluster_queue)
        return None

    def _judging(self, job: Job) -> AbstractContextManager[None]:
        return self.workloads.judging(job.name, job.namespace)

    def _with_pods(self) -> Iterator[Key]:
        """The Workloads that have Pods, or whose last Pods are remembered."""
        for key, group in self.backlog.groups.items():
            if key.phase is ADMITTED:
                yield from ((job.namespace, job.name) for job in group.jobs)
        yield from self.pods.remembered()

    def _why_no_config(self) -> str | None:
        """Without its Lease, Kueue may not be running at all."""
        return self._config_maps.why_not_found() if self.controller.renewed else None

    def _kueue_found_in(self, namespace: str) -> None:
        if self._config_maps.namespace != namespace and self._config_maps.config is None:
            self._config_maps = ConfigMaps(namespace, self._config_changed)

    def _config_changed(self) -> None:
        before, self.config = self.config, self._config_maps.config or config.Config()
        self.pods.hardware.derived = self.config.derived_resources
        if self.config == before:
            return
        touched = (
            job
            for job in self.workloads.records()
            if job.diagnosis.pods_not_ready or job.diagnosis.disruption
        )
        self.backlog.note_misplaced(touched)
        flag = self._settings.kueue_namespace
        namespace = flag if flag != KUEUE_NAMESPACE else self.config.lease_namespace or flag
        lease = Scope((namespace,), self.config.lease_name or api.LEADER_LEASE)
        if lease != self.controller.leases.scope:
            self.controller.watch(namespace, lease.name)

    def _workloads_changed(self, changes: Changes[Job], first_list: bool) -> None:
        [(old, new)] = changes
        try:
            if self.cluster.is_read:
                self.unqueued_jobs.replace(old, new)
        finally:
            # Whatever happens, the old version must not stay in the index.
            self.backlog.replace(old, new, first_list)
        if old and not new:
            self.pods.forget((old.namespace, old.name))
        if self._on_workload and not first_list:
            self._on_workload(new or old)
